"""For a bug report: each rank's progress as a bar. Ranks that fared alike share one, and the odd ones come first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ncclcheck.model.logs import FlightGroup, LoggedProcess, Logs, Member
from ncclcheck.model.report import Report
from ncclcheck.model.sync import Rank
from ncclcheck.reporting.render.blocks import Block, Paragraph, Section, Verbatim
from ncclcheck.reporting.render.text import ranges

WIDTH = 30
LONGEST_LABEL = 28
STEP = 6


class Row(NamedTuple):
    who: str
    number: int | None
    bar: str
    words: str


def sections(report: Report) -> Iterator[Section]:
    facts = report.facts
    if not facts.bug_report:
        return
    blocks: list[Block] = []
    if facts.logs and (rows := _logged(facts.logs)):
        legend = "In the logs, by step: (=) done, (.) begun and not seen to finish, (X) an error or a death."
        scale = f"{'start':<{STEP}}{'init':<{STEP}}collectives"
        blocks += [Paragraph(legend), _drawn(rows, scale)]
        if omitted := facts.logs.omitted.get("processes"):
            blocks.append(Paragraph(f"{omitted:,} more processes were judged, but are not kept in the report."))
    for group in _telling_groups(facts.logs or Logs()):
        title = (
            f"Flight recorder, group {group.name} ({group.description}): (=) collectives entered, (.) those missing."
        )
        blocks += [Paragraph(title), _drawn(_recorded(group), "")]
    for name, probe in (("collectives probe", facts.collectives), ("rehearsal", facts.sync)):
        if probe and probe.outcome != "not-started" and probe.ranks:
            end = max(rank.seconds for rank in probe.ranks) + (probe.quiet_seconds or 0) or 1
            legend = f"The {name} {probe.outcome}: (=) advancing, (.) no progress, (|) done, (X) an error or a death."
            blocks += [Paragraph(legend), _drawn(_timed(probe.ranks, end), f"0 s{f'{end:.1f} s':>{WIDTH - 3}}")]
    if blocks:
        yield Section("Timeline of each rank", blocks, detail=True)


def _drawn(rows: Sequence[Row], scale: str) -> Verbatim:
    alike: dict[tuple[str, str, str], list[int | None]] = defaultdict(list)
    for row in rows:
        alike[row.who, row.bar, row.words].append(row.number)
    lines = [("", scale, "")] if scale else []
    for (who, bar, words), numbers in sorted(alike.items(), key=lambda each: len(each[1])):
        label = f"{who} {ranges(sorted(number for number in numbers if number is not None))}".strip()
        if len(label) > LONGEST_LABEL:
            label, words = f"{who[: LONGEST_LABEL - 8]} x{len(numbers)}", f"{words} ({label})"
        lines.append((label, bar, words))
    width = max((len(label) for label, _, _ in lines), default=0)
    return Verbatim([f"{label:<{width}}  {bar:<{WIDTH}}  {words}".rstrip() for label, bar, words in lines])


def _timed(ranks: Sequence[Rank], end: float) -> list[Row]:
    words = [_state(rank) for rank in ranks]
    latest: dict[tuple[str, str], float] = defaultdict(float)
    for rank, text in zip(ranks, words, strict=True):
        latest[rank.side, text] = max(latest[rank.side, text], rank.seconds)
    rows = []
    for rank, text in zip(ranks, words, strict=True):
        advanced = "=" * min(WIDTH - 1, round(WIDTH * latest[rank.side, text] / end))
        mark = {"done": "|", "failed": "X", "dead": "X"}.get(rank.state) or "." * (WIDTH - len(advanced))
        rows.append(Row(rank.name.partition(" ")[0] or rank.side, rank.index, advanced + mark, text))
    return rows


def _state(rank: Rank) -> str:
    if rank.state in ("done", "not-started"):
        return rank.state
    place = f"{'after' if rank.stage_finished else 'in'} {rank.stage}"
    if rank.tensor_index is not None:
        place = f"{'before' if rank.stage_finished else 'at'} tensor {rank.tensor_index + 1}"
    others = f" and {len(rank.waiting_for) - 1} more" if len(rank.waiting_for) > 1 else ""
    awaited = f", for {rank.waiting_for[0]}{others}" if rank.waiting_for else ""
    return f"{rank.signal or ('NOT WAITING,' if rank.state == 'busy' else rank.state)} {place}{awaited}"


def _logged(logs: Logs) -> list[Row]:
    members: dict[str, list[Member]] = defaultdict(list)
    for communicator in logs.communicators:
        for member in communicator.members:
            members[member.process].append(member)
    endings = {each.process: each.name for each in reversed(logs.exceptions) if not each.harmless}
    signals = {end.pid: end.signal for end in logs.exits if end.pid and end.signal}
    processes = [each for each in logs.processes if each.source not in logs.of_probes]
    most = max((sum(process.collectives.values()) for process in processes), default=0)
    return [
        _process(process, members[process.key], endings.get(process.key) or signals.get(process.pid or 0), most)
        for process in processes
        if process.uses_nccl or process.rank is not None or process.key in endings
    ]


def _process(process: LoggedProcess, members: list[Member], ending: str | None, most: int) -> Row:
    bar, words = "=" * STEP, "no communicator on record"
    if unfinished := [member for member in members if not member.complete]:
        bar += "." * (STEP if ending else WIDTH - STEP)
        words = f"no Init COMPLETE in its group of {unfinished[-1].size}"
    elif members:
        bar += "=" * STEP
        words = f"joined a group of {' and of '.join(str(size) for size in sorted({each.size for each in members}))}"
    if calls := sum(process.collectives.values()):
        words += f"; {calls:,} collectives"
        if not unfinished:
            bar = "=" * (2 * STEP + (WIDTH - 2 * STEP - 1) * calls // most)
    if ending:
        bar, words = f"{bar}X", f"{words}; {ending}"
    side = f"{process.side} " if process.side else ""
    if process.rank is not None:
        return Row(f"{side}rank", process.rank, bar, words)
    return Row(f"{side}pid" if process.pid else process.label or f"{side}process", process.pid, bar, words)


def _telling_groups(logs: Logs) -> list[FlightGroup]:
    """Those whose ranks disagree come first."""
    counts = [{each.last_collective for each in group.progress} for group in logs.flight_groups]
    used = [(len(count) == 1, group) for count, group in zip(counts, logs.flight_groups, strict=True) if any(count)]
    return [group for _, group in sorted(used, key=lambda pair: pair[0])]


def _recorded(group: FlightGroup) -> list[Row]:
    most = max((each.last_collective or 0 for each in group.progress), default=0)
    rows = []
    for each in group.progress:
        behind = most - (each.last_collective or 0)
        missing = min(WIDTH, max(3, WIDTH * behind // most)) if behind else 0
        inside = f", inside {each.unfinished[0].operation}" if each.unfinished else ""
        words = f"last collective {each.last_collective}{inside}" if each.last_collective else "none recorded"
        rows.append(Row("rank", each.rank, "=" * (WIDTH - missing) + "." * missing, words))
    absent = set(group.ranks) - {each.rank for each in group.progress}
    return rows + [Row("rank", rank, "", "no dump") for rank in absent]
