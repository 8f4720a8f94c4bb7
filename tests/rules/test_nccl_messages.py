"""Each message, in the wording of each release, leads to its rule: as a warning, and as torch quotes it."""

import pytest

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.logs.inputs import LogInput
from ncclcheck.logs.reader import read_logs
from ncclcheck.model.facts import Facts
from ncclcheck.rules.catalogue import all_signatures
from tests.rules.judging import findings_for

TORCH = (
    "torch.distributed.DistBackendError: NCCL error in: ProcessGroupNCCL.cpp:1970, unhandled system error, "
    "NCCL version 2.26.2\nncclSystemError: System call or external library call failed.\nLast error:\n"
)
WARNINGS = {
    "shared-gpu": [
        "Duplicate GPU detected : rank 3 and rank 0 both on CUDA device 1a000",
        "Multiple Ranks are using the same GPU/Partition. Set NCCL_MULTI_RANK_GPU_ENABLE=1 to enable this",
    ],
    "nccl-version-mismatch": [
        "Mismatched NCCL version detected : rank 0 version 22602 rank 4 version 22705",
        "Message truncated : received 1024 bytes instead of 256",
    ],
    "world-size-mismatch": [
        "Invalid rank requested : 4/4",
        "Bootstrap Root : mismatch in info from procs, nranks 3 vs 5, nroots 1 vs 1, iroot 0 vs 0",
    ],
    "duplicate-rank": ["Bootstrap Root : rank 0 of 5 ranks has already checked in"],
    "no-such-interface": ["Bootstrap : no socket interface found", "NET/Socket : no interface found"],
    "port-in-use": ["Call to bind failed : Address already in use", "Call to bind failed: Address already in use"],
    "nccl-peer-unreachable": [
        "Net : Connect to 192.0.2.7<4711> failed : No route to host",
        "socketStartConnect: Connect to 192.0.2.7<4711> failed : Network is unreachable",
        "socketPollConnect: Connect to 192.0.2.7<4711> returned 113(No route to host) errno 115(In progress)",
        "socketPollConnect: connect returned Connection timed out, exceeded error retry count (35)",
        "socketPollConnect: connect to 192.0.2.7<4711> returned No route to host, exceeded error retry count after 35",
        "socketStartConnect: exceeded timeouts (3)",
    ],
    "nccl-connect-refused": [
        "socketStartConnect: exceeded retries (20000)",
        "socketPollConnect: connect returned Connection refused, exceeded error retry count (35)",
    ],
    "nccl-out-of-memory": ["Cuda failure 2 'out of memory'", "Failed to CUDA calloc async 608 bytes"],
    "nccl-cannot-pin": ["Failed to CUDA host alloc 2147483648 bytes"],
    "nccl-cannot-map-peer": [
        "failed to peer with device 1(=2000): 217 peer access is not supported between these two devices",
        "cudaIpcGetMemHandle failed : operation not supported",
    ],
    "nccl-cuda-failure": ["Cuda failure 999 'unknown error'", "Cuda failure 'invalid argument'"],
    "nvls-failed": ["Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 1 'invalid'."],
    "driver-older-than-build": ["Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'"],
    "fabric-manager-down": ["Cuda failure 802 'system not yet initialized'"],
    "driver-broken": [
        "Failed to open libnvidia-ml.so.1",
        "nvmlInit_v2() failed: Driver/library version mismatch",
        "Cuda failure 'CUDA driver is a stub library'",
    ],
    "lost-gpu": ["nvmlDeviceGetHandleByIndex(3) failed: Unknown Error"],
    "nvlink-down": ["P2P is disabled between NVLINK connected GPUs 1 and 0. This should not be the case"],
    "build-unfit-for-gpu": [
        "Cuda failure 'invalid device function'",
        "cudaArch 1200 ncclMaxSharedMem 82240 exceeds device/fn maxSharedMem 79856",
    ],
    "no-transport": ["No transport found for rank 0[7000] -> rank 1[8000]", "Failed to initialize any NET plugin"],
    "topology-undetected": ["Attribute busid of node nic not found", "Error : ring 0 does not contain rank 1"],
    "transfer-sizes-differ": ["NET/IB : req 0/1 tag 2 peer n2 collective mismatch error, local size 8 remote size 4"],
    "gpudirect-blocked": ["NET/IB : Got completion with error 4, opcode 1, len 0, vendor err 81"],
    "rdma-transfer-failed": [
        "NET/IB : Got completion from peer 192.0.2.7<4711> with error 12, opcode 0, len 0, vendor err 129 (Recv)",
        "NET/IB: Got completion from peer 192.0.2.7<4711> with status=IBV_WC_WR_FLUSH_ERR(5) opcode=IBV_WC_SEND(0)",
    ],
    "rdma-setup-failed": ["Call to ibv_modify_qp failed with error No such device"],
    "rdma-no-route": ["Call to ibv_modify_qp failed with error Network is unreachable"],
    "nccl-networks-differ": ["socketFinalizeAccept from 192.0.2.7<4711>: wrong type 4 != 3"],
    "connection-went-silent": ["Net : Call to recv failed : Connection timed out"],
    "comm-id-invalid": ["Net : No interface found in the same subnet as remote address 192.0.2.7<4711>"],
    "nccl-call-refused": ["AllReduce : comm argument is NULL"],
    "low-memlock": ["Call to ibv_reg_mr failed", "Call to ibv_create_qp failed with error Cannot allocate memory"],
    "low-open-files": ["Net : Socket creation failed : Too many open files"],
}
OTHER_PROGRAMS = {
    "port-in-use": [
        "RuntimeError: The server socket has failed to bind to [::]:29500 (errno: 98 - Address already in use).",
        "RuntimeError: Address already in use",
        "zmq.error.ZMQError: Address already in use (addr='tcp://127.0.0.1:5555')",
        "ERROR:    [Errno 98] error while attempting to bind on address ('0.0.0.0', 8000): address already in use",
    ],
    "no-such-interface": [
        "RuntimeError: [enforce fail at gloo/tcp/device.cc:83] ifa != nullptr. Unable to find address for: ib0"
    ],
    "driver-broken": [
        "pynvml.NVMLError_LibRmVersionMismatch: RM has detected an NVML/RM version mismatch.",
        "RuntimeError: Found no NVIDIA driver on your system. Please check",
        "Failed to initialize NVML: Unknown Error",
        "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 804: forward compatibility was attempted on "
        "non supported HW",
    ],
    "lost-gpu": ["Unable to determine the device handle for GPU0000:07:00.0: Unknown Error"],
    "small-shm": [
        "RuntimeError: unable to write to file </torch_7_1_0>: No space left on device (28)",
        "Fatal Python error: Bus error",
    ],
}
HEALTHY = """\
n1:7:7 [0] NCCL INFO NET/Plugin : No plugin found (libnccl-net.so), using internal implementation
n1:7:7 [0] misc/ibvwrap.cc:63 NCCL WARN Failed to open libibverbs.so[.1]
n1:7:7 [0] nccl_net_ofi_init:49 NCCL WARN NET/OFI aws-ofi-nccl initialization failed
n1:7:7 [0] NCCL INFO Bootstrap : Using lo:127.0.0.1<0>
n1:7:7 [0] NCCL INFO socketPollConnect: connect returned Connection refused, retrying (1/34) after sleep for 100 msec
[W526 03:50:39.898 socket.cpp:200] [c10d] The hostname of the client socket cannot be retrieved. err=-3
[W socket.cpp:436] [c10d] The server socket has failed to bind to [::]:29500 (errno: 98 - Address already in use).
[W ProcessGroupGloo.cpp:721] Warning: Unable to resolve hostname to a (local) address. Using the loopback address
WARNING 08-02 18:15:15 [_custom_ops.py:21] Failed to import from vllm._C with ImportError('libcuda.so.1: cannot open')
The address already in use by the tenant had a bus error, and too many open files. ECC is short for a code.
n1:7:7 [0] NCCL INFO comm 0x7f007dbecc00 rank 0 nranks 2 cudaDev 0 busId 7000 - Abort COMPLETE
"""


def pairs(table):
    return [(name, message) for name, messages in table.items() for message in messages]


def errors(log):
    return [finding.id for finding in findings_for(log) if finding.severity == "error"]


@pytest.mark.parametrize(("name", "message"), pairs(WARNINGS))
def test_a_warning_gives_one_finding_however_it_is_shown(name, message):
    warning = f"[2025-06-06 17:07:24] n1:7:7 [0] init.cc:99 (initTransportsRank) NCCL WARN {message}\n"
    assert errors(TORCH + message) == [name]
    assert errors(warning + TORCH + message) == [name]


@pytest.mark.parametrize(("name", "message"), pairs(OTHER_PROGRAMS))
def test_other_programs_errors(name, message):
    assert errors(message) == [name]


def test_a_taken_ras_port_is_not_blamed_for_a_later_failure():
    bind = "n1:7:7 [0] misc/socket.cc:409 NCCL WARN Call to bind failed: Address already in use\n"
    ras = "n1:7:7 [0] NCCL INFO RAS failed to establish a client listening socket at localhost:28028\n"
    assert errors(bind) == []
    assert "port-in-use" not in errors(bind + ras + TORCH)


def test_what_healthy_runs_print_is_no_fault():
    assert [finding.id for finding in findings_for(HEALTHY) if finding.severity != "note"] == []


@pytest.mark.parametrize(
    ("message", "port"),
    [
        ("RuntimeError: failed to listen. port: 29500, useIpv6: 0, code: -98, name: EADDRINUSE", 29500),
        ("RuntimeError: failed to bind to 0.0.0.0:51216 (errno: 98 - Address already in use).", 51216),
        ("OSError: [Errno 98] error while attempting to bind on address ('::', 8000): address already in use", 8000),
    ],
)
def test_the_taken_port_is_named(message, port):
    assert findings_for(message)[0].title == f"Port {port} is already in use"


@pytest.mark.parametrize(
    ("code", "name", "severity"),
    [
        (48, "gpu-memory-errors", "error"),
        (63, "gpu-memory-errors", "warning"),
        (74, "nvlink-down", "error"),
        (79, "lost-gpu", "error"),
        (120, "driver-hangs", "error"),
        (13, "xid-reported", "warning"),
        (45, "xid-reported", "note"),
        (109, "xid-reported", "warning"),
    ],
)
def test_an_xid_is_judged_by_its_code(code, name, severity):
    (finding,) = findings_for(f"[ 4711.000001] NVRM: Xid (PCI:0000:48:00): {code}, pid=79, name=python, Ch 00000008")
    assert (finding.id, finding.severity) == (name, severity)
    assert f"Xid {code} on 0000:48:00" in finding.title


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (
            "NCCL INFO socketFinalizeAccept from 192.0.2.7<4711>: wrong socket type (peer 3 != expected 4 -- peer "
            "connected to wrong NCCL socket), discarding peer connection",
            "nccl-networks-differ",
        ),
        ("NCCL INFO Wrong socket type from 192.0.2.7<4711> (peer 4 != expected 3 -- peer", "nccl-networks-differ"),
        ("NCCL INFO Wrong socket type from 192.0.2.7<4711> (peer 5 != expected 1 -- peer", None),
        ("NCCL INFO alloc.h:123 Cuda failure 1 'invalid argument'", None),
        (
            "init.cc:1339 NCCL WARN Detected mixed local Net device counts across ranks (min 7, max 8). Set "
            "NCCL_IGNORE_NET_MISMATCH=1 to continue.",
            "nodes-differ-rdma",
        ),
        ("NCCL INFO Detected mixed local Net device counts across ranks (min 7, max 8). Ignoring due to", None),
        ("p2p.cc:301 NCCL WARN NET/IB : req 0/1 tag 0 peer 192.0.2.7<1> posted incorrect receive info", "nccl-warning"),
        ("strongstream.cc:9 NCCL WARN NCCL cannot be captured in a graph if either it wasn't built", "nccl-warning"),
    ],
)
def test_a_line_is_not_taken_for_its_look_alike(line, name):
    assert [finding.id for finding in findings_for(f"n1:7:7 [0] {line}")] == ([name] if name else [])


def test_an_older_libfabric_gets_the_variable_that_it_reads():
    [found] = findings_for("As a result, the libfabric EFA provider is operating in\n")
    assert found.fixes[0].env["RDMAV_FORK_SAFE"] == "1"


@pytest.mark.parametrize("message", ["Unable to open device mlx5_0", "mlx5_3:1 Got async event : GID table change"])
@pytest.mark.parametrize(
    ("check", "nodes", "severity"),
    [("collectives", None, "note"), ("collectives", 2, "warning"), (None, 1, "note"), (None, None, "warning")],
)
def test_one_node_needs_no_adapter(message, check, nodes, severity):
    text = f"n1:7:7 [0] transport/net_ib.cc:190 NCCL WARN NET/IB : {message}\n"
    if nodes:
        text += "n1:7:7 [0] NCCL INFO comm 0x1 rank 0 nranks 2 cudaDev 0 busId 70 commId 0xa - Init START\n"
        text += f"n1:7:7 [0] NCCL INFO comm 0x1 rank 0 nRanks 2 nNodes {nodes} localRanks 1 localRank 0 MNNVL 0\n"
    logs = read_logs([LogInput.from_bytes("rank0.log", text.encode(), check=check)], all_signatures())
    assert [finding.severity for finding in judge(Facts(logs=logs))] == [severity]
