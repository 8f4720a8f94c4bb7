"""When and how the job's processes end. /proc shows a status only until the parent has waited for it."""

import contextlib
import os
import threading
import time
from collections.abc import Iterable, Iterator

from ncclcheck.job.procfs import PROC, Entry, read_stat
from ncclcheck.model.job import JobProcess
from ncclcheck.model.words import signal_name

POLL_SECONDS = 0.01
"""Less than a process with torch loaded takes to give back its memory."""
SECONDS_PER_PROCESS = 0.001
"""So that watching a large job takes only a small part of a CPU."""


class Endings:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._watched: dict[int, Entry] = {}
        self._seconds: dict[int, float | None] = {}
        self._statuses: dict[int, int] = {}
        self._gone: set[int] = set()

    def add(self, entries: Iterable[Entry]) -> None:
        new = {entry.pid: entry for entry in entries if entry.pid not in self._watched}
        self._seconds |= {pid: None for pid, entry in new.items() if entry.stat.state == "zombie"}
        self._watched = self._watched | new

    @property
    def all_ended(self) -> bool:
        return bool(self._watched) and self._watched.keys() <= self._seconds.keys()

    @property
    def pause(self) -> float:
        return max(POLL_SECONDS, SECONDS_PER_PROCESS * len(self._watched))

    def look(self) -> None:
        for pid, entry in self._watched.items():
            if pid in self._gone:
                continue
            stat = read_stat(PROC / str(pid))
            if stat is None or stat.exiting:
                self._seconds.setdefault(pid, round(time.monotonic() - self._began, 2))
            if stat is None:
                self._gone.add(pid)
            # The kernel shows a zero to those who may not read the process.
            elif stat.exiting and (stat.wait_status or entry.libraries or stat.state == entry.stat.state == "zombie"):
                self._statuses[pid] = stat.wait_status

    def mark(self, processes: Iterable[JobProcess]) -> None:
        for process in processes:
            if process.pid in self._seconds:
                process.motion, process.ended_after = "dead", self._seconds[process.pid]
            if (status := self._statuses.get(process.pid)) is not None:
                process.ending = ending_of(status)


def ending_of(status: int) -> str:
    return signal_name(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else f"status {os.WEXITSTATUS(status)}"


@contextlib.contextmanager
def watching(entries: Iterable[Entry]) -> Iterator[Endings]:
    """In a thread, since reading stacks takes longer than a process takes to go."""
    endings, done = Endings(), threading.Event()
    endings.add(entries)

    def keep_looking() -> None:
        while not done.wait(endings.pause):
            endings.look()

    thread = threading.Thread(target=keep_looking, daemon=True)
    thread.start()
    try:
        yield endings
    finally:
        done.set()
        thread.join()
    endings.look()
