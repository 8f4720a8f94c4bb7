"""The table that compares the machines."""

from collections.abc import Iterator

from ncclcheck.model.comparison import Reading
from ncclcheck.model.report import Report
from ncclcheck.reporting.render.blocks import Block, Paragraph, Section, Table
from ncclcheck.reporting.render.hosts import host_ranges

MOST_VARIANTS = 8


def sections(report: Report) -> Iterator[Section]:
    if not (comparison := report.comparison) or not comparison.readings:
        return
    rows = [row for reading in comparison.readings if reading.differs for row in _rows(reading)]
    blocks: list[Block] = [Table(["what", "where", "value"], rows)] if rows else []
    if equal := [reading.name for reading in comparison.readings if not reading.differs]:
        blocks.append(Paragraph(f"Equal wherever known: {', '.join(equal)}."))
    yield Section("Nodes compared" if comparison.one_job else "Machines compared", blocks, detail=comparison.one_job)


def _rows(reading: Reading) -> Iterator[list[str]]:
    for number, variant in enumerate(reading.variants[:MOST_VARIANTS]):
        yield ["" if number else reading.name, host_ranges(variant.hosts, 3), variant.value]
    if rest := reading.variants[MOST_VARIANTS:]:
        yield ["", f"{sum(len(variant.hosts) for variant in rest)} more", f"{len(rest)} other values"]
