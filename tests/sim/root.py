"""The node's /sys, /proc, /etc and /dev: what it describes, and links to the machine's rest."""

from __future__ import annotations

import os
import struct
from pathlib import Path, PurePosixPath

from .description import Table, load
from .libraries import cached

# Bytes are a file's content, a string is a link's target, and None hides the machine's entry.
Entries = dict[str, bytes | str | None]

MIRRORED = ("sys", "proc", "etc", "dev")
# The machine's own hardware would contradict the node's.
NOT_MIRRORED = (
    "/sys/bus/pci/devices/",
    "/sys/kernel/iommu_groups/",
    "/sys/class/iommu/",
    "/sys/module/nvidia",
    "/proc/driver/nvidia",
    "/dev/nvidia",
    "/dev/kmsg",
)
NVIDIA = 0x10DE
CPU_VENDORS = {"intel": (0x8086, "dmar0"), "amd": (0x1022, "ivhd0")}
GPU_CLASS = 0x030200
BRIDGE_CLASS = 0x060400
ACS_CAPABILITY = 0x0D
ACS_REDIRECTING = 0x1D  # source validation, both redirects and upstream forwarding
GIGATRANSFERS = {1: "2.5", 2: "5.0", 3: "8.0", 4: "16.0", 5: "32.0", 6: "64.0"}


def materialise(node: Table, settings: str) -> Path:
    """A folder with the node's files under root/, and `settings` for the libraries in node.txt."""
    entries = _driver_entries(node)
    for index, gpu in enumerate([*node["gpu"], *_hidden_gpus(node)]):
        entries.update(_gpu_entries(node, index, gpu))
    for path, text in node["files"].items():
        entries[path] = None if text is False else text.encode()
    entries.update(_machine_entries(entries))

    def fill(folder: Path) -> None:
        (folder / "node.txt").write_text(settings, encoding="utf-8")
        for path, entry in entries.items():
            target = folder / "root" / path.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(entry, bytes):
                target.write_bytes(entry)
            elif entry is not None:
                target.symlink_to(entry)

    # The leading dot keeps tools that walk the tree from following links into /sys.
    return cached(".nodes", repr((settings, sorted(entries.items()))).encode(), fill)


def _hidden_gpus(node: Table) -> list[Table]:
    """Default GPUs, on buses that no node uses."""
    (gpu,) = load("one-gpu")["gpu"]
    return [gpu | {"bus": 0xE1 + 2 * index} for index in range(node["hidden_gpus"])]


def _machine_entries(described: Entries) -> Entries:
    """Links to all that the machine has beside the described paths."""
    folders = {str(parent) for path in described for parent in PurePosixPath(path).parents}
    links: Entries = {}
    for folder in folders:
        if not os.path.isdir(folder):
            continue
        for name in MIRRORED if folder == "/" else os.listdir(folder):
            path = os.path.join(folder, name)
            is_process = folder == "/proc" and name.isdigit()
            taken = path in described or path in folders
            if not (is_process or taken or path.startswith(NOT_MIRRORED)):
                links[path] = path
    return links


def _driver_entries(node: Table) -> Entries:
    version = f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {node['driver']}  Release Build\n"
    options = {"off": " iommu=off", "identity": " iommu=pt"}.get(node["iommu"], "")
    entries: Entries = {
        "/proc/cmdline": f"BOOT_IMAGE=/vmlinuz root=/dev/nvme0n1p2 ro{options}\n".encode(),
        "/proc/driver/nvidia/version": version.encode(),
        "/sys/module/nvidia/version": f"{node['driver']}\n".encode(),
        "/sys/bus/pci/drivers/nvidia/uevent": b"",
        "/dev/nvidiactl": b"",
        "/dev/nvidia-uvm": b"",
        "/sys/kernel/iommu_groups/0": None,
    }
    unit = CPU_VENDORS[node["cpu"]][1]
    entries[f"/sys/class/iommu/{unit}"] = None
    if node["iommu"] != "off":
        entries[f"/sys/class/iommu/{unit}/uevent"] = b""
    return entries


def _gpu_entries(node: Table, index: int, gpu: Table) -> Entries:
    """One GPU below its own bridge, as sysfs shows them."""
    address = f"0000:{gpu['bus']:02x}:00.0"
    upstream = f"0000:{gpu['bus'] - 1:02x}"
    bridge = f"/sys/devices/pci{upstream}/{upstream}:01.0"
    device = f"{bridge}/{address}"
    acs = ACS_REDIRECTING if node["acs"] else 0
    entries = _pci_entries(bridge, CPU_VENDORS[node["cpu"]][0], 0x1483, BRIDGE_CLASS, gpu, acs)
    entries.update(_pci_entries(device, NVIDIA, gpu["pci_device"], GPU_CLASS, gpu, None))
    entries[f"{device}/driver"] = os.path.relpath("/sys/bus/pci/drivers/nvidia", device)
    entries[f"/dev/nvidia{index}"] = b""
    entries[f"/proc/driver/nvidia/gpus/{address}/information"] = (
        f"Model: \t\t {gpu['name']}\nGPU UUID: \t {gpu['uuid']}\nBus Location: \t {address}\nDevice Minor: \t {index}\n"
    ).encode()
    if gpu["lost"]:
        # A device that has left the bus answers every read with ones.
        entries[f"{device}/config"] = b"\xff" * 4096
    if node["iommu"] != "off":
        group = f"/sys/kernel/iommu_groups/{index + 1}"
        entries[f"{group}/type"] = f"{node['iommu']}\n".encode()
        entries[f"{group}/devices/{address}"] = os.path.relpath(device, f"{group}/devices")
        entries[f"{device}/iommu_group"] = os.path.relpath(group, device)
    return entries


def _pci_entries(folder: str, vendor: int, device: int, kind: int, gpu: Table, acs: int | None) -> Entries:
    config = bytearray(4096)
    struct.pack_into("<HH", config, 0, vendor, device)
    struct.pack_into("<I", config, 8, kind << 8)
    config[0x0E] = kind == BRIDGE_CLASS
    if acs is not None:
        struct.pack_into("<IHH", config, 0x100, ACS_CAPABILITY | 1 << 16, 0x1F, acs)
    attributes = {
        "vendor": f"{vendor:#06x}",
        "device": f"{device:#06x}",
        "class": f"{kind:#08x}",
        "numa_node": gpu["numa"],
        "current_link_width": gpu["pcie_width"],
        "max_link_width": gpu["pcie_max_width"],
        "current_link_speed": f"{GIGATRANSFERS[gpu['pcie_generation']]} GT/s PCIe",
        "max_link_speed": f"{GIGATRANSFERS[gpu['pcie_max_generation']]} GT/s PCIe",
    }
    entries: Entries = {f"{folder}/{name}": f"{text}\n".encode() for name, text in attributes.items()}
    entries[f"{folder}/config"] = bytes(config)
    listing = "/sys/bus/pci/devices"
    entries[f"{listing}/{os.path.basename(folder)}"] = os.path.relpath(folder, listing)
    return entries
