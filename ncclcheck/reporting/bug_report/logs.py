"""The user's logs on their way into a report: read more than once, and redacted as a stream."""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO

from ncclcheck.logs import limits
from ncclcheck.logs.cleaning import strip_colours
from ncclcheck.logs.inputs import LogInput, open_inputs
from ncclcheck.logs.plain_pickle import load_plain
from ncclcheck.logs.ras import ras_as_text
from ncclcheck.logs.reports import split_reports
from ncclcheck.logs.streams import Content, Unreadable, describe
from ncclcheck.logs.wrapping import JOINED, rejoin
from ncclcheck.model.errors import UsageError
from ncclcheck.reporting.redaction.redactor import Redactor
from ncclcheck.reporting.sharing.lines import LineFilter

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_LONGEST_KEY = 16_000


@contextlib.contextmanager
def rereadable(paths: Sequence[str]) -> Iterator[list[LogInput]]:
    """A pipe is copied to a nameless file first. In the order of their names, as `explain` reads them."""
    with contextlib.ExitStack() as copies:
        logs = []
        for log in open_inputs(paths):
            if log.once and (log.name == "stdin" or os.path.exists(log.name)) and not os.path.isdir(log.name):
                copy = copies.enter_context(tempfile.TemporaryFile())
                try:
                    with log.open() as stream:
                        shutil.copyfileobj(stream, copy)
                    copy.flush()
                except OSError as error:
                    raise UsageError(f"{log.name}: {describe(error)}.") from error
                log = dataclasses.replace(log, open=partial(_from_the_start, copy.fileno()), once=False)
            logs.append(log)
        yield _without_reports(sorted(logs, key=lambda log: log.name))


def _without_reports(logs: list[LogInput]) -> list[LogInput]:
    """A pattern such as logs/* names the earlier reports too."""
    reports = {saved.name for saved in split_reports(logs)[0]}
    if reports and all(log.passed_over or log.name in reports for log in logs):
        raise UsageError(f"{min(reports)} is a saved report, not a log. Give it with --from.")
    return [log.passing_over("is an earlier report of ncclcheck") if log.name in reports else log for log in logs]


def _from_the_start(descriptor: int) -> BinaryIO:
    os.lseek(descriptor, 0, os.SEEK_SET)
    return open(descriptor, "rb", closefd=False)


def learn_from(logs: Sequence[LogInput], redactor: Redactor) -> None:
    """A name that shows what it is on the last line must also be replaced on the first."""
    for log in logs:
        for text in texts(log):
            redactor.learn("\n".join(line for line in _rejoined(text) if line != JOINED))


def redacted_text(log: LogInput, redactor: Redactor, lines: LineFilter | None = None) -> Iterator[str]:
    """Every line keeps its number. Without `lines`, none is left out."""
    for text in texts(log):
        # A break can hide a name from us, and a stand-in of another length would hide the breaks from the reader.
        joined = _rejoined(text)
        whole = "\n".join(joined)
        if lines:
            lines.learn(text)
        redacted = redactor.text("\n".join(map(lines.line, joined)) if lines else whole)
        yield text if redacted == whole else redacted


def texts(log: LogInput) -> Iterator[str]:
    """As far as it can be read; the report's checks name the logs that could not be."""
    with contextlib.suppress(OSError, Unreadable, ValueError, RecursionError), log.open() as stream:
        content = Content(stream)
        if content.kind == "text":
            yield from (_CONTROL.sub("", strip_colours(text)) for text in _uncut(content.chunks()))
        elif content.kind == "json-ras":
            yield ras_as_text(content)
        elif content.kind == "json-dump":
            yield content.whole_json(limits.DUMP_BYTES, "a dump").decode()
        elif content.kind == "pickle":
            yield from _as_json(load_plain(content.whole(limits.DUMP_BYTES, "a dump")))


def _as_json(dump: Any) -> Iterator[str]:
    """A pickle cannot be redacted in place. It may name one list many times over, so the size is bounded."""
    if not isinstance(dump, dict):
        return
    first = {name: dump[name] for name in ("version", "pg_config", "pg_status") if name in dump}
    parts, size = [], 0
    for part in json.JSONEncoder(skipkeys=True, default=str, separators=(",", ":")).iterencode(first | dump):
        parts.append(part)
        size += len(part)
        if size > 4 * limits.DUMP_BYTES:
            return
    yield "".join(parts)


def _uncut(chunks: Iterator[str]) -> Iterator[str]:
    """Without the overlap between the pieces of a long line, and never cut inside a word or a private key."""
    held, repeated = "", 0
    for chunk in chunks:
        text = held + chunk[repeated:]
        end = len(text)
        repeated = 0 if chunk.endswith("\n") else limits.OVERLAP_CHARS
        if repeated and len(chunk) > limits.LINE_CHARS:
            start = end - repeated
            end = text.rfind(", ", start) + 1 or text.rfind(" ", start) + 1 or start
        key = text.rfind("-----BEGIN ", max(0, end - _LONGEST_KEY), end)
        if key >= 0 and "-----END " not in text[key:end] and len(chunk) > _LONGEST_KEY:
            end = text.rfind("\n", 0, key) + 1 or key
        held = text[end:]
        yield text[:end]
    yield held


def _rejoined(text: str) -> list[str]:
    """Its lines. Where the text was wrapped at one width, JOINED stands for each that went into the one before."""
    lines = text.replace("\r\n", "\n").split("\n")
    joined = dict(rejoin(lines, 0))
    return lines if len(joined) == len(lines) else [joined.get(index, JOINED) for index in range(len(lines))]
