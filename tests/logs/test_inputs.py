import gzip
import io
import itertools
import json
import lzma
import os
import random
import sys
import zipfile

import pytest

from ncclcheck.logs import limits
from ncclcheck.logs.inputs import LogInput, open_inputs
from ncclcheck.logs.reader import read_logs
from ncclcheck.logs.reports import split_reports
from ncclcheck.model.errors import UsageError
from ncclcheck.model.logs import Signature
from tests.logs.samples import CUDA, EVERY_LINE, FAILURE, FAILURE_ESSENCE, OOM, cleaned, essence, read

REPORT = json.dumps({"schema": 1, "command": "repro", "verdict": "", "findings": [], "facts": {}}, indent=1).encode()


def zipped(**files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(f"{name}.json", content)
    return data.getvalue()


def pipe_in(monkeypatch, data):
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    monkeypatch.setattr(sys, "stdin", os.fdopen(reading))


def test_folders_are_walked_once_and_pipes_in_them_left_alone(tmp_path):
    (tmp_path / "node").mkdir()
    for name in ("node/b.log", "a.log", ".hidden"):
        (tmp_path / name).write_text(FAILURE)
    os.mkfifo(tmp_path / "pipe")
    names = [log.name for log in open_inputs([str(tmp_path), str(tmp_path / "a.log")])]
    assert names == [str(tmp_path / name) for name in (".hidden", "a.log", "pipe", "node/b.log")]
    assert [bool(log.passed_over) for log in open_inputs([str(tmp_path)])] == [True, False, True, False]


def test_linked_folders_are_followed_and_loops_end(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("logs/session/a.log", "elsewhere/b.log", "unrelated.log"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(FAILURE)
    links = {"latest": "session", "linked": "../elsewhere", "linked/back": "../logs", "up": "..", "self": "self"}
    for name, target in links.items():
        os.symlink(target, f"logs/{name}")
    sources = read_logs(open_inputs(["logs"]), []).sources
    assert {source.name: source.problem for source in sources} == {
        "logs/session/a.log": None,
        "logs/linked/b.log": None,
        "logs/up": "is a link to a folder above",
        "logs/self": "cannot be read: Too many levels of symbolic links",
    }


@pytest.mark.parametrize("blank", ["\n", "\r\n", " \t\n"])
def test_lines_keep_their_numbers_between_runs_of_blank_lines(blank):
    runs = [0, 1, 2, 3, 4, 50, 2 * limits.CHUNK_BYTES, 3]
    logs = read("".join(f"{blank * run}after {run}\n" for run in runs) + blank * 5, EVERY_LINE)
    numbers = list(itertools.accumulate(run + 1 for run in runs))
    assert [hit.place.line for hit in logs.hits] == numbers[:-1]
    assert (logs.sources[0].last_line.line, logs.sources[0].lines) == (numbers[-1], numbers[-1] + 5)


@pytest.mark.parametrize(
    "data",
    [
        b"x\0\n" + FAILURE.encode(),
        b"\0" + FAILURE.encode(),
        FAILURE.encode("utf-16-be"),
        FAILURE.encode("utf-32"),
        b"\xfe\xff" + FAILURE.encode("utf-16-be"),
        b"start\r\n" + FAILURE.encode("utf-16-le"),
        b"start\n" + FAILURE.encode("utf-8-sig"),
    ],
    ids=["nul second", "nul first", "be", "utf-32", "be with mark", "appended by PowerShell", "joined"],
)
def test_stray_bytes_and_mixed_encodings_lose_nothing(data):
    assert essence(read(data, OOM, CUDA)) == FAILURE_ESSENCE


def test_a_utf16_log_keeps_its_letters():
    assert cleaned("caf\xe9 \u8bad\u7ec3\r\n".encode("utf-16")) == ["caf\xe9 \u8bad\u7ec3"]


NOTEBOOK = {
    "metadata": {"kernelspec": {}},
    "cells": [
        {"cell_type": "markdown", "source": ["ValueError: only prose"]},
        {"cell_type": "code", "outputs": [{"text": FAILURE[:30]}, {"text": FAILURE[30:].splitlines(keepends=True)}]},
        {"cell_type": "code", "outputs": [{"data": {"image/png": "AAAA", "text/plain": ["<Figure \ud83d>"]}}]},
        {
            "cell_type": "code",
            "outputs": [
                {
                    "ename": "KeyError",
                    "traceback": [
                        "\x1b[0;31mKeyError\x1b[0m      Traceback (most recent call last)",
                        "Cell \x1b[0;32mIn[3], line 1\x1b[0m\n----> 1 trainer.train()\n",
                        "File ~/lib/a.py:12, in T.train(self)\n     11 warn('never printed')\n---> 12     go()\n",
                        "/lib/b.py in go()\n--> 100     return row['prompt']\n",
                        "\x1b[0;31mKeyError\x1b[0m: 'prompt'",
                    ],
                }
            ],
        },
    ],
}


def test_a_notebook_is_read_for_its_outputs(monkeypatch):
    pipe_in(monkeypatch, json.dumps(NOTEBOOK).encode())
    logs = read_logs(open_inputs(["-"]), [Signature("unprinted", "never printed|only prose|AAAA")])
    assert ([source.name for source in logs.sources], logs.hits) == (["stdin (outputs)"], [])
    assert logs.version("nccl").value == "2.26.2"
    assert [each.type for each in logs.exceptions] == ["torch.OutOfMemoryError", "KeyError"]
    frames = [(frame.file, frame.line, frame.function) for frame in logs.exceptions[1].frames]
    assert frames == [("Cell In[3]", 1, "<module>"), ("~/lib/a.py", 12, "T.train"), ("/lib/b.py", 100, "go")]


def test_a_cut_notebook_is_named(monkeypatch):
    pipe_in(monkeypatch, json.dumps(NOTEBOOK).encode()[:-9])
    assert "is not a whole notebook" in read_logs(open_inputs(["-"]), []).sources[0].problem


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILES", 1)
    for name in "ab":
        (tmp_path / name).touch()
    with pytest.raises(UsageError, match="more than 1 files"):
        list(open_inputs([str(tmp_path)]))


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "is empty"),
        (b" \n\n", "is empty"),
        (gzip.compress(b""), "is empty"),
        (random.Random(1).randbytes(5000), "is a binary file"),
        (gzip.compress(lzma.compress(b"log")), "is compressed twice"),
        (b"7z\xbc\xaf\x27\x1c", "is packed with 7z"),
        (zipped(report=REPORT)[:60], "is an archive that is damaged"),
        (b"\x1f\x8bnot gzip at all", "damaged"),
        (None, "cannot be read: No such file"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_and_the_others_are_read(tmp_path, data, problem):
    if data is not None:
        (tmp_path / "bad").write_bytes(data)
    (tmp_path / "good").write_text(FAILURE)
    _, inputs = split_reports(open_inputs([str(tmp_path / "bad"), str(tmp_path / "good")]))
    logs = read_logs(inputs, [])
    assert problem in logs.sources[0].problem
    assert (logs.sources[1].problem, len(logs.warnings)) == (None, 1)


def test_an_empty_folder_is_named(tmp_path):
    assert read_logs(open_inputs([str(tmp_path)]), []).sources[0].problem == "is a folder with no files in it"


def test_a_cut_gzip_is_read_up_to_the_cut():
    logs = read(gzip.compress(FAILURE.encode() + random.Random(1).randbytes(9000).hex().encode())[:-3000])
    assert "cut short" in logs.sources[0].problem
    assert len(logs.warnings) == 1


def test_a_gzip_bomb_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_FREE_BYTES", limits.MIB)
    logs = read(gzip.compress(FAILURE.encode() + b"\0" * 30 * limits.MIB))
    assert "more than 500 times its size" in logs.sources[0].problem
    assert len(logs.warnings) == 1


@pytest.mark.parametrize(
    "data",
    [REPORT, gzip.compress(REPORT), REPORT.decode().encode("utf-16"), zipped(report=REPORT)],
    ids=["json", "gzip", "utf-16", "zip"],
)
def test_a_saved_report_is_picked_out_even_from_a_pipe(monkeypatch, data):
    pipe_in(monkeypatch, data)
    reports, inputs = split_reports(open_inputs(["-"]))
    assert ([report.data for report in reports], inputs) == ([REPORT], [])


def test_looking_for_a_report_does_not_use_up_a_pipe(monkeypatch):
    pipe_in(monkeypatch, gzip.compress(FAILURE.encode()))
    reports, inputs = split_reports(open_inputs(["-"]))
    assert (reports, read_logs(inputs, []).sources[0].lines) == ([], 13)


def test_an_oversized_report_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "REPORT_BYTES", limits.MIB)
    reports, inputs = split_reports([LogInput.from_bytes("r.zip", zipped(report=REPORT + b" " * 2 * limits.MIB))])
    assert not reports
    assert "larger than 1 MiB" in read_logs(inputs, []).sources[0].problem


def test_a_signature_that_re2_lacks_is_named():
    with pytest.raises(ValueError, match=r"RE2 syntax: a\(\?!b\)"):
        read("a", Signature("lookahead", "a(?!b)"))
