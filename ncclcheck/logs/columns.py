"""A chunk's lines as columns of numbers, so that all of them are handled in one call."""

from collections.abc import Callable
from typing import Any

import numpy as np

Column = np.ndarray[Any, np.dtype[Any]]
Question = Callable[[int], tuple[int, int]]
"""From a line's index to the answer, and to how many of the line's first or last bytes it rests on."""

_SLOT_BITS = 13
_MIXER = 0x1E3779B97F4A7C15
_WIDEST = 160
_MASKS = np.tri(_WIDEST + 1, _WIDEST, -1, np.uint8) * np.uint8(255)
_WEIGHTS = np.cumprod(np.full(_WIDEST // 8, _MIXER))


class Lines:
    def __init__(self, text: bytes) -> None:
        self.text = text
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        self.bounds = np.concatenate([[-1], ends, np.full(int(not text.endswith(b"\n")), len(text))]).astype(np.int32)
        self._bounds = self.bounds.data

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, at: int) -> bytes:
        return self.text[self._bounds[at] + 1 : self._bounds[at + 1]]

    def hashes(self, starts: Column, sizes: Column) -> Column:
        """Of so many bytes from each start. No size is over `_WIDEST`."""
        words = max(1, (int(sizes.max()) + 7) // 8)
        text = self.text + bytes(_WIDEST) if starts[-1] + 8 * words > len(self.text) else self.text
        # As items of one type, whole rows are copied at once.
        row = np.dtype((np.void, 8 * words))
        rows = np.ndarray(len(text) - 8 * words + 1, row, text, strides=(1,))[starts].view(np.int64)
        rows &= np.ndarray(_WIDEST + 1, row, _MASKS, strides=(_WIDEST,))[sizes].view(np.int64)
        rows ^= rows >> 29
        return np.asarray(rows.reshape(-1, words) @ _WEIGHTS[:words])


class Answers:
    """To one question about lines, which is asked once for all that start, or end, with the same bytes."""

    def __init__(self) -> None:
        self._keys = np.full(1 << _SLOT_BITS, _MIXER)
        self._answers = np.zeros(1 << _SLOT_BITS, np.int64)

    def of(self, lines: Lines, at: Column, sizes: Column, ask: Question, kinds: Column | None) -> Column:
        """By their first `sizes` bytes. With `kinds`, it is by their kind and their last bytes."""
        starts, ends = lines.bounds[at] + 1, lines.bounds[at + 1]
        # A line's edge counts as one more byte.
        reaches = np.minimum(np.minimum(sizes, _WIDEST), ends - starts + 1)
        sizes = np.minimum(reaches, ends - starts)
        keys = mixed(lines.hashes(starts if kinds is None else ends - sizes, sizes), reaches)
        keys = keys if kinds is None else mixed(keys, kinds)
        slots = _slots(keys)
        answers, missed = self._answers[slots], np.flatnonzero(self._keys[slots] != keys)
        new: dict[int, int] = {}

        def answer(key: int, line: int, reach: int) -> int:
            if key in new:
                return new[key]
            found, needed = ask(line)
            return new.setdefault(key, found) if needed <= reach else found

        if len(missed):
            answers[missed] = list(map(answer, *(each[missed].tolist() for each in (keys, at, reaches))))
            slots = _slots(np.fromiter(new, np.int64))
            self._keys[slots], self._answers[slots] = list(new), list(new.values())
        return np.asarray(answers)


def _slots(keys: Column) -> Column:
    return keys * _MIXER >> 64 - _SLOT_BITS


def grouped(keys: Column) -> tuple[Column, Column]:
    """An order that puts equal keys together and is otherwise kept, and whether each in it is the first of its key."""
    # Sorting numbers that end in their index is quicker than a stable argsort.
    bits = len(keys).bit_length()
    order = np.sort(keys * _MIXER >> bits << bits | np.arange(len(keys))) & (1 << bits) - 1
    return order, changes(keys[order])


def latest(mask: Column) -> Column:
    """For each index, the last up to it at which the mask holds, or 0."""
    at = np.concatenate([[0], np.flatnonzero(mask), [len(mask)]]).astype(np.int32)
    return np.repeat(at[:-1], np.diff(at))


def leading(at: Column, groups: Column, most: int) -> Column:
    """Of some indices, so many of the first in each run that has one value in `groups`."""
    own = groups[at]
    return np.concatenate([at[:most], at[most:][own[most:] != own[:-most]]])


def inverse(order: Column) -> Column:
    back = np.empty(len(order), np.intp)
    back[order] = np.arange(len(order))
    return back


def changes(values: Column) -> Column:
    changed = np.ones(len(values), bool)
    changed[1:] = values[1:] != values[:-1]
    return changed


def mixed(first: Column, *others: Column) -> Column:
    """A hash of each row."""
    for other in others:
        first = first >> 29 ^ first
        first *= _MIXER
        first += other
    return first
