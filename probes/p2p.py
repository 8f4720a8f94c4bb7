#!/usr/bin/env python3
"""For each ordered pair of GPUs: what the driver claims about P2P, and whether a real copy arrives.

    python p2p.py --deadline 60
    python p2p.py --pairs 0,1 2,3

Where P2P is claimed, peer access is enabled first: without it the driver stages the copy through host memory, which
works over a broken link too. Pairs that share no GPU are verified in parallel. Each is then timed alone, since
they may share a PCIe link. Results are JSON lines. The exit status is 0 if every copy arrived.
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int

from runtime import cases, launcher
from runtime.cuda_driver import Cuda, CudaError
from runtime.events import Events

VERIFIED_BYTES = 4 << 20
MOST_BYTES = 64 << 20
QUICK_SECONDS = 0.0005
"""A larger copy is timed only while one takes less than this."""
REPEATS = 4
TIMINGS = 3

Pair = tuple[int, int]


class Gpu:
    def __init__(self, cuda: Cuda, ordinal: int, pattern: bytes) -> None:
        self.context = cuda.use_device(ordinal)
        self.stream = cuda.new_stream()
        self.outbox = cuda.allocate(VERIFIED_BYTES)
        self.inbox = cuda.allocate(VERIFIED_BYTES)
        self.timed = cuda.allocate(MOST_BYTES)
        cuda.write(self.outbox, pattern)
        cuda.call("cuCtxSynchronize")


class Prober:
    def __init__(self, cuda: Cuda, events: Events, pairs: list[Pair]) -> None:
        self.cuda = cuda
        self.events = events
        self.pattern = cases.random_bytes(VERIFIED_BYTES)
        self.claims = {way: self._claim(*way) for pair in pairs for way in (pair, pair[::-1])}
        self.enabled: set[Pair] = set()
        self.arrived: set[Pair] = set()
        self.call_failed = False
        self.gpus = {}
        for ordinal in sorted({ordinal for pair in pairs for ordinal in pair}):
            events.emit("enter", stage=f"opening GPU {ordinal}")
            self.gpus[ordinal] = Gpu(cuda, ordinal, self.pattern)
        events.emit("leave")

    def _claim(self, source: int, target: int) -> bool:
        answer = c_int()
        self.cuda.call("cuDeviceCanAccessPeer", byref(answer), self.cuda.device(source), self.cuda.device(target))
        self.events.emit("claim", case=f"{source}->{target}", claimed=bool(answer.value))
        return bool(answer.value)

    def run_round(self, pairs: list[Pair]) -> None:
        with ThreadPoolExecutor(len(pairs)) as threads:
            list(threads.map(lambda pair: self._both_ways(pair, self._verify), pairs))
        for pair in pairs:
            if self.arrived.issuperset((pair, pair[::-1])):
                self._both_ways(pair, self._time)
        # A GPU can have only eight peers at a time, unless an NVSwitch joins them.
        while self.enabled and not self.call_failed:
            source, target = self.enabled.pop()
            self._use(source)
            self.cuda.call("cuCtxDisablePeerAccess", self.gpus[target].context)

    def _both_ways(self, pair: Pair, attempt: Callable[[int, int], float | None]) -> None:
        for source, target in (pair, pair[::-1]):
            case = f"{source}->{target}"
            self.events.emit("begin", case=case)
            try:
                self.events.emit("result", case=case, result="ok", gb_per_s=attempt(source, target))
            except cases.WrongBytes as error:
                cases.report_failure(self.events, case, error)
            except CudaError as error:
                cases.report_failure(self.events, case, error)
                self.call_failed = True
                return

    def _verify(self, source: int, target: int) -> None:
        for way in ((source, target), (target, source)):
            if self.claims[way] and way not in self.enabled:
                self._use(way[0])
                self.cuda.call("cuCtxEnablePeerAccess", self.gpus[way[1]].context, 0)
                self.enabled.add(way)
        inbox = self._use(target).inbox
        self.cuda.call("cuMemsetD8_v2", inbox, 0, VERIFIED_BYTES)
        self.cuda.call("cuCtxSynchronize")
        sender = self._use(source)
        ends = (inbox, self.gpus[target].context, sender.outbox, sender.context)
        self.cuda.call("cuMemcpyPeerAsync", *ends, VERIFIED_BYTES, sender.stream)
        self.cuda.call("cuStreamSynchronize", sender.stream)
        # The target reads its own memory, so the check does not cross the link under test.
        self._use(target)
        cases.compare(self.cuda.read(inbox, VERIFIED_BYTES), self.pattern, "the copy")
        self.arrived.add((source, target))

    def _time(self, source: int, target: int) -> float:
        size = VERIFIED_BYTES
        while (seconds := self._best_seconds(source, target, size)) < QUICK_SECONDS and size < MOST_BYTES:
            size *= 4
        return size / seconds / 1e9

    def _best_seconds(self, source: int, target: int, size: int) -> float:
        """For one copy."""
        sender, receiver = self._use(source), self.gpus[target]
        ends = (receiver.timed, receiver.context, sender.timed, sender.context)

        def enqueue(copies: int) -> None:
            for _ in range(copies):
                self.cuda.call("cuMemcpyPeerAsync", *ends, size, sender.stream)

        def seconds() -> float:
            # The clock starts behind a first copy, which wakes an idle link and hides the time to enqueue the rest.
            enqueue(1)
            return self.cuda.seconds_for(lambda: enqueue(REPEATS), sender.stream)

        return min(seconds() for _ in range(TIMINGS)) / REPEATS

    def _use(self, ordinal: int) -> Gpu:
        self.cuda.call("cuCtxSetCurrent", self.gpus[ordinal].context)
        return self.gpus[ordinal]


def rounds(pairs: list[Pair], width: int) -> Iterator[list[Pair]]:
    """The pairs, in groups that use no GPU twice."""
    while pairs:
        chosen: list[Pair] = []
        for pair in pairs:
            if len(chosen) < width and all(set(pair).isdisjoint(other) for other in chosen):
                chosen.append(pair)
        yield chosen
        pairs = [pair for pair in pairs if pair not in chosen]


def probe(arguments: argparse.Namespace, events: Events) -> None:
    events.emit("enter", stage="starting CUDA")
    cuda, count = Cuda(), c_int()
    cuda.call("cuDeviceGetCount", byref(count))
    pairs = arguments.pairs or list(itertools.combinations(range(count.value), 2))
    prober = Prober(cuda, events, pairs)
    for chosen in rounds(pairs, 1 if arguments.one_by_one else count.value):
        prober.run_round(chosen)
        # An error can spoil a context for good, and the next pairs would be blamed for it.
        if prober.call_failed:
            break
    events.emit("done")
    launcher.exit_now(0 if len(prober.arrived) == 2 * len(pairs) else 1)


def pair(text: str) -> Pair:
    first, second = map(int, text.split(","))
    if first == second:
        raise ValueError(text)
    return first, second


def main() -> None:
    parser = cases.case_parser(__doc__)
    parser.add_argument("--pairs", type=pair, nargs="+", metavar="A,B", help="each is tried both ways (default: all)")
    parser.add_argument("--one-by-one", action="store_true", help="never try two pairs at once")
    arguments = parser.parse_args()
    events = cases.start(arguments, "p2p")
    events.attempt(lambda: probe(arguments, events))
    launcher.exit_now(1)


if __name__ == "__main__":
    main()
