"""Who gets a seat at the first node, on loopback."""

import contextlib
import errno
import socket
from dataclasses import replace

import pytest

from ncclcheck.cluster.wire import sockets
from ncclcheck.cluster.wire.door import Door
from ncclcheck.cluster.wire.handshake import Identity
from ncclcheck.cluster.wire.hub import Hub
from ncclcheck.cluster.wire.link import LinkLost, frame, read_handshake
from ncclcheck.cluster.wire.meeting import join
from ncclcheck.cluster.wire.messages import Admission, Goodbye, Greeting
from ncclcheck.model.cluster import Member
from ncclcheck.model.errors import UsageError
from tests.server.listeners import LOOPBACK, free_port

FIRST = Identity("the-run", 0, 2, "doctor", "1.0", "a", {"--tp": "777", "--dp": "1"})
SECOND = replace(FIRST, rank=1, host="b")


@pytest.fixture
def meeting():
    port = free_port()
    hub = Hub(FIRST, [Member(rank=0), Member(rank=1)], LOOPBACK, [port], 60)
    yield hub, port
    hub.own_link.finish()
    hub.close(goodbye=True)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": "2.0"}, "it runs ncclcheck 2.0"),
        ({"command": "repro"}, "it runs repro"),
        ({"count": 3}, "it is node 1 of 3"),
        ({"flags": {"--tp": "2", "--dp": "1"}}, "in --tp"),
        ({"flags": {}}, "in --tp and --dp"),
    ],
)
def test_both_ends_learn_what_differs(meeting, change, reason):
    hub, port = meeting
    with pytest.raises(UsageError, match=reason) as refusal:
        join(LOOPBACK, [port], replace(SECOND, **change), 30, 60)
    assert "777" not in str(refusal.value)
    hub.await_arrivals(0.01)
    assert (hub.present, hub.members[1].refused) == ([0], True)
    assert reason in hub.members[1].detail


def test_a_node_that_was_turned_away_can_come_again(meeting):
    hub, port = meeting
    with pytest.raises(UsageError):
        join(LOOPBACK, [port], replace(SECOND, version="2"), 30, 60)
    join(LOOPBACK, [port], SECOND, 30, 60).finish()
    hub.await_arrivals(30)
    assert hub.present == [0, 1]


def test_another_run_gets_no_seat(meeting):
    hub, port = meeting
    with pytest.raises(LinkLost, match="another program, run"):
        join(LOOPBACK, [port], replace(SECOND, run_id="another"), 1, 60)
    hub.await_arrivals(0.01)
    assert hub.members[1].state == "missing"
    assert f"{LOOPBACK}, port {port}" in hub.members[1].detail
    assert "another run id" in hub.members[1].detail


def test_nothing_that_is_sent_gives_the_run_away_or_works_twice(meeting):
    hub, port = meeting
    with socket.create_connection((LOOPBACK, port)) as one, socket.create_connection((LOOPBACK, port)) as other:
        greeting = read_handshake(one, Greeting, 30)
        hello = frame(SECOND.hello(greeting.challenge))
        assert b"the-run" not in frame(greeting) + hello
        read_handshake(other, Greeting, 30)
        other.sendall(hello)
        assert (other.recv(1), hub.present) == (b"", [0])
        one.sendall(hello)
        assert read_handshake(one, Admission, 30).objection is None


def test_a_first_node_must_show_the_run_too():
    def admit_anyone(connection):
        connection.sendall(frame(Greeting("challenge")) + frame(Admission("no proof")))
        connection.recv(8192)

    listeners = sockets.listen([LOOPBACK], [0])
    with contextlib.closing(Door(listeners, admit_anyone)) as door:
        door.open()
        with pytest.raises(LinkLost, match="another program, run"):
            join(LOOPBACK, [sockets.port_of(listeners)], SECOND, 0.5, 60)


def test_a_late_node_leaves_quietly(meeting):
    hub, port = meeting
    hub.await_arrivals(0.01)
    assert join(LOOPBACK, [port], SECOND, 30, 60).receive(30) == Goodbye()


def test_accepting_goes_on_after_emfile():
    failures = [OSError(errno.EMFILE, "Too many open files")] * 3

    class Short(socket.socket):
        def accept(self):
            if failures:
                raise failures.pop()
            return super().accept()

    listener = Short(fileno=sockets.listen([LOOPBACK], [0])[0].detach())
    with contextlib.closing(Door([listener], lambda connection: connection.sendall(b"x"))) as door:
        door.open()
        with socket.create_connection(listener.getsockname(), 30) as connection:
            assert connection.recv(1) == b"x"


@pytest.mark.parametrize("given", ["127.0.0.1", "localhost"])
def test_loopback_that_was_asked_for_stays_loopback(given):
    assert set(sockets.meeting_addresses(given)) - {"::1"} == {"127.0.0.1"}
