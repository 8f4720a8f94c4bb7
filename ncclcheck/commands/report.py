"""`ncclcheck report`: the logs' findings and the machine's, with all that a maintainer would ask for."""

from collections.abc import Sequence

from msgspec.structs import replace

from ncclcheck.commands.doctor import doctor
from ncclcheck.commands.explain import explain_inputs
from ncclcheck.commands.inspect import inspect
from ncclcheck.diagnosis.judging.merging import merge_runs, merge_sources
from ncclcheck.diagnosis.verdict.conclude import make_report
from ncclcheck.diagnosis.view.trouble import users_logs
from ncclcheck.logs.inputs import LogInput
from ncclcheck.model.bug_report import BugReport
from ncclcheck.model.facts import Facts
from ncclcheck.model.launch import CHECK_NAME as LAUNCH
from ncclcheck.model.options import OnProgress, Options, no_progress
from ncclcheck.model.report import Finding, Report
from ncclcheck.reporting.bug_report.excerpts import excerpts, original_error
from ncclcheck.reporting.saved.opening import load

JOB = "The running job: "
LOGS = ""
"""Their verdict names them."""


def report(
    options: Options,
    logs: Sequence[LogInput],
    on_progress: OnProgress = no_progress,
    *,
    quick: bool = False,
    hung: bool = False,
    earlier: str | None = None,
    pids: Sequence[int] = (),
    no_job: bool = False,
) -> Report:
    """Each log must be one that can be opened again. Whatever can be refused is refused before any probe starts."""
    saved = load(earlier) if earlier else None
    on_progress("reading the logs")
    explained = explain_inputs(list(logs), hung=hung, assume=options.assume, job=options) if logs else None
    on_progress("looking for a running job")
    running = inspect(pids, group_port=options.group_port) if pids or not (saved or no_job) else None
    if saved and saved.facts.node:
        machine = saved
    else:
        machine = doctor(options, on_progress, quick=quick or saved is not None)
        if saved and users_logs(saved.facts) and not explained:
            explained = saved
        elif saved:
            machine = _with_earlier(machine, saved)

    facts = replace(machine.facts)
    details = facts.bug_report = replace(facts.bug_report or BugReport(), archived=[])
    sources: dict[str, Report] = {}
    if running and _has_job(running):
        sources[JOB] = running
        facts.job = running.facts.job
    if explained:
        if facts.logs and not users_logs(facts):
            details.probe_logs = facts.logs
        facts.logs, facts.hung = explained.facts.logs, explained.facts.hung
        sources[LOGS] = explained
        details.excerpts = excerpts(logs, explained)
    if explained or not details.error:
        details.error_origin, details.error = original_error(explained or machine)
    own = _without_repeats(machine.findings, explained.findings if explained else [])
    sources["The earlier run: " if machine is saved else "This machine: "] = replace(machine, findings=own)

    findings = merge_sources(facts, *(source.findings for source in sources.values()))
    checks = [check for source in reversed(sources.values()) for check in source.checks]
    incomplete = any(source.status == "incomplete" for source in sources.values())
    made = make_report("report", _verdict(sources, findings), findings, checks, facts, incomplete)
    return replace(made, invocations=saved.invocations if saved else [])


def _has_job(running: Report) -> bool:
    return running.facts.job is not None and any(each.side for each in running.facts.job.processes)


def _without_repeats(findings: list[Finding], told: list[Finding]) -> list[Finding]:
    """The logs were judged with the same launch, and an earlier report may have been of the same logs."""

    def repeats(finding: Finding, other: Finding) -> bool:
        is_same = (finding.title, finding.evidence) == (other.title, other.evidence)
        return finding.id == other.id and (finding.check == LAUNCH or is_same)

    return [finding for finding in findings if not any(repeats(finding, other) for other in told)]


def _verdict(sources: dict[str, Report], findings: list[Finding]) -> str:
    """Each source's own, after its label. The first finding's source leads, and speaks for those that it explains."""
    shown = [(finding.id, finding.title) for finding in findings]
    said = []
    for label, source in sources.items():
        errors = [(each.id, each.title) for each in source.findings if each.severity == "error"]
        if errors and not any(error in shown for error in errors):
            symptom = "the running job shows" if label == JOB else "the logs show"
            said.append((2, f"The fault that was found would explain what {symptom}."))
        else:
            said.append((0 if errors and shown[0] in errors else 1, f"{label}{source.verdict}"))
    return " ".join(text for _, text in sorted(said, key=lambda each: each[0]))


def _with_earlier(machine: Report, saved: Report) -> Report:
    """Adds a run that read no machine. The user's logs in it give way to those on the command line."""
    parts = {name: part for name in Facts.__struct_fields__ if (part := getattr(saved.facts, name))}
    if users_logs(saved.facts):
        del parts["logs"]
    return replace(
        machine,
        status="incomplete" if saved.status == "incomplete" else machine.status,
        verdict=f"{machine.verdict} The earlier run: {saved.verdict}",
        findings=merge_runs(saved.findings, machine.findings),
        checks=machine.checks + saved.checks,
        facts=replace(machine.facts, **parts),
    )
