"""Rebuilds NCCL's communicators from the lines that each member prints (NCCL's init.cc and transport/*.cc)."""

import re
from dataclasses import dataclass, field

from ncclcheck.logs import limits
from ncclcheck.logs.line import Line
from ncclcheck.model.logs import Communicator, Member, Place

# Rules list a group's absent ranks, so a size of more than six digits is not believed.
_INIT = re.compile(
    r"comm (?P<pointer>0x[0-9a-f]+) rank (?P<rank>\d{1,9}) nranks (?P<size>\d{1,6}) cudaDev (?P<cuda>\d{1,9})"
    r"(?: nvmlDev (?P<nvml>\d{1,9}))?(?: busId (?P<bus>[0-9a-f]{1,16}))?"
    # Versions differ in whether the id or the parent comes first.
    r"(?: parent (?P<parent>0x[0-9a-f]+)(?: \w+Count (?P<count>\d+))?(?: color (?P<color>-?\d+) key -?\d+)?"
    r"| commId (?P<id>0x[0-9a-f]{1,32})){0,2}(?: ?- (?P<step>\w+ (?:START|COMPLETE)))?"
)
_NODES = re.compile(r"comm (0x[0-9a-f]+) rank (\d{1,9}) nRanks \d+ nNodes (\d{1,9})")
_LINK = re.compile(
    r"(?P<sender>\d{1,9})\[[0-9a-f]+\] -> (?P<receiver>\d{1,9})\[[0-9a-f]+\] "
    r"(?:\[(?P<direction>send|receive)\] )?via (?P<via>.{1,80})"
)
_RECENT = 64
"""How many of a process's communicators are searched for the owner of a line."""


@dataclass
class _Part:
    member: Member
    pointer: str
    group: int
    thread: str | None


@dataclass
class _History:
    """One process's communicators."""

    parts: list[_Part] = field(default_factory=list)
    announces_start: bool = False
    unclaimed: dict[tuple[int, str], Place] = field(default_factory=dict)
    """Links by rank and transport. Up to 2.18.1 they come before any line that names their communicator."""

    def latest(self, pointer: str, rank: int | None = None) -> _Part | None:
        for part in reversed(self.parts[-_RECENT:]):
            if part.pointer == pointer and rank in (None, part.member.rank):
                return part
        return None


class Communicators:
    def __init__(self) -> None:
        self._groups: list[Communicator] = []
        self._by_identity: dict[object, int] = {}
        self._ranks: list[set[int]] = []
        self._histories: dict[str, _History] = {}
        self._members: dict[object, _Part] = {}
        self._count = 0
        self.dropped = 0

    def read_init(self, line: Line) -> None:
        match = _INIT.search(line.text)
        if match is None:
            return
        history = self._histories.setdefault(line.process.key, _History())
        step = match["step"] or "Init START"
        part = history.latest(match["pointer"], int(match["rank"]))
        if not step.startswith("Init"):
            if part is not None and step in ("Abort COMPLETE", "Destroy COMPLETE"):
                part.member.ended = "abort" if step.startswith("Abort") else "destroy"
            return
        if part is None or self._is_another(part, match):
            part = self._join(line, match, history)
        if part is None:
            return
        if step == "Init START":
            history.announces_start = True
        else:
            part.member.complete = True
            self._claim(history, part.member)

    def read_nodes(self, line: Line) -> None:
        match = _NODES.search(line.text)
        history = self._histories.get(line.process.key)
        if match and history and (part := history.latest(match[1], int(match[2]))):
            self._groups[part.group].nodes = int(match[3])

    def read_link(self, line: Line) -> None:
        match = _LINK.search(line.text)
        if match is None or (transport := _transport(match["via"])) is None:
            return
        ends = int(match["sender"]), int(match["receiver"])
        rank = ends[1] if match["direction"] == "receive" else ends[0]
        _note(line.process.transports, transport, line)
        history = self._histories.setdefault(line.process.key, _History())
        if not history.announces_start:
            if (rank, transport) not in history.unclaimed and len(history.unclaimed) < _RECENT:
                history.unclaimed[rank, transport] = line.place(limits.SHORT_QUOTE_CHARS)
            return
        fitting = [
            part
            for part in history.parts[-_RECENT:]
            if part.member.rank == rank and max(ends) < part.member.size and not part.member.ended
        ]
        # Once Init is complete, links are made on first use by a new thread: the newest communicator is the best guess.
        starting = [part for part in fitting if part.thread == line.thread and not part.member.complete]
        if fitting:
            _note((starting or fitting)[-1].member.transports, transport, line)

    def member_at(self, process: str, pointer: str) -> Member | None:
        history = self._histories.get(process)
        part = history.latest(pointer) if history else None
        return part.member if part else None

    def finish(self) -> list[Communicator]:
        for history in self._histories.values():
            for part in reversed(history.parts):
                self._claim(history, part.member)
        return self._groups

    def _is_another(self, part: _Part, match: re.Match[str]) -> bool:
        """Whether a freed address has been used again."""
        known_id = self._groups[part.group].id
        if match["id"] and known_id:
            return match["id"] != known_id
        return part.member.ended is not None or part.member.size != int(match["size"])

    def _join(self, line: Line, match: re.Match[str], history: _History) -> _Part | None:
        process, rank = line.process, int(match["rank"])
        # A line can reach us twice, as in a job's output and a node's copy of it. That is not a second member.
        same = (line.source.check, process.host, process.pid, match["pointer"], rank, match["id"])
        part = self._members.get(same) if match["id"] else None
        if part is None:
            if self._count >= limits.MEMBERS:
                self.dropped += 1
                return None
            self._count += 1
            member = Member(
                process=process.key,
                rank=rank,
                size=int(match["size"]),
                bus_id=match["bus"],
                cuda_device=int(match["cuda"]),
                nvml_device=int(match["nvml"]) if match["nvml"] else None,
                place=line.place(limits.SHORT_QUOTE_CHARS),
            )
            part = _Part(member, match["pointer"], self._group_of(line, match, history), line.thread)
            self._members[same] = part
            self._groups[part.group].members.append(member)
            self._ranks[part.group].add(rank)
        history.parts.append(part)
        return part

    def _group_of(self, line: Line, match: re.Match[str], history: _History) -> int:
        parent = history.latest(match["parent"]) if match["parent"] else None
        named = match["id"] is not None and int(match["id"], 16) != 0 and parent is None
        identity: object
        if named:
            identity = (line.source.check, match["id"], match["color"])
        elif parent is not None:
            identity = (parent.group, match["count"], match["color"], match["size"])
        else:
            # Without an id, the ranks' nth communicators of one size are taken to be the same one.
            shape = int(match["rank"]), int(match["size"])
            earlier = sum((part.member.rank, part.member.size) == shape for part in history.parts[-_RECENT:])
            identity = (line.source.name, match["size"], earlier)
        group = self._by_identity.get(identity)
        if group is None or (not named and int(match["rank"]) in self._ranks[group]):
            group = self._by_identity[identity] = len(self._groups)
            self._groups.append(
                Communicator(id=match["id"] if named else None, members=[], split=bool(match["parent"]))
            )
            self._ranks.append(set())
        return group

    @staticmethod
    def _claim(history: _History, member: Member) -> None:
        for rank, transport in [link for link in history.unclaimed if link[0] == member.rank]:
            member.transports.setdefault(transport, history.unclaimed.pop((rank, transport)))


def _note(transports: dict[str, Place], transport: str, line: Line) -> None:
    if transport not in transports and len(transports) < limits.NAMES_PER_PROCESS:
        transports[transport] = line.place(limits.SHORT_QUOTE_CHARS)


_TRANSPORT = re.compile(
    r"P2P/(?:CUMEM|IPC|MNNVL|direct|indirect)|SHM|direct shared memory|(?:COLL)?NET/[A-Za-z][\w -]*"
)


def _transport(via: str) -> str | None:
    match = _TRANSPORT.match(via)
    if match is None:
        return None
    return "SHM" if match[0] == "direct shared memory" else match[0].rstrip()
