"""Rejoins messages that a terminal, an editor or rich's log handler broke over several lines."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ncclcheck.logs import limits
from ncclcheck.logs.line import Piece
from ncclcheck.logs.prefixes import IDENTITY, strip_prefixes

JOINED = "# joined to the line above"
"""Stands in a shared log for the rest of a wrapped line, so that the lines keep their numbers."""

_OWN_LINE = re.compile(
    r"\s*(?:[\w.:-]{0,64}:\d+:\d+ \[-?\d+\] |Traceback \(most|File \"|frame #\d|Last error:"
    r"|Exception raised from|\[rank\d"
    r"|(?:[a-z_]\w*\.)*(?:nccl)?[A-Z]\w*(?:Error|Exception)(?:\(\w+\))?(?::|$)|```|={8}|-{8})"
)
_LIKELY_OWN_LINE = re.compile(
    r"\s|[{|+#$*>│╭╰]|- |\[\w+\] |export |[A-Z][A-Z_]+=\S*$|nccl[A-Z]|\S*(?: \(\w+\))? ?NCCL (?:INFO|WARN|version)"
    r"|[\w./-]+(?::\d+)?: "
)
_STEP = re.compile(r"(?:[Ss]tep|perf)[ :]\d+[ :]")
"""Lines of metrics are often all of one length."""
_WHOLE_FRAME = re.compile(r'", line \d+, in \S+$')
_DECORATION = frozenset("|+=-*#│╭╰")
_USUAL_WIDTHS = (80, 100, 120, 132, 160, 200)
WIDTHS = range(40, 401)
_SAMPLE = 64
LONGEST_PASTE = 200_000
"""In characters."""
_RICH_PATH = re.compile(r" +[\w.-]{1,60}\.py:\d{1,6}\s*$")
_RICH_LEVEL_WIDTH = 9
_RICH_DEFAULT_WIDTH = 80

Glue = Callable[[str, str], str | None]
"""What stood between two lines before they were wrapped, or None if they are separate."""


def starts_message(text: str) -> bool:
    return _OWN_LINE.match(text) is not None


def rejoin(lines: list[str], first: int) -> Iterator[tuple[int, str]]:
    """Numbers the lines, joining them if the whole text was wrapped at one width."""
    glue = _find_wrapping(lines)
    return enumerate(lines, first) if glue is None else _joined(lines, first, glue)


def is_wrapped(lines: list[str]) -> bool:
    return _find_wrapping(lines) is not None


def _joined(lines: list[str], first: int, glue: Glue) -> Iterator[tuple[int, str]]:
    start, parts = 0, [lines[0]]
    for index in range(1, len(lines)):
        between = glue(lines[index - 1], lines[index])
        if between is None:
            yield first + start, "".join(parts)
            start, parts = index, [lines[index]]
        else:
            parts += [between, lines[index]]
    yield first + start, "".join(parts)


def _is_record(line: str) -> bool:
    return starts_message(line) or bool(_STEP.match(line) or strip_prefixes(line)[1])


def _continues(before: str, line: str) -> bool:
    if line.startswith("    ") and _WHOLE_FRAME.search(before):
        return False
    return bool(line) and line[:6] != before[:6] and before[:1] not in _DECORATION and not _is_record(line)


def _overflows(before: str, line: str, width: int) -> bool:
    """Whether the line's first word would not have fitted on the one before."""
    return len(before.rstrip()) + 1 + len(line.partition(" ")[0]) > width


def _likely_width(lines: list[str]) -> int:
    lengths = list(map(len, lines))
    width = max(lengths)
    if sum(lengths) <= LONGEST_PASTE and width not in _USUAL_WIDTHS:
        # Prose around a pasted log is not wrapped with it.
        usual = [usual for usual in _USUAL_WIDTHS if lengths.count(usual) >= 2]
        if usual and not any(len(line) > usual[-1] and _is_record(line) for line in lines):
            return usual[-1]
    return width


def _find_wrapping(lines: list[str]) -> Glue | None:
    """Judges by a sample of the nearly full lines: are they broken between words, cut at a column, or whole?"""
    width = _likely_width(lines)
    if width not in WIDTHS:
        return None
    long = (pair for pair in itertools.pairwise(lines) if width - 16 < len(pair[0]) <= width and pair[1])
    pairs = [pair for pair in itertools.islice(long, _SAMPLE) if pair[0][0] not in _DECORATION]
    broken = [(before, line) for before, line in pairs if _continues(before, line)]
    cut = [line for before, line in broken if len(before) == width]
    by_words = [(before, line) for before, line in broken if _breaks_sentence(before, line, width)]
    is_ragged = 3 * sum(len(before) < width - 1 for before, _ in by_words) > len(cut)
    if is_ragged and len({line for _, line in by_words}) >= 2:
        return _word_glue(width) if 2 * len(by_words) >= len(pairs) else None
    if 2 * len(cut) <= sum(len(before) == width for before, _ in pairs):
        return None
    # Some line has to be the longest, and in a loop's output it comes back with the same kind of line after it.
    if all(map(_looks_whole, cut)) or (len(set(cut)) == 1 and width not in _USUAL_WIDTHS):
        return None
    return _column_glue(width)


def _looks_whole(line: str) -> bool:
    """A progress bar starts with a carriage return."""
    return line.startswith("\r") or _LIKELY_OWN_LINE.match(line.lstrip()) is not None


def _breaks_sentence(before: str, line: str, width: int) -> bool:
    is_open = not before.rstrip().endswith((".", ":")) and not line[0].isupper()
    return is_open and _overflows(before, line, width) and not _LIKELY_OWN_LINE.match(line)


def _column_glue(width: int) -> Glue:
    def glue(before: str, line: str) -> str | None:
        if len(before) == width and line and not _is_record(line) and before.strip("=-+"):
            return ""
        # Copying from a terminal drops a space in the last column.
        if len(before) == width - 1 and _continues(before, line) and not _LIKELY_OWN_LINE.match(line):
            return " "
        return None

    return glue


def _word_glue(width: int) -> Glue:
    def glue(before: str, line: str) -> str | None:
        if len(before) > width or not _continues(before, line) or _LIKELY_OWN_LINE.match(line):
            return None
        return _between(before, line, width)

    return glue


def _between(before: str, line: str, width: int) -> str | None:
    if not _overflows(before, line, width):
        return None
    is_folded_word = len(before) >= width and " " not in before.strip()
    return "" if is_folded_word or before.endswith(" ") else " "


@dataclass
class _Record:
    head: Piece
    column: int
    lines: list[Piece]


class RichRecords:
    """rich's handler writes `[time] LEVEL    message   file.py:12` and indents the rest to the message's column."""

    def __init__(self) -> None:
        self.open: dict[tuple[str | None, ...], _Record] = {}

    def awaits(self, fields: dict[str, str]) -> bool:
        """Whether a line with these prefixes may continue a record."""
        return tuple(map(fields.get, IDENTITY)) in self.open

    def take(self, piece: Piece) -> list[Piece]:
        """The messages that are complete, now that this piece has come."""
        writer = tuple(piece.fields.get(name) for name in IDENTITY)
        record = self.open.get(writer)
        if record is not None and self._belongs(record, piece):
            record.lines.append(piece)
            return []
        complete = self._finish(self.open.pop(writer)) if record is not None else []
        if "padded" not in piece.fields or len(self.open) >= limits.PROCESSES or len(piece.text) > WIDTHS.stop:
            return [*complete, piece]
        self.open[writer] = _Record(piece, 0, [])
        return complete

    def flush(self) -> list[Piece]:
        complete = [piece for record in self.open.values() for piece in self._finish(record)]
        self.open.clear()
        return complete

    @staticmethod
    def _belongs(record: _Record, piece: Piece) -> bool:
        if "level" in piece.fields or len(record.lines) >= limits.WRAPPED_LINES or len(piece.text) > WIDTHS.stop:
            return False
        indent = len(piece.text) - len(piece.text.lstrip())
        if not record.lines:
            record.column = indent
        return indent >= max(record.column, _RICH_LEVEL_WIDTH)

    @staticmethod
    def _finish(record: _Record) -> list[Piece]:
        head = record.head
        path = _RICH_PATH.search(head.text)
        texts = [head.text[: path.start()] if path else head.text.rstrip()]
        texts += [piece.text[record.column :].rstrip() for piece in record.lines]
        room = _RICH_DEFAULT_WIDTH - record.column - (len(path[0].strip()) + 1 if path else 0)
        width = max(room, *map(len, texts))
        messages = [Piece(head.number, texts[0], head.fields)]
        for piece, before, text in zip(record.lines, texts, texts[1:], strict=False):
            between = _between(before, text, width) if text and not starts_message(text) else None
            if between is None:
                messages.append(Piece(piece.number, text, head.fields))
            else:
                messages[-1].text += between + text
        return messages
