"""Takes the files out of a tar or zip archive. No name in one is ever used as a path."""

import io
import posixpath
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, BinaryIO, cast

from ncclcheck.logs import limits
from ncclcheck.logs.compression import check_ratio
from ncclcheck.logs.folders import HIDDEN, NOT_A_FILE
from ncclcheck.logs.spool import Opener, Spool
from ncclcheck.logs.streams import Content, Unreadable

_LONGEST_NAME = 1000
_STEP_BYTES = 8192
_DAMAGED = "is damaged or cut short; it was read up to there"


@dataclass
class Member:
    name: str
    """Empty for the bundle itself."""
    open: Opener | None = None
    problem: str | None = None
    passed_over: str | None = None
    link: str | None = None


class Unpacker:
    """For one file and the bundles within it, which share its limits."""

    def __init__(self, spool: Spool, packed_size: int) -> None:
        self._spool = spool
        self._packed_size = packed_size
        self._unpacked = 0
        self._entries = 0

    def members(self, stream: BinaryIO) -> list[Member]:
        """`stream` is seekable. What came before any damage is kept."""
        members: list[Member] = []
        try:
            content = Content(stream)
            members.extend(self._tar(content) if content.kind == "tar" else self._zip(stream, content))
        except Unreadable as error:
            members.append(Member("", problem=str(error)))
        except Exception:  # On a damaged archive, the libraries raise errors of many types.
            members.append(Member("", problem=_DAMAGED if members else "is an archive that is damaged or cut short"))
        return _accounted_for(members)

    def _tar(self, content: Content) -> Iterator[Member]:
        source = _TarSource(content)
        with tarfile.open(fileobj=cast(BinaryIO, source), mode="r|", errors="replace") as archive:
            for entry in archive:
                name = self._next(entry.name)
                if entry.isfile():
                    yield self._copy(name, partial(archive.extractfile, entry))
                elif entry.issym() or entry.islnk():
                    yield Member(name, link=entry.linkname)
                elif not entry.isdir():
                    yield Member(name, passed_over=NOT_A_FILE)
            # tarfile takes a damaged header for the end. Reading on also verifies the compression's checksum.
            source.may_end = True
            while rest := cast(BinaryIO, archive.fileobj).read(tarfile.RECORDSIZE):
                if rest.strip(b"\0"):
                    raise Unreadable(_DAMAGED)

    def _zip(self, stream: BinaryIO, content: Content) -> Iterator[Member]:
        if content.is_compressed:
            stream = self._spool.add(self._parts(content))()
        with zipfile.ZipFile(stream) as archive:
            for entry in archive.infolist():
                name = self._next(entry.filename.replace("\\", "/"))
                if entry.is_dir():
                    continue
                if entry.flag_bits & 1:
                    yield Member(name, problem="is encrypted; unpack it first")
                elif entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # zipfile unpacks the other methods without a bound.
                    yield Member(name, problem="is zipped with another method than deflate; unpack it first")
                elif stat.S_ISLNK(entry.external_attr >> 16):
                    with archive.open(entry) as target:
                        yield Member(name, link=target.read(_LONGEST_NAME).decode(errors="replace"))
                else:
                    yield self._copy(name, partial(archive.open, entry))

    def _next(self, name: str) -> str:
        check_ratio(self._unpacked, self._packed_size)
        self._entries += 1
        if self._entries > limits.FILES:
            raise Unreadable(f"holds more than {limits.FILES:,} files, and the rest were not read; unpack it first")
        return posixpath.normpath(name[-_LONGEST_NAME:]).lstrip("/")

    def _copy(self, name: str, open_member: Callable[[], IO[bytes] | None]) -> Member:
        """A member's own compression is undone here, so that it counts against the bundle's size."""
        try:
            content = Content(cast(BinaryIO, _MemberSource(open_member)))
            if content.kind == "text":
                content.refuse_binary()
        except Unreadable as error:
            return Member(name, problem=str(error))
        return Member(name, self._spool.add(self._parts(content)))

    def _parts(self, content: Content) -> Iterator[bytes]:
        while part := content.read(limits.CHUNK_BYTES):
            self._unpacked += len(part)
            check_ratio(self._unpacked, self._packed_size)
            yield part


class _TarSource:
    """At an early end, tarfile would stop in silence, or go on skipping for as long as a header tells it to."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self.may_end = False

    def read(self, size: int) -> bytes:
        data = self._content.read(size)
        if not data and not self.may_end:
            raise Unreadable(_DAMAGED)
        return data


class _MemberSource:
    """Reads in small steps, since the libraries lose the whole of a step that fails."""

    def __init__(self, open_member: Callable[[], IO[bytes] | None]) -> None:
        self._open = open_member
        self._stream: io.BufferedIOBase | None = None

    def read(self, size: int) -> bytes:
        try:
            self._stream = self._stream or cast(io.BufferedIOBase, self._open())
            return self._stream.read1(min(size, _STEP_BYTES))
        except Unreadable:
            raise
        except Exception as error:
            raise Unreadable(_DAMAGED) from error


def _accounted_for(members: list[Member]) -> list[Member]:
    """Passes over what is hidden, as in a folder. A link is done with if the bundle holds something of its name."""
    paths = [member.name.split("/") for member in members]
    shared = len(posixpath.commonprefix([path[:-1] for path in paths if path != [""]]))
    held = {part for member, path in zip(members, paths, strict=True) for part in path[: -1 if member.link else None]}
    held |= {".", ".."}
    hidden: dict[str, Member] = {}
    kept = []
    for member, path in zip(members, paths, strict=True):
        depth = next((at for at in range(shared, len(path)) if _is_hidden(path[at])), None)
        if depth is not None:
            name = "/".join(path[: depth + 1])
            hidden[name] = Member(name, passed_over=HIDDEN)
        elif member.link is None:
            kept.append(member)
        elif posixpath.basename(member.link.rstrip("/")) not in held:
            kept.append(Member(member.name, problem="is a link to something that the bundle does not hold"))
    return [*kept, *hidden.values()]


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name == "__MACOSX"
