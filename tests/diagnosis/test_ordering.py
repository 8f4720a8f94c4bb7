"""The cause comes before its echoes, and takes them in."""

import itertools

import pytest

from tests.diagnosis.support import CHILD_FAILED, DISK_FULL, PEER_CLOSED, STEPS, errors, exited, raised, timeout
from tests.rules.judging import findings_for

UNKNOWN = "KeyError: 'answer'"
NO_MODULE = "ModuleNotFoundError: No module named 'math_verify'"
BARE_NCCL = "RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)"


@pytest.mark.parametrize(("last_line", "id"), [(UNKNOWN, "first-exception"), (DISK_FULL, "disk-full")])
@pytest.mark.parametrize("echo", [raised(PEER_CLOSED, 0), raised(BARE_NCCL, 0), timeout(0)])
def test_the_cause_is_the_one_finding_in_any_order_of_lines_or_files(last_line, id, echo):
    for parts in itertools.permutations([raised(last_line, 2), echo, exited(1, 2) + CHILD_FAILED]):
        for findings in (findings_for("".join(parts)), findings_for(*parts)):
            assert errors(findings) == [id]
            assert findings[0].ranks == [2]
            assert findings[0].echoes


def test_an_unknown_exception_is_given_with_its_rank_and_type():
    [finding] = findings_for(raised(UNKNOWN, 2))
    assert (finding.title, finding.confidence) == ("Rank 2 raised KeyError in score", "unknown")


def test_an_unknown_exception_that_came_first_is_not_folded_under_a_later_named_one():
    assert errors(findings_for(raised(UNKNOWN, 2) + raised(DISK_FULL, 0))) == ["first-exception", "disk-full"]


def test_an_unknown_exception_that_came_later_is_folded():
    assert errors(findings_for(raised(DISK_FULL, 0) + raised(UNKNOWN, 2))) == ["disk-full"]


def test_two_named_causes_go_by_their_lines():
    assert errors(findings_for(raised(DISK_FULL, 0) + raised(NO_MODULE, 1))) == ["disk-full", "missing-module"]
    assert errors(findings_for(raised(NO_MODULE, 1) + raised(DISK_FULL, 0))) == ["missing-module", "disk-full"]


@pytest.mark.parametrize(
    ("first", "second", "id"), [(DISK_FULL, NO_MODULE, "disk-full"), (NO_MODULE, DISK_FULL, "missing-module")]
)
def test_clocks_order_causes_across_files_and_past_midnight(first, second, id):
    early = raised(first, prefix="ERROR 05-01 23:59:50 [core.py:9] ")
    late = raised(second, prefix="ERROR 05-02 00:00:20 [core.py:9] ")
    assert findings_for(early, late)[0].id == findings_for(late, early)[0].id == id


def test_an_echo_raised_from_the_real_error_does_not_hide_it():
    chain = "\nThe above exception was the direct cause of the following exception:\n\n"
    [finding] = findings_for(raised(UNKNOWN) + chain + raised("vllm.v1.engine.exceptions.EngineDeadError: stopped"))
    assert "KeyError" in finding.title


def test_the_servers_error_goes_before_the_trainers_store_timeout():
    trainer = raised(
        "torch.distributed.DistNetworkError: The client socket has timed out after 300000ms while "
        "trying to connect to (127.0.0.1, 51216)."
    )
    server = raised(UNKNOWN, top="run", prefix="(Worker_TP0 pid=40) ERROR 05-01 10:00:00 [executor.py:9] ")
    [finding] = findings_for(trainer=trainer, server=server)
    assert (finding.id, finding.fixes[0].where) == ("first-exception", "server")


@pytest.mark.parametrize(
    ("log", "id"),
    [
        (raised(PEER_CLOSED, 0) + exited(-9), "killed"),
        (raised(PEER_CLOSED, 0) + exited(-11), "native-crash"),
        (timeout(0) + exited(-6) + CHILD_FAILED, "watchdog-timeout"),
        (timeout(0) + exited(-9), "watchdog-timeout"),
        (raised(UNKNOWN, 1) + exited(-11), "first-exception"),
        (exited(1) + exited(-9, 2, 73) + CHILD_FAILED, "process-exited"),
        (exited(-9) + "slurmstepd: error: Detected 1 oom_kill event in StepId=8.0\n", "host-out-of-memory"),
    ],
)
def test_a_signal_is_the_cause_only_if_nothing_came_before_it(log, id):
    assert errors(findings_for(log)) == [id]


@pytest.mark.parametrize(
    "log",
    [
        raised(UNKNOWN, top="reward") + STEPS,
        raised(NO_MODULE) + STEPS,
        "Exception ignored in: <function Pool.__del__>\n" + raised("OSError: [Errno 9] Bad file", top="__del__"),
        "completion: the program prints\nZeroDivisionError: division by zero\n" + "and so on\n" * 20,
        "completion:\n" + NO_MODULE + "\n" + "and so on\n" * 20,
        raised("TimeoutError: slow answer", top="reward") + "sample text\n" * 400,
        raised("KeyboardInterrupt"),
        "{'train_runtime': 9.0}\nERROR 05-01 10:00:00 [client.py:5] Engine core proc EngineCore_0 died unexpectedly\n",
    ],
)
def test_what_a_healthy_run_prints_is_no_error(log):
    assert errors(findings_for(log)) == []


def test_under_ray_a_setting_comes_with_its_runtime_env():
    line = "RuntimeError: Cannot re-initialize CUDA in forked subprocess."
    assert "spawn" in findings_for(raised(line, prefix="(WorkerDict pid=40) "))[0].fixes[0].runtime_env
    assert findings_for(raised(line))[0].fixes[0].runtime_env is None


@pytest.mark.parametrize(
    "survived",
    [raised("TimeoutError: slow answer", top="reward"), "node-a:7:7 [0] init.cc:9 NCCL WARN Something unheard of\n"],
)
def test_what_the_run_got_over_does_not_hide_its_later_failure(survived):
    log = survived + "sample text\n" * 900 + timeout(0) + exited(-6)
    assert errors(findings_for(log)) == ["watchdog-timeout"]


def test_warnings_from_the_abort_do_not_hide_the_timeout():
    abort = "node-a:7:9 [0] proxy.cc:1521 NCCL WARN [Service thread] Accept failed Resource temporarily unavailable\n"
    assert errors(findings_for(timeout(0) + abort + exited(-6))) == ["watchdog-timeout"]


def test_a_server_that_kills_itself_after_an_exception_is_not_out_of_memory():
    assert errors(findings_for(raised(UNKNOWN, top="run_scheduler_process") + "Killed\n")) == ["first-exception"]
