"""Which nodes to test together next, so that one bad node among N shows in a few rounds."""

from collections.abc import Iterable, Mapping, Sequence

from ncclcheck.rules.cluster.connections.layers import Pair, blamed

MOST_ROUNDS = 5


def next_round(nodes: Sequence[int], results: Mapping[Pair, bool]) -> list[Pair]:
    """Pairs that share no node and have not met; none when there is nothing left to learn.

    The first rounds close a ring, in two rounds or for an odd number three. That gives each node two partners, and
    crosses any split of the cluster. Then each node that is still in doubt meets one that is known to be good.
    """
    ring = (_pair(node, nodes[(index + 1) % len(nodes)]) for index, node in enumerate(nodes))
    if pairs := disjoint(pair for pair in ring if pair[0] != pair[1] and pair not in results):
        return pairs
    passed = {node for pair, did_well in results.items() if did_well for node in pair}
    settled = passed.union(blamed(results))
    good = [node for node in nodes if node in passed]
    meetings = (_pair(node, partner) for node in nodes if node not in settled for partner in good)
    return disjoint(pair for pair in meetings if pair not in results)


def disjoint(pairs: Iterable[Pair]) -> list[Pair]:
    """Each pair that shares no node with one taken before it."""
    busy: set[int] = set()
    taken = []
    for pair in pairs:
        if busy.isdisjoint(pair):
            busy.update(pair)
            taken.append(pair)
    return taken


def _pair(one: int, other: int) -> Pair:
    return min(one, other), max(one, other)
