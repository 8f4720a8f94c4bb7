"""A real Ray cluster, in namespaces with no route out."""

import json
import re
import sys

import pytest

from ncclcheck.job.record.read import read_record
from ncclcheck.model.record.ray import RayRole
from tests.cluster.local_ray import local_ray
from tests.cluster.network import why_unavailable
from tests.running import unwrapped

DRIVER = """
import json, os, sys, ray
ray.init("auto", runtime_env=json.loads(sys.argv[1]))
print(ray.get(ray.remote(num_cpus=0)(lambda: os.getpid()).remote()))
"""
HANGS = """\
import threading, time, ray
ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 << 20, _temp_dir="/dev/shm/ray")
@ray.remote
def score(hangs):
    if hangs:
        threading.Event().wait()
    end = time.time() + 4
    while time.time() < end:
        pass
ray.get(score.remote(False))
print("the long task is done", flush=True)
ray.get(score.remote(True))
"""


@pytest.fixture(autouse=True)
def _namespaces():
    if reason := why_unavailable():
        pytest.skip(reason)


def test_a_task_that_hangs_is_named_and_a_long_one_is_not(tmp_path):
    (tmp_path / "job.py").write_text(HANGS)
    with local_ray(tmp_path) as ray:
        done = ray.ncclcheck("run", "--hang-after", "2", "--kill-on-hang", "--", sys.executable, "job.py")
    # Ray's driver may live long enough to print that its daemons were ended.
    assert (done.returncode, done.stdout.splitlines()[:1]) == (124, ["the long task is done"]), done.stderr
    (written_by_the_job,) = tmp_path.glob("ncclcheck-runs/*/run-*/stdout.log")
    assert done.stdout == written_by_the_job.read_text()
    assert "is stuck in score (job.py:6)" in unwrapped(done.stderr).splitlines()[-1]


def test_the_runtime_env_that_is_given_records_a_cluster_that_was_up(tmp_path):
    (tmp_path / "driver.py").write_text(DRIVER)
    with local_ray(tmp_path) as ray:
        ray.start_node(1, None, gpus=0)
        words, env = ["run", "--dir", "rec", "--", sys.executable, "driver.py"], {"RAY_TMPDIR": "/dev/shm"}
        uncovered = ray.ncclcheck(*words, "{}", env=env)
        assert "Ray's workers are not in this record" in unwrapped(uncovered.stderr)
        (runtime_env,) = re.findall(r"runtime_env: (\{.*\})", unwrapped(uncovered.stderr))
        assert set(json.loads(runtime_env)) == {"env_vars"}
        covered = ray.ncclcheck(*words, runtime_env, env=env)
    assert "not in this record" not in unwrapped(covered.stderr)
    record = read_record([tmp_path / "rec"])
    assert len(record.earlier_runs) == 1
    (worker,) = [each for each in record.processes if each.pid == int(covered.stdout)]
    assert [event.role for event in worker.all(RayRole)] == ["worker"]
