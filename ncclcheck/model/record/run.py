"""One `ncclcheck run`: what it started, and how that ended. Times are seconds since 1970, by its host's clock."""

from msgspec import Struct

from ncclcheck.model.node import Node

RECORD_FORMAT = 1
HANG_AFTER_SECONDS = 300.0
ENDING_SECONDS = 120.0
"""Launchers give their ranks 30 s to end. A job that runs on for longer has got over its failure or its signal."""


class RecordedRun(Struct, kw_only=True):
    format: int = RECORD_FORMAT
    version: str = ""
    """Of the ncclcheck that recorded it."""
    name: str = ""
    """Of its folder."""
    host: str
    command: str = ""
    """The program and its script."""
    commands: list[list[str]] = []
    """The command and the Python programs that it started, with only those values that may be shared."""
    pid: int | None = None
    """Of the command. None if it could not be started."""
    flags: dict[str, str] = {}
    """The few of its switches that the table of known defects asks about."""
    slurm_step: str | None = None
    started: float
    hang_after: float = HANG_AFTER_SECONDS
    check_weights: bool = False
    variables: dict[str, str] = {}
    """The logging variables that were set for the job."""
    ended: float | None = None
    """None while the command runs, or if ncclcheck was killed. What it started in the background may run on."""
    status: int | None = None
    """The command's exit status, negative for a signal."""
    signals: list[str] = []
    """Those that reached ncclcheck, and so the command, from outside: "SIGINT" for Ctrl-C, "SIGTERM" from Slurm."""
    killed_for_hang: bool = False
    stopped: float | None = None
    """When it was told to stop, by a signal from outside or by --kill-on-hang."""
    node: Node | None = None
    gaps: list[str] = []
    """Sentences that say what could not be recorded."""

    def was_stopping(self, time: float) -> bool:
        return self.stopped is not None and 0 <= time - self.stopped < ENDING_SECONDS
