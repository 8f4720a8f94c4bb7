"""For a bug report: the logs around the evidence, and how to see the same again."""

import shlex
from collections.abc import Iterator
from itertools import groupby

from ncclcheck.model.bug_report import Excerpt
from ncclcheck.model.report import Report
from ncclcheck.reporting.render.blocks import Block, Paragraph, Section, Table, Verbatim


def sections(report: Report) -> Iterator[Section]:
    if not (details := report.facts.bug_report):
        return
    blocks: list[Block] = []
    for excerpt in details.excerpts:
        blocks += [Paragraph(excerpt.source), Verbatim(list(_lines(excerpt)))]
    if blocks:
        yield Section("Log excerpts", blocks, detail=True)
    if details.archived:
        rows = [[log, name, f"{details.left_out.get(name, 0):,}"] for log, name in details.archived]
        yield Section("Logs in the archive", [Table(["log", "in the archive", "lines left out"], rows)], detail=True)
    if commands := [shlex.join(["ncclcheck", *words]) for words in report.invocations]:
        hint = "ncclcheck repro --export DIR writes the rehearsal as a script that runs without ncclcheck."
        yield Section("Command that reproduces this", [Verbatim(commands), Paragraph(hint)], detail=True)


def _lines(excerpt: Excerpt) -> Iterator[str]:
    shown = dict(zip(excerpt.numbers, excerpt.text.split("\n"), strict=False))
    numbers = sorted({*shown, *excerpt.left_out})
    width = len(str(max(numbers, default=0)))
    for is_shown, group in groupby(numbers, shown.__contains__):
        run = list(group)
        if is_shown:
            yield from (
                f"{'>' if number in excerpt.quoted else ' '} {number:>{width}}  {shown[number]}" for number in run
            )
        else:
            yield f"  {'':{width}}  [{len(run)} line{'s' * (len(run) > 1)} left out]"
