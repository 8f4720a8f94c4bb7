"""Writing files whole or not at all, and never over one that the user would miss."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from ncclcheck.model.errors import UsageError


def check_writable(path: Path) -> None:
    """Before the work, so that a typo does not cost a run."""
    folder = Path(os.path.realpath(path)).parent
    if os.path.isdir(path):
        raise UsageError(f"Cannot write {path}: it is a folder.")
    if not os.path.isdir(folder):
        raise UsageError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise UsageError(f"Cannot write {path}: {why_unwritable(folder)}.")


def why_unwritable(folder: Path) -> str:
    return "the file system is read-only" if os.statvfs(folder).f_flag & os.ST_RDONLY else "permission denied"


def check_replaceable(path: Path) -> None:
    if _holds_other_data(path):
        raise UsageError(
            f"Cannot write {path}: it exists, and is not an ncclcheck report. "
            "Name another file with -o, or add --force to replace it."
        )


def _holds_other_data(path: Path) -> bool:
    if not (path.is_file() and path.stat().st_size):
        return path.is_block_device()
    from ncclcheck.logs.reports import is_report

    return not is_report(path)


def check_is_no_input(path: Path, inputs: Sequence[str]) -> None:
    """By the file itself, whatever links lead to it. An earlier report in a folder of logs is no input."""
    if not os.path.isfile(path):
        return
    target = os.stat(path)
    for name in _with_contents(inputs) if _holds_other_data(path) else inputs:
        with contextlib.suppress(OSError):
            if os.path.samestat(target, os.fstat(0) if name == "-" else os.stat(name)):
                shown = "standard input" if name == "-" else name
                raise UsageError(f"Cannot write {path}: it is one of the inputs ({shown}). Name another file with -o.")


def _with_contents(inputs: Sequence[str]) -> Iterator[str]:
    for name in inputs:
        yield name
        for parent, _, names in os.walk(name):
            yield from (os.path.join(parent, each) for each in names)


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """What is written takes the file's place only once the block has ended well."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".ncclcheck-{os.urandom(4).hex()}.partial")
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe must be written to, never replaced.
            with open(path, "wb") as file:
                yield file
            return
        with named_when_whole(partial) as file:
            if target.exists():
                os.chmod(file.fileno(), target.stat().st_mode)
            yield file
        partial.replace(target)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def named_when_whole(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Nameless while it is written, so that SIGKILL leaves nothing. Not every file system can do that."""
    try:
        nameless = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, mode)
    except OSError:
        with _created(path, mode) as file:
            yield file
        return
    with open(nameless, "r+b") as file:
        yield file
        file.flush()
        try:
            # Only with a dir_fd, which an absolute path ignores, does Python ask to follow the link.
            os.link(f"/proc/self/fd/{nameless}", path, src_dir_fd=nameless)
        except OSError:
            file.seek(0)
            with _created(path, mode) as copy:
                shutil.copyfileobj(file, copy)


def _created(path: Path, mode: int) -> BinaryIO:
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")
