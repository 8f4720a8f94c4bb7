#!/usr/bin/env python3
"""All-reduce and broadcast with one process per GPU, verified and timed.

    python collectives.py --ranks 8 --backend libnccl --deadline 60
    python collectives.py --ranks 2 --backend gloo

Progress is written as JSON lines. A `measured` line gives one rank's best seconds for a call of `size` bytes. The
exit status is 0 if every rank got every result right. ncclcheck passes a spec instead of the flags.
"""

from __future__ import annotations

import argparse
import json
import os
from array import array
from typing import Any

from runtime import launcher, sides
from runtime.backend import Buffer
from runtime.group import LOOPBACK, Group
from runtime.steps import Rehearsal
from runtime.transfer import WrongContents

GROUP = "collectives"
OPERATIONS = ("all-reduce", "broadcast")
SMALL_BYTES = 1 << 20
FEWEST_BYTES_ON_GPUS = 16 << 20
"""The time of a smaller message is mostly latency, so even the slowest link gets this much."""
MOST_VERIFIED_BYTES = 64 << 20
MOST_BYTES = 256 << 20
QUICK_SECONDS = 0.004
"""A larger buffer is tried only while a call takes less than this."""
REPEATS = 4
TIMINGS = 3
PERIOD = 251
CHUNK_PERIODS = 1024
"""About 1 MiB, which is all that the host holds of a buffer at a time."""
BLOCKING_WAIT = ("TORCH_NCCL_BLOCKING_WAIT", "NCCL_BLOCKING_WAIT")
"""With either, torch sleeps for up to 10 ms after each call, and the GPU's clock would count that."""


def multiples(factor: int) -> bytes:
    """A chunk of small whole numbers, whose sums are exact in float32 in any order."""
    return array("f", (factor * (index + 1) for index in range(PERIOD))).tobytes() * CHUNK_PERIODS


class Collectives(Rehearsal):
    def run(self, process: dict[str, Any]) -> None:
        rank = process["rank"]
        self.use_device(process.get("device", rank))
        self.join(GROUP, rank, len(self.spec["groups"][GROUP]["members"]), hosts_store=rank == 0)
        group, small = self.groups[GROUP], self.backend.allocate(SMALL_BYTES, "float32")
        for operation in OPERATIONS:
            self._verify(group, operation, small, SMALL_BYTES)
        # NCCL moves large messages by other algorithms and protocols, so those are verified too.
        reached = min(MOST_VERIFIED_BYTES, *(self._measure(group, operation) for operation in OPERATIONS))
        large = self.backend.allocate(reached, "float32")
        for operation in OPERATIONS:
            self._verify(group, operation, large, reached)
        self.close()

    def _verify(self, group: Group, operation: str, buffer: Buffer, size: int) -> None:
        index, own = OPERATIONS.index(operation), multiples(group.rank + 1)
        offsets = range(0, size, len(own))
        self.events.emit("enter", stage="prepare", tensor=index)
        for offset in offsets:
            self.backend.write(buffer, offset, own[: size - offset])
            self.events.still_working()
        self.backend.synchronize()
        # NCCL connects its transports in the first call that needs them.
        with group.call("tensor", tensor=index, setup=True):
            self._enqueue(group, operation, buffer, 1)
            self.backend.synchronize()
        self.events.emit("enter", stage="check", tensor=index)
        expected = multiples(group.size * (group.size + 1) // 2 if operation == "all-reduce" else 1)
        for offset in offsets:
            received = self.backend.read(buffer, offset, min(len(expected), size - offset))
            self.events.still_working()
            if not expected.startswith(received):
                self.events.emit("mismatch", tensor=index, untouched=offset == 0 and own.startswith(received))
                raise WrongContents(f"the {operation} of {size} bytes gave a wrong result")
        self.events.emit("leave")

    def _measure(self, group: Group, operation: str) -> int:
        """Report the speed at the largest size that was tried, and return that size."""
        size = SMALL_BYTES if self.spec["backend"] == "gloo" else FEWEST_BYTES_ON_GPUS
        while True:
            buffer = self.backend.allocate(size, "float32")
            self.backend.clear(buffer)
            self.backend.synchronize()
            seconds = min(self._time(group, operation, buffer, first=timing == 0) for timing in range(TIMINGS))
            self.backend.free(buffer)
            if size >= MOST_BYTES or not self._agree(group, f"{operation}/{size}", seconds < QUICK_SECONDS):
                break
            size *= 4
        self.events.emit("measured", tensor=OPERATIONS.index(operation), size=size, seconds=seconds)
        return size

    def _time(self, group: Group, operation: str, buffer: Buffer, first: bool) -> float:
        with group.call("tensor", tensor=OPERATIONS.index(operation), setup=first):
            # The GPUs leave an all-reduce together, so no rank's clock counts its wait for a late one.
            self._enqueue(group, "all-reduce", buffer, 1)
            return self.backend.seconds_for(lambda: self._enqueue(group, operation, buffer, REPEATS)) / REPEATS

    def _enqueue(self, group: Group, operation: str, buffer: Buffer, repeats: int) -> None:
        for _ in range(repeats):
            if operation == "all-reduce":
                group.communicator.all_reduce(buffer)
            else:
                group.communicator.broadcast(buffer, 0)

    def _agree(self, group: Group, key: str, answer: bool) -> bool:
        """Rank 0's answer, since every rank must use the same size."""
        with group.call("line-up"):
            if group.rank == 0:
                group.store.set(key, json.dumps(answer))
            return bool(json.loads(group.store.get(key)))


def spec_from_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    names = [f"rank {rank}" for rank in range(arguments.ranks)]
    processes = [{"name": name, "rank": rank, "env": {}} for rank, name in enumerate(names)]
    return {
        "backend": arguments.backend,
        "groups": {GROUP: {"api": "stateless", "host": LOOPBACK, "port": arguments.port, "members": names}},
        "sides": {arguments.side: {"steps": [{"do": "load_backend"}], "processes": processes}},
    }


def main() -> int:
    parser = sides.side_parser(__doc__)
    parser.add_argument("spec", nargs="?", help="a JSON file that names the backend, the group and its processes")
    parser.add_argument("--side", default="trainer", help="which of the spec's sides to run")
    parser.add_argument("--ranks", type=int, default=2, metavar="N", help="one on each of the first N GPUs")
    parser.add_argument("--backend", choices=("torch", "pynccl", "libnccl", "gloo"), default="torch")
    parser.add_argument("--port", type=int, default=29617, help="of the store, on loopback")
    arguments = parser.parse_args()
    for name in BLOCKING_WAIT:
        os.environ.pop(name, None)
    if arguments.spec is None:
        return sides.run_side(spec_from_flags(arguments), arguments, Collectives)
    with open(arguments.spec) as file:
        return sides.run_side(json.load(file), arguments, Collectives)


if __name__ == "__main__":
    launcher.exit_now(main())
