"""Accepts connections from anyone, without letting them use up this process's descriptors or threads."""

import contextlib
import itertools
import socket
import threading
import time
from collections.abc import Callable, Sequence

MOST_WAITING = 16
GRACE_SECONDS = 0.25
"""A connection that has been handled for this long gives way to a new one. A node that is hit by that tries again."""
PAUSE_SECONDS = 0.05


class Door:
    """Each connection gets a thread, and is closed after `handle` unless that has kept it."""

    def __init__(self, listeners: Sequence[socket.socket], handle: Callable[[socket.socket], None]) -> None:
        self._listeners, self._handle = listeners, handle
        self._waiting: dict[socket.socket, float] = {}
        self._changed = threading.Condition()
        self._closed = threading.Event()

    def open(self) -> None:
        for listener in self._listeners:
            threading.Thread(target=self._keep_accepting, args=(listener,), daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        for listener in self._listeners:
            _hang_up(listener)  # Closing alone would not wake its thread, and the port would stay open.
            listener.close()

    def keep(self, connection: socket.socket) -> socket.socket:
        with self._changed:
            return socket.socket(fileno=connection.detach())

    def _keep_accepting(self, listener: socket.socket) -> None:
        while not self._closed.is_set():
            try:
                connection = listener.accept()[0]
            except OSError:  # Such as EMFILE, which passes.
                self._drop_oldest()
                self._closed.wait(PAUSE_SECONDS)
                continue
            with self._changed:
                while len(self._waiting) >= MOST_WAITING:
                    self._drop_oldest()
                    self._changed.wait(PAUSE_SECONDS)
                self._waiting[connection] = time.monotonic()
            try:
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()
            except RuntimeError:
                self._release(connection)

    def _drop_oldest(self) -> None:
        with self._changed:
            for oldest, since in itertools.islice(self._waiting.items(), 1):
                if time.monotonic() - since > GRACE_SECONDS:
                    _hang_up(oldest)

    def _serve(self, connection: socket.socket) -> None:
        try:
            with contextlib.suppress(OSError):
                self._handle(connection)
        finally:
            self._release(connection)

    def _release(self, connection: socket.socket) -> None:
        with self._changed:
            del self._waiting[connection]
            connection.close()
            self._changed.notify_all()


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
