"""What the rules about nodes share."""

from collections.abc import Iterable, Sequence

from ncclcheck.model.cluster import Cluster
from ncclcheck.model.facts import Facts
from ncclcheck.rules.cluster.connections.layers import Paths
from ncclcheck.rules.cluster.differences.wording import node_names

MOST_EVIDENCE = 4
PEER_ERRORS = (
    "rank-failed",
    "collective-hang",
    "peer-gone",
    "store-timeout",
    "gloo-timeout",
    "gloo-cannot-connect",
    "nccl-peer-unreachable",
    "nccl-connect-refused",
    "nccl-proxy-lost-peer",
)
"""How the ranks of a probe report a peer that they cannot reach."""


def paths_of(facts: Facts) -> Paths | None:
    return Paths(facts.cluster) if facts.cluster and facts.cluster.pairs else None


def named(cluster: Cluster[Facts], nodes: Iterable[int]) -> str:
    """Such as "node 2 (gpu-c)" or "node 2 (gpu-c) and 3 more"."""
    first, *others = sorted(set(nodes))
    name = cluster.nodes[first].name
    if len(others) == 1:
        return f"{name} and {cluster.nodes[others[0]].name}"
    return f"{name} and {len(others)} more" if others else name


def hosts(cluster: Cluster[Facts], nodes: Iterable[int]) -> list[str]:
    names = node_names(cluster)
    return [names[node] for node in sorted(set(nodes))]


def ranks_on(facts: Facts, nodes: Sequence[int]) -> list[int]:
    """The rehearsal's ranks that ran on these nodes."""
    placed = facts.cluster.placed if facts.cluster else {}
    ranks = facts.sync.ranks if facts.sync else []
    return sorted(rank.rank for rank in ranks if rank.rank is not None and placed.get(rank.name) in nodes)


def hosts_of_ranks(facts: Facts, numbers: Sequence[int]) -> list[str]:
    """Where these ranks of the rehearsal ran."""
    if not facts.cluster or not facts.sync:
        return []
    names = {rank.name for rank in facts.sync.ranks if rank.rank in numbers}
    return hosts(facts.cluster, (node for name, node in facts.cluster.placed.items() if name in names))
