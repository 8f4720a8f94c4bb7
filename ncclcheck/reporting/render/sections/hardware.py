"""For a bug report: the GPUs, their topology, and the machine around them."""

from collections.abc import Iterator

from ncclcheck.model.node import Gpu, Node
from ncclcheck.model.report import Report
from ncclcheck.reporting.render.blocks import Block, Paragraph, Section, Table, Verbatim


def sections(report: Report) -> Iterator[Section]:
    if not report.facts.bug_report or not (node := report.facts.node):
        return
    blocks: list[Block] = [Paragraph("The driver lists no GPU.")]
    if node.gpus:
        blocks = [Table(["GPU", "name", "bus id", "memory used", "PCIe", "state"], list(map(_gpu, node.gpus)))]
    if node.links:
        legend = "Paths are named as in nvidia-smi topo -m; * marks a pair for which the driver offers no P2P."
        blocks += [Verbatim(_topology(node)), Paragraph(legend)]
    yield Section("GPUs and topology", blocks, detail=True)
    rows = [[name, value] for name, value in _machine(node).items() if value]
    yield Section("Machine, limits and network", [Table(["what", "value"], rows)], detail=True)


def _gpu(gpu: Gpu) -> list[str]:
    states = {
        "lost": gpu.lost,
        "not allowed here": not gpu.allowed,
        "in use": gpu.busy,
        "MIG": gpu.mig,
        f"CUDA's number {gpu.cuda_index}": gpu.cuda_index not in (None, gpu.index),
        f"{gpu.compute_mode} mode": gpu.compute_mode not in (None, "default"),
        f"{gpu.nvlinks} NVLinks{' to NVSwitch' if gpu.nvswitch else ''}": gpu.nvlinks,
        f"fabric {gpu.fabric}": gpu.fabric,
        f"IOMMU {gpu.iommu}": gpu.iommu,
        "ACS redirects": gpu.acs_bridges,
        f"{gpu.ecc_uncorrected} uncorrected ECC errors": gpu.ecc_uncorrected,
    }
    capability = " (sm_{}{})".format(*gpu.capability) if gpu.capability else ""
    return [
        str(gpu.index),
        (gpu.name or "?") + capability,
        gpu.bus_id or "?",
        f"{_size(gpu.used_bytes) or '?'} of {_size(gpu.total_bytes) or '?'}",
        f"gen {gpu.pcie_generation or '?'} x{gpu.pcie_width}" if gpu.pcie_width else "?",
        ", ".join(text for text, holds in states.items() if holds) or "-",
    ]


def _topology(node: Node) -> list[str]:
    def cell(a: int, b: int) -> str:
        if a == b:
            return "X"
        if not (link := node.link(a, b)):
            return "?"
        name = f"NV{link.nvlinks}" if link.nvlinks else link.kind or "?"
        return name + "*" * (link.p2p not in (None, "ok"))

    numbers = [gpu.index for gpu in node.gpus]
    rows = [["", *(f"GPU{number}" for number in numbers)]]
    rows += [[f"GPU{a}", *(cell(a, b) for b in numbers)] for a in numbers]
    return ["".join(f"{text:<7}" for text in row).rstrip() for row in rows]


def _machine(node: Node) -> dict[str, str | None]:
    host, limits = node.host, node.limits
    resolved = {"no": "does not resolve", "timeout": "is slow to resolve"}.get(host.resolved or "")
    ports = [
        _listed(f"{port.device}:{port.port} {'active' if port.active else 'down'}", port.link_layer, port.rate)
        for port in node.rdma_ports
    ]
    return {
        "host": _listed(host.name, resolved, *host.addresses),
        "runs in": _listed(host.container, "WSL" * host.wsl, "a virtual machine" if host.virtual_machine else None),
        "CPU": _listed(host.cpu, host.architecture, f"{host.cpus} usable" if host.cpus else None),
        "NUMA nodes": str(host.numa_nodes or ""),
        "memory": _size(host.memory_bytes),
        "container's memory limit": _size(host.memory_limit_bytes),
        "/dev/shm": f"{_size(limits.shm_free_bytes)} free of {_size(limits.shm_bytes)}" if limits.shm_bytes else None,
        "locked memory": _listed(_size(limits.memlock), "CAP_IPC_LOCK" if limits.cap_ipc_lock else None),
        "open files": "unlimited" if limits.open_files == -1 else str(limits.open_files or ""),
        "ptrace scope": None if limits.ptrace_scope is None else str(limits.ptrace_scope),
        "pidfd_getfd": limits.pidfd_getfd,
        "interfaces": "; ".join(
            f"{each.name} {' '.join(each.addresses)}{'' if each.up else ' (down)'}"
            for each in node.interfaces
            if each.addresses
        ),
        "RDMA ports": "; ".join(ports) or ("none" if node.surveyed else None),
        "proxies": _listed(*(f"{name}={value}" for name, value in node.proxies.items())),
        "not read": None if node.surveyed else "limits, links and RDMA ports: the earlier run did not need them",
    }


def _listed(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _size(size: int | None) -> str | None:
    if size is None or size < 0:
        return None if size is None else "unlimited"
    power = min(3, max(0, size.bit_length() - 1) // 10)
    return f"{round(size / 1024**power, 1):g} {('B', 'KiB', 'MiB', 'GiB')[power]}"
