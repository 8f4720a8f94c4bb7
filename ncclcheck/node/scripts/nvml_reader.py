"""Read the GPUs through NVML, as JSON lines. Each call is announced first, so that a hang has a name."""

from __future__ import annotations

import ctypes
import itertools
import json
import time

TYPE_CHECKING = False  # Importing typing would take a fifth of this script's time.
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

GPU_IS_LOST, RESET_REQUIRED, UNKNOWN = 15, 16, 999
INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION = 2, 3, 4
COMPUTE_MODES = {0: "default", 1: "exclusive-thread", 2: "prohibited", 3: "exclusive-process"}
FABRIC_STATES = {1: "not-started", 2: "in-progress", 3: "ready"}
ANCESTORS = {0: "PIX", 10: "PIX", 20: "PXB", 30: "PHB", 40: "NODE", 50: "SYS"}
P2P_STATUSES = {
    0: "ok",
    1: "chipset not supported",
    2: "GPU not supported",
    3: "topology not supported",
    4: "disabled by a driver option",
    5: "not supported",
}
# Some releases of pynvml define the first of these as a tuple.
P2P_READ, P2P_WRITE, P2P_NVLINK = 0, 1, 2
FAR_END_GPU, FAR_END_SWITCH = 0, 2
SLOWDOWN_REASONS = 0x8 | 0x20 | 0x40 | 0x80
# NVML_FI_DEV_NVLINK_*. The first three are of GPUs before Blackwell, and the others of Blackwell on.
NVLINK_ERROR_FIELDS = {161: "replays", 162: "recoveries", 163: "CRC errors", 208: "bad packets", 215: "recoveries"}
SECOND_LOOK_SECONDS = 0.25


def emit(**event: Any) -> None:
    print(json.dumps(event), flush=True)


def bus_id(pci: Any) -> str:
    return f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0"


class Reader:
    def __init__(self, nvml: Any) -> None:
        self.nvml = nvml
        self.index: int | None = None
        self.refusal: dict[str, Any] = {}
        self.waking_seconds = 0.0
        self.active_links: dict[int | None, list[int]] = {}

    def ask(self, call: str, *arguments: Any) -> Any:
        """The answer, or None if the call is refused."""
        emit(call=call, about=self.index)
        self.refusal = {}
        if not hasattr(self.nvml, call):
            return None
        try:
            return getattr(self.nvml, call)(*arguments)
        except self.nvml.NVMLError as error:
            self.refusal = {"call": call, "outcome": "failed", "code": error.value, "text": str(error)}
            if self.index is not None and error.value in (GPU_IS_LOST, RESET_REQUIRED):
                self.tell(lost=self.refusal)
            return None

    def wake(self, call: str, *arguments: Any) -> Any:
        """Ask something that loads a GPU if it is not loaded yet."""
        began = time.monotonic()
        answer = self.ask(call, *arguments)
        self.waking_seconds += time.monotonic() - began
        emit(wake_seconds=round(self.waking_seconds, 2))
        return answer

    def tell(self, **fields: Any) -> None:
        emit(gpu={"index": self.index, **fields})

    def open(self, index: int) -> Any:
        self.index = index
        self.tell()
        handle = self.wake("nvmlDeviceGetHandleByIndex", index)
        if self.refusal.get("code") == NO_PERMISSION:
            self.tell(allowed=False)
        elif self.refusal.get("code") == UNKNOWN:
            self.tell(lost=self.refusal)
        return handle

    def basics(self, handle: Any) -> str | None:
        """Tell what every command needs, and return the bus id."""
        self.tell(uuid=self.ask("nvmlDeviceGetUUID", handle), name=self.ask("nvmlDeviceGetName", handle))
        pci = self.ask("nvmlDeviceGetPciInfo", handle)
        self.tell(bus_id=pci and bus_id(pci), capability=self.ask("nvmlDeviceGetCudaComputeCapability", handle))
        if memory := self.memory(handle):
            self.tell(total_bytes=memory.total, used_bytes=memory.used)
        self.tell(memory_numa_node=self.ask("nvmlDeviceGetNumaNodeId", handle))
        persistent = self.ask("nvmlDeviceGetPersistenceMode", handle)
        self.tell(persistence_mode=None if persistent is None else bool(persistent))
        self.tell(compute_mode=COMPUTE_MODES.get(self.ask("nvmlDeviceGetComputeMode", handle)))
        processes = self.ask("nvmlDeviceGetComputeRunningProcesses", handle) or []
        self.tell(processes=[{"pid": process.pid, "used_bytes": process.usedGpuMemory} for process in processes])
        self.mig(handle)
        self.pcie(handle)
        self.fabric(handle)
        return bus_id(pci) if pci else None

    def memory(self, handle: Any) -> Any:
        # The first version of this call counts the driver's own reserve as used.
        memory = self.ask("nvmlDeviceGetMemoryInfo", handle, self.nvml.nvmlMemory_v2)
        return memory or self.ask("nvmlDeviceGetMemoryInfo", handle)

    def usage(self, index: int, handle: Any) -> dict[str, Any]:
        memory, rates = self.memory(handle), self.ask("nvmlDeviceGetUtilizationRates", handle)
        processes = self.ask("nvmlDeviceGetComputeRunningProcesses", handle) or []
        return {
            "index": index,
            "total_bytes": memory and memory.total,
            "used_bytes": memory and memory.used,
            "memory_busy_percent": rates and rates.memory,
            "processes": [(process.pid, process.usedGpuMemory) for process in processes],
        }

    def mig(self, handle: Any) -> None:
        modes = self.ask("nvmlDeviceGetMigMode", handle)
        self.tell(mig=modes and bool(modes[0]))
        if modes and modes[0]:
            slots = range(self.ask("nvmlDeviceGetMaxMigDeviceCount", handle) or 0)
            slices = [self.ask("nvmlDeviceGetMigDeviceHandleByIndex", handle, slot) for slot in slots]
            uuids = [self.ask("nvmlDeviceGetUUID", part) for part in slices if part is not None]
            self.tell(mig_uuids=[uuid for uuid in uuids if uuid])

    def fabric(self, handle: Any) -> None:
        # A driver refuses a structure that is newer than itself. V is pynvml's name for the second.
        for call, version in (("InfoV", "_v3"), ("InfoV", "V"), ("Info", "")):
            if not (struct := getattr(self.nvml, f"c_nvmlGpuFabricInfo{version}_t", None)):
                continue
            info = struct()
            if self.ask(f"nvmlDeviceGetGpuFabric{call}", handle, ctypes.byref(info)) is None:
                continue
            state = FABRIC_STATES.get(info.state & 0xFF)
            if state != "ready" or info.status == 0:
                self.tell(fabric=state)
            elif info.status != NOT_SUPPORTED:
                self.tell(fabric="failed", fabric_error=str(self.nvml.NVMLError(info.status)))
            if state == "ready" and info.status == 0 and version:
                summary = getattr(info, "healthSummary", 0)
                emit(fabric_health={"index": self.index, "mask": info.healthMask, "summary": summary})
            return

    def nvlinks(self, handle: Any, bus_ids: Collection[str | None]) -> list[str]:
        """Tell the links' states, and return the far end of each active one: a bus id, "switch" or "unseen"."""
        states = [self.ask("nvmlDeviceGetNvLinkState", handle, link) for link in range(self.nvml.NVML_NVLINK_MAX_LINKS)]
        unsupported = self.refusal.get("code") in (INVALID_ARGUMENT, NOT_SUPPORTED)
        self.active_links[self.index] = [link for link, active in enumerate(states) if active]
        ends = [self.far_end(handle, link, bus_ids) for link in self.active_links[self.index]]
        # A GPU without NVLink says that it is not supported. Any other refusal leaves the count unknown.
        if any(state is not None for state in states) or unsupported:
            self.tell(nvlinks=states.count(1), nvlinks_down=states.count(0))
        self.tell(nvswitch="switch" in ends if set(ends) - {"unseen"} else None)
        return ends

    def far_end(self, handle: Any, link: int, bus_ids: Collection[str | None]) -> str:
        kind = self.ask("nvmlDeviceGetNvLinkRemoteDeviceType", handle, link)
        if kind == FAR_END_SWITCH:
            return "switch"
        pci = self.ask("nvmlDeviceGetNvLinkRemotePciInfo", handle, link)
        return bus_id(pci) if pci and (kind == FAR_END_GPU or bus_id(pci) in bus_ids) else "unseen"

    def sample(self, handle: Any) -> bool:
        """Tell what holds the clocks down, and the links' error counts. True if either is worth a second look."""
        # Drivers before 535 have only the second name.
        events = self.ask("nvmlDeviceGetCurrentClocksEventReasons", handle)
        if events is None:
            events = self.ask("nvmlDeviceGetCurrentClocksThrottleReasons", handle)
        errors: dict[str, int] = {}
        if fields := list(itertools.product(NVLINK_ERROR_FIELDS, self.active_links[self.index])):
            for field in self.ask("nvmlDeviceGetFieldValues", handle, fields) or ():
                if field.nvmlReturn == 0:
                    kind = NVLINK_ERROR_FIELDS[field.fieldId]
                    errors[kind] = errors.get(kind, 0) + field.value.ullVal
        emit(sample={"index": self.index, "clock": time.monotonic(), "clock_events": events, "nvlink_errors": errors})
        return bool((events or 0) & SLOWDOWN_REASONS) or any(errors.values())

    def wear(self, handle: Any) -> None:
        counter = self.nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, self.nvml.NVML_VOLATILE_ECC
        self.tell(ecc_uncorrected=self.ask("nvmlDeviceGetTotalEccErrors", handle, *counter))
        if rows := self.ask("nvmlDeviceGetRemappedRows", handle):
            self.tell(remap_pending=bool(rows[2]), remap_failed=bool(rows[3]))

    def pcie(self, handle: Any) -> None:
        self.tell(
            pcie_width=self.ask("nvmlDeviceGetCurrPcieLinkWidth", handle),
            pcie_max_width=self.ask("nvmlDeviceGetMaxPcieLinkWidth", handle),
            pcie_generation=self.ask("nvmlDeviceGetMaxPcieLinkGeneration", handle),
        )

    def p2p(self, first: Any, second: Any) -> str | None:
        directions = itertools.product([(first, second), (second, first)], [P2P_READ, P2P_WRITE])
        statuses = [self.ask("nvmlDeviceGetP2PStatus", *pair, access) for pair, access in directions]
        return None if None in statuses else P2P_STATUSES.get(max(statuses))


def read(reader: Reader, what: str) -> None:
    reader.wake("nvmlInit")
    if reader.refusal:
        emit(problem=reader.refusal)
        return
    emit(driver={"version": reader.ask("nvmlSystemGetDriverVersion")})
    if cuda := reader.ask("nvmlSystemGetCudaDriverVersion"):
        emit(driver={"cuda": f"{cuda // 1000}.{cuda % 1000 // 10}"})
    count = reader.ask("nvmlDeviceGetCount")
    if reader.refusal:
        emit(problem=reader.refusal)
        return

    handles, bus_ids, ends = {}, {}, {}
    for index in range(count):
        if (handle := reader.open(index)) is not None:
            handles[index], bus_ids[index] = handle, reader.basics(handle)
    for reader.index, handle in handles.items():
        ends[reader.index] = reader.nvlinks(handle, bus_ids.values())
        if what == "survey":
            reader.wear(handle)
    if what != "health":
        read_links(reader, handles, bus_ids, ends)
    if what != "basics" and sample(reader, handles):
        time.sleep(SECOND_LOOK_SECONDS)
        sample(reader, handles)


def sample(reader: Reader, handles: dict[int, Any]) -> bool:
    suspect = False
    for reader.index, handle in handles.items():
        suspect |= reader.sample(handle)
    return suspect


def read_links(
    reader: Reader, handles: dict[int, Any], bus_ids: dict[int, str | None], ends: dict[int, list[str]]
) -> None:
    reader.index = None
    for a, b in itertools.combinations(handles, 2):
        direct = ends[a].count(bus_ids[b] or "")
        nvlinks = min(ends[a].count("switch"), ends[b].count("switch")) or direct
        # NCCL takes a far end that it cannot see for a switch. So do we, unless NVML says that no link joins the two.
        unseen = 0 if direct else min(ends[gpu].count("unseen") + ends[gpu].count("switch") for gpu in (a, b))
        if unseen > nvlinks and not reader.ask("nvmlDeviceGetP2PStatus", handles[a], handles[b], P2P_NVLINK):
            nvlinks = unseen
        ancestor = ANCESTORS.get(reader.ask("nvmlDeviceGetTopologyCommonAncestor", handles[a], handles[b]))
        p2p = reader.p2p(handles[a], handles[b])
        emit(link={"a": a, "b": b, "kind": "NVLink" if nvlinks else ancestor, "nvlinks": nvlinks, "p2p": p2p})


def watch_memory(reader: Reader, interval: float) -> None:
    """Goes on until it is killed."""
    reader.ask("nvmlInit")
    count = None if reader.refusal else reader.ask("nvmlDeviceGetCount")
    if count is None:
        emit(problem=reader.refusal)
        return
    handles = {index: handle for index in range(count) if (handle := reader.open(index)) is not None}
    while True:
        emit(round={"gpus": [reader.usage(*each) for each in handles.items()], "clock": time.monotonic()})
        time.sleep(interval)


def main(what: str, interval: str = "") -> None:
    import pynvml

    if what == "memory":
        watch_memory(Reader(pynvml), float(interval))
    else:
        read(Reader(pynvml), what)
