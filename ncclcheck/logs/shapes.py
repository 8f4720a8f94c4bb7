"""Says of every line in a chunk what it is and who wrote it, while cleaning and searching only a few of them.

A line's shape is what is left without its numbers. Lines of one shape are alike to every reader, except where a
pattern asks for a certain number or a reader keeps one. So the first of a shape is studied, and it tells which part of
the others to look at.
"""

import functools
import itertools
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from ncclcheck.logs import limits, roles
from ncclcheck.logs.cleaning import CLEANING_SIGNS, bar_and_message, decoded, pieces_of_redrawn
from ncclcheck.logs.collectives import COMMUNICATOR, INFO, call_in
from ncclcheck.logs.columns import Answers, Column, Lines, Question
from ncclcheck.logs.events import Events
from ncclcheck.logs.foreign import ForeignPrefixes
from ncclcheck.logs.launches import is_export
from ncclcheck.logs.line import LEVELS, Identity, Piece
from ncclcheck.logs.literals import with_any_notation, with_any_numbers
from ncclcheck.logs.metrics import numbers_steps
from ncclcheck.logs.patterns import compiled, tester
from ncclcheck.logs.prefilter import any_of_many
from ncclcheck.logs.prefixes import IDENTITY, PREFIX_SIGNS, guess_of_prefixes
from ncclcheck.logs.tracebacks import role_in_traceback
from ncclcheck.logs.wrapping import JOINED
from ncclcheck.logs.writers import WRITER_SIGNS, identity_of

_Landmarks = tuple[str, str]

_VARYING = "0123456789abcdef.+- █▉▊▋▌▍▎▏"
_NUMBER = re.compile(r"[-\d]+")
_CLOCK = re.compile(rb":\d\d:\d\d(?:[.,]\d+)?(?![\d:])")
_COLUMN_OF_FIGURES = re.compile(rb"(?<=  )\d+\.\d+(?=  )")
"""Neither this nor a clock names a writer, but a message can be glued to a table's row."""
_MEASURE = re.compile(rb"(?<![\d.])(\d)(\d{2,})\.\d+(?![\d.])")
"""Of such a number, a pattern can ask only how large it is."""
_GARBLED = re.compile(
    r"\[rank[-+.\da-f]*\]|\([^()]{0,120}pid=[-+.\da-f]*[,)]|\[Rank (?!\d{1,7}\])[-+.\da-f]*\]"
    r"|(?![\w.:-]{0,64}:\d{1,9}:\d{1,9} \[-?\d{1,4}\] )[\w.:+-]{0,90} \[[-+.\da-f]*\] .{0,200}NCCL "
)
"""A prefix with an impossible number. Its line says nothing of the others of its shape."""
_PREFIX_END = re.compile(r"[]):|>]")
_OTHER_DIGITS = bytes.maketrans(b"0123456789", b"1234567890")
_LONGEST_HEAD = 300
_SLACK = 4
"""By how many digits another writer's head may be longer."""
_LANDMARK = 24
_MEMORY = 16 * limits.MIB
_ENTRY_BYTES = 400
_STAND_IN = "\x01"
"""Takes the place of a message in which nothing is found."""
_UNTIDY = [r"\x00", *CLEANING_SIGNS, PREFIX_SIGNS, WRITER_SIGNS, INFO, re.escape(JOINED)]
_PLAIN, _NAMED, _DEPENDS, _TELLS, VERDICT = (roles.FREE << shift for shift in range(5))
_CODE, _SHAPE, _HEAD_SIZE, _DEPENDS_SIZE, _TELLS_SIZE = _COLUMNS = range(5)
_WHOLE_LINE = re.compile(b".*").match


class _Part(Struct, frozen=True):
    """Of a line: what stands between two fixed texts. If one is missing, the part reaches to that end."""

    after: bytes = b"\n"
    before: bytes = b""

    def of(self, line: bytes) -> tuple[bytes, int]:
        """The part, and how many of the line's last bytes decide it."""
        start = line.find(self.after)
        return line[start + 1 : line.rfind(self.before)], len(line) - start


class _Kind(Struct, gc=False):
    code: int
    """Its roles, and above them a hash of all that was found in it."""
    head: Callable[[bytes], Any] = _WHOLE_LINE
    """Matches as much of a line as names its writer."""
    depends: _Part = _Part()
    """Other numbers here may make it another kind."""
    tells: _Part = _Part()
    """The numbers that a reader keeps."""
    step: re.Pattern[bytes] | None = None
    """Of an engine's step. Only its values may part two runs, or fewer are read than are kept."""


class Described(NamedTuple):
    """A number for each line. But for the roles, all that they say is which lines are alike."""

    code: Column
    shape: Column
    told: Column
    writer: Column
    """0 if the line names none."""


class Shapes:
    """Those of one source."""

    def __init__(self, events: Events, foreign: ForeignPrefixes) -> None:
        self._events = events
        self._foreign = foreign
        self._deciding = _loosened(tuple(events.patterns))
        self._writers: dict[Identity, int] = {None: 0}
        self._said = [frozenset[str | None]()]
        self.met_new = False
        """Whether the last chunk had a line of a new shape."""
        self._forget()

    def _forget(self) -> None:
        self._ids: dict[object, int] = {}
        self._kinds = [_Kind(0)]
        self._table = array("q", [0] * len(_COLUMNS))
        self._heads: dict[bytes, int] = {}
        self._answers = {bit: Answers() for bit in (_NAMED, _DEPENDS, _TELLS)}
        self._remembered = 0

    def describe(self, lines: Lines) -> Described:
        if self._remembered > _MEMORY:
            self._forget()
        shapes, ids = self._known(lines)
        new = np.flatnonzero(ids == 0)
        self.met_new = bool(len(new))
        if not self.met_new:
            return self._describe(lines, shapes, ids)
        text = lines.text if len(new) == len(lines) else b"\n".join([*map(lines.__getitem__, new.tolist()), b""])
        if b'  File "' in text and self._foreign.learn(decoded(text)):
            self._forget()
            return self.describe(lines)
        their_shapes = np.fromiter(map(hash, map(shapes.__getitem__, new.tolist())), np.int64)
        self._events.shapes_met += len(set(their_shapes.tolist()))
        if not (screened := self._screened(text, len(new))):
            return self._describe(lines, shapes, ids)
        is_ordinary, stand_ins = screened
        ids[new[is_ordinary]] = -1
        described = self._describe(lines, shapes, ids)
        for column, theirs in zip(described, stand_ins._replace(shape=their_shapes), strict=True):
            column[new[is_ordinary]] = theirs[is_ordinary]
        return described

    @property
    def writers_met(self) -> int:
        return len(self._writers)

    def number_of(self, identity: Identity) -> int:
        """As in `Described.writer`."""
        if identity not in self._writers:
            self._writers[identity] = len(self._said)
            self._said.append(frozenset(identity or ()) - {None})
        return self._writers[identity]

    def says_less(self, writer: int, other: int) -> bool:
        """Whether its prefixes are some of the other's."""
        return self._said[writer] < self._said[other]

    def _known(self, lines: Lines) -> tuple[list[bytes], Column]:
        """Each line's shape, and the id of its kind or else 0."""
        shapes = lines.text.translate(None, _VARYING.encode()).split(b"\n")
        return shapes, np.fromiter(map(self._ids.get, shapes, itertools.repeat(0)), np.intp, len(lines))

    def _describe(self, lines: Lines, shapes: list[bytes], ids: Column) -> Described:
        """A line with the id -1 is left blank."""
        for each in np.flatnonzero(ids == 0).tolist():
            ids[each] = self._ids.get(shapes[each]) or self._add(shapes[each], shapes[each], lines[each])
        ids[ids < 0] = 0
        kinds, id_at = self._kinds, ids.data

        def variant(at: int) -> tuple[int, int]:
            part, size = kinds[id_at[at]].depends.of(lines[at])
            return self._variant(shapes[at], part, lines[at]), size

        def told(at: int) -> tuple[int, int]:
            kind, line = kinds[id_at[at]], lines[at]
            part, size = kind.tells.of(line)
            step = kind.step and kind.step.search(line)
            return hash(step.groups() if step else part), size

        def writer(at: int) -> tuple[int, int]:
            head = kinds[id_at[at]].head(lines[at])[0]
            return self._writer(head), len(head) + (kinds[id_at[at]].head is _WHOLE_LINE)

        def ask(bit: int, size: int, question: Question, answers: Column) -> Column:
            at = np.flatnonzero(self._column(_CODE, ids) & bit != 0)
            if len(at):
                own = ids[at]
                sizes = self._column(size, own)
                answers[at] = self._answers[bit].of(lines, at, sizes, question, None if bit == _NAMED else own)
            return answers

        ask(_DEPENDS, _DEPENDS_SIZE, variant, ids)
        return Described(
            self._column(_CODE, ids),
            self._column(_SHAPE, ids),
            ask(_TELLS, _TELLS_SIZE, told, np.zeros(len(ids), np.int64)),
            ask(_NAMED, _HEAD_SIZE, writer, np.zeros(len(ids), np.int32)),
        )

    def _column(self, index: int, ids: Column) -> Column:
        return np.frombuffer(self._table, np.int64)[index :: len(_COLUMNS)][ids]

    def _add(self, key: object, shape: bytes, line: bytes) -> int:
        kind = self._study(line)
        end = kind.head(line).end()
        head = 0 if kind.head is _WHOLE_LINE else end + len(re.split(rb"\d", line[end : end + _SLACK])[0])
        self._table.extend([kind.code, hash(shape), head, kind.depends.of(line)[1], kind.tells.of(line)[1]])
        self._ids[key] = len(self._kinds)
        self._kinds.append(kind)
        self._remembered += len(shape) + _ENTRY_BYTES
        return self._ids[key]

    def _variant(self, shape: bytes, part: bytes, line: bytes) -> int:
        """For other numbers in the part that a shape depends on. Mostly, the same is found as with some before."""
        key = hash(shape), hash(_MEASURE.sub(_magnitude, part))
        if key not in self._ids:
            messages = [piece for piece in self._pieces(line) if not piece.progress]
            found = shape, *((self._events.found_in(each.text.strip()), not identity_of(each)) for each in messages)
            self._ids[key] = self._ids.get(found) or self._add(found, shape, line)
            self._remembered += _ENTRY_BYTES
        return self._ids[key]

    def _screened(self, text: bytes, count: int) -> tuple[Column, Described] | None:
        """Prose never repeats a shape. So it is searched in bulk, and described by stand-ins with the same prefixes.

        Returns whether nothing is found in each line, and the stand-ins.
        """
        scanner = self._events.scanner(_UNTIDY)
        if scanner is None:
            return None
        texts = self._foreign.strip_all(decoded(text).split("\n")[:count])
        prefixes = guess_of_prefixes(texts)
        parts = re.split(f"\n({prefixes.pattern})", "\n".join(["", *texts]).replace("\r", "\0"), flags=prefixes.flags)
        if len(parts) != 2 * count + 1:  # A prefix that ends its line can take the line's end with it.
            return None
        messages = Lines("\n".join([*map(str.strip, parts[2::2]), ""]).encode())
        stand_ins = Lines(f"{_STAND_IN}\n".join([*parts[1::2], ""]).encode())
        described = self._describe(stand_ins, *self._known(stand_ins))
        is_ordinary = described.code & _PLAIN != 0
        suspects = scanner.suspects(messages.text)
        places = np.searchsorted(messages.bounds[1:-1], [end for end, _ in suspects]).tolist()
        for at, pattern in {(at, pattern) for at, (_, pattern) in zip(places, suspects, strict=True)}:
            if is_ordinary[at] and tester(pattern)(messages[at]):
                is_ordinary[at] = False
        return is_ordinary, described

    def _raw(self, line: bytes) -> str:
        return self._foreign.strip(decoded(line).removesuffix("\r"))

    def _pieces(self, line: bytes) -> list[Piece]:
        return pieces_of_redrawn(0, self._raw(line))

    def _study(self, line: bytes) -> _Kind:
        found = self._pieces(line)
        role, verdict = roles.QUIET, []
        depends: list[_Landmarks] = []
        tells: list[_Landmarks] = []
        for piece in found:
            text = piece.text.strip()
            if piece.progress:
                role |= roles.WORK | roles.PROGRESS | roles.BAR * numbers_steps(text)
            elif text:
                role &= ~roles.QUIET
                matched, own, kept = self._role(text, piece.fields)
                role, tells = role | own, tells + kept
                verdict.append((matched, piece.fields.get("level")))
                depends += [("", "")] if _GARBLED.match(text) else self._deciding(text)
        kind = _Kind(role | _NAMED * any(map(identity_of, found)) | _DEPENDS * bool(depends) | _TELLS * bool(tells))
        writers = {identity_of(piece) for piece in found if not piece.progress}
        kind.code |= roles.SHARED * (None in writers and len(writers) > 1)
        if len(writers - {None}) > 1 or (len(writers) > 1 and role & roles.EVENT):
            kind.code |= roles.UNIQUE | roles.EVENT
        elif (last := identity_of(found[-1])) and identity_of(found[0]) in (None, last):
            kind.head = self._head_of(line, last)
        if role & roles.METRIC and _is_tidy(self._raw(line), found):
            kind.code |= roles.TIDY
        if [piece.text.strip() for piece in found] == [_STAND_IN]:
            kind.code |= _PLAIN
        if depends:
            kind.depends = _part(line, depends)
        if tells:
            is_counted = role & roles.EVENT and any("repeats" in piece.fields for piece in found)
            kind.tells = _Part(_part(line, tells).after) if is_counted else _part(line, tells)
        if role & roles.ORDERED:
            verdict = [(steps, level) for matched, level in verdict if (steps := self._events.steps_among(matched))]
            if tells and len(verdict) == 1 and not role & roles.EVENT:
                pattern = self._events.patterns[verdict[0][0][0]]
                kind.step = re.compile(pattern.removeprefix("^").encode())  # Its groups come sooner than RE2's.
        else:
            verdict.append(((), " ".join(name for name in IDENTITY if name in found[-1].fields)))
        kind.code += hash(tuple(verdict)) % (2**63 // VERDICT) * VERDICT
        return kind

    def _role(self, text: str, fields: dict[str, str]) -> tuple[tuple[int, ...], int, list[_Landmarks]]:
        """What is found in a message, its roles, and what stands around each part of it that a reader keeps."""
        matched: tuple[int, ...]
        if text == _STAND_IN:
            matched, role, kept = (), 0, []
        elif call := call_in(text):
            is_call = bool(call["operation"])
            return (), (roles.MEMBER | roles.WORK) * is_call, [(COMMUNICATOR, "")] * is_call
        else:
            matched, role, valued = self._events.roles_of(text)
            kept = [each for pattern in valued for each in _around(pattern, text)]
        role |= role_in_traceback(text, is_sign=bool(role & roles.PASSAGE and role & roles.EVENT))
        role |= roles.LOGGED * ("level" in fields)
        if LEVELS.get(fields.get("level")) == "error":
            role |= roles.EVENT
        if role & roles.EVENT and is_export(text):
            role |= roles.UNIQUE  # The last before a launch holds.
        if "padded" in fields or (role & roles.INIT and " commId " not in text):
            role |= roles.EVENT | roles.UNIQUE | roles.TROUBLE * ("padded" in fields)
        if role & roles.EXACT or (role & roles.PASSAGE and role & roles.EVENT):
            kept.append((re.split(r"\d", text[:_LANDMARK])[0].rstrip(_VARYING), ""))
        elif role & roles.EVENT and "repeats" in fields:
            kept.append(("[repeated ", ""))
        return matched, role, kept

    def _head_of(self, line: bytes, identity: Identity) -> Callable[[bytes], Any]:
        """Up to the first closing sign at which the writer is known. No such sign is left out of a shape."""
        for sign in _PREFIX_END.finditer(line[:_LONGEST_HEAD].decode("latin-1")):
            head, rest = line[: sign.end()], line[sign.end() :]
            if self._writer(head) != self.number_of(identity):
                continue
            # A later prefix has the last word, and may hold the same number by chance.
            if identity_of(self._pieces(head + rest.translate(_OTHER_DIGITS))[-1]) == identity:
                escaped = re.escape(head[-1:])
                return re.compile(b"(?:[^%b]*%b){%d}" % (escaped, escaped, head.count(head[-1:]))).match
        return _WHOLE_LINE

    def _writer(self, head: bytes) -> int:
        if head in self._heads:
            return self._heads[head]
        first, redrawn, last = head.rstrip(b"\r").partition(b"\r")
        head = _COLUMN_OF_FIGURES.sub(b"0.0", _CLOCK.sub(b":00:00", first + redrawn + last.rpartition(b"\r")[2]))
        if head not in self._heads:
            identity = identity_of(self._pieces(head + b" x")[-1]) or identity_of(self._pieces(head)[-1])
            self._heads[head] = self.number_of(identity)
            self._remembered += len(head) + _ENTRY_BYTES
        return self._heads[head]


@functools.lru_cache(maxsize=2)
def _loosened(patterns: tuple[str, ...]) -> Callable[[str], Iterator[_Landmarks]]:
    """A search for the parts of a message in which other numbers could change which patterns are found."""
    loose = [(pattern, with_any_numbers(pattern) or pattern) for pattern in patterns]
    rows = [(pattern, each, wide) for pattern, each in loose if (wide := with_any_notation(each)) != pattern]
    found = any_of_many(tuple(wide for _, _, wide in rows))

    def deciding(text: str) -> Iterator[_Landmarks]:
        for pattern, each, wide in map(rows.__getitem__, found(text.encode()) or ()):
            if not tester(each)(text.encode()):
                yield from _around(wide, text)
            elif each != pattern:
                yield from _around(each, text, groups_only=True)

    return deciding


def _is_tidy(raw: str, found: list[Piece]) -> bool:
    bar, message = bar_and_message(0, raw)
    bars, last = [piece.text.strip() for piece in found if piece.progress], found[-1]
    is_same = (message.text, identity_of(message)) == (last.text, identity_of(last))
    return is_same and len(found) == len(bars) + 1 and bar == "".join(bars[-1:])


def _magnitude(number: re.Match[bytes]) -> bytes:
    return b"%be%d" % (number[1], len(number[2]))


_searcher = functools.lru_cache(maxsize=256)(compiled)


def _around(pattern: str, text: str, groups_only: bool = False) -> list[_Landmarks]:
    """What stands before the first number in the pattern's matches, or in their groups, and after the last."""
    matches = _searcher(pattern).finditer(text)
    spans = [match.span(at) for match in matches for at in (range(1, match.re.groups + 1) if groups_only else [0])]
    numbers = [number.span() for span in spans if span[0] >= 0 for number in _NUMBER.finditer(text, *span)]
    if not numbers:
        return []
    left, right = text[: min(numbers)[0]].rstrip(_VARYING), text[max(numbers)[1] :].lstrip(_VARYING)
    return [(re.split(r"\d", left[-_LANDMARK:])[-1], re.split(r"\d", right[:_LANDMARK])[0])]


def _part(line: bytes, spans: Sequence[_Landmarks]) -> _Part:
    """One that holds them all. Colors and wrappers can change the text around a span, so it may be shortened."""
    afters = [next(filter(line.__contains__, _ends(after.encode())), b"\n") for after, _ in spans]
    befores = [next(filter(line.__contains__, _starts(before.encode())), b"") for _, before in spans]
    return _Part(min(afters, key=line.find), max(befores, key=line.rfind))


def _ends(text: bytes) -> Iterable[bytes]:
    return (text[start:] for start in range(len(text)))


def _starts(text: bytes) -> Iterable[bytes]:
    return (text[:end] for end in range(len(text), 0, -1))
