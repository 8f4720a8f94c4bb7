"""libnccl and libcuda through ctypes, for interpreters without CUDA torch."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_ubyte, c_void_p
from dataclasses import dataclass
from typing import Any

from runtime.backend import Communicator, Store
from runtime.cuda_driver import Cuda
from runtime.socket_store import SocketStore

NCCL_SUM = 0
NCCL_UINT8 = (1, 1)
# ncclDataType_t and bytes per element. Other dtypes travel as bytes.
NCCL_DTYPES = {
    "int32": (2, 4),
    "int64": (4, 8),
    "float16": (6, 2),
    "float32": (7, 4),
    "float64": (8, 8),
    "bfloat16": (9, 2),
}


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", c_ubyte * 128),)


ARGUMENT_TYPES: dict[str, tuple[Any, ...]] = {
    "ncclGetVersion": (POINTER(c_int),),
    "ncclGetUniqueId": (POINTER(UniqueId),),
    "ncclCommInitRank": (POINTER(c_void_p), c_int, UniqueId, c_int),
    "ncclAllReduce": (c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p),
    "ncclBroadcast": (c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p),
    "ncclCommDestroy": (c_void_p,),
}


class NcclError(RuntimeError):
    pass


class Nccl:
    def __init__(self, path: str, mode: int = ctypes.DEFAULT_MODE) -> None:
        self.library = ctypes.CDLL(path, mode)
        self.library.ncclGetErrorString.restype = c_char_p
        self.library.ncclGetLastError.restype = c_char_p

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self.library, name)
        function.argtypes = ARGUMENT_TYPES[name]
        result = function(*arguments)
        if result != 0:
            text = self.library.ncclGetErrorString(result).decode()
            last = (self.library.ncclGetLastError(None) or b"").decode(errors="replace").strip()
            raise NcclError(f"{name}: {text}" + (f"\nLast error:\n{last}" if last else ""))

    def version(self) -> str:
        code = c_int()
        self.call("ncclGetVersion", byref(code))
        return f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"

    def unique_id(self) -> bytes:
        unique_id = UniqueId()
        self.call("ncclGetUniqueId", byref(unique_id))
        return bytes(unique_id)


@dataclass(frozen=True)
class DeviceBuffer:
    pointer: int
    size: int
    dtype: str


class NcclCommunicator:
    nccl_version: str | None

    def __init__(self, nccl: Nccl, stream: c_void_p, store: Store, rank: int, size: int) -> None:
        self.nccl = nccl
        self.stream = stream
        self.nccl_version = nccl.version()
        if rank == 0:
            store.set("unique-id", nccl.unique_id().hex())
        unique_id = UniqueId.from_buffer_copy(bytes.fromhex(store.get("unique-id").decode()))
        self.handle = c_void_p()
        nccl.call("ncclCommInitRank", byref(self.handle), size, unique_id, rank)

    def all_reduce(self, buffer: DeviceBuffer) -> None:
        self._enqueue("ncclAllReduce", buffer, NCCL_SUM)

    def broadcast(self, buffer: DeviceBuffer, root: int) -> None:
        self._enqueue("ncclBroadcast", buffer, root)

    def _enqueue(self, name: str, buffer: DeviceBuffer, operation_or_root: int) -> None:
        dtype, element_size = NCCL_DTYPES.get(buffer.dtype, NCCL_UINT8)
        count = buffer.size // element_size
        self.nccl.call(name, buffer.pointer, buffer.pointer, count, dtype, operation_or_root, self.handle, self.stream)

    def close(self) -> None:
        self.nccl.call("ncclCommDestroy", self.handle)


class LibncclBackend:
    def __init__(self, library: str) -> None:
        self.nccl = Nccl(library)

    def use_device(self, ordinal: int) -> None:
        self.cuda = Cuda()
        self.cuda.use_device(ordinal)
        self.stream = self.cuda.new_stream()

    def store(self, host: str, port: int, size: int, listen_fd: int | None) -> Store:
        return SocketStore(host, port, size, listen_fd)

    def communicator(self, store: Store, rank: int, size: int, api: str) -> Communicator:
        return NcclCommunicator(self.nccl, self.stream, store, rank, size)

    def allocate(self, size: int, dtype: str) -> DeviceBuffer:
        return DeviceBuffer(self.cuda.allocate(size), size, dtype)

    def clear(self, buffer: DeviceBuffer) -> None:
        self.cuda.call("cuMemsetD8_v2", buffer.pointer, 0, buffer.size)

    def free(self, buffer: DeviceBuffer) -> None:
        self.cuda.call("cuMemFree_v2", buffer.pointer)

    def write(self, buffer: DeviceBuffer, offset: int, data: bytes) -> None:
        self.cuda.write(buffer.pointer + offset, data)

    def read(self, buffer: DeviceBuffer, offset: int, size: int) -> bytearray:
        return self.cuda.read(buffer.pointer + offset, size)

    def copy(self, source: DeviceBuffer, target: DeviceBuffer) -> None:
        self.cuda.call("cuMemcpyDtoD_v2", target.pointer, source.pointer, min(source.size, target.size))

    def export(self, buffer: DeviceBuffer) -> str:
        return f"{buffer.size}:{self.cuda.export_ipc(buffer.pointer).hex()}"

    def copy_exported(self, handle: str, target: DeviceBuffer) -> None:
        size, _, raw = handle.partition(":")
        pointer = self.cuda.open_ipc(bytes.fromhex(raw))
        self.copy(DeviceBuffer(pointer, int(size), "uint8"), target)
        self.synchronize()
        self.cuda.call("cuIpcCloseMemHandle", pointer)

    def synchronize(self) -> None:
        """The whole context, since copies and memsets run outside the collectives' stream."""
        self.cuda.call("cuCtxSynchronize")

    def seconds_for(self, enqueue: Callable[[], None]) -> float:
        return self.cuda.seconds_for(enqueue, self.stream)
