"""Questions that several rules ask of the logs."""

import re
from collections.abc import Sequence

from ncclcheck.diagnosis.view.trouble import NCCL_ERROR, TIMED_OUT, in_trouble, reports_failure
from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Communicator, Hit, Logs
from ncclcheck.rules.log_helpers.outcome import something_failed

DIAG = r"NCCL DIAG \[INFO\] +"
"""How a line of NCCL's diagnostics starts if its check did not pass."""


def cuda_says(errors: str) -> str:
    """A pattern for one of CUDA's error texts, as NCCL, torch, vLLM's kernels, Triton and CuPy report them."""
    reporters = (
        r"C[Uu][Dd][Aa] (?:failure|(?:driver )?[Ee]rror)|Triton Error \[CUDA\]|\bError \d+:|CUDA initialization"
        r"|CUDA(?:Runtime|Driver)Error|(?i:cuda runtime error)|[Ff]ailed to initialize CUDA:"
    )
    return rf"(?:{reporters}).{{0,160}}?(?:{errors})"


def run_failed(facts: Facts) -> bool:
    """Whether more than NCCL's warnings shows a failure."""
    return something_failed(facts) or reports_failure(facts, NCCL_ERROR, TIMED_OUT)


def not_passed_over(facts: Facts, hit: Hit) -> bool:
    """For a warning after which NCCL can go on without that device or feature, and complete its group."""
    groups = facts.logs.communicators if facts.logs else []
    formed = any(member.complete for group in groups for member in group.members)
    return not_info(facts, hit) and (not formed or run_failed(facts))


def not_a_warning(facts: Facts, hit: Hit) -> bool:
    """A process that can do without a GPU or a package warns in the same words that others die of."""
    return hit.level in (None, "error") and not re.search(r"Warning\b|warnings\.warn", hit.place.text)


def not_info(facts: Facts, hit: Hit) -> bool:
    """NCCL logs at INFO, in the same words, what it retries or goes on without."""
    return "NCCL INFO" not in hit.place.text


def hosts(logs: Logs) -> set[str]:
    """The host names that NCCL printed."""
    return {process.host for process in logs.processes if process.uses_nccl and process.host}


def hosts_of(logs: Logs, group: Communicator) -> set[str]:
    return {host for member in group.members if (host := logs.process(member).host)}


def spans_nodes(logs: Logs, group: Communicator) -> bool:
    return (group.nodes or 0) > 1 or (group.id is not None and len(hosts_of(logs, group)) > 1)


def passed_on_one_node(facts: Facts, hits: Sequence[Hit]) -> bool:
    """Whether nothing failed where these were printed, and no network was needed."""
    logs = facts.logs or Logs()
    is_known = all(hit.place.source in logs.of_probes for hit in hits) or (
        bool(logs.communicators) and all(group.nodes == 1 for group in logs.communicators)
    )
    return is_known and not any(spans_nodes(logs, group) for group in logs.communicators) and not in_trouble(facts)
