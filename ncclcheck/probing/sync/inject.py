"""`--inject`: changes one process's steps in a spec. Nothing else learns of it."""

from ncclcheck.model.errors import UsageError
from ncclcheck.model.layout import Layout, Process
from ncclcheck.model.words import count
from ncclcheck.probing.sync.spec import Spec, processes_of

KINDS = ("absent", "stall", "crash", "skip-tensor", "wrong-dtype", "duplicate-rank", "world-size")


def inject(spec: Spec, layout: Layout, kind: str, rank: int) -> None:
    name = _victim(layout, kind, rank).name
    steps = next(process["steps"] for process in processes_of(spec) if process["name"] == name)
    transfer = next(step for step in steps if step["do"] == "transfer")
    join = next(step for step in steps if step["do"] == "join" and step["group"] == transfer["group"])
    middle = (len(spec["tensors"]) - 1) // 2

    if kind == "absent":
        steps[steps.index(join) :] = [{"do": "idle"}]
    elif kind == "duplicate-rank":
        join["rank"] = rank - 1 if rank else 1
    elif kind == "world-size":
        join["size"] += 1
    elif kind == "wrong-dtype":
        other = "bfloat16" if spec["tensors"][middle]["dtype"] == "float16" else "float16"
        transfer["fault"] = {"kind": "retype", "tensor": middle, "dtype": other}
    else:
        transfer["fault"] = {"kind": kind.removesuffix("-tensor"), "tensor": middle}


def _victim(layout: Layout, kind: str, rank: int) -> Process:
    if kind not in KINDS:
        raise UsageError(f"--inject knows no fault named {kind!r}. Choose from {', '.join(KINDS)}.")
    if layout.world_size is not None:
        candidates = {process.rank: process for process in layout.processes if process.rank is not None}
        where = f"the group has {layout.world_size - 1} + 1 = {layout.world_size} ranks"
    elif kind in ("duplicate-rank", "world-size"):
        raise UsageError(f"--inject {kind} needs an n+1 group, and a colocated run forms none.")
    else:
        receivers = "trainer" if layout.protocol.transfer == "in-process" else "server"
        candidates = {process.index: process for process in layout.processes if process.side == receivers}
        where = f"the transfer happens on {count(len(candidates), 'GPU')}"
    if rank not in candidates:
        raise UsageError(f"--inject names rank {rank}, but {where}, numbered 0 to {len(candidates) - 1}.")
    return candidates[rank]
