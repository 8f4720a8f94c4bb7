"""Whether each phase of a launch fits its GPUs, and whether the server's KV cache is large enough."""

from collections.abc import Iterator

from ncclcheck.model.facts import Facts
from ncclcheck.model.memory import Change, Memory, Phase, PhaseName, ServerMemory
from ncclcheck.model.report import Evidence, Finding, Fix
from ncclcheck.rules.base import rule
from ncclcheck.rules.memory.budget.wording import fix_for

ARITHMETIC = "ncclcheck's arithmetic, described in docs/memory.md"
SEEN = "predicted"
_SUBJECTS: dict[PhaseName, str] = {
    "serving": "The server",
    "training": "Training",
    "generating": "Generation beside the idle trainer",
    "sharing": "The server with the trainer beside it",
}


@rule("memory-does-not-fit", source=ARITHMETIC)
def memory_does_not_fit(facts: Facts) -> Iterator[Finding]:
    """A phase of the launch is predicted to need more memory than its GPUs have.

    It is an error only if even the low estimate is too much, with every unknown setting at its lightest and sequences
    far shorter than their limits. Otherwise it is a warning.
    """
    if memory := facts.memory:
        yield from (_overflow(phase, memory) for phase in _overflowing(memory) if phase.name != "sharing")


@rule("shared-gpus-overflow", source=ARITHMETIC)
def shared_gpus_overflow(facts: Facts) -> Iterator[Finding]:
    """The server and the trainer are on the same GPUs without being colocated, and together they need too much."""
    if memory := facts.memory:
        yield from (_overflow(phase, memory) for phase in _overflowing(memory) if phase.name == "sharing")


@rule("memory-tightest-phase", source=ARITHMETIC)
def memory_tightest_phase(facts: Facts) -> Iterator[Finding]:
    """A note on a colocated launch that fits: which phase has the least room, and what would give it more."""
    memory = facts.memory
    if memory is None or not memory.workload.colocated or any(phase.fit != "fits" for phase in memory.phases):
        return
    for phase in memory.phases:
        if phase.name == memory.tightest and len(memory.phases) > 1:
            yield Finding(
                severity="note",
                confidence="likely",
                title=f"{_SUBJECTS[phase.name]} is the tightest phase: {_need(phase)}",
                cause=f"{_largest(phase)} Every phase fits, so these settings alone would not explain an out-of-memory "
                "error. If one comes, these changes give the phase more room.",
                evidence=[_terms(phase)],
                fixes=[fix_for(change, memory.workload, _result(change)) for change in phase.changes],
            )


@rule("kv-cache-does-not-fit", source="vLLM vllm/v1/core/kv_cache_utils.py, vllm/v1/worker/gpu_worker.py")
def kv_cache_does_not_fit(facts: Facts) -> Iterator[Finding]:
    """The server's share of the GPU is predicted to leave too little KV cache for one sequence of max_model_len.

    vLLM then refuses to start. It is a warning if the shortfall is within the prediction's error.
    """
    memory = facts.memory
    server = memory.server if memory else None
    if memory is None or server is None or server.kv_cache_gib is None or server.fit == "fits":
        return
    if server.kv_cache_gib <= 0:
        title = f"The server's weights and overhead {'leave' if server.certain else 'may leave'} no KV cache"
    else:
        verb = "cannot" if server.certain else "may not"
        length = f" of {server.max_model_len:,} tokens (max_model_len)" if server.max_model_len else ""
        title = f"The server's KV cache {verb} hold one sequence{length}"
    fixes = [
        fix_for(change, memory.workload, f"the KV cache is then about {change.estimate_gib:.1f} GiB")
        for change in memory.server_changes
    ]
    size = server.tensor_parallel_that_fits
    if size and not any("tensor_parallel" in change.settings for change in memory.server_changes):
        fixes.append(Fix(f"Give the server {size} GPUs, with a tensor-parallel size of {size}.", "server"))
    yield Finding(
        severity="error" if server.certain else "warning",
        confidence="likely" if server.certain else "possible",
        title=title,
        cause=_cache_cause(server),
        evidence=[Evidence(SEEN, f"KV cache {server.kv_cache_gib:.1f} GiB, give or take {server.error_gib:.1f}")],
        fixes=fixes or [Fix("Use a smaller or a quantized model, or GPUs with more memory.", "server")],
    )


def _overflowing(memory: Memory) -> list[Phase]:
    """A server that is too large for its own share has a finding of its own."""
    starved = memory.server is not None and (memory.server.kv_cache_gib or 0) < 0
    told = ("serving", "generating") if starved else ()
    return [phase for phase in memory.phases if phase.fit in ("tight", "exceeds") and phase.name not in told]


def _overflow(phase: Phase, memory: Memory) -> Finding:
    verb = "does not fit" if phase.certain else "may not fit"
    return Finding(
        severity="error" if phase.certain else "warning",
        confidence="likely" if phase.certain else "possible",
        title=f"{_SUBJECTS[phase.name]} {verb}: {_need(phase)}",
        cause=" ".join(filter(None, [_largest(phase), _doubt(phase, memory), _more_gpus(phase, memory)])),
        evidence=[_terms(phase)],
        fixes=_phase_fixes(phase, memory),
    )


def _cache_cause(server: ServerMemory) -> str:
    cause = (
        f"At a utilization of {server.utilization:g} the server may use {server.budget_gib:.1f} GiB of each GPU. "
        f"Its weights take {server.weights_gib:.1f}, and the cache is what remains after them and its overhead."
    )
    if server.sequence_gib:
        cause += f" The longest sequence needs {server.sequence_gib:.1f} GiB, and the server does not start with less."
    return cause


def _need(phase: Phase) -> str:
    return f"{phase.low_gib:.1f} to {phase.high_gib:.1f} GiB of {phase.capacity_gib:.1f} per GPU"


def _terms(phase: Phase) -> Evidence:
    largest = sorted(phase.terms, key=lambda term: -term.gib)[:5]
    return Evidence(SEEN, ", ".join(f"{term.name} {term.gib:.1f}" for term in largest) + " GiB")


def _largest(phase: Phase) -> str:
    term = max(phase.terms, key=lambda term: term.gib)
    return f"The largest term is the {term.name}, at {term.gib:.1f} GiB."


def _doubt(phase: Phase, memory: Memory) -> str:
    if phase.name == "generating":
        cause = "The server takes its share of the whole GPU, and the optimizer's state appears only at the first step."
        if phase.fit == "exceeds" and not phase.certain and memory.workload.vllm_version is None:
            cause += " vLLM 0.8 takes less, since it counts the trainer's weights as its own."
        return cause
    if phase.fit == "tight":
        return "The capacity lies inside the range, so the arithmetic cannot decide."
    return "" if phase.certain else "It could fit if the sequences stay short, or the assumed settings are wrong."


def _more_gpus(phase: Phase, memory: Memory) -> str:
    trainer = memory.workload.trainer
    if trainer is None or phase.floor_gib is None:
        return ""
    unsharded = trainer.sharding == "ddp"
    if phase.gpus_that_fit and unsharded:
        return "More GPUs would help only with sharding: without it, each holds all of this."
    if phase.gpus_that_fit:
        return f"It would fit unchanged with {phase.gpus_that_fit} training GPUs."
    verdict = "would not help" if phase.floor_gib > (phase.capacity_gib or 0) else "would still leave it in doubt"
    condition = "even with sharding" if unsharded else "however many there are"
    return f"More GPUs {verdict}: about {phase.floor_gib:.0f} GiB stay on each, {condition}."


def _phase_fixes(phase: Phase, memory: Memory) -> list[Fix]:
    fixes = [fix_for(change, memory.workload, _result(change)) for change in phase.changes]
    if phase.name == "sharing":
        return [Fix("Give the server and the trainer different GPUs, with CUDA_VISIBLE_DEVICES.", "both"), *fixes]
    trainer = memory.workload.trainer
    if phase.gpus_that_fit and trainer:
        sharding = ", with ZeRO-3 or FSDP" if trainer.sharding == "ddp" else ""
        fixes.append(Fix(f"Train on {phase.gpus_that_fit} GPUs{sharding}.", "trainer"))
    text = "Use a smaller model, or GPUs with more memory: no change that was tried makes it fit."
    return fixes or [Fix(text, "server" if phase.name == "serving" else "trainer")]


def _result(change: Change) -> str:
    return f"about {change.estimate_gib:.1f} GiB" + (", which is still close" if change.fit == "tight" else "")
