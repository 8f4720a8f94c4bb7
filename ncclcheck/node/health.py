"""What NVML's samples of clocks and link counters, and its fabric mask, say of a GPU. The numbers are nvml.h's."""

from collections import Counter
from itertools import pairwise

import msgspec

from ncclcheck.model.node import Gpu, Slowdown
from ncclcheck.system.query import Answer

GPU_IDLE, SOFTWARE_THERMAL = 0x1, 0x20
SLOWDOWNS: dict[int, Slowdown] = {
    0x8: "hardware",
    SOFTWARE_THERMAL: "software-thermal",
    0x40: "hardware-thermal",
    0x80: "power-brake",
}
FABRIC_FLAGS = {
    0: "its bandwidth is degraded",
    2: "a route is being recovered",
    4: "a route is unhealthy",
    6: "it is recovering from an access timeout",
}
"""By their shift in the health mask. Each has two bits, which are 1 for true and 2 for false."""
MISCONFIGURATION_SHIFT, FIRST_MISCONFIGURATION = 8, 2
FABRIC_SUMMARIES = {2: "its summary is unhealthy", 3: "its capacity is limited"}


class Sample(msgspec.Struct):
    index: int
    clock: float
    clock_events: int | None
    nvlink_errors: dict[str, int]


def add_health(gpus: list[Gpu], nvml: Answer, seconds_since: float = 0.0) -> None:
    """Add to what the GPUs hold from an earlier reading, if one was taken `seconds_since` ago."""
    samples = msgspec.convert(nvml.all("sample"), list[Sample])
    fabrics = {fabric["index"]: fabric for fabric in nvml.all("fabric_health")}
    for gpu in gpus:
        if own := [sample for sample in samples if sample.index == gpu.index]:
            _add_slowdowns(gpu, [sample.clock_events for sample in own if sample.clock_events is not None])
            _add_nvlink_errors(gpu, own, seconds_since)
        if fabric := fabrics.get(gpu.index):
            gpu.fabric_faults = _fabric_faults(fabric["mask"], fabric["summary"])


def _add_slowdowns(gpu: Gpu, masks: list[int]) -> None:
    """A reason counts if it lasts: a change of power state also shows as a hardware slowdown, for a moment."""
    # The clocks of an idle GPU are at their lowest anyway, whatever the driver's thermal policy says.
    masks = [mask & ~SOFTWARE_THERMAL if mask & GPU_IDLE else mask for mask in masks]
    lasting = {name for first, second in pairwise(masks) for bit, name in SLOWDOWNS.items() if first & second & bit}
    if masks:
        gpu.slowdowns = sorted({*lasting, *(gpu.slowdowns or ())})


def _add_nvlink_errors(gpu: Gpu, samples: list[Sample], seconds_since: float) -> None:
    before, now = gpu.nvlink_errors or samples[0].nvlink_errors, samples[-1].nvlink_errors
    grown = Counter({kind: number - before.get(kind, number) for kind, number in now.items()})
    gpu.nvlink_errors = now or gpu.nvlink_errors
    gpu.new_nvlink_errors = dict(Counter(gpu.new_nvlink_errors) + (+grown))
    gpu.watched_seconds = round(gpu.watched_seconds + seconds_since + samples[-1].clock - samples[0].clock, 2)


def _fabric_faults(mask: int, summary: int) -> list[str]:
    faults = [text for shift, text in FABRIC_FLAGS.items() if mask >> shift & 0x3 == 1]
    if mask >> MISCONFIGURATION_SHIFT & 0xF >= FIRST_MISCONFIGURATION:
        faults.append("it is configured incorrectly")
    return faults or ([FABRIC_SUMMARIES[summary]] if summary in FABRIC_SUMMARIES else [])
