"""From a record's folders to a report."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.diagnosis.verdict.record import record_report
from ncclcheck.diagnosis.view.record.hang import ended_by, has_hung, stall_of
from ncclcheck.job.record.runs import folders_of, log_files
from ncclcheck.logs.inputs import LogInput, file_input
from ncclcheck.logs.reader import read_logs
from ncclcheck.model.facts import Facts
from ncclcheck.model.launch import REDACTED
from ncclcheck.model.logs import Logs
from ncclcheck.model.record import Record
from ncclcheck.model.record.endings import UncaughtException
from ncclcheck.model.record.steps import Trained
from ncclcheck.model.report import Report
from ncclcheck.rules.catalogue import all_signatures

UNPRINTED = "recorded exceptions"


def judge_read(record: Record, paths: Sequence[Path], command: str = "run") -> Report:
    logs = read_logs(record_logs(record, paths), all_signatures())
    mark_survived(logs, record)
    facts = Facts(record=record, logs=logs, hung=has_hung(record))
    return record_report(command, facts, judge(facts))


def mark_survived(logs: Logs, record: Record) -> None:
    """A thread's exception is no failure if its process made transfers or steps after it, which a log may not show."""
    for process in record.processes:
        work = [each.entered for group in process.groups for each in group.recent]
        work += [each.time for each in process.all(Trained)]
        for error in (each for each in process.all(UncaughtException) if each.thread and each.frames):
            later = sum(time > error.time for time in work)
            for logged in logs.exceptions:
                if logged.frames[-1:] == error.frames[-1:] and not logged.uncaught:
                    logged.work_after = max(logged.work_after, later)


def record_logs(record: Record, paths: Iterable[Path]) -> list[LogInput]:
    """The job's output, NCCL's logs and the flight recorder's dumps, each named from its run's folder on."""
    folders = folders_of(paths)
    logs, output = [], []
    for number, folder in enumerate(folders, start=1):
        for path in (each for each in log_files(folder) if each.is_file() and each.stat().st_size):
            name = f"run-{number}/" * (len(folders) > 1) + str(path.relative_to(folder))
            logs.append(replace(file_input(str(path)), name=name))
            output += [path] if path.parent == folder else []
    tracebacks = _unprinted(record, output)
    return logs + ([LogInput.from_bytes(UNPRINTED, tracebacks.encode(errors="replace"))] if tracebacks else [])


def _unprinted(record: Record, output: list[Path]) -> str:
    """As tracebacks, the exceptions that the output lacks, as it does when a script sends it to a file."""
    # A job that succeeded has got over those of its children, such as the programs that a reward function tries.
    has_failed = any(run.status for run in record.runs) or stall_of(record) is not None
    ranks = {(each.run, each.pid): bool(each.groups) for each in record.processes}
    errors = [
        (error, each)
        for each in record.processes
        if each.groups or each.side or (has_failed and not ranks.get((each.run, each.parent or 0)))
        for error in ended_by(each)
    ]
    errors.sort(key=lambda pair: pair[0].time)
    for path in output if errors else ():
        with contextlib.suppress(OSError):
            text = path.read_bytes()
            errors = [pair for pair in errors if _headline(pair[0]).encode(errors="replace") not in text]
    lines = []
    for error, process in errors:
        prefix = "" if process.rank is None else f"[rank{process.rank}]: "
        frames = [f'  File "{frame.file}", line {frame.line}, in {frame.function}' for frame in error.frames]
        message = f"{error.type}: {error.message}".split("\n")
        lines += [f"{prefix}{line}\n" for line in ("Traceback (most recent call last):", *frames, *message)]
    return "".join(lines)


def _headline(error: UncaughtException) -> str:
    """As the output would have it, where no secret is masked."""
    return re.split(f"\n|{REDACTED}", f"{error.type.rpartition('.')[2]}: {error.message}")[0][:120].rstrip(": ")
