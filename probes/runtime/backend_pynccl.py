"""The user's own vLLM. Groups that the frameworks form with torch, such as the trainer's, are formed with torch."""

from __future__ import annotations

import dataclasses
from typing import Any

from runtime.backend import Buffer, Communicator, Store
from runtime.backend_torch import TorchBackend


class PyNcclDisabled(RuntimeError):
    pass


def why_disabled() -> str:
    """vLLM swallows the error, so we load the library again as it did."""
    from vllm.distributed.device_communicators.pynccl_wrapper import NCCLLibrary

    try:
        NCCLLibrary()
    except Exception as error:
        return str(error)
    return "its libnccl loads"


class PyNccl:
    nccl_version: str | None

    def __init__(self, store: Store, rank: int, size: int, device: Any) -> None:
        # Imported late, because when vLLM is first imported is part of what is being rehearsed.
        from vllm.distributed.device_communicators.pynccl import PyNcclCommunicator
        from vllm.distributed.utils import StatelessProcessGroup

        # create() would bind a port of its own; only some releases have the field that keeps that socket.
        fields = {field.name for field in dataclasses.fields(StatelessProcessGroup)}
        extra = {"socket": None} if "socket" in fields else {}
        self.group = StatelessProcessGroup(rank=rank, world_size=size, store=store, **extra)
        self.communicator = PyNcclCommunicator(self.group, device=device)
        if self.communicator.disabled:
            raise PyNcclDisabled(f"vLLM's PyNcclCommunicator disabled itself: {why_disabled()}")
        # vLLM strips zeros, and writes 2.28.0 as "2.28.".
        self.nccl_version = ".".join(part or "0" for part in self.communicator.nccl.ncclGetVersion().split("."))

    def all_reduce(self, buffer: Buffer) -> None:
        # vLLM returns a new tensor, and copying it back would be timed as part of the collective.
        buffer.set_(self.communicator.all_reduce(buffer))

    def broadcast(self, buffer: Buffer, root: int) -> None:
        self.communicator.broadcast(buffer, src=root)

    def barrier(self) -> None:
        self.group.barrier()

    def close(self) -> None:
        """Left to the process's exit, as the frameworks leave it."""


class PyncclBackend(TorchBackend):
    def communicator(self, store: Store, rank: int, size: int, api: str) -> Communicator:
        if api == "stateless":
            return PyNccl(store, rank, size, self.device)
        return super().communicator(store, rank, size, api)
