"""The two probes that span nodes: a pair's collectives, and the weight sync."""

from ncclcheck.cluster.worker.share import Script
from ncclcheck.model.node import Interpreter
from ncclcheck.model.sync import SYNC_GROUP, Backend, Rank
from ncclcheck.probing.gpus.run_collectives import GROUP, collectives_spec
from ncclcheck.probing.sync.run import rehearsal_spec, unstarted_sync
from ncclcheck.probing.sync.spec import RehearsalConfig, processes_of


def pair_script(nodes: tuple[int, int], backend: Backend, interpreter: Interpreter) -> Script:
    """One process on each node, which sees one GPU."""
    placed = {f"node {node} with {other}": node for node, other in (nodes, nodes[::-1])}
    ranks = [Rank(rank=rank, side="trainer", name=name, index=rank) for rank, name in enumerate(placed)]
    spec = collectives_spec(backend, ranks, interpreter)
    for process in processes_of(spec):
        process["device"] = 0
    return Script("collectives.py", spec, ranks, placed, {GROUP: ranks[0].name})


def sync_script(config: RehearsalConfig, placed: dict[str, int]) -> Script:
    spec = rehearsal_spec(config)
    ranks = unstarted_sync(config).ranks
    hosts = {name: group["members"][0] for name, group in spec["groups"].items()}
    hosts[SYNC_GROUP] = next(rank.name for rank in ranks if rank.rank == 0)
    return Script("weight_sync.py", spec, ranks, placed, hosts)
