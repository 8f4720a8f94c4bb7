"""A report for the terminal: the verdict, then each finding as a compiler would give it."""

import textwrap

import click

from ncclcheck.model.report import Check, Finding, Report
from ncclcheck.reporting.render.blocks import Block, Paragraph, Section, Table
from ncclcheck.reporting.render.hosts import MOST_GROUPS, host_ranges
from ncclcheck.reporting.render.sections.all import build_sections
from ncclcheck.reporting.render.text import fix_label, fix_lines, fix_text, inert, origin, ranges

WIDEST = 100
MOST_EVIDENCE = 6
LONGEST_QUOTE = 400
STYLES = {
    "ok": "bold green",
    "passed": "green",
    "note": "bold cyan",
    "skipped": "dim",
    "warning": "bold yellow",
    "incomplete": "bold yellow",
    "error": "bold red",
    "failed": "red",
    "crashed": "magenta",
}
DOUBTS = {"proven": "", "likely": " (likely)", "possible": " (possible)", "unknown": " (cause unknown)"}


def render_terminal(
    report: Report, *, width: int = 80, height: int | None = None, colour: bool = False, verbose: bool = False
) -> str:
    """A report that scrolls off a screen of this height ends with its answer again."""
    page = _Page(min(width, WIDEST), colour, verbose)
    page.wrap(f"{report.status.upper()}: ", report.verdict, STYLES[report.status], "bold", hang=2)
    for finding in report.findings:
        # Beside an error, a note must not push the answer off the screen.
        page.finding(finding, brief=finding.severity == "note" and report.status == "error" and not verbose)
    sections, crashed = build_sections(report)
    page.checks([*report.checks, *crashed])
    for section in sections:
        if verbose or not section.detail:
            page.section(section)
    if height and len(page.lines) >= height:
        page.lines.append("")
        page.wrap(f"{report.status.upper()}: ", _answer(report), STYLES[report.status], "bold", hang=2)
    return "".join(f"{line.rstrip()}\n" for line in page.lines)


def _answer(report: Report) -> str:
    first = next((finding for finding in report.findings if finding.severity != "note"), None)
    if first is None:
        return report.verdict
    return f"{first.title}{DOUBTS[first.confidence]}. See {first.severity}[{first.id}] above."


class _Page:
    def __init__(self, width: int, colour: bool, verbose: bool) -> None:
        self.width = width
        self.colour = colour
        self.verbose = verbose
        self.lines: list[str] = []

    def styled(self, text: str, style: str) -> str:
        """A style is some of "bold", "dim" and a colour."""
        if not (self.colour and style and text):
            return text
        words = style.split()
        colour = next((word for word in words if word not in ("bold", "dim")), None)
        return click.style(text, fg=colour, bold="bold" in words or None, dim="dim" in words or None)

    def wrap(self, label: str, text: str, label_style: str = "", style: str = "", hang: int | None = None) -> None:
        """Paths and variable names stay whole, so that they can be copied."""
        indent = " " * (len(label) if hang is None else hang)
        wrapper = textwrap.TextWrapper(self.width, label, indent, break_long_words=False, break_on_hyphens=False)
        first, *rest = wrapper.wrap(inert(text)) or [label]
        self.lines.append(self.styled(label, label_style) + self.styled(first[len(label) :], style))
        self.lines += [self.styled(line, style) for line in rest]

    def verbatim(self, indent: int, line: str, style: str = "") -> None:
        self.lines += [" " * indent + self.styled(part, style) for part in inert(line).split("\n")]

    def finding(self, finding: Finding, brief: bool) -> None:
        self.lines.append("")
        label = f"{finding.severity}[{finding.id}]: "
        title = finding.title + DOUBTS[finding.confidence]
        if brief:
            self.wrap(label, f"{title}; -v says more", STYLES[finding.severity], hang=2)
            return
        self.wrap(label, title, STYLES[finding.severity], "bold", hang=2)
        if finding.hosts:
            self.wrap("  on    ", host_ranges(finding.hosts, None if self.verbose else MOST_GROUPS), "dim")
        if len(finding.ranks) > 1:
            self.wrap("  ranks ", ranges(finding.ranks), "dim")
        for evidence in finding.evidence[: None if self.verbose else MOST_EVIDENCE]:
            cut = not self.verbose and len(evidence.text) > LONGEST_QUOTE
            text = evidence.text[:LONGEST_QUOTE] + "..." if cut else evidence.text
            self.wrap("  seen  ", f"{origin(evidence)}: {text}", "dim")
        self.wrap("  why   ", finding.cause, "dim")
        if self.verbose and finding.order_reason:
            self.wrap("  order ", finding.order_reason, "dim")
        echoes = list(zip(finding.echoes, finding.reasons_for_echoes(), strict=True))
        for echo, reason in echoes[: None if self.verbose else 2]:
            self.wrap("  then  ", f"{echo}. {reason}" if self.verbose and reason else echo, "dim")
        for fix in finding.fixes:
            self.wrap("  fix   ", f"[{fix_label(fix)}] {fix_text(fix)}", "bold green")
            for line in fix_lines(fix):
                self.verbatim(10, line, "cyan")

    def checks(self, checks: list[Check]) -> None:
        if checks:
            self.lines.append("")
        name_width = max((len(check.name) for check in checks), default=0)
        for check in checks:
            self.wrap(f"{check.status:<8}{inert(check.name):<{name_width}}  ", check.detail, STYLES[check.status])

    def section(self, section: Section) -> None:
        self.lines.append("")
        self.wrap("", section.title, style="bold", hang=2)
        for block in section.blocks:
            self.block(block)

    def block(self, block: Block) -> None:
        if isinstance(block, Paragraph):
            self.wrap("  ", block.text)
        elif isinstance(block, Table):
            self.table(block)
        else:
            for line in block.lines:
                self.verbatim(4, line)

    def table(self, table: Table) -> None:
        """The last column takes the room that is left, and wraps."""
        rows = [[inert(cell) for cell in row] for row in [table.headers, *table.rows]]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for number, (*cells, last) in enumerate(rows):
            label = "  " + "".join(f"{cell:<{width}}  " for cell, width in zip(cells, widths, strict=False))
            style = "" if number else "dim"
            self.wrap(label, last, style, style, hang=min(len(label), self.width // 2))
