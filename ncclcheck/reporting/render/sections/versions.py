"""The two sections that open a bug report: the original error, and the versions."""

from collections.abc import Iterator

from ncclcheck.model.facts import Facts
from ncclcheck.model.layout import SIDES
from ncclcheck.model.node import Interpreter
from ncclcheck.model.report import Report
from ncclcheck.reporting.render.blocks import Block, Paragraph, Section, Table, Verbatim


def opening(report: Report) -> Iterator[Section]:
    facts = report.facts
    if not (details := facts.bug_report):
        return
    blocks: list[Block] = [Paragraph("No error message was seen." if facts.logs else "No log was given.")]
    if details.error:
        blocks = [Paragraph(f"From {details.error_origin}:"), Verbatim(details.error)]
    yield Section("Original error", blocks)
    yield Section("Versions", [_versions(facts), Paragraph(_platform(report))])


def sections(report: Report) -> Iterator[Section]:
    """The long tail of the versions."""
    if not report.facts.bug_report:
        return
    rows = []
    for title, python in _interpreters(report.facts).items():
        rows.append([title, "Python", f"{python.path} ({python.reason}){'' if python.has_pip else ', without pip'}"])
        rows += [[title, f"libnccl {each.version}", f"{each.path} ({each.origin})"] for each in python.libnccls]
        rows += [[title, name, version] for name, version in python.cuda_wheels.items()]
    if rows:
        yield Section("Interpreters and CUDA libraries", [Table(["where", "what", "value"], rows)], detail=True)


def _interpreters(facts: Facts) -> dict[str, Interpreter]:
    pythons = [facts.interpreters[side] for side in SIDES if side in facts.interpreters]
    if len(pythons) == len(SIDES) and pythons[0] != pythons[1]:
        return {f"the {side}'s Python": python for side, python in zip(SIDES, pythons, strict=True)}
    return {"installed": pythons[0]} if pythons else {}


def _versions(facts: Facts) -> Table:
    columns: dict[str, dict[str, str]] = {}
    if logs := facts.logs:
        logged: dict[str, dict[str, None]] = {}
        for seen in [*logs.versions, *logs.gpus]:
            if seen.place.source not in logs.of_probes:
                logged.setdefault(seen.name, {})[seen.value] = None
        columns["in the logs"] = {name: ", ".join(values) for name, values in logged.items()}
    for title, python in _interpreters(facts).items():
        columns[title] = _installed(python, facts)
    columns["assumed"] = facts.assumed
    columns = {title: column for title, column in columns.items() if column}
    names = dict.fromkeys(name for column in columns.values() for name in column)
    return Table(["", *columns], [[name, *(column.get(name, "-") for column in columns.values())] for name in names])


def _installed(python: Interpreter, facts: Facts) -> dict[str, str]:
    libraries = (library.version for library in (python.libnccl, python.torch_libnccl) if library and library.version)
    found = {
        "python": python.python_version or f"broken: {python.error}",
        **python.packages,
        "cuda": python.torch_cuda,
        "nccl": ", ".join(dict.fromkeys(libraries)),
    }
    if node := facts.node:
        found["driver"] = node.driver.version or node.driver.kernel_version
        found["cuda-driver"] = node.driver.cuda
        found["gpu"] = ", ".join(dict.fromkeys(gpu.name for gpu in node.gpus if gpu.name))
    return {name: version for name, version in found.items() if version}


def _platform(report: Report) -> str:
    parts: list[str | None] = [f"ncclcheck {report.version}"]
    if node := report.facts.node:
        parts += [
            node.host.os,
            node.host.kernel and f"Linux {node.host.kernel}",
            node.host.libc,
            node.host.architecture,
        ]
    return ", ".join(filter(None, parts)) + "."
