"""What a hung job raises when it is ended must not take the hang's place."""

from ncclcheck.diagnosis.judging.unexplained import with_causes
from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Logs
from ncclcheck.model.record import Record
from ncclcheck.model.record.endings import UncaughtException
from ncclcheck.model.report import Finding, quoted_lines


def soften_after_stop(findings: list[Finding], facts: Facts) -> None:
    if not (facts.hung and facts.record and facts.logs):
        return
    late = _raised_after_stop(facts.logs, facts.record)
    lines = {each.place.key for each in facts.logs.exceptions if each.id in late}
    lines |= {hit.place.key for hit in facts.logs.hits if hit.exception in late}
    for finding in findings:
        quoted = {(source, line) for source, line in quoted_lines([finding]) if line is not None}
        if finding.severity == "error" and not finding.check and quoted and quoted <= lines:
            finding.severity = "warning"
            finding.cause += " It came after the job was told to stop, so it is not why the job hung."
            if finding.confidence == "unknown":
                finding.fixes = []  # They only say where to start looking.


def _raised_after_stop(logs: Logs, record: Record) -> set[int]:
    recorded = [each for process in record.processes for each in process.all(UncaughtException) if each.frames]
    # A log does not say when an exception came, so a place that also raised before the stop is left alone.
    ends = {each.frames[-1] for each in recorded} - {each.frames[-1] for each in recorded if not each.after_stop}
    late = {each.id for each in logs.exceptions if ends.intersection(each.frames[-1:]) and not each.wrapped}
    # A cause that was caught where the job stood is older: the job hung while it handled that, as in a `finally`.
    activities = record.looks.stalled.activities if record.looks.stalled else []
    stood_in = {(frame.file, frame.function) for each in activities for frame in each.stack}
    causes = (each for each in logs.exceptions if each.wrapped and each.frames)
    older = {each.id for each in causes if (each.frames[0].file, each.frames[0].function) in stood_in}
    return with_causes(logs, late) - with_causes(logs, older)
