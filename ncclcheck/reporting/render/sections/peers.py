"""The matrix of copies between GPUs, and the mappings that were tried."""

from collections.abc import Iterator

from ncclcheck.model.probes import P2p, PeerCopy
from ncclcheck.model.report import Report
from ncclcheck.reporting.render.blocks import Paragraph, Section, Table, Verbatim

CELL = 7
MARKS = {"wrong": "WRONG", "error": "ERROR", "hung": "HUNG", "crashed": "CRASH", "untried": "?"}
LEGEND = {
    "*": "* no P2P is claimed, so it went through host memory.",
    "WRONG": "WRONG: the bytes did not arrive as sent.",
    "?": "? not tried.",
    "ok": "ok: arrived, but was not timed.",
}


def sections(report: Report) -> Iterator[Section]:
    if p2p := report.facts.p2p:
        lines = _matrix(p2p)
        legend = " ".join(text for mark, text in LEGEND.items() if any(mark in line for line in lines))
        blocks = [Paragraph(legend)] if legend else []
        yield Section("Copies from GPU (row) to GPU (column), in GB/s", [Verbatim(lines), *blocks])
    if mapping := report.facts.mapping:
        rows = [
            [case.method, case.placement, f"{case.exporter}, {case.importer}", f"{case.result} {case.detail}".strip()]
            for case in mapping.cases
        ]
        table = Table(["method", "peer", "GPUs", "result"], rows)
        yield Section("GPU memory mapped by another process", [table], detail=True)


def _matrix(p2p: P2p) -> list[str]:
    rows = [["", *map(str, p2p.gpus)]]
    rows += [[str(source), *(_cell(p2p.copy(source, target)) for target in p2p.gpus)] for source in p2p.gpus]
    return [f"{label:>2}" + "".join(f"{cell:>{CELL}}" for cell in cells) for label, *cells in rows]


def _cell(copy: PeerCopy | None) -> str:
    if copy is None:
        return "-"
    speed = "ok" if copy.gb_per_s is None else f"{copy.gb_per_s:.{0 if copy.gb_per_s >= 100 else 1}f}"
    return MARKS.get(copy.result, speed) + ("*" if copy.claimed is False else "")
