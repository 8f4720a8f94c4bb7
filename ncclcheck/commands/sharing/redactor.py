"""The Redactor for what is meant for sharing."""

from typing import TYPE_CHECKING

from ncclcheck.model.report import Report
from ncclcheck.render.redaction.redactor import Redactor

if TYPE_CHECKING:
    from ncclcheck.commands.sharing.diagnostics import Diagnostics


class SharingRedactor(Redactor):
    """It also leaves out the lines of the user's logs that are no diagnostics."""

    whole_logs = False
    """The user asked for the rest of the lines in an archive's logs."""
    original: Report
    """The report that it last redacted."""
    diagnostics: "Diagnostics"

    def report(self, report: Report) -> Report:
        from ncclcheck.commands.sharing.facts import diagnostics_of, for_sharing

        # A line that is left out may be the only one that shows what a name or a secret is.
        self.learn_report(report)
        self.original, self.diagnostics = report, diagnostics_of(report)
        return super().report(for_sharing(report, self.diagnostics))
