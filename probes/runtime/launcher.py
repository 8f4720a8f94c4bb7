"""Starts one side's processes, by fork where CUDA allows it, and never lets one outlive it."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import gc
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from runtime.cuda_driver import fork_is_safe
from runtime.events import Events

PR_SET_PDEATHSIG = 1
LINGER_SECONDS = 2.0

Process = dict[str, Any]
Work = Callable[[Process], None]


def exit_now(status: int) -> NoReturn:
    """Skip the interpreter's teardown, which is slow with torch and can hang in a broken communicator."""
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL(None).fflush(None)
    os._exit(status)


def prepare_process() -> None:
    """Leave no core file, and print the Python stack on a crash or on SIGUSR1."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    # Imports make many objects and no garbage; collecting would also copy the pages that forks share.
    gc.disable()


def run_process(process: Process, events: Events, work: Work) -> NoReturn:
    events.start_heartbeat()
    if events.attempt(lambda: work(process)):
        events.emit("done")
        exit_now(0)
    # Staying a while keeps the peers from burying this error under their own.
    time.sleep(LINGER_SECONDS)
    exit_now(1)


def run_side(processes: list[Process], events: Events, work: Work, deadline: int) -> int:
    """Run the processes to their end, or to the first failure."""
    gc.freeze()
    gc.enable()
    can_fork = fork_is_safe()
    running = {_start(process, processes, events, work, can_fork): process["name"] for process in processes}

    def end_all(signal_number: int, _: object = None) -> NoReturn:
        for pid in running:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        if signal_number == signal.SIGALRM:
            print(f"not finished after {deadline} s: {', '.join(running.values())}", file=sys.stderr)
        exit_now(1)

    signal.signal(signal.SIGTERM, end_all)
    signal.signal(signal.SIGALRM, end_all)
    signal.alarm(deadline)
    status = 0
    while running:
        pid, wait_status = os.wait()
        if pid in running:
            code = os.waitstatus_to_exitcode(wait_status)
            Events(events.fd, running.pop(pid)).emit("exit", code=code)
            if code != 0 and status == 0:
                # The others stay long enough for a watcher to take their stacks.
                status = 1
                signal.signal(signal.SIGALRM, lambda *_: end_all(signal.SIGTERM))
                signal.alarm(5)
    return status


def _start(process: Process, side: list[Process], events: Events, work: Work, can_fork: bool) -> int:
    parent = os.getpid()
    sys.stdout.flush()
    sys.stderr.flush()
    pid = os.fork()
    if pid:
        return pid

    # The setting is cleared by fork, and only SIGKILL ends a process that is stopped or inside NCCL.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)
    if process.get("output_fd") is not None:
        os.dup2(process["output_fd"], 1)
        os.dup2(process["output_fd"], 2)
        # They would count against this rank's limit of open files.
        for each in side:
            os.close(each["output_fd"])
    os.environ.update(process["env"])
    events.process = process["name"]
    events.emit("start", pid=os.getpid())
    if not can_fork:
        os.execv(sys.executable, [sys.executable, *sys.argv, "--process", process["name"]])
    run_process(process, events, work)
