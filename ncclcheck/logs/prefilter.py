"""Searches a line for a thousand patterns, by first looking for a literal part of each.

One automaton for them all takes 0.1 s to build, and outgrows its memory on varied text. RE2's own filter is fast, but
compiles every pattern first, which takes longer still. So until a log proves long, we pick the literals ourselves, and
compile a pattern only once a line holds its literal.
"""

import functools
import re
from collections.abc import Iterable

from ncclcheck.logs.patterns import Matcher, any_of, filter_of, searcher

LINES_BEFORE_FILTER = 3000
_SHORTEST = 8
_LONGEST = 20
_GAP = "\0"
_ESCAPE = r"\\[pPx]\{\w*\}|\\[pP].|\\x..|\\."
_CLASS = r"\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]"
_OPERATOR = r"[.^$?*+]|\{[\d,]*\}"
_OPTIONAL = r"[^\\()|](?=[?*{])"
_NO_LITERAL = re.compile("|".join([_ESCAPE, _CLASS, _OPERATOR, _OPTIONAL]))
_INNERMOST_GROUP = re.compile(r"\([^()]*\)")
_FLAGS = re.compile(r"\(\?[a-zA-Z-]+\)|\\Q")


def required_literals(pattern: str) -> list[str] | None:
    """Texts of which every match holds at least one. None if there are none to be had outside its groups."""
    if _FLAGS.search(pattern):
        return None
    rest, groups = _NO_LITERAL.sub(_GAP, pattern), 1
    while groups:
        rest, groups = _INNERMOST_GROUP.subn(_GAP, rest)
    longest = [max(branch.split(_GAP), key=len) for branch in rest.split("|")]
    return [literal[:_LONGEST] for literal in longest] if min(map(len, longest)) >= _SHORTEST else None


class Prefilter:
    """`match` is as `any_of`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = tuple(patterns)
        self._lines = 0
        self._lazy = _lazy_filter(self._patterns)
        self.match: Matcher = self._match_while_short

    def _match_while_short(self, line: bytes) -> list[int] | None:
        self._lines += 1
        if self._lines >= LINES_BEFORE_FILTER and self._patterns:
            self.match = filter_of(self._patterns)
        return self._lazy(line)


@functools.lru_cache(maxsize=4)
def _lazy_filter(patterns: tuple[str, ...]) -> Matcher:
    literals = [required_literals(pattern) for pattern in patterns]
    signs = ("|".join(own) if own else pattern for pattern, own in zip(patterns, literals, strict=True))
    candidates = any_of(signs)

    def match(line: bytes) -> list[int] | None:
        found = candidates(line)
        return found and [index for index in found if not literals[index] or searcher(patterns[index])(line)]

    return match
