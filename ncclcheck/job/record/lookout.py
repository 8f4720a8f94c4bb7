"""Watches a running job for a hang, and keeps what it saw in the record."""

import contextlib
import time
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ncclcheck.diagnosis.view.record.hang import Stall, fatal, stall_in
from ncclcheck.job.record.judging import judge_read
from ncclcheck.job.record.lines import write_json
from ncclcheck.job.record.looking import Looker
from ncclcheck.job.record.looks import LOOKS_FILE, STALE_SECONDS, with_other_runs
from ncclcheck.job.record.read import read_record
from ncclcheck.model.record import Record
from ncclcheck.model.record.looks import Look, Looks, Pause
from ncclcheck.model.record.run import ENDING_SECONDS
from ncclcheck.model.report import Report

LOOKS_PER_HANG = 10
SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.5, 3.0
LOOKING_SHARE = 0.02
"""Of one core. A large record is looked at less often."""
LONGEST_GAP = 10.0
"""A longer time between two looks was not watched, as when the job was suspended, and does not count."""

Standstill = Literal["hang", "suspect"]
"""suspect: it stands still, but may be at work."""


class Alarm(NamedTuple):
    kind: Standstill | Literal["withdrawn"]
    report: Report | None = None


class Lookout:
    def __init__(self, run_folder: Path, job_pid: int, hang_after: float) -> None:
        self._folder, self._looker = run_folder, Looker(run_folder, job_pid, hang_after)
        self._interval = min(max(hang_after / LOOKS_PER_HANG, SHORTEST_INTERVAL), LONGEST_INTERVAL)
        self._looked = time.monotonic()
        self._looks = Looks()
        self._raised: Standstill | None = None
        self._seconds = self._rest = 0.0

    def poll(self) -> Alarm | None:
        """Looks if it is time to, and says what has changed."""
        seconds = time.monotonic() - self._looked
        if seconds < max(self._interval, self._rest):
            return None
        self._looked += seconds
        began = time.thread_time()
        record = read_record([self._folder])
        own = [each for each in record.processes if each.run == self._folder.name]
        self._looks.last = self._looker.look(own, min(seconds, LONGEST_GAP + self._rest))
        look = with_other_runs(self._looks.last, self._folder, record)
        alarm = self._weigh(record, look, stall_in(record, look))
        with contextlib.suppress(OSError):
            write_json(self._folder / LOOKS_FILE, self._looks)
        self._rest = min((time.thread_time() - began) / LOOKING_SHARE, look.hang_after / 3, STALE_SECONDS / 3)
        if alarm and alarm.kind != "withdrawn":
            # From memory, since a full disk must not hide a hang.
            return Alarm(alarm.kind, judge_read(replace(record, looks=self._looks), [self._folder]))
        return alarm

    def _weigh(self, record: Record, look: Look, stall: Stall | None) -> Alarm | None:
        # An idle server is not ended for the hang of a trainer beside it.
        if stall and not any(each.activity.run == self._folder.name and each.doing != "idle" for each in stall.watched):
            stall = None
        kind: Standstill | None = (
            None if not stall else "hang" if stall.is_hang else "suspect" if stall.is_suspect else None
        )
        if not kind and _is_ending(record, self._looks.stalled, look):
            return None
        self._looks.stalled = look if stall else None
        before, self._raised = self._raised, kind
        if stall and kind:
            self._seconds = stall.seconds
            return Alarm(kind) if kind != before else None
        if before:
            self._looks.withdrawn = [*self._looks.withdrawn[-9:], Pause(look.time, self._seconds)]
        return Alarm("withdrawn") if before else None


def _is_ending(record: Record, stalled: Look | None, look: Look) -> bool:
    """A job that is torn down moves too, and that must not wipe out where it stood."""
    if not stalled or not (before := stall_in(record, stalled)):
        return False
    held = [each.process for each in before.watched if each.process and each.doing != "idle"]
    has_failed = any(fatal(each) or each.status or (each.alive is False and each.status is None) for each in held)
    has_restarted = any(each.started > stalled.time and each.groups for each in record.processes)
    return not look.activities or (has_failed and not has_restarted and look.time - stalled.time < ENDING_SECONDS)
