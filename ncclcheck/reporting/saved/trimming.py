"""Keeps the logs in a report small, however large the run was, yet enough to give the same answer when judged again."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, TypeVar

from msgspec.structs import replace

from ncclcheck.model.logs import (
    Communicator,
    Event,
    FlightGroup,
    LoggedException,
    LoggedProcess,
    Logs,
    Observed,
    Source,
)
from ncclcheck.model.report import Finding, quoted_lines

EVENTS_PER_KIND = 32
EVENTS_PER_LIST = 512
PROCESSES = 256
MEMBERS = 1024
OBSERVATIONS = 256

E = TypeVar("E", bound=Event)
G = TypeVar("G", Communicator, FlightGroup)
_Choice = Literal["whole", "brief"] | None


def trimmed(logs: Logs, findings: Sequence[Finding], judge: Callable[[Logs], list[Finding]]) -> Logs:
    """A sample, a line of every rank, or everything: the first of these that `judge` gives the same answer for."""
    for every_rank in (False, True):
        kept = _Trimmer(logs, findings, every_rank).trim()
        if kept == logs or _answer(judge(kept)) == _answer(findings):
            return kept
    return logs


def _answer(findings: Sequence[Finding]) -> list[object]:
    return [(first.id, first.severity, first.confidence, first.ranks) for first in findings[:1]]


class _Trimmer:
    """Keeps the first events of each kind, and all that the findings quote. The rest are counted in `omitted`.

    With `every_rank` it also keeps, in brief, each rank's part in what the first finding quotes. That a rank is missing
    from a timeout, or behind in a group, shows only beside all the others.
    """

    def __init__(self, logs: Logs, findings: Sequence[Finding], every_rank: bool) -> None:
        self._logs = logs
        self._every_rank = every_rank
        self._quoted = quoted_lines(findings)
        self._decisive = quoted_lines(findings[:1]) if every_rank else set()
        self._omitted = Counter(logs.omitted)

    def trim(self) -> Logs:
        logs = self._logs
        hits = self._events(logs.hits, lambda hit: hit.signature)
        small = replace(
            logs,
            hits=hits,
            warnings=self._events(logs.warnings, lambda warning: f"{warning.file}:{warning.line}", "warnings"),
            exceptions=self._exceptions({hit.exception for hit in hits}),
            exits=self._events(logs.exits, lambda end: f"{end.kind} {end.signal or end.code}", "exits"),
            stacks=self._events(logs.stacks, lambda dump: dump.subject, "stacks"),
            communicators=self._communicators(),
            flight_groups=self._flight_groups(),
            versions=self._sightings(logs.versions),
            settings=self._sightings(logs.settings),
            gpus=self._sightings(logs.gpus),
            networks=self._sightings(logs.networks),
        )
        small.processes = self._processes(small)
        small.sources = self._sources(small.processes)
        small.omitted = dict(+self._omitted)
        return small

    def _events(self, events: list[E], kind_of: Callable[[E], str], name: str | None = None) -> list[E]:
        """`name` is what omissions are counted under, if not their kind."""
        kept = []
        for event, choice in self._choose(events, kind_of):
            if choice is None:
                self._omitted[name or kind_of(event)] += event.count
            else:
                kept.append(event if choice == "whole" else replace(event, after=[]))
        return kept

    def _choose(self, events: list[E], kind_of: Callable[[E], str]) -> Iterator[tuple[E, _Choice]]:
        decisive = {kind_of(event) for event in events if event.place.key in self._decisive}
        whole: Counter[str] = Counter()
        room = EVENTS_PER_LIST
        heard: set[tuple[str, str | None]] = set()
        for event in events:
            kind = kind_of(event)
            if (room > 0 and whole[kind] < EVENTS_PER_KIND) or event.place.key in self._quoted:
                whole[kind] += 1
                room -= 1
                yield event, "whole"
            elif kind in decisive and (kind, event.process) not in heard:
                yield event, "brief"
            else:
                yield event, None
            heard.add((kind, event.process))

    def _exceptions(self, with_hits: set[int | None]) -> list[LoggedException]:
        """Also those that a kept hit stands in, and their causes: without them a harmless one looks like a failure."""
        choices = list(self._choose(self._logs.exceptions, lambda exception: exception.type))
        whole = self._with_causes(each for each, choice in choices if choice == "whole")
        brief = self._with_causes(each for each, choice in choices if choice == "brief" or each.id in with_hits)
        kept = []
        for exception in self._logs.exceptions:
            if exception.id in whole:
                kept.append(exception)
            elif exception.id in brief:
                kept.append(replace(exception, after=[], frames=exception.frames[-1:]))
            else:
                self._omitted["exceptions"] += exception.count
        return kept

    def _with_causes(self, exceptions: Iterable[LoggedException]) -> set[int]:
        ids: set[int] = set()
        link: LoggedException | None
        for link in exceptions:
            while link is not None and link.id not in ids:
                ids.add(link.id)
                link = self._logs.cause_of(link)
        return ids

    def _communicators(self) -> list[Communicator]:
        def is_decisive(group: Communicator) -> bool:
            places = [place for member in group.members for place in (member.place, *member.transports.values())]
            places += [member.last_collective.place for member in group.members if member.last_collective]
            return any(place.key in self._decisive for place in places)

        return self._whole_groups(self._logs.communicators, lambda group: len(group.members), is_decisive, "members")

    def _flight_groups(self) -> list[FlightGroup]:
        groups = self._logs.flight_groups
        if self._every_rank:
            return [_without_detail(group) for group in groups]
        by_interest = sorted(groups, key=_in_step)
        return self._whole_groups(by_interest, lambda group: len(group.progress), lambda group: False, "recorded")

    def _whole_groups(
        self, groups: list[G], size_of: Callable[[G], int], is_decisive: Callable[[G], bool], name: str
    ) -> list[G]:
        """Part of a group would look like one whose other ranks never came."""
        kept, room = [], MEMBERS
        for group in groups:
            if is_decisive(group):
                kept.append(group)
            elif size_of(group) <= room:
                kept.append(group)
                room -= size_of(group)
            else:
                self._omitted[name] += size_of(group)
        return kept

    def _sightings(self, sightings: list[Observed]) -> list[Observed]:
        most = None if self._every_rank else PROCESSES
        return [replace(seen, processes=seen.processes[:most]) for seen in sightings[:OBSERVATIONS]]

    def _processes(self, small: Logs) -> list[LoggedProcess]:
        """The first ones, and those that what is kept refers to."""
        everyone = self._logs.processes
        events = (*small.hits, *small.warnings, *small.exceptions, *small.exits, *small.stacks)
        keys = {event.process for event in events}
        keys |= {member.process for group in small.communicators for member in group.members}
        if self._every_rank:
            shown = {(each.side, each.rank) for each in everyone if each.key in keys}
            keys |= {each.key for each in everyone if (each.side, each.rank) not in shown}
        later = [replace(each, last_line=None) for each in everyone[PROCESSES:] if each.key in keys]
        kept = everyone[:PROCESSES] + later
        self._omitted["processes"] += len(everyone) - len(kept)
        return kept

    def _sources(self, processes: list[LoggedProcess]) -> list[Source]:
        sources = self._logs.sources
        if self._every_rank:
            return sources
        names = {process.source for process in processes}
        kept = sources[:PROCESSES] + [source for source in sources[PROCESSES:] if source.name in names]
        self._omitted["sources"] += len(sources) - len(kept)
        return kept


def _in_step(group: FlightGroup) -> bool:
    return len({progress.enqueued for progress in group.progress}) <= 1


def _without_detail(group: FlightGroup) -> FlightGroup:
    """How far each rank got, and the call that it waits in."""
    progress = []
    for each in group.progress:
        waits_in = [replace(call, frames=[]) for call in each.unfinished[:1]]
        progress.append(replace(each, unfinished=waits_in, recent=[]))
    return replace(group, progress=progress)
