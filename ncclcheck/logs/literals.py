"""Derives from a pattern the fixed texts that its matches must hold, which are far cheaper to search for."""

import itertools
import re

_SHORTEST = 5
_TELLING = 12
_LONGEST = 24
_MOST_JOINED = 16
_GAP = "\0"
# While a pattern is taken apart, an escaped sign and a group that has been read each stand as one private character.
_FIRST_SIGN, _FIRST_GROUP = 0xE000, 0xE100
_SIGNS = {_FIRST_SIGN + code: code for code in range(128)}

_SIGN = r"\\(?P<sign>[ -/:-@\[-`{-~])"
_ESCAPE = r"\\[pPx]\{\^?\w*\}|\\[pP].|\\x..|\\\d+|\\."
_CLASS = r"\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]"
_SPECIAL = re.compile(rf"{_SIGN}|{_ESCAPE}|{_CLASS}|[.^$]")
_REPEAT = re.compile(r"[^|](?:[?*]|\{[\d,]*\})\??|\+\??")
_COUNTED_SIGN = re.compile(r"([^)])\{(\d\d?)\}\??")
_GROUP_START = re.compile(r"\(\?(?::|P?<\w+>)")
_INNERMOST_GROUP = re.compile(r"\(([^()]*)\)")
_PART = re.compile("[\0\ue100-\uf8ff]|[^\0\ue100-\uf8ff]+")
_UNREADABLE = re.compile(r"\(\?[a-zA-Z-]+\)|\\Q|[\ue000-\uf8ff]")
_NUMBER = re.compile(
    r"(-?(?:\d(?:\d|\\\.)*|\[(?!0-9\])\d[\d-]*\]|\\d\{(?![01]\b)[\d,]+\})|-(?=\\d|\(\?:\d))"
    rf"|(\((?:\?P<\w+>|(?!\?)))|\{{[\d,]+\}}|{_ESCAPE}|{_CLASS}"
)
_ANY_NUMBER = r"([-+.\d]+)"
_DIGITS = re.compile(
    rf"((?:\\d|\[[-+.,]*\\d[.,]*\])(?:[+*]|\{{1,\d+\}})(?:\\\.(?![?*]))?)"
    rf"|(\[\\[dw][., /-]*\]|\\w(?=[+*]))|{_ESCAPE}|{_CLASS}"
)


def with_any_numbers(pattern: str) -> str | None:
    """Where the pattern asks for certain digits, a sign or a number's length, this takes any number, as a group.

    It has no other groups. None if the pattern asks for no such thing.
    """
    loose = _NUMBER.sub(lambda part: _ANY_NUMBER if part[1] else "(?:" if part[2] else part[0], pattern)
    return loose if _ANY_NUMBER in loose else None


def with_any_notation(pattern: str) -> str:
    """Where the pattern asks for digits, a list or a name, this takes any sign, fraction and exponent."""
    return _DIGITS.sub(lambda part: r"[-+.,e\d]*" if part[1] else _wider(part[2]) if part[2] else part[0], pattern)


def _wider(characters: str) -> str:
    return r"[+.e\-" + characters.strip("[]") + "]"


def required_literals(pattern: str) -> list[str] | None:
    """Texts of which every match holds at least one. None if they would be too short to tell lines apart."""
    if _UNREADABLE.search(pattern):
        return None
    groups: dict[str, list[str]] = {}
    partial: set[str] = {_GAP}
    """What may match more than its literals, so that they cannot be joined to their neighbors."""

    def of_branch(branch: str) -> list[str]:
        parts = _PART.findall(branch)
        best = max((groups.get(part, [part]) for part in parts if part != _GAP), key=_shortest, default=[""])
        if _shortest(best) < _TELLING:
            for left, right in itertools.pairwise(parts):
                if left not in partial and right not in partial:
                    joined = [a + b for a in groups.get(left, [left]) for b in groups.get(right, [right])]
                    best = max(best, joined, key=_shortest) if len(joined) <= _MOST_JOINED else best
        return best

    def of_branches(text: str) -> list[str]:
        return [literal for branch in _REPEAT.sub(_GAP, text).split("|") for literal in of_branch(branch)]

    def read_group(group: re.Match[str]) -> str:
        name = chr(_FIRST_GROUP + len(groups))
        has_flags = group[1].startswith("?")
        groups[name] = [""] if has_flags else of_branches(group[1])
        if groups[name] != group[1].split("|"):
            partial.add(name)
        return name

    rest, found = _GROUP_START.sub("(", _SPECIAL.sub(_stand_in, pattern)), 1
    rest = _COUNTED_SIGN.sub(lambda run: run[1] * int(run[2]), rest)
    while found:
        rest, found = _INNERMOST_GROUP.subn(read_group, rest)
    literals = of_branches(rest)
    if _shortest(literals) < _SHORTEST:
        return None
    return [literal[:_LONGEST].translate(_SIGNS) for literal in literals]


def _shortest(literals: list[str]) -> int:
    return min(map(len, literals))


def _stand_in(special: re.Match[str]) -> str:
    return chr(_FIRST_SIGN + ord(special["sign"])) if special["sign"] else _GAP
