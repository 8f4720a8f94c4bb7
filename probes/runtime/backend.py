"""The few calls that differ between backends. The protocol is written once, on top of these."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

Buffer = Any
"""Memory on the backend's device."""


class Store(Protocol):
    def set(self, key: str, value: str) -> None: ...

    def get(self, key: str) -> bytes:
        """Waits for the key."""

    def add(self, key: str, amount: int) -> int: ...


class Communicator(Protocol):
    """Collectives may only enqueue: their result is there after Backend.synchronize."""

    nccl_version: str | None

    def all_reduce(self, buffer: Buffer) -> None: ...

    def broadcast(self, buffer: Buffer, root: int) -> None: ...

    def close(self) -> None: ...


class Backend(Protocol):
    def use_device(self, ordinal: int) -> None: ...

    def store(self, host: str, port: int, size: int, listen_fd: int | None) -> Store:
        """Given a listening socket, host the store and wait for `size` members; otherwise connect to it."""

    def communicator(self, store: Store, rank: int, size: int, api: str) -> Communicator: ...

    def allocate(self, size: int, dtype: str) -> Buffer:
        """`size` bytes, holding anything."""

    def clear(self, buffer: Buffer) -> None: ...

    def free(self, buffer: Buffer) -> None: ...

    def write(self, buffer: Buffer, offset: int, data: bytes) -> None: ...

    def read(self, buffer: Buffer, offset: int, size: int) -> bytearray: ...

    def copy(self, source: Buffer, target: Buffer) -> None: ...

    def export(self, buffer: Buffer) -> str:
        """A handle by which another process can map the buffer."""

    def copy_exported(self, handle: str, target: Buffer) -> None:
        """Map another process's buffer, copy it and let it go."""

    def synchronize(self) -> None: ...

    def seconds_for(self, enqueue: Callable[[], None]) -> float:
        """Wait for the collectives that `enqueue` starts. The device times them, from the end of those before."""
