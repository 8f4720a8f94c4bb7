"""The search for a fix across nodes: which settings to try, and what they are on each node."""

from collections.abc import Callable, Iterator, Mapping

from ncclcheck.cluster.wire.hub import Hub
from ncclcheck.cluster.wire.messages import Settings
from ncclcheck.cluster.wire.settings import is_allowed
from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.model.facts import Facts
from ncclcheck.model.options import OnProgress, Options
from ncclcheck.model.report import Finding
from ncclcheck.model.search import Change, FixSearch
from ncclcheck.probing.candidates import SWITCHES
from ncclcheck.probing.probe import Outcome
from ncclcheck.probing.search import Search, beyond_settings, search_deadline
from ncclcheck.rules.cluster.connections.layers import Paths
from ncclcheck.rules.cluster.connections.remedies import on_node, point_at_working

Rerun = Callable[[Mapping[int, Settings], OnProgress], Outcome]
"""Given each node's settings."""

IB_SETTINGS = ("NCCL_IB_HCA", "NCCL_IB_GID_INDEX")
FABRIC_SWITCHES = (
    Change("both", {"NCCL_IB_GID_INDEX": "3"}),
    Change("both", {"NCCL_NET_GDR_LEVEL": "LOC"}, "data between nodes goes through host memory"),
    Change("both", {"NCCL_MNNVL_ENABLE": "0"}, "no NVLink between nodes"),
)


class _NodeLost(Exception):
    """A rerun without one of its nodes says nothing about a setting."""


def search_across_nodes(
    check: str, facts: Facts, rerun: Rerun, uses_nccl: bool, hub: Hub, options: Options, on_progress: OnProgress
) -> FixSearch | None:
    """None if no setting could matter."""
    assert facts.cluster
    errors = [finding for finding in judge(facts) if finding.severity == "error" and finding.concerns(check)]
    if not options.fix_timeout or (errors and beyond_settings(errors[0])):
        return None
    paths = Paths(facts.cluster)
    working, present = paths.working_addresses(), hub.present

    def per_node(change: Change) -> dict[int, Settings]:
        return {node: on_node(change.env, working.get(node)) for node in present}

    def experiment(change: Change, report: OnProgress) -> Outcome:
        outcome = rerun(per_node(change), report)
        if hub.present != present:
            raise _NodeLost
        return outcome

    changes: list[Change] = []
    for change in _candidates(errors, paths, uses_nccl):
        allowed = all(is_allowed(*setting) for each in per_node(change).values() for setting in each.items())
        if allowed and change.env and all(change.env != earlier.env for earlier in changes):
            changes.append(change)
    deadline = search_deadline(options, *(member.facts for member in facts.cluster.nodes if member.facts))
    try:
        return Search(check, experiment, deadline, on_progress).run(changes)
    except _NodeLost:
        return None


def _candidates(errors: list[Finding], paths: Paths, uses_nccl: bool) -> Iterator[Change]:
    for finding in errors:
        if finding.confidence in ("proven", "likely"):
            yield from (Change("both", fix.env, fix.cost) for fix in finding.fixes)
    variables = ["NCCL_SOCKET_IFNAME" if uses_nccl else "GLOO_SOCKET_IFNAME"]
    if any(choice.library == "vLLM" for endpoint in paths.endpoints.values() for choice in endpoint.choices):
        variables.append("VLLM_HOST_IP")
    if change := point_at_working(paths, variables):
        yield change
    if uses_nccl:
        nodes = [member.facts.node for member in paths.cluster.nodes if member.facts and member.facts.node]
        yield Change("both", {name: None for name in IB_SETTINGS if any(name in node.env for node in nodes)})
        if any(node.rdma_ports or node.imex_channels for node in nodes):
            yield from FABRIC_SWITCHES
        yield from sorted(SWITCHES, key=lambda switch: "NCCL_IB_DISABLE" not in switch.env)
