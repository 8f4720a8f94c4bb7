"""`ncclcheck plan`: judge a launch and its memory before it runs."""

import functools

from ncclcheck.diagnosis.judging.correcting import correct_launch
from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.diagnosis.verdict.conclude import make_report
from ncclcheck.diagnosis.verdict.launch import launch_verdict
from ncclcheck.launch.layout import read_files
from ncclcheck.launch.predicting import named_models, predict_launch
from ncclcheck.memory.budget import find_hardware, predict_memory, workload_without_launch
from ncclcheck.model.errors import UsageError
from ncclcheck.model.facts import Facts
from ncclcheck.model.launch import not_judged
from ncclcheck.model.layout import SIDES
from ncclcheck.model.options import OnProgress, Options, no_progress
from ncclcheck.model.report import Report
from ncclcheck.node.interpreter import choose_python, read_interpreter
from ncclcheck.probing.machine import read_machine


def plan(
    options: Options,
    hardware: str | None = None,
    seq_len: int | None = None,
    batch_size: int | None = None,
    on_progress: OnProgress = no_progress,
) -> Report:
    if not options.launch:
        return _without_launch(options, hardware, seq_len, batch_size, on_progress)
    if seq_len or batch_size:
        raise UsageError("--seq-len and --batch-size stand in for a script. With one, use --set SETTING=VALUE.")
    files = read_files(options.launch)
    machine = _machine(options, hardware, on_progress)
    gather = functools.partial(predict_launch, machine, options, hardware, named_models(options))
    facts = gather(files, None)
    findings = judge(facts)
    correct_launch(facts, findings, files, gather)
    return make_report("plan", launch_verdict(facts, findings), findings, [], facts, bool(not_judged(facts.launch)))


def _without_launch(
    options: Options, hardware: str | None, seq_len: int | None, batch_size: int | None, on_progress: OnProgress
) -> Report:
    if not options.model:
        raise UsageError("Give a launch script, - to paste one, or --model with --seq-len and --batch-size.")
    facts = _machine(options, hardware, on_progress)
    workload = workload_without_launch(options.model, seq_len, batch_size)
    facts.memory = predict_memory(workload, hardware, facts.node, named_models(options))
    if facts.memory.trainer is None and facts.memory.gaps:
        raise UsageError(facts.memory.gaps[0])
    findings = judge(facts)
    return make_report("plan", launch_verdict(facts, findings), findings, [], facts)


def _machine(options: Options, hardware: str | None, on_progress: OnProgress) -> Facts:
    if hardware is None:
        return read_machine(options, on_progress, survey=False)
    find_hardware(hardware, None)  # Refuses a bad name before any interpreter is asked.
    names = [options.server_python or options.python, options.trainer_python or options.python]
    read = {name: read_interpreter(*choose_python(name)) for name in dict.fromkeys(names)}
    interpreters = {side: read[name] for side, name in zip(SIDES, names, strict=True)}
    return Facts(interpreters=interpreters, assumed=dict(options.assume))
