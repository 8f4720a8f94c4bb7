"""A fatal NCCL WARN stays in the report when more calls are logged after it."""

import pytest

from tests.rules.judging import findings_for
from tests.rules.test_nccl_messages import WARNINGS

HEAD = "n1:7:7 [0] "
CALL = "AllReduce: opCount {} sendbuff 0x1 recvbuff 0x1 count 4 datatype 0 op 0 root 0 comm 0x5 [nranks=2] stream 0x9"
CALLS = "".join(f"{HEAD}NCCL INFO {CALL.format(number)}\n" for number in range(5))
LOST_PEER = "NET/IB: Got completion from peer 192.0.2.7<4711> with status=12 opcode=0 len=0 vendor err 129"


def warn(message):
    return f"{HEAD}transport/net.cc:9 NCCL WARN {message}\n"


def verdicts(text, **options):
    return [(finding.id, finding.severity) for finding in findings_for(text, **options)]


def test_every_fatal_warning_keeps_its_rule():
    lines = [warn(message) for messages in WARNINGS.values() for message in messages]
    fatal = {line: alone[0][0] for line in lines if (alone := verdicts(line)) and alone[0][1] == "error"}
    assert len(fatal) > 40
    lost = {line: after for line, id in fatal.items() if id not in dict(after := verdicts(line + CALLS))}
    assert lost == {}


@pytest.mark.parametrize(
    ("message", "id"), [(LOST_PEER, "rdma-transfer-failed"), ("Ring 0 has an unheard-of shape", "nccl-warning")]
)
def test_it_is_a_warning(message, id):
    assert verdicts(CALLS + warn(message) + CALLS) == [(id, "warning")]


def test_it_stays_beside_the_hang_that_followed():
    assert verdicts(warn(LOST_PEER) + CALLS, hung=True) == [
        ("silent-hang", "error"),
        ("rdma-transfer-failed", "warning"),
    ]


@pytest.mark.parametrize(
    "message",
    [
        "Failed to open libibverbs.so[.1]",
        "NET/IB : Unable to open device mlx5_0",
        "NET/IB : mlx5_3:1 Got async event : client reregistration",
    ],
)
def test_what_healthy_runs_print_does_not(message):
    assert verdicts(warn(message) + CALLS) == []
