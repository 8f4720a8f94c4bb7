"""Decides how much of one cleaned line may be shared: all of it, the parts that we know, or nothing."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ncclcheck.logs import limits
from ncclcheck.logs.environment import ADVICE
from ncclcheck.logs.exceptions import ANNOUNCES
from ncclcheck.logs.patterns import any_of, compiled
from ncclcheck.logs.prefilter import any_of_many
from ncclcheck.reporting.sharing import kinds
from ncclcheck.reporting.sharing.user_text import GAP, user_text
from ncclcheck.rules.catalogue import all_signatures
from ncclcheck.rules.message import without_numbers
from ncclcheck.system.secrets import Span, masked

LEFT_OUT = "# left out"
MOST_FOUND = 64
"""Matches of one pattern in one line."""

_TELLING_CHARS = 300

_IS_WHOLE = any_of(kinds.WHOLE)
_WILDCARD = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|(\.(?:[*+]|\{\d*,\d+\})\??)")
_WORD = re.compile(r"[\w.+]*", re.ASCII)
_SAYS_SOMETHING = re.compile(r"[^\W_]")


class Diagnostics:
    """`failures` are the lines in which the run failed. They are shared whole, as are their twins on other ranks."""

    def __init__(self, failures: Iterable[str] = (), failed_files: Iterable[str] = ()) -> None:
        self._failed_files = set(failed_files)
        self._whole_failures = set(map(without_numbers, failures))
        self._failures = set(map(_shape, self._whole_failures))
        self._signatures = [signature.pattern for signature in all_signatures()]
        self._found = any_of_many(tuple(self._signatures))
        self._parts = any_of(kinds.PARTS)
        self._shown = functools.lru_cache(4096)(self._decide)

    def shown(self, text: str, *, trusted: bool = False, logged: bool = False) -> str:
        """LEFT_OUT if none of it may be shared. `logged` says that a logger gave the line a level."""
        if _IS_WHOLE(text.encode(errors="replace")) or not _SAYS_SOMETHING.search(text):
            return text
        decide = self._shown if len(text) <= limits.QUOTE_CHARS else self._decide
        return decide(text.encode(errors="replace").decode(), trusted, logged)

    def is_a_program(self, file: str) -> bool:
        """Whether a frame's source line may be shared. Another file may hold the code that a model wrote."""
        return "-packages/" in file or file in self._failed_files

    def is_in_a_failure(self, fragment: str) -> bool:
        shape = _shape(fragment)
        return bool(shape) and any(shape in failure for failure in self._whole_failures)

    def matched(self, text: str, *, with_values: bool = False) -> list[Span]:
        """What the rules' signatures match in it. A value such as `(?P<reason>.*)` can hold anything."""
        return [span for pattern in self._hits(text) for span in _spans(pattern, text, with_values)]

    def _decide(self, text: str, trusted: bool, logged: bool) -> str:
        if text == LEFT_OUT:
            return text
        if trusted or _shape(text) in self._failures:
            return self._without_user_text(text)
        parts = set(self._parts(text.encode()) or ())
        if kinds.VERSIONS in parts and ADVICE.search(text):
            parts.remove(kinds.VERSIONS)  # Alone, a version that is only advised would read as the one in use.
        kept = self.matched(text, with_values=True)
        kept += [span for index in parts for span in _spans(kinds.PARTS[index], text)]
        # The word by which a logger's record announces the traceback under it.
        if logged and (word := ANNOUNCES.search(text)):
            kept.append(word.span())
        if not kept:
            return LEFT_OUT
        return self._without_user_text(_only(text, [*kept, *_spans(kinds.WEIGHT, text)]))

    def _hits(self, text: str) -> list[str]:
        return [self._signatures[index] for index in sorted(self._found(text.encode()) or ())]

    def _without_user_text(self, text: str) -> str:
        """What a rule matched stays, so that the rule fires again."""
        if not (found := list(user_text(text))):
            return text
        matched = self.matched(text)
        hidden: list[Span] = []
        for start, end, is_named in found:
            inside = [(max(start, first), min(end, last)) for first, last in matched if first < end and last > start]
            if not inside:
                hidden.append((start, end))
            elif is_named:
                hidden += _between(text, inside, start, end)
        return masked(text, hidden, lambda _: GAP)


def _shape(text: str) -> str:
    """The same on every rank, and wherever the line was cut for quoting."""
    return without_numbers(text[: limits.QUOTE_CHARS].removeprefix("| "))[:_TELLING_CHARS].strip()


def _only(text: str, kept: list[Span]) -> str:
    return masked(text, _between(text, kept, 0, len(text)), lambda _: GAP)


def _between(text: str, kept: list[Span], start: int, end: int) -> Iterator[Span]:
    """The gaps that say something, without the blanks at their ends. No word is cut."""
    for first, last in [*sorted(kept), (end, end)]:
        gap = text[start:first]
        if start and text[start - 1].isalnum():
            gap = gap[_word_length(gap) :]
        if first < end and text[first].isalnum():
            first -= (cut := _word_length(gap[:-200:-1]))
            gap = gap[: len(gap) - cut]
        if _SAYS_SOMETHING.search(gap):
            yield first - len(gap.lstrip(" \t:")), first - (len(gap) - len(gap.rstrip()))
        start = max(start, last)


def _word_length(text: str) -> int:
    word = _WORD.match(text)
    return word.end() if word else 0


def _spans(pattern: str, text: str, with_values: bool = False) -> Iterator[Span]:
    """Without what a wildcard such as `.*` passed over."""
    marked, gaps, values = _marked(pattern)
    for _, match in zip(range(MOST_FOUND), marked.finditer(text), strict=False):
        position = match.start()
        for start, end in sorted(match.span(index) for index in gaps):
            if end > start:
                yield position, start
                position = end
        yield position, match.end()
        yield from (match.span(index) for index in values if with_values and match.start(index) >= 0)


@functools.cache
def _marked(pattern: str) -> tuple[Any, list[int], list[int]]:
    """With a group around each wildcard: the numbers of those groups, and of the pattern's own named ones."""
    marked = compiled(_WILDCARD.sub(lambda m: f"(?P<gap{m.start()}>{m[0]})" if m[1] else m[0], pattern))
    gaps = [index for name, index in marked.groupindex.items() if re.fullmatch(r"gap\d+", name)]
    return marked, gaps, [index for index in marked.groupindex.values() if index not in gaps]
