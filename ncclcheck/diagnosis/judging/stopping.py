"""What a hung job raises when it is ended must not take the hang's place."""

from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import LoggedException, Logs
from ncclcheck.model.record import Record
from ncclcheck.model.record.endings import UncaughtException
from ncclcheck.model.report import Finding, quoted_lines


def soften_after_stop(findings: list[Finding], facts: Facts) -> None:
    if not (facts.hung and facts.record and facts.logs):
        return
    late = _raised_after_stop(facts.logs, facts.record)
    lines = {each.place.key for each in late.values()}
    lines |= {hit.place.key for hit in facts.logs.hits if hit.exception in late}
    for finding in findings:
        quoted = {(source, line) for source, line in quoted_lines([finding]) if line is not None}
        if finding.severity == "error" and not finding.check and quoted and quoted <= lines:
            finding.severity = "warning"
            finding.cause += " It came after the job was told to stop, so it is not why the job hung."


def _raised_after_stop(logs: Logs, record: Record) -> dict[int, LoggedException]:
    recorded = [each for process in record.processes for each in process.all(UncaughtException) if each.frames]
    # A log does not say when an exception came, so a place that also raised before the stop is left alone.
    ends = {each.frames[-1] for each in recorded} - {each.frames[-1] for each in recorded if not each.after_stop}
    late = {each.id: each for each in logs.exceptions if each.frames and each.frames[-1] in ends and not each.wrapped}
    # One that was caught where the job stood is older: the job hung while it handled that, as in a `finally`.
    activities = record.looks.stalled.activities if record.looks.stalled else []
    stood_in = {(frame.file, frame.function) for each in activities for frame in each.stack}
    for each in sorted(logs.exceptions, key=lambda each: -each.id):
        was_caught_there = any((frame.file, frame.function) in stood_in for frame in each.frames[:1])
        if any(effect.cause == each.id for effect in late.values()) and not was_caught_there:
            late[each.id] = each
    return late
