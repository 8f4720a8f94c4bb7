import gzip
import os
import zipfile
from pathlib import Path

import pytest

from ncclcheck.commands.explain import explain
from ncclcheck.commands.rules import rules
from ncclcheck.logs.reports import is_report
from ncclcheck.reporting.render.json import render_json
from ncclcheck.reporting.render.markdown import render_markdown
from ncclcheck.reporting.render.terminal import render_terminal
from ncclcheck.reporting.saved.opening import decode
from tests import running
from tests.logs.samples import FAILURE

SAVED = sorted((Path(__file__).parents[1] / "reporting/saved").glob("*.json"))
FORMS = {
    "json": render_json,
    "markdown": render_markdown,
    "text": render_terminal,
    "verbose": lambda report: render_terminal(report, verbose=True),
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    (folder / "failed.log").write_text(FAILURE)
    (folder / "fine.log").write_text("step 1\n")
    explained = [explain([str(log)]) for log in folder.iterdir()]
    return [*explained, *(decode(path.read_bytes()) for path in SAVED), rules(None), rules("shm-full")]


def holds_report(tmp_path, text):
    (tmp_path / "file").write_text(text)
    return is_report(tmp_path / "file")


@pytest.mark.parametrize("form", FORMS)
def test_a_report_is_one_only_while_it_stands_alone(tmp_path, reports, form):
    for text in map(FORMS[form], reports):
        assert holds_report(tmp_path, text), text
        for mixed in (FAILURE + text, text + FAILURE, f"{text}\n{FAILURE}", f"{text}step 1\n", f"ERROR: x\n{text}"):
            assert not holds_report(tmp_path, mixed), mixed


@pytest.mark.parametrize(
    "text",
    [
        "",
        "OK: started\n",
        "ERROR: Found no CUDA device.\n  Is the driver loaded?\n",
        "WARNING: slow\n\nSummary\n  loss 1.0\n",
        "## ncclcheck notes\n\nRun it on both nodes.\n",
        '{"schema": 1, "command": "train", "checks": []}\n',
    ],
)
def test_what_only_starts_like_a_report_is_none(tmp_path, text):
    assert not holds_report(tmp_path, text)


def test_what_ncclcheck_never_writes_is_no_report(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "packed").write_bytes(gzip.compress(SAVED[0].read_bytes()))
    assert not any(is_report(tmp_path / name) for name in ("pipe", "packed", "missing", "."))


@pytest.mark.parametrize("name", ["report.md", "report.zip"])
def test_a_bug_report_is_one_until_a_log_is_added(tmp_path, name):
    (tmp_path / "server.log").write_text(FAILURE)
    running.run("report", "--from", SAVED[0], "server.log", "-o", name, cwd=tmp_path)
    assert is_report(tmp_path / name)
    if name.endswith(".zip"):
        with zipfile.ZipFile(tmp_path / name, "a") as archive:
            archive.writestr("trainer.log", FAILURE)
    else:
        (tmp_path / name).write_text((tmp_path / name).read_text() + "\nIt fails on every second run.\n")
    assert not is_report(tmp_path / name)
