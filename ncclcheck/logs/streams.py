"""Bytes to text: unpacks, tells what kind of file it is, and decodes it a chunk at a time."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import BinaryIO, Literal

from ncclcheck.logs import limits
from ncclcheck.logs.compression import Decompressed, format_of
from ncclcheck.logs.compression import Unreadable as Unreadable
from ncclcheck.model.report import Report

Kind = Literal["text", "report", "zip", "tar", "notebook", "json-dump", "json-ras", "pickle"]

_HEAD_BYTES = 1 << 16
_CONTROL = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]")
# What torch.save and numpy.savez write is a zip archive too.
_TENSORS = re.compile(rb"PK\x03\x04.{26}(?:[^/]{1,255}/data\.pkl|[\w.]{1,255}\.npy)", re.DOTALL)
_REPORT = re.compile(rf'\s*\{{\s*"(?:{"|".join(Report.__struct_encode_fields__)})"\s*:')
_NOTEBOOK = re.compile(r'\s*\{\s*"(?:cells|metadata|nbformat|nbformat_minor)"\s*:')
_DUMP = re.compile(r'\s*\{\s*"(?:entries|version|pg_config|pg_status|nccl_comm_state|\w+_version)"\s*:')
_DUMP_KEY = re.compile(r'(?:pg_config|collective_seq_id|communicators_count)["\u201d]\s*:')


def describe(error: Exception) -> str:
    return f"cannot be read: {error.strerror or error}" if isinstance(error, OSError) else str(error)


class Content:
    """What a stream holds, once any compression is undone."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = Decompressed(stream)
        self._head = self._stream.read(_HEAD_BYTES)
        self._unread = self._head
        # By the byte order mark alone: one stray NUL must not turn a whole log into UTF-16.
        self._encoding = json.detect_encoding(self._head[:2].strip(b"\0"))
        self._sample = self._text(self._head)

    @property
    def is_compressed(self) -> bool:
        return self._stream.format is not None

    @property
    def is_blank(self) -> bool:
        return len(self._head) < _HEAD_BYTES and not self._sample.strip()

    @property
    def kind(self) -> Kind:
        if self._head.startswith((b"PK\x03\x04", b"PK\x05\x06")) and not _TENSORS.match(self._head):
            return "zip"
        if self._head.startswith((b"ustar\0", b"ustar  \0"), 257):
            return "tar"
        if re.match(rb"\x80[\x02-\x05]", self._head):
            return "pickle"
        if _REPORT.match(self._sample) and '"command"' in self._sample and re.search('"(schema|checks)"', self._sample):
            return "report"
        if _NOTEBOOK.match(self._sample) and re.search('"(cell_type|nbformat|kernelspec)"', self._sample):
            return "notebook"
        if _DUMP.match(self._sample) and re.search('"(pg_config|pg_status|collective_seq_id)"', self._sample):
            return "json-dump"
        if _DUMP.match(self._sample) and '"communicators_count"' in self._sample:
            return "json-ras"
        return "text"

    @property
    def holds_a_dump(self) -> bool:
        """True also of one with other text around it, or with curly quotes, which is no JSON."""
        return _DUMP_KEY.search(self._sample) is not None

    def read(self, size: int) -> bytes:
        """The next bytes. A failure is raised once all that came before it has been handed out."""
        data, self._unread = self._unread[:size], self._unread[size:]
        data += self._stream.read(size - len(data))
        if size and not data and self._stream.failure:
            raise self._stream.failure
        return data

    def whole(self, limit: int, what: str) -> bytes:
        data = self.read(limit + 1)
        if len(data) > limit:
            raise Unreadable(f"is larger than {limit // limits.MIB} MiB, the limit for {what}")
        if self._stream.failure:
            raise self._stream.failure
        return data

    def whole_json(self, limit: int, what: str) -> bytes:
        return self._text(self.whole(limit, what)).encode()

    def chunks(self) -> Iterator[str]:
        return (chunk.decode(errors="replace") for chunk in self.raw_chunks())

    def raw_chunks(self) -> Iterator[bytes]:
        """Runs of whole lines in UTF-8. Only the last, or a piece of an overlong line, does not end in a newline."""
        self.refuse_binary()
        decoder = codecs.getincrementaldecoder(self._encoding)(errors="replace")
        only_returns = "\r" in self._sample and "\n" not in self._sample
        # The first is long enough to show that a log will be skimmed.
        data, rest = self._head + self._stream.read(2 * limits.CHUNK_BYTES), b""
        while data:
            text = (rest + (data if self._encoding == "utf-8" else decoder.decode(data).encode())).replace(b"\0", b"")
            text = text.replace(codecs.BOM_UTF8, b"") if all(map(text.__contains__, codecs.BOM_UTF8)) else text
            data = self._stream.read(limits.CHUNK_BYTES)
            if not data:
                rest = text
                break
            end = text.rfind(b"\n") + 1
            if end:
                yield text[:end]
            rest = text[end:]
            if len(rest) > limits.LINE_CHARS:
                yield rest
                rest = rest[-limits.OVERLAP_CHARS :]
        if rest:
            yield rest.replace(b"\r", b"\n") if only_returns and b"\n" not in rest else rest
        if self._stream.failure:
            raise self._stream.failure

    def refuse_binary(self) -> None:
        if format_of(self._head):
            raise Unreadable("is compressed twice; unpack it first")
        if self._head.startswith((b"7z\xbc\xaf", b"Rar!\x1a", b"\x04\x22\x4d\x18")):
            raise Unreadable("is packed with 7z, RAR or LZ4; unpack it first")
        if _TENSORS.match(self._head) or len(_CONTROL.findall(self._sample)) > max(2, len(self._sample) // 25):
            raise Unreadable("is a binary file, not a log")

    def _text(self, data: bytes) -> str:
        text = _without_filler(data.decode(self._encoding, errors="replace"))
        if re.match(r"\s*(>|```)", text):  # As copied from an issue.
            text = re.sub(r"\A\s*```+\w*", "", re.sub(r"(?m)^(> ?)+", "", text)).rstrip().rstrip("`")
        return text


def _without_filler(text: str) -> str:
    """A log that was truncated while open has a hole of NULs, and joined files have byte order marks within."""
    return text.replace("\0", "").replace("\ufeff", "")
