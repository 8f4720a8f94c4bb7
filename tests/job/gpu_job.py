"""Holds GPU memory through libcuda: gpu_job.py FOLDER GPU GIB [GIB_PER_STEP]. It steps once FOLDER/go exists."""

import ctypes
import itertools
import os
import sys
import time
from pathlib import Path

folder, gpu, first = Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
step = float(sys.argv[4]) if len(sys.argv) > 4 else 0
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
ctypes.CDLL("libnccl.so.2")


def allocate(gib):
    return cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(int(gib * 2**30))) == 0


assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), gpu) == cuda.cuCtxSetCurrent(context) == 0
assert allocate(first)
(folder / f"ready.{os.getpid()}").touch()
while step and not (folder / "go").exists():
    time.sleep(0.02)
for _ in itertools.repeat(None, 3 if step else 0):
    time.sleep(0.8)
    assert allocate(step)
time.sleep(600)
