"""One cleaned line and its writer, as the readers of events receive them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from ncclcheck.logs import limits
from ncclcheck.model.layout import Side
from ncclcheck.model.logs import Event, Level, LoggedProcess, Place, Source

LEVELS: dict[str | None, Level] = {
    **dict.fromkeys(("TRACE", "DEBUG", "D", "V"), "debug"),
    **dict.fromkeys(("INFO", "NOTICE", "SUCCESS", "I"), "info"),
    **dict.fromkeys(("WARNING", "WARN", "W"), "warning"),
    **dict.fromkeys(("ERROR", "CRITICAL", "FATAL", "E", "F", "C"), "error"),
}

Identity = tuple[str | None, ...] | None
"""What a line says of its writer."""


class Piece(Struct, gc=False):
    """A message with its prefixes taken off, still indented."""

    number: int
    text: str
    fields: dict[str, str]
    """What the prefixes said: pid, label, host, rank, task, box, level, origin, time and repeats.

    "padded" marks a level as rich writes it, and "glued" a message that did not start its line.
    """
    progress: bool = False
    counts: Sequence[str] = ()
    """If it stands for a run of redraws of a progress bar, how far each had got."""
    copies: int = 1


@dataclass(slots=True)
class Work:
    """A running count of a process's signs of work."""

    done: int = 0
    counts_until: int = 0
    """Up to here, each one adds to the work after some event."""


@dataclass(slots=True, eq=False)
class Writer:
    """A process, with what is remembered about it while its source is read."""

    process: LoggedProcess
    anonymous: bool = False
    identity: Identity = None
    """What its first line said of it."""
    work: Work = field(default_factory=Work)
    followed: list[Event] = field(default_factory=list)
    """Its events that are still collecting the lines after them."""
    previous: "Line | None" = None
    last_number: int = 0
    last_text: str = ""
    bar: str = ""
    suggests: set[Side] = field(default_factory=set)


class Line(Struct):
    source: Source
    number: int
    text: str
    indent: int
    writer: Writer
    fields: dict[str, str]
    thread: str | None = None
    """Set if the line has NCCL's head."""
    copies: int = 1
    """In a skimmed log, it also stands for the copies of it that were passed over."""

    @property
    def process(self) -> LoggedProcess:
        return self.writer.process

    @property
    def level(self) -> Level | None:
        return LEVELS.get(self.fields.get("level"))

    def place(self, most: int = limits.QUOTE_CHARS) -> Place:
        return Place(self.source.name, self.number, self.text[:most])

    def event(self) -> dict[str, Any]:
        """The fields that every event has. `work_after` holds the count so far until `Retention` settles it."""
        self.writer.work.counts_until = self.writer.work.done + limits.WORK_COUNTED
        return {
            "place": self.place(),
            "process": self.writer.process.key,
            "count": self.copies * (1 + int(self.fields.get("repeats", 0))),
            "level": self.level,
            "origin": self.fields.get("origin"),
            "time": self.fields.get("time"),
            "work_after": self.writer.work.done,
        }
