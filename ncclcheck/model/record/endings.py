"""How recorded processes failed."""

from msgspec import field

from ncclcheck.model.logs.events import Frame
from ncclcheck.model.record.event import RecordedEvent


class UncaughtException(RecordedEvent, kw_only=True, tag="exception"):
    type: str
    """As Python prints it: "ValueError", "torch.distributed.DistStoreError"."""
    message: str = ""
    frames: list[Frame] = field(default_factory=list)
    """Outermost first."""
    thread: str | None = None
    """The name of the thread that it ended. None if it ended the process."""
    causes: list[str] = field(default_factory=list)
    """The type and message of each exception that led to it, nearest first."""
    after_stop: bool = False
    """It was raised when the job had been told to stop, and so is not why the job hung or failed."""


class ConnectFailed(RecordedEvent, kw_only=True, tag="connect_failed"):
    """Of the tries of one address in a row, the first is recorded, and then one in every few seconds."""

    address: str
    port: int
    error: str
    count: int = 1
    """How many have failed in a row. 0 says that one has now succeeded."""
    tid: int | None = None
    """The kernel's number for the thread that tried."""


class ChildEnded(RecordedEvent, kw_only=True, tag="child_ended"):
    """A process learned that its child had failed. The time is when it looked."""

    pid: int
    status: int
    """Negative for a signal."""
