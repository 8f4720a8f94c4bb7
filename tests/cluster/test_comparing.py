"""The odd one out among a job's nodes, and how severe it is."""

import os
import subprocess
import sys

import pytest

from ncclcheck.cluster.results.report import cluster_report
from ncclcheck.model.cluster import PairTest
from tests.cluster.clusters import cluster, report_of
from tests.probes.isolation import ONLY_LOOPBACK


def compared(report):
    return [finding for finding in report.findings if finding.check == "nodes-alike"]


def summary(report):
    return [f"{finding.severity} {finding.id}" for finding in compared(report)]


@pytest.mark.parametrize(
    ("odd", "everywhere", "expected", "seen"),
    [
        ({"nccl": {"version": "2.26.5"}}, {}, "error nodes-differ-nccl", "2.26.5"),
        ({"nccl": {"version": "2.20.5"}}, {"nccl": {"version": "2.21.5"}}, "warning nodes-differ-nccl", "2.20.5"),
        ({"env": {"NCCL_PROTO": "Simple"}}, {}, "error nodes-differ-setting", "SIMPLE"),
        ({"node": {"nccl_conf": {"NCCL_ALGO": "Ring"}}}, {}, "error nodes-differ-setting", "RING"),
        ({"env": {"NCCL_IB_DISABLE": "1"}}, {"rdma": 2}, "error nodes-differ-setting", "1"),
        ({"env": {"NCCL_IB_DISABLE": "1"}}, {}, "warning nodes-differ-setting", "1"),
        ({"env": {"NCCL_NVLS_ENABLE": "0"}}, {}, "warning nodes-differ-setting", "0"),
        ({"rdma": 0}, {"rdma": 2}, "error nodes-differ-rdma", "0"),
        ({"rdma": 1}, {"rdma": 2}, "warning nodes-differ-rdma", "1"),
        ({"packages": {"vllm": "0.10.2"}}, {}, "warning nodes-differ-packages", "0.10.2"),
        ({"packages": {"torch": "2.8.0"}}, {}, "warning nodes-differ-packages", "2.8.0"),
        ({"packages": {"trl": "0.21.0"}}, {}, "note machines-differ", "0.21.0"),
        ({"node": {"gpus": [], "links": [], "has_nvidia_device": False}}, {}, "warning nodes-differ-gpus", "0"),
        ({"mtu": 1500}, {}, "warning nodes-differ-mtu", "1500"),
        ({"driver": {"version": "550.127.05"}}, {}, "note machines-differ", "550.127.05"),
        ({"every_gpu": {"name": "H100"}}, {}, "note machines-differ", "H100"),
        ({"limits": {"memlock": -1}}, {}, "note machines-differ", "unlimited"),
        ({"env": {"NCCL_IB_TIMEOUT": "22"}}, {}, "note machines-differ", "22"),
    ],
)
def test_the_odd_node_is_named_with_the_severity_of_what_it_breaks(odd, everywhere, expected, seen):
    report = report_of(4, {2: odd}, **everywhere)
    assert summary(report) == [expected]
    (finding,) = compared(report)
    assert finding.hosts == ["gpu002"]
    assert finding.evidence[0].text.startswith(f"{seen} on gpu002; ")
    status = next(check.status for check in report.checks if check.name == "nodes-alike")
    assert status == ("passed" if expected.startswith("note") else "failed")


@pytest.mark.parametrize(
    ("odd", "everywhere"),
    [
        ({}, {}),
        ({"env": {"NCCL_P2P_DISABLE": "0", "NCCL_CUMEM_ENABLE": "1"}}, {}),
        ({"env": {"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_JOB_GPUS": "0,1", "NCCL_DEBUG_FILE": "/tmp/2.log"}}, {}),
        ({"env": {"VLLM_HOST_IP": "10.7.0.3"}}, {"env": {"VLLM_HOST_IP": "10.7.0.1"}}),
        ({"gpu": {"busy": True, "allowed": False}}, {}),
        ({"mtu": None, "driver": {"version": None}}, {}),
        ({"python": {"error": "it hung", "packages": {}}}, {}),
        ({"limits": {"shm_bytes": 503 * 2**30 + 4096}}, {"limits": {"shm_bytes": 503 * 2**30}}),
        ({"rdma": 0}, {"rdma": 2, "env": {"NCCL_IB_DISABLE": "1"}}),
    ],
)
def test_what_is_unknown_or_meant_to_differ_is_no_difference(odd, everywhere):
    assert summary(report_of(4, {2: odd}, **everywhere)) == []


@pytest.mark.parametrize("count", [2, 4])
def test_without_a_majority_no_node_is_blamed(count):
    report = report_of(count, {rank: {"nccl": {"version": "2.27.3"}} for rank in range(count // 2)})
    (finding,) = compared(report)
    assert finding.title == "The nodes differ in NCCL's version"
    assert len(finding.hosts) == count
    assert "2.2" not in finding.fixes[0].text


def test_the_fix_is_the_majoritys_value():
    (finding,) = compared(report_of(3, {0: {"env": {}}}, env={"NCCL_BUFFSIZE": "8388608"}))
    assert (finding.hosts, finding.fixes[0].env) == (["gpu000"], {"NCCL_BUFFSIZE": "8388608"})


@pytest.mark.parametrize(
    ("pair", "backend", "severity"),
    [((0, 2), "libnccl", "warning"), ((0, 1), "libnccl", "error"), ((0, 2), "gloo", "error")],
)
def test_only_nccl_passing_across_a_difference_makes_it_less_than_an_error(pair, backend, severity):
    nodes = cluster(3, {2: {"env": {"NCCL_ALGO": "Ring"}}})
    nodes.pairs = [PairTest(a=pair[0], b=pair[1], backend=backend, collective="passed")]
    assert summary(cluster_report("doctor", nodes)) == [f"{severity} nodes-differ-setting"]


def test_passing_with_a_node_whose_value_is_unknown_shows_nothing():
    nodes = cluster(3, {1: {"python": {"error": "it hung"}}, 2: {"nccl": {"version": "2.27.3"}}})
    nodes.pairs = [PairTest(a=0, b=1, backend="libnccl", collective="passed")]
    assert summary(cluster_report("doctor", nodes)) == ["error nodes-differ-nccl"]


def test_a_node_without_gpus_breaks_no_nccl_group():
    without = {"gpus": [], "links": [], "has_nvidia_device": False}
    assert "warning nodes-differ-nccl" in summary(report_of(3, {0: {"node": without, "nccl": {"version": "2.27.3"}}}))


@pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")
def test_the_mtu_is_read():
    read = "from ncclcheck.node.network import read_interfaces as r; print({i.name: i.mtu for i in r()}['lo'])"
    command = [*ONLY_LOOPBACK, "sh", "-c", 'ip link set lo mtu 1400 && exec "$@"', "sh", sys.executable, "-c", read]
    assert subprocess.check_output(command, text=True) == "1400\n"
