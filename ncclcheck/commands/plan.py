"""`ncclcheck plan`: judge a launch and its memory before it runs."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

from ncclcheck.diagnosis.judging.fixes import edits_of
from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.diagnosis.verdict.conclude import counted, make_report
from ncclcheck.launch.files import File
from ncclcheck.launch.layout import add_launch, read_files
from ncclcheck.launch.rewrite import changed_statements, joined, shells
from ncclcheck.memory.budget import find_hardware, predict_memory, workload_without_launch
from ncclcheck.memory.weights.load import Shapes
from ncclcheck.model.errors import UsageError
from ncclcheck.model.facts import Facts
from ncclcheck.model.launch import Edit, Launch, key_of, not_judged
from ncclcheck.model.layout import SIDES
from ncclcheck.model.options import OnProgress, Options, no_progress
from ncclcheck.model.report import Finding, Report
from ncclcheck.node.interpreter import choose_python, read_interpreter
from ncclcheck.probing.machine import read_machine

MOST_ROUNDS = 4
NAMED_MODEL_HUB_SECONDS = 10.0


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
    gather = functools.partial(_gather, machine, options, hardware, _models(options))
    facts = gather(files, None)
    findings = judge(facts)
    _correct(facts, findings, files, gather)
    return make_report("plan", _verdict(facts, findings), findings, [], facts, bool(not_judged(facts.launch)))


def _without_launch(
    options: Options, hardware: str | None, seq_len: int | None, batch_size: int | None, on_progress: OnProgress
) -> Report:
    if not options.model:
        raise UsageError("Give a launch script, - to paste one, or --model with --seq-len and --batch-size.")
    facts = _machine(options, hardware, on_progress)
    workload = workload_without_launch(options.model, seq_len, batch_size)
    facts.memory = predict_memory(workload, hardware, facts.node, _models(options))
    if facts.memory.trainer is None and facts.memory.gaps:
        raise UsageError(facts.memory.gaps[0])
    findings = judge(facts)
    return make_report("plan", _verdict(facts, findings), findings, [], facts)


def _machine(options: Options, hardware: str | None, on_progress: OnProgress) -> Facts:
    if hardware is None:
        return read_machine(options, on_progress, survey=False)
    find_hardware(hardware, None)  # Refuses a bad name before any interpreter is asked.
    names = [options.server_python or options.python, options.trainer_python or options.python]
    read = {name: read_interpreter(*choose_python(name)) for name in dict.fromkeys(names)}
    interpreters = {side: read[name] for side, name in zip(SIDES, names, strict=True)}
    return Facts(interpreters=interpreters, assumed=dict(options.assume))


def _models(options: Options) -> Shapes:
    """A launch's model may be on another machine, but one that --model names must be readable here."""
    models = Shapes()
    if options.model:
        models.load(options.model, NAMED_MODEL_HUB_SECONDS)
    return models


def _gather(
    machine: Facts,
    options: Options,
    hardware: str | None,
    models: Shapes,
    files: Sequence[File],
    made: Sequence[Edit] | None,
) -> Facts:
    """`made` is given for corrected commands. Their edits win over --set, which they may no longer need."""
    named = find_hardware(hardware, None)
    gpu_count = len(named.cards) if named and named.counted else None
    edited = {key_of(edit.name) for edit in made or ()}
    given = {key: value for key, value in options.given.items() if key_of(key) not in edited}
    facts = add_launch(
        machine, files, dataclasses.replace(options, given=given), gpu_count, models, check_given=made is None
    )
    assert facts.launch
    facts.memory = predict_memory(facts.launch.workload, hardware, facts.node, models)
    return facts


def _first_fixes(launch: Launch, findings: list[Finding]) -> list[Edit]:
    problems = [finding for finding in findings if finding.severity != "note" and finding.fixes]
    return [edit for finding in problems for edit in edits_of(finding.fixes[0], launch)]


def _correct(
    facts: Facts,
    findings: list[Finding],
    files: Sequence[File],
    gather: Callable[[Sequence[File], Sequence[Edit]], Facts],
) -> None:
    """Apply the first fixes and judge the result again, since one change can uncover the need for another."""
    original = launch = facts.launch
    assert original
    assert launch
    told = {finding.id for finding in findings}
    scripts = [file for file in files if not file.is_config] or files
    made: list[Edit] = []
    for _ in range(MOST_ROUNDS):
        edits = _first_fixes(launch, findings)
        made += edits
        changed = changed_statements(launch, edits)
        if not changed and not launch.strays:
            break
        uncovered = [each for each in findings if each.id not in told and _first_fixes(launch, [each])]
        original.also_corrected += [each.title for each in uncovered]
        told |= {each.id for each in uncovered}
        texts = shells(launch, changed)
        original.corrected = joined(texts)
        rewritten = [File(name, text, scripts[0].folder, is_text=True) for name, text in texts.items()]
        try:
            again = gather([*rewritten, *(file for file in files if file.is_config)], made)
        except UsageError:
            original.left_after_correction = ["The corrected commands could not be read again, so were not judged."]
            return
        assert again.launch
        launch, findings = again.launch, judge(again)
    if original.corrected:
        original.left_after_correction = [finding.title for finding in findings if finding.severity != "note"]


def _verdict(facts: Facts, findings: list[Finding]) -> str:
    launch, memory = facts.launch, facts.memory
    assert memory
    if launch and launch.unjudged:
        if not launch.has_judged_side and not findings:
            return " ".join([*not_judged(launch), "Nothing was run."])
        sentences = [*not_judged(launch), f"Found {counted(findings)} in the rest."]
        if any(finding.severity == "error" for finding in findings):
            sentences = [f"Found {counted(findings)} in the launch.", *not_judged(launch)]
    else:
        sentences = [f"Found {counted(findings)}" + (" in the launch." if launch else ".")]
        if launch and len(launch.parties) == 1:
            sentences.append(f"It has only a {next(iter(launch.parties))}.")
    if memory.hardware is None:
        sentences.append("No GPUs are known, so nothing was checked against them: give --hardware, such as 8xH100.")
    elif not any(phase.fit for phase in memory.phases):
        sentences.append("Memory was not judged.")
    if launch and (count := sum(unknown.what not in launch.unjudged for unknown in launch.unknowns)):
        sentences.append(
            f"{count} thing{'s' * (count > 1)} could not be read, and {'were' if count > 1 else 'was'} assumed."
        )
    return " ".join([*sentences, "Nothing was run."])
