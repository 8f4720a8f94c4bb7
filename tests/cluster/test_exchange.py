"""What a node does with messages that it should not follow, over socket pairs."""

import contextlib
import socket

import pytest

from ncclcheck.cluster.job import Job
from ncclcheck.cluster.wire.link import HEADER, MOST_BYTES, Link, LinkLost, frame
from ncclcheck.cluster.wire.messages import Goodbye, Launch, Order, PreparePair
from ncclcheck.cluster.worker.serve import Worker
from ncclcheck.model.errors import UsageError
from ncclcheck.model.facts import Facts
from ncclcheck.model.node import Interpreter
from ncclcheck.model.options import Options


@pytest.fixture
def ends():
    """A node's link, and the raw socket of the first node."""
    ours, theirs = socket.socketpair()
    with theirs, contextlib.ExitStack() as resources:
        link = Link(ours, Order, timeout=10)
        resources.callback(link.close, 0)
        yield link, theirs


def framed(body):
    return HEADER.pack(len(body)) + body


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (HEADER.pack(MOST_BYTES + 1), "the limit is"),
        (framed(b"\x80\x04K\x01."), "not a message"),
        (framed(b'{"type": "Run", "command": "id"}'), "not a message"),
        (framed(b'{"type": "Launch", "stores": {"g": ["127.0.0.1", 70000]}}'), "not a message"),
        (framed(b'{"type": "Stop", "hung": true, "extra": ' + b"[" * 100_000), "not a message"),
    ],
    ids=["too-large", "pickle", "unknown-order", "bad-port", "deep"],
)
def test_anything_but_a_known_message_ends_the_link(ends, data, reason):
    link, first = ends
    first.sendall(data)
    with pytest.raises(LinkLost, match=reason):
        link.receive(10)


def test_the_last_message_outlives_the_connection(ends):
    link, first = ends
    first.sendall(framed(b"") + frame(Goodbye()))
    first.close()
    assert link.receive(10) == Goodbye()
    with pytest.raises(LinkLost):
        link.receive(10)


def serve(ends, *orders):
    link, first = ends
    first.sendall(b"".join(map(frame, [*orders, Goodbye()])))
    machine = Facts(interpreters={"trainer": Interpreter(path="/no/python", reason="")})
    Worker(1, Job(command="doctor", options=Options()), machine, link).serve()


@pytest.mark.parametrize(
    "setting",
    [{"LD_PRELOAD": "x.so"}, {"NCCL_NET_PLUGIN": "x"}, {"PATH": None}, {"NCCL_SOCKET_IFNAME": "../x y"}],
)
def test_a_setting_outside_the_list_is_refused(ends, setting):
    with pytest.raises(UsageError, match="not allowed"):
        serve(ends, PreparePair((0, 1), "gloo", setting))


def test_a_store_must_be_an_ip_address(ends):
    prepare = PreparePair((0, 1), "gloo", {"GLOO_SOCKET_IFNAME": "eth0"})
    with pytest.raises(UsageError, match="no IP address"):
        serve(ends, prepare, Launch({"collectives": ("/etc/passwd", 1)}))
