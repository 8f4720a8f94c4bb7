"""Endings of a join that are judged from facts written by hand, since the stand-ins seldom reach them."""

import pytest

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.model.facts import Facts
from ncclcheck.model.server import Join, Reply, Server


def reply(status=200, text="", problem=None):
    return Reply(method="POST", path="/route", status=status, text=text, problem=problem)


WAITING = reply(None, problem="silent")
FAILED = {"stage": "store", "arrived": 0, "close": None}
IN_NCCL = {"stage": "communicator", "init": WAITING, "close": None}
SGLANG = "Failed to initialize custom process group: "


def judged(changes, **server):
    passed = {"stage": "formed", "arrived": 2, "warms_up": True, "nccl_version": "2.26.2"}
    passed |= dict.fromkeys(["engine_before", "init", "close", "engine_after"], reply())
    join = Join(gpu=7, rank=0, size=3, hosts_store=True, host="node", port=51216, **passed | changes)
    place = {"url": "http://node:8000", "host": "node", "port": 8000, "timeout": 20}
    return judge(Facts(server=Server(**place, replies=[reply()], kind="vllm", workers=2, join=join, **server)))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"arrived": 4}, ["world-size-mismatch"]),
        ({"init": WAITING}, ["server-join-failed"]),
        ({"close": reply(500)}, ["sync-group-not-closed"]),
        ({"engine_after": reply(None, problem="refused")}, ["server-engine-blocked"]),
        (FAILED | {"init": WAITING}, ["sync-group-timeout"]),
        (FAILED | {"init": reply(422)}, ["server-version-skew"]),
        (FAILED | {"init": reply(500, "Weight transfer not configured.")}, ["weight-transfer-off"]),
        (FAILED | {"init": reply(400, SGLANG + "timed out")}, ["sglang-group-failed"]),
        (FAILED | {"init": reply(400, SGLANG + "the name has already been created")}, ["sync-group-left-open"]),
        (FAILED | {"stage": "start", "init": None, "engine_before": reply(401)}, ["server-unauthorized"]),
        (FAILED | {"stage": "start", "init": None, "error": "it was killed by signal 11"}, ["server-join-failed"]),
        (IN_NCCL | {"engine_after": WAITING}, ["server-join-failed", "server-engine-blocked"]),
    ],
)
def test_each_ending_has_one_finding(changes, expected):
    assert [finding.id for finding in judged(changes)] == expected


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ({"settings": {"NCCL_CUMEM_ENABLE": "0"}}, ("cumem-mismatch", "likely")),
        ({"versions": {"vllm": "0.10.1.1"}}, ("cumem-mismatch", "possible")),
        ({"settings": {"NCCL_CUMEM_ENABLE": "1"}}, ("server-join-failed", "unknown")),
        ({"versions": {"nccl": "2.27.7"}}, ("nccl-version-mismatch", "likely")),
    ],
)
def test_a_hang_in_nccl_is_blamed_only_as_far_as_the_server_tells(server, expected):
    assert [(finding.id, finding.confidence) for finding in judged(IN_NCCL, **server)] == [expected]
    assert judged({}, **server) == []
