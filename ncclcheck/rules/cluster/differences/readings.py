"""What is compared between machines. A value of None is unknown, and differs from nothing."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import get_args

from ncclcheck.model.comparison import Reading, Topic, Variant
from ncclcheck.model.facts import Facts
from ncclcheck.model.interfaces import nccl_interfaces
from ncclcheck.model.node import Interface, Interpreter, Node
from ncclcheck.model.settings import MUST_AGREE
from ncclcheck.model.words import size
from ncclcheck.rules.group.sync.meaning import meaning
from ncclcheck.rules.node.machine.common import interpreters
from ncclcheck.rules.node.machine.libraries import libraries_in_use

Machines = Mapping[str, Facts]
"""By the name that the report calls each."""

UNSET = "unset"
NOT_INSTALLED = "not installed"
GPU_COUNT, MTU, RDMA_PORTS = "GPU count", "MTU", "usable RDMA ports"
OF_THE_LAUNCH = re.compile(r"(SLURM|MASTER)_\w+|(CUDA|NVIDIA)_VISIBLE_DEVICES|NCCL_\w+_FILE(?<!TOPO_FILE)")
"""Variables that differ between healthy machines."""
OWN_ON_EACH = ("VLLM_HOST_IP", "NCCL_HOSTID")
"""Only whether these are set is compared."""


def read(machines: Machines, *topics: Topic) -> list[Reading]:
    """The readings on these topics, or on all, that at least two machines have."""
    readings = []
    for topic in topics or get_args(Topic):
        for name, value_of in _readers(topic, machines.values()).items():
            hosts: dict[str, list[str]] = {}
            for host, facts in machines.items():
                if (value := value_of(facts)) is not None:
                    hosts.setdefault(value, []).append(host)
            variants = sorted((Variant(*each) for each in hosts.items()), key=lambda variant: -len(variant.hosts))
            if sum(map(len, hosts.values())) > 1:
                readings.append(Reading(topic, name, variants))
    return readings


def differences(machines: Machines, *topics: Topic) -> list[Reading]:
    return [reading for reading in read(machines, *topics) if reading.differs]


def _readers(topic: Topic, machines: Iterable[Facts]) -> Mapping[str, Callable[[Facts], str | None]]:
    if topic == "nccl":
        return {"NCCL": partial(_of_pythons, _nccl)}
    if topic == "package":
        installed = {name for facts in machines for side in facts.interpreters for name in facts.versions(side)}
        names = sorted(name for name in installed if not name.startswith("nvidia-nccl"))
        return {**{name: partial(_package, name) for name in names}, "Python": partial(_of_pythons, _python)}
    if topic in ("agreed-setting", "setting"):
        given = {name for facts in machines if facts.node for name in (*facts.node.env, *facts.node.nccl_conf)}
        if topic == "agreed-setting":
            return {name: partial(_agreed_setting, name) for name in MUST_AGREE if name in given}
        names = sorted(name for name in given if name not in MUST_AGREE and not OF_THE_LAUNCH.fullmatch(name))
        return {name: partial(_setting, name) for name in names}
    return {name: partial(_of_node, value_of) for name, value_of in _OF_THE_NODE[topic].items()}


def _of_node(value_of: Callable[[Node], object], facts: Facts) -> str | None:
    value = value_of(facts.node) if facts.node else None
    return None if value is None else str(value)


def _of_pythons(value_of: Callable[[Interpreter], str | None], facts: Facts) -> str | None:
    return _listed(value_of(python) for _, python in interpreters(facts) if not python.error)


def _listed(values: Iterable[str | None]) -> str | None:
    return " and ".join(sorted(set(filter(None, values)))) or None


def _nccl(python: Interpreter) -> str | None:
    return _listed(library.version for library in libraries_in_use(python))


def _python(python: Interpreter) -> str | None:
    return python.python_version


def _package(name: str, facts: Facts) -> str | None:
    answered = [facts.versions(side) for side, python in facts.interpreters.items() if not python.error]
    return (_listed(versions.get(name) for versions in answered) or NOT_INSTALLED) if answered else None


def _agreed_setting(name: str, facts: Facts) -> str | None:
    """What it amounts to, so that a default that is spelled out is no difference."""
    return (meaning(name, facts.node.nccl_settings.get(name)) or UNSET) if facts.node else None


def _setting(name: str, facts: Facts) -> str | None:
    if not facts.node:
        return None
    value = facts.node.env.get(name, facts.node.nccl_conf.get(name))
    if value is None:
        return UNSET
    return "set" if name in OWN_ON_EACH else value or "empty"


def _gpu_count(node: Node) -> int | None:
    """Those that the driver reaches, whoever is using them."""
    if node.has_nvidia_device and not node.gpus:
        return None
    return sum(gpu.lost is None for gpu in node.gpus)


def _links(node: Node) -> str | None:
    return _listed(f"NVLink x{link.nvlinks}" if link.nvlinks else link.kind for link in node.links)


def _peer_access(node: Node) -> str | None:
    claims = {link.p2p == "ok" for link in node.links if link.p2p}
    return _listed("claimed" if claimed else "not claimed" for claimed in claims)


def _iommu(node: Node) -> str | None:
    return _listed("translating" if gpu.iommu_translates else "not translating" for gpu in node.gpus if gpu.iommu)


def _acs(node: Node) -> str | None:
    return _listed("redirecting" if gpu.acs_bridges else "off" for gpu in node.gpus if gpu.acs_bridges is not None)


def nccl_interface(node: Node) -> Interface | None:
    return next(iter(nccl_interfaces(node.interfaces, node.nccl_settings.get("NCCL_SOCKET_IFNAME"))), None)


def _interface_name(node: Node) -> str | None:
    if not node.interfaces:
        return None
    return interface.name if (interface := nccl_interface(node)) else "none"


def _mtu(node: Node) -> int | None:
    interface = nccl_interface(node)
    return interface.mtu if interface and interface.name != "lo" else None


def usable_rdma_ports(node: Node) -> int | None:
    return sum(port.active and port.accessible for port in node.rdma_ports) if node.surveyed else None


def _bytes(limit: int | None) -> str | None:
    if limit is None:
        return None
    return "unlimited" if limit < 0 else size(limit)


def _shm(node: Node) -> str | None:
    """By default it is half of the memory, which is never quite the same on two machines."""
    nbytes = node.limits.shm_bytes
    if not nbytes or nbytes < 2**30:
        return _bytes(nbytes)
    two_digits = float(f"{nbytes / 2**30:.2g}")
    return f"{two_digits:g} GiB"


_OF_THE_NODE: dict[Topic, dict[str, Callable[[Node], object]]] = {
    "topology": {"IOMMU": _iommu, "ACS": _acs, "P2P": _peer_access, "GPU links": _links},
    "gpu": {GPU_COUNT: _gpu_count, "GPU model": lambda node: _listed(gpu.name for gpu in node.gpus)},
    "driver": {"driver": lambda node: node.driver.version or node.driver.kernel_version},
    "limit": {
        "/dev/shm": _shm,
        "memlock": lambda node: _bytes(-1 if node.limits.cap_ipc_lock else node.limits.memlock),
        "open files": lambda node: "unlimited" if node.limits.open_files == -1 else node.limits.open_files,
        "pidfd_getfd": lambda node: node.limits.pidfd_getfd,
    },
    "network": {
        "NCCL's interface": _interface_name,
        MTU: _mtu,
        RDMA_PORTS: usable_rdma_ports,
        "RDMA rate": lambda node: _listed(port.rate for port in node.rdma_ports if port.active),
    },
    "host": {
        "kernel": lambda node: node.host.kernel,
        "OS": lambda node: node.host.os,
        "architecture": lambda node: node.host.architecture,
        "container": lambda node: (node.host.container or "none") if node.surveyed else None,
    },
}
