"""Tells from the environment whether torchrun or srun started this process, and as which node."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ncclcheck.cluster.job import Place
from ncclcheck.model.errors import UsageError

DEFAULT_MASTER_PORT = 29500
MOST_NODES = 2**16
LAST_PORT = 65535


def find_place(
    env: Mapping[str, str], meet: tuple[str | None, int | None] | None = None, on_terminal: bool = False
) -> Place | None:
    """None outside a launcher. torchrun goes first, since srun often starts it."""
    place = _under_torchrun(env) or _under_srun(env, on_terminal)
    if place is None:
        return None
    if not place.rank < place.count <= MOST_NODES:
        raise UsageError(f"The launcher's variables make this node {place.rank} of {place.count}, which cannot be.")
    address, port = meet or (None, None)
    place = replace(place, address=address or place.address)
    if not place.address and place.count > 1:
        raise UsageError("The launcher's variables do not name the first node. Name it with --meet ADDRESS.")
    return replace(place, port=port, ports=1) if port else place


def _number(env: Mapping[str, str], name: str, default: int) -> int:
    value = env.get(name) or str(default)
    if not re.fullmatch(r"[0-9]{1,10}", value):
        raise UsageError(f"{name}={value} is not a whole number.")
    return int(value)


def _meeting_port(env: Mapping[str, str]) -> int:
    """torchrun's agent holds MASTER_PORT itself."""
    return min(_number(env, "MASTER_PORT", DEFAULT_MASTER_PORT) + 1, LAST_PORT + 1 - Place.ports)


def _under_torchrun(env: Mapping[str, str]) -> Place | None:
    if "TORCHELASTIC_RUN_ID" not in env or "GROUP_RANK" not in env:
        return None
    return Place(
        launcher="torchrun",
        rank=_number(env, "GROUP_RANK", 0),
        count=_number(env, "GROUP_WORLD_SIZE", 1),
        address=env.get("MASTER_ADDR", ""),
        port=_meeting_port(env),
        run_id=f"{env['TORCHELASTIC_RUN_ID'][:200]}:{env.get('MASTER_PORT', '')}",
        is_spare=_number(env, "LOCAL_RANK", 0) > 0,
    )


def _under_srun(env: Mapping[str, str], on_terminal: bool) -> Place | None:
    # A batch script has no step's variables, and the shell of `srun --pty` runs its commands on one node.
    # A step started from that shell inherits its variables, but not its terminal.
    if "SLURM_STEP_NUM_NODES" not in env or ("SLURM_PTY_PORT" in env and on_terminal):
        return None
    rank, count = _number(env, "SLURM_NODEID", 0), _number(env, "SLURM_STEP_NUM_NODES", 1)
    hosts = list(itertools.islice(expand_hosts(env.get("SLURM_STEP_NODELIST", "")), MOST_NODES))
    return Place(
        launcher="slurm",
        rank=rank,
        count=count,
        address=hosts[0] if hosts else "",
        port=_meeting_port(env),
        run_id=f"{env.get('SLURM_JOB_ID', '')}.{env.get('SLURM_STEP_ID', '')}",
        hosts=hosts if len(hosts) == count else (),
        is_spare=_number(env, "SLURM_LOCALID", 0) > 0,
        caveat=_unseen_gpus(env, _tasks_on_node(env.get("SLURM_STEP_TASKS_PER_NODE", ""), rank)),
    )


def _tasks_on_node(counts: str, rank: int) -> int:
    """Slurm writes "8(x2),4" for 8, 8 and 4."""
    for tasks, repeats in re.findall(r"(\d{1,6})(?:\(x(\d{1,6})\))?", counts):
        rank -= int(repeats or 1)
        if rank < 0:
            return int(tasks)
    return 1


def _unseen_gpus(env: Mapping[str, str], tasks: int) -> str | None:
    visible = [entry for entry in env.get("CUDA_VISIBLE_DEVICES", "").split(",") if entry]
    on_node = env.get("SLURM_GPUS_ON_NODE", "")
    per_task = "SLURM_GPUS_PER_TASK" in env or "gpu" in env.get("SLURM_TRES_PER_TASK", "")
    if tasks == 1 or not visible or not (per_task or (on_node.isdecimal() and int(on_node) > len(visible))):
        return None
    return (
        f"Slurm shared the node's GPUs among {tasks} tasks, and only the first task's {len(visible)} could be seen: "
        "the others, and the links to them, were not tested. Use --ntasks-per-node 1 with --gpus-per-node."
    )


def expand_hosts(listed: str) -> Iterator[str]:
    """Slurm's host list: "a[01-02,7],b" is a01, a02, a7 and b."""
    for entry in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", listed):
        yield from _expand(entry)


def _expand(entry: str) -> Iterator[str]:
    if not (found := re.fullmatch(r"([^\[]*)\[([0-9,-]+)\](.*)", entry)):
        yield entry
        return
    prefix, ranges, rest = found.groups()
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
        for number in range(int(first), int(last or first) + 1):
            yield from (f"{prefix}{number:0{len(first)}}{tail}" for tail in _expand(rest))
