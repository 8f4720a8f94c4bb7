"""A rehearsal's ranks, and where each is, in words."""

from collections.abc import Sequence

from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Evidence
from ncclcheck.model.sync import SYNC_GROUP, Rank, Stage, Sync

STAGES: dict[Stage, str] = {
    "start": "starting",
    "import": "importing its libraries",
    "device": "opening its device",
    "store": "joining the store",
    "communicator": "making the communicator",
    "warm-up": "the warm-up all-reduce",
    "prepare": "preparing its buffers",
    "line-up": "the barrier around a batch of tensors",
    "tensor": "the transfer",
    "barrier": "the barrier",
    "check": "checking what it received",
    "close": "closing",
}


def in_state(facts: Facts, *states: str) -> list[Rank]:
    return [rank for rank in facts.sync.ranks if rank.state in states] if facts.sync else []


def numbers(facts: Facts, ranks: Sequence[Rank]) -> list[int]:
    """Ranks in the n+1 group. A colocated run has none, so there it is the process's place on its side."""
    if facts.layout and facts.layout.world_size is None:
        return sorted({rank.index for rank in ranks})
    return sorted(rank.rank for rank in ranks if rank.rank is not None)


def at_stage(rank: Rank, stage: str) -> str:
    """Such as "after the barrier", "in the barrier" or "while closing"."""
    if rank.stage_finished:
        return f"after {stage}"
    return f"in {stage}" if stage.startswith("the ") else f"while {stage}"


def position(sync: Sync, rank: Rank) -> str:
    """Where a rank is, such as "in the barrier after tensor 12 of 338 (model.norm.weight)"."""
    of_group = f" of the {rank.group} group" if rank.group not in (None, SYNC_GROUP) and not rank.tensor else ""
    if rank.tensor is None:
        return at_stage(rank, STAGES[rank.stage] + of_group)
    tensor = f"tensor {(rank.tensor_index or 0) + 1} of {sync.tensors} ({rank.tensor})"
    if sync.steps > 1:
        tensor += f" in sync {(rank.step or 0) + 1}"
    if rank.stage_finished:
        return f"before {tensor}"
    preposition = {"barrier": "in the barrier after", "check": "while checking"}.get(rank.stage, "at")
    return f"{preposition} {tensor}"


def label(rank: Rank) -> str:
    """Such as "rank 3 (worker 3, server side)"."""
    if rank.rank is None:
        return f"{rank.name} ({rank.side} side)"
    return f"rank {rank.rank} ({rank.name}, {rank.side} side)"


def who(ranks: Sequence[Rank]) -> str:
    return label(ranks[0]) + (f" and {len(ranks) - 1} more" if ranks[1:] else "")


def ending(rank: Rank) -> str:
    return rank.signal or f"status {rank.exit_code}"


def how_it_died(ending: str) -> str:
    return f"exited with {ending}" if ending.startswith("status") else f"was killed by {ending}"


def brief_position(sync: Sync, rank: Rank) -> str:
    """Without the tensor's name, which is long. The title gives the one that matters."""
    return position(sync, rank).replace(f" ({rank.tensor})", "")


def seen(sync: Sync, rank: Rank) -> Evidence:
    """A rank's state and innermost frames."""
    state = rank.state if rank.process_state is None else f"{rank.state} (kernel: {rank.process_state})"
    frames = f", in {' < '.join(rank.stack[:3])}" if rank.stack else f" {brief_position(sync, rank)}"
    return Evidence(rank.name, f"pid {rank.pid}, {state}{frames}")
