"""Tells ncclcheck's own reports from logs. All of a file must fit, so a log that holds a report is still a log."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO, Literal

import msgspec

from ncclcheck.logs import limits

Form = Literal["json", "zip", "repacked zip", "markdown", "text"]

_STARTS: dict[Form, bytes] = {
    "zip": rb"PK\x03\x04",
    "json": rb'\{\s*"schema":',
    "markdown": rb"## ncclcheck |### Original error",
    "text": rb"(?:OK|WARNING|INCOMPLETE|ERROR): ",
}
_ARCHIVED = ["ncclcheck-report.json", "ncclcheck-report.md"]
_TITLE = re.compile(r"^## ncclcheck \w+: (?:ok|warning|incomplete|error)$", re.MULTILINE)
_PARAGRAPH = re.compile(r".+|<details>\n<summary>.*|\|.*\|(?:\n\|.*\|)+")
_LAST_NOTES = ("Redacted: ", "Not redacted: ", "Cut to fit ")
_FINDING = re.compile(r"(?:error|warning|note)\[[a-z0-9-]+\]:")
_CHECK = re.compile(r"(?:passed  |failed  |skipped |crashed )\S")
_VERDICT_WITHOUT_FINDINGS = re.compile(
    r"INCOMPLETE: |OK: (?:Found no|Today's rules|No trainer or|\d+ rules\. |[a-z0-9-]+: .* Source: )"
)


class _Outline(msgspec.Struct):
    schema: int
    command: str
    verdict: str
    findings: msgspec.Raw
    facts: msgspec.Raw


def form_of(stream: BinaryIO) -> Form | None:
    """None unless the stream, which must be seekable, is a report of ncclcheck and nothing else."""
    start = stream.read(32)
    form = next((form for form, pattern in _STARTS.items() if re.match(pattern, start)), None)
    if form is None:
        return None
    if form == "zip":
        return _form_of_archive(stream)
    data = start + stream.read(limits.REPORT_BYTES)
    fits = {"json": is_json_report, "markdown": _is_markdown, "text": _is_text}[form]
    return form if len(data) <= limits.REPORT_BYTES and fits(data.decode(errors="replace")) else None


def _form_of_archive(stream: BinaryIO) -> Form | None:
    try:
        with zipfile.ZipFile(stream) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return None
    if names[-2:] == _ARCHIVED and all(re.fullmatch(r"logs/\d[\w.-]*", name) for name in names[:-2]):
        return "zip"
    files = [name for name in names if not name.endswith("/") and not name.startswith("__MACOSX/")]
    top = posixpath.commonprefix(files).rpartition("/")[0] + "/"
    beside_logs = {name for file in files if not (name := file.removeprefix(top)).startswith("logs/")}
    return "repacked zip" if beside_logs == set(_ARCHIVED) else None


def is_json_report(text: str | bytes) -> bool:
    try:
        msgspec.json.decode(text, type=_Outline)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _is_markdown(text: str) -> bool:
    prose = "\n".join(_outside_fences(text)).strip("\n")
    paragraphs = re.split(r"\n\n+", prose)
    ends_well = "---" not in paragraphs or paragraphs[-1].startswith(_LAST_NOTES)
    return ends_well and bool(_TITLE.search(prose)) and all(map(_PARAGRAPH.fullmatch, paragraphs))


def _outside_fences(text: str) -> Iterator[str]:
    """A fenced block stands as its first line."""
    fence = None
    for line in text.split("\n"):
        if fence is None:
            fence = line if re.fullmatch("`{3,}", line) else None
            yield line
        elif line == fence:
            fence = None


def _is_text(text: str) -> bool:
    """After the verdict, only a check, a finding or a section's title starts at the margin."""
    lines = text.split("\n")
    is_ours = bool(_VERDICT_WITHOUT_FINDINGS.match(" ".join(text.split())))
    for (before, line), after in zip(pairwise(lines), lines[2:], strict=False):
        if _CHECK.match(line) or (not before and _FINDING.match(line)):
            is_ours = True
        elif line[:2].strip() and (before or not after.startswith("  ")):
            return False
    return is_ours and not lines[-1]
