"""What `report` makes of logs, without a machine or a process."""

import io
import zipfile

from ncclcheck.commands.explain import explain_inputs
from ncclcheck.logs.inputs import LogInput
from ncclcheck.model.bug_report import BugReport
from ncclcheck.reporting.bug_report.archive import write_archive
from ncclcheck.reporting.bug_report.excerpts import excerpts, original_error
from ncclcheck.reporting.bug_report.logs import learn_from
from ncclcheck.reporting.privacy import sharing_redactor


def inputs(files):
    return [LogInput.from_bytes(name, text.encode()) for name, text in sorted(files.items())]


def explained(files, hung=False):
    return explain_inputs(inputs(files), hung=hung)


def archived(files, hung=False, whole_logs=False):
    """The report, the one that is shared, and the archive's members."""
    logs, original = inputs(files), explained(files, hung)
    origin, error = original_error(original)
    original.facts.bug_report = BugReport(error=error, error_origin=origin, excerpts=excerpts(logs, original))
    redactor = sharing_redactor(stand_ins=True, whole_logs=whole_logs)
    learn_from(logs, redactor)
    safe, file = redactor.report(original), io.BytesIO()
    write_archive(file, safe, logs, redactor)
    with zipfile.ZipFile(file) as archive:
        return original, safe, {name: archive.read(name).decode() for name in archive.namelist()}


def shared(files, **options):
    """Likewise, with only the logs among the members."""
    original, safe, members = archived(files, **options)
    return original, safe, {name: text for name, text in members.items() if name.startswith("logs/")}
