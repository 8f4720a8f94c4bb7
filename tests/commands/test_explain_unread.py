"""OK means that everything was read and judged."""

import gzip
import json
import os
import tarfile
import zipfile
from pathlib import Path

import pytest

from ncclcheck.commands.explain import explain
from ncclcheck.model.errors import UsageError
from ncclcheck.model.options import Options
from ncclcheck.reporting.render.json import render_json
from ncclcheck.reporting.render.markdown import render_markdown
from ncclcheck.reporting.render.terminal import render_terminal
from tests.diagnosis.support import DISK_FULL, STEPS, errors, raised
from tests.running import problems, report, run

MACHINE = Path(__file__).parents[1] / "reporting/saved/simulated-doctor.json"
UNREADABLE = {
    "missing": lambda path: path.symlink_to("nowhere"),
    "binary": lambda path: path.write_bytes(bytes(range(256))),
    "zstd": lambda path: path.write_bytes(b"\x28\xb5\x2f\xfd damaged"),
    "cut": lambda path: path.write_bytes(gzip.compress(STEPS.encode())[:-12]),
    "damaged report": lambda path: path.write_bytes(MACHINE.read_bytes()[:999]),
}


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("logs")
    Path("logs/run.log").write_text(STEPS)
    return Path("logs")


@pytest.mark.parametrize("kind", UNREADABLE)
def test_an_unread_input_makes_it_incomplete_unless_there_is_an_error(logs, kind):
    UNREADABLE[kind](logs / "other")
    for paths in (["logs"], ["logs/run.log", "logs/other"]):
        explained = explain(paths)
        assert explained.status == "incomplete"
        assert explained.verdict.startswith("Not judged: 1 input that could not be read in full (logs/other).")
    (logs / "run.log").write_text(raised(DISK_FULL))
    explained = explain(["logs"])
    assert explained.status == "error"
    assert "logs/other" in explained.verdict


def test_report_exits_with_3_too(logs):
    UNREADABLE["zstd"](logs / "other")
    assert "logs/other" in report("report", "--quick", "logs", node="a100x8", status="incomplete")["verdict"]


def test_a_report_that_was_saved_as_ok_beside_an_unread_input_is_incomplete(logs):
    UNREADABLE["binary"](logs / "other")
    Path("saved.json").write_text(json.dumps(json.loads(render_json(explain(["logs"]))) | {"status": "ok"}))
    again = explain(["saved.json"])
    assert again.status == "incomplete"
    assert "logs/other" in again.verdict


def test_what_holds_no_log_is_named_and_leaves_it_ok(logs):
    for name in ("a.err", "b.err", ".env"):
        (logs / name).touch()
    os.mkfifo(logs / "pipe")
    explained = explain(["logs"])
    assert explained.status == "ok"
    assert explained.verdict.endswith("Passed over logs/.env and logs/pipe.")
    assert explained.checks[-1].detail == "logs/a.err: is empty; likewise logs/b.err"


@pytest.mark.parametrize("launch", ["echo nothing", "accelerate launch --config_file bad.yaml train.py --use_vllm"])
def test_a_launch_that_was_not_read_makes_it_incomplete(launch):
    Path("run.sh").write_text(launch)
    Path("bad.yaml").write_text("a: [1\n")
    explained = explain(["logs"], job=Options(launch=("run.sh",)))
    assert explained.status == "incomplete"
    assert "not judged" in explained.verdict.lower()


def test_a_launch_beside_a_saved_report_is_not_dropped_in_silence():
    Path("saved.json").write_text(render_json(explain(["logs"])))
    Path("run.sh").write_text("vllm serve model")
    explained = explain(["saved.json"], job=Options(launch=("run.sh",)))
    assert explained.status == "incomplete"
    assert "run.sh" in explained.verdict


@pytest.mark.parametrize("render", [render_json, render_markdown, render_terminal])
def test_a_report_among_the_logs_is_not_read(logs, render):
    Path("failed.log").write_text(raised(DISK_FULL))
    (logs / "earlier").write_text(render(explain(["failed.log"])))
    with tarfile.open("logs.tgz", "w:gz") as archive:
        archive.add("logs")
    for path in ("logs", "logs.tgz"):
        explained = explain([path])
        assert (explained.status, explained.findings) == ("ok", [])
        assert explained.verdict.endswith("logs/earlier.")


def test_a_saved_report_is_judged_if_it_is_named_or_has_no_log_beside_it(logs):
    Path("failed.log").write_text(raised(DISK_FULL))
    (logs / "earlier.json").write_text(render_json(explain(["failed.log"])))
    assert errors(explain(["logs", "logs/earlier.json"]).findings) == ["disk-full"]
    (logs / "run.log").write_text("")
    assert errors(explain(["logs"]).findings) == ["disk-full"]


def test_markdown_is_never_judged_as_if_it_were_the_log():
    Path("report.md").write_text(render_markdown(explain([str(MACHINE)])))
    with pytest.raises(UsageError, match="only its JSON or zip"):
        explain(["report.md"])


def test_earlier_reports_do_not_block_the_next(logs):
    (logs / "run.log").write_text(raised(DISK_FULL))
    for name in ("r.md", "r.json", "r.zip", "r.zip"):
        done = run("report", "--from", MACHINE, "logs", "-o", logs / name)
        assert done.returncode == 1, done.stderr
    with zipfile.ZipFile(logs / "r.zip") as archive:
        assert len(archive.namelist()) == 3
    assert problems(report("explain", "logs")) == ["disk-full"]
