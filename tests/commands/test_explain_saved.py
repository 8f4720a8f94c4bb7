"""A saved report gives the same answer when it is judged again, however much of the run it left out."""

import msgspec
import pytest

from ncclcheck.reporting.saved import trimming
from tests.diagnosis.support import DISK_FULL, PEER_CLOSED, errors, explained, raised, timeout
from tests.diagnosis.test_waiting import dump
from tests.logs.samples import collective, init, prefixed

RANKS = 48
ODD = 41
OTHERS = [rank for rank in range(RANKS) if rank != ODD]


@pytest.fixture
def little_room(monkeypatch):
    for name in ("EVENTS_PER_KIND", "PROCESSES", "MEMBERS"):
        monkeypatch.setattr(trimming, name, 4)


def answer(report):
    return [(finding.id, finding.confidence, finding.ranks) for finding in report.findings[:1]]


def judged_again(report):
    return explained({"saved.json": msgspec.json.encode(report)})


def one_behind():
    text = "".join(init(70 + rank, rank, RANKS, step) for step in ("START", "COMPLETE") for rank in range(RANKS))
    text += "".join(collective(70 + rank) for rank in [*range(RANKS), *OTHERS])
    return {"run.log": text + "".join(map(timeout, OTHERS))}


def at_call(number, finished=False):
    return dump(("0", list(range(RANKS)), number, "all_reduce", finished))


RUNS = {
    "absent from a timeout": ({"run.log": "".join(map(timeout, OTHERS))}, [ODD]),
    "in another call": (
        {"run.log": "".join(timeout(rank, size=8 + (rank == ODD)) for rank in range(RANKS))},
        [ODD],
    ),
    "behind in its collectives": (one_behind(), [ODD]),
    "behind in its dump": ({f"trace_{rank}": at_call(5) for rank in OTHERS} | {"trace_41": at_call(4, True)}, [ODD]),
    "without a dump": ({f"trace_{rank}": at_call(5) for rank in OTHERS}, [ODD]),
    "one crashed": (
        {f"{rank}.log": raised(DISK_FULL if rank == ODD else PEER_CLOSED, rank) for rank in range(RANKS)},
        [ODD],
    ),
    "most crashed": ({"run.log": "".join(raised(DISK_FULL, rank) for rank in OTHERS)}, OTHERS),
}


@pytest.mark.usefixtures("little_room")
@pytest.mark.parametrize("name", RUNS)
def test_the_ranks_at_fault_survive_trimming(name):
    files, ranks = RUNS[name]
    noise = "".join(f"node-a:1:1 [0] a.cc:5 NCCL WARN Retry {number}\n" for number in range(9)) + collective(1) * 9
    first = explained(files | {"noise.log": noise.replace("node-a", "node-z")})
    assert first.findings[0].ranks == ranks
    assert first.facts.logs.omitted["warnings"] == 5
    assert answer(judged_again(first)) == answer(first)


def test_a_run_whose_answer_needs_few_lines_has_a_small_report():
    log = "".join(raised(DISK_FULL if rank == 500 else PEER_CLOSED, rank) for rank in range(600))
    first = explained({"run.log": log})
    assert len(msgspec.json.encode(first)) < 250_000
    assert answer(judged_again(first)) == answer(first) == [("disk-full", "likely", [500])]


@pytest.mark.usefixtures("little_room")
def test_harmless_exceptions_stay_harmless_past_the_sample():
    prefix = "WARNING 05-01 10:00:00 [a.py:1] "
    log = "".join(raised(f"OSError: retry {number}", prefix=prefix) for number in range(9))
    first = explained({"run.log": log + raised(DISK_FULL, prefix=prefix)})
    assert errors(first.findings) == errors(judged_again(first).findings) == []


@pytest.mark.parametrize("prefix", ["", "WARNING 05-01 10:00:00 [a.py:1] "])
@pytest.mark.parametrize(
    "ending",
    [
        "RuntimeError: NCCL error\nLast error:\nDuplicate GPU detected : rank 0 and rank 1 both on CUDA device 7000",
        "RuntimeError: NCCL WARN Error while creating shared memory segment /dev/shm/nccl-abc (size 9637888)",
    ],
)
def test_a_warning_inside_an_exception_stays_inside_it(prefix, ending):
    first = explained({"run.log": prefixed(prefix, raised(ending))})
    assert errors(judged_again(first).findings) == errors(first.findings)


def test_a_report_named_logs_does_not_hide_the_logs():
    saved = msgspec.json.encode(explained({"run.log": timeout(0)}))
    assert errors(explained({"logs": saved, "a.log": raised(DISK_FULL)}).findings) == ["disk-full", "watchdog-timeout"]
