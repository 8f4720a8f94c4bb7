"""What the findings about PyTorch's out-of-memory message have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Confidence, Finding, Fix, quote
from ncclcheck.rules.base import Depth, Rule
from ncclcheck.rules.log_helpers.terms import Terms, terms_for
from ncclcheck.rules.memory.oom.diagnosis import SIGNATURES, Diagnosis, Kind, diagnose, much_unused
from ncclcheck.rules.memory.oom.report import GIB, Report, arithmetic

SOURCE = "PyTorch c10/cuda/CUDACachingAllocator.cpp (the message of DeviceCachingAllocator::malloc)"
LOAD_ON_CPU = 'Load checkpoints with torch.load(..., map_location="cpu"), or with the rank\'s own device.'
COMPACT = Fix(
    "Turn on expandable segments for the trainer's processes only.",
    "trainer",
    env={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    cost="if a colocated engine inherits it, it can break sleep mode, CUDA IPC and custom allreduce",
)


@dataclass(frozen=True)
class Advice:
    confidence: Confidence
    title: str
    why: str
    fixes: list[Fix]


Adviser = Callable[[Diagnosis, Terms], Advice]


def oom_rule(
    id: str, kind: Kind, *, example: str, near_miss: str, depth: Depth = Depth.CAUSE
) -> Callable[[Adviser], Rule]:
    """Make the rule for one kind of diagnosis, from a function that words it."""

    def declare(advise: Adviser) -> Rule:
        def judge(facts: Facts) -> Iterator[Finding]:
            found = diagnose(facts)
            if not facts.logs or not found or found.kind != kind:
                return
            advice = advise(found, terms_for(facts))
            cause, fixes = f"{arithmetic(found.report)} {advice.why}", advice.fixes
            if _too_little_unused(found.report):
                cause += " PyTorch's hint about fragmentation does not apply."
            elif kind != "fragments" and much_unused(found.report):
                fixes = [*fixes[:2], COMPACT]
            yield Finding(
                severity="error",
                confidence=advice.confidence,
                title=advice.title,
                cause=cause,
                ranks=facts.logs.ranks(found.hits),
                evidence=[quote(found.hit.place)],
                fixes=fixes,
            )

        judge.__doc__ = advise.__doc__
        return Rule(id, judge, SOURCE, depth, SIGNATURES, ("cuda-allocation-failed",), example, near_miss)

    return declare


def _too_little_unused(report: Report) -> bool:
    if report.unused is None:
        return False
    return report.unused < GIB or (report.free is not None and report.unused + report.free < report.asked)


def smaller_batch(terms: Terms) -> Fix:
    return Fix(
        f"Lower {terms.micro_batch} and raise gradient accumulation to match, or cap the sequence length.",
        "trainer",
        cost="slower steps",
    )


def checkpointing(terms: Terms) -> Fix:
    return Fix(f"Recompute activations: turn on {terms.checkpointing}.", "trainer", cost="about a third more compute")


def sharding(terms: Terms) -> Fix:
    return Fix(
        f"Shard the model over more GPUs (FSDP or ZeRO-3), use {terms.offload}, or train a LoRA adapter.",
        "trainer",
        cost="more communication",
    )


def message(asked: str, *, allocated: float, unused: float = 0.2, others: tuple[float, ...] = (), at: str = "") -> str:
    """An example of the message on an 80 GiB GPU, with sizes in GiB, raised at a frame written as "file:function"."""
    own = allocated + unused + 0.5
    listed = "".join(f"Process {700 + n} has {held:.2f} GiB memory in use. " for n, held in enumerate(others))
    file, _, function = at.partition(":")
    traceback = f'Traceback (most recent call last):\n  File "/venv/{file}", line 90, in {function}\n' if at else ""
    return (
        f"{traceback}torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {asked}. GPU 0 has a total "
        f"capacity of 80.00 GiB of which {80 - own - sum(others):.2f} GiB is free. {listed}Including non-PyTorch "
        f"memory, this process has {own:.2f} GiB memory in use. Of the allocated memory {allocated:.2f} GiB is "
        f"allocated by PyTorch, and {unused:.2f} GiB is reserved by PyTorch but unallocated.\n"
    )


FULL = message("600.00 MiB", allocated=79)
