"""A recorded job: its processes, and where each was last seen."""

from collections.abc import Iterator

from ncclcheck.model.logs import Frame
from ncclcheck.model.record.endings import UncaughtException
from ncclcheck.model.record.process import RecordedProcess
from ncclcheck.model.report import Report
from ncclcheck.model.waits import frame_text, own_frame, wait_of
from ncclcheck.model.words import count, signal_name
from ncclcheck.reporting.render.blocks import Block, Caveat, Paragraph, Section, Table, Verbatim
from ncclcheck.reporting.render.text import ranges

MOST_ROWS = 16


def sections(report: Report) -> Iterator[Section]:
    if not (record := report.facts.record) or not record.processes:
        return
    stalled = record.looks.stalled if report.status in ("error", "warning") else None
    look = stalled or record.looks.last
    stacks = {(each.run, each.pid): each.whole_stack for each in look.activities} if look else {}
    main = [
        each for each in record.processes if each.side or any(one.rank is not None for one in each.groups)
    ] or record.processes
    alike: dict[tuple[str, ...], list[RecordedProcess]] = {}
    for process in main:
        stack = stacks.get((process.run, process.pid)) if process.alive or stalled else None
        raised = (each for each in process.all(UncaughtException) if not (each.thread or (stack and each.after_stop)))
        stack = next((each.frames for each in raised), stack)
        row = process.side or "-", _groups(process), _state(process), _place(stack) if stack else "-"
        alike.setdefault(row, []).append(process)
    rows = [[_names(processes), *row] for row, processes in alike.items()]
    blocks: list[Block] = [Table(["process", "side", "groups joined", "state", "last seen in"], rows[:MOST_ROWS])]
    shown = sum(map(len, list(alike.values())[:MOST_ROWS]))
    if rest := len(record.processes) - shown:
        blocks.append(Paragraph(f"Not shown: {count(rest, 'process')}, such as launchers and helpers."))
    if record.earlier_runs:
        blocks.append(Caveat(f"Not read: {count(len(record.earlier_runs), 'earlier run')} in the same folder."))
    yield Section("Recorded processes", blocks, background=not stalled and report.command != "inspect")
    by_stack: dict[tuple[str, ...], list[RecordedProcess]] = {}
    for process in main if stalled else ():
        if stack := stacks.get((process.run, process.pid)):
            by_stack.setdefault(tuple(map(frame_text, reversed(stack))), []).append(process)
    if by_stack:
        parts = [(Paragraph(f"{_names(some)}:"), Verbatim(list(lines))) for lines, some in by_stack.items()]
        yield Section("Recorded stacks, innermost frame first", [b for p in parts[:MOST_ROWS] for b in p], detail=True)


def _names(processes: list[RecordedProcess]) -> str:
    ranks = sorted({each.rank for each in processes if each.rank is not None})
    pids = sorted(each.pid for each in processes if each.rank is None)
    return ", ".join(
        f"{word}{'s' * (len(some) > 1)} {ranges(some)}" for word, some in (("rank", ranks), ("pid", pids)) if some
    )


def _place(stack: list[Frame]) -> str:
    wait = wait_of(stack)
    return wait.call if wait and wait.kind != "idle" else frame_text(own_frame(stack) or stack[-1])


def _groups(process: RecordedProcess) -> str:
    if not process.groups:
        return "-"
    joined = sum(group.joined is not None for group in process.groups)
    transfers = count(sum(group.transfers for group in process.groups), "transfer")
    return f"{joined}/{len(process.groups)}, {transfers}"


def _state(process: RecordedProcess) -> str:
    if raised := [each for each in process.all(UncaughtException) if not each.thread]:
        return f"raised {raised[0].type}"
    if process.alive:
        return "running"
    if process.status:
        return signal_name(-process.status) if process.status < 0 else f"status {process.status}"
    return "ended" if process.ended else "no recorded end"
