"""The lines that a rule sees: none below WARNING unless it says why, and for a general rule those that are left."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Event, Hit, Logs, Source
from ncclcheck.model.report import Finding, quoted_lines
from ncclcheck.rules.base import Depth, Judge
from ncclcheck.rules.catalogue import all_rules
from ncclcheck.rules.log_helpers.timeline import earlier
from ncclcheck.rules.message import without_numbers

ONLY_WAITED = r"Connect|Disconnected|[Tt]imeout|^(?:MaxRetry|Protocol|RemoteProtocol|Read|BrokenPipe|EOF)Error$|^Empty$"
"""Exceptions that, under an echo, are the same lost connection or wait one layer down."""


def unexplained(logs: Logs, findings: Sequence[Finding]) -> Logs:
    """The user's own logs, without the messages that these findings report, on whichever rank."""
    echoes = _Reported(logs, [finding for finding in findings if all_rules()[finding.id].depth > Depth.SYMPTOM])
    failures = _Reported(logs, [finding for finding in findings if all_rules()[finding.id].depth <= Depth.SYMPTOM])
    # An echo is often raised from the real error, which must then be left.
    under_echoes = with_causes(logs, echoes.exceptions)
    waits = {each.id for each in logs.exceptions if each.id in under_echoes and re.search(ONLY_WAITED, each.name)}
    taken = _with_wrappers(logs, echoes.exceptions | waits | with_causes(logs, failures.exceptions))
    texts = echoes.texts | failures.texts

    def is_left(event: Event) -> bool:
        is_reported = without_numbers(event.place.text) in texts and event.place.key not in failures.lookalikes
        return event.place.source not in logs.of_probes and not is_reported

    def without_quoted_error(source: Source) -> Source:
        is_quoted = source.last_error is not None and without_numbers(source.last_error.text) in texts
        return replace(source, last_error=None) if is_quoted else source

    return replace(
        logs,
        sources=list(map(without_quoted_error, logs.sources)),
        hits=[hit for hit in logs.hits if hit.exception not in taken and is_left(hit)],
        exceptions=[exception for exception in logs.exceptions if exception.id not in taken and is_left(exception)],
        warnings=list(filter(is_left, logs.warnings)),
        exits=list(filter(is_left, logs.exits)),
    )


class _Reported:
    """What findings quote, and the lines that the signatures of errors matched."""

    def __init__(self, logs: Logs, findings: Sequence[Finding]) -> None:
        messages = [hit for hit in logs.hits if hit.part in (None, "message")]
        lines = {evidence.text for finding in findings for evidence in finding.evidence}
        for finding in findings:
            if finding.severity == "error":
                lines |= {hit.place.text for hit in _matched(logs, finding)}
        self.texts = set(map(without_numbers, lines))
        self.lookalikes = _lookalikes(logs, [each for each in findings if each.severity == "error"], lines)
        alike = (each for each in logs.exceptions if without_numbers(each.place.text) in self.texts)
        self.exceptions = {each.id for each in alike if each.place.key not in self.lookalikes}
        self.exceptions |= {hit.exception for hit in messages if hit.exception is not None and hit.place.text in lines}


def _lookalikes(logs: Logs, errors: list[Finding], reported: set[str]) -> set[tuple[str, int]]:
    """Earlier lines that differ from an error's only in numbers, and that its rule did not match for that."""
    places = quoted_lines(errors)
    own = {signature.name for each in errors for signature in all_rules()[each.id].signatures}
    hits = reversed([hit for hit in logs.hits if hit.signature in own and hit.place.key in places])
    quoted = {without_numbers(hit.place.text): hit for hit in hits}
    events: list[Event] = [each for each in (*logs.hits, *logs.exceptions) if each.place.text not in reported]
    twins = ((each, quoted.get(without_numbers(each.place.text))) for each in events if quoted)
    return {each.place.key for each, twin in twins if twin and earlier(each, twin)}


def _matched(logs: Logs, finding: Finding) -> list[Hit]:
    """A rule also looks for lines that only bear on its fault. One that came before the fault is another failure."""
    hits = [hit for hit in logs.found(*all_rules()[finding.id].signatures) if hit.part in (None, "message")]
    places = quoted_lines([finding])
    quoted = [hit for hit in hits if hit.place.key in places]
    kinds = {hit.signature for hit in quoted}
    return [hit for hit in hits if hit.signature in kinds or not quoted or not earlier(hit, quoted[0])]


def with_causes(logs: Logs, ids: set[int]) -> set[int]:
    causes = {exception.id: exception.cause for exception in logs.exceptions}
    found = set(ids)
    while more := {cause for each in found if (cause := causes.get(each)) is not None} - found:
        found |= more
    return found


def _with_wrappers(logs: Logs, ids: set[int]) -> set[int]:
    found = set(ids)
    while more := {exception.id for exception in logs.exceptions if exception.cause in found} - found:
        found |= more
    return found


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
