"""The first node's end of every link: who has arrived, who was lost, and asking many nodes at once."""

import contextlib
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from typing import TypeVar

from ncclcheck.cluster.wire import sockets
from ncclcheck.cluster.wire.door import Door
from ncclcheck.cluster.wire.handshake import Identity, new_challenge
from ncclcheck.cluster.wire.link import FLUSH_SECONDS, HANDSHAKE_SECONDS, Link, LinkLost, frame, read_handshake
from ncclcheck.cluster.wire.messages import Admission, Goodbye, Greeting, Hello, Order, Refusal, Reply, Tagged
from ncclcheck.model.cluster import Member
from ncclcheck.model.errors import UsageError
from ncclcheck.model.facts import Facts
from ncclcheck.system.deadline import Deadline

MOST_REASON = 500
Wanted = TypeVar("Wanted", bound=Tagged)


class Hub:
    """The first node works through a link too, `own_link`, so that it is treated like any other."""

    def __init__(
        self, own: Identity, members: list[Member[Facts]], address: str, ports: Sequence[int], timeout: float
    ) -> None:
        self.own = own
        self.members = members
        self.timeout = timeout
        addresses = sockets.meeting_addresses(address)
        try:
            listeners = sockets.listen(addresses, ports)
        except OSError as error:
            raise UsageError(f"The nodes cannot meet on port {ports[0]}: {error}. Name another with --meet.") from None
        self._links: dict[int, Link] = {}
        self._arrivals = threading.Condition()
        self._admitting = True
        self._where = f"{', '.join(addresses) or 'every interface'}, port {sockets.port_of(listeners)}"
        self._turned_away: dict[int, tuple[str, str]] = {}
        """The host and the reason, for each seat that is still empty."""
        self._stranger: str | None = None
        ours, theirs = socket.socketpair()
        self.own_link = Link(theirs, Order, timeout)
        self._seat(own, ours)
        self._door = Door(listeners, self._admit)
        self._door.open()

    @property
    def present(self) -> list[int]:
        return [member.rank for member in self.members if member.state == "arrived"]

    def await_arrivals(self, seconds: float) -> None:
        with self._arrivals:
            for wait in Deadline(seconds).waits():
                if self._arrivals.wait_for(lambda: len(self._links) == len(self.members), wait):
                    break
            self._admitting = False
        for member in self.members:
            if member.state != "missing":
                continue
            if member.rank in self._turned_away:
                member.host, reason = self._turned_away[member.rank]
                member.state, member.refused, member.detail = "died", True, f"it was turned away because {reason}"
            else:
                member.detail = f"it had not come to {self._where}, after {seconds:g} s"
                member.detail += f"; {self._stranger}" if self._stranger else ""

    def tell(self, orders: Mapping[int, Tagged]) -> None:
        for node, order in orders.items():
            if self.members[node].state == "arrived":
                self._links[node].send(order)

    def ask(self, orders: Mapping[int, Tagged], wanted: type[Wanted], seconds: float) -> dict[int, Wanted]:
        self.tell(orders)
        return self.collect(list(orders), wanted, seconds)

    def collect(self, nodes: Sequence[int], wanted: type[Wanted], seconds: float) -> dict[int, Wanted]:
        """Each node's answer. One that gives none in time is dropped."""
        deadline = Deadline(seconds)
        answers = {}
        for node in nodes:
            if answer := self._await_answer(node, wanted, deadline):
                answers[node] = answer
            else:
                self.drop(node, f"it stayed connected, but gave no answer in {seconds:.0f} s")
        return answers

    def next_from(self, node: int, wanted: type[Wanted], seconds: float = 0.0) -> Wanted | None:
        """Messages of other kinds are left over from earlier work, and are skipped."""
        end = time.monotonic() + seconds
        while self.members[node].state == "arrived":
            try:
                message = self._links[node].receive(end - time.monotonic())
            except LinkLost as lost:
                self.drop(node, str(lost))
                break
            if message is None or isinstance(message, wanted):
                return message
            if isinstance(message, Refusal):
                self.drop(node, message.reason[:MOST_REASON], refused=True)
        return None

    def drop(self, node: int, detail: str, refused: bool = False) -> None:
        member = self.members[node]
        if member.state == "arrived":
            member.state, member.detail, member.refused = "died", detail, refused

    def release_own(self) -> None:
        self._links[0].send(Goodbye())

    def close(self, goodbye: bool) -> None:
        """Without a goodbye, each of the other nodes prints its own results."""
        self._door.close()
        with self._arrivals:
            self._admitting = False
        for link in self._links.values():
            if goodbye:
                link.send(Goodbye())
            link.finish()
        deadline = time.monotonic() + FLUSH_SECONDS
        for link in [self.own_link, *self._links.values()]:
            link.close(deadline - time.monotonic())

    def _await_answer(self, node: int, wanted: type[Wanted], deadline: Deadline) -> Wanted | None:
        for wait in deadline.waits():
            answer = self.next_from(node, wanted, wait)
            if answer or self.members[node].state != "arrived":
                return answer
        return None

    def _admit(self, connection: socket.socket) -> None:
        challenge = new_challenge()
        connection.settimeout(HANDSHAKE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(frame(Greeting(challenge)))
        try:
            hello = read_handshake(connection, Hello, HANDSHAKE_SECONDS)
        except LinkLost:
            return
        theirs = sockets.plain_address(connection.getpeername()[0])
        if not self.own.is_of_this_run(hello, challenge):
            self._stranger = f"{theirs} was turned away because its launcher gave it another run id"
            return
        with self._arrivals:
            objection = self.own.objection(hello, challenge)
            if hello.rank in self._links:
                objection = objection or f"its rank, {hello.rank}, was taken"
                self._stranger = f"{hello.host} was turned away because {objection}"
            elif objection and 0 <= hello.rank < self.own.count:
                self._turned_away[hello.rank] = hello.host, objection
            answer = frame(Admission(self.own.proof(hello.challenge, "admission", objection), objection))
            if objection or not self._admitting:
                # One that only came late leaves quietly, or its launcher might end the others.
                connection.sendall(answer if objection else answer + frame(Goodbye()))
                return
            with contextlib.ExitStack() as unless_seated:
                connection = unless_seated.enter_context(self._door.keep(connection))
                connection.sendall(answer)
                self._seat(hello, connection)
                unless_seated.pop_all()
            ours = self.own_link.own_address = self.own_link.own_address or self._links[hello.rank].own_address
            self.members[0].address, self.members[hello.rank].address = sockets.plain_address(ours), theirs
            self._arrivals.notify_all()

    def _seat(self, node: Identity | Hello, connection: socket.socket) -> None:
        self._links[node.rank] = Link(connection, Reply, self.timeout)
        member = self.members[node.rank]
        member.state, member.host, member.caveat = "arrived", node.host, node.caveat
