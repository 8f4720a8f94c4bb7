"""For probes that try separate cases. Each is announced first, so that a hang or a crash can be laid to it."""

from __future__ import annotations

import argparse
import os
import signal

from runtime import launcher
from runtime.events import Events

PERIOD = 1_048_573
"""A prime, so that a page that lands in the wrong place does not match."""


class WrongBytes(RuntimeError):
    pass


def case_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--deadline", type=int, default=0, metavar="SECONDS", help="give up after this long")
    parser.add_argument("--events-fd", type=int, default=1, metavar="FD", help="where results go (default: stdout)")
    return parser


def start(arguments: argparse.Namespace, name: str) -> Events:
    launcher.prepare_process()
    # Left to its default action, the alarm also ends a process that is inside the driver.
    signal.alarm(arguments.deadline)
    return Events(arguments.events_fd, name)


def report_failure(events: Events, case: str, error: Exception) -> None:
    result = "wrong" if isinstance(error, WrongBytes) else "error"
    events.emit("result", case=case, result=result, message=str(error) or type(error).__name__)


def random_bytes(size: int) -> bytes:
    return (os.urandom(min(size, PERIOD)) * (size // PERIOD + 1))[:size]


def compare(received: bytearray, expected: bytes, what: str) -> None:
    """`received` comes from a buffer that was zeroed beforehand."""
    if received != expected:
        untouched = received.count(0) == len(received)
        raise WrongBytes(f"{what} reported success, but {'no byte' if untouched else 'other bytes'} arrived")
