#!/usr/bin/env python3
"""Take the trainer's rank in the weight-sync group of a running server. It sends no weights.

It makes no HTTP call. Once it reports the stage "ready", ask the server to set up the group:

    CUDA_VISIBLE_DEVICES=7 python join_server.py 127.0.0.1 51216 --rank 6 --size 7 &
    curl 127.0.0.1:8000/init_communicator -d '{"host": "127.0.0.1", "port": 51216, "world_size": 7}'

Rank 0 hosts the store, which needs torch; any other rank needs only libnccl. Progress is written as JSON lines.
A join that fails can block the server's workers until it is restarted.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import socket
import threading
import time
from datetime import timedelta

from runtime import launcher, pickled_id
from runtime.backend_libnccl import LibncclBackend
from runtime.events import Events
from runtime.group import resolve_names_from_files_only
from runtime.tcp_store import POLL_SECONDS, TcpStoreClient


class IdExchange:
    """Passes the NCCL id through the store in vLLM's form, for a communicator that expects it in hex."""

    def __init__(self, client: TcpStoreClient, events: Events) -> None:
        self.client = client
        self.events = events

    def set(self, key: str, value: str) -> None:
        self.client.set(pickled_id.KEY, pickled_id.dump(bytes.fromhex(value)))

    def get(self, key: str) -> bytes:
        unique_id = pickled_id.load(self.client.get(pickled_id.KEY))
        self.events.emit("enter", stage="communicator")
        return unique_id.hex().encode()

    def add(self, key: str, amount: int) -> int:
        return self.client.members(amount)


class TrainerRank:
    def __init__(self, arguments: argparse.Namespace, events: Events) -> None:
        self.arguments = arguments
        self.events = events

    def run(self) -> None:
        """Whatever can fail on this side alone comes before "ready", while the server is still untouched."""
        arguments = self.arguments
        if arguments.rank == 0:
            self._host_store()
        if not arguments.store_only:
            backend = LibncclBackend(arguments.library)
            backend.use_device(0)
            buffer = backend.allocate(4, "float32")
            backend.clear(buffer)
            backend.synchronize()
            # This makes NCCL choose its network interface now.
            backend.nccl.unique_id()
            self.events.emit("version", nccl=backend.nccl.version())
        self.events.emit("enter", stage="ready")
        self._await_word()

        self.events.emit("enter", stage="store")
        client = self._meet()
        if not arguments.store_only:
            exchange = IdExchange(client, self.events)
            communicator = backend.communicator(exchange, arguments.rank, arguments.size, "stateless")
            self.events.emit("enter", stage="warm-up")
            communicator.all_reduce(buffer)
            backend.synchronize()
        self.events.emit("enter", stage="formed")

        self._await_word()
        if not arguments.store_only:
            communicator.close()
        # The workers may use the store until they have closed their side.
        self._await_word()

    def _host_store(self) -> None:
        from torch.distributed import TCPStore

        host = self.arguments.host = socket.gethostbyname(self.arguments.host)
        resolve_names_from_files_only()
        port, listen_fd = self.arguments.port, self.arguments.listen_fd
        if listen_fd is None:
            listen_fd = socket.create_server((host, port)).detach()
        self.store = TCPStore(
            host,
            port,
            is_master=True,
            timeout=timedelta(days=1),
            wait_for_workers=False,
            use_libuv=False,
            master_listen_fd=listen_fd,
        )

    def _meet(self) -> TcpStoreClient:
        client = TcpStoreClient(self.arguments.host, self.arguments.port)
        client.members(joining=1)
        threading.Thread(target=self._report_arrivals, daemon=True).start()
        while (members := client.members()) < self.arguments.size:
            time.sleep(POLL_SECONDS)
        self.events.emit("arrived", workers=members - 1)
        return client

    def _report_arrivals(self) -> None:
        """It goes on counting inside NCCL, since a server may have more workers than it said."""
        reported = 1
        with contextlib.suppress(OSError):
            client = TcpStoreClient(self.arguments.host, self.arguments.port)
            while True:
                if (members := client.members()) != reported:
                    self.events.emit("arrived", workers=members - 1)
                    reported = members
                time.sleep(POLL_SECONDS)

    def _await_word(self) -> None:
        if self.arguments.gate_fd is not None:
            os.read(self.arguments.gate_fd, 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("host", help="the store's address")
    parser.add_argument("port", type=int, help="the store's port")
    parser.add_argument("--rank", type=int, required=True)
    parser.add_argument("--size", type=int, required=True, help="the server's workers, plus one")
    parser.add_argument("--library", default="libnccl.so.2", help="the libnccl to load")
    parser.add_argument("--store-only", action="store_true", help="for a group that makes no NCCL call as it forms")
    parser.add_argument("--listen-fd", type=int, metavar="FD", help="a bound socket for the store")
    parser.add_argument("--gate-fd", type=int, metavar="FD", help="read a byte here before joining, leaving and ending")
    parser.add_argument("--events-fd", type=int, default=2, metavar="FD", help="where progress goes (default: stderr)")
    parser.add_argument("--deadline", type=int, default=300, metavar="SECONDS", help="give up after this long")
    arguments = parser.parse_args()

    launcher.prepare_process()
    signal.alarm(arguments.deadline)
    events = Events(arguments.events_fd, "trainer")
    return 0 if events.attempt(TrainerRank(arguments, events).run) else 1


if __name__ == "__main__":
    launcher.exit_now(main())
