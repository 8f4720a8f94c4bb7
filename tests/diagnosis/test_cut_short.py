"""Fragments of start-up failures, crashes and hangs, and the context that ranks their causes."""

import pytest

from tests.diagnosis.support import errors, raised
from tests.rules.judging import findings_for

SEGFAULT = "[n1:7] Signal: Segmentation fault (11)\n"
BIND = (
    "[W socket.cpp:9] [c10d] The server socket has failed to bind to [::]:6021 (errno: 98 - Address already in use)\n"
)
GAVE_UP = "[E socket.cpp:9] [c10d] The server socket has failed to listen on any local network address.\n"
UNKNOWN_WARNING = "n1:7:7 [0] misc/ibvwrap.cc:9 NCCL WARN Call to ibv_open_device failed\n"
TWO_NODES = (
    "n1:7:7 [0] NCCL INFO comm 0x1 rank 0 nranks 2 cudaDev 0 busId 70 commId 0xa - Init COMPLETE\n"
    "n2:7:7 [0] NCCL INFO comm 0x2 rank 1 nranks 2 cudaDev 0 busId 70 commId 0xa - Init COMPLETE\n"
)


def timeouts(*ranks, number):
    return "".join(
        f"[E ProcessGroupNCCL.cpp:9] [Rank {rank}] Watchdog caught collective operation timeout: "
        f"WorkNCCL(SeqNum={number}, OpType=ALLREDUCE, NumelIn=1)\n"
        for rank in ranks
    )


@pytest.mark.parametrize(
    ("log", "id", "words"),
    [
        (SEGFAULT + "[n1:7] [ 1] /usr/lib/libnccl.so.2(+0x35)[0x7f]", "native-crash", "crashed in NCCL"),
        (
            SEGFAULT + " 1 0x01 ucp_tag_send()  a.c:1\n 2 0x02 ncclCommInitRank()  b.c:2",
            "native-crash",
            "crashed in UCX",
        ),
        (SEGFAULT + "[n1:7] [ 1] /opt/lib/libnccl-net.so(+0x35)[0x7f]", "native-crash", "network plugin or"),
        ("Loading: Floating point exception (core dumped)", "native-crash", "nvidia-cublas-cu12"),
        ("Map:   9%|#   | 9/100 [29:55<4:48:08, 1.5 examples/s]\n" + timeouts(1, number=9), "watchdog-timeout", "prep"),
        (timeouts(1, 3, 5, number=1), "watchdog-timeout", "first collectives"),
        (timeouts(1, 3, 5, number=90), "watchdog-timeout", "Ranks 0, 2 and 4"),
        (timeouts(1, number=1), "watchdog-timeout", "first collectives"),
        (timeouts(1, 2, 3, number=1), "watchdog-timeout", "Rank 0 did not"),
        (raised("RuntimeError: cuda runtime error (802) : system not yet initialized"), "fabric-manager-down", "802"),
        (raised("RuntimeError: cuda runtime error (59) : device-side assert triggered"), "device-side-assert", "index"),
        (BIND + GAVE_UP, "port-in-use", "6021"),
        (raised("ValueError: host not found: Name or service not known"), "own-name-unresolved", "/etc/hosts"),
        ("ncclInvalidUsage: This usually reflects invalid usage of NCCL library.", "nccl-error", "set_device"),
        ("Last error:\nInvalid config blocking attribute value -2147483648", "libnccl-not-torchs", "older libnccl"),
        ("n1:7:7 [0] init.cc:416 NCCL WARN Cuda failure 'operation not supported'", "nccl-cuda-failure", "vGPU"),
        (UNKNOWN_WARNING + "n1:7:7 [0] NCCL INFO group.cc:75 -> 2 [Async thread]", "nccl-warning", "first fails"),
        (raised("RuntimeError: CUDA error: initialization error"), "cuda-error", "spawn"),
    ],
)
def test_the_one_error_says(log, id, words):
    findings = findings_for(log)
    assert errors(findings) == [id]
    assert words in " ".join([findings[0].title, findings[0].cause, *(fix.text for fix in findings[0].fixes)])


@pytest.mark.parametrize(
    "log",
    [
        BIND,
        UNKNOWN_WARNING,
        "Failed to register worker to Raylet: No available ports.",
        "#3 0x00007f in ncclAllReduce () from /usr/lib/libnccl.so.2",
    ],
)
def test_alone_it_is_no_error(log):
    assert errors(findings_for(log)) == []


def test_a_finished_bar_is_not_blamed_for_a_timeout():
    log = "Map: 100%|####| 100/100 [00:05<00:00, 20.0 examples/s]\n" + timeouts(0, 1, number=90)
    assert findings_for(log)[0].title == "The NCCL watchdog timed out in ALLREDUCE number 90"


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("  0%|          | 0/50 [00:00<?, ?it/s]", "first step"),
        (" 10%|#         | 5/50 [00:09<01:20, 1.0it/s]", "with no error"),
        (TWO_NODES, "spans nodes"),
        (
            'Traceback (most recent call last):\n  File "a.py", line 1, in init_process_group\nKeyboardInterrupt',
            "rendezv",
        ),
    ],
)
def test_where_a_hang_stopped(log, words):
    first = findings_for(log, hung=True)[0]
    assert words in f"{first.title} {first.cause}"
