from ncclcheck.commands.explain import explain_inputs
from ncclcheck.logs.inputs import LogInput


def explained(files, hung=False):
    """The report for a dict of file names and their contents."""
    contents = {name: data if isinstance(data, bytes) else data.encode() for name, data in files.items()}
    return explain_inputs([LogInput.from_bytes(name, data) for name, data in contents.items()], hung=hung)


def raised(last_line, rank=None, top="<module>", prefix=""):
    prefix += "" if rank is None else f"[rank{rank}]: "
    frames = [f'  File "/job/train.py", line 90, in {top}', '  File "/job/train.py", line 41, in score']
    return "".join(f"{prefix}{line}\n" for line in ["Traceback (most recent call last):", *frames, last_line])


def timeout(rank, sequence=77, operation="ALLREDUCE", size=8, group_rank=None):
    return (
        f"[rank{rank}]:[E501 10:00:00.000 ProcessGroupNCCL.cpp:616] [Rank {rank if group_rank is None else group_rank}]"
        f" Watchdog caught collective operation timeout: WorkNCCL(SeqNum={sequence}, OpType={operation}, "
        f"NumelIn={size}, NumelOut={size}, Timeout(ms)=600000) ran for 600020 milliseconds before timing out.\n"
    )


def exited(code, local_rank=1, pid=72):
    return (
        f"E0501 10:20:00.000000 70 api.py:869] failed (exitcode: {code}) local_rank: {local_rank} (pid: {pid}) of x\n"
    )


def errors(findings):
    return [finding.id for finding in findings if finding.severity == "error"]


PEER_CLOSED = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.1]:4242"
DISK_FULL = "OSError: [Errno 28] No space left on device"
CHILD_FAILED = raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError:")
STEPS = "".join(f"{{'loss': 0.{step}, 'epoch': 0.1}}\n" for step in range(12))
