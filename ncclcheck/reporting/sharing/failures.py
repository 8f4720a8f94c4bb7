"""Picks the lines in which a run failed, which are shared whole."""

import re
from collections.abc import Iterator, Sequence

from ncclcheck.model.logs import Hit, LoggedException, Logs, Place
from ncclcheck.model.report import Finding, quoted_lines
from ncclcheck.reporting.sharing.diagnostics import Diagnostics
from ncclcheck.rules.catalogue import all_rules

_TEXT_SETTING = re.compile(r"""\w(?:=|["']: )["']""")
"""A line with several is a dump of a config, in which a rule reads one value."""
_FROM_NCCL = re.compile(r"(?::\d+|[\])]) NCCL WARN")
_WORDS = re.compile(r"(?:[^\W\d_]+[,:.]? ){3}|[\u3040-\u9fff\uac00-\ud7af]")
_COMPLAINING = re.compile(r"(?:[a-z_-]+: )?(?:Failed|Error)\b")
_ASKING = re.compile(r"\b(?:I|[Mm]y|me) |\w\?(?: |$)")
_MEMORY = re.compile(r"\b[KMG]iB\b")
"""PyTorch's figures, which rules read from wherever a paste broke them."""


def failure_lines(logs: Logs, findings: Sequence[Finding]) -> Iterator[str]:
    """Evidence counts only if it is an event or an error: for a hang, a finding quotes whatever came last."""
    quoted = quoted_lines(findings)

    def is_quoted(place: Place | None) -> bool:
        return place is not None and place.key in quoted

    yield from (each.place.text for each in logs.warnings if each.quoted or _FROM_NCCL.search(each.place.text))
    yield from (event.place.text for event in logs.exits)
    yield from (each.last_error.text for each in logs.sources if each.last_error and is_quoted(each.last_error))
    sought = quoted_lines(each for each in findings if each.id not in all_rules() or all_rules()[each.id].signatures)
    diagnostics = Diagnostics()
    for hit in (hit for hit in logs.hits if hit.place.key in sought):
        is_dump = len(_TEXT_SETTING.findall(hit.place.text)) > 1
        if not (is_dump or _is_joined(hit, logs) or _is_spoken(hit, diagnostics)):
            yield hit.place.text
    for exception in failed_with(logs, findings):
        yield from _message_lines(exception, diagnostics)


def failed_with(logs: Logs, findings: Sequence[Finding]) -> Iterator[LoggedException]:
    """Not one that the run got over, such as a sandbox's from the code that a model wrote."""
    quoted = quoted_lines(findings)
    named = {hit.exception for hit in logs.hits if hit.place.key in quoted}
    for each in logs.exceptions:
        if each.id in named or each.place.key in quoted or (each.frames and not each.harmless):
            yield each


def _is_spoken(hit: Hit, diagnostics: Diagnostics) -> bool:
    """A prompt that quotes an error: no logger wrote it, and it leads up to the error with words, or asks."""
    if hit.level in ("warning", "error") or hit.exception is not None:
        return False
    text = hit.place.text
    lead = text[: min((start for start, _ in diagnostics.matched(text)), default=0)]
    return bool(_ASKING.search(text) or (_WORDS.search(lead) and not _COMPLAINING.match(lead)))


def _is_joined(hit: Hit, logs: Logs) -> bool:
    """A match in a message of several lines quotes them all as one."""
    exception = logs.exception_of(hit)
    return exception is not None and exception.place.line == hit.place.line


def _message_lines(exception: LoggedException, diagnostics: Diagnostics) -> Iterator[str]:
    """Where a log has no prefixes, the lines after a message look like more of it. Those that a rule matched are."""
    first = exception.place.text.removeprefix("| ")
    more = exception.message.split("\n")
    lines = [first, *(more[1:] if first.endswith(more[0]) else more)]
    matched = diagnostics.matched(" ".join(lines)) if len(lines) > 1 else []
    start = 0
    for number, line in enumerate(lines):
        end = start + len(line)
        is_opening = number == 0 or (number == 1 and not first.partition(": ")[2].strip())
        is_matched = any(min(ends, end) > max(begins, start) for begins, ends in matched)
        # A line that matches alone needs no more than that part, unless it is evidence.
        if is_opening or (is_matched and not diagnostics.matched(line)) or _MEMORY.search(line):
            yield from (line, f"what():  {line}")
        start = end + 1
