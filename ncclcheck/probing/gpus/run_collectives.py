"""Runs probes/collectives.py, watched as a rehearsal is."""

import contextlib
from collections.abc import Callable, Mapping, Sequence

from ncclcheck.model.node import Interpreter
from ncclcheck.model.probes import COLLECTIVES_CHECK, Collectives, Measurement
from ncclcheck.model.sync import Backend, Rank
from ncclcheck.probing.environment import showing
from ncclcheck.probing.patience import Patience
from ncclcheck.probing.sync.spec import LOOPBACK, Spec, Step
from ncclcheck.probing.watching.progress import Progress
from ncclcheck.probing.watching.watch import Watch

GROUP = "collectives"
OPERATIONS = ("all-reduce", "broadcast")
CPU_RANKS = 2


def bus_gb_per_s(operation: str, size: int, seconds: float, ranks: int) -> float:
    """nccl-tests' measure, which can be compared with a link's speed whatever the number of ranks."""
    factor = 2 * (ranks - 1) / ranks if operation == "all-reduce" else 1
    return size / seconds * factor / 1e9


def run_collectives(
    backend: Backend,
    gpus: Sequence[int],
    interpreter: Interpreter,
    env: Mapping[str, str],
    patience: Patience,
    on_progress: Callable[[str], None],
) -> tuple[Collectives, dict[str, bytes]]:
    """What the ranks did, and what their launcher and each of them printed."""
    ranks = [
        Rank(rank=rank, side="trainer", name=f"{COLLECTIVES_CHECK} {rank}", index=rank)
        for rank in range(len(gpus) or CPU_RANKS)
    ]
    with contextlib.ExitStack() as resources:
        watch = Watch("collectives.py", collectives_spec(backend, ranks, interpreter), ranks, patience, resources)
        watch.bind_store(GROUP)
        watch.launch({"trainer": interpreter.path}, {"trainer": showing(env, gpus)})
        watched = watch.follow(lambda: _summary(watch.progress), on_progress)
    collectives = Collectives(
        backend=backend,
        gpus=list(gpus),
        outcome=watched.outcome,
        ranks=watched.ranks,
        quiet_seconds=watched.quiet_seconds,
        measurements=measurements_of(watch.progress, len(ranks)) if watched.outcome == "passed" else [],
    )
    watched.outputs[COLLECTIVES_CHECK] = watched.outputs.pop("trainer")
    return collectives, watched.outputs


def collectives_spec(backend: Backend, ranks: list[Rank], interpreter: Interpreter) -> Spec:
    load: Step = {"do": "load_backend"}
    if backend == "libnccl" and interpreter.libnccl:
        load["library"] = interpreter.libnccl.path
    steps = [load]
    if backend == "pynccl":
        steps.append({"do": "import_module", "module": "vllm.distributed.device_communicators.pynccl"})
    processes: list[Spec] = [{"name": rank.name, "rank": rank.rank, "env": {}} for rank in ranks]
    return {
        "backend": backend,
        "groups": {GROUP: {"api": "stateless", "host": LOOPBACK, "members": [rank.name for rank in ranks]}},
        "sides": {"trainer": {"steps": steps, "processes": processes}},
        "tensors": [{"name": operation} for operation in OPERATIONS],
    }


def _summary(progress: Progress) -> str:
    operations = [track.rank.tensor_index for track in progress.current()]
    return "connecting" if None in operations else OPERATIONS[min(index or 0 for index in operations)]


def measurements_of(progress: Progress, ranks: int) -> list[Measurement]:
    measurements = []
    for index, operation in enumerate(OPERATIONS):
        slowest = max((event for event in progress.measured if event.tensor == index), key=lambda each: each.seconds)
        bus = bus_gb_per_s(operation, slowest.size, slowest.seconds, ranks)
        measurements.append(
            Measurement(operation=operation, bytes=slowest.size, seconds=slowest.seconds, bus_gb_per_s=bus)
        )
    return measurements
