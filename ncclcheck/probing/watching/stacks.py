"""Python stacks of our own probe processes, which print them on SIGUSR1. This needs no ptrace."""

import contextlib
import ctypes
import os
import re
import signal
import time
from collections.abc import Mapping
from typing import IO

import psutil

from ncclcheck.system.child import contents

WAIT_SECONDS = 0.7
STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
THREAD_HEADING = re.compile(r"^(?:Current thread|Thread) 0x.*$", re.MULTILINE)
FRAME = re.compile(r'^  File "(?:.*/)?([^/\n]*)", line (\d+) in (.*)$', re.MULTILINE)


def process_state(pid: int | None) -> str | None:
    try:
        return psutil.Process(pid).status() if pid else None
    except psutil.Error:
        return None


def take_stacks(outputs: Mapping[int, IO[bytes]]) -> dict[int, list[str]]:
    """The main thread's stack for each pid. Stopped processes are resumed, so read their state first."""
    starts = {pid: os.fstat(output.fileno()).st_size for pid, output in outputs.items()}
    libc = ctypes.CDLL(None)
    for pid in outputs:
        with contextlib.suppress(ProcessLookupError):
            # Aimed at the main thread, a stopped process prints its stack before it takes another step.
            if hasattr(libc, "tgkill"):
                libc.tgkill(pid, pid, signal.SIGUSR1)
            else:
                os.kill(pid, signal.SIGUSR1)
            os.kill(pid, signal.SIGCONT)

    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        time.sleep(0.02)
        stacks = {
            pid: main_stack(contents(output, starts[pid]).decode(errors="replace")) for pid, output in outputs.items()
        }
        complete = all(stack and stack[-1].startswith("<module>") for stack in stacks.values())
        if complete or time.monotonic() > deadline:
            return stacks


def main_stack(output: str) -> list[str]:
    """From faulthandler's last dump, in which the main thread comes last. Innermost frame first."""
    _, *threads = THREAD_HEADING.split(output)
    frames = FRAME.findall(threads[-1]) if threads else []
    return [f"{name} ({file}:{line})" for file, line, name in frames if not file.startswith("<frozen importlib")]
