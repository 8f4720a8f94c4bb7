"""Clocks, link errors, the fabric and the kernel log, read from simulated nodes."""

import pytest

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.model.node import Gpu
from ncclcheck.node.health import add_health
from ncclcheck.node.kernel_log import add_xids
from ncclcheck.system.query import Answer
from tests.node.support import healthy, verdicts, write
from tests.node.test_simulated_nodes import causes, read
from tests.running import problems, report
from tests.sim.nodes import variant

# As a healthy GB300 reports it: full bandwidth, no recovery, no bad route, and a correct configuration.
HEALTHY_FABRIC = 0b0001_10_10_10_10
UPTIME = 200_000
FELL_OFF = "NVRM: Xid (PCI:0000:0F:00): 79, pid=71, name=tenants-job, GPU has fallen off the bus."


def pair(tmp_path, changes):
    return variant(tmp_path, "a100x8", f'gpus = 2\nfabric = "ready"\n{changes}')


def test_what_healthy_nodes_show_is_no_fault(tmp_path):
    changes = f"""[every_gpu]
        fabric_health = {HEALTHY_FABRIC}
        nvlink_errors = {{ 161 = 40, 162 = 2, 163 = 90000 }}
        pcie_width = 8
        [gpu]
        0 = {{ clock_events = 0x21 }}
        1 = {{ clock_events = 0x4, nvlink_errors_per_second = {{ 163 = 1 }} }}"""
    facts = read(pair(tmp_path, changes))
    assert [finding.id for finding in judge(facts) if finding.check in ("gpus", "driver", "topology")] == []
    assert facts.node.gpus[0].nvlink_errors == {"replays": 40, "recoveries": 2, "CRC errors": 90000}
    assert [(gpu.slowdowns, gpu.fabric_faults) for gpu in facts.node.gpus] == [([], [])] * 2


@pytest.mark.parametrize(
    ("changes", "cause", "seen"),
    [
        ("clock_events = 0x48", "clocks-slowed", "for heat"),
        ("clock_events = 0x89", "clocks-slowed", "brake"),
        ("nvlink_errors_per_second = { 162 = 20 }", "nvlink-down", "recoveries"),
        ("nvlink_errors_per_second = { 163 = 5000 }", "nvlink-down", "CRC errors"),
        ('capability = "10.0"\nnvlink_errors_per_second = { 215 = 20 }', "nvlink-down", "recoveries"),
        (f"fabric_health = {HEALTHY_FABRIC ^ 0b11}", "fabric-unhealthy", "bandwidth is degraded"),
        (f"fabric_health = {HEALTHY_FABRIC ^ 0b110000}", "fabric-unhealthy", "route is unhealthy"),
        (f"fabric_health = {HEALTHY_FABRIC | 4 << 8}", "fabric-unhealthy", "configured incorrectly"),
        ("fabric_status = 999", "fabric-manager-down", "Unknown Error"),
    ],
)
def test_a_fault_names_its_gpu(tmp_path, changes, cause, seen):
    facts = read(pair(tmp_path, f"[gpu.1]\n{changes}"))
    (finding,) = (each for each in judge(facts) if each.check in ("gpus", "driver", "topology"))
    assert (finding.id, finding.severity) == (cause, "warning")
    assert "GPU 1" in finding.title
    assert seen in finding.evidence[0].text


def test_a_fabric_that_is_not_supported_is_none(tmp_path):
    facts = read(pair(tmp_path, "[every_gpu]\nfabric_status = 3"))
    assert (causes(facts), facts.node.gpus[0].fabric) == ([], None)


def test_errors_that_come_during_the_probes_are_found(tmp_path):
    node = pair(tmp_path, "[gpu.1]\nnvlink_errors_per_second = { 162 = 20 }")
    result = report("doctor", "--only", "p2p", node=node, status="warning")
    assert problems(result) == ["nvlink-down"]
    watched = result["facts"]["node"]["gpus"][1]
    assert watched["watched_seconds"] > 0.5, "the first and the last reading each take a quarter of a second"
    assert watched["new_nvlink_errors"]["recoveries"] >= 10


def test_a_slowdown_for_a_moment_is_none():
    samples = [{"index": 0, "clock": 0, "clock_events": mask, "nvlink_errors": {}} for mask in (0x8, 0x1)]
    gpu = Gpu(index=0)
    add_health([gpu], Answer([{"sample": sample} for sample in samples]))
    assert gpu.slowdowns == []


def test_a_summary_counts_where_the_mask_says_nothing():
    gpus = [Gpu(index=summary) for summary in range(4)]
    add_health(gpus, Answer([{"fabric_health": {"index": n, "mask": 0, "summary": n}} for n in range(4)]))
    assert [bool(gpu.fabric_faults) for gpu in gpus] == [False, False, True, True]


def with_kernel_log(root, *records):
    """Each record is its age in seconds and its message. GPU 1 is at 0f:00, and GPU 2, another tenant's, at 17:00."""
    facts = healthy()
    for gpu in facts.node.gpus:
        gpu.bus_id, gpu.allowed = f"0000:{7 + 8 * gpu.index:02x}:00.0", gpu.index != 2
    log = "".join(f"4,{n},{(UPTIME - age) * 10**6},-;{text}\n" for n, (age, text) in enumerate(records))
    add_xids(facts.node.gpus, write(root, {"dev/kmsg": log, "proc/uptime": f"{UPTIME}.25 1.00\n"}))
    return facts


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (FELL_OFF, "lost-gpu"),
        ("NVRM: Xid (PCI:0000:0f:00): 48, pid='<unknown>', name=<unknown>, DBE", "gpu-memory-errors"),
        ("NVRM: Xid (PCI:0000:0f:00 GPU-I:05): 95, pid=71, Uncontained", "gpu-memory-errors"),
        ("NVRM: Xid (0000:0f:00): 74, NVLink: fatal error detected on link 6", "nvlink-down"),
        ("NVRM: Xid (PCI:0000:0f:00): 149, NETIR_LINK_EVT Fatal XC0 i0 Link 08", "nvlink-down"),
        ("NVRM: Xid (PCI:0000:0f:00): 119, pid=71, name=tenants-job, Timeout waiting for RPC", "driver-hangs"),
    ],
)
def test_a_recent_hardware_xid_is_a_warning_of_its_own_rule(tmp_path, message, cause):
    harmless = "NVRM: Xid (PCI:0000:0f:00): 149, NETIR_LINK_EVT Nonfatal XC0 i0 Link 08"
    (finding,) = judge(with_kernel_log(tmp_path, (900, message), (600, message), (5, harmless)))
    assert (finding.id, finding.severity) == (cause, "warning")
    assert [evidence.source for evidence in finding.evidence] == ["kernel log, GPU 1, 10 minutes ago"]
    assert "tenants-job" not in str(finding)


@pytest.mark.parametrize(
    "records",
    [
        [(2 * 86400, FELL_OFF)],
        [(60, FELL_OFF.replace("0F", "17"))],
        [(60, FELL_OFF.replace("0F", "e1"))],
        [(60, FELL_OFF), (30, "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.105.08")],
        [(60, f"NVRM: Xid (PCI:0000:0f:00): {code}, pid=79, name=python, Ch 00000008") for code in (13, 31, 43, 45)],
        [(60, "NVRM: Xid (PCI:0000:0f:00): 63, pid=7, Row Remapper: New row marked for remapping")],
    ],
)
def test_old_harmless_and_other_tenants_xids_are_no_fault(tmp_path, records):
    facts = with_kernel_log(tmp_path, *records)
    assert verdicts(facts) == []
    assert facts.node.gpus[2].xids is None


def test_the_kernel_log_is_read_with_the_node(tmp_path):
    files = f'[files]\n"/proc/uptime" = "100.0 1.0"\n"/dev/kmsg" = "4,1,5000000,-;{FELL_OFF}\\n"'
    assert causes(read(pair(tmp_path, files))) == ["lost-gpu"]
    assert [gpu.xids for gpu in read(pair(tmp_path, "")).node.gpus] == [None, None]
