"""Signals from outside: to a rank, and to ncclcheck itself."""

import contextlib
import json
import signal
import subprocess

import psutil
import pytest

from tests.running import command, environment, eventually, problems


@contextlib.contextmanager
def long_rehearsal(model, node):
    """Yields the running command and all its descendants, once its three ranks are moving tensors."""
    arguments = ["repro", "--framework", "vf-vllm", "--dp", 2, "--steps", 10**6, "--timeout", 2, "--model", model]
    with subprocess.Popen(
        command(*arguments, *([] if node else ["--backend", "gloo"]), "--json", node=node),
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as running:
        try:
            yield running, eventually(lambda: _family_at_work(psutil.Process(running.pid)))
        finally:
            running.kill()


def _family_at_work(parent):
    with contextlib.suppress(psutil.Error):
        family = parent.children(recursive=True)
        ranks = [process for process in family if process.ppid() != parent.pid]
        if len(ranks) == 3 and all(rank.io_counters().write_count > 500 for rank in ranks):
            return family
    return None


def _gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("number", "rule"), [(signal.SIGSTOP, "rank-frozen"), (signal.SIGKILL, "rank-died")])
def test_a_signalled_rank_is_named(number, rule, tiny_model):
    with long_rehearsal(tiny_model, node=None) as (running, family):
        victim = [process for process in family if process.ppid() != running.pid][1]
        victim.send_signal(number)
        result = json.loads(running.communicate()[0])
    rank = next(rank for rank in result["facts"]["sync"]["ranks"] if rank["pid"] == victim.pid)
    assert problems(result) == [rule]
    assert result["findings"][0]["ranks"] == [rank["rank"]]
    assert rank["stack"] if number == signal.SIGSTOP else rank["signal"] == "SIGKILL"
    assert all(map(_gone, family))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_ncclcheck(number, tiny_model):
    with long_rehearsal(tiny_model, node="a100x8") as (running, family):
        family[-1].suspend()
        running.send_signal(number)
        _, errors = running.communicate()
    assert running.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert "Traceback" not in errors
    eventually(lambda: all(map(_gone, family)), seconds=10)
