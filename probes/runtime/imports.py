"""Reports an import's progress, which can take minutes on network storage."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator

from runtime.events import Events

REPORT_SECONDS = 1.0


class _Observer:
    """A finder that finds nothing, and so sees each module that is looked for."""

    def __init__(self, events: Events) -> None:
        self.events = events
        self.seen: set[str] = set()
        self.reported = time.monotonic()

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name not in self.seen and time.monotonic() - self.reported > REPORT_SECONDS:
            self.events.emit("working")
            self.reported = time.monotonic()
        self.seen.add(name)


@contextlib.contextmanager
def importing(events: Events) -> Iterator[None]:
    observer = _Observer(events)
    events.emit("enter", stage="import")
    sys.meta_path.insert(0, observer)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(observer)
    events.emit("leave")
