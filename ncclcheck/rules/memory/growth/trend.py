"""The shape of a series of memory readings: a plateau, steady growth or growth in steps."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mean, median
from typing import Literal

FEWEST_SAMPLES = 8
LEAST_GROWTH = 128 << 20
LONGEST_STEP = 3
"""Samples. A step is often a few allocations in a row."""
SHARE_IN_STEPS = 0.7


@dataclass(frozen=True)
class Step:
    seconds: float
    size: float


@dataclass(frozen=True)
class Trend:
    pattern: Literal["too-short", "plateau", "steady", "steps"]
    growth: float = 0.0
    rate: float | None = None
    """Bytes a second. One step alone gives none."""
    steps: list[Step] = field(default_factory=list)

    @property
    def step_size(self) -> float:
        return median(step.size for step in self.steps)


def classify(seconds: Sequence[float], values: Sequence[float]) -> Trend:
    if len(values) < FEWEST_SAMPLES or seconds[-1] <= seconds[0]:
        return Trend("too-short")
    noise = _noise(values)
    least = max(LEAST_GROWTH, 4 * noise)
    level = _envelope(values)
    growth = level[-1] - level[0]
    if growth < least or _comes_back(values, least):
        return Trend("plateau")

    steps = _steps(seconds, level, max(least, growth / len(values)))
    if sum(step.size for step in steps) >= SHARE_IN_STEPS * growth:
        gaps = [later.seconds - earlier.seconds for earlier, later in itertools.pairwise(steps)]
        if seconds[-1] - steps[-1].seconds > max([(seconds[-1] - seconds[0]) / 2, *(2 * gap for gap in gaps)]):
            return Trend("plateau", growth, steps=steps)
        return Trend("steps", growth, sum(step.size for step in steps[1:]) / sum(gaps) if gaps else None, steps)

    # A warm-up may have come first, so the end decides.
    sixth = max(2, len(values) // 6)
    before, last = slice(-3 * sixth, -2 * sixth), slice(-sixth, None)
    rise = mean(level[last]) - mean(level[before])
    if rise < max(LEAST_GROWTH / 4, 3 * noise) or level[-1] - level[-2 * sixth] < rise / 4:
        return Trend("plateau", growth)
    return Trend("steady", growth, rise / (mean(seconds[last]) - mean(seconds[before])))


def _noise(values: Sequence[float]) -> float:
    """How much a reading usually differs from the next, apart from a steady slope."""
    changes = [later - earlier for earlier, later in itertools.pairwise(values)]
    slope = median(changes)
    return median(abs(change - slope) for change in changes)


def _envelope(values: Sequence[float]) -> list[float]:
    """The peak so far, or what is never given back: whichever rises less, as the window may cut a cycle in two."""
    ceiling = list(itertools.accumulate(values, max))
    floor = list(itertools.accumulate(reversed(values), min))[::-1]
    return min(ceiling, floor, key=lambda level: level[-1] - level[0])


def _comes_back(values: Sequence[float], least: float) -> bool:
    """Memory that is taken and freed in cycles grows only if both its peaks and its troughs do."""
    deepest_fall = max(peak - value for peak, value in zip(itertools.accumulate(values, max), values, strict=True))
    first, last = values[: len(values) // 3], values[-(len(values) // 3) :]
    return deepest_fall > least and min(max(last) - max(first), min(last) - min(first)) < least


def _steps(seconds: Sequence[float], level: Sequence[float], least: float) -> list[Step]:
    steps = []
    for is_jump, run in itertools.groupby(range(1, len(level)), lambda index: level[index] - level[index - 1] >= least):
        indices = list(run)
        if is_jump and len(indices) <= LONGEST_STEP:
            steps.append(Step(seconds[indices[0]], level[indices[-1]] - level[indices[0] - 1]))
    # Steady growth with a little jitter makes many small jumps, with no rest between them.
    return steps if len(steps) <= len(level) / 4 else []
