"""Finds the loggers that only pass on another program's output. Their level says nothing about its lines."""

import itertools
import re

from ncclcheck.logs.exceptions import TOP_FUNCTIONS
from ncclcheck.logs.line import LEVELS
from ncclcheck.logs.prefixes import VLLM_PREFIX, each_prefix, strip_prefixes

_CRASH = re.compile(rf"(?:(?P<header>Traceback \(most recent call last\):)|, in (?:{'|'.join(TOP_FUNCTIONS)}))$", re.M)
_LINES_PER_CHUNK = 200
_MOST_RELAYS = 64

_Logger = tuple[str | None, str | None]


def _logger(fields: dict[str, str]) -> _Logger:
    return fields.get("level"), fields.get("origin")


class Relays:
    """Those of one source, as in a script that logs each line of a subprocess, or a redirected stderr."""

    def __init__(self) -> None:
        self.known: set[_Logger] = set()

    def learn(self, lines: list[str]) -> None:
        if len(self.known) < _MOST_RELAYS:
            found = _before_crashes("\n".join(lines)) | set(map(_before_record, lines[:_LINES_PER_CHUNK]))
            self.known |= {each for each in found if LEVELS.get(each[0]) not in (None, "error")}

    def drop_level(self, fields: dict[str, str]) -> None:
        if _logger(fields) in self.known:
            del fields["level"]


def _before_crashes(text: str) -> set[_Logger]:
    """A logger's own traceback has the prefix on its first line at most. Only vLLM repeats it on every line."""
    headers: set[_Logger] = set()
    frames: set[_Logger] = set()
    for match in itertools.islice(_CRASH.finditer(text) if "Traceback" in text else (), _LINES_PER_CHUNK):
        line = text[text.rfind("\n", 0, match.start()) + 1 : match.end()]
        if not re.search(VLLM_PREFIX, line[:200]):
            (headers if match["header"] else frames).add(_logger(strip_prefixes(line)[1]))
    return headers & frames


def _before_record(line: str) -> _Logger:
    """The logger whose message is another's whole record, with a level and a time of its own."""
    outer: dict[str, str] = {}
    for said in each_prefix(line):
        if "level" in outer and "level" in said and "time" in said:
            return _logger(outer)
        outer |= said
    return None, None
