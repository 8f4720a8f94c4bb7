"""Undoes gzip, xz, bzip2 and zstd as a stream, within a limit."""

import importlib
import io
import re
from typing import BinaryIO

from ncclcheck.logs import limits

# Each format's first bytes, and its module. Python can be built without any but gzip, and has zstd from 3.14.
_FORMATS = {
    "gzip": (rb"\x1f\x8b", "gzip"),
    "xz": (rb"\xfd7zXZ|\x5d\0\0..\xff{5}", "lzma"),
    "bzip2": (rb"BZh[1-9](?:1AY&SY|\x17rE8P)", "bz2"),
    "zstd": (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", "compression.zstd"),
}
_MAGIC_BYTES = 10


class Unreadable(Exception):
    """An input cannot be read, or no further. The message reads as a sentence after its name."""


class Replay(io.RawIOBase):
    """A stream with the bytes that were already taken from it put back."""

    def __init__(self, taken: bytes, rest: BinaryIO) -> None:
        self._taken = io.BytesIO(taken)
        self._rest = rest
        self.position = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data = self._taken.read(size) or self._rest.read(size)
        self.position += len(data)
        return data


class Decompressed:
    """A stream's bytes, whether it is compressed or not. A failure is held back, so that what came before is read."""

    def __init__(self, stream: BinaryIO) -> None:
        magic = stream.read(_MAGIC_BYTES)
        self.failure: Exception | None = None
        self.format = format_of(magic)
        self._packed = Replay(magic, stream)
        self._size = 0
        self._read = self._packed.read
        if self.format:
            try:
                self._read = importlib.import_module(_FORMATS[self.format][1]).open(self._packed).read1
            except ImportError:
                self.failure = Unreadable(f"is packed with {self.format}, which this Python lacks; unpack it first")

    def read(self, size: int) -> bytes:
        parts = []
        try:
            while size > 0 and self.failure is None and (part := self._read(min(size, limits.CHUNK_BYTES))):
                parts.append(part)
                size -= len(part)
                self._size += len(part)
                check_ratio(self._size, self._packed.position)
        except Unreadable as error:
            self.failure = error
        except Exception as error:  # Each library has errors of its own, and some are OSErrors with no number.
            damaged = Unreadable(f"is damaged or cut short; its {self.format} data was read up to there")
            self.failure = damaged if self.format and not getattr(error, "errno", None) else error
        return b"".join(parts)


def format_of(head: bytes) -> str | None:
    return next((name for name, (magic, _) in _FORMATS.items() if re.match(magic, head)), None)


def check_ratio(unpacked: int, packed: int) -> None:
    if unpacked > max(limits.UNPACKED_FREE_BYTES, limits.UNPACKED_RATIO * packed):
        raise Unreadable(
            f"unpacks to more than {limits.UNPACKED_RATIO} times its size, so only its start was read; unpack it first"
        )
