"""GPUs that run slowly to protect themselves."""

from collections.abc import Iterator

from ncclcheck.model.facts import Facts
from ncclcheck.model.node import Slowdown
from ncclcheck.model.report import Finding, Fix
from ncclcheck.rules.base import rule
from ncclcheck.rules.node.machine.common import avoid, name_gpus, on_host, our_gpus, reading, surveyed

REASONS: dict[Slowdown, str] = {
    "hardware": "hardware slowdown",
    "hardware-thermal": "hardware slowdown for heat",
    "power-brake": "the power supply's brake",
    "software-thermal": "the driver's slowdown for heat",
}


@rule("clocks-slowed", source="nvml.h (nvmlDeviceGetCurrentClocksEventReasons)")
def clocks_slowed(facts: Facts) -> Iterator[Finding]:
    """Heat or the power supply holds a GPU's clocks down.

    A hardware slowdown halves them or worse, and is a warning. The driver's own, milder slowdown for heat is a note.
    Either must show in two readings in a row. Idle clocks, the power cap and slowdowns in the past are normal.
    """
    node = surveyed(facts)
    slowed = [gpu for gpu in our_gpus(node) if gpu.slowdowns]
    if not node or not slowed:
        return
    halved = [gpu for gpu in slowed if gpu.slowdowns != ["software-thermal"]]
    gpus = halved or slowed
    yield Finding(
        severity="warning" if halved else "note",
        confidence="proven",
        title=f"The clocks of {name_gpus(gpus)} are held {'at half speed or less' if halved else 'down by heat'}",
        cause="Every collective waits for the slowest GPU, so one such GPU slows the whole job.",
        evidence=[reading(gpu, ", ".join(REASONS[reason] for reason in gpu.slowdowns or ())) for gpu in gpus],
        fixes=[
            *(avoid(node, gpus) if halved else ()),
            on_host(node, "check the cooling and the power supply"),
            Fix("See whether it lasts.", "container", command="nvidia-smi -q -d PERFORMANCE,TEMPERATURE"),
        ],
        check="gpus",
    )
