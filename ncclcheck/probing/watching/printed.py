"""Follows what a probe's process prints, for signs that it is getting on."""

import re
import time
from typing import IO

from msgspec import Struct

from ncclcheck.probing.patience import import_allowance
from ncclcheck.system.child import contents

NCCL_INFO = b" NCCL INFO "
COMMUNICATOR_MADE = b" - Init COMPLETE"
PLACED = re.compile(rb"nRanks \d+ nNodes \d+ localRanks")
"""NCCL prints this after it has loaded its kernels and read the topology, and before it connects."""
RETRY = re.compile(rb"retry|trying", re.IGNORECASE)
NUMBER = re.compile(rb"0x[0-9a-fA-F]+|\d+")
LONGEST_LINE = 4096


class NcclStart(Struct, frozen=True):
    """How far NCCL's own lines say that it has got, since torch starts it only in a group's first collective."""

    communicators: int = 0
    is_loaded: bool = False


class Printed:
    def __init__(self, file: IO[bytes], timeout: float) -> None:
        self.file = file
        self.timeout = timeout
        self.nccl = NcclStart()
        self._last_news = 0.0
        self._read = 0
        self._unfinished_line = b""
        self._seen: set[int] = set()

    def last_advance(self, last_event: float) -> float:
        """The later of the probe's last event and a new line. Lines alone cannot keep a run going for ever."""
        if self._has_news() and (now := time.monotonic()) - last_event < import_allowance(self.timeout):
            self._last_news = now
        return max(last_event, self._last_news)

    def _has_news(self) -> bool:
        """Whether, since the last call, it has said something that it had not said before."""
        data = contents(self.file, self._read)
        self._read += len(data)
        *lines, unfinished = (self._unfinished_line + data).split(b"\n")
        self._unfinished_line = unfinished[-LONGEST_LINE:]
        made = self.nccl.communicators + sum(COMMUNICATOR_MADE in line for line in lines)
        self.nccl = NcclStart(made, self.nccl.is_loaded or made > 0 or any(map(PLACED.search, lines)))
        known = len(self._seen)
        self._seen.update(hash(_gist(line)) for line in lines if line.strip())
        return len(self._seen) > known


def _gist(line: bytes) -> bytes:
    """NCCL's steps often differ only in a number. In other lines, that is a clock or a count of tries."""
    _, is_info, message = line.partition(NCCL_INFO)
    return message if is_info and not RETRY.search(message) else NUMBER.sub(b"", line)
