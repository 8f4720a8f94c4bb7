"""`ncclcheck repro`: rehearse the weight sync alone."""

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.diagnosis.verdict.conclude import gpus_went_untested, make_report, search_verdict, untested
from ncclcheck.memory.weights.load import load_weights
from ncclcheck.model.facts import Facts
from ncclcheck.model.launch import not_judged
from ncclcheck.model.options import OnProgress, Options, no_progress
from ncclcheck.model.report import Report
from ncclcheck.node.waking import driver_kept_awake
from ncclcheck.probing.machine import read_machine_and_launch
from ncclcheck.probing.search import search_deadline, search_for_fix
from ncclcheck.probing.sync.rehearsal import SAMPLE_BYTES, weight_sync_probe
from ncclcheck.rules.group.sync.speed import whole_model


@driver_kept_awake()
def repro(options: Options, on_progress: OnProgress = no_progress, *, find_fix: bool = False) -> Report:
    on_progress("reading this machine")
    options, machine = read_machine_and_launch(options, on_progress, survey=False)
    weights = load_weights(options.model)
    outcome = weight_sync_probe(weights).run(options, machine, on_progress)
    facts = outcome.facts
    if find_fix and outcome.check.status == "failed":
        deadline = search_deadline(options, machine)
        probe = weight_sync_probe(weights, bytes_to_fail(facts))
        search = search_for_fix(probe, options, machine, judge(facts), deadline, on_progress)
        facts.fix_searches = [search] if search else None

    verdict = [what_happened(facts), *search_verdict(facts), *untested(facts), *not_judged(facts.launch)]
    if options.inject:
        verdict.append("The fault {}:{} was injected on purpose.".format(*options.inject))
    incomplete = gpus_went_untested(facts, asked_for_cpu=options.backend == "gloo") or bool(not_judged(facts.launch))
    return make_report("repro", " ".join(verdict), judge(facts), [outcome.check], facts, incomplete)


def bytes_to_fail(facts: Facts) -> int | None:
    """A failure before the first tensor does not depend on the model's size, so the reruns can be small."""
    reached_tensors = facts.sync is not None and any(rank.step is not None for rank in facts.sync.ranks)
    return None if reached_tensors else SAMPLE_BYTES


def what_happened(facts: Facts) -> str:
    assert facts.layout
    assert facts.sync
    size, backend = facts.layout.world_size, facts.sync.backend
    what = f"The weight sync of {size} ranks" if size else "The colocated hand-over"
    outcome = "could not start" if facts.sync.outcome == "not-started" else facts.sync.outcome
    if facts.sync.below_minimum:
        outcome = "was slower than --min-gbps allows"
    where = "the CPU" if backend == "gloo" else f"the {backend} back end"
    return " ".join([f"{what} {outcome} on {where}.", *whole_model(facts.sync)])
