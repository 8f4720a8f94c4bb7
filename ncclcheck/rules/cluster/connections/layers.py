"""What the tests between nodes show at each layer."""

import ipaddress
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ncclcheck.model.cluster import Choice, Cluster, Endpoint, PairTest, Reach
from ncclcheck.model.facts import Facts
from ncclcheck.model.interfaces import routable_addresses

Pair = tuple[int, int]
SLOW_SHARE = 0.6
SLOW_SHARE_ON_CPU = 0.25
"""Gloo's speed follows the load on the CPU."""


class Working(NamedTuple):
    """Where every partner reached a node."""

    interface: str
    address: str


@dataclass(frozen=True)
class BadChoice:
    node: int
    choice: Choice
    seen_from: int

    @property
    def by_host_name(self) -> bool:
        return self.choice.library == "Gloo" and not self.choice.value and is_loopback(self.choice.address)

    def explains(self, pair: PairTest) -> bool:
        return failed(pair) and self.node in (pair.a, pair.b) and is_used(self.choice, pair.backend)


def is_loopback(address: str | None) -> bool:
    try:
        return ipaddress.ip_address(address or "").is_loopback
    except ValueError:
        return False


def is_blocked(reach: Reach) -> bool:
    """No address takes a connection on an ephemeral port."""
    return not any(dial.ephemeral == "ok" for dial in reach.dials)


def blocks_store(reach: Reach) -> bool:
    working = [dial for dial in reach.dials if dial.ephemeral == "ok"]
    return bool(working) and all(dial.store not in ("ok", "untried") for dial in working)


def blamed(results: Mapping[Pair, bool]) -> list[int]:
    """Nodes that did well with nobody, and badly with two that did well elsewhere."""
    good = {node for pair, passed in results.items() if passed for node in pair}
    against = Counter(node for a, b in results for node, other in ((a, b), (b, a)) if other in good)
    return sorted(node for node, count in against.items() if node not in good and count >= 2)


class Paths:
    def __init__(self, cluster: Cluster[Facts]) -> None:
        self.cluster = cluster
        self.pairs = cluster.pairs
        self.endpoints: dict[int, Endpoint] = {endpoint.node: endpoint for endpoint in cluster.endpoints}
        self.reaches = [reach for pair in cluster.pairs for reach in pair.reaches]
        speeds: dict[bool, list[float]] = {}
        for pair in self.pairs:
            if pair.gb_per_s is not None:
                speeds.setdefault(pair.backend == "gloo", []).append(pair.gb_per_s)
        # The upper quartile: among three nodes, one slow node makes the median slow too.
        self._usual = {on_cpu: sorted(each)[len(each) * 3 // 4] for on_cpu, each in speeds.items()}

    def name(self, node: int) -> str:
        return self.cluster.nodes[node].name

    def share_a_machine(self, reach: Reach) -> bool:
        source, target = self.endpoints[reach.source], self.endpoints[reach.target]
        return source.address == target.address and source.interfaces == target.interfaces

    def misnamed(self, reach: Reach) -> bool:
        """The target's host name does not lead the source to it."""
        target = self.endpoints[reach.target]
        own = {target.address, *routable_addresses(target.interfaces)}
        return not self.share_a_machine(reach) and not own.intersection(reach.resolved)

    def bad_choices(self, reach: Reach) -> list[BadChoice]:
        """The target's libraries that would announce an address which the source cannot use."""
        if is_blocked(reach):
            return []
        return [
            BadChoice(reach.target, choice, reach.source)
            for choice in self.endpoints[reach.target].choices
            if not self._is_usable(choice.address, reach)
        ]

    def _is_usable(self, address: str | None, reach: Reach) -> bool:
        if is_loopback(address):
            return self.share_a_machine(reach)
        dial = reach.dial(address)
        return dial.ephemeral == "ok" if dial else address is not None

    def all_bad_choices(self) -> list[BadChoice]:
        found = {(bad.node, bad.choice.library): bad for reach in self.reaches for bad in self.bad_choices(reach)}
        return [found[key] for key in sorted(found)]

    def usual_speed(self, pair: PairTest) -> float:
        return self._usual[pair.backend == "gloo"]

    def is_slow(self, pair: PairTest) -> bool:
        share = SLOW_SHARE_ON_CPU if pair.backend == "gloo" else SLOW_SHARE
        return pair.gb_per_s is not None and pair.gb_per_s < share * self.usual_speed(pair)

    def results(self) -> dict[Pair, bool]:
        """Whether each pair did well: it connects, its collective did not fail, and it is not slow."""
        return {
            (pair.a, pair.b): not (any(map(is_blocked, pair.reaches)) or failed(pair) or self.is_slow(pair))
            for pair in self.pairs
        }

    def working_addresses(self) -> dict[int, Working]:
        """Of each node that has one. The address by which the nodes met is preferred."""
        dials = [(reach.target, dial) for reach in self.reaches for dial in reach.dials]
        reached = {(node, dial.address) for node, dial in dials}
        reached -= {(node, dial.address) for node, dial in dials if dial.ephemeral != "ok"}
        found = {}
        for node, endpoint in self.endpoints.items():
            own = routable_addresses(endpoint.interfaces)
            if working := [each for each in (endpoint.address, *own) if each in own and (node, each) in reached]:
                found[node] = Working(own[working[0]], working[0])
        return found


def failed(pair: PairTest) -> bool:
    return pair.collective in ("failed", "hung")


def is_used(choice: Choice, backend: str | None) -> bool:
    """Whether a probe on that backend depends on the choice."""
    return choice.library == "vLLM" or (choice.library == "Gloo") == (backend == "gloo")
