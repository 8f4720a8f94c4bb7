"""Runs the rules, puts the root cause first and folds its consequences into it."""

from collections.abc import Iterable
from typing import get_args

from msgspec.structs import replace

from ncclcheck.diagnosis.judging.causes import arrange_run
from ncclcheck.diagnosis.judging.crashed import crash_note
from ncclcheck.diagnosis.judging.edges import Case
from ncclcheck.diagnosis.judging.fixes import (
    add_runtime_env,
    doubt_what_is_set,
    drop_what_ran,
    fit_to_framework,
    fit_to_launch,
)
from ncclcheck.diagnosis.judging.logged_launch import within_the_logs
from ncclcheck.diagnosis.judging.recovered import earlier_crash, recovered_warnings, soften_survived
from ncclcheck.diagnosis.judging.spelling import fit_to_programs
from ncclcheck.diagnosis.judging.stopping import soften_after_stop
from ncclcheck.diagnosis.judging.suspects import add_suspects
from ncclcheck.diagnosis.judging.unexplained import above_info, unexplained
from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Logs
from ncclcheck.model.record.looks import RECORD_CHECK
from ncclcheck.model.report import Finding, Severity
from ncclcheck.rules.base import Depth, Rule, Scope, Sign, Timing
from ncclcheck.rules.catalogue import all_rules, rules_for
from ncclcheck.rules.group.nccl.suggesting import suggest_diagnostics
from ncclcheck.rules.group.sync.verified import apply_searches
from ncclcheck.rules.joining import joined
from ncclcheck.rules.log_helpers.hits import under_ray
from ncclcheck.rules.log_helpers.programs import programs_in
from ncclcheck.rules.log_helpers.timeline import Timeline
from ncclcheck.rules.node.machine.common import avoid_together
from ncclcheck.rules.weights.drift import OF_METRICS

MOST_FIXES = 3


def judge(facts: Facts) -> list[Finding]:
    if facts.launch_is_logged:
        return within_the_logs(_judge_all(facts), _judge_all(replace(facts, launch=None, layout=None)))
    return _judge_all(facts)


def _judge_all(facts: Facts) -> list[Finding]:
    """What the trainer's metrics show is judged apart, and follows the other findings that are as grave."""
    rules = rules_for(facts)
    findings = _judge_failures({name: rule for name, rule in rules.items() if name not in OF_METRICS}, facts)
    if facts.logs and facts.logs.training:
        found, crashes = _apply_rules({name: rule for name, rule in rules.items() if name in OF_METRICS}, facts)
        add_suspects(found, rules, facts)
        _fit_fixes(found, facts)
        for finding in found + crashes:
            as_grave = get_args(Severity)[: get_args(Severity).index(finding.severity) + 1]
            after = [at + 1 for at, other in enumerate(findings) if other.severity in as_grave]
            findings.insert(max(after, default=0), finding)
    return findings


def _judge_failures(rules: dict[str, Rule], facts: Facts) -> list[Finding]:
    timeline = Timeline(facts.logs or Logs())
    cases = []
    found, crashes = _apply_rules(rules, facts)
    is_on_record = any(each.check == RECORD_CHECK and each.severity == "error" for each in found)
    if is_on_record and facts.record and facts.record.looks.stalled:
        # It guesses from a log's last line, and the record has seen where the job stood.
        found = [each for each in found if each.id != "silent-hang"]
    for finding in found:
        if facts.logs:
            # It brings in many rules on logs, which `doctor --quick` must not wait for.
            from ncclcheck.diagnosis.judging.placing import place

            place(finding, facts, timeline)
        suggest_diagnostics(finding, facts)
    found += add_suspects(found, rules, facts) if "known-defect" in rules else []
    if facts.node:
        avoid_together(facts.node, found)
    for finding in found:
        finding.check = finding.check or _check_of(finding, facts)
        rule = rules[finding.id]
        is_timed = finding.severity != "note" and finding.check is None and rule.timing != Timing.BEFORE_HANG
        cases.append(Case(finding, rule, timeline.moment(finding, rule.depth == Depth.ECHO) if is_timed else None))
    findings = arrange_run(cases, timeline)
    apply_searches(facts.fix_searches or [], findings)
    _fit_fixes(findings, facts)
    findings += recovered_warnings(facts, findings, judge)
    if any(finding.severity == "error" for finding in findings):
        return findings + crashes
    return earlier_crash(facts, judge) + findings + crashes


def _fit_fixes(findings: list[Finding], facts: Facts) -> None:
    on_ray, programs = under_ray(facts), programs_in(facts)
    for finding in findings:
        finding.fixes = fit_to_programs(finding.fixes, programs)
        if facts.layout:
            finding.fixes = fit_to_framework(finding.fixes, facts.layout.protocol)
        elif on_ray:
            for fix in finding.fixes:
                add_runtime_env(fix)
        if on_ray and facts.logs:
            doubt_what_is_set(finding, facts.logs)
        drop_what_ran(finding, facts)
        del finding.fixes[MOST_FIXES:]
        if facts.launch and not facts.launch_is_logged:
            for fix in finding.fixes:
                fit_to_launch(fix, facts.launch)


def _apply_rules(rules: dict[str, Rule], facts: Facts) -> tuple[list[Finding], list[Finding]]:
    """Their findings, and a note for each that raised."""
    findings: list[Finding] = []
    crashes: list[Finding] = []
    for scope in Scope:
        if scope == Scope.LAST_RESORT and any(finding.severity == "error" for finding in findings):
            break
        visible = facts
        if facts.logs and scope > Scope.SPECIFIC:
            taken = [finding for finding in findings if scope >= Scope.CATCH_ALL or _names_a_failure(finding)]
            visible = replace(facts, logs=unexplained(facts.logs, taken))
        for rule in rules.values():
            if rule.scope == scope:
                try:
                    # Rules share their fixes between runs, and later steps change them.
                    findings += [
                        replace(finding, id=rule.id, fixes=[replace(fix) for fix in finding.fixes])
                        for finding in _found_by(rule, visible)
                    ]
                except Exception as error:
                    crashes.append(crash_note(rule.id, error))
        soften_survived(findings, facts)
        soften_after_stop(findings, facts)
    return findings, crashes


def _found_by(rule: Rule, facts: Facts) -> Iterable[Finding]:
    ways: list[Rule | Sign] = [rule, *rule.signs]
    answers = (way.judge(facts) if way.at_info else above_info(way.judge, facts) for way in ways)
    return joined(answers)


def _names_a_failure(finding: Finding) -> bool:
    return finding.severity == "error" and all_rules()[finding.id].depth <= Depth.SYMPTOM


def _check_of(finding: Finding, facts: Facts) -> str | None:
    """The check whose probe printed the finding's evidence."""
    checks = {source.name: source.check for source in facts.logs.sources} if facts.logs else {}
    return next((checks[evidence.source] for evidence in finding.evidence if checks.get(evidence.source)), None)
