"""The modelled clock, and the zeros that the stand-ins do not move."""

import time
from ctypes import byref, c_float, c_size_t, c_void_p

import pytest

from tests.sim.harness import Cuda, inside

NOT_READY = 600
SIZE = 32 << 20


@inside("slow-nvlink")
def test_events_time_a_copy_by_its_path_alone():
    cuda = Cuda()
    contexts = {gpu: cuda.use(gpu) for gpu in (1, 2, 3)}
    pointers = {gpu: cuda.use(gpu) and cuda.get("MemAlloc_v2", c_void_p, c_size_t(SIZE)) for gpu in contexts}
    cuda.use(2)
    for peer, gb_per_s in ((1, 252), (3, 63)):
        assert cuda.CtxEnablePeerAccess(contexts[peer], 0) == 0
        start, end = (cuda.get("EventCreate", c_void_p, 0) for _ in range(2))
        assert cuda.EventRecord(start, None) == cuda.CtxSynchronize() == 0
        time.sleep(0.01)
        assert cuda.MemcpyPeerAsync(pointers[peer], contexts[peer], pointers[2], contexts[2], c_size_t(SIZE), None) == 0
        assert cuda.EventRecord(end, None) == 0
        assert cuda.EventElapsedTime(byref(c_float()), start, end) == NOT_READY
        assert cuda.CtxSynchronize() == 0
        assert cuda.get("EventElapsedTime", c_float, start, end).value == pytest.approx(0.01 + SIZE / gb_per_s / 1e6)


@inside("one-gpu")
def test_memory_that_was_never_written_still_overwrites():
    cuda = Cuda()
    cuda.use(0)
    written, fresh = cuda.upload(b"weights"), cuda.get("MemAlloc_v2", c_void_p, c_size_t(SIZE))
    assert cuda.MemcpyDtoD_v2(written, fresh, c_size_t(4)) == 0
    assert cuda.download(written, 7) == b"\0\0\0\0hts"
