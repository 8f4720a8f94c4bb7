"""Finds a fix by experiment: try settings, reduce the set that passes, and make the failure come back without it."""

import dataclasses
from collections.abc import Callable, Sequence

from ncclcheck.model.facts import Facts
from ncclcheck.model.options import OnProgress, Options
from ncclcheck.model.probes import COLLECTIVES_CHECK
from ncclcheck.model.report import Finding
from ncclcheck.model.search import Attempt, Change, FixSearch, Purpose
from ncclcheck.model.sync import CHECK_NAME, Sync
from ncclcheck.probing.candidates import P2P_OFF, SWITCHES, candidates
from ncclcheck.probing.probe import Outcome, Probe
from ncclcheck.rules.base import Depth
from ncclcheck.rules.catalogue import all_rules
from ncclcheck.system.deadline import Deadline

STARTS_IN_A_SEARCH = 10
QUICK_SECONDS = 15.0
NO_CHANGE = Change("both", {})

Experiment = Callable[[Change, OnProgress], Outcome]


class _OutOfTime(BaseException):
    """Raised inside a running probe, which ends its processes on the way out."""


def search_deadline(options: Options, *machines: Facts) -> Deadline:
    """Every rerun pays for a slow start, so a limit that was left at its default makes room for several."""
    paces = [machine.pace.longest_seconds for machine in machines if machine.pace]
    start = max((pace.get("device", 0) + pace.get("nccl-start", 0) for pace in paces), default=0)
    is_default = options.fix_timeout == Options.fix_timeout
    return Deadline(max(options.fix_timeout, STARTS_IN_A_SEARCH * start if is_default else 0))


def search_for_fix(
    probe: Probe,
    options: Options,
    facts: Facts,
    findings: Sequence[Finding],
    deadline: Deadline,
    on_progress: OnProgress,
) -> FixSearch | None:
    """None if no setting could matter, or no time was allowed. `facts` are those from before the probe ran."""
    about_it = [finding for finding in findings if finding.concerns(probe.name)]
    if not deadline.seconds or not probe.heeds_settings or (about_it and beyond_settings(about_it[0])):
        return None

    def experiment(change: Change, report: OnProgress) -> Outcome:
        return probe.run(_with(options, change), facts, report)

    uses_nccl = options.backend != "gloo" and facts.node is not None and any(gpu.usable for gpu in facts.node.gpus)
    ordered = [*about_it, *(finding for finding in findings if finding not in about_it)]
    changes = candidates(ordered, options, uses_nccl)
    if not probe.uses_collectives:
        changes = [each for each in changes if not all(name.startswith(("NCCL_", "GLOO_")) for name in each.env)]
        if not changes:
            return None
    compare = P2P_OFF if uses_nccl and probe.uses_collectives else None
    return Search(probe.name, experiment, deadline, on_progress).run(changes, compare)


def beyond_settings(finding: Finding) -> bool:
    named = all_rules()[finding.id].depth < Depth.SYMPTOM and finding.confidence in ("proven", "likely")
    return named and not any(set(fix.env) - {"CUDA_VISIBLE_DEVICES"} for fix in finding.fixes)


def _with(options: Options, change: Change) -> Options:
    return dataclasses.replace(
        options,
        server_env={**options.server_env, **(change.env if change.where != "trainer" else {})},
        trainer_env={**options.trainer_env, **(change.env if change.where != "server" else {})},
        hurried=True,
    )


def _group_formed(sync: Sync) -> bool:
    later = ("prepare", "line-up", "tensor", "barrier", "check")
    return any(rank.stage in later for rank in sync.ranks if rank.rank is not None)


class Search:
    def __init__(self, check: str, experiment: Experiment, deadline: Deadline, on_progress: OnProgress) -> None:
        self.result = FixSearch(check=check)
        self.experiment = experiment
        self.deadline = deadline
        self.on_progress = on_progress

    def run(self, changes: Sequence[Change], compare: Change | None = None) -> FixSearch:
        try:
            self._find(changes)
            tried = [attempt.change.env for attempt in self.result.attempts]
            if compare and self.result.outcome == "verified" and compare.env not in tried:
                self._passes(compare, "compare")
        except _OutOfTime:
            pass
        return self.result

    def _find(self, changes: Sequence[Change]) -> None:
        passing = next((change for change in changes if self._passes(change, "candidate")), None)
        if passing is None:
            self.result.outcome = "intermittent" if self._passes(NO_CHANGE, "control") else "nothing-found"
            return
        self.result.fix = passing
        fix = self.result.fix = self._reduced(passing)
        left_before = self.deadline.left
        holds = self._confirmed(fix) and not self._passes(NO_CHANGE, "control")
        spent = left_before - self.deadline.left
        # A failure that comes at random survives one round a quarter of the time, so a cheap round is repeated.
        if holds and spent < min(QUICK_SECONDS, self.deadline.left / 2):
            holds = not self._passes(NO_CHANGE, "control") and self._confirmed(fix)
        self.result.outcome = "verified" if holds else "intermittent"
        if holds:
            self.result.gb_per_s = [attempt for attempt in self.result.attempts if attempt.passed][-1].gb_per_s

    def _confirmed(self, fix: Change) -> bool:
        """A busy machine can fall silent for a whole timeout, which is not the return of a fault that is an error."""
        if self._passes(fix, "confirm"):
            return True
        if not self.result.attempts[-1].hung:
            return False
        fault_is_an_error = not self._passes(NO_CHANGE, "control") and not self.result.attempts[-1].hung
        return fault_is_an_error and self._passes(fix, "confirm")

    def _reduced(self, change: Change) -> Change:
        for name in list(change.env):
            fewer = {other: value for other, value in change.env.items() if other != name}
            failed_before = any(
                (attempt.change.where, attempt.change.env) == (change.where, fewer) and not attempt.passed
                for attempt in self.result.attempts
            )
            if fewer and not failed_before and self._passes(Change(change.where, fewer), "reduce"):
                costs = [each.cost for each in SWITCHES if each.cost and each.env.items() <= fewer.items()]
                change = Change(change.where, fewer, "; ".join(costs) or None)
        return change

    def _passes(self, change: Change, purpose: Purpose) -> bool:
        described = " ".join(f"no {name}" if value is None else f"{name}={value}" for name, value in change.env.items())

        def report(text: str) -> None:
            if self.deadline.has_passed():
                raise _OutOfTime
            self.on_progress(f"trying {described or 'no change'}: {text}")

        report("starting")
        outcome = self.experiment(change, report)
        passed = outcome.check.status == "passed"
        sync = outcome.facts.sync if self.result.check == CHECK_NAME else None
        ranks_run = outcome.facts.collectives if self.result.check == COLLECTIVES_CHECK else sync
        self.result.attempts.append(
            Attempt(
                change=change,
                purpose=purpose,
                passed=passed,
                detail=outcome.check.detail,
                gb_per_s=outcome.gb_per_s,
                group_formed=sync is not None and _group_formed(sync),
                hung=ranks_run is not None and ranks_run.outcome == "hung",
            )
        )
        return passed
