"""A report as GitHub Markdown, short enough to paste into an issue."""

import html
from dataclasses import dataclass, field

from ncclcheck.model.report import Finding, Report
from ncclcheck.reporting.render.blocks import Block, Paragraph, Section, Table, Verbatim
from ncclcheck.reporting.render.hosts import host_ranges
from ncclcheck.reporting.render.markdown_blocks import ALLOWANCES, Drawing, Labelled, unlinked
from ncclcheck.reporting.render.sections.all import build_sections
from ncclcheck.reporting.render.sections.versions import opening
from ncclcheck.reporting.render.text import fix_label, fix_lines, fix_text, inert, origin, ranges, replacements

MOST_CHARACTERS = 60_000
ROOM_FOR_THE_ENDING = 3_000
MOST_PARTS = 40
"""Findings, and again sections."""
LONGEST_TITLE = 200
MOST_NAMED = 12


@dataclass
class _Part:
    title: str
    blocks: list[Block]
    folded: bool = False
    weight: int = 1
    """How many times larger than the others it may stay."""
    heading: str = "###"
    squeezed: int = 0
    text: str = field(init=False)
    was_cut: bool = field(init=False)

    def __post_init__(self) -> None:
        self.draw()

    def draw(self) -> None:
        if self.squeezed == len(ALLOWANCES):
            self.text, self.was_cut = "", True
            return
        drawing = Drawing(ALLOWANCES[self.squeezed])
        title = drawing.shortened(self.title, LONGEST_TITLE)
        body = drawing.blocks(self.blocks)
        if self.folded:
            summary = html.escape(unlinked(" ".join(inert(title).split())), quote=False)
            self.text = f"<details>\n<summary>{summary}</summary>\n\n{body}\n\n</details>"
        else:
            self.text = f"{self.heading} {drawing.prose(title)}\n\n{body}"
        self.was_cut = drawing.was_cut


def render_markdown(report: Report) -> str:
    is_bug_report = report.facts.bug_report is not None
    title = f"ncclcheck {report.command}: {report.status}"
    first, crashed_first = build_sections(report, [opening])
    parts = [_Part(section.title, section.blocks, weight=3) for section in first]
    parts.append(_Part(title, [Paragraph(report.verdict)], weight=10, heading="##"))
    parts += [_finding(finding, 1 if number else 4) for number, finding in enumerate(report.findings[:MOST_PARTS])]
    rest, crashed = build_sections(report)
    if checks := [*report.checks, *crashed_first, *crashed]:
        table = Table(["check", "status", "detail"], [[each.name, each.status, each.detail] for each in checks])
        rest.insert(0, Section("Checks and probe results" if is_bug_report else "Checks", [table]))
    parts += [_Part(section.title, section.blocks, is_bug_report or section.detail) for section in rest[:MOST_PARTS]]
    _fit(parts)

    cut = [part.title for part in parts if part.was_cut]
    beyond = {"findings": len(report.findings) - MOST_PARTS, "sections": len(rest) - MOST_PARTS}
    ending = _ending(report, cut, [f"{number:,} more {name}" for name, number in beyond.items() if number > 0])
    return "\n\n".join(filter(None, [*(part.text for part in parts), ending])) + "\n"


def _finding(finding: Finding, weight: int) -> _Part:
    ranks = f" Ranks at fault: {ranges(finding.ranks)}." if finding.ranks else ""
    hosts = f" On {host_ranges(finding.hosts)}." if finding.hosts else ""
    blocks: list[Block] = [Paragraph(f"Rule {finding.id}, {finding.confidence}.{hosts}{ranks}")]
    if finding.evidence:
        blocks.append(Verbatim([f"{origin(evidence)}: {evidence.text}" for evidence in finding.evidence]))
    blocks.append(Paragraph(finding.cause))
    if finding.echoes:
        blocks.append(Labelled("; ".join(finding.echoes), "Then:"))
    for fix in finding.fixes:
        blocks.append(Labelled(fix_text(fix), f"Fix ({fix_label(fix)}):"))
        if lines := fix_lines(fix):
            blocks.append(Verbatim(lines))
    return _Part(f"{finding.severity}: {finding.title}", blocks, weight=weight)


def _fit(parts: list[_Part]) -> None:
    """Squeeze the largest part until all fit. Bytes are counted, so that it holds however GitHub counts characters."""
    sizes = [len(part.text.encode()) + 2 for part in parts]
    while sum(sizes) > MOST_CHARACTERS - ROOM_FOR_THE_ENDING:
        largest = max(range(len(parts)), key=lambda index: sizes[index] / parts[index].weight)
        parts[largest].squeezed += 1
        parts[largest].draw()
        sizes[largest] = len(parts[largest].text.encode()) + 2 * bool(parts[largest].text)


def _ending(report: Report, cut: list[str], dropped: list[str]) -> str:
    drawing, notes = Drawing(ALLOWANCES[0]), []
    if cut or dropped:
        named = [title.encode()[:60].decode(errors="ignore") for title in map(inert, cut[:MOST_NAMED])]
        named += [f"{len(cut) - MOST_NAMED} other parts"] if len(cut) > MOST_NAMED else []
        notes.append(f"Cut to fit a GitHub issue: {'; '.join(named + dropped)}. The JSON report has the rest.")
    if report.facts.redacted is not None:
        notes.append(drawing.shortened(replacements(report.facts.redacted), 400))
    elif report.facts.bug_report:
        notes.append("Not redacted: only secrets were removed.")
    return "\n\n".join(["---", *map(drawing.prose, notes)]) if notes else ""
