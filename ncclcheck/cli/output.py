"""Where a report goes and in what form, and the exit status that follows from it."""

import contextlib
import functools
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct

from ncclcheck.cli.files import check_is_no_input, check_replaceable, check_writable, whole_file
from ncclcheck.cli.flags import bundle
from ncclcheck.cli.streams import say, show
from ncclcheck.model.errors import UsageError
from ncclcheck.model.report import Report
from ncclcheck.reporting.privacy import local_redactor, sharing_redactor
from ncclcheck.reporting.redaction.redactor import Redactor
from ncclcheck.reporting.render.json import render_json
from ncclcheck.reporting.render.text import inert, replacements

if TYPE_CHECKING:
    from ncclcheck.logs.inputs import LogInput

SUFFIXES = {".json": "json", ".md": "markdown", ".markdown": "markdown", ".zip": "zip"}
INPUT_OPTIONS = ("earlier", "launch")
"""Options that name a file to read. Every argument is taken to name one too."""
PROGRESS_SECONDS = 0.1

flags = bundle(
    click.option("--format", "form", type=click.Choice(["text", "json", "markdown"]), help="Default: text."),
    click.option("--json", "as_json", is_flag=True, help="Short for --format json."),
    click.option(
        "-o", "--output", type=Path, metavar="FILE", help="Write the report here; .json and .md set its form."
    ),
    click.option("--force", is_flag=True, help="Let -o replace a file that is not an ncclcheck report."),
    click.option("-v", "--verbose", is_flag=True, help="Show all the evidence and detail."),
    click.option("--strict", is_flag=True, help="Exit with 1 on a warning too."),
    click.option("--no-redact", is_flag=True, help="Keep names and addresses in what is meant for sharing."),
)


class Output(Struct, frozen=True):
    form: str
    path: Path | None
    force: bool
    verbose: bool
    strict: bool
    redact: bool

    @classmethod
    def chosen(cls, given: dict[str, Any], *, shared_at: Path | None = None) -> "Output":
        """Takes the output flags out of `given`. A command that exists to be shared names its default file."""
        form, as_json, path = given.pop("form"), given.pop("as_json"), given.pop("output")
        if as_json and form not in (None, "json"):
            raise UsageError(f"--json and --format {form} ask for different things. Give one.")
        form = "json" if as_json else form
        path = None if path == Path("-") else path or (None if form else shared_at)
        by_suffix = SUFFIXES.get(path.suffix.lower()) if path else None
        if by_suffix == "zip" and not shared_at:
            raise UsageError("Only `ncclcheck report` writes a zip archive. Name a .json or .md file.")
        if by_suffix == "zip" and form:
            raise UsageError(f"A zip archive holds both the Markdown and the JSON, so it cannot be only {form}.")
        force = given.pop("force")
        if path:
            check_writable(path)
            check_is_no_input(path, _inputs(given))
            if not force:
                check_replaceable(path)
        form = form or by_suffix or ("markdown" if shared_at else "text")
        redact = not given.pop("no_redact") and (form == "markdown" or shared_at is not None)
        return cls(form, path, force, given.pop("verbose"), given.pop("strict"), redact)

    def deliver(self, report: Report, redactor: Redactor | None = None, logs: Sequence["LogInput"] = ()) -> int:
        """With a file, the terminal still gets the text. It gets the report itself if the file cannot be written."""
        if report.facts.node and report.command != "explain":
            report.invocations = [*report.invocations, list(map(inert, sys.argv[1:]))]
        if redactor is None:
            redactor = (sharing_redactor if self.form == "markdown" else local_redactor)(stand_ins=self.redact)
        safe = redactor.report(report)
        if self.path is None:
            show(self._render(safe, self.form, on_stdout=True))
        else:
            try:
                if not self.force:
                    check_replaceable(self.path)  # The file may have appeared while the probes ran.
                with whole_file(self.path) as file:
                    if self.form == "zip":
                        from ncclcheck.reporting.bug_report.archive import write_archive

                        write_archive(file, safe, logs, redactor)
                    else:
                        file.write(self._render(safe, self.form, on_stdout=False).encode())
            except UsageError:
                show(self._render(safe, "markdown" if self.form == "zip" else self.form, on_stdout=True))
                raise
            for_the_user = redactor.only_secrets().report(report) if self.redact else safe
            show(self._render(for_the_user, "text", on_stdout=True))
            said = f". {replacements(safe.facts.redacted or {})}" if self.redact else ""
            say(f"Wrote {inert(str(self.path))}{said}\n")
        if report.status == "error" or (self.strict and any(each.severity == "warning" for each in report.findings)):
            return 1
        return 3 if report.status == "incomplete" else 0

    def _render(self, report: Report, form: str, on_stdout: bool) -> str:
        if form == "json":
            return render_json(report)
        if form == "markdown":
            from ncclcheck.reporting.render.markdown import render_markdown

            return render_markdown(report)
        from ncclcheck.reporting.render.terminal import render_terminal

        on_terminal = on_stdout and sys.stdout.isatty()
        colour = on_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        width = max(shutil.get_terminal_size().columns, 40) if on_terminal else 80
        height = shutil.get_terminal_size().lines if on_terminal and report.command != "rules" else None
        return render_terminal(report, width=width, height=height, colour=colour, verbose=self.verbose)


@contextlib.contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """One line on stderr that rewrites itself, and only on a terminal."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda _: None
        return
    started = time.monotonic()
    shown = ("", started)
    secrets = local_redactor(stand_ins=False)

    def update(text: str) -> None:
        nonlocal shown
        now = time.monotonic()
        if text.split()[:1] != shown[0].split()[:1] or now - shown[1] > PROGRESS_SECONDS:
            shown = (text, now)
            safe = " ".join(inert(secrets.text(text)).split())
            line = f"{now - started:3.0f} s  {safe}"[: shutil.get_terminal_size().columns - 1]
            say(f"\r\x1b[K{line}")

    try:
        yield update
    finally:
        say("\r\x1b[K")


def _inputs(given: dict[str, Any]) -> list[str]:
    parameters = click.get_current_context().command.params
    names = [each.name for each in parameters if isinstance(each, click.Argument) or each.name in INPUT_OPTIONS]
    values = [given.get(name or "") for name in names]
    return [str(path) for value in values if value for path in (value if isinstance(value, tuple) else [value])]


def reports(command: Callable[..., Report]) -> Callable[..., int]:
    """Give a command the output flags and a progress line, and deliver the Report that it returns."""

    @flags
    @functools.wraps(command)
    def run(**given: Any) -> int:
        output = Output.chosen(given)
        with progress_line() as on_progress:
            report = command(on_progress=on_progress, **given)
        return output.deliver(report)

    return run
