"""Picks saved ncclcheck reports out from among the logs, without parsing them."""

import io
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from ncclcheck.logs import limits
from ncclcheck.logs.inputs import LogInput, peek
from ncclcheck.logs.report_forms import form_of
from ncclcheck.logs.streams import Content, Unreadable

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
            return form_of(stream) not in (None, "repacked zip")
    except OSError:
        return False


def split_reports(inputs: Iterable[LogInput]) -> tuple[list[SavedReport], list[LogInput]]:
    """The reports, and the inputs to hand to read_logs, which names any that could not be read."""
    reports, logs = [], []
    for log in inputs:
        try:
            found = _examine(log)
        except (OSError, Unreadable) as error:
            found = log.failing(error)
        if isinstance(found, SavedReport):
            reports.append(found)
        else:
            logs.append(found)
    return reports, logs


def _examine(log: LogInput) -> SavedReport | LogInput:
    log, start = peek(log)
    if start.kind not in ("report", "zip"):
        return log
    with log.open() as stream:
        if start.kind == "report":
            return SavedReport(log.name, Content(stream).whole_json(limits.REPORT_BYTES, "a report"))
        # The logs in an archive can be far larger than its report, so a file is opened in place.
        if not (log.once or start.is_compressed):
            return SavedReport(log.name, _unzipped(stream))
        return SavedReport(log.name, _unzipped(io.BytesIO(Content(stream).whole(limits.REPORT_BYTES, "a zip archive"))))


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
    raise Unreadable("is a zip archive with no ncclcheck report in it")
