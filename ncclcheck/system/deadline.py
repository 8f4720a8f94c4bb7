"""A time limit that stands still while we are suspended."""

import time
from collections.abc import Iterator

from ncclcheck.system.silence import LONGEST_LOOK_SECONDS

LONGEST_WAIT_SECONDS = LONGEST_LOOK_SECONDS / 2


class Deadline:
    """A long gap between two looks is taken for a suspension, so poll it, or block only for its `waits`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.left = seconds
        self._looked = time.monotonic()

    def look(self, blocked: float = 0.0) -> None:
        """`blocked` is the timeout of a longer call, if one was made since the last look."""
        now = time.monotonic()
        self.left = max(0.0, self.left - min(now - self._looked, blocked + LONGEST_LOOK_SECONDS))
        self._looked = now

    def has_passed(self) -> bool:
        self.look()
        return self.left == 0

    def waits(self) -> Iterator[float]:
        """Short timeouts that fill the time that is left. There is always one, to take what has come already."""
        while True:
            yield min(self.left, LONGEST_WAIT_SECONDS)
            if self.has_passed():
                return
