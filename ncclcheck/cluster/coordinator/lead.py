"""What the first node does for all: gather each node's results, and direct the tests between them."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

from ncclcheck.cluster.coordinator.checks import collective_checks, connection_checks
from ncclcheck.cluster.coordinator.connections import PathTests
from ncclcheck.cluster.coordinator.layout import side_of
from ncclcheck.cluster.coordinator.pairing import disjoint
from ncclcheck.cluster.coordinator.search import Rerun, search_across_nodes
from ncclcheck.cluster.coordinator.sync import SpreadSync
from ncclcheck.cluster.job import Job
from ncclcheck.cluster.wire.hub import Hub
from ncclcheck.cluster.wire.messages import Checked, Settings
from ncclcheck.diagnosis.verdict.conclude import search_verdict
from ncclcheck.model.cluster import COLLECTIVE_CHECK, TCP_CHECK, Cluster, PairTest
from ncclcheck.model.facts import Facts
from ncclcheck.model.layout import SIDES
from ncclcheck.model.options import OnProgress
from ncclcheck.model.report import Check, CheckStatus
from ncclcheck.model.sync import CHECK_NAME
from ncclcheck.probing.patience import import_allowance
from ncclcheck.probing.probe import Outcome
from ncclcheck.probing.sync.rehearsal import bytes_to_fail
from ncclcheck.probing.sync.verdict import what_happened
from ncclcheck.rules.cluster.connections.layers import failed

MOST_LOCAL_WAITS = 10
"""More than the imports and hangs that one node's probes can go through."""


@dataclass
class Across:
    """What was found between the nodes."""

    facts: Facts
    checks: list[Check] = field(default_factory=list)
    verdict: list[str] = field(default_factory=list)
    incomplete: bool = False


class Lead:
    def __init__(self, hub: Hub, cluster: Cluster[Facts], job: Job, on_progress: OnProgress) -> None:
        self.hub = hub
        self.cluster = cluster
        self.job = job
        self.options = job.options
        self.on_progress = on_progress
        self.paths = PathTests(hub, cluster, job.options)
        self.found = Across(Facts(cluster=cluster))

    def run(self) -> Across:
        self._gather()
        if self.job.command == "repro":
            self._repro()
        else:
            self._doctor()
        return self.found

    def _gather(self) -> None:
        self.hub.await_arrivals(self.job.join_timeout)
        seconds = self.options.fix_timeout + MOST_LOCAL_WAITS * import_allowance(self.options.timeout)
        for node, checked in self.hub.collect(self.hub.present, Checked, seconds).items():
            if checked.facts.node is None or set(checked.facts.interpreters) != set(SIDES):
                self.hub.drop(node, "it sent no facts about itself", refused=True)
                continue
            checked.facts.cluster = None
            self.cluster.nodes[node].facts, self.cluster.nodes[node].checks = checked.facts, checked.checks
            self.found.incomplete |= checked.incomplete

    def _doctor(self) -> None:
        collectives = self.job.wants(COLLECTIVE_CHECK)
        if not collectives and not self.job.wants(TCP_CHECK):
            return
        self.paths.run(dict.fromkeys(self.hub.present, "trainer"), collectives, self.on_progress)
        self.found.facts.logs = self.paths.logs
        self.found.checks += connection_checks(self.cluster)
        self.found.checks += collective_checks(self.cluster) if collectives else []
        self._search_on_pairs()
        self.found.verdict += search_verdict(self.found.facts)

    def _search_on_pairs(self) -> None:
        failures = [pair for pair in self.cluster.pairs if failed(pair) and {pair.a, pair.b} <= {*self.hub.present}]
        if not failures:
            return
        pairs = disjoint((pair.a, pair.b) for pair in failures)

        def rerun(settings: Mapping[int, Settings], report: OnProgress) -> Outcome:
            tests = [PairTest(a=a, b=b) for a, b in pairs]
            self.paths.run_collectives(tests, settings, report, hurried=True)
            speeds = [test.gb_per_s for test in tests if test.gb_per_s is not None]
            status: CheckStatus = "passed" if len(speeds) == len(tests) else "failed"
            check = Check(COLLECTIVE_CHECK, status, f"passed on {len(speeds)} of {len(tests)} pairs")
            return Outcome(check, self.found.facts, min(speeds, default=None))

        self._search(COLLECTIVE_CHECK, rerun, uses_nccl=any(pair.backend != "gloo" for pair in failures))

    def _search(self, check: str, rerun: Rerun, uses_nccl: bool) -> None:
        facts = self.found.facts
        if search := search_across_nodes(check, facts, rerun, uses_nccl, self.hub, self.options, self.on_progress):
            facts.fix_searches = [search]

    def _repro(self) -> None:
        sides = {node: side_of(node, self.job.trainer_nodes) for node in self.hub.present}
        sync = SpreadSync(self.hub, self.cluster, self.job) if self._all_present() else None
        self.paths.run(sides, False, self.on_progress)
        self.found.checks += connection_checks(self.cluster)
        if sync is None or not self._all_present():
            self.found.checks.append(Check(CHECK_NAME, "skipped", "it needs every node"))
            self.found.verdict.append("The weight sync was not rehearsed, since it needs every node.")
            return
        outcome = sync.run({}, self.on_progress)
        facts = self.found.facts = outcome.facts
        facts.cluster = self.cluster
        self.found.checks.append(outcome.check)
        if self.job.find_fix and outcome.check.status == "failed" and self._all_present():
            rerun = functools.partial(sync.run, hurried=True, most_bytes=bytes_to_fail(facts))
            self._search(CHECK_NAME, rerun, uses_nccl=sync.cpu_reason is None)
        self.found.verdict += [what_happened(facts), *search_verdict(facts)]
        if self.options.inject:
            self.found.verdict.append("The fault {}:{} was injected on purpose.".format(*self.options.inject))
        has_gpus = any(machine.node and machine.node.has_nvidia_device for machine in sync.machines)
        self.found.incomplete = has_gpus and sync.cpu_reason is not None and self.options.backend != "gloo"

    def _all_present(self) -> bool:
        return len(self.hub.present) == self.cluster.expected
