"""Waiting for the driver to wake the GPUs, and keeping it awake.

Without persistence mode it unloads them when their last user ends. Loading them again takes up to 3 s for each.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator

from ncclcheck.node.scripts.command import own_script
from ncclcheck.system.child import child, naming_shortages
from ncclcheck.system.query import Answer, Query

WAKING_CALLS = ("nvmlInit", "nvmlDeviceGetHandleByIndex", "cuInit")
TIMEOUTS_TO_WAKE = 8
TIMEOUTS_IF_AWAKE = 3
"""cuInit has more to do than to wake the GPUs, so it gets longer than other calls even so."""


def driver_answers(
    nvml: Query, cuda: Query, timeout: float, on_progress: Callable[[str], None]
) -> tuple[Answer, Answer]:
    """A call that may be waking the GPUs gets several times `timeout`, and any other gets it once."""

    def allowance(asked: Query, timeouts: int) -> float:
        if (call := asked.so_far().last("call")) not in WAKING_CALLS:
            return timeout
        on_progress(f"waiting up to {timeouts * timeout:.0f} s for the driver to wake the GPUs ({call})")
        return timeouts * timeout

    def for_cuda() -> float:
        modes = [gpu["persistence_mode"] for gpu in nvml.so_far().all("gpu") if "persistence_mode" in gpu]
        return allowance(cuda, TIMEOUTS_IF_AWAKE if modes and all(modes) else TIMEOUTS_TO_WAKE)

    from_cuda = cuda.answer(timeout, for_cuda)
    # Any call of NVML's may have been queued behind cuInit until now.
    since = 0.0 if from_cuda.hung else time.monotonic()
    return nvml.answer(timeout, lambda: allowance(nvml, TIMEOUTS_TO_WAKE), since), from_cuda


@contextlib.contextmanager
def driver_kept_awake() -> Iterator[None]:
    """So that no probe waits for it again. The child holds no CUDA context and no GPU memory. Also a decorator."""
    with contextlib.ExitStack() as running:
        with naming_shortages(), open(os.devnull, "wb") as nowhere:
            running.enter_context(child(own_script("hold_driver.py"), stdout=nowhere, stderr=nowhere))
        yield
