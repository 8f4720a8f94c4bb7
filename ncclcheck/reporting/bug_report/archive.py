"""A bug report as a zip archive: the logs, the JSON and the Markdown."""

import time
import zipfile
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from ncclcheck.logs.inputs import LogInput
from ncclcheck.model.report import Report
from ncclcheck.reporting.bug_report.logs import redacted_text
from ncclcheck.reporting.bug_report.members import members
from ncclcheck.reporting.redaction.redactor import Redactor
from ncclcheck.reporting.render.json import render_json
from ncclcheck.reporting.render.markdown import render_markdown
from ncclcheck.reporting.sharing.lines import LineFilter
from ncclcheck.reporting.sharing.redactor import SharingRedactor


def write_archive(file: BinaryIO, safe: Report, logs: Sequence[LogInput], redactor: Redactor) -> None:
    """`safe` came from the same redactor. It is written last, so that its counts include the logs'."""
    assert isinstance(redactor, SharingRedactor)
    details = safe.facts.bug_report
    assert details
    details.left_out = {}
    with zipfile.ZipFile(file, "w") as archive:
        for member in members(logs, redactor.original):
            is_whole = member.is_dump or (member.is_log and redactor.whole_logs)
            lines = None if is_whole else LineFilter(redactor.diagnostics)
            _add(archive, member.name, redacted_text(member.log, redactor, lines))
            details.archived.append((redactor.text(member.log.name), member.name))
            details.left_out[member.name] = lines.left_out if lines else 0
        redactor.counted(safe)
        _add(archive, "ncclcheck-report.json", [render_json(safe)])
        _add(archive, "ncclcheck-report.md", [render_markdown(safe)])


def _add(archive: zipfile.ZipFile, name: str, texts: Iterable[str]) -> None:
    member = zipfile.ZipInfo(name, time.gmtime()[:6])
    member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    with archive.open(member, "w", force_zip64=name.startswith("logs/")) as stream:
        for text in texts:
            stream.write(text.encode(errors="replace"))
