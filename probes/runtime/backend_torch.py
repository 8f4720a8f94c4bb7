"""torch.distributed, on NCCL or on Gloo. They share all that they can, so that the CPU exercises it."""

from __future__ import annotations

import ast
import mmap
import os
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from runtime.backend import Buffer, Communicator, Store
from runtime.backend_libnccl import Nccl

NEVER = timedelta(days=1)
"""Whoever started the probe decides when it has hung."""
SENT_AS_THEMSELVES = ("float16", "bfloat16", "float32", "float64", "int32", "int64")


def loaded_nccl_version() -> str:
    """torch.cuda.nccl.version() names the NCCL that torch was compiled against, which need not be the loaded one."""
    try:
        return Nccl("libnccl.so.2", os.RTLD_NOLOAD).version()
    except OSError:
        # NCCL is linked into torch itself.
        return ".".join(str(part) for part in torch.cuda.nccl.version()[:3])


class ProcessGroup:
    def __init__(self, group: Any, nccl_version: str | None) -> None:
        self.group = group
        self.nccl_version = nccl_version

    def all_reduce(self, buffer: Buffer) -> None:
        self.group.allreduce([buffer]).wait()

    def broadcast(self, buffer: Buffer, root: int) -> None:
        options = dist.BroadcastOptions()
        options.rootRank = root
        self.group.broadcast([buffer], options).wait()

    def close(self) -> None:
        """Left to the process's exit, as the frameworks leave it."""


class TorchBackend:
    has_exported = False

    def use_device(self, ordinal: int) -> None:
        self.device = torch.device("cuda", ordinal)
        torch.cuda.set_device(self.device)

    def store(self, host: str, port: int, size: int, listen_fd: int | None) -> Store:
        is_host = listen_fd is not None
        store: Store = dist.TCPStore(host, port, size, is_host, NEVER, use_libuv=False, master_listen_fd=listen_fd)
        return store

    def communicator(self, store: Store, rank: int, size: int, api: str) -> Communicator:
        options = dist.ProcessGroupNCCL.Options()
        options._timeout = NEVER
        return ProcessGroup(dist.ProcessGroupNCCL(store, rank, size, options), loaded_nccl_version())

    def allocate(self, size: int, dtype: str) -> Buffer:
        buffer = torch.empty(size, dtype=torch.uint8, device=self.device)
        return buffer.view(getattr(torch, dtype)) if dtype in SENT_AS_THEMSELVES else buffer

    def clear(self, buffer: Buffer) -> None:
        buffer.zero_()

    def free(self, buffer: Buffer) -> None:
        buffer.set_()
        if self.has_exported:
            # Otherwise torch's file of IPC reference counts stays in /dev/shm, since the process skips its teardown.
            torch.cuda.ipc_collect()

    def write(self, buffer: Buffer, offset: int, data: bytes) -> None:
        source = torch.frombuffer(bytearray(data), dtype=torch.uint8)
        buffer.view(torch.uint8)[offset : offset + len(data)].copy_(source)

    def read(self, buffer: Buffer, offset: int, size: int) -> bytearray:
        data = bytearray(size)
        torch.frombuffer(data, dtype=torch.uint8).copy_(buffer.view(torch.uint8)[offset : offset + size])
        return data

    def copy(self, source: Buffer, target: Buffer) -> None:
        size = min(source.nbytes, target.nbytes)
        target.view(torch.uint8)[:size].copy_(source.view(torch.uint8)[:size])

    def export(self, buffer: Buffer) -> str:
        from torch.multiprocessing.reductions import reduce_tensor

        self.has_exported = True
        # Only the plain values travel, so that nothing from the store is ever unpickled.
        _, (_, size, stride, offset, _, _, _, *handle) = reduce_tensor(buffer.view(torch.uint8))
        return repr((tuple(size), stride, offset, handle))

    def copy_exported(self, handle: str, target: Buffer) -> None:
        from torch.multiprocessing.reductions import rebuild_cuda_tensor

        size, stride, offset, rest = ast.literal_eval(handle)
        storage = torch.storage.TypedStorage
        # The same GPU can have another number in this process.
        source = rebuild_cuda_tensor(torch.Tensor, size, stride, offset, storage, torch.uint8, self.device.index, *rest)
        self.copy(source, target)
        self.synchronize()

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device)

    def seconds_for(self, enqueue: Callable[[], None]) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        enqueue()
        end.record()
        self.synchronize()
        return float(start.elapsed_time(end)) / 1000


class GlooBackend(TorchBackend):
    outbox: int | None = None

    def use_device(self, ordinal: int) -> None:
        self.device = torch.device("cpu")
        torch.set_num_threads(1)

    def communicator(self, store: Store, rank: int, size: int, api: str) -> Communicator:
        # This form picks the interface as init_process_group does; naming a device would hide GLOO_SOCKET_IFNAME.
        return ProcessGroup(dist.ProcessGroupGloo(store, rank, size, NEVER), None)

    def export(self, buffer: Buffer) -> str:
        """Shared memory stands in for a CUDA IPC handle."""
        if self.outbox is None:
            self.outbox = os.memfd_create("weights") if hasattr(os, "memfd_create") else _nameless_file()
        data = self.read(buffer, 0, buffer.nbytes)
        os.pwrite(self.outbox, data, 0)
        return repr((f"/proc/{os.getpid()}/fd/{self.outbox}", len(data)))

    def copy_exported(self, handle: str, target: Buffer) -> None:
        path, size = ast.literal_eval(handle)
        with open(path, "r+b") as file:
            self.copy(torch.frombuffer(mmap.mmap(file.fileno(), size), dtype=torch.uint8), target)

    def synchronize(self) -> None:
        """Gloo's work is complete once it has been waited for."""

    def seconds_for(self, enqueue: Callable[[], None]) -> float:
        started = time.perf_counter()
        enqueue()
        return time.perf_counter() - started


def _nameless_file() -> int:
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
