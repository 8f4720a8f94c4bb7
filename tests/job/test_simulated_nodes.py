"""GPU memory and libnccl, with processes that allocate through the stand-in libraries."""

import contextlib
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.job.support import only, ranks, started
from tests.running import command, eventually, problems, report
from tests.sim.nodes import on_node, variant

GIB = 1 << 30
JOB = Path(__file__).with_name("gpu_job.py")
LOGITS_GIB = 8 * 4096 * 151_936 * 4 / GIB
FLAGS = ["--model", "Qwen/Qwen2.5-1.5B", "--per_device_train_batch_size", "8", "--max_completion_length=4096"]


@pytest.fixture
def node(tmp_path):
    """Starts processes that share one ledger of allocations."""
    with contextlib.ExitStack() as running:

        class Node:
            env = {"SIM_LEDGER": str(tmp_path)}  # noqa: RUF012

            def start(self, *words, env=None, **options):
                return running.enter_context(started(*words, env=self.env | (env or {}), **options))

            def job(self, *arguments, script=JOB, node="a100x8", **env):
                return self.start(*on_node(node, sys.executable, script, tmp_path), *arguments, env=env).pid

            def ready(self, *pids):
                eventually(lambda: all((tmp_path / f"ready.{pid}").exists() for pid in pids))

            def watch(self, *arguments, node="a100x8"):
                """Returns once it is sampling."""
                watcher = self.start(*command("inspect", "--watch", *arguments, node=node), stdout=subprocess.PIPE)
                eventually(lambda: _has_nvml_child(watcher.pid))
                return watcher

        yield Node()


def _has_nvml_child(pid):
    with contextlib.suppress(psutil.Error):
        children = psutil.Process(pid).children()
        return any("libnvidia-ml" in each.path for child in children for each in child.memory_maps())


def test_sides_gpus_settings_and_libraries(node, tmp_path):
    newer = variant(tmp_path, "a100x8", 'nccl = "2.27.7"')
    server_script = shutil.copy(JOB, tmp_path / "vllm_serve.py")
    server = node.job(0, 70, script=server_script, NCCL_CUMEM_ENABLE="0", NCCL_P2P_DISABLE="1")
    trainer = node.job(6, 20, node=newer, NCCL_CUMEM_ENABLE="1", RANK="0")
    node.ready(server, trainer)
    result = report("inspect", server, trainer, "--duration", "0.3", node="a100x8", env=node.env, status="warning")
    found = {each["side"]: each for each in result["facts"]["job"]["processes"]}
    assert (found["server"]["gpu_bytes"], found["trainer"]["gpu_bytes"]) == ({"0": 70 * GIB}, {"6": 20 * GIB})
    assert sorted(problems(result)) == ["cumem-mismatch", "nccl-version-mismatch", "setting-mismatch"]
    assert only(result, "nccl-version-mismatch")["title"].endswith("NCCL 2.26.2 and the trainer NCCL 2.27.7")


def test_memory_held_by_a_pid_of_the_host_is_never_advised_for_killing(node):
    bystander = node.start("sleep", "600")
    finding = only(report("inspect", bystander.pid, "--duration", "0.3", node="busy-gpu"), "busy-gpu")
    assert finding["title"].startswith("GPU 1:")
    assert [fix["command"] for fix in finding["fixes"]] == ["fuser -v /dev/nvidia*"]


def test_an_orphaned_worker_holds_a_gpu(node, tmp_path):
    worker = on_node("a100x8", sys.executable, JOB, tmp_path, "3", "60")
    shell = node.start("sh", "-c", 'TORCHELASTIC_RUN_ID=x RANK=0 "$@"; true', "sh", *worker)
    pid = int(eventually(lambda: list(tmp_path.glob("ready.*")))[0].suffix[1:])
    result = report("inspect", shell.pid, "--duration", "0.3", node="a100x8", env=node.env)
    assert only(result, "busy-gpu")["fixes"][0]["command"] == f"kill {pid}"


def test_nvml_that_hangs_does_not_hang_us(node):
    result = report("inspect", node.start("sleep", "600").pid, "--duration", "0.3", node="nvml-hangs")
    assert "no answer in nvmlDeviceGetMemoryInfo" in result["facts"]["job"]["gpu_problem"]


def test_ranks_that_grow_by_their_logits_for_each_process_and_for_each_gpu(node, tmp_path):
    pids = [node.job(rank, 12, LOGITS_GIB * (rank == 1), *FLAGS, RANK=str(rank)) for rank in range(3)]
    node.ready(*pids)
    unlisted = variant(tmp_path, "a100x8", "[faults]\nnvmlDeviceGetComputeRunningProcesses = 3")
    by_process, by_gpu = node.watch(*pids, "--json"), node.watch(*pids, node=unlisted)
    (tmp_path / "go").touch()
    eventually(lambda: (tmp_path / f"1.{pids[1]}").stat().st_size > (12 + 2.9 * LOGITS_GIB) * 1024)
    time.sleep(1)
    for watcher in (by_process, by_gpu):
        watcher.send_signal(signal.SIGINT)

    result = json.loads(by_process.communicate()[0])
    assert (by_process.returncode, sorted(ranks(result))) == (0, [0, 1, 2])
    assert only(result, "memory-growing")["ranks"] == only(result, "memory-uneven")["ranks"] == [1]
    assert "logits in float32: 32,768 tokens" in only(result, "memory-growing")["cause"]
    text = by_gpu.communicate()[0].decode()
    assert "Memory grows in steps of 18.5 GiB: GPU 1" in " ".join(text.split())
    assert "  GPU 0, GPU 2:\n      13.5 |####" in text


def test_a_watch_ends_after_its_duration(node):
    pid = node.job(0, 30)
    node.ready(pid)
    result = report("inspect", pid, "--watch", "--duration", "1", node="one-gpu", env=node.env, status="ok")
    assert set(result["facts"]["job"]["watch"]["series"][0]["used_bytes"]) == {30 * GIB}


def test_a_watch_without_nvml_is_incomplete(tmp_path):
    broken = variant(tmp_path, "one-gpu", "[faults]\nnvmlInit = 9")
    assert "nvmlInit failed" in report("inspect", "--watch", node=broken, status="incomplete")["verdict"]
