"""What a hang is. A job may be ended on this word, so whatever could be work is taken for work."""

import re
from dataclasses import dataclass

from ncclcheck.diagnosis.view.record.doing import LONG_PHASES, PATIENCE, Doing, Watched, watched_in
from ncclcheck.diagnosis.view.record.meetings import Meeting, meetings
from ncclcheck.model.job import HANG_SECONDS
from ncclcheck.model.record import Record
from ncclcheck.model.record.endings import UncaughtException
from ncclcheck.model.record.looks import Activity, Look
from ncclcheck.model.record.process import RecordedProcess
from ncclcheck.model.record.run import RecordedRun

TIMED_OUT = r"(?i)timed? ?out"
FROM_A_PEER = r"Dist(Backend|Network|Store)Error|gloo/transport/|by peer|remote process exit|ncclRemoteError"


@dataclass
class Stall:
    watched: list[Watched]
    hang_after: float
    time: float
    seconds: float = 0.0
    doubt: str = ""
    """A sentence on why the job may be at work all the same."""
    unseen: int = 0
    """How many members of a waiting rank's group were not looked at."""
    timed_out: bool = False
    """One of those that waited has given up."""

    @property
    def is_hang(self) -> bool:
        return self.timed_out or (self.seconds >= self.hang_after and not self.doubt)

    @property
    def is_suspect(self) -> bool:
        """It is worth a word while the job runs."""
        unsure = self.those("working", "unclear")
        is_expected = any(each.phase in LONG_PHASES for each in unsure)
        return not is_expected and self.seconds >= self.hang_after * (PATIENCE if unsure else 1)

    @property
    def since(self) -> float:
        return self.time - self.seconds

    def those(self, *doings: Doing) -> list[Watched]:
        return [each for each in self.watched if each.doing in doings]

    def of(self, process: RecordedProcess) -> Watched | None:
        return next((each for each in self.watched if each.process is process), None)


def stall_in(record: Record, look: Look) -> Stall | None:
    """How the job stands still, and for how long it has. None if it advances, or rightly has nothing to do."""
    groups = meetings(record)
    watched = watched_in(record, look, groups)
    if any(map(_asks_a_person, look.activities)) or all(each.doing == "stopped" for each in watched):
        return None
    stall = Stall(_deadlocked(watched, groups, look.hang_after) or watched, look.hang_after, look.time)
    held = stall.those("waiting", "stopped") or [each for each in watched if each.is_retrying]
    scoring = [each for each in watched if each.phase == "computing rewards"]
    unclear = [each for each in stall.those("unclear") if each.process or not any(one.serves for one in watched)]
    if not (held or scoring or unclear or stall.those("asking", "blocked")):
        return None
    stall.seconds = min(each.quiet for each in stall.watched)
    if not held and not any(each.serves for each in watched):
        stall.seconds = min(stall.seconds, look.printed)
    stall.unseen = _unseen(stall, groups)
    stall.doubt = _doubt(stall)
    return stall if stall.seconds or stall.those("waiting") else None


def stall_of(record: Record | None) -> Stall | None:
    """The standstill that the job is in or ended in, if it is worth a finding."""
    look = record.looks.stalled if record else None
    if not record or not look or not (stall := stall_in(record, look)) or _went_on(record, stall):
        return None
    waiting = [each.process for each in stall.those("waiting") if each.process]
    errors = [f"{each.type} {each.message}" for process in waiting for each in fatal(process)]
    stall.timed_out = any(re.search(TIMED_OUT, error) for error in errors)
    was_cut_short = bool(waiting) and not any(each.alive for each in waiting) and stall.seconds >= HANG_SECONDS
    return stall if stall.is_hang or stall.is_suspect or was_cut_short else None


def has_hung(record: Record | None) -> bool:
    return (stall := stall_of(record)) is not None and stall.is_hang


def ended_by(process: RecordedProcess) -> list[UncaughtException]:
    return [each for each in process.all(UncaughtException) if not each.thread and each.type != "KeyboardInterrupt"]


def fatal(process: RecordedProcess) -> list[UncaughtException]:
    """The exception that ended it, unless it was told to stop."""
    return [each for each in ended_by(process) if not each.after_stop]


def own_error(process: RecordedProcess) -> UncaughtException | None:
    """One that it did not get from a call to its peers."""
    return next((each for each in fatal(process) if not re.search(FROM_A_PEER, f"{each.type} {each.message}")), None)


def was_stopped(run: RecordedRun) -> bool:
    return run.killed_for_hang or bool(run.signals)


def _went_on(record: Record, stall: Stall) -> bool:
    """It may have done so, and ended, before the next look."""
    held = [each.process for each in stall.watched if each.doing != "idle" and each.process]
    runs = [run for run in record.runs if any(each.activity.run == run.name for each in stall.watched)]
    has_finished = all(run.status == 0 and not was_stopped(run) for run in runs)
    if has_finished and not any(each.alive or each.status or each.all(UncaughtException) for each in held):
        return True
    causes = [each.process for each in stall.those("blocked", "working", "unclear") if each.process]
    return any((error := own_error(process)) and error.time > stall.time for process in causes)


def _asks_a_person(activity: Activity) -> bool:
    debugs = any(re.search(r"(^|/)(i?pdb|cmd|code|pydevd)\.py$|/_pyrepl/", frame.file) for frame in activity.stack[-3:])
    return activity.code == "prompt" or debugs


def _deadlocked(watched: list[Watched], groups: list[Meeting], hang_after: float) -> list[Watched]:
    """Ranks that all wait, and whose groups hold nobody else. No work elsewhere can free them."""
    stuck = {id(each.process): each for each in watched if each.doing == "waiting" and each.quiet >= hang_after}
    while open_ends := {
        id(seat.process)
        for meeting in groups
        if meeting.missing or any(id(each.process) not in stuck for each in meeting.seats)
        for seat in meeting.seats
        if id(seat.process) in stuck and not seat.group.closed
    }:
        stuck = {key: each for key, each in stuck.items() if key not in open_ends}
    ranks = [each for each in stuck.values() if each.process and each.process.groups]
    return ranks if len(ranks) > 1 else []


def _unseen(stall: Stall, groups: list[Meeting]) -> int:
    waiting = [each.process for each in stall.those("waiting") if each.process]
    counts = [0]
    for meeting in groups:
        if meeting.is_formed and not meeting.group.closed and any(map(meeting.has, waiting)):
            away = [process for process, _ in meeting.seats if process.alive is None and not process.ended]
            counts.append(len(meeting.missing) + sum(not stall.of(process) for process in away))
    return max(counts)


def _doubt(stall: Stall) -> str:
    if stall.those("working"):
        return "A process is computing, which is also how a long step looks."
    if stall.those("unclear"):
        return "A process still wakes, or waits for work that cannot be seen from here."
    if stall.unseen:
        return "Some of its ranks are not in this record, and may be at work."
    if any(_may_get_an_answer(each, stall) for each in stall.those("asking")):
        return "What it asks is not in this record, and may be at work on the answer."
    return ""


def _may_get_an_answer(asker: Watched, stall: Stall) -> bool:
    """From a server outside the record. Only generation takes any time, and a sync that is stuck spins."""
    end = asker.activity.endpoint
    if not end or end.error or any(each.activity.pid == end.pid for each in stall.watched):
        return False
    if stall.seconds < PATIENCE * stall.hang_after:
        return True
    is_busy = asker.activity.ages.served < stall.hang_after and asker.phase != "syncing weights"
    return is_busy or asker.phase == "generating"
