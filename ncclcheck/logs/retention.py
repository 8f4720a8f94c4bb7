"""Decides which events are kept, so that memory is bounded and yet no kind and no process is crowded out."""

import sys
from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ncclcheck.logs import limits
from ncclcheck.logs.line import Line, Work
from ncclcheck.model.logs import Event

E = TypeVar("E", bound=Event)

_EVENT_OVERHEAD = 900
"""The bytes of an event's own objects and of its entries in the tables here."""


@dataclass
class Budget:
    """Shared by the retention of every type of event."""

    spent: int = 0
    omitted: Counter[str] = field(default_factory=Counter)


@dataclass(slots=True)
class _Shelf(Generic[E]):
    """One process's events of one kind."""

    events: dict[Hashable, tuple[E, Work]]
    last: Hashable | None = None
    """Once the shelf is full, the one entry that each newer event replaces."""


def follow(event: Event, line: Line) -> None:
    """Have the writer's next lines added to the event's `after`."""
    line.writer.followed.append(event)


class Retention(Generic[E]):
    def __init__(self, budget: Budget, name: str | None) -> None:
        """`name` is what omissions are counted under. Without it the kinds are a fixed set, each counted apart."""
        self._budget = budget
        self._name = name
        self._processes: Counter[str] = Counter()
        self._kept: Counter[str] = Counter()
        self._shelves: dict[tuple[str, str | None], _Shelf[E]] = {}
        self._sequence: deque[tuple[Hashable, E]] = deque(maxlen=limits.EVENTS_IN_ORDER)

    def wants_after(self, kind: str) -> bool:
        has_room = self._budget.spent < limits.EVENT_BYTES // 4
        return self._kept[self._allowance(kind)] < (limits.FOLLOWED_PER_KIND if has_room else limits.ALWAYS_PER_KIND)

    def keep(self, kind: str, identity: Hashable, event: E, work: Work, size: int = 0, about: str = "") -> E:
        """Returns the event that stands for this one from now on: itself, or an earlier one that takes over its count.

        `size` is what it holds besides its line. `about` names the process whose allowance it uses, if not its writer.
        """
        process = about or event.process
        kind = self._allowance(kind)
        shelf = self._shelves.get((kind, process))
        if shelf is not None and identity in shelf.events:
            earlier = shelf.events[identity][0]
            earlier.count, event.count = earlier.count + event.count, 0
            earlier.work_after = event.work_after
            shelf.events[identity] = earlier, work
            return earlier
        is_assured = self._kept[kind] < limits.ALWAYS_PER_KIND
        spent = self._budget.spent
        if shelf is None:
            if not is_assured and (spent >= limits.EVENT_BYTES or self._processes[kind] >= limits.PROCESSES_PER_KIND):
                self._budget.omitted[self._name or kind] += event.count
                return event
            shelf = self._shelves[kind, process] = _Shelf({})
            self._processes[kind] += 1
        elif shelf.last is not None or not (is_assured or spent < limits.EVENT_BYTES // 2):
            self._replace_last(shelf, kind, identity, event, work)
            return event
        elif not is_assured and (len(shelf.events) >= limits.EVENTS_PER_PROCESS or spent >= limits.EVENT_BYTES // 4):
            shelf.last = identity
        shelf.events[identity] = event, work
        self._budget.spent += _EVENT_OVERHEAD + size + sys.getsizeof(event.place.text)
        if self.wants_after(kind):
            self._budget.spent += limits.AFTER_LINES * limits.SHORT_QUOTE_CHARS // 2
        self._kept[kind] += 1
        return event

    def keep_in_order(self, identity: Hashable, event: E) -> None:
        """The newest of a run of repeats stands for it. No work is counted after it."""
        if self._sequence and self._sequence[-1][0] == identity:
            event.count += self._sequence.pop()[1].count
        self._sequence.append((identity, event))

    def _allowance(self, kind: str) -> str:
        """Where the log chooses the kinds, those past the limit share one allowance."""
        is_extra = self._name and kind not in self._kept and len(self._kept) >= limits.KINDS
        return "" if is_extra else kind

    def _replace_last(self, shelf: _Shelf[E], kind: str, identity: Hashable, event: E, work: Work) -> None:
        if shelf.last is None:
            self._budget.omitted[self._name or kind] += event.count
            return
        self._budget.omitted[self._name or kind] += shelf.events.pop(shelf.last)[0].count
        shelf.events[identity] = event, work
        shelf.last = identity

    def end_source(self) -> list[E]:
        kept = [each for shelf in self._shelves.values() for each in shelf.events.values()]
        kept += [(event, Work()) for _, event in self._sequence]
        for event, work in kept:
            event.work_after = min(max(0, work.done - event.work_after), limits.WORK_COUNTED)
        self._shelves.clear()
        self._sequence.clear()
        return sorted((event for event, _ in kept), key=lambda event: event.place.line)
