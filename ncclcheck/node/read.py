"""Reading the whole node."""

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from ncclcheck.model.errors import UsageError
from ncclcheck.model.node import Node
from ncclcheck.node import files, gpus, health, host, kernel_log, network, pci, pidfd, settings, visibility
from ncclcheck.node.scripts.command import own_script
from ncclcheck.node.waking import driver_answers
from ncclcheck.system.query import DEFAULT_TIMEOUT, Answer, query

RESOLVER_SECONDS = 3.0


def read_node(
    root: Path = Path("/"),
    python: str | None = None,
    *,
    survey: bool = True,
    expected_gpus: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    on_progress: Callable[[str], None] = lambda _: None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Node:
    """Read this machine, with /sys, /proc, /etc and /dev taken from under `root`.

    `python` is the interpreter that asks CUDA, by default ours. Without `survey`, only what a rehearsal needs is
    read. A call into the driver that takes more than `timeout` seconds counts as a hang, unless it wakes the GPUs.
    `meanwhile` is called once the children have started, for work that need not wait for them.
    """
    if not os.path.isdir(root):
        raise UsageError(f"--root {root} is not a folder.")
    node = Node(surveyed=survey, expected_gpus=expected_gpus, host=host.read_host(root))
    with contextlib.ExitStack() as children:
        driver = _ask_driver(children, root, python, survey, timeout, on_progress)
        unresolved = _look_up_own_name(node, root) if survey else None
        resolver = children.enter_context(query(own_script("ask_resolver.py", unresolved))) if unresolved else None

        _read_files(node, root)
        meanwhile()
        _add_gpus(node, root, *driver())
        if resolver:
            _add_addresses(node, resolver.answer(RESOLVER_SECONDS))
    return node


def _ask_driver(
    children: contextlib.ExitStack,
    root: Path,
    python: str | None,
    survey: bool,
    timeout: float,
    on_progress: Callable[[str], None],
) -> Callable[[], tuple[Answer, Answer]]:
    """Start asking NVML and CUDA, and return a function that waits for their answers."""
    no_nvml, no_cuda = gpus.not_installed("libnvidia-ml.so.1"), gpus.not_installed("libcuda.so.1")
    # Where there is a device, the Python under test may find a libcuda that ours does not.
    if no_nvml and no_cuda and not (pci.nvidia_devices(root)[0] or os.path.exists(root / "dev/nvidiactl")):
        return lambda: (no_nvml, no_cuda)
    nvml = children.enter_context(gpus.ask_nvml("survey" if survey else "basics"))
    try:
        cuda = children.enter_context(gpus.ask_cuda(python))
    except OSError:
        cuda = children.enter_context(gpus.ask_cuda(None))

    def answers() -> tuple[Answer, Answer]:
        from_nvml, from_cuda = driver_answers(nvml, cuda, timeout, on_progress)
        if from_cuda.events or not python:
            return from_nvml, from_cuda
        # The interpreter under test is broken, which says nothing about the driver.
        return driver_answers(nvml, children.enter_context(gpus.ask_cuda(None)), timeout, on_progress)

    return answers


def read_health_again(node: Node, root: Path, seconds_since: float, timeout: float) -> None:
    """After the probes: links show their errors, and clocks their limits, only under load."""
    if node.gpus and not node.driver.nvml_problem:
        with gpus.ask_nvml("health") as nvml:
            health.add_health(node.gpus, nvml.answer(timeout), seconds_since)
    kernel_log.add_xids(node.gpus, root)


def _look_up_own_name(node: Node, root: Path) -> str | None:
    """Look in the hosts file, and return the name if the resolver has to be asked."""
    if node.host.name is None:
        return None
    node.host.addresses = network.addresses_in_hosts_file(root, node.host.name)
    if node.host.addresses:
        node.host.resolved = "hosts"
        return None
    # Our resolver cannot speak for another root's name.
    return node.host.name if root == Path("/") else None


def _read_files(node: Node, root: Path) -> None:
    node.env = settings.relevant_env(os.environ)
    node.nccl_conf, node.nccl_conf_files = settings.read_nccl_conf(root, os.environ)
    node.interfaces = network.read_interfaces()
    node.imex_channels = os.path.exists(root / "dev/nvidia-caps-imex-channels")
    names = [path.name for path in files.entries(root / "dev")]
    node.device_files = [name for name in names if re.fullmatch(r"nvidia(\d+|ctl|-uvm)", name)]
    node.pci_gpus, node.pci_nvswitches = pci.nvidia_devices(root)
    if node.surveyed:
        node.limits = host.read_limits(root)
        node.limits.pidfd_getfd = pidfd.try_pidfd_getfd()
        node.proxies = settings.proxies(os.environ)
        node.rdma_ports = network.read_rdma_ports(root)


def _add_gpus(node: Node, root: Path, nvml: Answer, cuda: Answer) -> None:
    node.driver = gpus.read_driver(nvml, cuda, root)
    node.gpus = gpus.read_gpus(nvml, cuda, root)
    node.links = gpus.read_links(nvml)
    node.bad_visible_entry = visibility.restrict(node.gpus, node.env)
    if node.surveyed:
        health.add_health(node.gpus, nvml)
        kernel_log.add_xids(node.gpus, root)
    stuck = nvml.hung or cuda.hung
    node.has_nvidia_device = bool(
        node.gpus or node.pci_gpus or node.device_files or node.driver.kernel_version or stuck
    )
    for gpu in node.gpus:
        if node.surveyed and gpu.bus_id:
            gpu.iommu, gpu.acs_bridges = pci.iommu_domain(root, gpu.bus_id), pci.acs_bridges(root, gpu.bus_id)


def _add_addresses(node: Node, answer: Answer) -> None:
    addresses = answer.last("addresses")
    if addresses is not None:
        node.host.addresses, node.host.resolved = addresses, "resolver" if addresses else "no"
    elif answer.hung and answer.events:
        node.host.resolved = "timeout"
