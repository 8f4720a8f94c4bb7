"""Which of a live job's ranks work together, and which of them the waiting ones need."""

from ncclcheck.model.job import Job, JobProcess


def teams(job: Job) -> list[list[JobProcess]]:
    """The ranks that descent, connections or a store tie together. One user may run several jobs."""
    ties: list[list[int | None]] = [[*port.wanted_by, *port.connected] for port in job.ports]
    for process in job.processes:
        ties.append([process.pid, process.parent, *(each.peer_pid for each in process.sockets or [])])
        if process.role == "rank" and (process.sockets is None or process.motion == "dead" or is_forming(process)):
            ties.append([each.pid for each in job.ranks if each.parent == process.parent and not each.leftover])
    team_of = {process.pid: {process.pid} for process in job.processes}
    for tie in ties:
        merged = {member for pid in tie if pid in team_of for member in team_of[pid]}
        team_of |= dict.fromkeys(merged, merged)
    found: dict[int, list[JobProcess]] = {}
    for rank in job.ranks:
        found.setdefault(min(team_of[rank.pid]), []).append(rank)
    return _with_other_side(
        [sorted(ranks, key=lambda each: (each.side or "", each.rank or 0)) for ranks in found.values()]
    )


def _with_other_side(found: list[list[JobProcess]]) -> list[list[JobProcess]]:
    """A side that waits in the weight sync waits for the other, even if that never connected."""
    live = [ranks for ranks in found if not all(rank.leftover for rank in ranks)]
    is_pair = len(live) == 2 and not {rank.side for rank in live[0]} & {rank.side for rank in live[1]}
    if is_pair and any(_syncs(rank) for ranks in live for rank in ranks):
        return [live[0] + live[1]]
    return live


def is_forming(rank: JobProcess) -> bool:
    return rank.wait is not None and rank.wait.kind == "rendezvous"


def _syncs(rank: JobProcess) -> bool:
    return rank.wait is not None and rank.wait.in_weight_sync and rank.wait.kind != "http" and waits(rank)


def waits(rank: JobProcess) -> bool:
    if rank.motion in ("advancing", "stopped", "dead"):
        return False
    return rank.wait is not None and (rank.wait.needs_peers or rank.wait.kind == "gpu")


def may_spin(rank: JobProcess) -> bool:
    """An NCCL call only enqueues, so its rank waits at whichever later line needs a result, using a whole CPU."""
    return rank.uses_cuda and rank.motion == "busy" and rank.wait is None and bool(rank.stack)


def is_working(rank: JobProcess) -> bool:
    """vLLM's workers spin while they have nothing to do."""
    return rank.motion == "advancing" or (rank.motion == "busy" and not _is_idle(rank))


def _is_idle(rank: JobProcess) -> bool:
    return rank.wait is not None and rank.wait.kind == "idle"


def awaited(others: list[JobProcess], waiting: list[JobProcess]) -> list[JobProcess]:
    """Those of the other ranks that the waiting ones need."""
    # A data-parallel engine is in a group of its own, and otherwise only waits for its workers.
    parents = {rank.parent for rank in others + waiting}
    others = [rank for rank in others if not (_is_idle(rank) and rank.pid in parents)]
    if any(map(_syncs, waiting)):
        # One trainer rank takes part in the sync, and it may well be waiting for the server's answer.
        trainer_came = any(rank.side == "trainer" and _syncs(rank) for rank in waiting)
        return [rank for rank in others if rank.side == "server" or not trainer_came]
    sides = {rank.side for rank in waiting}
    needed = [rank for rank in others if rank.side in sides]
    if needed and all(rank.wait and rank.wait.kind == "http" for rank in needed):
        needed += [rank for rank in others if rank not in needed and not _is_idle(rank)]
    return needed
