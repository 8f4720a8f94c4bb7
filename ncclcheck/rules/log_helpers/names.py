"""Who printed a line, in words for a finding."""

from collections.abc import Sequence

from ncclcheck.model.logs import Event, LoggedException, Logs
from ncclcheck.model.report import Where, where_of
from ncclcheck.model.words import listing

MOST_RANKS_NAMED = 8


def side_of(logs: Logs, events: Sequence[Event]) -> Where:
    return where_of(event.side if isinstance(event, LoggedException) else logs.process(event).side for event in events)


def rank_names(ranks: Sequence[int]) -> str:
    """Such as "rank 3" or "ranks 9 and 14"."""
    names = listing([str(rank) for rank in ranks], MOST_RANKS_NAMED)
    return f"rank {names}" if len(ranks) == 1 else f"ranks {names}"


def who(logs: Logs, events: Sequence[Event]) -> str:
    """For the start of a title."""
    process = logs.process(events[0])
    if ranks := logs.ranks(events):
        return rank_names(ranks).capitalize()
    if process.label:
        return process.label
    if process.pid is not None:
        return f"Process {process.pid}"
    side = side_of(logs, events)
    return "A process" if side == "both" else f"The {side}"
