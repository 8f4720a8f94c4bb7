"""One worker's NCCL calls, on a simulated node: worker.py RANK SIZE GPU.

The id crosses stdin or stdout as a pickle in hex, made and loaded by the pickle module, as vLLM does it.
"""

import ctypes
import pickle
import sys
import types

from runtime.backend_libnccl import LibncclBackend

MODULE = "vllm.distributed.device_communicators.pynccl_wrapper"
UniqueId = type("ncclUniqueId", (ctypes.Structure,), {"_fields_": [("internal", ctypes.c_byte * 128)]})


class PickledStore:
    def set(self, key, value):
        print("id", pickle.dumps(UniqueId.from_buffer_copy(bytes.fromhex(value))).hex(), flush=True)

    def get(self, key):
        return bytes(pickle.loads(bytes.fromhex(input()))).hex().encode()


def pose_as_vllm():
    UniqueId.__module__ = MODULE
    sys.modules["vllm"] = sys.modules[MODULE] = types.ModuleType(MODULE)
    sys.modules[MODULE].ncclUniqueId = UniqueId


if __name__ == "__main__":
    rank, size, gpu = map(int, sys.argv[1:])
    pose_as_vllm()
    backend = LibncclBackend("libnccl.so.2")
    backend.use_device(gpu)
    print("ready", flush=True)
    input()
    communicator = backend.communicator(PickledStore(), rank, size, "stateless")
    buffer = backend.allocate(4, "float32")
    backend.clear(buffer)
    communicator.all_reduce(buffer)
    backend.synchronize()
    print("warm", flush=True)
    sys.stdin.read()
