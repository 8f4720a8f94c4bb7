"""`ncclcheck inspect`: what a running job is waiting for, or with --watch how its GPU memory moves."""

from collections.abc import Sequence

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.job.read import LOOK_SECONDS, read_job, watch_job
from ncclcheck.job.verdict import inspection, job_checks, job_verdict, watch_report
from ncclcheck.memory.weights.load import load_shape, shape_known_here
from ncclcheck.model.facts import Facts
from ncclcheck.model.job import HANG_SECONDS
from ncclcheck.model.options import OnProgress, no_progress
from ncclcheck.model.report import Report


def inspect(
    pids: Sequence[int] = (),
    *,
    seconds: float | None = None,
    hang_seconds: float = HANG_SECONDS,
    group_port: int | None = None,
) -> Report:
    job = read_job(pids, seconds=seconds or LOOK_SECONDS, group_port=group_port)
    job.hang_seconds = hang_seconds
    facts = Facts(job=job)
    findings = judge(facts)
    return inspection(job_verdict(job, findings), findings, job_checks(job), facts)


def watch_memory(
    pids: Sequence[int], seconds: float | None, model: str | None, on_progress: OnProgress = no_progress
) -> Report:
    shape = load_shape(model) if model else None
    job, watch = watch_job(pids, seconds, on_progress)
    if shape := shape or shape_known_here(watch.model):
        watch.model, watch.vocab_size = shape.model, shape.vocab_size
    facts = Facts(job=job)
    return watch_report(facts, judge(facts), knows_model=shape is not None)
