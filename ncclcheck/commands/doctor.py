"""`ncclcheck doctor`: read the node, probe it, and search for a fix where a probe fails."""

from collections.abc import Sequence

from ncclcheck.model.options import OnProgress, Options, no_progress
from ncclcheck.model.report import Report
from ncclcheck.probing.checkup import checkup


def doctor(
    options: Options,
    on_progress: OnProgress = no_progress,
    *,
    quick: bool = False,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    expect_gpus: int | None = None,
) -> Report:
    return checkup(options, on_progress, quick=quick, only=only, skip=skip, expect_gpus=expect_gpus)
