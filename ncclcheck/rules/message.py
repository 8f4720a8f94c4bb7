"""Rules whose whole evidence is a kind of message in a log."""

import re
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Event, Hit, Signature
from ncclcheck.model.report import Confidence, Evidence, Finding, Fix, Severity
from ncclcheck.rules.base import Depth, Rule, Scope, quote

MOST_QUOTES = 3
LONGEST_VALUE = 200
PLACEHOLDER = re.compile(r"\{(\w+)(?:\|([^}]*))?\}")


def live_hits(facts: Facts, *signatures: Signature) -> list[Hit]:
    """The hits that can be signs of a failure: not quoted code, and not something that the process got over."""
    logs = facts.logs
    return [hit for hit in logs.found(*signatures) if not logs.harmless(hit)] if logs else []


def without_numbers(text: str) -> str:
    """What the same message has in common on every rank."""
    return re.sub(r"0x[0-9a-f]+|\d+", "", text)


def quotes(events: Sequence[Event]) -> list[Evidence]:
    """The first few lines that differ in more than their numbers."""
    distinct: dict[str, Evidence] = {}
    for event in events:
        distinct.setdefault(without_numbers(event.place.text), quote(event.place))
        if len(distinct) == MOST_QUOTES:
            break
    return list(distinct.values())


def message_rule(
    id: str,
    description: str,
    *,
    source: str,
    messages: Sequence[str],
    title: str,
    cause: str,
    fixes: Sequence[Fix],
    example: str,
    near_miss: str,
    confidence: Confidence = "likely",
    severity: Severity = "error",
    depth: Depth = Depth.CAUSE,
    explains: tuple[str, ...] = (),
    when: Callable[[Facts, Hit], bool] | None = None,
    scope: Scope = Scope.SPECIFIC,
    at_info: str = "",
) -> Rule:
    """One finding for all the lines that match any of `messages`, which are RE2 patterns.

    In the title, the cause and a fix's text, `{name}` or `{name|fallback}` stands for a named group, from the first
    hit that has it. A log's words never reach a fix's variables or command. `when` can turn a hit down.
    """
    signatures = tuple(Signature(f"{id}/{number}", pattern) for number, pattern in enumerate(messages))

    def judge(facts: Facts) -> Iterator[Finding]:
        if not facts.logs:
            return
        # A warning or a note is about something that the process survives.
        hits = live_hits(facts, *signatures) if severity == "error" else facts.logs.found(*signatures)
        hits = [hit for hit in hits if hit.part != "code" and (when is None or when(facts, hit))]
        if not hits:
            return

        def value(name: str) -> str | None:
            return next((hit.values[name][:LONGEST_VALUE] for hit in hits if hit.values.get(name)), None)

        def filled(text: str) -> str:
            return PLACEHOLDER.sub(lambda group: value(group[1]) or ("?" if group[2] is None else group[2]), text)

        yield Finding(
            severity=severity,
            confidence=confidence,
            title=filled(title),
            cause=filled(cause),
            ranks=facts.logs.ranks(hits) if severity == "error" and depth < Depth.WAITING else [],
            evidence=quotes(hits),
            fixes=[replace(fix, text=filled(fix.text)) for fix in fixes],
        )

    judge.__doc__ = description
    return Rule(id, judge, source, depth, signatures, explains, example, near_miss, scope, at_info)
