import json
import os
import subprocess

import pytest

from tests.running import command, environment, problems


def in_shell(text, *arguments, node=None, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    words = ["bash", "-c", text, "bash", *command(*arguments, node=node)]
    return subprocess.run(words, env=environment(), text=True, check=False, **streams)


@pytest.mark.parametrize("redirection", ["<&- >&- 2>&-", "2>/dev/full"])
def test_streams_that_are_closed_or_full(redirection, tiny_model, tmp_path):
    path = tmp_path / "report.json"
    done = in_shell(f'exec "$@" {redirection}', "repro", "--model", tiny_model, "-o", path, node="one-gpu")
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(path.read_text())["status"] == "ok"


def test_a_refusal_that_nobody_reads_keeps_its_status():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as unread:
        assert in_shell('exec "$@"', "repro", "--tp", 0, stderr=unread).returncode == 2


def test_a_low_soft_limit_is_reported_and_fails_no_probe(tiny_model):
    arguments = ["doctor", "--only", "p2p,weight-sync", "--model", tiny_model, "--json"]
    result = json.loads(in_shell('ulimit -Sn 20; exec "$@"', *arguments, node="a100x8").stdout)
    assert problems(result) == ["low-open-files"]
    assert result["facts"]["node"]["limits"]["open_files"] == 20
    assert result["facts"]["sync"]["outcome"] == "passed"


@pytest.mark.parametrize(("limit", "workers"), [(9, 2), (64, 31)])
def test_a_low_hard_limit_is_named_and_no_rank_is_blamed(limit, workers):
    done = in_shell(f'ulimit -n {limit}; exec "$@"', "repro", "--backend", "gloo", "--dp", workers)
    assert (done.returncode, done.stdout) == (2, "")
    assert f" {limit}" in done.stderr
    assert "ulimit -n" in done.stderr


def test_a_limit_on_file_size_is_no_broken_driver():
    done = in_shell('ulimit -f 1; exec "$@"', "doctor", "--quick")
    assert (done.returncode, done.stdout) == (2, "")
    assert "ulimit -f" in done.stderr
