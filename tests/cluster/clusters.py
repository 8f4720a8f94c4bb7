"""Simulated clusters: healthy nodes, to be spoilt one at a time."""

from ncclcheck.cluster.coordinator.checks import collective_checks, connection_checks
from ncclcheck.cluster.coordinator.pairing import MOST_ROUNDS, next_round
from ncclcheck.cluster.results.report import cluster_report
from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.diagnosis.verdict.conclude import make_report
from ncclcheck.diagnosis.verdict.node_checks import node_checks
from ncclcheck.model.cluster import Choice, Cluster, Dial, Endpoint, Member, PairTest, Reach
from ncclcheck.model.node import Interface, RdmaPort
from ncclcheck.reporting.render.json import render_json
from ncclcheck.rules.cluster.connections.layers import Paths
from tests.node.support import spoilt

TWO_SCREENS = 100
"""Lines of 80 columns."""


def host(rank):
    return f"gpu{rank:03}"


def address(rank):
    return f"10.7.{rank // 250}.{rank % 250 + 1}"


def node(rank=0, *, mtu=9000, env=None, rdma=0, packages=None, **changes):
    """One node's facts. `changes` are those of tests.node.support.spoilt."""
    facts = spoilt(**changes)
    facts.node.host.name, facts.node.host.addresses = host(rank), [address(rank)]
    facts.node.interfaces = [Interface(name="eth0", up=True, addresses=[address(rank)], mtu=mtu)]
    facts.node.rdma_ports = [RdmaPort(device=f"mlx5_{number}", port=1, active=True) for number in range(rdma)]
    facts.node.env = env or {}
    facts.interpreters["server"].packages |= packages or {}
    return facts


def cluster(count, odd=None, launcher="slurm", **everywhere):
    """`odd` has, by rank, what is different about a node."""
    members = []
    for rank in range(count):
        facts = node(rank, **everywhere | (odd or {}).get(rank, {}))
        checks = node_checks(facts, judge(facts))
        members.append(
            Member(rank=rank, host=host(rank), address=address(rank), state="arrived", facts=facts, checks=checks)
        )
    return Cluster(launcher=launcher, expected=count, nodes=members)


def troubled(count):
    """Faults on every node, on a few, and on one."""
    odd = {
        rank: {"limits": {"shm_bytes": 2**26, "shm_free_bytes": 2**26 - rank * 2**16}} for rank in range(8, count, 9)
    }
    odd |= {3: {"nccl": {"version": "2.27.3"}}, 5: {"mtu": 1500}, 6: {"driver": {"version": "550.127.05"}}}
    return cluster(count, odd, host={"resolved": "no"})


def report_of(count, odd=None, **everywhere):
    return cluster_report("doctor", cluster(count, odd, **everywhere))


def saved(path, facts, checks=()):
    """One machine's report, in a file."""
    findings = judge(facts)
    path.write_text(render_json(make_report("doctor", "", findings, [*node_checks(facts, findings), *checks], facts)))
    return path


def verdicts(report):
    return [f"{finding.severity} {finding.id}" for finding in report.findings]


def pair_in_rounds(nodes, slow):
    """Fill in the pairs as the first node would. Two NCCL releases hang, and `slow` gets a tenth of the speed."""
    ranks = [member.rank for member in nodes.nodes]
    for member in nodes.nodes:
        choice = Choice(library="NCCL", variable="NCCL_SOCKET_IFNAME", interface="eth0", address=member.address)
        interfaces = member.facts.node.interfaces
        place = {"node": member.rank, "host": member.host, "address": member.address}
        nodes.endpoints.append(Endpoint(**place, interfaces=interfaces, choices=[choice], store_port=29500))
    for number in range(1, MOST_ROUNDS + 1):
        for a, b in next_round(ranks, Paths(nodes).results()):
            test = PairTest(a=a, b=b, round=number, reaches=[_reach(a, b), _reach(b, a)], backend="libnccl")
            test.collective = "hung"
            if len({nodes.nodes[rank].facts.interpreters["server"].libnccl.version for rank in (a, b)}) == 1:
                test.collective, test.transports = "passed", ["NET/IB"]
                test.gb_per_s = 2.0 if slow in (a, b) else 20.0
            nodes.pairs.append(test)
    return [*connection_checks(nodes), *collective_checks(nodes)]


def _reach(source, target):
    dial = Dial(address=address(target), store="ok", ephemeral="ok")
    return Reach(source=source, target=target, resolved=[address(target)], dials=[dial])
