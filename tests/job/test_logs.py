"""What explain makes of stack dumps and of the allocator's line."""

import contextlib
import io
import itertools
import random
import sys
from types import SimpleNamespace

import pytest

from ncclcheck.rules.memory.growth.watched import MEMORY_LINE
from tests.rules.judging import findings_for

GIB = 1 << 30
C10D = "/env/torch/distributed/distributed_c10d.py"
BARRIER, GATHER, SAVE = (C10D, "barrier"), (C10D, "all_gather"), ("train.py", "save")


def dump(*innermost, address=1, prefix=""):
    lines = [
        "Thread 0x00007f00000000aa (most recent call first):",
        '  File "/usr/lib/python3.11/threading.py", line 331 in wait',
        '  File "/usr/lib/python3.11/threading.py", line 1002 in _bootstrap',
        "",
        f"Current thread {address:#018x} (most recent call first):",
        *(f'  File "{file}", line 9 in {name}' for file, name in (*innermost, ("train.py", "<module>"))),
    ]
    return "".join(f"{prefix}{line}\n" for line in lines)


def told(*texts, **options):
    return [(each.id, each.severity, each.confidence, each.ranks) for each in findings_for(*texts, **options)]


def test_interleaved_ranks():
    dumps = [dump(place, prefix=f"[rank{n}]: ").splitlines(True) for n, place in enumerate([BARRIER, BARRIER, SAVE])]
    log = "".join(itertools.chain(*zip(*dumps, strict=True)))
    assert told(log, hung=True) == [("rank-stalled", "error", "likely", [2])]
    assert told(log) == [("rank-stalled", "warning", "possible", [2])]


def test_ranks_that_share_a_file_without_prefixes():
    assert told(dump(BARRIER, address=1) + dump(SAVE, address=2), hung=True)[0][:3] == (
        "rank-stalled",
        "error",
        "likely",
    )


def test_two_equal_dumps_show_a_hang_and_two_different_ones_progress():
    assert told(dump(BARRIER) * 2, dump(SAVE) * 2)[0][:2] == ("rank-stalled", "error")
    assert told(dump(GATHER) + dump(BARRIER), dump(SAVE) * 2) == []


def test_a_run_that_went_on_after_its_dumps():
    steps = "{'loss': 0.4, 'epoch': 0.1}\n{'loss': 0.3, 'epoch': 0.2}\n"
    assert told(dump(BARRIER) + steps, dump(SAVE)) == []


def test_different_calls():
    (finding,) = findings_for(dump(BARRIER), dump(GATHER), hung=True)
    assert (finding.id, finding.title) == (
        "collective-hang",
        "The ranks wait at different places, in barrier and all_gather",
    )


def test_a_crash_is_no_hang():
    found = told("Fatal Python error: Segmentation fault\n\n" + dump(BARRIER), hung=True)
    assert [each[0] for each in found] == ["native-crash"]


def test_a_data_loader_is_not_the_rank_that_is_elsewhere():
    assert told(dump(BARRIER), dump(("worker.py", "_worker_loop")), hung=True)[0][0] == "collective-hang"


def test_a_rendezvous():
    assert told(dump((C10D, "init_process_group")), dump(SAVE), hung=True)[0][0] == "rank-absent"


@pytest.fixture
def logged(monkeypatch):
    """Runs the offered line itself, with the allocator's figures for each step in GiB."""

    def log(rank, figures):
        monkeypatch.setenv("RANK", str(rank))
        with contextlib.redirect_stdout(io.StringIO()) as output:
            for step, (allocated, reserved) in enumerate(figures):
                cuda = SimpleNamespace(
                    memory_allocated=int(allocated * GIB).__int__, memory_reserved=int(reserved * GIB).__int__
                )
                with monkeypatch.context() as patch:
                    patch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
                    patch.setitem(sys.modules, "time", SimpleNamespace(time=float(step).__float__))
                    exec(MEMORY_LINE, {})
        return output.getvalue()

    return log


def test_a_leak_on_one_rank_and_a_cache_on_another(logged):
    log = logged(0, [(20, 24 + 10 * (step // 4)) for step in range(12)])
    log += logged(3, [(20 + step / 2, 24 + step / 2) for step in range(12)])
    assert sorted((each[0], each[3]) for each in told(log)) == [("memory-cache-grows", [0]), ("memory-leak", [3])]


def test_a_leak_that_begins_after_the_readings_that_are_kept(logged):
    assert told(logged(0, [(20 + max(0, step - 300) / 10, 60) for step in range(400)]))[0][0] == "memory-leak"


@pytest.mark.parametrize("seed", range(10))
def test_the_optimizers_state_and_varying_batches_are_no_leak(logged, seed):
    draw = random.Random(seed)
    assert told(logged(0, [(8, 10), *((24 + draw.random(), 30) for _ in range(20))])) == []
