"""A rule that raised. It passes through the judge as a note, and a report shows it as a crashed check."""

import traceback
from collections.abc import Sequence
from pathlib import PurePath

from ncclcheck.model.report import Check, Finding

CHECK_NAME = "rule"
_NOTE_ID = "crashed-rule"


def crash_note(rule_id: str, error: Exception) -> Finding:
    """The exception's message is left out, since it may hold any of the user's text."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{PurePath(frame.filename).name}:{frame.lineno}"
    title = f"{rule_id} raised {type(error).__name__} at {place}, which is a bug in ncclcheck"
    return Finding(id=_NOTE_ID, severity="note", confidence="proven", title=title, cause="")


def is_crash(finding: Finding) -> bool:
    return finding.id == _NOTE_ID


def split_crashes(findings: Sequence[Finding]) -> tuple[list[Finding], list[Check]]:
    """The real findings, and a check for each rule that raised."""
    details = dict.fromkeys(finding.title for finding in findings if is_crash(finding))
    checks = [Check(CHECK_NAME, "crashed", detail) for detail in details]
    return [finding for finding in findings if not is_crash(finding)], checks
