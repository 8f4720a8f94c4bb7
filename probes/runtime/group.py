"""One process's membership of a group: its store, its communicator and its count of calls."""

from __future__ import annotations

import contextlib
import ctypes
import os
import socket
from collections.abc import Iterator
from typing import Any

from runtime.backend import Backend, Communicator, Store
from runtime.events import Events

LOOPBACK = "127.0.0.1"
FLAG = "1"
"""Not empty: TCPStore leaves an empty value corked in the socket for 200 ms."""


class Group:
    store: Store
    communicator: Communicator

    def __init__(self, name: str, rank: int, size: int, hosts_store: bool, events: Events) -> None:
        self.name = name
        self.rank = rank
        self.size = size
        self.hosts_store = hosts_store
        self.events = events
        self.barriers = 0

    def entry(self, stage: str, **fields: Any) -> bytes:
        return self.events.encode("enter", stage=stage, group=self.name, **fields)

    @contextlib.contextmanager
    def call(self, stage: str, **fields: Any) -> Iterator[None]:
        """Report entry too, since that is what tells a rank that waits from the one that it waits for."""
        self.events.send(self.entry(stage, **fields))
        yield
        self.events.emit("leave")

    def open_store(self, backend: Backend, described: dict[str, Any]) -> None:
        host, port = described["host"], described["port"]
        if host == LOOPBACK:
            resolve_names_from_files_only()
        listen_fd = None
        if self.hosts_store:
            bound = described.get("listen_fd")
            listen_fd = socket.create_server((host, port)).detach() if bound is None else os.dup(bound)
        self.store = backend.store(host, port, self.size, listen_fd)

    def meet(self) -> None:
        """A barrier through the store."""
        self.barriers += 1
        if self.store.add(f"arrived/{self.barriers}", 1) == self.size:
            self.store.set(f"released/{self.barriers}", FLAG)
        else:
            self.store.get(f"released/{self.barriers}")

    def barrier(self) -> None:
        """The framework's own barrier, where the backend has it."""
        getattr(getattr(self, "communicator", None), "barrier", self.meet)()

    def close(self) -> None:
        with self.call("close"):
            self.meet()
            if hasattr(self, "communicator"):
                self.communicator.close()
            # The store must outlast its clients' last request, so they leave without awaiting a reply.
            if not self.hosts_store:
                self.store.set(f"left/{self.rank}", FLAG)
            else:
                for rank in set(range(self.size)) - {self.rank}:
                    self.store.get(f"left/{rank}")


def resolve_names_from_files_only() -> None:
    """torch asks DNS for the name of ::ffff:127.0.0.1, which leaves the machine and can take many seconds."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None)["__nss_configure_lookup"](b"hosts", b"files")
