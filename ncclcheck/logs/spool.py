"""Keeps what was unpacked in one nameless file, since a compressed tar can be read only from its start."""

import io
import tempfile
import weakref
from collections.abc import Callable, Iterable
from typing import BinaryIO, cast

from ncclcheck.logs import limits
from ncclcheck.logs.streams import Unreadable

Opener = Callable[[], BinaryIO]

_IN_MEMORY_BYTES = 8 * limits.MIB


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0

    def add(self, parts: Iterable[bytes]) -> Opener:
        """If the parts end in a failure, so does each reading of the copy."""
        start, failure = self.size, None
        try:
            for part in parts:
                self._append(part)
        except (OSError, Unreadable) as error:
            failure = error
        end = self.size
        return lambda: cast(BinaryIO, _Window(self, start, end, failure))

    def read(self, position: int, size: int) -> bytes:
        self._file.seek(position)
        return self._file.read(size)

    def _append(self, part: bytes) -> None:
        if self.size + len(part) > limits.BUNDLE_BYTES:
            raise Unreadable(f"takes the bundles past {limits.BUNDLE_BYTES // limits.MIB:,} MiB; unpack it first")
        try:
            self._file.seek(self.size)
            self._file.write(part)
            self._file.flush()
        except OSError as error:
            raise Unreadable(f"cannot be unpacked in the temporary folder (TMPDIR): {error.strerror}") from error
        self.size += len(part)


class _Window(io.RawIOBase):
    def __init__(self, spool: Spool, start: int, end: int, failure: Exception | None) -> None:
        self._spool = spool
        self._start, self._size, self._position = start, end - start, 0
        self._failure = failure

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._size - self._position)
        if size and not left and self._failure:
            raise self._failure
        data = self._spool.read(self._start + self._position, left if size < 0 else min(size, left))
        self._position += len(data)
        return data
