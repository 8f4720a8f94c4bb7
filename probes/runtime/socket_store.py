"""A key-value store over TCP, for interpreters without torch. A request and its reply are a JSON line each."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import threading
import time
from typing import Any


class SocketStore:
    def __init__(self, host: str, port: int, size: int, listen_fd: int | None) -> None:
        if listen_fd is not None:
            threading.Thread(target=_Server().serve, args=(socket.socket(fileno=listen_fd),), daemon=True).start()
        connection = _connect(host, port)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = connection.makefile("rw")
        self.set(f"joined/{self.add('joined', 1)}", "")
        if listen_fd is not None:
            self.get(f"joined/{size}")

    def set(self, key: str, value: str) -> None:
        self._send("set", key, value)

    def get(self, key: str) -> bytes:
        self._send("get", key, None)
        return str(self._reply()).encode()

    def add(self, key: str, amount: int) -> int:
        self._send("add", key, amount)
        return int(self._reply())

    def _send(self, *request: Any) -> None:
        print(json.dumps(request), file=self.stream, flush=True)

    def _reply(self) -> Any:
        line = self.stream.readline()
        if not line:
            raise ConnectionResetError("the store's host closed the connection")
        return json.loads(line)


def _connect(host: str, port: int) -> socket.socket:
    while True:
        try:
            return socket.create_connection((host, port))
        except ConnectionRefusedError:
            time.sleep(0.05)


class _Server:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.changed = threading.Condition()

    def serve(self, listener: socket.socket) -> None:
        try:
            while True:
                connection, _ = listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._answer_unless_stray, args=(connection,), daemon=True).start()
        except (OSError, RuntimeError) as error:
            # Out of files or threads. Were only this thread to end, the group would seem to hang.
            print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
            os._exit(1)

    def _answer_unless_stray(self, connection: socket.socket) -> None:
        """A traceback about a port scanner's bytes would be read as the probe's failure."""
        with connection, contextlib.suppress(ValueError, TypeError, OSError):
            self._answer(connection)

    def _answer(self, connection: socket.socket) -> None:
        for line in connection.makefile():
            action, key, value = json.loads(line)
            with self.changed:
                if action != "get":
                    self.values[key] = self.values.get(key, 0) + value if action == "add" else value
                    self.changed.notify_all()
                while key not in self.values:
                    self.changed.wait()
                reply = json.dumps(self.values[key])
            if action != "set":
                connection.sendall(reply.encode() + b"\n")
