"""The GPUs as NVML and CUDA each see them, joined."""

import ctypes
import importlib.util
import os
import re
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal

import msgspec

from ncclcheck.model.node import BUSY_BYTES, Driver, DriverProblem, Gpu, Link
from ncclcheck.node import files
from ncclcheck.node.processes import holds_gpu, short_command
from ncclcheck.node.scripts.command import own_script
from ncclcheck.system.child import probe_path
from ncclcheck.system.query import Answer, Query, query


def nvml_command(*arguments: str) -> list[str]:
    spec = importlib.util.find_spec("pynvml")
    return own_script("ask_nvml.py", os.path.dirname(spec.origin) if spec and spec.origin else "", *arguments)


def ask_nvml(what: Literal["basics", "survey", "health"]) -> AbstractContextManager[Query]:
    return query(nvml_command(what))


def ask_cuda(python: str | None) -> AbstractContextManager[Query]:
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    return query([python or sys.executable, "-I", "-S", str(probe_path("devices.py"))], env)


def not_installed(library: str) -> Answer | None:
    """The answer that a child would give, if the loader finds no such library. It only looks, and loads nothing."""
    try:
        ctypes.CDLL(library, os.RTLD_NOLOAD)
    except OSError as error:
        if str(error).startswith(f"{library}: "):
            return Answer([{"problem": {"call": "dlopen", "outcome": "missing", "text": str(error)}}])
    return None


def read_driver(nvml: Answer, cuda: Answer, root: Path) -> Driver:
    fields: dict[str, Any] = {}
    # CUDA's word comes last and wins: a forward-compatibility libcuda offers more than the driver's own.
    for part in nvml.all("driver") + cuda.all("driver"):
        fields |= part
    module = re.search(r"^NVRM.*?\s(\d{3,}(\.\d+)+)\s", files.text(root / "proc/driver/nvidia/version") or "")
    return Driver(
        **fields,
        kernel_version=module[1] if module else None,
        nvml_problem=_problem(nvml),
        cuda_problem=_problem(cuda),
        wake_seconds=max(nvml.all("wake_seconds") + cuda.all("wake_seconds"), default=None),
    )


def _problem(answer: Answer) -> DriverProblem | None:
    if told := answer.last("problem"):
        return msgspec.convert(told, DriverProblem)
    call, gpu = answer.last("call") or "start", answer.last("about")
    if answer.hung:
        return DriverProblem(call=call, outcome="hung", text=f"no answer in {answer.hung_for:g} s", gpu=gpu)
    if answer.crash:
        return DriverProblem(call=call, outcome="crashed", text=answer.crash, gpu=gpu)
    return None


def read_gpus(nvml: Answer, cuda: Answer, root: Path) -> list[Gpu]:
    by_index: dict[int, dict[str, Any]] = {}
    for part in nvml.all("gpu"):
        by_index.setdefault(part["index"], {}).update(part)
    gpus = msgspec.convert(list(by_index.values()), list[Gpu])
    _join(gpus, msgspec.convert(cuda.all("gpu"), list[Gpu]))
    for gpu in gpus:
        taken = gpu.compute_mode == "exclusive-process" and bool(gpu.processes)
        gpu.busy = taken or (gpu.used_bytes or 0) - _page_cache(gpu, root) > BUSY_BYTES
        for process in gpu.processes:
            if holds_gpu(process.pid, root):
                process.command = short_command(process.pid)
    return gpus


def _page_cache(gpu: Gpu, root: Path) -> int:
    """Where a GPU's memory is a NUMA node, as on Grace, the kernel caches files there until a program asks for it."""
    node = root / f"sys/devices/system/node/node{gpu.memory_numa_node}"
    if gpu.memory_numa_node is None or files.text(node / "cpulist"):
        return 0
    return 1024 * sum(map(int, re.findall(r"ctive\(file\): *(\d+) kB", files.text(node / "meminfo") or "")))


def _join(gpus: list[Gpu], from_cuda: list[Gpu]) -> None:
    """Give each GPU its CUDA number, and add those that NVML did not get to."""
    # NVML numbers GPUs in the order of the bus.
    for device in sorted(from_cuda, key=lambda device: device.bus_id or ""):
        unjoined = [gpu for gpu in gpus if gpu.cuda_index is None]
        same = [gpu for gpu in gpus if gpu.uuid and gpu.uuid == device.uuid]
        # CUDA gives a MIG instance's UUID in place of its GPU's.
        same = same or [gpu for gpu in gpus if gpu.bus_id and gpu.bus_id == device.bus_id]
        same = same or [gpu for gpu in unjoined if gpu.allowed and not (gpu.uuid or gpu.bus_id or gpu.lost)]
        if not same:
            device.index = len(gpus)
            gpus.append(device)
            continue
        for name in ("cuda_index", "uuid", "name", "bus_id", "total_bytes", "capability"):
            if getattr(same[0], name) is None:
                setattr(same[0], name, getattr(device, name))


def read_links(nvml: Answer) -> list[Link]:
    return msgspec.convert(nvml.all("link"), list[Link])
