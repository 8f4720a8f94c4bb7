"""What `doctor` and the search for a fix need to know of a probe."""

from collections.abc import Callable
from dataclasses import dataclass

from ncclcheck.model.facts import Facts
from ncclcheck.model.options import OnProgress, Options
from ncclcheck.model.report import Check


@dataclass(frozen=True)
class Outcome:
    check: Check
    facts: Facts
    """The machine's facts, with this probe's part and its logs."""
    gb_per_s: float | None = None


@dataclass(frozen=True)
class Probe:
    name: str
    """The name of its check, and its value for --only and --skip."""
    run: Callable[[Options, Facts, OnProgress], Outcome]
    """Given the facts so far. It returns a skipped check where it has nothing to try."""
    heeds_settings: bool = False
    """Whether an environment variable could change its result, so that searching for one is worthwhile."""
    uses_collectives: bool = True
    """If not, NCCL's and Gloo's settings are not tried on it."""
