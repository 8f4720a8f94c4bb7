"""Real Gloo jobs that know nothing of ncclcheck: gloo_jobs.py FOLDER NAME...

Each job is a launcher with forked ranks. All are forked from here, so that torch is imported once. A job's launcher
writes its PID to FOLDER/NAME.pid, and each rank writes FOLDER/NAME.RANK on reaching the part that matters.
"""

import os
import signal
import socket
import sys
import time
import warnings
from pathlib import Path

import torch
import torch.distributed as dist

FOLDER = Path(sys.argv[1])
FOREVER = 600


def read_next_batch():
    time.sleep(FOREVER)


def hung(rank):
    if rank == 1:
        read_next_batch()
    dist.all_reduce(torch.ones(4))


def healthy(rank):
    """Rank 0 is in the collective nearly all the time."""
    tensor = torch.ones(4)
    while True:
        time.sleep(0.05 * rank)
        dist.all_reduce(tensor)


def slow(rank):
    while True:
        time.sleep(8 * (rank == 1))
        dist.barrier()


def computing(rank):
    if rank == 1:
        while not (FOLDER / "compute").exists():
            time.sleep(0.05)
        total = 0
        while (FOLDER / "compute").exists():
            total += sum(range(10_000))
    dist.barrier()


def apart(rank):
    if rank == 0:
        dist.barrier()
    else:
        dist.recv(torch.ones(4), src=0)


def stopped(rank):
    if rank == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
    dist.barrier()


def finishing(rank):
    while not (FOLDER / "finish").exists():
        time.sleep(0.05)


def killed(rank):
    while True:
        dist.barrier()
        time.sleep(0.05)


def halved(rank):
    """The rank that is left needs nothing from the other."""
    while True:
        time.sleep(0.05)


def before_joining(name, rank):
    if rank == 1 and name == "absent":
        read_next_batch()
    if rank == 1 and name == "dead":
        os.kill(os.getpid(), signal.SIGKILL)


def run_rank(name, rank, size, port):
    ready = FOLDER / f"{name}.{rank}"
    if name in ("absent", "dead", "sizes", "squatted"):
        ready.touch()
    before_joining(name, rank)
    size += name == "sizes" and rank + 1
    dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{port}", rank=rank, world_size=size)
    if line := os.environ.get("FIRST_LINE"):
        os.environ["RANK"] = str(rank)
        exec(line)
    dist.barrier()
    ready.touch()
    globals()[name.split("-")[0]](rank)


def fork(work, *arguments):
    if (pid := os.fork()) == 0:
        try:
            work(*arguments)
            os._exit(0)
        finally:
            os._exit(1)
    return pid


def launch(name, size):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ranks = range(size)
    if name == "squatted":
        port, ranks = int(os.environ["TAKEN_PORT"]), [1]
    for rank in ranks:
        fork(run_rank, name, rank, size, port)
    if name.endswith("-reaped"):
        for _ in ranks:
            os.wait()
        os._exit(1)
    time.sleep(FOREVER)


warnings.simplefilter("ignore")
for job in sys.argv[2:]:
    job_name, _, job_size = job.partition(":")
    (FOLDER / f"{job_name}.pid").write_text(str(fork(launch, job_name, int(job_size))))
time.sleep(FOREVER)
