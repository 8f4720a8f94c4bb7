"""The GB/s that `repro` reports against a bare Gloo broadcast loop over the same tensors.

python benchmarks/bandwidth.py
"""

import ctypes
import json
import math
import multiprocessing
import os
import socket
import statistics
import subprocess
import time

import torch
import torch.distributed as dist
from timing import NCCLCHECK

from ncclcheck.memory.shapes import shrink
from ncclcheck.memory.weights.load import load_weights
from ncclcheck.probing.sync.rehearsal import CPU_BYTES

ROUNDS = 9
WEIGHTS = shrink(load_weights(None), CPU_BYTES)


def bare_rank(rank: int, size: int, root: int, listener: socket.socket, results: multiprocessing.SimpleQueue) -> None:
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # Keeps torch from asking DNS for loopback's name, and from warning about it.
    ctypes.CDLL(None)["__nss_configure_lookup"](b"hosts", b"files")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    port, fd = listener.getsockname()[1], listener.fileno() if rank == 0 else None
    store = dist.TCPStore("127.0.0.1", port, size, rank == 0, use_libuv=False, master_listen_fd=fd)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
    tensors = [torch.ones(math.prod(each.shape), dtype=getattr(torch, each.dtype)) for each in WEIGHTS.tensors]
    dist.barrier()
    started = time.perf_counter()
    for tensor in tensors:
        dist.broadcast(tensor, root)
    results.put(time.perf_counter() - started)
    dist.barrier()


def bare(size: int, root: int) -> float:
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ranks = [context.Process(target=bare_rank, args=(rank, size, root, listener, results)) for rank in range(size)]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
    if any(rank.exitcode for rank in ranks):
        raise SystemExit("a rank of the bare loop failed")
    return WEIGHTS.nbytes / max(results.get() for _ in ranks) / 1e9


def reported(framework: str, workers: int) -> float:
    command = [*NCCLCHECK, "repro", "--backend", "gloo", "--framework", framework, "--dp", str(workers), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["facts"]["sync"]["gb_per_s"]


if __name__ == "__main__":
    for framework, workers, root in (("vllm", 2, 0), ("vf-vllm", 6, 6)):
        pairs = [(reported(framework, workers), bare(workers + 1, root)) for _ in range(ROUNDS)]
        ours, theirs = (statistics.median(column) for column in zip(*pairs, strict=True))
        print(f"{framework}, {workers + 1} ranks: {ours:.3f} GB/s reported, {theirs:.3f} bare, {ours / theirs:.0%}")
