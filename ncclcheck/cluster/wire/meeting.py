"""How a node finds the first one."""

import socket
import time
from collections.abc import Sequence

from ncclcheck.cluster.wire.handshake import Identity
from ncclcheck.cluster.wire.link import HANDSHAKE_SECONDS, Link, LinkLost, frame, read_handshake
from ncclcheck.cluster.wire.messages import Admission, Greeting, Order
from ncclcheck.cluster.wire.sockets import RESOLVE_SECONDS, resolve
from ncclcheck.model.errors import UsageError
from ncclcheck.system.deadline import Deadline

ATTEMPT_SECONDS = 2.0
ANSWER_SECONDS = 2 * HANDSHAKE_SECONDS
"""Long, since a node that gives up on the answer may already have been given its seat."""
PAUSE_SECONDS = 0.25


def join(host: str, ports: Sequence[int], own: Identity, seconds: float, timeout: float) -> Link:
    """Keep trying the first node's ports for `seconds`. LinkLost tells what the first port answered."""
    deadline = Deadline(seconds)
    addresses: list[str] = []
    problems: dict[tuple[str, int], str] = {}
    while not deadline.has_passed():
        if not addresses:
            addresses = resolve(host, min(RESOLVE_SECONDS, deadline.left))
            deadline.look(blocked=RESOLVE_SECONDS)
        for target in [(address, port) for port in ports for address in addresses]:
            try:
                return Link(_introduce(target, own), Order, timeout)
            except OSError as error:
                problems[target] = (error.strerror or "no answer").lower()
            except LinkLost:
                problems[target] = "another program, run or version of ncclcheck listens there"
            deadline.look(blocked=2 * ATTEMPT_SECONDS + ANSWER_SECONDS)
            if deadline.has_passed():
                break
        time.sleep(PAUSE_SECONDS)
    if not problems:
        raise LinkLost(f"its name, {host}, does not resolve here")
    (address, port), problem = next(iter(problems.items()))
    named = address if address == host else f"{host} ({address})"
    raise LinkLost(f"tried {named}, port {port}, for {seconds:g} s: {problem}")


def _introduce(target: tuple[str, int], own: Identity) -> socket.socket:
    connection = socket.create_connection(target, ATTEMPT_SECONDS)
    try:
        hello = own.hello(read_handshake(connection, Greeting, ATTEMPT_SECONDS).challenge)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(frame(hello))
        answer = read_handshake(connection, Admission, ANSWER_SECONDS)
        if not own.accepts(answer.proof, hello.challenge, "admission", answer.objection):
            raise LinkLost("it belongs to another run")
        if answer.objection:
            raise UsageError(
                f"The first node turned node {own.rank} ({own.host}) away, because {answer.objection}. "
                "Every node needs the same ncclcheck and the same flags."
            )
    except BaseException:
        connection.close()
        raise
    return connection
