"""The settings that are worth trying on a failed probe, likeliest and cheapest first."""

import os
from collections.abc import Iterator, Sequence

from ncclcheck.model.options import Options
from ncclcheck.model.report import Finding
from ncclcheck.model.search import Change
from ncclcheck.model.settings import CUMEM, MUST_AGREE

USERS_OWN = ("NCCL_", "GLOO_", "TORCH_NCCL_", "TORCH_DISTRIBUTED_", "PYTORCH_", "VLLM_NCCL_")
NOT_A_SETTING = "CUDA_VISIBLE_DEVICES"

P2P_OFF = Change("both", {"NCCL_P2P_DISABLE": "1"}, "every collective in the job goes through host memory")
SWITCHES = (
    Change("both", {"NCCL_CUMEM_HOST_ENABLE": "0"}, "NCCL uses /dev/shm instead"),
    Change("both", {CUMEM: "1"}),
    Change("both", {CUMEM: "0"}, "NCCL loses NVLS and lazy connects"),
    Change("both", {"NCCL_NVLS_ENABLE": "0"}, "slower all-reduce on NVSwitch machines"),
    Change("both", {"NCCL_IB_DISABLE": "1"}, "sockets instead of InfiniBand between nodes"),
    Change("both", {"NCCL_SHM_DISABLE": "1"}, "GPUs without P2P talk through sockets"),
    P2P_OFF,
)
ALL_OFF = Change(
    "both",
    {name: value for switch in SWITCHES for name, value in switch.env.items()},
    "slower collectives in the whole job",
)


def candidates(findings: Sequence[Finding], options: Options, uses_nccl: bool) -> list[Change]:
    found = [*_from_findings(findings), *_without_users_settings(options)]
    if uses_nccl:
        found += [*SWITCHES, ALL_OFF]
    distinct: list[Change] = []
    for change in found:
        if not any((change.where, change.env) == (each.where, each.env) for each in distinct):
            distinct.append(change)
    return distinct


def _from_findings(findings: Sequence[Finding]) -> Iterator[Change]:
    firsts: dict[str, str | None] = {}
    for finding in findings:
        fixes = [fix for fix in finding.fixes if fix.env and NOT_A_SETTING not in fix.env]
        if finding.severity == "note" or not fixes:
            continue
        firsts = fixes[0].env | firsts
        for fix in fixes:
            if fix.where in ("trainer", "server") and not set(fix.env) & set(MUST_AGREE):
                yield Change("trainer" if fix.where == "trainer" else "server", fix.env, fix.cost)
            else:
                yield Change("both", fix.env, fix.cost)
    # Two faults at once need both their fixes.
    if sum(any(fix.env for fix in finding.fixes) for finding in findings) > 1 and firsts:
        yield Change("both", firsts)


def _without_users_settings(options: Options) -> Iterator[Change]:
    """A setting copied from elsewhere is as often the fault as the cure."""
    names = {*os.environ, *options.server_env, *options.trainer_env}
    if own := sorted(name for name in names if name.startswith(USERS_OWN) and not name.startswith("NCCL_DEBUG")):
        # With no interface named, a probe takes loopback and not the one that the job would.
        untried = "only loopback was tried without it" if any(name.endswith("_IFNAME") for name in own) else None
        yield Change("both", dict.fromkeys(own), untried)
