"""The probe of vLLM's custom allreduce. It reads the installed vLLM, and infers the rest from the other probes."""

from typing import Any

from msgspec.structs import replace

from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Logs
from ncclcheck.model.options import OnProgress, Options
from ncclcheck.model.probes import CUSTOM_ALLREDUCE_CHECK, CustomAllreduce
from ncclcheck.model.report import Check
from ncclcheck.model.versions import within
from ncclcheck.probing.gpus.common import environment, gpus_to_probe, skipped, why_skipped
from ncclcheck.probing.patience import import_allowance
from ncclcheck.probing.probe import Outcome
from ncclcheck.rules.node.probes.custom_allreduce import foresee, summary
from ncclcheck.system.child import probe_path
from ncclcheck.system.query import query

USUAL_SIZES = [2, 4, 6, 8]
TRUSTS_THE_DRIVER_SINCE = "0.10.1"
"""For an assumed version; an installed one is read. 0.9.1 tests P2P by default, and 0.10.1.1 does not."""


def probe_custom_allreduce(options: Options, facts: Facts, on_progress: OnProgress) -> Outcome:
    facts = replace(facts, custom_allreduce=None, logs=Logs())
    if reason := why_skipped(options, facts, gpus_needed=2):
        return skipped(CUSTOM_ALLREDUCE_CHECK, reason, facts)
    gpus = list(options.server_devices or gpus_to_probe(options, facts))
    if options.tp == 1 or len(gpus) < 2:
        return skipped(CUSTOM_ALLREDUCE_CHECK, "an engine on one GPU makes no all-reduce", facts)
    if options.tp and options.tp > len(gpus):
        return skipped(CUSTOM_ALLREDUCE_CHECK, f"tp {options.tp} needs more than these {len(gpus)} GPUs", facts)

    on_progress("reading vLLM")
    env, version = environment(options, facts, "server"), facts.versions("server").get("vllm")
    installed, problem = ({}, None) if "vllm" in facts.assumed else _read_vllm(options, facts, env)
    found = CustomAllreduce(vllm=version, sizes=installed.get("sizes") or USUAL_SIZES, problem=problem)
    if problem:
        return Outcome(Check(CUSTOM_ALLREDUCE_CHECK, "crashed", problem), replace(facts, custom_allreduce=found))
    skips = installed.get("skips_p2p_check")
    if skips is None:
        skips = not within(version, before=TRUSTS_THE_DRIVER_SINCE)
    found.tests_p2p = env.get("VLLM_SKIP_P2P_CHECK", "1" if skips else "0") != "1"
    for size in [options.tp] if options.tp else [size for size in found.sizes if size <= len(gpus)]:
        groups = [gpus[start : start + size] for start in range(0, len(gpus) - size + 1, size)]
        found.verdicts += [foresee(facts, found, group, installed.get("compiled", True)) for group in groups]
    return Outcome(summary(found), replace(facts, custom_allreduce=found))


def _read_vllm(options: Options, facts: Facts, env: dict[str, str]) -> tuple[dict[str, Any], str | None]:
    try:
        with query([facts.interpreters["server"].path, str(probe_path("custom_allreduce.py"))], env) as asked:
            answer = asked.answer(import_allowance(options.timeout))
    except OSError as error:
        return {}, f"could not start: {error}"
    return answer.last("vllm") or {}, "reading vLLM's files hung" if answer.hung else answer.crash
