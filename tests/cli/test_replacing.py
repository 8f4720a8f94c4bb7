"""`-o` replaces only an empty file or an earlier report, unless given --force."""

import json
import os
import subprocess
import zipfile

import pytest

from tests.running import command, environment, refusal, run

FAILURE = "OSError: [Errno 122] Disk quota exceeded\n"
KEPT = {
    "server.log": "INFO 06-01 10:00:00 [api_server.py:1] started\n",
    "train.py": "import trl\n",
    "ds.json": '{"zero_optimization": {"stage": 3}}',
    "results.json": '{"schema": 1, "command": "train", "status": "ok"}',
    "notes.md": "# ncclcheck notes\n\nOK: tried on Monday.\n",
    "status.txt": "ERROR: The run failed.\n",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "trainer.log").write_text(FAILURE)
    return tmp_path


@pytest.mark.parametrize("name", KEPT)
def test_a_file_of_the_users_is_kept(folder, name):
    (folder / name).write_text(KEPT[name])
    assert "--force" in refusal("explain", "trainer.log", "-o", name, cwd=folder)
    assert (folder / name).read_text() == KEPT[name]


def test_a_link_a_bundle_and_the_default_name_are_no_way_round(folder):
    (folder / "ncclcheck-report.md").write_text("My own notes.\n")
    (folder / "link.md").symlink_to("ncclcheck-report.md")
    with zipfile.ZipFile(folder / "logs.zip", "w") as bundle:
        bundle.writestr("server.log", FAILURE)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for output in ([], ["-o", "link.md"], ["-o", "logs.zip"]):
        assert "--force" in refusal("report", "--quick", "trainer.log", *output, cwd=folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_force_replaces_anything_but_an_input(folder):
    (folder / "ds.json").write_text(KEPT["ds.json"])
    assert run("explain", "trainer.log", "-o", "ds.json", "--force", cwd=folder).returncode == 1
    assert json.loads((folder / "ds.json").read_text())["command"] == "explain"
    for given in ("trainer.log", "."):
        assert "one of the inputs" in refusal("explain", given, "-o", "trainer.log", "--force", cwd=folder)
    assert (folder / "trainer.log").read_text() == FAILURE


@pytest.mark.parametrize(
    "arguments",
    [
        ["explain", "-o", "out.txt"],
        ["explain", "-o", "out.json"],
        ["report", "--quick", "-o", "out.md"],
        ["report", "--quick", "-o", "out.zip"],
    ],
    ids=lambda arguments: arguments[-1],
)
def test_an_empty_file_and_then_the_report_are_replaced_inside_the_folder_of_logs(folder, arguments):
    output = folder / arguments[-1]
    output.touch()
    for _ in range(2):
        before = output.stat().st_ino
        done = run(*arguments, ".", cwd=folder)
        assert done.returncode == 1, done.stderr
        assert "1 line of 1 log" in done.stdout or "1 line of 2 logs" in done.stdout
        assert output.stat().st_ino != before


def test_a_file_that_appears_during_the_run_is_kept_and_so_is_the_report(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    explain = command("explain", "pipe", "-o", "out.json")
    with subprocess.Popen(explain, cwd=tmp_path, env=environment(), stdout=subprocess.PIPE) as running:
        with open(tmp_path / "pipe", "w") as pipe:
            (tmp_path / "out.json").write_text(KEPT["ds.json"])
            pipe.write(FAILURE)
        assert json.load(running.stdout)["status"] == "error"
    assert running.returncode == 2
    assert (tmp_path / "out.json").read_text() == KEPT["ds.json"]
