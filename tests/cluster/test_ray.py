"""`--ray`, on a real two-node cluster whose GPUs are simulated."""

import json
import os
import subprocess
import sys
import venv
import zipfile

import pytest

from ncclcheck.cluster.job import Job
from ncclcheck.cluster.ray import start
from ncclcheck.cluster.ray.bundle import write_bundle
from ncclcheck.cluster.ray.driver import NodeAnswer, RayRun
from ncclcheck.cluster.ray.run import ray_report
from ncclcheck.cluster.results.report import cluster_report
from ncclcheck.model.cluster import Member
from ncclcheck.model.options import Options
from ncclcheck.reporting.privacy import local_redactor
from ncclcheck.reporting.render.json import render_json
from tests.cluster.clusters import cluster, verdicts
from tests.cluster.local_ray import HEAD, local_ray, ray_environment
from tests.probes.isolation import ONLY_LOOPBACK
from tests.running import command, eventually, problems, refusal

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="Ray is run only in namespaces of its own, which need root")

HOLD_TWO_GPUS = """
import ray
ray.init(address="auto", namespace="job")
@ray.remote(num_gpus=2, num_cpus=0, resources={"node:10.77.0.2": 0.01})
class Job:
    def gpus(self):
        return ray.get_gpu_ids()
print(*ray.get(Job.options(lifetime="detached").remote().gpus.remote()))
"""


@needs_root
def test_doctor_on_workers_that_lack_ncclcheck(tmp_path):
    with local_ray(tmp_path) as ray:
        assert ray.run(ray.python, "-c", "import ncclcheck").returncode == 1
        assert ray.run(ray.python, "-c", "import msgspec").returncode == 1
        ray.start_node(1, "a100x8", gpus=4, env={"NCCL_PROTO": "Simple"})
        ray.start_node(2, "a100x8", gpus=4, env={"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1"})
        held = ray.run(ray.python, "-c", HOLD_TWO_GPUS).stdout.split()[-2:]
        flags = ["--python", ray.python, "--only", "p2p,node-tcp", "--json"]
        done = ray.ncclcheck("doctor", "--ray", HEAD, *flags, env={"NCCL_ALGO": "Ring"})
        assert done.returncode == 1, done.stderr
        eventually(lambda: not list(tmp_path.glob("ncclcheck-*")), 10)

    result = json.loads(done.stdout)
    first, second = result["facts"]["cluster"]["nodes"]
    assert [(each["host"], each["state"]) for each in (first, second)] == [("ray1", "arrived"), ("ray2", "arrived")]
    assert second["facts"]["interpreters"]["server"]["path"] == ray.python
    checks = {check["name"]: check["status"] for check in result["checks"]}
    assert (checks["p2p"], checks["node-tcp"]) == ("passed", "passed")

    allowed = [
        {str(gpu["index"]) for gpu in each["facts"]["node"]["gpus"] if gpu["allowed"]} for each in (first, second)
    ]
    assert allowed == [set("0123"), set("0123") - set(held)]
    assert "On ray2: 2 of 4 GPUs were not probed" in result["verdict"]

    assert problems(result)[0] == "nodes-differ-setting"
    assert result["findings"][0]["evidence"] == [
        {"source": "NCCL_PROTO", "text": "SIMPLE on ray1; unset on ray2", "line": None}
    ]
    assert "Ray's workers do not have this shell's NCCL_ALGO" in result["verdict"]


@pytest.mark.parametrize("address", ["", "local", "head", "http://head:8265", "head:70000"])
def test_what_is_no_address_of_a_running_cluster_is_refused(address, tmp_path):
    venv.create(tmp_path, symlinks=True)  # Without Ray, so that a lapse here could start nothing.
    assert "is not the address of a running Ray cluster" in refusal("doctor", "--ray", address, "--python", tmp_path)


def test_a_python_without_ray_is_named(tmp_path):
    venv.create(tmp_path, symlinks=True)
    assert "bin/python cannot import: No module named 'ray'" in refusal("repro", "--ray", "auto", "--python", tmp_path)


@needs_root
@pytest.mark.parametrize(
    ("listener", "expected"), [("pass", "Connection refused"), ("port.listen()", "No Ray cluster answered")]
)
def test_a_dead_address_is_a_clear_error(listener, expected, tmp_path):
    hold_port = f"import socket, subprocess, sys; port = socket.socket(); port.bind(('127.0.0.1', 6379)); {listener}"
    beside = [sys.executable, "-c", f"{hold_port}; sys.exit(subprocess.call(sys.argv[1:]))"]
    doctor = command("doctor", "--ray", "127.0.0.1:6379", "--timeout", "2", "--python", sys.executable)
    env = ray_environment(tmp_path)
    done = subprocess.run([*ONLY_LOOPBACK, *beside, *doctor], env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert expected in done.stderr
    assert len(done.stderr.splitlines()) == 2


def test_a_node_that_cannot_load_our_compiled_libraries_says_what_to_install(tmp_path):
    with open(tmp_path / "bundle.zip", "wb") as file:
        write_bundle(file, start.__file__)
    zipfile.ZipFile(tmp_path / "bundle.zip").extractall(tmp_path)
    (tmp_path / "built-for").write_text("cpython-399-other")
    for library in tmp_path.glob("libraries/**/*.cpython-*.so"):
        library.rename(library.with_name(f"{library.name.partition('.')[0]}.cpython-399-other.so"))
    subprocess.run([sys.executable, "-S", tmp_path / "start.py", tmp_path / "events"], check=True)
    failure = json.loads((tmp_path / "events").read_text())["failure"]
    assert "built for cpython-399-other" in failure
    assert "pip install msgspec google-re2" in failure


def test_when_the_first_node_dies_the_others_results_are_joined():
    answers = [NodeAnswer("gpu000", failure="Ray says: the node has died")]
    for rank in (1, 2):
        alone = cluster(3, {2: {"mtu": 1500}}, launcher="ray")
        alone.reporter = rank
        alone.nodes[0] = Member(rank=0, host="gpu000", state="died")
        alone.nodes[3 - rank] = Member(rank=3 - rank, state="unheard")
        answers.append(NodeAnswer(f"gpu00{rank}", report=render_json(cluster_report("doctor", alone))))
    report = ray_report(RayRun(answers, left_out=["head"]), Job(command="doctor", options=Options()))
    assert verdicts(report) == ["error node-lost", "warning nodes-differ-mtu"]
    assert report.findings[0].evidence[0].text == "Ray says: the node has died"
    assert "Ray lists no GPU there: host head." in report.verdict

    answers[2] = NodeAnswer("gpu002", failure="its process stopped answering")
    report = ray_report(RayRun(answers), Job(command="doctor", options=Options()))
    assert (verdicts(report), report.findings[0].hosts) == (["error node-lost"], ["gpu000", "gpu002"])


def test_nodes_that_were_left_out_are_redacted_too():
    answers = [NodeAnswer("gpu000", report=render_json(cluster_report("doctor", cluster(1, launcher="ray"))))]
    run = RayRun(answers, left_out=["acme-head", "acme1"], dead=["acme-gpu7"])
    report = ray_report(run, Job(command="doctor", options=Options()))
    assert report.verdict.count("acme") == 3
    assert "acme" not in local_redactor(stand_ins=True).report(report).verdict
