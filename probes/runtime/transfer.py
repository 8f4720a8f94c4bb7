"""One sync: fill, send and check every tensor, with the clock running only while they are sent."""

from __future__ import annotations

import dataclasses
import os
import signal
import threading
import time
from typing import Any

from runtime.backend import Backend, Buffer
from runtime.buffers import Buffers
from runtime.group import FLAG, Group
from runtime.messages import Message, Tensor, plan_messages, windows

WINDOW_BYTES = 256 << 20


class WrongContents(RuntimeError):
    pass


class Transfer:
    """`how` is "broadcast", "ipc" (to the one other member of the group) or "in-process"."""

    def __init__(
        self,
        backend: Backend,
        group: Group,
        tensors: list[dict[str, Any]],
        *,
        how: str,
        root: int,
        sends: bool,
        barrier: bool,
        packing: dict[str, Any] | None,
        fault: dict[str, Any] | None = None,
    ) -> None:
        self.backend = backend
        self.group = group
        self.events = group.events
        self.how = how
        self.root = root
        self.sends = sends
        self.barrier = barrier
        self.fault = fault or {}
        self.messages = plan_messages(self._own_list(tensors), packing)
        self.sources, self.targets = Buffers(backend, self.events), Buffers(backend, self.events)
        self.sent = 0

    def sync(self, step: int) -> None:
        seconds = 0.0
        for window in windows(self.messages, WINDOW_BYTES):
            self.events.emit("enter", stage="prepare", step=step)
            sources = self._filled(window, step) if self.sends else []
            receives = not self.sends or self.how == "in-process"
            targets = self.targets.take(window) if receives else []
            self.backend.synchronize()
            seconds += self._send_window(window, sources or targets, targets or sources, step)
            if receives:
                self._check(window, targets, step)
        self.events.emit("synced", step=step, seconds=seconds, barrier=self.barrier)

    def release(self) -> None:
        self.sources.take([])
        self.targets.take([])

    def _filled(self, window: list[Message], step: int) -> list[Buffer]:
        buffers = self.sources.take(window)
        for message, buffer in zip(window, buffers):
            for piece in message.pieces:
                for offset, data in piece.chunks(step):
                    self.backend.write(buffer, offset, data)
                    self.events.still_working()
        return buffers

    def _send_window(self, window: list[Message], sources: list[Buffer], targets: list[Buffer], step: int) -> float:
        entries = [self._entry(message, step, first=position == 0) for position, message in enumerate(window)]
        barrier_entry, leave = self.group.entry("barrier"), self.events.encode("leave")
        send = self.events.send

        # Meeting before and after keeps the other ranks' filling and checking off the clock.
        with self.group.call("line-up"):
            self.group.meet()
        started = time.perf_counter()
        for message, entry, source, target in zip(window, entries, sources, targets):
            if self.fault:
                self._interrupt(message)
            send(entry)
            if self.sent == 0 and self.how == "broadcast":
                # NCCL connects inside the first call, which can take longer than a whole sync and happens only once.
                self._move(source, target)
                self.backend.synchronize()
                started = time.perf_counter()
            self._move(source, target)
            self.backend.synchronize()
            if self.barrier:
                send(barrier_entry)
                self.group.barrier()
            send(leave)
        seconds = time.perf_counter() - started
        with self.group.call("line-up"):
            self.group.meet()
        return seconds

    def _entry(self, message: Message, step: int, first: bool) -> bytes:
        begun = [[piece.tensor.index, piece.tensor.dtype] for piece in message.pieces if piece.start == 0]
        # torch makes a group's NCCL communicator inside its first collective.
        setup = first and self.sent == 0
        return self.group.entry("tensor", step=step, tensor=message.pieces[0].tensor.index, begun=begun, setup=setup)

    def _move(self, source: Buffer, target: Buffer) -> None:
        self.sent += 1
        if self.how == "broadcast":
            self.group.communicator.broadcast(target, self.root)
        elif self.how == "in-process":
            self.backend.copy(source, target)
        elif self.sends:
            self.group.store.set(f"handle/{self.sent}", self.backend.export(source))
            self.group.store.get(f"copied/{self.sent}")
        else:
            self.backend.copy_exported(self.group.store.get(f"handle/{self.sent}").decode(), target)
            self.group.store.set(f"copied/{self.sent}", FLAG)

    def _check(self, window: list[Message], buffers: list[Buffer], step: int) -> None:
        self.events.emit("enter", stage="check", step=step)
        checked = 0
        for message, buffer in zip(window, buffers):
            for piece in message.pieces:
                for offset, expected in piece.chunks(step):
                    received = self.backend.read(buffer, offset, len(expected))
                    self.events.still_working()
                    if received != expected:
                        self.events.emit("mismatch", tensor=piece.tensor.index, untouched=not any(received))
                        raise WrongContents(f"{piece.tensor.name} did not arrive as it was sent")
                checked += piece.start + piece.size == piece.tensor.size
        self.events.emit("checked", count=checked)

    def _own_list(self, described: list[dict[str, Any]]) -> list[Tensor]:
        """The tensors as this process believes them to be."""
        tensors = [Tensor(index, **tensor) for index, tensor in enumerate(described)]
        if self.fault.get("kind") == "skip":
            del tensors[self.fault["tensor"]]
        elif self.fault.get("kind") == "retype":
            index = self.fault["tensor"]
            tensors[index] = dataclasses.replace(tensors[index], dtype=self.fault["dtype"])
        return tensors

    def _interrupt(self, message: Message) -> None:
        if all(piece.tensor.index != self.fault["tensor"] for piece in message.pieces):
            return
        if self.fault["kind"] == "stall":
            threading.Event().wait()
        elif self.fault["kind"] == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
