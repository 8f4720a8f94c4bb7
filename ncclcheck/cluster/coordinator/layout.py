"""A rehearsal's layout over several nodes. Its GPUs are numbered through the whole job, the server's first."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from ncclcheck.cluster.wire.messages import Plan
from ncclcheck.memory.shapes import shrink
from ncclcheck.model.errors import UsageError
from ncclcheck.model.facts import Facts
from ncclcheck.model.launch import VISIBLE
from ncclcheck.model.layout import SIDES, Process, Protocol, Side
from ncclcheck.model.node import Node
from ncclcheck.model.options import Options
from ncclcheck.model.sync import Backend
from ncclcheck.model.weights import Weights
from ncclcheck.probing.hardware import free_gpus, gpu_backend, why_on_cpu
from ncclcheck.probing.sync.rehearsal import CPU_BYTES, named_devices, prepare
from ncclcheck.probing.sync.spec import RehearsalConfig

WEAKEST_FIRST: tuple[Backend, ...] = ("libnccl", "torch", "pynccl")


def side_of(node: int, trainer_nodes: int) -> Side:
    return "trainer" if node < trainer_nodes else "server"


def _named(options: Options, side: Side) -> Sequence[int]:
    if side == "server":
        return named_devices(side, options.server_devices, options.server_env) or ()
    return named_devices(side, options.trainer_devices, options.trainer_env) or ()


def devices_on(options: Options, machine: Facts, side: Side) -> Sequence[int]:
    return _named(options, side) or free_gpus(machine.node or Node(), options.use_busy_gpus)


def why_node_on_cpu(options: Options, machine: Facts, side: Side) -> str | None:
    return why_on_cpu(options, machine, machine.node or Node(), _named(options, side))


def shared_backend(options: Options, machines: Sequence[Facts], protocol: Protocol) -> Backend:
    return min((gpu_backend(options, machine, protocol) for machine in machines), key=WEAKEST_FIRST.index)


def make_plan(options: Options, machines: Sequence[Facts], trainer_nodes: int, on_cpu: bool) -> Plan:
    """The backend is left for the caller, who needs the layout to choose it."""
    tp, servers = options.tp or 1, len(machines) - trainer_nodes
    workers = tp * options.dp if options.dp else None
    if workers and workers % servers:
        raise UsageError(
            f"tp {tp} x dp {options.dp} = {workers} workers cannot be shared among {servers} server nodes."
        )
    counts = []
    for node, machine in enumerate(machines):
        side = side_of(node, trainer_nodes)
        gpus = len(_named(options, side) if on_cpu else devices_on(options, machine, side))
        count = (gpus or 1) if side == "trainer" else _workers_on_a_node(gpus, tp, workers, servers)
        if 0 < gpus < count:
            raise UsageError(f"Each server node needs {count} GPUs, but node {node} has {gpus} to use.")
        counts.append(count)
    first_of: dict[Side, int] = {"trainer": 0, "server": trainer_nodes}
    return Plan(trainer_nodes, counts, {side: machines[first_of[side]].versions(side) for side in SIDES})


def _workers_on_a_node(gpus: int, tp: int, workers: int | None, servers: int) -> int:
    """`gpus` is 0 on the CPU, and `workers` is their total, if the user gave it."""
    if workers:
        return workers // servers
    if not gpus:
        return tp // servers if tp % servers == 0 else tp
    return gpus - gpus % tp if gpus > tp else gpus


def cluster_config(
    options: Options, machine: Facts, weights: Weights, plan: Plan
) -> tuple[RehearsalConfig, dict[str, int]]:
    """The whole rehearsal, and each process's node."""
    nodes = [node for node, count in enumerate(plan.processes) for _ in range(count)]
    trainers = [node for node in nodes if node < plan.trainer_nodes]
    node_of_device = [*nodes[len(trainers) :], *trainers]
    devices = range(len(nodes))
    # As on the CPU, where GPU numbers only count ranks.
    counting = dataclasses.replace(
        options,
        backend="gloo",
        tp=options.tp or (1 if options.dp else None),
        dp=None,
        server_devices=devices[: -len(trainers)],
        trainer_devices=devices[-len(trainers) :],
        server_env={name: value for name, value in options.server_env.items() if name != VISIBLE},
        trainer_env={name: value for name, value in options.trainer_env.items() if name != VISIBLE},
    )
    interpreters = {side: replace(machine.interpreters[side], packages=plan.versions.get(side, {})) for side in SIDES}
    config = prepare(counting, replace(machine, interpreters=interpreters), weights).config
    if config.layout.world_size is None:
        raise UsageError("A colocated transfer never leaves its node. Run repro on one node, or doctor on all.")
    config.layout.notes.append(f"GPUs are numbered through all {len(plan.processes)} nodes, the server's first.")
    sent = shrink(weights, CPU_BYTES if plan.backend == "gloo" else plan.most_bytes or weights.nbytes)
    config = dataclasses.replace(config, backend=plan.backend, weights=sent, scale=sent.nbytes / weights.nbytes)
    return config, {process.name: node_of_device[process.device] for process in config.layout.processes}


def on_own_gpus(config: RehearsalConfig, placed: dict[str, int], node: int, gpus: Sequence[int]) -> RehearsalConfig:
    """The same rehearsal with this node's processes on the GPUs that it has, by its own numbers."""
    devices = [process.device for process in config.layout.processes if placed[process.name] == node]
    if config.backend == "gloo":
        gpus = range(len(devices))
    if len(gpus) < len(devices):
        raise UsageError(f"It is to run {len(devices)} processes, but has {len(gpus)} GPUs to use.")
    own = dict(zip(devices, gpus, strict=False))

    def moved(process: Process) -> Process:
        if process.device not in own:
            return process
        return replace(process, device=own[process.device], visible=tuple(own[d] for d in process.visible if d in own))

    return dataclasses.replace(
        config, layout=replace(config.layout, processes=list(map(moved, config.layout.processes)))
    )
