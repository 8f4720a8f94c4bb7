"""One fault has one rule, wherever it shows. These go above `@rule`, and add logs, a running job or a server.

What a launch predicts is merged with what was seen, in launch/sides.py.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ncclcheck.model.facts import Facts
from ncclcheck.model.job import JOB_CHECK, Job
from ncclcheck.model.logs import Hit, Signature
from ncclcheck.model.report import Confidence, Finding, Fix, Severity
from ncclcheck.rules.base import Judge, Rule
from ncclcheck.rules.levels import above_info
from ncclcheck.rules.message import message_rule


@dataclass(frozen=True)
class LogSide:
    """One way in which logs show a fault."""

    judge: Judge
    signatures: tuple[Signature, ...]
    at_info: str = ""
    """As in `Rule`, for this side alone."""


def log_side(*signatures: Signature, at_info: str = "") -> Callable[[Judge], LogSide]:
    return lambda judge: LogSide(judge, signatures, at_info)


def said(
    name: str,
    *messages: str,
    title: str,
    cause: str,
    fixes: Sequence[Fix],
    confidence: Confidence = "likely",
    severity: Severity = "error",
    when: Callable[[Facts, Hit], bool] | None = None,
) -> LogSide:
    """A log side whose whole evidence is a message, as in `message_rule`. `name` keeps its signatures apart."""
    rule = message_rule(
        name,
        title,
        source="",
        example="",
        near_miss="",
        messages=messages,
        title=title,
        cause=cause,
        fixes=fixes,
        confidence=confidence,
        severity=severity,
        when=when,
    )
    return LogSide(rule.judge, rule.signatures)


def first_answer(facts: Facts, judges: Iterable[Judge]) -> list[Finding]:
    for judge in judges:
        if findings := list(judge(facts)):
            return findings
    return []


def also_in_logs(*sides: LogSide, example: str, near_miss: str) -> Callable[[Rule], Rule]:
    """What was measured knows more, so the sides are asked, in order, only if it shows nothing."""

    def extend(rule: Rule) -> Rule:
        ways: list[Rule | LogSide] = [rule, *sides]
        judges = [way.judge if way.at_info else functools.partial(above_info, way.judge) for way in ways]
        extended = _judged_by(rule, lambda facts: first_answer(facts, judges))
        at_info = " ".join(way.at_info for way in ways if way.at_info)
        signatures = (*rule.signatures, *(signature for side in sides for signature in side.signatures))
        return dataclasses.replace(
            extended, signatures=signatures, example=example, near_miss=near_miss, at_info=at_info
        )

    return extend


def also_on_server(side: Judge) -> Callable[[Rule], Rule]:
    """The server knows more than our own rank's log, so it is asked first."""
    return lambda rule: _judged_by(rule, lambda facts: first_answer(facts, [side, rule.judge]))


def also_in_job(side: Callable[[Job], Iterable[Finding]], in_watch: bool = False) -> Callable[[Rule], Rule]:
    """A running job is another run than the one that was probed or logged, so both are reported."""

    def in_job(facts: Facts) -> list[Finding]:
        found = side(facts.job) if facts.job and (in_watch or not facts.job.watch) else ()
        return [replace(finding, check=JOB_CHECK) for finding in found]

    return lambda rule: _judged_by(rule, lambda facts: [*rule.judge(facts), *in_job(facts)])


def _judged_by(rule: Rule, judge: Judge) -> Rule:
    judge.__doc__ = rule.description
    return dataclasses.replace(rule, judge=judge)
