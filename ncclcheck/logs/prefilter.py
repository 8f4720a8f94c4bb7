"""Searches a line for a thousand patterns, by first looking for a literal part of each.

One automaton for them all outgrows its memory on varied text. So a pattern is compiled, and tried, only once a line
holds one of its literals. For a short log RE2 looks for those, since it is ready at once. Hyperscan takes a
second to prepare, and is then many times as fast.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from ncclcheck.logs.literals import required_literals
from ncclcheck.logs.patterns import Matcher, any_of, tester, without_names

LINES_OF_A_LONG_LOG = 15_000

_COUNTED = re.compile(r"(?<!\\)\{(\d+),\d+\}")
_NEGATED = re.compile(r"\\.|\[\^(?![]-])")
_literals = functools.cache(required_literals)


class Prefilter:
    """`match` is as `any_of`. It changes to the way for long logs when it has been given enough lines."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = tuple(patterns)
        self._lines = 0
        self.match: Matcher = self._match_while_short

    def _match_while_short(self, line: bytes) -> list[int] | None:
        self._lines += 1
        if self._lines >= LINES_OF_A_LONG_LOG and self._patterns:
            self.match = Scanner(self._patterns).match
        return self._short(line)

    @functools.cached_property
    def _short(self) -> Matcher:
        return for_short_logs(self._patterns)


def for_short_logs(patterns: Iterable[str]) -> Matcher:
    """As `any_of`."""
    return _for_short_logs(tuple(patterns))


@functools.lru_cache(maxsize=4)
def _for_short_logs(patterns: tuple[str, ...]) -> Matcher:
    # RE2 builds a trie only of members that are plain literals. Any other member makes all its states larger.
    literals: dict[str, list[int]] = defaultdict(list)
    others: dict[str, list[int]] = defaultdict(list)
    for index, pattern in enumerate(patterns):
        for sign in _signs(pattern):
            (literals if _literals(pattern) else others)[sign].append(index)
    searches = [(any_of(signs), list(signs.values())) for signs in (literals, others) if signs]

    def match(line: bytes) -> list[int] | None:
        candidates = {index for search, owners in searches for sign in search(line) or () for index in owners[sign]}
        return [index for index in candidates if tester(patterns[index])(line)] or None

    return match


class Scanner:
    """For long logs. Hyperscan alone decides on the frequent patterns, which saves reading their lines twice."""

    def __init__(self, patterns: Iterable[str], frequent: Collection[str] = ()) -> None:
        import hyperscan

        self._patterns, frequent = tuple(patterns), frozenset(frequent)
        database = _database(self._patterns, frequent)
        self._scan, self._scratch = database.scan, hyperscan.Scratch(database)
        self._decided = {index for index, pattern in enumerate(self._patterns) if pattern in frequent}

    def match(self, line: bytes) -> list[int] | None:
        """As `any_of`."""
        found: set[int] = set()
        self._scan(line, _note, 0, found, self._scratch)
        if not found:
            return None
        return [index for index in found if index in self._decided or tester(self._patterns[index])(line)]

    def ends(self, lines: bytes) -> list[int]:
        """Where each match that there may be ends."""
        ends: list[int] = []
        self._scan(lines, _note_end, 0, ends, self._scratch)
        return ends


def _note(index: int, start: int, end: int, flags: int, found: set[int]) -> None:
    found.add(index)


def _note_end(index: int, start: int, end: int, flags: int, ends: list[int]) -> None:
    ends.append(end)


@functools.lru_cache(maxsize=4)
def _database(patterns: tuple[str, ...], frequent: frozenset[str]) -> Any:
    import hyperscan as hs

    exact = hs.HS_FLAG_ALLOWEMPTY | hs.HS_FLAG_UTF8 | hs.HS_FLAG_MULTILINE
    rows = [
        (
            _within_a_line(without_names(sign)).encode(),
            index,
            exact if pattern in frequent else exact | hs.HS_FLAG_PREFILTER,
        )
        for index, pattern in enumerate(patterns)
        for sign in ([pattern] if pattern in frequent else _signs(pattern))
    ]
    expressions, ids, flags = map(list, zip(*rows, strict=True))
    database = hs.Database()
    database.compile(expressions=expressions, ids=ids, flags=flags)
    return database


def _within_a_line(pattern: str) -> str:
    """The same on one line, but among many it cannot run on into the next."""
    return _NEGATED.sub(lambda found: found[0] if found[0] != "[^" else r"[^\n", pattern)


def _unbounded(pattern: str) -> str:
    """Counting a repeat makes an automaton large, and slow to build."""
    return _COUNTED.sub(lambda count: "*" if count[1] == "0" else "+", pattern)


def _signs(pattern: str) -> list[str]:
    """Simpler patterns, one of which is found wherever this one is."""
    literals = _literals(pattern)
    return [re.escape(literal) for literal in dict.fromkeys(literals)] if literals else [_unbounded(pattern)]
