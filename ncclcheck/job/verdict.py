"""What a report on a running job says: what could be read, and the verdict."""

from ncclcheck.diagnosis.verdict.conclude import counted, make_report
from ncclcheck.model.facts import Facts
from ncclcheck.model.job import Job
from ncclcheck.model.report import Check, CheckStatus, Finding, Report
from ncclcheck.model.words import count
from ncclcheck.rules.group.job.endings import ended
from ncclcheck.rules.memory.growth.trend import classify
from ncclcheck.rules.memory.growth.watched import summary
from ncclcheck.rules.on_view import names

NO_JOB = "No trainer or inference process of this user is running here. To look at another process, give its PID."


def inspection(verdict: str, findings: list[Finding], checks: list[Check], facts: Facts) -> Report:
    """What became of the job comes first."""
    assert facts.job
    found = ended(facts.job)
    if found.died:
        verdict = f"{found.who(found.died)} died. {verdict}"
    elif found.unclear:
        verdict = f"{found.who(found.unclear)} died or finished, and which was not seen. {verdict}"
    elif found.finished:
        verdict = (
            f"{found.who(found.finished)} exited with status 0; only the log can say if the work was done. {verdict}"
        )
    saw_nothing = facts.job.watch is not None and not facts.job.samples
    return make_report("inspect", verdict, findings, checks, facts, bool(found.unclear) or saw_nothing)


def job_verdict(job: Job, findings: list[Finding]) -> str:
    if not job.processes:
        return NO_JOB
    looked = f"{count(len(job.processes), 'process')} over {job.seconds:.1f} s"
    said = f"Found {counted(findings)} in {job.samples} samples of {looked}."
    if (findings and findings[0].severity == "error") or ended(job).is_whole_job:
        return said
    advancing = [rank for rank in job.ranks if rank.motion == "advancing"]
    if not job.ranks:
        return f"{said} None of them is in a process group, so none was seen to wait for a peer."
    if advancing == job.ranks:
        return f"{said} The job is advancing."
    if advancing:
        return f"{said} Seen to advance: {names(advancing)}."
    if job.seconds >= job.hang_seconds:
        return f"{said} No rank was seen to advance, but a long computation looks the same from outside."
    return f"{said} No rank was seen to advance, which so short a look does not make a hang."


def job_checks(job: Job) -> list[Check]:
    """What could be read, and what could not."""
    if all(each.motion == "dead" for each in job.processes):
        return []
    main = [each for each in job.processes if each.role != "helper" and each.motion != "dead"]
    with_stack = [each for each in main if each.stack]
    checks = [Check("stacks", "passed" if with_stack else "skipped", f"read {len(with_stack)} of {len(main)}")]
    limits = ["each process's starting environment; what it set later cannot be seen"]
    if borrowed := [each for each in main if each.settings_from]:
        limits.append(f"overwritten by renaming in {names(borrowed)}, so an ancestor's is shown")
    if unknown := [each for each in main if each.settings is None]:
        limits.append(f"overwritten or not readable in {names(unknown)}")
    checks.append(Check("environment", "skipped" if unknown == main else "passed", "; ".join(limits)))
    if hidden := [each for each in main if each.sockets is None or each.libnccls is None]:
        checks.append(Check("open-files", "skipped", f"the sockets and libraries of {names(hidden)} are not readable"))
    return [*checks, nvml_check(job)]


def nvml_check(job: Job) -> Check:
    if job.gpu_problem:
        return Check("nvml", "crashed" if job.gpus else "skipped", job.gpu_problem)
    listed = any(holder.command for gpu in job.gpus for holder in gpu.holders)
    whose = "" if listed else "; it names no process here, so memory is known only for each GPU"
    return Check("nvml", "passed", f"read {count(len(job.gpus), 'GPU')}{whose}")


def watch_report(facts: Facts, findings: list[Finding], knows_model: bool) -> Report:
    assert facts.job
    assert facts.job.watch
    job, watch = facts.job, facts.job.watch
    checks, patterns = [nvml_check(job)], set()
    for series in watch.series:
        trend = classify(series.seconds, series.used_bytes)
        patterns.add(trend.pattern)
        status: CheckStatus = "skipped" if trend.pattern == "too-short" else "failed" if trend.rate else "passed"
        checks.append(Check("gpu-memory", status, f"{series.name}: {summary(series, trend)}"))
    verdict = f"Found {counted(findings)} in {job.samples} samples of GPU memory over {job.seconds:.0f} s."
    if not job.samples:
        verdict = f"No GPU memory was watched: {job.gpu_problem}."
    elif not patterns:
        verdict += " No GPU showed any memory in use."
    elif patterns == {"too-short"}:
        verdict += " That is too few to show a trend."
    elif patterns == {"plateau"}:
        verdict += " It is on a plateau; slower growth needs a longer watch."
    elif "steps" in patterns and not knows_model:
        verdict += " With --model, a step is compared with the size of the logits."
    return inspection(verdict, findings, checks, facts)
