"""One line for each layer between the nodes."""

import statistics

from ncclcheck.model import cluster as names
from ncclcheck.model.cluster import Cluster
from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Check
from ncclcheck.model.words import count
from ncclcheck.rules.cluster.connections.layers import Paths, blamed, blocks_store, failed, is_blocked


def _check(name: str, wrong: int, if_wrong: str, otherwise: str) -> Check:
    return Check(name, "failed", if_wrong) if wrong else Check(name, "passed", otherwise)


def connection_checks(cluster: Cluster[Facts]) -> list[Check]:
    if not cluster.pairs:
        return [Check(names.TCP_CHECK, "skipped", "no two nodes were there to try it")]
    paths = Paths(cluster)
    choices = paths.all_bad_choices()
    misnamed = {reach.target for reach in paths.reaches if paths.misnamed(reach)}
    misnamed |= {bad.node for bad in choices if bad.by_host_name}
    closed = sum(is_blocked(reach) or blocks_store(reach) for reach in paths.reaches)
    astray = {bad.node for bad in choices if not bad.by_host_name}
    nodes, pairs = len(paths.endpoints), len(cluster.pairs)
    stores = all(endpoint.store_port for endpoint in cluster.endpoints)
    ports = "a store's port and an ephemeral one" if stores else "an ephemeral port; the store's port was taken"
    chosen = {each.interface or "?" for end in cluster.endpoints for each in end.choices if each.library == "NCCL"}
    interface = _check(
        names.INTERFACE_CHECK,
        len(astray),
        f"wrong on {len(astray)} of {nodes} nodes",
        f"NCCL would use {', '.join(sorted(chosen)[:4])}, which the partners reach",
    )
    if not astray and any(map(is_blocked, paths.reaches)):
        interface = Check(names.INTERFACE_CHECK, "skipped", "it cannot be judged where TCP is blocked")
    return [
        _check(
            names.NAMES_CHECK,
            len(misnamed),
            f"wrong for {len(misnamed)} of {nodes} nodes",
            "each host name leads to its node",
        ),
        _check(
            names.TCP_CHECK,
            closed,
            f"{closed} of {len(paths.reaches)} directions blocked",
            f"{count(pairs, 'pair')}, both ways, on {ports}",
        ),
        interface,
    ]


def collective_checks(cluster: Cluster[Facts]) -> list[Check]:
    paths = Paths(cluster)
    tried = [pair for pair in cluster.pairs if pair.collective != "untried"]
    if not tried:
        return [Check(names.COLLECTIVE_CHECK, "skipped", "no two nodes were connected and had torch or NCCL")]
    failures, rounds = sum(map(failed, tried)), max(pair.round for pair in tried)
    of_all = f"of {count(len(cluster.pairs), 'pair')}"
    passed = f"verified on {len(tried)} {of_all}, in {count(rounds, 'round')}"
    checks = [_check(names.COLLECTIVE_CHECK, failures, f"failed on {failures} {of_all}", passed)]
    if speeds := sorted(pair.gb_per_s for pair in tried if pair.gb_per_s is not None):
        via = ", ".join(sorted({name for pair in tried for name in pair.transports})) or "an unnamed transport"
        detail = f"broadcast {statistics.median(speeds):.3g} GB/s via {via}"
        detail += f", from {speeds[0]:.3g} to {speeds[-1]:.3g}" if len(speeds) > 1 else "; no other pair to compare"
        slow = {node for pair in tried if paths.is_slow(pair) for node in (pair.a, pair.b)}
        checks.append(_check(names.BANDWIDTH_CHECK, len(slow.intersection(blamed(paths.results()))), detail, detail))
    return checks
