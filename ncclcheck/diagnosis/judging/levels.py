"""A line that its program logged below WARNING is no error, unless the rule says why it is."""

from collections.abc import Iterable

from msgspec.structs import replace

from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Event, Logs
from ncclcheck.model.report import Finding, quoted_lines
from ncclcheck.rules.base import Judge


def above_info(judge: Judge, facts: Facts) -> Iterable[Finding]:
    """The rule's findings. If an error rests on such lines alone, what the rule finds without them."""
    findings = list(judge(facts))
    logs = facts.logs
    if logs is None or not any(each.severity == "error" and _rests_on_info(each, logs) for each in findings):
        return findings
    hits, exits = [hit for hit in logs.hits if not hit.is_info], [end for end in logs.exits if not end.is_info]
    return judge(replace(facts, logs=replace(logs, hits=hits, exits=exits)))


def _rests_on_info(finding: Finding, logs: Logs) -> bool:
    lines = quoted_lines([finding])
    events: list[Event] = [*logs.hits, *logs.exits, *logs.warnings, *logs.exceptions]
    quoted = [event for event in events if event.place.key in lines]
    return bool(quoted) and all(event.is_info for event in quoted)
