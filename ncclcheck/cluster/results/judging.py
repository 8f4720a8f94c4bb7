"""Judges a cluster's facts, whether they were just gathered or come from a saved report."""

from msgspec.structs import replace

from ncclcheck.cluster.results.merging import merged_findings
from ncclcheck.diagnosis.judging.fixes import add_runtime_env
from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.diagnosis.judging.merging import merge_nodes
from ncclcheck.diagnosis.verdict.node_checks import node_checks
from ncclcheck.model.check import Check
from ncclcheck.model.cluster import Cluster, Member
from ncclcheck.model.errors import UsageError
from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Finding, Fix
from ncclcheck.reporting.saved.opening import for_todays_rules
from ncclcheck.rules.cluster.connections.remedies import spell_out
from ncclcheck.rules.cluster.connections.wording import hosts_of_ranks
from ncclcheck.rules.cluster.differences.readings import OWN_ON_EACH
from ncclcheck.rules.cluster.differences.wording import node_facts, node_names
from ncclcheck.rules.node.machine.gpus import visible_devices


def judge_cluster(facts: Facts) -> list[Finding]:
    """The findings across the nodes, and each node's own, merged."""
    assert facts.cluster
    cluster, names = facts.cluster, node_names(facts.cluster)
    across = judge(facts)
    for finding in across:
        finding.hosts = finding.hosts or hosts_of_ranks(facts, finding.ranks)
    own = [replace(found, hosts=[names[each.rank]]) for each in cluster.nodes for found in _judge_node(cluster, each)]
    host_names = {name: its.node.host.name if its.node else None for name, its in node_facts(facts).items()}
    findings = merge_nodes(across, merged_findings(own, host_names))
    for finding in findings:
        for fix in finding.fixes:
            _fit_to_cluster(fix, cluster)
    return findings


def _fit_to_cluster(fix: Fix, cluster: Cluster[Facts]) -> None:
    spell_out(fix, cluster)
    # A runtime_env gives one value to every node.
    if cluster.launcher == "ray" and fix.env.keys().isdisjoint(OWN_ON_EACH):
        add_runtime_env(fix)


def _judge_node(cluster: Cluster[Facts], member: Member[Facts]) -> list[Finding]:
    findings = judge(member.facts) if member.facts else []
    if _we_hid_gpus(cluster, member):
        return [finding for finding in findings if finding.id != visible_devices.id]
    return findings


def checks_of(cluster: Cluster[Facts], member: Member[Facts]) -> list[Check]:
    if not member.facts or not _we_hid_gpus(cluster, member):
        return member.checks
    again = {check.name: check for check in node_checks(member.facts, _judge_node(cluster, member))}
    return [again.get(check.name, check) for check in member.checks]


def _we_hid_gpus(cluster: Cluster[Facts], member: Member[Facts]) -> bool:
    """To keep off those of Ray's jobs. Its CUDA_VISIBLE_DEVICES is then no mistake of the user's."""
    return cluster.launcher == "ray" and member.caveat is not None


def nodes_for_todays_rules(facts: Facts) -> Facts:
    """Each node's saved facts are made ready as a report's own are, and take over its assumed versions."""
    assert facts.cluster
    if not _is_whole(facts.cluster):
        raise UsageError("is not a whole ncclcheck report: its list of nodes has a gap or a repeat")
    nodes = [replace(member) for member in facts.cluster.nodes]
    for member in nodes:
        if member.facts:
            member.facts = for_todays_rules(replace(member.facts, assumed=member.facts.assumed | facts.assumed))
    return replace(facts, cluster=replace(facts.cluster, nodes=nodes))


def _is_whole(cluster: Cluster[Facts]) -> bool:
    """The rules look nodes and endpoints up by rank."""
    ranks = [member.rank for member in cluster.nodes]
    listening = {endpoint.node for endpoint in cluster.endpoints}
    paired = {node for pair in cluster.pairs for node in (pair.a, pair.b)}
    dialled = {node for pair in cluster.pairs for reach in pair.reaches for node in (reach.source, reach.target)}
    mentioned = {*listening, *paired, *cluster.placed.values()}
    return ranks == list(range(len(ranks))) and mentioned.issubset(ranks) and dialled <= listening
