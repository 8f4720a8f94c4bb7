"""Follows a spec's steps. Each `do` in the spec is a method here."""

from __future__ import annotations

import importlib
import os
import struct
import threading
from typing import Any

from runtime.backend import Backend
from runtime.backend_loading import load_backend
from runtime.events import Events
from runtime.group import Group
from runtime.imports import importing
from runtime.transfer import Transfer

REPORTED_PREFIXES = ("NCCL_", "GLOO_", "CUDA_VISIBLE_DEVICES")


class Rehearsal:
    backend: Backend

    def __init__(self, spec: dict[str, Any], events: Events) -> None:
        self.spec = spec
        self.events = events
        self.groups: dict[str, Group] = {}

    def run(self, process: dict[str, Any]) -> None:
        self.follow(process["steps"])

    def follow(self, steps: list[dict[str, Any]]) -> None:
        for step in steps:
            arguments = dict(step)
            getattr(self, arguments.pop("do"))(**arguments)

    def set_env(self, name: str, value: str, overwrite: bool) -> None:
        if overwrite or name not in os.environ:
            os.environ[name] = value

    def load_backend(self, library: str | None = None) -> None:
        with importing(self.events):
            self.backend = load_backend(self.spec["backend"], library)

    def import_module(self, module: str) -> None:
        with importing(self.events):
            importlib.import_module(module)

    def use_device(self, ordinal: int) -> None:
        self.events.emit("enter", stage="device", setup=True)
        self.backend.use_device(ordinal)
        self.events.emit("leave")

    def join(self, group: str, rank: int, size: int, hosts_store: bool) -> None:
        """Meet the other members at the group's store, and make the communicator if the group has one."""
        described = self.spec["groups"][group]
        joined = self.groups[group] = Group(group, rank, size, hosts_store, self.events)
        with joined.call("store", rank=rank, size=size):
            joined.open_store(self.backend, described)
        if described["api"] == "store":
            return
        # NCCL reads each setting once, so only the values at a process's first communicator count.
        settings = {name: value for name, value in os.environ.items() if name.startswith(REPORTED_PREFIXES)}
        self.events.emit("settings", settings=settings)
        with joined.call("communicator", setup=True):
            joined.communicator = self.backend.communicator(joined.store, rank, size, described["api"])
        self.events.emit("version", nccl=joined.communicator.nccl_version)

    def warm_up(self, group: str) -> None:
        """All-reduce one float, as vLLM does on making a communicator."""
        joined = self.groups[group]
        buffer = self.backend.allocate(4, "float32")
        self.backend.write(buffer, 0, struct.pack("f", 1.0))
        self.backend.synchronize()
        with joined.call("warm-up", setup=True):
            joined.communicator.all_reduce(buffer)
            self.backend.synchronize()
            (total,) = struct.unpack("f", self.backend.read(buffer, 0, 4))
            if total != joined.size:
                raise RuntimeError(f"the warm-up all-reduce of {joined.size} ones gave {total:g}")
        self.backend.free(buffer)

    def transfer(self, group: str, steps: int, first_step: int = 0, **options: Any) -> None:
        transfer = Transfer(self.backend, self.groups[group], self.spec["tensors"], **options)
        for step in range(first_step, first_step + steps):
            transfer.sync(step)
        transfer.release()

    def idle(self) -> None:
        threading.Event().wait()

    def close(self) -> None:
        for group in reversed(self.groups.values()):
            group.close()
