"""NCCL's fatal WARN lines that work follows. A collective is only queued, so that work does not show a recovery."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Logs
from ncclcheck.model.report import Finding, quoted_lines

WENT_ON = " The process logged more work after this, so it may have got over it. But NCCL only queues its calls."


def recovered_warnings(facts: Facts, findings: list[Finding], judge: Callable[[Facts], list[Finding]]) -> list[Finding]:
    """What such lines would show had nothing followed them, as warnings. `findings` is what the whole logs show."""
    logs = facts.logs or Logs()
    quoted = quoted_lines(findings)
    warnings = [each for each in logs.warnings if each.carried_on and not each.quoted]
    warnings = [each for each in warnings if each.place.source not in logs.of_probes and each.place.key not in quoted]
    if not warnings:
        return []
    # It is a part of the catch-all rules, which `doctor --quick` does not load.
    from ncclcheck.rules.group.failures.first_failure import HARMLESS

    lines = {each.place.key for each in warnings}
    alone = Logs(
        sources=[
            replace(each, trained_past=0, finished_at=None, last_error=None, cut_traceback=None)
            for each in logs.sources
        ],
        processes=logs.processes,
        hits=[replace(hit, work_after=0) for hit in logs.hits if hit.place.key in lines],
        warnings=[replace(each, work_after=0) for each in warnings],
        versions=logs.versions,
        gpus=logs.gpus,
    )
    known = {finding.id for finding in findings}
    routine = {each.place.key for each in warnings if re.search(HARMLESS, each.message)}

    def is_fatal(finding: Finding) -> bool:
        telling = not quoted_lines([finding]).isdisjoint(lines - routine)
        return finding.severity == "error" or (finding.severity == "warning" and telling)

    found = [each for each in judge(Facts(logs=alone, assumed=facts.assumed)) if each.id not in known]
    return [replace(each, severity="warning", cause=each.cause + WENT_ON) for each in found if is_fatal(each)]
