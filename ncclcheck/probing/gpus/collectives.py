"""The probe of collectives. All its ranks take the trainer's Python and settings; the rehearsal mixes the sides."""

from typing import cast

from msgspec.structs import replace

from ncclcheck.model.facts import Facts
from ncclcheck.model.options import OnProgress, Options
from ncclcheck.model.probes import COLLECTIVES_CHECK, Collectives
from ncclcheck.model.report import Check
from ncclcheck.model.sync import Backend
from ncclcheck.probing.gpus import common
from ncclcheck.probing.gpus.run_collectives import run_collectives
from ncclcheck.probing.patience import Patience
from ncclcheck.probing.probe import Outcome
from ncclcheck.rules.node.probes.collectives import first_to_fail
from ncclcheck.rules.node.probes.speed import collectives_verdict


def probe_collectives(options: Options, facts: Facts, on_progress: OnProgress) -> Outcome:
    facts = replace(facts, collectives=None)
    has_gpus = facts.node is not None and facts.node.has_nvidia_device
    on_cpu = options.backend == "gloo" or (options.backend == "auto" and not has_gpus)
    reason = common.why_no_python(facts) if on_cpu else common.why_skipped(options, facts, gpus_needed=2)
    if reason := reason or _lacks_library(options, facts, on_cpu):
        return common.skipped(COLLECTIVES_CHECK, reason, facts)

    collectives, outputs = run_collectives(
        "gloo" if on_cpu else _gpu_backend(options, facts),
        [] if on_cpu else common.gpus_to_probe(options, facts),
        facts.interpreters["trainer"],
        common.collectives_environment(options, facts),
        Patience.on(facts, options.timeout, options.hurried),
        on_progress,
    )
    logs = common.logs_of(COLLECTIVES_CHECK, outputs)
    collectives.transports = sorted({name for process in logs.processes for name in process.transports})
    facts = replace(facts, collectives=collectives, logs=logs)
    speed = collectives.measurements[0].bus_gb_per_s if collectives.measurements else None
    return Outcome(_check(facts, collectives), facts, speed)


def _lacks_library(options: Options, facts: Facts, on_cpu: bool) -> str | None:
    python = facts.interpreters["trainer"]
    if on_cpu:
        return None if "torch" in python.packages else f"{python.path} has no torch"
    if options.backend == "auto" and not python.torch_cuda and not python.libnccl:
        return f"{python.path} has neither a CUDA build of torch nor libnccl"
    return None


def _gpu_backend(options: Options, facts: Facts) -> Backend:
    if options.backend != "auto":
        return cast(Backend, options.backend)
    return "torch" if facts.interpreters["trainer"].torch_cuda else "libnccl"


def _check(facts: Facts, collectives: Collectives) -> Check:
    if collectives.outcome == "hung":
        return Check(COLLECTIVES_CHECK, "failed", f"nothing advanced for {collectives.quiet_seconds} s")
    if rank := first_to_fail(collectives):
        if rank.state == "dead":
            return Check(COLLECTIVES_CHECK, "crashed", f"rank {rank.rank} ended: {rank.signal or rank.exit_code}")
        return Check(COLLECTIVES_CHECK, "failed", f"stopped at the first error, on rank {rank.rank}")
    speeds = ", ".join(f"{each.operation} {each.bus_gb_per_s:.3g}" for each in collectives.measurements)
    if collectives.backend == "gloo":
        where = f"{len(collectives.ranks)} ranks on the CPU, no GPU path tested"
    else:
        where = f"{len(collectives.gpus)} GPUs via {', '.join(collectives.transports) or 'an unnamed transport'}"
    detail = f"{where}; verified; bus bandwidth: {speeds} GB/s"
    if collectives.gpus:
        detail += f"; {collectives_verdict(facts, collectives.gpus)}"
    return Check(COLLECTIVES_CHECK, "passed", detail)
