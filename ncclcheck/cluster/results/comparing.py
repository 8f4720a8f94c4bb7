"""Compares machines: the nodes of one job, or those of several saved reports."""

from collections.abc import Mapping

from ncclcheck.model.comparison import Comparison
from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Report
from ncclcheck.rules.cluster.differences.readings import read
from ncclcheck.rules.cluster.differences.reports import reports_differ
from ncclcheck.rules.cluster.differences.wording import node_facts, some_of


def compare_nodes(facts: Facts) -> Comparison:
    return Comparison(one_job=True, readings=read(node_facts(facts)))


def add_comparison(combined: Report, parts: Mapping[str, Report]) -> None:
    """Compare the machines of those reports that read any."""
    machines = {name: own for name, part in parts.items() if (own := _machines(name, part.facts))}
    if len(machines) < 2:
        return
    failed = [name for name in machines if parts[name].status == "error"]
    sound = [name for name in machines if parts[name].status in ("ok", "warning")]
    readings = read({host: facts for own in machines.values() for host, facts in own.items()})
    combined.comparison = Comparison(one_job=False, readings=readings)
    at_fault = [host for name in failed for host in _at_fault(name, parts[name], list(machines[name]))]
    finding = reports_differ(readings, at_fault, [host for name in sound for host in machines[name]])
    if finding:
        first_note = sum(each.severity != "note" for each in combined.findings)
        combined.findings.insert(first_note, finding)

    differing = sum(reading.differs for reading in readings)
    sentences = [f"Their machines differ in {differing or 'none'} of {len(readings)} readings."]
    if failed and sound:
        sentences.insert(0, f"There is an error in {some_of(failed)}, and none in {some_of(sound)}.")
        sentences += _not_tried([parts[name] for name in failed], {name: parts[name] for name in sound})
    combined.verdict = " ".join([combined.verdict, *sentences])


def _machines(name: str, facts: Facts) -> dict[str, Facts]:
    if facts.cluster:
        return {f"{name}:{host}": own for host, own in node_facts(facts).items()}
    return {name: facts} if facts.node else {}


def _at_fault(name: str, report: Report, machines: list[str]) -> list[str]:
    """Of a cluster, the nodes that its errors name."""
    named = {f"{name}:{host}" for finding in report.findings if finding.severity == "error" for host in finding.hosts}
    return [machine for machine in machines if machine in named] or machines


def _not_tried(failed: list[Report], sound: dict[str, Report]) -> list[str]:
    """A report has no error in a check that it never ran."""
    broken = dict.fromkeys(check.name for report in failed for check in report.checks if check.status == "failed")
    sentences = []
    for name, report in sound.items():
        ran = {check.name for check in report.checks if check.status != "skipped"}
        if left_out := [check for check in broken if check not in ran]:
            sentences.append(f"But {name} did not try {some_of(left_out)}.")
    return sentences
