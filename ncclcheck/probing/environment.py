"""The environment that a probe starts with."""

import os
from collections.abc import Mapping, Sequence

INTERFACE_SETTINGS = ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME")
DIAGNOSTICS = "NCCL_RUN_DIAGNOSTICS"

FORCED: dict[str, str | None] = {
    # The transports are read from NCCL's own lines, which must reach us before a rank is killed.
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_SUBSYS": "INIT,BOOTSTRAP,ENV,DIAG",
    "PYTHONUNBUFFERED": "1",
    # These would overwrite the files of the user's own job. An empty name also overrides nccl.conf.
    "NCCL_DEBUG_FILE": "",
    "NCCL_TOPO_DUMP_FILE": None,
    "NCCL_GRAPH_DUMP_FILE": None,
    "TORCH_NCCL_DUMP_ON_TIMEOUT": "0",
    # RAS would share a live job's port, and take the queries meant for it. Its diagnostics read what NVML told us.
    "NCCL_RAS_ENABLE": "0",
    "VLLM_NO_USAGE_STATS": "1",
}


def overlay(base: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """The variables of `base` with the changes made; None unsets."""
    return {name: value for name, value in {**base, **changes}.items() if value is not None}


def showing(env: Mapping[str, str], gpus: Sequence[int]) -> dict[str, str]:
    """The environment in which CUDA lists only these GPUs, in this order."""
    return {**env, "CUDA_VISIBLE_DEVICES": ",".join(map(str, gpus))}


def with_diagnostics(env: Mapping[str, str], nccl_conf: Mapping[str, str]) -> dict[str, str]:
    """From 2.31, NCCL then tests every pair of GPUs as it starts, unless the user has said otherwise.

    Only for a group on one node whose ranks all get `env`: the test is collective, and between nodes loads the network.
    """
    return dict(env) if DIAGNOSTICS in nccl_conf else {DIAGNOSTICS: "1", **env}


def probe_changes(user: Mapping[str, str | None], nccl_conf: Mapping[str, str]) -> dict[str, str | None]:
    """How a probe's environment differs from this shell's: the user's settings for its side, then ours."""
    already_set = overlay({**nccl_conf, **os.environ}, user)
    loopback = {name: "lo" for name in INTERFACE_SETTINGS if not already_set.get(name)}
    return {**user, **loopback, **FORCED}
