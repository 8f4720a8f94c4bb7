import os

import pytest

from ncclcheck.node import cgroup
from ncclcheck.node.host import read_host
from tests.node.support import GIB, write

JOB = "system.slice/slurmstepd.scope/job_7"
OLD_JOB = "slurm/uid_1000/job_7"
NO_LIMIT = "9223372036854771712"
LAYOUTS = {
    "v2, limited above our own group": (
        f"0::/{JOB}/step_0/user/task_0",
        {
            f"{JOB}/memory.max": str(4 * GIB),
            f"{JOB}/cpu.max": "300000 100000",
            f"{JOB}/step_0/memory.max": str(8 * GIB),
            f"{JOB}/step_0/user/task_0/memory.max": "max",
            f"{JOB}/step_0/user/task_0/cpu.max": "max 100000",
            "system.slice/other.service/memory.max": str(GIB),
        },
    ),
    "v2, in a container's own namespace": ("0::/", {"memory.max": str(4 * GIB), "cpu.max": "250000 100000"}),
    "v2, moved out of the namespace": ("0::/../../x", {"memory.max": str(4 * GIB), "cpu.max": "300000 100000"}),
    "v1, beside an empty v2": (
        f"5:memory:/{OLD_JOB}/step_0\n3:cpu,cpuacct:/{OLD_JOB}\n2:cpuset:/other\n1:name=systemd:/\n0::/user.slice",
        {
            "memory/memory.limit_in_bytes": NO_LIMIT,
            f"memory/{OLD_JOB}/memory.limit_in_bytes": str(4 * GIB),
            f"memory/{OLD_JOB}/step_0/memory.limit_in_bytes": NO_LIMIT,
            "cpu/cpu.cfs_quota_us": "-1",
            "cpu/cpu.cfs_period_us": "100000",
            f"cpu/{OLD_JOB}/cpu.cfs_quota_us": "150000",
            f"cpu/{OLD_JOB}/cpu.cfs_period_us": "50000",
        },
    ),
    "v1, with only the end of the path mounted": (
        "5:memory:/docker/abc/inner\n3:cpuacct,cpu:/docker/abc",
        {
            "memory/memory.limit_in_bytes": str(8 * GIB),
            "memory/inner/memory.limit_in_bytes": str(4 * GIB),
            "cpu/cpu.cfs_quota_us": "300000",
            "cpu/cpu.cfs_period_us": "100000",
        },
    ),
}


def root_with(folder, membership, groups):
    files = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in groups.items()}
    return write(folder, files | {"proc/self/cgroup": f"{membership}\n"})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_lowest_limit_above_us_counts(tmp_path, layout):
    root = root_with(tmp_path, *LAYOUTS[layout])
    assert (cgroup.memory_limit(root), cgroup.cpu_quota(root)) == (4 * GIB, 3)
    assert cgroup.in_slurm_job(root) == ("job_7" in LAYOUTS[layout][0])


@pytest.mark.parametrize("groups", [{}, {"memory.max": "max", "cpu.max": "max 100000"}, {"cpu.max": "5 0"}])
def test_without_a_limit_the_affinity_mask_counts(tmp_path, groups):
    host = read_host(root_with(tmp_path, "0::/", groups))
    assert (host.memory_limit_bytes, host.cpus) == (None, len(os.sched_getaffinity(0)))


def test_a_quota_lowers_the_count_of_cpus(tmp_path):
    assert read_host(root_with(tmp_path, "0::/", {"cpu.max": "50000 100000"})).cpus == 1
