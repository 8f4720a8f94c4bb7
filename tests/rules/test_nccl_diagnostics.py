"""NCCL's own diagnostics and timings. The lines are filled in from the formats of NCCL 2.31 and 2.32.7."""

import pytest

from tests.rules.judging import findings_for

COMM = "in comm 0x1a"
PAIR = "srcRank=0 srcCudaDev=0 srcNvmlDev=0 dstRank=3 dstCudaDev=3 dstNvmlDev=3"
PORT = "net device type=host, speed=400000 Mbps, link layer=InfiniBand, state=DOWN/POLLING"
NICS = (
    "mode=same-nic server_rank=0 server_host=n1 server_device=mlx5_0 client_rank=8 client_host=n2 client_device=mlx5_0"
)
SOME_P2P = "p2p: only 54/56 GPU-to-GPU peer accesses passed verification"
FAILED = "RuntimeError: NCCL error: internal error - please report this issue to the NCCL developers\n"


def xid(code, advice):
    return f"Xid {code} detected at least 2 times on host n1.example.com. {advice}"


def sxid(kind):
    return f"SXid 24007 detected 1 time (NVSwitch driver reported {kind}, link(s) {{4}}) on host n1. See the NVIDIA"


def setting(name, *values):
    lines = [f"NCCL environment: mismatch across 8 ranks {COMM} for {name}"]
    lines += [f"NCCL environment: {name}={value} on rank(s) {{{rank}}}" for rank, value in enumerate(values)]
    return "\n".join([*lines, f"NCCL environment: 1 NCCL_* env var(s) differ across ranks {COMM}"])


FORMS = {
    ("p2p-broken", "error"): [
        SOME_P2P,
        "p2p: 54/56 directed GPU P2P edges verified (skipped indirect=8)",
        f"p2p: write mismatch {PAIR} path=PHB handle=CUMEM_POSIX_FD expected=0x01 got=0x00 verify=0x00; check the",
        f"p2p: read mismatch {PAIR} path=NVL handle=LEGACY_CUDA_IPC expected=0x01 got=0x00; check the",
        f"p2p: launch/check failed {PAIR} path=NVL handle=DIRECT reason=writeLaunch; inspect preceding CUDA",
        f"p2p: peer-memory import failed {PAIR} path=NVL handle=CUMEM_FABRIC reason=import; check the IMEX domain",
    ],
    ("lost-gpu", "error"): [xid(79, "The NVIDIA Xid catalog recommends resetting the affected GPU.")],
    ("driver-hangs", "error"): [xid(119, "The NVIDIA Xid catalog recommends resetting the affected GPU.")],
    ("xid-reported", "error"): [xid(109, "The NVIDIA Xid catalog recommends resetting the affected GPU.")],
    ("xid-reported", "warning"): [
        xid(13, "Restart the affected application."),
        xid(154, "For the recommended response, see the NVIDIA Xid documentation:"),
        xid(31, "A pre-Ampere GPU was detected on this host."),
    ],
    ("gpu-memory-errors", "error"): [
        f"ECC: uncorrected volatile errors on rank(s) {{3}} (worst=4) across 8 ranks {COMM}",
        xid(95, "The NVIDIA Xid catalog recommends resetting the affected GPU."),
    ],
    ("gpu-memory-errors", "warning"): [
        f"ECC: corrected volatile errors at or above threshold 9 on rank(s) {{3}} (worst=40) across 8 ranks {COMM}"
    ],
    ("nvlink-down", "error"): [sxid("Fatal"), xid(74, "For the recommended response, see")],
    ("nvlink-down", "warning"): [
        sxid("Non-fatal"),
        f"NVLink: inactive link(s) on rank(s) {{3}} across 8 ranks {COMM}",
        f"NVLink: inactive link(s) on rank(s) {{0,1,2,3,4,5,6,7,...}} (N=9) across 16 ranks {COMM}",
        f"NVLink: link-count mismatch across 8 ranks {COMM}, rank(s) {{3}} differ from rank 0 (18)",
        f"NVLink: inconsistent link speeds on rank(s) {{3}} across 8 ranks {COMM}",
    ],
    ("cumem-mismatch", "warning"): [setting("NCCL_CUMEM_ENABLE"), setting("NCCL_CUMEM_ENABLE", "0", "(unset)")],
    ("setting-mismatch", "warning"): [setting("NCCL_ALGO", "Ring", "Tree"), setting("NCCL_P2P_DISABLE", "1", "0")],
    ("nodes-differ-gpus", "warning"): [
        f"GPU inventory: count mismatch across 15 ranks {COMM}, rank(s) {{8}} differ from rank 0 (8)"
    ],
    ("nodes-differ-rdma", "warning"): [
        f"Net device mlx5_3:1: rank(s) {{11}} differ from rank 3 ({PORT}) across 2 of 2 nodes {COMM}",
        f"Net device mlx5_3:1: reported on only 1 of 2 nodes {COMM} (device may be missing on some nodes)",
        "Net device: NIC configuration (device type, speed, link layer, port state or Data Direct use) differs within "
        f"1 of 2 nodes {COMM}",
    ],
    ("rdma-link-down", "warning"): [f"Net device mlx5_3:1: {PORT} across 2 nodes {COMM} (port is not active)"],
    ("node-slow", "warning"): [f"net bw: cross-nic rank 3 (n2): 91.0 Gbit/s, >30% off median 388.5 Gbit/s {COMM}"],
    ("gpudirect-blocked", "warning"): [
        f"rdma_topo check: failed on rank(s) {{3}} across 1/8 ranks {COMM}; first rank 3 exit 1: FAIL ACS is incorrect"
    ],
    ("gpudirect-blocked", "note"): [
        f"IOMMU mode: enabled (DMA remapping) for 16 relevant device(s) across 8/8 ranks {COMM}",
        f"IOMMU mode: mismatch across 16 relevant device(s) on 8/8 ranks {COMM}",
        f"IOMMU groups: GPU and NIC groups differ on 8 pair(s) {COMM}; first rank 0 GPU group 3 NIC 0:1 group 4",
        f"ATS state: disabled on 8 rank/NIC pair(s) across 8/8 ranks {COMM}",
        f"ATS state: ATSCtl disabled on 1 rank/NIC pair(s) {COMM}; first rank 3 NIC 0000:19:00.0",
    ],
    ("machines-differ", "note"): [
        setting("NCCL_DEBUG", "INFO", "WARN"),
        f"GPU inventory: model mismatch across 9 ranks {COMM}, rank(s) {{8}} differ from rank 0 (NVIDIA H100)",
        f"CUDA driver version: mismatch across 9 ranks {COMM}, rank(s) {{8}} differ from rank 0 (13000)",
        f"NVIDIA graphics driver version: mismatch across 9 ranks {COMM}, rank(s) {{8}} differ from rank 0 (580.95)",
    ],
    ("nccl-diagnostics-incomplete", "note"): [
        "transport detect returned 2",
        "p2p: check returned 2",
        "p2p: setup failed on rank 3 result=2",
        f"{SOME_P2P}\np2p: local CUDA setup failed {PAIR} path=NVL handle=DIRECT reason=localCuda; inspect",
        f"{SOME_P2P}\np2p: destination buffer unavailable {PAIR} path=NVL handle=DIRECT reason=noDescriptor; inspect",
        f"p2p: topology check failed {PAIR} path=DIS handle=DIRECT reason=topo; inspect",
        f"GPU inventory: unavailable via NVML across 8 ranks {COMM}",
        f"CUDA driver version: no driver installed across 8 ranks {COMM}",
        f"ECC: no uncorrected volatile errors across 7 of 8 ranks {COMM} (ECC counters unavailable via NVML on 1",
        f"NVLink: diagnostics incomplete, gathered 7/8 ranks {COMM}/0x2/0x3",
        "NCCL environment: 1 rank(s) had >16384 bytes of NCCL_* env vars; comparison may be partial",
        "Xid/SXid: no kernel-log source was available on 1/1 host",
        "Xid/SXid: recent-event scan was truncated on host n1",
        f"Net device: skipped across 8 ranks {COMM} (network plugin is not a recognized verbs-based",
        f"Net device: not inspected across 8 ranks {COMM} (the plugin exposed no device, or no",
        f"Paths: could not locate the rank's own GPU in the topology, so its paths are unknown -- {{3}} {COMM}",
        f"rdma_topo check: not usable on 8/8 ranks {COMM} (needs root)",
        f"rdma_topo check: mixed results across 8 ranks {COMM} (conclusive=4 not-usable=4)",
        f"IOMMU mode: unable to identify relevant GPU/NIC pairs on 8/8 ranks {COMM}",
        f"ATS state: PCIe capabilities require root access on 8 rank/NIC pair(s) across 8/8 ranks {COMM}",
        f"ATS state: PCIe capabilities inaccessible on 1 rank/NIC pair(s) {COMM}; first rank 3 NIC 0000:19:00.0",
        *(f"net bw: {NICS} memory=cuda {why} {COMM}" for why in ("tool run failed", "server did not start")),
        *(f"net bw: {NICS} {why} {COMM}" for why in ("no bandwidth data", "tool run timed out", "tool missing")),
        f"net bw: required external tool missing {COMM}",
        f"net bw: failed: no usable IB device {COMM}",
        f"net bw: cannot exchange the measurement with rank 3 {COMM}",
        f"net bw: invalid hostname or device on rank 3 {COMM}",
        f"net bw: test unable to complete in allocated time; ran 1 of 4 test phases {COMM}",
        f"net bw: bootstrap failure, aborting check {COMM}",
    ],
}
READINGS = [
    f"NVLink: inactive link(s) on rank(s) {{0,1}} across 2 ranks {COMM}",
    f"NVLink: inactive link(s) on rank(s) {{0,1,2,3,4,5,6,7,...}} (N=16) across 16 ranks {COMM}",
    setting("NCCL_CUMEM_ENABLE", "1", "(unset)"),
    f"Paths: self+C2C(6/7)+SYS+NET across 7 ranks {COMM}",
    f"IOMMU mode: passthrough for 16 relevant device(s) across 7/8 ranks {COMM}",
    f"net bw: same-nic rank 3 (n2): 388.5 Gbit/s, >30% off median 195.0 Gbit/s {COMM}",
    f"net bw: net devices are shared across ranks, concurrent use can lower the bandwidth {COMM}",
    "p2p: temporarily enabled context-wide CUDA peer access rank=0 cudaDev=0; avoid concurrent CUDA use",
]
PASSED = [
    "p2p: verified P2P access in both directions between every GPU pair (56 peer accesses)",
    "p2p: all 56 directed GPU P2P edges verified (skipped indirect=8)",
    "net bw: skipped (single host or no network transport)",
    f"ECC: no uncorrected volatile errors across 8 ranks {COMM}",
    xid(63, "No user action or further investigation is required for this Xid."),
    f"IOMMU mode: disabled for 16 relevant device(s) across 8/8 ranks {COMM}",
]


def report(text, tag="[INFO]", prefix=""):
    return "".join(f"{prefix}n1:77 NCCL DIAG {tag} {line}\n" for line in text.splitlines())


def verdicts(*texts, **options):
    return [(finding.id, finding.severity) for finding in findings_for(*texts, **options)]


@pytest.mark.parametrize(("verdict", "text"), [(verdict, text) for verdict, texts in FORMS.items() for text in texts])
def test_each_form_has_one_meaning(verdict, text):
    assert verdicts(report(text)) == [verdict]
    assert verdicts(report(text, prefix="(Worker pid=77) 2026-12-30 10:00:00,277 - job - INFO - ")) == [verdict]


def test_what_passed_or_is_only_a_reading_gives_nothing():
    assert verdicts(report("\n".join(PASSED), "[OK]  ") + report("\n".join(READINGS))) == []


def test_the_failed_gpu_comes_first_and_the_setting_is_kept():
    faults = [SOME_P2P, setting("NCCL_CUMEM_ENABLE"), *FORMS["lost-gpu", "error"]]
    pair = f"n1:77:80 [0] NCCL INFO P2P write mismatch {PAIR} path=NVL handle=DIRECT expected=0x01 got=0x00\n"
    found = findings_for(pair + report("\n".join(faults)))
    assert found[0].title == "The driver has lost a GPU (Xid 79 on host n1.example.com)"
    assert "cumem-mismatch" in [finding.id for finding in found]


@pytest.mark.parametrize(
    ("fault", "route", "reason"),
    [
        ("write mismatch", "path=PHB handle=CUMEM_POSIX_FD", "ACS"),
        ("read mismatch", "path=NVL handle=CUMEM_POSIX_FD", "joined by NVLink"),
        ("peer-memory import failed", "path=NVL handle=LEGACY_CUDA_IPC", "could not map"),
        ("peer-memory import failed", "path=NVL handle=CUMEM_FABRIC", "IMEX"),
    ],
)
def test_a_pair_in_the_log_says_why_p2p_failed(fault, route, reason):
    [found] = findings_for(f"n1:77:80 [0] NCCL INFO P2P {fault} {PAIR} {route} reason=x; check\n" + report(SOME_P2P))
    assert found.title == f"NCCL's test of P2P failed from rank 0 to rank 3: {fault}"
    assert reason in found.cause


@pytest.mark.parametrize("id", ["cumem-mismatch", "nvlink-down"])
def test_a_doubt_is_the_cause_once_nccl_fails(id):
    assert verdicts(report(FORMS[id, "warning"][1]) + FAILED)[0] == (id, "error")


def test_a_report_holds_though_steps_follow_it():
    assert verdicts(report(SOME_P2P) + "{'loss': 0.2}\n" * 20) == [("p2p-broken", "warning")]


@pytest.mark.parametrize(
    ("text", "suggested"),
    [
        ("NCCL version 2.31.2+cuda13.0\n", True),
        ("nvidia-nccl-cu13==2.32.7\n", True),
        ("NCCL version 2.30.7+cuda13.0\n", False),
        (
            "n1:7:7 [0] NCCL INFO NCCL version 2.32.7+cuda13.0\nn1:8:8 [0] NCCL INFO NCCL version 2.28.9+cuda13.0\n",
            False,
        ),
        ("NCCL version 2.32.7+cuda13.0\nn1:77 NCCL DIAG === NCCL Diagnostics ===\n", False),
        ("", False),
    ],
)
def test_they_are_suggested_where_every_rank_has_them_and_they_have_not_run(text, suggested):
    [found] = findings_for(text + FAILED)
    assert any(fix.env.get("NCCL_RUN_DIAGNOSTICS") == "1" for fix in found.fixes) == suggested


def timings(rank, kernels, bootstrap):
    total = kernels + bootstrap + 1
    return (
        f"n1:{rank}:9 [{rank}] NCCL INFO Init timings - ncclCommInitRank: rank {rank} nranks 2 total {total:.2f} "
        f"(kernels {kernels:.2f}, alloc 0.50, bootstrap {bootstrap:.2f}, allgathers 0.00, topo 0.50, graphs 0.00, "
        "connections 0.00, rest -0.00)\n"
    )


def test_a_slow_start_is_explained_by_the_rank_that_the_others_waited_for():
    [found] = findings_for(timings(0, 0.3, 52.5) + timings(1, 52, 0))
    assert (found.severity, found.title) == ("note", "NCCL took 53 s to start a group")
    assert found.cause.startswith("Rank 1 spent 52 s of that loading its kernels.")
    [found] = findings_for(timings(0, 0.3, 120))
    assert found.cause.startswith("Rank 0 spent 120 s of that waiting for the other ranks.")
    assert findings_for(timings(0, 0.3, 18)) == []


def test_the_json_of_ncclras_2_28_is_read_despite_its_missing_comma():
    ranks = ",\n".join(
        f'{{ "rank": {rank}, "host": "192.0.2.7", "pid": 7, "cuda_dev": 1, "nvml_dev": 1\n "status": {{}} }}'
        for rank in (1, 3)
    )
    head = '"nccl_version": "2.28.9", "communicators_count": 1'
    [found] = findings_for(f'{{ {head}, "communicators": [ {{ "ranks": [], "missing_ranks": [ {ranks} ] }} ] }}')
    assert (found.id, found.ranks) == ("ras-process-gone", [1, 3])
