"""Which call a `Cuda failure` comes from. The same words mean different things in different files of NCCL."""

from typing import Literal

from ncclcheck.diagnosis.view.trouble import CUDA_FAILURE
from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Hit
from ncclcheck.model.versions import within
from ncclcheck.rules.message import live_hits

Site = Literal["legacy-ipc", "export", "peer-mapping", "host-cumem", "device-cumem", "pinning", "nvls", "other", "none"]

# Each of these has one cause wherever it is raised, and a rule of its own.
SELF_EXPLAINING = (
    "driver version is insufficient",
    "not supported in the installed CUDA driver",
    "system not yet initialized",
    "driver / cuda driver combination",
    "forward compatibility",
    "stub library",
    "ECC error",
    "uncorrectable NVLink",
    "no kernel image",
    "invalid device function",
    "named symbol not found",
    "PTX",
)
# An error in any kernel is returned by every later CUDA call of that process.
STICKY = ("illegal", "device-side assert", "launch failure", "misaligned address")
# The lines of ncclCuMemHostAlloc in include/alloc.h: (since, before, first line, last line).
HOST_ALLOC_LINES = (("2.23", "2.29", 34, 77), ("2.29", "2.30", 51, 94), ("2.30", None, 83, 139))


def failures(facts: Facts, *sites: Site) -> list[Hit]:
    """The failures at these sites whose meaning depends on the site."""
    hits = [hit for hit in live_hits(facts, CUDA_FAILURE) if not says(hit, *SELF_EXPLAINING, *STICKY)]
    located = {hit.values["error"] for hit in hits if "file" in hit.values}
    # torch repeats NCCL's last warning without its file.
    hits = [hit for hit in hits if "file" in hit.values or hit.values["error"] not in located]
    return [hit for hit in hits if _site(facts, hit) in sites]


def says(hit: Hit, *texts: str) -> bool:
    return any(text in hit.values["error"] for text in texts)


def from_driver_api(hit: Hit) -> bool:
    """From 2.19 NCCL numbers the errors of driver calls, which cuMem and NVLS are, and not those of runtime calls."""
    return "code" in hit.values


def _site(facts: Facts, hit: Hit) -> Site:
    file, numbered = hit.values.get("file"), from_driver_api(hit)
    if file is None:
        return "none"
    if file == "nvls.cc":
        return "nvls"
    if file == "p2p.cc":
        return "peer-mapping" if numbered else "legacy-ipc"
    if file == "shmutils.cc":
        return "pinning"
    if numbered and file == "proxy.cc":
        return "export"
    if numbered and file == "shm.cc":
        return "host-cumem"
    if numbered and file == "alloc.h":
        return "host-cumem" if _allocates_on_host(facts, hit) else "device-cumem"
    return "other"


def _allocates_on_host(facts: Facts, hit: Hit) -> bool:
    if function := hit.values.get("function"):
        return "CuMemHost" in function
    seen = facts.logs.version("nccl") if facts.logs else None
    version = (facts.logs.process(hit).nccl_version if facts.logs else None) or (seen.value if seen else "2.26")
    line = int(hit.values["line"])
    return any(within(version, since, before) and low <= line <= high for since, before, low, high in HOST_ALLOC_LINES)
