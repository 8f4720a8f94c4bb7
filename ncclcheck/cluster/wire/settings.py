"""The only variables that the first node may ask another to change while it searches for a fix."""

import re
from collections.abc import Mapping

from ncclcheck.model.errors import UsageError

INTERFACE = r"=?[\w.-]{1,15}"
SWITCH = r"[01]"
ALLOWED = {
    "NCCL_SOCKET_IFNAME": INTERFACE,
    "GLOO_SOCKET_IFNAME": INTERFACE,
    "VLLM_HOST_IP": r"[0-9a-f.:]{2,45}",
    "NCCL_IB_DISABLE": SWITCH,
    "NCCL_IB_HCA": r"[\^=]{0,2}[\w:,]{1,200}",
    "NCCL_IB_GID_INDEX": r"\d{1,3}",
    "NCCL_NET_GDR_LEVEL": r"LOC",
    "NCCL_MNNVL_ENABLE": SWITCH,
    "NCCL_CUMEM_ENABLE": SWITCH,
    "NCCL_CUMEM_HOST_ENABLE": SWITCH,
    "NCCL_NVLS_ENABLE": SWITCH,
    "NCCL_SHM_DISABLE": SWITCH,
    "NCCL_P2P_DISABLE": SWITCH,
}
"""None of them names a file or a library."""


def is_allowed(name: str, value: str | None) -> bool:
    return name in ALLOWED and (value is None or re.fullmatch(ALLOWED[name], value, re.ASCII) is not None)


def vetted(settings: Mapping[str, str | None]) -> Mapping[str, str | None]:
    for name, value in settings.items():
        if not is_allowed(name, value):
            raise UsageError(f"The first node asked to change {name[:60]!r} in a way that is not allowed.")
    return settings
