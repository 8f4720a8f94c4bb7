"""One pattern for many fixed strings."""

import re
from collections.abc import Collection
from itertools import groupby
from os.path import commonprefix

MOST_BRANCHINGS = 40


def any_literal(words: Collection[str]) -> str:
    """Matches the longest word that fits. Shared beginnings are written once, which keeps 1,000 host names quick."""
    return _tree(sorted(set(words)), 0) if words else "(?!)"


def _tree(words: list[str], depth: int) -> str:
    if len(words) == 1 or depth > MOST_BRANCHINGS:
        return f"(?:{'|'.join(map(re.escape, reversed(words)))})"
    shared = commonprefix(words)  # noqa: RUF071 (these are words, not paths)
    rests = [word[len(shared) :] for word in words]
    branches = [_tree(list(group), depth + 1) for _, group in groupby(filter(None, rests), lambda rest: rest[0])]
    return f"{re.escape(shared)}(?:{'|'.join(branches)}){'?' if '' in rests else ''}"
