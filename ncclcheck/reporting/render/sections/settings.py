"""For a bug report: each side's settings, and how each is known."""

from collections.abc import Iterator

from ncclcheck.model.layout import SIDES, Side
from ncclcheck.model.report import Report
from ncclcheck.model.seen_settings import seen_settings
from ncclcheck.reporting.render.blocks import Block, Paragraph, Section, Table

LONGEST_REPEAT = 20


def sections(report: Report) -> Iterator[Section]:
    if not report.facts.bug_report:
        return
    values: dict[tuple[str, str], dict[Side | None, dict[str, None]]] = {}
    for seen in seen_settings(report.facts):
        shown = "(unset)" if seen.value is None else seen.value or "(empty)"
        values.setdefault((seen.name, seen.source), {}).setdefault(seen.side, {})[shown] = None
    sides: list[Side | None] = [*SIDES, None] if any(None in each for each in values.values()) else [*SIDES]
    rows = []
    for (name, source), by_side in values.items():
        server, trainer, *unknown = (" or ".join(by_side.get(side, "-")) for side in sides)
        is_long_repeat = trainer == server and len(server) > LONGEST_REPEAT
        rows.append([name, server, "the same" if is_long_repeat else trainer, *unknown, source])
    blocks: list[Block] = [Paragraph("No setting of NCCL, CUDA, PyTorch or vLLM was seen.")]
    if rows:
        headers = ["variable", *(side or "side unknown" for side in sides), "source"]
        note = "A dash means not seen, which need not mean unset. The job may not have had this shell's variables."
        blocks = [Table(headers, rows), Paragraph(note)]
    yield Section("Settings by side", blocks, detail=True)
