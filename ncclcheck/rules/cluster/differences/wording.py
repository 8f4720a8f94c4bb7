"""Naming machines in a sentence. Names stay whole, since redaction would not know them inside a range."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ncclcheck.model.cluster import Cluster
from ncclcheck.model.comparison import Reading
from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Evidence
from ncclcheck.model.words import listing

MOST_NAMED = 3
MOST_VARIANTS = 4


def node_names(cluster: Cluster[Facts]) -> dict[int, str]:
    """By rank: the host name, with the rank where the name alone would not tell the node."""
    uses = Counter(member.host for member in cluster.nodes)
    return {each.rank: each.host if each.host and uses[each.host] == 1 else each.name for each in cluster.nodes}


def node_facts(facts: Facts) -> dict[str, Facts]:
    """Of each node that reported, by its name."""
    if not facts.cluster:
        return {}
    names = node_names(facts.cluster)
    return {names[member.rank]: member.facts for member in facts.cluster.nodes if member.facts}


def some_of(names: Sequence[str]) -> str:
    """Such as "a and b", or "a, b, c and 5 more"."""
    return listing(names, MOST_NAMED)


def described(reading: Reading) -> Evidence:
    """The odd ones first."""
    usual = reading.usual
    odd = [variant for variant in reading.variants if variant is not usual]
    parts = [f"{variant.value} on {some_of(variant.hosts)}" for variant in odd[:MOST_VARIANTS]]
    if len(odd) > MOST_VARIANTS:
        parts.append(f"{len(odd) - MOST_VARIANTS} more values")
    if usual:
        parts.append(f"{usual.value} on the other {len(usual.hosts)}")
    return Evidence(reading.name, "; ".join(parts))


def odd_hosts(readings: Iterable[Reading]) -> list[str]:
    return list(dict.fromkeys(host for reading in readings for host in reading.odd_hosts))


def who_differs(readings: Sequence[Reading], what: str | None = None) -> str:
    """A title. It blames a node only if there is a majority to differ from."""
    what = what or some_of([reading.name for reading in readings])
    if not all(reading.usual for reading in readings):
        return f"The nodes differ in {what}"
    hosts = odd_hosts(readings)
    subject = f"{hosts[0]} differs" if len(hosts) == 1 else f"{len(hosts)} nodes differ"
    return f"{subject} from the others in {what}"
