"""Progress, as JSON lines on a channel of its own, since NCCL writes to stdout."""

from __future__ import annotations

import json
import os
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

HEARTBEAT_SECONDS = 0.25


class Events:
    def __init__(self, fd: int, process: str) -> None:
        self.fd = fd
        self.process = process
        self.reported = time.monotonic()

    def encode(self, event: str, **fields: Any) -> bytes:
        """All of an event but its time, so that a timed loop can have its events ready."""
        return json.dumps({"event": event, "process": self.process, **fields})[:-1].encode()

    def send(self, encoded: bytes) -> None:
        # One write per line keeps the lines of different processes whole.
        os.write(self.fd, b'%s, "time": %.6f}\n' % (encoded, time.monotonic()))

    def emit(self, event: str, **fields: Any) -> None:
        self.send(self.encode(event, **fields))

    def still_working(self) -> None:
        """Filling or checking a large buffer on a busy machine is slow, and no stall."""
        if time.monotonic() - self.reported > HEARTBEAT_SECONDS:
            self.reported = time.monotonic()
            self.emit("working")

    def attempt(self, work: Callable[[], object]) -> bool:
        """Do the work, and report its exception if it raises one."""
        try:
            work()
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            frames = [
                f"{frame.name} ({os.path.basename(frame.filename)}:{frame.lineno})"
                for frame in reversed(traceback.extract_tb(error.__traceback__))
            ]
            self.emit("error", type=type(error).__name__, message=str(error), frames=frames)
            return False
        return True

    def start_heartbeat(self) -> None:
        """A rank that waits in a collective keeps beating. One that is stopped, or holds the GIL, does not."""
        beat = self.encode("heartbeat")

        def keep_beating() -> None:
            while True:
                time.sleep(HEARTBEAT_SECONDS)
                self.send(beat)

        threading.Thread(target=keep_beating, daemon=True).start()
