"""Searches a line for a thousand patterns, by first looking for a literal part of each.

One automaton for them all outgrows its memory on varied text. So a pattern is compiled, and tried, only once a line
holds one of its literals. RE2 looks for those in single lines. Hyperscan takes a second to prepare, and then searches
many lines in one call.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from ncclcheck.logs.literals import required_literals
from ncclcheck.logs.patterns import Matcher, any_of, tester, without_names

_COUNTED = re.compile(r"(?<!\\)\{(\d+),\d+\}")
_NEGATED = re.compile(r"\\.|\[\^(?![]-])")
_literals = functools.cache(required_literals)


@functools.lru_cache(maxsize=4)
def any_of_many(patterns: tuple[str, ...]) -> Matcher:
    """As `any_of`."""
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
    """`frequent` are the patterns whose literals would be found on too many lines. They are searched for whole."""

    def __init__(self, patterns: Sequence[str], frequent: Collection[str]) -> None:
        import hyperscan

        self._patterns = patterns
        self._database = _database(tuple(patterns), frozenset(frequent))
        self._scratch = hyperscan.Scratch(self._database)

    def suspects(self, lines: bytes) -> list[tuple[int, str]]:
        """Where each match that there may be ends, and its pattern."""
        found: list[tuple[int, str]] = []

        def note(index: int, start: int, end: int, flags: int, context: object) -> None:
            found.append((end, self._patterns[index]))

        self._database.scan(lines, note, 0, None, self._scratch)
        return found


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
