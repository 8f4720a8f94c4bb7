"""Which rank the others wait for."""

import json

import pytest

from tests.diagnosis.support import STEPS, errors, explained, timeout
from tests.logs.samples import collective, init
from tests.rules.judging import findings_for


def status(rank, enqueued, completed):
    return (
        f"[rank{rank}]:[E501 10:00:01.000 ProcessGroupNCCL.cpp:1743] [PG ID 0 PG GUID 0(default_pg) Rank {rank}] "
        "Received a dump signal due to a collective timeout from rank 0 and we will try our best to dump the debug "
        f"info. Last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}.\n"
    )


@pytest.mark.parametrize(
    ("log", "ranks", "confidence"),
    [
        (timeout(0) + timeout(1) + timeout(3), [2], "possible"),
        (timeout(0) + timeout(1) + status(0, 77, 76) + status(1, 77, 76) + status(2, 76, 76), [2], "likely"),
        (timeout(0) + timeout(1, operation="BROADCAST") + timeout(2), [1], "likely"),
        (timeout(0) + timeout(1) + timeout(2, size=9), [2], "likely"),
        (timeout(0) + timeout(1, operation="BROADCAST"), [], "likely"),
        (timeout(0) + timeout(1) + timeout(2), [], "possible"),
        (timeout(7), [], "possible"),
        (timeout(0, operation="SEND") + timeout(1, operation="RECV"), [], "possible"),
        (timeout(0) + timeout(1) + timeout(3, operation="BROADCAST", group_rank=1), [], "possible"),
    ],
)
def test_the_watchdog_blames_only_whom_the_lines_show(log, ranks, confidence):
    [finding] = findings_for(log)
    assert (finding.id, finding.ranks, finding.confidence) == ("watchdog-timeout", ranks, confidence)


def dump(*calls):
    """Each call is a group's name, its ranks, a sequence number, an operation, and whether it finished."""
    entries = [
        {
            "process_group": [group, "undefined"],
            "pg_id": int(group),
            "collective_seq_id": sequence,
            "profiling_name": f"nccl:{operation}",
            "input_sizes": [[8]],
            "input_dtypes": ["Float"],
            "state": "completed" if finished else "scheduled",
            "retired": finished,
        }
        for group, _, sequence, operation, finished in calls
    ]
    config = {group: {"name": group, "desc": "undefined", "ranks": str(ranks)} for group, ranks, *_ in calls}
    return json.dumps({"version": "2.10", "pg_config": config, "entries": entries})


def from_dumps(*dumps):
    return explained({f"trace_{rank}": text for rank, text in enumerate(dumps) if text}).findings


def test_a_rank_that_is_late_because_it_waits_elsewhere_is_not_blamed():
    waits_for_1 = dump(("1", [0, 1], 5, "all_reduce", False))
    waits_for_2 = dump(("1", [0, 1], 4, "all_reduce", True), ("2", [1, 2], 9, "all_reduce", False))
    stuck = dump(("2", [1, 2], 8, "all_reduce", True))
    [finding] = from_dumps(waits_for_1, waits_for_2, stuck)
    assert (finding.id, finding.ranks) == ("flight-recorder", [2])


def test_dumps_show_another_call_a_missing_rank_or_nothing():
    def at(operation, finished=False):
        return dump(("0", [0, 1, 2], 5, operation, finished))

    assert from_dumps(at("all_reduce"), at("broadcast"), at("all_reduce"))[0].ranks == [1]
    assert from_dumps(at("all_reduce"), None, at("all_reduce"))[0].ranks == [1]
    assert from_dumps(*[at("all_reduce")] * 3)[0].ranks == []
    assert from_dumps(*[at("all_reduce", finished=True)] * 3) == []


def test_ncclras_counts_are_an_error_only_in_a_hang():
    log = (
        "#0-0 (27a079b828ff1a75) MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"
        "  6 ranks have launched up to operation 912\n  2 ranks have launched up to operation 911\n"
        "  Rank 2 -- GPU 2 managed by process 73 on node 192.0.2.1\n"
        "  Rank 5 -- GPU 5 managed by process 76 on node 192.0.2.1\n"
    )
    assert errors(findings_for(log)) == []
    [finding] = findings_for(log, hung=True)
    assert (finding.id, finding.severity, finding.ranks) == ("ras-rank-behind", "error", [2, 5])


def test_collective_lines_are_compared_only_in_a_hang():
    lines = [init(70 + rank, rank, 3, step) for step in ("START", "COMPLETE") for rank in range(3)]
    lines += [collective(70 + rank) for _ in range(9) for rank in range(3)] + [collective(70), collective(72)]
    log = "".join(line.rstrip("\n") + "\n" for line in lines)
    assert errors(findings_for(log)) == []
    [finding] = findings_for(log, hung=True)
    assert (finding.id, finding.ranks) == ("rank-behind", [1])


def test_a_hang_says_where_each_side_stopped():
    server = 'INFO:     127.0.0.1:4000 - "POST /init_communicator/ HTTP/1.1" 200 OK\n'
    assert errors(findings_for(server=server, trainer=STEPS)) == []
    [finding] = findings_for(server=server, trainer=STEPS, hung=True)
    assert "weight sync" in finding.title
    assert {(each.source, each.line) for each in finding.evidence} == {("server.log", 1), ("trainer.log", 12)}


def test_stopping_a_hung_run_is_not_its_cause():
    log = STEPS + "W0501 10:00:00.000000 70 api.py:719] Received 15 death signal, shutting down workers\n"
    assert errors(findings_for(log)) == ["terminated"]
    assert errors(findings_for(log, hung=True)) == ["silent-hang"]
