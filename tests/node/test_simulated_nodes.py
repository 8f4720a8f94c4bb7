"""The real readers and rules, over the stand-in libraries."""

import os
import subprocess
import sys

import msgspec
import pytest

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.model.facts import Facts
from tests.node.support import write
from tests.running import problems, report, run
from tests.sim.nodes import on_node, python_without_torch, variant, why_unavailable

READ = """
import os, pathlib, sys, msgspec
from ncclcheck.node.interpreter import read_interpreter
from ncclcheck.node.read import read_node
node = read_node(pathlib.Path(os.environ["NCCLCHECK_ROOT"]), sys.argv[2], timeout=float(sys.argv[1]))
python = read_interpreter(sys.executable, "test")
print(msgspec.json.encode({"node": node, "interpreters": {"server": python, "trainer": python}}).decode())
"""
# These depend on the machine under the simulated node.
OF_THE_REAL_MACHINE = {"low-open-files", "low-memlock", "small-shm", "torch-cpu-build"}


def read(node, timeout=20, python=sys.executable, **env):
    if reason := why_unavailable(node):
        pytest.skip(reason)
    command = on_node(node, sys.executable, "-c", READ, str(timeout), python)
    output = subprocess.run(command, env={"PATH": os.environ["PATH"], **env}, stdout=subprocess.PIPE, check=True)
    return msgspec.json.decode(output.stdout, type=Facts)


def causes(facts, ignore=OF_THE_REAL_MACHINE):
    return [finding.id for finding in judge(facts) if finding.severity != "note" and finding.id not in ignore]


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("one-gpu", []),
        ("h100x8-no-fabric-manager", ["fabric-manager-down"]),
        ("small-shm", ["small-shm"]),
        ("lost-gpu", ["lost-gpu"]),
        ("mig", ["mig-enabled"]),
        ("busy-gpu", ["busy-gpu"]),
    ],
)
def test_each_node_gets_its_own_cause(node, expected):
    assert causes(read(node), OF_THE_REAL_MACHINE - {node}) == expected


def test_an_old_driver_under_a_cuda_13_torch(tmp_path):
    write(tmp_path, {"torch/version.py": "__version__ = '2.9.0+cu130'\ncuda = '13.0'\n"})
    assert causes(read("old-driver", PYTHONPATH=str(tmp_path))) == ["driver-older-than-build"]


def test_a_healthy_nvswitch_node():
    facts = read("a100x8")
    assert causes(facts) == []
    assert [gpu.cuda_index for gpu in facts.node.gpus if gpu.usable and not gpu.busy] == list(range(8))
    assert [(link.kind, link.nvlinks, link.p2p) for link in facts.node.links] == [("NVLink", 12, "ok")] * 28


def test_iommu_and_acs_are_facts_and_not_warnings():
    facts = read("a6000x2-false-p2p")
    assert causes(facts) == []
    assert [(gpu.iommu_translates, len(gpu.acs_bridges)) for gpu in facts.node.gpus] == [(True, 1)] * 2


def test_a_hang_is_named_and_the_gpus_are_still_listed(tmp_path):
    facts = read(variant(tmp_path, "nvml-hangs", "gpus = 3"), timeout=3)
    problem = facts.node.driver.nvml_problem
    assert (causes(facts), problem.call, problem.gpu) == (["driver-hangs"], "nvmlDeviceGetMemoryInfo", 1)
    assert [(gpu.index, gpu.usable) for gpu in facts.node.gpus] == [(0, True), (1, True), (2, True)]
    assert [gpu.used_bytes for gpu in facts.node.gpus] == [0, None, None]


def test_gpus_are_joined_by_uuid(tmp_path):
    node = read(variant(tmp_path, "a100x8", "gpus = 3\ncuda_order = [2, 0, 1]"), CUDA_VISIBLE_DEVICES="0").node
    assert [(gpu.cuda_index, gpu.allowed) for gpu in node.gpus] == [(1, False), (2, False), (0, True)]


def test_refused_queries_are_unknown(tmp_path):
    calls = ["MemoryInfo", "RemappedRows", "TotalEccErrors", "MigMode", "NvLinkState", "P2PStatus", "PciInfo"]
    facts = read(variant(tmp_path, "a100x8", "[faults]\n" + "".join(f"nvmlDeviceGet{call} = 4\n" for call in calls)))
    assert causes(facts) == []
    assert {(gpu.usable, gpu.used_bytes, gpu.nvlinks) for gpu in facts.node.gpus} == {(True, None, None)}


@pytest.mark.parametrize("fault", ["18", '"crash"'])
def test_cuda_lists_the_gpus_when_nvml_cannot(tmp_path, fault):
    facts = read(variant(tmp_path, "one-gpu", f"[faults]\nnvmlDeviceGetCount = {fault}"))
    assert causes(facts) == ["driver-broken"]
    assert [(gpu.name, gpu.capability) for gpu in facts.node.gpus] == [("NVIDIA A100-SXM4-80GB", (8, 0))]


def test_hardware_faults_are_read(tmp_path):
    changes = (
        "[gpu.0]\npcie_width = 4\n[gpu.1]\nnvlinks_down = 2\n[gpu.2]\nremap_failed = true\n[gpu.3]\ncompute_mode = 3"
    )
    expected = {"pcie-narrow", "nvlink-down", "gpu-memory-errors", "compute-mode"}
    assert set(causes(read(variant(tmp_path, "a100x8", changes)))) == expected


@pytest.mark.parametrize("python", ["/bin/false", "/no/such/python"])
def test_a_broken_interpreter_is_not_blamed_on_the_driver(python):
    facts = read("one-gpu", python=python)
    assert (causes(facts), facts.node.gpus[0].usable) == ([], True)


@pytest.mark.parametrize("calls", [["DeviceType"], ["DeviceType", "PciInfo"]])
def test_nvlinks_whose_far_end_is_not_told_are_still_nvlinks(tmp_path, calls):
    refused = "[faults]\n" + "".join(f"nvmlDeviceGetNvLinkRemote{call} = 3\n" for call in calls)
    links = read(variant(tmp_path, "a100x8", f"gpus = 2\n{refused}")).node.links
    assert [(link.kind, link.nvlinks) for link in links] == [("NVLink", 12)]

    bridges = "".join(f"[gpu.{index}]\nnvlink_peer = {index ^ 1}\n" for index in range(4))
    links = read(variant(tmp_path, "a100x8", f"gpus = 4\n{bridges}{refused}")).node.links
    assert [(link.a, link.b) for link in links if link.kind == "NVLink"] == [(0, 1), (2, 3)]


@pytest.mark.parametrize(("used_mib", "expected"), [(30_100, []), (40_000, ["busy-gpu"])])
def test_files_cached_in_a_gpus_memory_do_not_make_it_busy(tmp_path, used_mib, expected):
    meminfo = "Node 9 Active(file):   10240000 kB\\nNode 9 Inactive(file): 20480000 kB\\n"
    changes = f"[gpu.0]\nmemory_numa_node = 9\nused_mib = {used_mib}\n"
    changes += f'[files]\n"/sys/devices/system/node/node9/meminfo" = "{meminfo}"'
    assert causes(read(variant(tmp_path, "one-gpu", changes))) == expected


def test_cpu_torch_closes_the_gate():
    flags = ["doctor", "--quick", "--strict", "--python"]
    gate = run(*flags, sys.executable, node="one-gpu")
    assert (gate.returncode, "warning[torch-cpu-build]" in gate.stdout) == (1, True)
    assert run(*flags, python_without_torch(), node="one-gpu").returncode == 0


def test_no_check_passes_under_an_error_about_it(tiny_model):
    if reason := why_unavailable("small-shm"):
        pytest.skip(reason)
    result = report("doctor", "--only", "collectives", "--fix-timeout", 0, "--model", tiny_model, node="small-shm")
    assert problems(result) == ["shm-full"]
    assert {check["name"]: check["status"] for check in result["checks"]}["limits"] == "failed"


def test_looking_for_a_library_loads_nothing():
    look = """
from ncclcheck.node.gpus import not_installed
print(not_installed("libcuda.so.1"), "libcuda" in open("/proc/self/maps").read())
print(not_installed("libno-such.so.1").last("problem")["outcome"])
"""
    printed = subprocess.check_output(on_node("one-gpu", sys.executable, "-c", look), text=True)
    assert printed.split() == ["None", "False", "missing"]
