"""`ncclcheck inspect --watch`: how GPU memory moves."""

import contextlib
from collections.abc import Sequence

from ncclcheck.commands.inspect import inspection, nvml_check
from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.diagnosis.verdict.conclude import counted
from ncclcheck.job.read import watch_job
from ncclcheck.memory.built_in import built_in_shape
from ncclcheck.memory.weights.find import is_hub_name, read_cache
from ncclcheck.memory.weights.load import load_shape
from ncclcheck.model.errors import UsageError
from ncclcheck.model.facts import Facts
from ncclcheck.model.options import OnProgress, no_progress
from ncclcheck.model.report import Check, CheckStatus, Report
from ncclcheck.model.shape import ModelShape
from ncclcheck.rules.memory.growth.trend import classify
from ncclcheck.rules.memory.growth.watched import summary


def watch_memory(
    pids: Sequence[int], seconds: float | None, model: str | None, on_progress: OnProgress = no_progress
) -> Report:
    shape = load_shape(model) if model else None
    job, watch = watch_job(pids, seconds, on_progress)
    if shape := shape or _known_here(watch.model):
        watch.model, watch.vocab_size = shape.model, shape.vocab_size
    facts = Facts(job=job)
    findings = judge(facts)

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
    elif "steps" in patterns and not shape:
        verdict += " With --model, a step is compared with the size of the logits."
    return inspection(verdict, findings, checks, facts)


def _known_here(model: str | None) -> ModelShape | None:
    """The user did not name this model to us, so the hub is not asked about it."""
    with contextlib.suppress(UsageError):
        if model and (not is_hub_name(model) or read_cache(model, headers=False)):
            return load_shape(model)
    return built_in_shape(model) if model else None
