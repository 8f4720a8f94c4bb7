"""Picks saved ncclcheck reports out from among the logs, without parsing them."""

import io
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NoReturn, cast

from ncclcheck.logs import limits
from ncclcheck.logs.inputs import LogInput
from ncclcheck.logs.report_forms import form_of
from ncclcheck.logs.streams import Content, Replay, Unreadable

_PEEK_BYTES = 1 << 17
_MOST_ZIP_MEMBERS = 64


@dataclass(frozen=True)
class SavedReport:
    name: str
    data: bytes
    """JSON in UTF-8."""


def is_report(path: Path) -> bool:
    """Whether the file is a report that ncclcheck wrote, in any form, and nothing else."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return form_of(stream) is not None
    except OSError:
        return False


def split_reports(inputs: Iterable[LogInput]) -> tuple[list[SavedReport], list[LogInput]]:
    """The reports, and the inputs to hand to read_logs, which names any that could not be read."""
    reports, logs = [], []
    for log in inputs:
        try:
            found = _examine(log)
        except (OSError, Unreadable) as error:
            found = replace(log, open=partial(_fail, error))
        if isinstance(found, SavedReport):
            reports.append(found)
        else:
            logs.append(found)
    return reports, logs


def _examine(log: LogInput) -> SavedReport | LogInput:
    stream = log.open()
    head = stream.read(_PEEK_BYTES)
    if Content(io.BytesIO(head)).kind in ("report", "zip"):
        with stream:
            # The logs in an archive can be far larger than its report, so a file is opened in place.
            in_place = head.startswith(b"PK") and not log.once
            return SavedReport(log.name, _unzipped(stream) if in_place else _report_in(Content(Replay(head, stream))))
    if log.once:
        return replace(log, open=lambda: cast(BinaryIO, Replay(head, stream)))
    stream.close()
    return log


def _report_in(content: Content) -> bytes:
    if content.kind == "report":
        return content.whole_json(limits.REPORT_BYTES, "a report")
    return _unzipped(io.BytesIO(content.whole(limits.REPORT_BYTES, "a zip archive")))


def _unzipped(stream: BinaryIO) -> bytes:
    try:
        with zipfile.ZipFile(stream) as archive:
            for name in [name for name in archive.namelist() if name.endswith(".json")][:_MOST_ZIP_MEMBERS]:
                if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    continue  # zipfile unpacks the other methods without a bound.
                with archive.open(name) as member:
                    inner = Content(cast(BinaryIO, member))
                    if inner.kind == "report":
                        return inner.whole_json(limits.REPORT_BYTES, "a report")
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise Unreadable(f"is a zip archive that cannot be read: {error}") from error
    raise Unreadable("is a zip archive with no ncclcheck report in it; unpack it first")


def _fail(error: Exception) -> NoReturn:
    raise error
