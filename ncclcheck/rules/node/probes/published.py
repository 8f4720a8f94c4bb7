"""The bus bandwidth that healthy nodes were measured at.

Each figure is the lowest of the published curves for its kind, in GB/s as nccl-tests defines them. The sources:

- github.com/ai-dynamo/aiconfigurator at 095f58a51, systems/data/*/comm/nccl: every kind, with NCCL 2.23 to 2.29.2.
- github.com/microsoft/superbenchmark, tests/data/nccl_allreduce.log and nccl_broadcast.log: 8 x A100.
- github.com/stas00/ml-engineering at 744d01e, network/README.md: 8 x H200 and 8 x B200, through torch.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ncclcheck.model.node import Gpu

SIZES = (16 << 20, 64 << 20, 256 << 20)
"""The time of a smaller message is mostly latency."""
BRIDGED_CARDS = r"(?i)\b(PCIe|NVL)\b"
"""They share a name with the boards that were measured, and can be far slower (NVIDIA/nccl issue 1161)."""

Curves = Mapping[int, tuple[float, float, float]]
"""By the number of GPUs, the figure at each of SIZES."""


@dataclass(frozen=True)
class Kind:
    models: tuple[str, ...]
    capability: tuple[int, int]
    nvlinks: int
    """Between each pair. The sources do not give the topology of those without."""
    all_reduce: Curves
    broadcast: Curves = field(default_factory=dict)

    def includes(self, gpu: Gpu) -> bool:
        if gpu.name is None:
            return bool(self.nvlinks) and gpu.capability == self.capability
        if self.nvlinks and re.search(BRIDGED_CARDS, gpu.name):
            return False
        return any(re.search(rf"\b{model}\b", gpu.name) for model in self.models)

    def gb_per_s(self, operation: str, gpus: int, size: int) -> float | None:
        """Between two published counts it is the lower of their figures. Beyond them nothing is known."""
        curves = self.all_reduce if operation == "all-reduce" else self.broadcast
        fewer, more = [count for count in curves if count <= gpus], [count for count in curves if count >= gpus]
        reached = sum(size >= each for each in SIZES)
        if not (fewer and more and reached):
            return None
        return min(curves[max(fewer)][reached - 1], curves[min(more)][reached - 1])


KINDS = (
    Kind(("A100",), (8, 0), 12, {2: (131, 171, 188), 4: (137, 185, 209), 8: (131, 197, 215)}, {8: (118, 179, 212)}),
    Kind(("H100", "H200"), (9, 0), 18, {2: (204, 264, 303), 4: (254, 305, 340), 8: (220, 347, 430)}),
    Kind(("B200", "B300", "GB200", "GB300"), (10, 0), 18, {2: (306, 431, 501), 4: (251, 532, 590), 8: (255, 401, 646)}),
    Kind(("L40S",), (8, 9), 0, {2: (19.7, 20, 20.1), 4: (5.1, 5.1, 5.1), 8: (1.5, 2.1, 1.5)}),
    Kind(("RTX PRO 6000",), (12, 0), 0, {2: (35.4, 36.5, 37.8), 4: (25, 25, 25.7), 8: (23.5, 23.8, 20.3)}),
)
SLOWEST_GB_PER_S = 1.5
"""Of any kind: eight L40S."""
