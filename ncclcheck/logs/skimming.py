"""Reads a long log in batches, and of each only the lines that `choosing.py` picks and those that they lead to."""

import bisect
import heapq
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from ncclcheck.logs import limits, roles
from ncclcheck.logs.choosing import Batch, Choice
from ncclcheck.logs.cleaning import decoded
from ncclcheck.logs.columns import Lines
from ncclcheck.logs.events import Events
from ncclcheck.logs.shapes import Described, Shapes
from ncclcheck.logs.text import TextReader
from ncclcheck.logs.wrapping import LONGEST_PASTE, WIDTHS, is_wrapped

_NO_KEYS = np.zeros(0, np.int64)
_RELAY_SAMPLE = 200
_MOSTLY_BLANK = 8
"""With fewer bytes to a line, it is quicker to read a chunk as it is, which takes runs of blank lines in one step."""


class _Text:
    """The lines of some chunks, by their index."""

    def __init__(self) -> None:
        self.chunks: list[Lines] = []
        self.described: list[Described] = []
        self._firsts = [0]

    def add(self, lines: Lines, described: Described) -> None:
        self.chunks.append(lines)
        self.described.append(described)
        self._firsts.append(self._firsts[-1] + len(lines))

    @property
    def is_full(self) -> bool:
        size = sum(len(lines.text) for lines in self.chunks)
        return size >= limits.BATCH_BYTES or self._firsts[-1] >= limits.BATCH_LINES

    def line(self, at: int) -> str:
        chunk = bisect.bisect(self._firsts, at) - 1
        return decoded(self.chunks[chunk][at - self._firsts[chunk]]).removesuffix("\r")


class _Agenda:
    """The indices of the lines to read, in order. Reading one may add later ones."""

    def __init__(self, batch: Batch, choice: Choice, awaited: set[int]) -> None:
        self._batch = batch
        self._chosen, self._in_passage = choice.chosen.data, choice.in_passage.data
        self._writer = batch.lines.writer.data
        self._waiting = np.flatnonzero(choice.chosen | choice.is_lead | choice.for_metrics).tolist()
        self.wanted: set[int] = set()
        """Those that were added."""
        self.awaited: set[int] = set()
        """The writers whose next line is wanted, and is in a later batch."""
        if awaited:
            self.want_next(-1, awaited)

    def __iter__(self) -> Iterator[int]:
        last = -1
        while self._waiting:
            if (at := heapq.heappop(self._waiting)) != last:
                yield (last := at)

    def want_next(self, at: int, writers: set[int]) -> None:
        for writer in writers:
            if (index := self._batch.next_line(writer, at)) is None:
                self.awaited.add(writer)
            else:
                self._want(index, at)
        # The very next line may go on with the message, with no prefix.
        if at + 1 < self._batch.size and not (self._writer[at + 1] and self._in_passage[at + 1]):
            self._want(at + 1, at)

    def _want(self, index: int, at: int) -> None:
        if index - 1 > at and self._batch.heads_bare_frames[index - 1]:
            self._chosen[index - 1] = True
            heapq.heappush(self._waiting, index - 1)
        self.wanted.add(index)
        heapq.heappush(self._waiting, index)


class Skimmer:
    def __init__(self, reader: TextReader, events: Events) -> None:
        self._reader = reader
        self._shapes = Shapes(events, reader.foreign)
        self._was_wrapped = False
        self._serials = itertools.count()
        self._inits = _NO_KEYS
        """For each writer, the last batch in which it made or ended a communicator."""
        self._text = _Text()
        self._held: tuple[_Text, Batch] | None = None
        """A batch waits for the next, which tells whose last copies are in it."""
        self._before = _NO_KEYS
        self._awaited: set[int] = set()
        self._counted: dict[int, int] = {}
        """By key, the ordinal of the last copy that was read. Copies left over from earlier batches put it below 0."""

    def read(self, chunks: Iterable[bytes]) -> None:
        try:
            for chunk in chunks:
                if not self._add(chunk):
                    self._end_batch(is_last=True)
                    self._reader.read_chunk(chunk)
                elif self._text.is_full or not chunk.endswith(b"\n"):
                    self._end_batch(is_last=False)
        finally:
            self._end_batch(is_last=True)

    def _add(self, chunk: bytes) -> bool:
        """False if it has to be read in full."""
        if self._shapes.writers_met > limits.SKIMMED_WRITERS:
            return False
        lines = Lines(chunk)
        if len(chunk) < _MOSTLY_BLANK * len(lines) > limits.CHUNK_BYTES:
            return False
        described = self._shapes.describe(lines)
        if self._shapes.met_new or self._was_wrapped:
            self._was_wrapped = self._is_wrapped(lines)
        if not self._was_wrapped:
            self._text.add(lines, described)
        return not self._was_wrapped

    def _is_wrapped(self, lines: Lines) -> bool:
        # One line that is wider than any terminal settles it, and saves decoding the others.
        widest = lines[int(np.diff(lines.bounds).argmax())]
        if len(lines.text) > 2 * LONGEST_PASTE and len(decoded(widest)) > 2 * WIDTHS.stop:
            return False
        return is_wrapped(self._reader.foreign.strip_all(decoded(lines.text).split("\n")[: len(lines)]))

    def _end_batch(self, is_last: bool) -> None:
        text, self._text, held, self._held = self._text, _Text(), self._held, None
        if text.chunks:
            lines = Described(*map(np.concatenate, zip(*text.described, strict=True)))
            text.described.clear()
            serial = next(self._serials)
            self._inits = np.pad(self._inits, (0, self._shapes.writers_met - len(self._inits)))
            self._held = text, Batch(lines, serial, self._inits, self._shapes.says_less)
            self._inits[lines.writer[lines.code & roles.INIT != 0]] = serial + 1
        if held:
            self._read_batch(*held, after=self._held[1] if self._held else None)
        if is_last and self._held:
            self._end_batch(is_last)

    def _read_batch(self, text: _Text, batch: Batch, after: Batch | None) -> None:
        reader, counted, strip = self._reader, self._counted, self._reader.foreign.strip
        recovering = list(map(self._shapes.number_of, reader.writers.recovering()))
        choice, left = batch.choose(self._before, after, recovering)
        telling = choice.chosen & (choice.in_passage | (np.cumsum(choice.chosen) <= _RELAY_SAMPLE))
        raws = {at: strip(text.line(at)) for at in np.flatnonzero(telling).tolist()}
        reader.learn_relays(list(raws.values()))

        chosen, is_event, is_lead, for_metrics, _ = (column.data for column in choice)
        code, shape, _, writer, key, ordinal = (column.data for column in (*batch.lines, batch.key, batch.ordinal))
        agenda = _Agenda(batch, choice, self._awaited)
        first, last, since = reader.next_number, -1, reader.next_number
        for at in agenda:
            if at > last + 1:
                reader.note_gap()
            last, number, raw = at, first + at, raws.get(at) or strip(text.line(at))
            if not chosen[at] and at not in agenda.wanted:
                if for_metrics[at]:
                    reader.read_metrics(number, raw, shape[at], is_tidy=bool(code[at] & roles.TIDY))
                if is_lead[at]:
                    reader.glance(number, raw)
                continue
            reader.read_line(number, raw, copies=ordinal[at] - counted.get(key[at], 0))
            counted[key[at]] = ordinal[at]
            # Lines about communicators are read often and have no followers, so they would keep copies being read.
            since = number if is_event[at] and code[at] & (roles.INIT | roles.TROUBLE) != roles.INIT else since
            if chosen[at] and at + 1 < batch.size and chosen[at + 1] and writer[at + 1] == writer[at]:
                continue
            if (awaited := reader.awaited(since, is_chosen=bool(chosen[at]))) is not None:
                agenda.want_next(at, {writer[at], *(self._shapes.number_of(each.identity) for each in awaited)})
        if last < batch.size - 1:
            reader.note_gap()
        self._awaited = agenda.awaited
        reader.advance(batch.size, is_whole=text.chunks[-1].text.endswith(b"\n"))
        self._counted = {each: counted.get(each, 0) - copies for each, copies in left.items()}
        self._before = batch.lasting
