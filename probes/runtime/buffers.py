"""Device buffers for a window of messages."""

from __future__ import annotations

from runtime.backend import Backend, Buffer
from runtime.events import Events
from runtime.messages import Message


class Buffers:
    """Layers repeat their shapes, so one window's buffers mostly serve the next, as under torch's allocator."""

    def __init__(self, backend: Backend, events: Events) -> None:
        self.backend = backend
        self.events = events
        self.held: list[tuple[Message, Buffer]] = []

    def take(self, window: list[Message]) -> list[Buffer]:
        """A zeroed buffer for each message. Those of the window before are no longer valid."""
        spare: dict[tuple[int, str], list[Buffer]] = {}
        for message, buffer in self.held:
            spare.setdefault((message.size, message.dtype), []).append(buffer)
        reused = [fitting.pop() if (fitting := spare.get((each.size, each.dtype))) else None for each in window]
        for unused in spare.values():
            for buffer in unused:
                self.backend.free(buffer)

        self.held = []
        for message, buffer in zip(window, reused):
            buffer = self.backend.allocate(message.size, message.dtype) if buffer is None else buffer
            self.backend.clear(buffer)
            self.backend.synchronize()
            self.events.still_working()
            self.held.append((message, buffer))
        return [buffer for _, buffer in self.held]
