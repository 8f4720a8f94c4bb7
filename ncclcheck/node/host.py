"""The operating system around the GPUs: its kind and its limits."""

import contextlib
import os
import re
from pathlib import Path

from ncclcheck.model.node import Host, Limits
from ncclcheck.node import cgroup, files

CAP_IPC_LOCK = 14
CAP_SYS_PTRACE = 19
WHOLE_UID_MAP = ["0", "0", "4294967295"]
CONTAINER_FILES = {".dockerenv": "docker", "run/.containerenv": "podman", ".singularity.d": "apptainer"}
CONTAINER_VARIABLES = {"KUBERNETES_SERVICE_HOST": "kubernetes", "ENROOT_PID": "enroot"}


def read_host(root: Path) -> Host:
    kernel = files.text(root / "proc/sys/kernel/osrelease")
    cpus = len(os.sched_getaffinity(0))
    return Host(
        name=files.text(root / "proc/sys/kernel/hostname") or files.text(root / "etc/hostname"),
        kernel=kernel,
        container=_container(root),
        wsl="microsoft" in (kernel or "").lower(),
        virtual_machine=_virtual_machine(root),
        os=_field(root / "etc/os-release", r'PRETTY_NAME="?([^"\n]+)'),
        libc=_libc(),
        architecture=os.uname().machine,
        cpu=_field(root / "proc/cpuinfo", r"model name\s*: (.+)"),
        cpus=min(cpus, cgroup.cpu_quota(root) or cpus),
        numa_nodes=len(list((root / "sys/devices/system/node").glob("node[0-9]*"))) or None,
        memory_bytes=1024 * int(_field(root / "proc/meminfo", r"MemTotal:\s*(\d+)") or 0) or None,
        memory_limit_bytes=cgroup.memory_limit(root),
        slurm_cgroup=cgroup.in_slurm_job(root),
    )


def _field(path: Path, pattern: str) -> str | None:
    """From the first line that matches. The whole of cpuinfo is slow to make on a large machine."""
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        return next((match[1] for line in file if (match := re.match(pattern, line))), None)
    return None


def _libc() -> str | None:
    try:
        return os.confstr("CS_GNU_LIBC_VERSION")
    except (ValueError, OSError):
        return None


def _container(root: Path) -> str | None:
    kinds = [kind for name, kind in CONTAINER_VARIABLES.items() if name in os.environ and root == Path("/")]
    kinds += [kind for name, kind in CONTAINER_FILES.items() if os.path.exists(root / name)]
    kinds += re.findall(r"docker|kubepods|containerd|lxc", files.text(root / "proc/1/cgroup") or "")
    if re.search(r"^\S+ / overlay ", files.text(root / "proc/mounts") or "", re.MULTILINE):
        kinds.append("container")
    return kinds[0].replace("kubepods", "kubernetes") if kinds else None


def _virtual_machine(root: Path) -> bool | None:
    flags = _field(root / "proc/cpuinfo", r"flags\s*:(.*)")
    return "hypervisor" in flags.split() if flags else None


def read_limits(root: Path) -> Limits:
    limits = Limits(ptrace_scope=files.number(files.text(root / "proc/sys/kernel/yama/ptrace_scope")))
    table = files.text(root / "proc/self/limits") or ""
    limits.memlock, limits.memlock_hard = _soft_and_hard(table, "Max locked memory")
    limits.open_files, limits.open_files_hard = _soft_and_hard(table, "Max open files")
    _read_capabilities(root, limits)
    _read_shm(root, limits)
    return limits


def _soft_and_hard(table: str, name: str) -> tuple[int | None, int | None]:
    row = re.search(rf"^{name} +(\S+) +(\S+)", table.replace("unlimited", "-1"), re.MULTILINE)
    return (files.number(row[1]), files.number(row[2])) if row else (None, None)


def _read_capabilities(root: Path, limits: Limits) -> None:
    if effective := re.search(r"^CapEff:\s*([0-9a-f]+)", files.text(root / "proc/self/status") or "", re.MULTILINE):
        bits = int(effective[1], 16)
        uid_map = files.text(root / "proc/self/uid_map")
        # Inside a user namespace the capability is shown, but the limit still holds.
        limits.cap_ipc_lock = bool(bits >> CAP_IPC_LOCK & 1) and (uid_map is None or uid_map.split() == WHOLE_UID_MAP)
        limits.cap_sys_ptrace = bool(bits >> CAP_SYS_PTRACE & 1)


def _read_shm(root: Path, limits: Limits) -> None:
    try:
        usage = os.statvfs(root / "dev/shm")
    except OSError:
        return
    limits.shm_writable = os.access(root / "dev/shm", os.W_OK)
    # A tmpfs without a limit reports no blocks.
    if usage.f_blocks:
        limits.shm_bytes, limits.shm_free_bytes = usage.f_blocks * usage.f_frsize, usage.f_bavail * usage.f_frsize
