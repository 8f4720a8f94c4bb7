"""Timing a child's silence, without the time for which we were suspended."""

import time

LONGEST_LOOK_SECONDS = 0.5


class Silence:
    """Look often. A longer gap means that we did not run, and the child, in the same job or container, may not have."""

    def __init__(self) -> None:
        self._looked = time.monotonic()
        self._away: list[tuple[float, float]] = []

    def since(self, moment: float) -> float:
        now = time.monotonic()
        if now - self._looked > LONGEST_LOOK_SECONDS:
            # The gap's end counts, so that a deadline still comes on a machine where every look is late.
            self._away.append((self._looked, now - LONGEST_LOOK_SECONDS))
        self._looked = now
        return now - moment - sum(end - max(start, moment) for start, end in self._away if end > moment)
