"""Real Gloo jobs that end while they are looked at."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.job.verdict import inspection
from ncclcheck.model.facts import Facts
from ncclcheck.model.job import Job, JobProcess
from tests.job.support import only, started
from tests.running import eventually, report
from tests.sim.nodes import on_node

JOBS = ("killed", "killed-reaped", "killed-watched", "killed-earlier", "halved", "halved-watched", "finishing")
ANNOUNCING = """
import runpy, sys
from ncclcheck.job import read
watching = read.watching
read.watching = lambda entries: print("looking", file=sys.stderr, flush=True) or watching(entries)
runpy.run_module("ncclcheck", run_name="__main__")
"""


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    script = [sys.executable, Path(__file__).with_name("gloo_jobs.py"), folder]
    with started(*script, *(f"{name}:2" for name in JOBS), env={"GLOO_SOCKET_IFNAME": "lo"}):
        eventually(lambda: len(list(folder.glob("*.[0-9]"))) == 2 * len(JOBS), 120)
        yield folder


def launcher(jobs, name):
    return psutil.Process(int((jobs / f"{name}.pid").read_text()))


def looked_at(process, meanwhile, *flags):
    python = on_node("a100x8", sys.executable) if flags else [sys.executable]
    words = [*python, "-c", ANNOUNCING, "inspect", process.pid, "--json", "--duration", 3, *flags]
    with started(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as look:
        assert look.stderr.readline() == b"looking\n"
        meanwhile()
        return json.loads(look.communicate(timeout=60)[0])


@pytest.mark.parametrize(("name", "flags"), [("killed", ()), ("killed-reaped", ()), ("killed-watched", ("--watch",))])
def test_every_rank_is_killed(jobs, name, flags):
    ranks = launcher(jobs, name).children()
    result = looked_at(launcher(jobs, name), lambda: [rank.kill() for rank in ranks], *flags)
    finding = only(result, "rank-died")
    assert (result["status"], finding["title"]) == ("error", "The job died while it was watched")
    assert result["verdict"].startswith("The job died.")
    assert {f"pid {rank.pid}" for rank in ranks} <= {each["source"] for each in finding["evidence"]}


@pytest.mark.parametrize(("name", "flags"), [("halved", ()), ("halved-watched", ("--watch",))])
def test_one_rank_is_killed_and_the_other_goes_on(jobs, name, flags):
    victim = launcher(jobs, name).children()[1]
    result = looked_at(launcher(jobs, name), victim.kill, *flags)
    evidence = only(result, "rank-died")["evidence"][0]
    assert (result["status"], evidence["source"]) == ("error", f"pid {victim.pid}")
    assert "SIGKILL" in evidence["text"]
    assert not result["verdict"].startswith("The job")


def test_a_job_that_had_died_before_the_look(jobs):
    ranks = launcher(jobs, "killed-earlier").children()
    for rank in ranks:
        rank.kill()
    eventually(lambda: all(rank.status() == "zombie" for rank in ranks))
    result = report("inspect", launcher(jobs, "killed-earlier").pid, "--duration", 0.1, status="error")
    assert "before the look" in only(result, "rank-died")["evidence"][0]["text"]


def test_a_job_that_finishes_did_not_die(jobs):
    result = looked_at(launcher(jobs, "finishing"), (jobs / "finish").touch)
    assert (result["status"], result["findings"]) == ("ok", [])
    assert result["verdict"].startswith("The job exited with status 0")


@pytest.mark.parametrize(
    ("endings", "status"),
    [
        ((None, None, None), "incomplete"),
        ((None, None, "status 0"), "ok"),
        ((None, None, "status 1"), "error"),
        (("status 0", "SIGKILL", None), "incomplete"),
        (("SIGTERM", "SIGTERM", "status 0"), "incomplete"),
        (("SIGKILL", "SIGKILL", "status 0"), "error"),
        (("status 0", "status 1", None), "error"),
    ],
)
def test_what_two_ranks_and_then_their_launcher_show(endings, status):
    processes = [
        JobProcess(pid=pid, parent=parent, role=role, command="python", motion="dead", ending=ending, ended_after=pid)
        for pid, parent, role, ending in zip((1, 2, 3), (3, 3, 0), ("rank", "rank", "launcher"), endings, strict=True)
    ]
    facts = Facts(job=Job(processes=processes))
    assert inspection("", judge(facts), [], facts).status == status


def test_a_program_that_a_rank_runs_may_fail():
    rank = JobProcess(pid=1, command="python", role="rank", motion="advancing")
    sandbox = JobProcess(pid=2, parent=1, command="python", motion="dead", ending="status 1", ended_after=1)
    assert judge(Facts(job=Job(processes=[rank, sandbox]))) == []
