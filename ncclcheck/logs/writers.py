"""Tells the processes in one source apart, and works out their sides."""

import os
import re
from collections import defaultdict

from ncclcheck.logs import limits
from ncclcheck.logs.line import Identity, Line, Piece, Writer
from ncclcheck.model.layout import Side
from ncclcheck.model.logs import LoggedProcess, Place, Source

_NCCL_HEAD = re.compile(r"([\w.:-]{0,64}?):(\d{1,9}):(\d{1,9}) \[-?\d{1,4}\] ", re.ASCII)
_OWN_RANK = re.compile(r"\[(?:PG (?:ID )?0 (?:PG GUID 0\S* )?|PG 0 \(default_pg\) )?Rank (\d{1,7})\]")
WRITER_SIGNS = r":\d+:\d+ \[-?\d+\] |^\[(?:Rank|PG) "
"""A message with these may name another writer than its prefixes do."""
_LABEL_RANK = re.compile(r"rank=(\d{1,7})")

_SERVER_NAME = re.compile(r"serve|infer|rollout|engine|generation|^worker(?:_(?:tp|dp|pp|ep)|$)|vllmworker|llmray")
_TRAINER_NAME = re.compile(r"train|client|learner|policy|actormodel|critic|workerdict")
_ENGINE_NAME = re.compile(r"vllm|sglang")

SERVER_SIGNS = (
    r"^Started server process|Uvicorn running on|vLLM API server version|^Initializing an? (?:V[01] )?LLM engine"
    r"|^File \".*(?:vllm_serve|vllm_server|api_server|gpu_worker|multiproc_executor|engine/core)\.py\""
)
TRAINER_SIGNS = (
    r"^File \".*(?:trainer|vllm_client|train|commands/launch|distributed/run)\.py\"|^\{['\"]loss['\"]: "
    r"|^Setting OMP_NUM_THREADS environment variable for each|^DeepSpeed info: |\*\*\*\*\* Running training"
)


def side_of_name(name: str) -> Side | None:
    """From a file's, container's or actor's name."""
    server, trainer = bool(_SERVER_NAME.search(name.lower())), bool(_TRAINER_NAME.search(name.lower()))
    if server == trainer:
        return None
    return "server" if server else "trainer"


def identity_of(piece: Piece) -> Identity:
    """What a piece says of its writer, without making one. Pieces that say the same have the same writer."""
    fields, head, rank = piece.fields, *_named_in(piece.text.strip(), piece.fields)
    scope = fields.get("box"), fields.get("task"), fields.get("host")
    if head:
        return *scope, head[2], None if fields.get("pid") == head[2] else head[1]
    if "pid" in fields and rank is None:
        return *scope, fields["pid"], None
    identity = *scope, fields.get("pid"), fields.get("label"), rank
    return identity if any(identity) else None


def _named_in(text: str, fields: dict[str, str]) -> tuple[re.Match[str] | None, str | None]:
    """NCCL's head, and the rank."""
    rank = fields.get("rank")
    if rank is None and text.startswith(("[Rank ", "[PG ")) and (own := _OWN_RANK.match(text)):
        rank = own[1]
    return _NCCL_HEAD.match(text) if " [" in text[:90] else None, rank


class Writers:
    def __init__(self, source: Source, room: int) -> None:
        self._source = source
        self._room = room
        self._by_identity: dict[tuple[object, ...], Writer] = {}
        self._by_pid: dict[tuple[object, ...], Writer] = {}
        self._all: list[Writer] = []
        self.anonymous = Writer(LoggedProcess(key=source.name, source=source.name), anonymous=True)
        self.overflowed = False

    def line_of(self, piece: Piece) -> Line:
        text, fields = piece.text.strip(), piece.fields
        head, rank = _named_in(text, fields)
        if head or ("pid" in fields and rank is None):
            writer = self._with_pid(fields, head)
        elif rank is not None or "task" in fields or "box" in fields or "label" in fields:
            writer = self._with_rank_or_name(fields, rank)
        else:
            writer = self.anonymous
        if writer.identity is None and not writer.anonymous:
            writer.identity = identity_of(piece)
        indent = len(piece.text) - len(piece.text.lstrip())
        return Line(self._source, piece.number, text, indent, writer, fields, head[3] if head else None, piece.copies)

    def _with_pid(self, fields: dict[str, str], head: re.Match[str] | None) -> Writer:
        pid = head[2] if head else fields["pid"]
        scope = (fields.get("box"), fields.get("task"), fields.get("host"), pid)
        writer = self._by_pid.get(scope)
        host = head[1].strip(":") if head else ""
        known = writer.process.host if writer is not None and writer.process.uses_nccl else None
        if known and host and host != known:
            # Text glued before NCCL's head looks like the start of the host's name.
            is_garbled = "glued" in fields or (host.endswith(known) and host[0] != known[0])
            writer = self._by_identity.get((*scope, host), writer if is_garbled else None)
        if writer is None:
            writer = self._add((*scope, host), fields, int(pid))
            self._by_pid.setdefault(scope, writer)
        if writer.anonymous:
            return writer
        process = writer.process
        if head and not process.uses_nccl:
            process.uses_nccl = True
            process.host = host or process.host
        if "label" in fields and fields["label"] != process.label and fields.get("pid") == pid:
            self._label(process, fields)
        if "rank" in fields:
            process.rank = int(fields["rank"])
        return writer

    def _with_rank_or_name(self, fields: dict[str, str], rank: str | None) -> Writer:
        """A rank outweighs a prefix's pid, which may be that of a launcher of several ranks."""
        identity = (*(fields.get(name) for name in ("box", "task", "host", "label", "pid")), rank)
        writer = self._by_identity.get(identity)
        if writer is None:
            writer = self._add(identity, fields, int(fields["pid"]) if "pid" in fields else None)
            if rank is not None and not writer.anonymous:
                writer.process.rank, writer.process.rank_inferred = int(rank), True
        if "rank" in fields:
            writer.process.rank_inferred = False
        return writer

    def _add(self, identity: tuple[object, ...], fields: dict[str, str], pid: int | None) -> Writer:
        if len(self._all) >= self._room:
            self.overflowed = True
            return self.anonymous
        name = self._source.name
        process = LoggedProcess(key=f"{name}#{len(self._all) + 1}", source=name, pid=pid, host=fields.get("host"))
        self._label(process, fields)
        writer = self._by_identity[identity] = Writer(process)
        self._all.append(writer)
        return writer

    @staticmethod
    def _label(process: LoggedProcess, fields: dict[str, str]) -> None:
        names = [fields[name] for name in ("label", "task", "box") if name in fields]
        if not names:
            return
        process.label = f"task {names[0]}" if names[0].isdigit() else names[0]
        process.side = next(filter(None, map(side_of_name, names)), None)
        if rank := _LABEL_RANK.search(process.label):
            process.rank = int(rank[1])

    def recovering(self) -> list[Identity]:
        """The identities of those whose next signs of work count for an event."""
        return [each.identity for each in (self.anonymous, *self._all) if each.work.done < each.work.counts_until]

    def finish(self) -> list[LoggedProcess]:
        source = self._source
        has_spoken = self.anonymous.previous or self.anonymous.last_number
        writers = [self.anonymous, *self._all] if has_spoken else self._all
        given = source.side
        source.side = given or self._side_of_source(writers)
        for writer in writers:
            process = writer.process
            own = next(iter(writer.suggests)) if len(writer.suggests) == 1 else None
            # An engine inside a trainer's job is still the server's side of the sync.
            process.side = given or process.side or source.side or own
            if writer.last_number:
                process.last_line = Place(source.name, writer.last_number, writer.last_text[: limits.SHORT_QUOTE_CHARS])
        places = [writer.process.last_line for writer in writers if writer.process.last_line]
        source.last_line = max(places, key=lambda place: place.line, default=None)
        processes = [writer.process for writer in writers]
        _share_nccl_version(processes)
        _share_rank(processes)
        return processes

    def _side_of_source(self, writers: list[Writer]) -> Side | None:
        name = os.path.basename(self._source.name)
        signs = {side for writer in writers for side in (*writer.suggests, writer.process.side) if side}
        if named := side_of_name(name):
            return "trainer" if signs == {"trainer"} else named
        if not signs and _ENGINE_NAME.search(name.lower()):
            return "server"
        return signs.pop() if len(signs) == 1 else None


def _share_nccl_version(processes: list[LoggedProcess]) -> None:
    """Up to 2.21, and at the WARN level, NCCL prints its version once and with no head."""
    versions = {process.nccl_version for process in processes if process.nccl_version}
    if len(versions) == 1:
        for process in processes:
            if process.uses_nccl:
                process.nccl_version = next(iter(versions))


def _share_rank(processes: list[LoggedProcess]) -> None:
    """torch puts a rank before only some of a process's lines."""
    by_pid: dict[object, list[LoggedProcess]] = defaultdict(list)
    for process in processes:
        if process.pid is not None:
            by_pid[process.pid, process.label].append(process)
    for twins in by_pid.values():
        ranked = [twin for twin in twins if twin.rank is not None]
        if len(twins) == 2 and len(ranked) == 1 and not ranked[0].uses_nccl:
            for twin in twins:
                twin.rank, twin.rank_inferred = ranked[0].rank, ranked[0].rank_inferred
