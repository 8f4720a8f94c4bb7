"""What a run on several nodes leaves open, for its verdict."""

from msgspec.structs import replace

from ncclcheck.diagnosis.verdict.conclude import untested
from ncclcheck.model.cluster import Cluster
from ncclcheck.model.facts import Facts
from ncclcheck.rules.cluster.differences.wording import node_names, some_of

MOST_LIMITS = 4


def untested_on_nodes(facts: Facts) -> list[str]:
    """Sentences on what the nodes' own probes, and the tests between them, leave open."""
    assert facts.cluster
    cluster, names = facts.cluster, node_names(facts.cluster)
    crossed = facts.sync is not None or any(pair.collective != "untried" for pair in cluster.pairs)
    limits: dict[str, list[str]] = {}
    for member in cluster.nodes:
        own = _untested_on(member.facts, crossed) if member.facts and not facts.sync else []
        for sentence in filter(None, [*own, member.caveat]):
            limits.setdefault(sentence, []).append(names[member.rank])
    sentences = [
        sentence if len(hosts) >= cluster.reported else f"On {some_of(hosts)}: {sentence}"
        for sentence, hosts in sorted(limits.items(), key=lambda limit: -len(limit[1]))
    ]
    if len(sentences) > MOST_LIMITS:
        sentences[MOST_LIMITS:] = ["More went untested on other nodes; the JSON report has each node's checks."]
    return sentences if facts.sync else [*sentences, *_untested_between(cluster)]


def _untested_on(facts: Facts, crossed: bool) -> list[str]:
    if facts.sync:
        # The tests between the nodes take the real interface.
        sync = replace(facts.sync, loopback_only=facts.sync.loopback_only and not crossed)
        return untested(replace(facts, sync=sync))
    probed = facts.p2p or facts.mapping or facts.collectives or facts.custom_allreduce
    return [] if probed else ["No GPU path within a node was tested."]


def _untested_between(cluster: Cluster[Facts]) -> list[str]:
    if cluster.expected < 2:
        return []
    if not cluster.pairs:
        return ["The way between the nodes was not tested."]
    sentences = []
    backends = {pair.backend for pair in cluster.pairs if pair.collective != "untried"}
    if not backends:
        sentences.append("No collective was tried between the nodes.")
    elif "gloo" in backends:
        which = "the" if backends == {"gloo"} else "some"
        sentences.append(f"Between {which} nodes only Gloo was tried, not NCCL.")
    tested = len({frozenset((pair.a, pair.b)) for pair in cluster.pairs})
    possible = cluster.expected * (cluster.expected - 1) // 2
    if tested < possible:
        sentences.append(f"{tested:,} of the {possible:,} pairs of nodes were tested.")
    return sentences
