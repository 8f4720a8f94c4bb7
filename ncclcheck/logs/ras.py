"""Turns `ncclras -f json` into the lines of its text form, which the rules read."""

import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from ncclcheck.logs import limits
from ncclcheck.logs.streams import Content, Unreadable

_MISSING_COMMA = re.compile(rb'("nvml_dev": *-?\d+)(?=\s*")')
"""NCCL 2.28 leaves it out for every missing rank (src/ras/client_support.cc, jsonWriteMissingRank)."""


class _Rank(msgspec.Struct):
    rank: int
    host: str = ""
    pid: int = 0
    cuda_dev: int = 0
    collective_counts: dict[str, int] = {}

    @property
    def place(self) -> str:
        return f"GPU {self.cuda_dev} managed by process {self.pid} on node {self.host}"


class _Communicator(msgspec.Struct):
    hash: str = ""
    ranks: list[_Rank] = []
    missing_ranks: list[_Rank] = []


class _Status(msgspec.Struct):
    communicators: list[_Communicator]


def ras_as_text(content: Content) -> str:
    answer = _MISSING_COMMA.sub(rb"\1,", content.whole_json(limits.RAS_BYTES, "ncclras's JSON"))
    try:
        status = msgspec.json.decode(answer, type=_Status)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(f"looks like ncclras's JSON, but is not one whole answer: {error}") from error
    lines = (line for communicator in status.communicators for line in _describe(communicator))
    return "\n".join(["Communicators", *lines, ""])


def _describe(communicator: _Communicator) -> Iterator[str]:
    yield f"Communicator {communicator.hash}"
    if missing := communicator.missing_ranks:
        yield f"Missing communicator data from {len(missing)} rank{'s' if len(missing) > 1 else ''}"
        yield from (f"Rank {rank.rank} -- {rank.place}" for rank in missing)
    counts: dict[str, dict[int, list[_Rank]]] = defaultdict(lambda: defaultdict(list))
    for rank in communicator.ranks:
        for operation, count in rank.collective_counts.items():
            counts[operation][count].append(rank)
    for operation, by_count in counts.items():
        if len(by_count) > 1:
            yield f"Communicator ranks have different {operation} operation counts"
            (most, ahead), *others = sorted(by_count.items(), reverse=True)
            yield f"{len(ahead)} ranks have launched up to operation {most}"
            for count, ranks in others:
                yield f"{len(ranks)} ranks have launched up to operation {count}"
                yield from (f"Rank {rank.rank} -- {rank.place}" for rank in ranks)
