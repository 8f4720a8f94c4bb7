"""The limits of this process's cgroups, v1 or v2. A limit on any group above ours binds us too."""

import math
import re
from pathlib import Path, PurePosixPath

from ncclcheck.node import files

NO_MEMORY_LIMIT = 1 << 60
"""Where there is no limit, cgroup v1 gives a number above this."""
UNIFIED = ""
"""How /proc/self/cgroup names the controllers of v2."""


def memory_limit(root: Path) -> int | None:
    paths = [group / "memory.max" for group in _groups(root, UNIFIED)]
    paths += [group / "memory.limit_in_bytes" for group in _groups(root, "memory")]
    limits = [files.number(files.text(path)) for path in paths]
    return min((limit for limit in limits if limit and limit < NO_MEMORY_LIMIT), default=None)


def cpu_quota(root: Path) -> int | None:
    """In CPUs, rounded up. A cpuset is not read here, since it shows in the affinity mask."""
    shares = [(files.text(group / "cpu.max") or "").partition(" ")[::2] for group in _groups(root, UNIFIED)]
    shares += [
        (files.text(group / "cpu.cfs_quota_us") or "", files.text(group / "cpu.cfs_period_us") or "")
        for group in _groups(root, "cpu")
    ]
    numbers = [(files.number(quota) or 0, files.number(period) or 0) for quota, period in shares]
    return min((math.ceil(quota / period) for quota, period in numbers if quota > 0 and period > 0), default=None)


def in_slurm_job(root: Path) -> bool:
    """It holds too for an ssh session that Slurm adopted, which lacks Slurm's variables."""
    return bool(re.search(r"slurmstepd\.scope/|/slurm[^/]*/uid_\d+/job_", files.text(root / "proc/self/cgroup") or ""))


def _groups(root: Path, controller: str) -> list[Path]:
    """The folder of our group and of each above it, as far as they are mounted here."""
    mount = root / "sys/fs/cgroup" / controller
    rows = re.findall(r"^\d+:([^:]*):(/.*)", files.text(root / "proc/self/cgroup") or "", re.MULTILINE)
    path = next((path for controllers, path in rows if controller in controllers.split(",")), "/")
    parts = PurePosixPath(path).parts[1:]
    # A container may be told the host's whole path, and have only the end of it mounted.
    while parts and (".." in parts or not files.entries(mount.joinpath(*parts))):
        parts = parts[1:]
    return [mount.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]
