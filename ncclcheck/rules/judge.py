"""Runs the rules, puts the root cause first and folds its consequences into it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from msgspec.structs import replace

from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Event, LoggedException, Logs
from ncclcheck.model.report import Confidence, Finding, Severity
from ncclcheck.rules.base import Depth, Rule, Scope
from ncclcheck.rules.catalogue import all_rules, rules_for
from ncclcheck.rules.context.hits import under_ray
from ncclcheck.rules.fixes import add_runtime_env, fit_to_framework, fit_to_launch
from ncclcheck.rules.leftovers import leftovers
from ncclcheck.rules.levels import above_info
from ncclcheck.rules.nccl.suggesting import with_diagnostics
from ncclcheck.rules.outlived import earlier_crash, soften_survived
from ncclcheck.rules.timeline import Timeline, earlier, follows, is_raised
from ncclcheck.rules.verified import apply_searches

MOST_FIXES = 3


@dataclass(frozen=True, eq=False)
class _Case:
    finding: Finding
    rule: Rule
    moment: Event | None
    """Its failure in the user's logs; None unless it is an error that quotes one."""

    @property
    def sure(self) -> bool:
        return self.finding.confidence in ("proven", "likely")

    @property
    def says_nothing(self) -> bool:
        """It knows only that a call into a library failed, as calls do when a peer is gone."""
        return self.rule.scope == Scope.SPECIFIC and self.finding.confidence == "unknown"

    @property
    def priority(self) -> tuple[int, ...]:
        severity = get_args(Severity).index(self.finding.severity)
        return severity, self.rule.depth, get_args(Confidence).index(self.finding.confidence), self.rule.scope


def judge(facts: Facts) -> list[Finding]:
    timeline = Timeline(facts.logs or Logs())
    cases = []
    rules = rules_for(facts)
    for finding in _apply_rules(rules, facts):
        finding.check = finding.check or _check_of(finding, facts)
        moment = timeline.moment(finding) if finding.severity == "error" and finding.check is None else None
        cases.append(_Case(finding, rules[finding.id], moment))
    findings = _fold(_in_order(cases, timeline), timeline)
    apply_searches(facts.fix_searches or [], findings)
    on_ray = under_ray(facts)
    for finding in findings:
        if facts.layout:
            finding.fixes = fit_to_framework(finding.fixes, facts.layout.protocol)
        elif on_ray:
            for fix in finding.fixes:
                add_runtime_env(fix)
        del finding.fixes[MOST_FIXES:]
        if facts.launch:
            for fix in finding.fixes:
                fit_to_launch(fix, facts.launch)
    if any(finding.severity == "error" for finding in findings):
        return findings
    return earlier_crash(facts, judge) + findings


def _apply_rules(rules: dict[str, Rule], facts: Facts) -> list[Finding]:
    findings: list[Finding] = []
    for scope in Scope:
        if scope == Scope.LAST_RESORT and any(finding.severity == "error" for finding in findings):
            break
        visible = facts
        if facts.logs and scope > Scope.SPECIFIC:
            taken = [finding for finding in findings if scope >= Scope.CATCH_ALL or _names_a_failure(finding)]
            visible = replace(facts, logs=leftovers(facts.logs, taken))
        for rule in rules.values():
            if rule.scope == scope:
                # Rules share their fixes between runs, and later steps change them.
                findings += [
                    replace(finding, id=rule.id, fixes=[replace(fix) for fix in finding.fixes])
                    for finding in _found_by(rule, visible)
                ]
        soften_survived(findings, facts)
    return findings


def _found_by(rule: Rule, facts: Facts) -> Iterable[Finding]:
    found = rule.judge(facts) if rule.at_info else above_info(rule.judge, facts)
    found = with_diagnostics(rule.id, found, facts)
    if not facts.launch:
        return found
    # It brings in the frameworks, which `doctor --quick` has no time for.
    from ncclcheck.rules.launch.sides import with_launch_side

    return with_launch_side(rule.id, found, facts)


def _names_a_failure(finding: Finding) -> bool:
    return finding.severity == "error" and all_rules()[finding.id].depth <= Depth.SYMPTOM


def _check_of(finding: Finding, facts: Facts) -> str | None:
    """The check whose probe printed the finding's evidence."""
    checks = {source.name: source.check for source in facts.logs.sources} if facts.logs else {}
    return next((checks[evidence.source] for evidence in finding.evidence if checks.get(evidence.source)), None)


def _in_order(cases: list[_Case], timeline: Timeline) -> list[_Case]:
    """By priority, except that whatever came before a finding goes before it."""
    waiting = sorted(cases, key=lambda case: case.priority)
    ordered = []
    while waiting:
        head = waiting[0]
        for _ in waiting:  # Clocks and lines can contradict each other, so the walk back is bounded.
            head = next((other for other in waiting if _came_first(other, head, timeline)), head)
        waiting.remove(head)
        ordered.append(head)
    return ordered


def _came_first(case: _Case, other: _Case, timeline: Timeline) -> bool:
    if case.moment is None or other.moment is None or case.rule.id in other.rule.explains:
        return False
    depths = case.rule.depth, other.rule.depth
    if depths == (Depth.CAUSE, Depth.CAUSE):
        comparable = is_raised(case.moment) and is_raised(other.moment) and case.sure >= other.sure
        return comparable and earlier(case.moment, other.moment)
    if depths == (Depth.SYMPTOM, Depth.CAUSE):
        is_exception = case.rule.scope > Scope.SPECIFIC and is_raised(other.moment)
        return is_exception and timeline.clearly_first(case.moment, other.moment)
    if depths == (Depth.WAITING, Depth.SYMPTOM):
        is_consequence = not is_raised(other.moment) or case.moment.process == other.moment.process
        return other.rule.scope > Scope.SPECIFIC and is_consequence and earlier(case.moment, other.moment)
    return depths == (Depth.SYMPTOM, Depth.SYMPTOM) and _symptom_came_first(case, other, timeline)


def _symptom_came_first(case: _Case, other: _Case, timeline: Timeline) -> bool:
    if case.moment is None or other.moment is None:
        return False
    if isinstance(case.moment, LoggedException) and case.rule.scope > Scope.SPECIFIC and other.says_nothing:
        return not follows(timeline.logs, case.moment, other.moment)
    if case.says_nothing:
        return other.rule.scope == Scope.CATCH_ALL and follows(timeline.logs, other.moment, case.moment)
    if case.rule.scope < Scope.CATCH_ALL:
        return earlier(case.moment, other.moment)
    has_traceback = isinstance(case.moment, LoggedException) and bool(case.moment.frames)
    if has_traceback and not is_raised(other.moment):
        return earlier(case.moment, other.moment)
    return timeline.clearly_first(case.moment, other.moment)


def _fold(cases: list[_Case], timeline: Timeline) -> list[Finding]:
    kept = list(cases)
    for effect in reversed(cases):
        position = kept.index(effect)
        causes = [case for case in kept if case is not effect and _declares(case, effect)]
        causes += [case for case in kept[:position] if _accounts_for(case, effect, timeline)]
        if causes:
            cause = min(causes, key=kept.index)
            _absorb(cause.finding, effect.finding)
            if kept.index(cause) > position and cause.finding.check is None:
                kept.remove(cause)
                kept.insert(position, cause)
            kept.remove(effect)
    return [case.finding for case in kept]


def _declares(cause: _Case, effect: _Case) -> bool:
    return cause.finding.severity == "error" and effect.rule.id in cause.rule.explains


def _accounts_for(cause: _Case, effect: _Case, timeline: Timeline) -> bool:
    """Whether a finding that is ordered later is only the same failure again."""
    if cause.finding.severity != "error" or not cause.finding.concerns(effect.finding.check):
        return False
    if _declares(effect, cause):
        return False
    if effect.rule.depth >= Depth.SYMPTOM and cause.rule.depth < effect.rule.depth:
        return True
    if effect.rule.depth > Depth.SYMPTOM:
        return True
    if cause.moment is None or effect.moment is None:
        return False
    if cause.moment is effect.moment:
        return True
    if effect.rule.depth < Depth.SYMPTOM:
        return False
    is_vague = effect.rule.scope == Scope.CATCH_ALL and not earlier(effect.moment, cause.moment)
    return is_vague or _came_first(cause, effect, timeline)


def _absorb(cause: Finding, effect: Finding) -> None:
    cause.echoes = [effect.title, *effect.echoes, *cause.echoes]
    checks = {*cause.echo_checks, *effect.echo_checks, effect.check} - {cause.check}
    cause.echo_checks = sorted(check for check in checks if check)
