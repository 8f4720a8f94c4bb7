"""Chooses, among many described lines, those that can change what is kept. No Python runs for each line."""

import bisect
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ncclcheck.logs import limits, roles
from ncclcheck.logs.columns import Column, changes, grouped, inverse, latest, leading, mixed
from ncclcheck.logs.shapes import VERDICT, Described
from ncclcheck.model.logs.events import WORK_TO_RECOVER_FROM_A_CRASH

_ENOUGH_WORK = limits.WORK_COUNTED + 5
"""A bar may not have moved, and the event's own line may have one."""
_LAST_LINES = (
    (roles.QUIET, False, 1),
    (roles.QUIET | roles.IDLE, False, 3),
    (roles.WORK, True, 3),
    (roles.PROGRESS, True, 1),
    (roles.STEP, True, WORK_TO_RECOVER_FROM_A_CRASH),
)
"""Of a writer's lines that have some role, or that lack it, so many of the last are read."""
_PAST_A_MESSAGE = limits.MESSAGE_LINES + 4
"""How far a passage may reach past its last marked line, unless that is a frame."""
_FURTHER_LINES = 4
"""How many of the lines after an event in a passage tell it from its likes."""
_ALONE = roles.METRIC | roles.WORK


class Choice(NamedTuple):
    """Whether, for each line."""

    chosen: Column
    is_event: Column
    """It is the first or the last of its copies."""
    is_lead: Column
    """It stands just before a chosen passage, which may quote it."""
    for_metrics: Column
    in_passage: Column


class Batch:
    """Some megabytes of lines, each with a key that it shares with its copies, in other batches too."""

    def __init__(self, lines: Described, serial: int, inits: Column, says_less: Callable[[int, int], bool]) -> None:
        self.lines, self.size = lines, len(lines.code)
        self.heads_bare_frames = _adopt_bare_frames(lines, says_less)
        self._order = np.argsort(lines.writer.astype(np.min_scalar_type(lines.writer.max())), kind="stable")
        self._own = _ByWriter(lines, self._order)
        self._back = inverse(self._order)
        runs, in_last_runs = _runs(lines)
        is_step = lines.code & roles.ORDERED != 0
        self.key = np.where(is_step, runs, self._own.keys(lines, self._order, serial, inits)[self._back])
        by_key, starts = grouped(self.key)
        self.ordinal = (np.arange(1, self.size + 1, dtype=np.int32) - latest(starts))[inverse(by_key)]
        """Its number among its copies in the batch."""
        self._firsts, self._lasts = by_key[starts], by_key[np.roll(starts, -1)]
        self._matters = ~is_step | in_last_runs | (lines.code & roles.EVENT != 0)
        code = lines.code[self._firsts]
        self._can_wait = code & (roles.ORDERED | roles.CONTEXT) == 0
        self.lasting = self.key[self._firsts[self._can_wait]]
        """The keys whose copies need not be read in every batch."""

    def choose(self, before: Column, after: "Batch | None", recovering: list[int]) -> tuple[Choice, dict[int, int]]:
        """Also returns how many copies of each key are left to the next batch.

        It is given the lasting keys of the last batch, and the writers whose work still counts for an earlier event.
        """
        code, order, back, own = self.lines.code, self._order, self._back, self._own
        keys = self.key[self._firsts]
        waits = self._can_wait & np.isin(keys, after.lasting if after else [], assume_unique=True)
        for_metrics = _for_metrics(code)
        is_end = for_metrics & (code & roles.CONTEXT != 0)
        has_waited = self._can_wait & np.isin(keys, before, assume_unique=True)
        is_end[self._firsts[~has_waited]] = is_end[self._lasts[~waits]] = True
        is_end &= self._matters
        is_recovering = np.isin(self.lines.writer[order], recovering)
        last_words = own.last_words(after._own if after else None)
        masks = own.with_context(is_end[order], last_words, is_recovering)
        chosen = masks[0][back]
        headers = self.heads_bare_frames & np.roll(chosen, -1) & ~chosen
        if headers.any():
            masks = own.with_context((is_end | headers)[order], last_words, is_recovering)
        chosen, is_event, is_lead = (mask[back] for mask in masks)
        left = dict(zip(keys[waits].tolist(), self.ordinal[self._lasts[waits]].tolist(), strict=True))
        return Choice(chosen, is_event, is_lead, for_metrics, own.inside[back]), left

    @functools.cached_property
    def _by_writer(self) -> memoryview:
        places = self.lines.writer[self._order].astype(np.int64) * self.size + self._order
        return np.sort(np.concatenate([places, np.flatnonzero(self.lines.code & roles.SHARED != 0)])).data

    def next_line(self, writer: int, at: int) -> int | None:
        """The index of the writer's first line after that one."""
        place = bisect.bisect(self._by_writer, writer * self.size + at)
        found, index = divmod(self._by_writer[place], self.size) if place < len(self._by_writer) else (-1, 0)
        return index if found == writer else None


class _ByWriter:
    """The lines, with each writer's together."""

    def __init__(self, lines: Described, order: Column) -> None:
        self._role = lines.code.astype(np.int32)[order]
        self.at = np.arange(len(lines.code), dtype=np.int32)
        self._writer = lines.writer[order]
        self.is_first = changes(self._writer)
        self._previous = np.roll(latest(~self.has(roles.QUIET) | self.is_first), 1)
        marked = self.has(roles.PASSAGE)
        last = latest(marked | self.is_first)
        is_frame = self.has(roles.EVENT) & ~self.has(roles.EXACT)
        self.inside = marked[last] & (self.at - last <= np.where(is_frame[last], limits.STRAY_LINES, _PAST_A_MESSAGE))
        is_new = self.has(roles.HEADER) & ~self.has(roles.LEADS_ON)[self._previous]
        self._begin = latest(self.is_first | is_new | (marked & ~np.roll(self.inside, 1)))

    def has(self, role: int) -> Column:
        return np.asarray(self._role & role != 0)

    def keys(self, lines: Described, order: Column, serial: int, inits: Column) -> Column:
        """Equal for lines that are copies of each other, in all that is kept of them."""
        shape, told = lines.shape[order], lines.told[order]
        key = mixed(lines.code[order], self._writer, told, shape * self.has(roles.EVENT | roles.MEMBER))
        at = np.flatnonzero(self.has(roles.UNIQUE))
        key[at] = mixed(key[at], at, np.array(serial + 1))
        at = np.flatnonzero(self.has(roles.EVENT) & self.inside)
        own = mixed(shape, told) * self.has(roles.PASSAGE)
        marks, texts = np.cumsum(own), np.cumsum(shape)
        begin, further = self._begin[at], np.minimum(at + _FURTHER_LINES, len(key) - 1)
        lead = self._previous[begin]
        announces = shape[lead] * (self.has(roles.LOGGED)[lead] & (order[begin] - order[lead] == 1))
        # What an exception is to the readers depends on those that are chained after it, too.
        end = np.searchsorted(self._begin, begin, side="right") - 1
        is_cut = np.roll(self.is_first, -1)[end] & self.inside[end]
        so_far, to_come = marks[at] - marks[begin] + own[begin], marks[end] - marks[at] + is_cut * (serial + 1)
        key[at] = mixed(key[at], so_far, to_come, lines.code[order[lead]], announces, texts[further] - texts[at])
        at = np.flatnonzero(self.has(roles.MEMBER))
        init = latest(self.has(roles.INIT) | self.is_first)[at]
        key[at] = mixed(key[at], np.where(self.has(roles.INIT)[init], key[init], inits[self._writer[at]]))
        return key

    @functools.cached_property
    def _last_lines(self) -> list[Column]:
        """The indices of each writer's last lines, for each of `_LAST_LINES`."""
        own = ((np.flatnonzero(self.has(role) == is_wanted), most) for role, is_wanted, most in _LAST_LINES)
        return [leading(at[::-1], self._writer, most) for at, most in own]

    def last_words(self, after: "_ByWriter | None") -> Column:
        """The indices of those that the next batch does not replace."""
        if after is None:
            return np.concatenate(self._last_lines)
        found = []
        for (_, _, most), own, theirs in zip(_LAST_LINES, self._last_lines, after._last_lines, strict=True):
            counts = np.bincount(after._writer[theirs], minlength=self._writer[-1] + 1)
            found.append(own[counts[self._writer[own]] < most])
        return np.concatenate(found)

    def with_context(self, is_end: Column, last_words: Column, is_recovering: Column) -> tuple[Column, Column, Column]:
        """From the first and last of each line's copies: all that are chosen, the events, and the leads."""
        is_event = is_end & self.has(roles.EVENT)
        chosen = is_end | (self.is_first & self.has(roles.ORDERED))
        chosen[last_words] = True
        # A passage may go on in the next batch.
        unfinished = self._last_lines[0]
        chosen[unfinished] |= self.inside[unfinished]
        is_trouble = is_event & self.has(roles.TROUBLE)
        since = latest(is_trouble | self.is_first)
        counts = is_trouble[since] | is_recovering
        for role, most in ((roles.WORK, _ENOUGH_WORK), (roles.BREAK, 1)):
            chosen[leading(np.flatnonzero(counts & self.has(role)), since, most)] = True
        chosen[latest(self.has(roles.INIT) | self.is_first)[chosen & self.has(roles.MEMBER)]] = True

        within = np.flatnonzero(chosen & self.inside & (is_event | self.has(roles.PASSAGE) | ~self.has(_ALONE)))
        reach = np.zeros_like(self.at)
        reach[self._begin[within]] = within + 1
        is_lead = np.zeros_like(chosen)
        is_lead[self._previous[self._begin[within]]] = is_lead[unfinished] = True
        return chosen | (self.at < np.maximum.accumulate(reach)), is_event, is_lead


def _adopt_bare_frames(lines: Described, says_less: Callable[[int, int], bool]) -> Column:
    """Ray prefixes only the first line of a traceback of its own. Returns whether each line is such a one.

    The frame under it is made to start a passage, and to tell whose that is.
    """
    code, _, told, writer = lines
    at = np.flatnonzero(code[:-1] & roles.HEADER != 0)
    at = at[(code[at + 1] & (roles.PASSAGE | roles.HEADER) == roles.PASSAGE) & (writer[at + 1] != writer[at])]
    at = at[np.fromiter(map(says_less, writer[at + 1].tolist(), writer[at].tolist()), bool)]
    code[at + 1] |= roles.HEADER
    told[at + 1] += writer[at]
    heads = np.zeros(len(code), bool)
    heads[at] = True
    return heads


def _runs(lines: Described) -> tuple[Column, Column]:
    """For an engine's steps: a number for each run of like ones, and whether it is among the last, which are kept."""
    at = np.flatnonzero(lines.code & roles.ORDERED)
    code, runs = lines.code[at], np.zeros(len(lines.code), np.int32)
    starts = changes(mixed(code // VERDICT, lines.told[at]))
    runs[at] = np.cumsum(starts | (code & (roles.EVENT | roles.UNIQUE) != 0))
    # One more than is kept, since the first may be taken for a repeat of an older one.
    return runs, runs >= runs[at[starts][-limits.EVENTS_IN_ORDER - 1 :]].min(initial=len(runs))


def _for_metrics(code: Column) -> Column:
    """Every line of metrics, with what numbers its step."""
    chosen: Column = code & roles.METRIC != 0
    if chosen.any():
        chosen[latest(code & roles.BAR != 0)[chosen]] = True
        chosen |= code & roles.CONTEXT != 0
    return chosen
