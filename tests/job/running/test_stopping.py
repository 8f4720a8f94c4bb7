"""What a job does once it is told to stop is not why it hung."""

import os
import signal
import sys

import pytest

from ncclcheck.job.record.read import read_record
from ncclcheck.model.record.endings import UncaughtException
from ncclcheck.model.record.run import ENDING_SECONDS, RecordedRun
from tests.job.running.support import finished, read_until, run_command, started
from tests.running import report

SAVES_AT_THE_END = """
import signal, sys, threading, time
def score_answers():
    threading.Event().wait()
def save(*_):
    time.sleep(0.3)
    with open(sys.argv[1], "w") as file:
        file.write("weights")
signal.signal(signal.SIGTERM, save)
print("Saving model checkpoint to out", flush=True)
score_answers()
"""
LOADS_DATA = """
import signal, threading, torch
def score_answers():
    threading.Event().wait()
for batch in torch.utils.data.DataLoader(range(100), num_workers=1):
    signal.signal(signal.SIGTERM, lambda *_: None)  # As a trainer does that stops at the end of its step.
    score_answers()
"""


def findings(folder):
    return report("explain", folder / "rec", status="error")["findings"]


def graded(found):
    return [(each["severity"], each["id"]) for each in found]


@pytest.mark.parametrize(("path", "rule"), [("/dev/full", "disk-full"), ("nowhere/weights", "first-exception")])
def test_an_exception_after_kill_on_hang_is_a_warning_below_the_hang(tmp_path, path, rule):
    (tmp_path / "job.py").write_text(SAVES_AT_THE_END)
    done = finished(tmp_path, sys.executable, "job.py", path, flags=["--hang-after", "1", "--kill-on-hang"])
    found = findings(tmp_path)
    assert (done.returncode, graded(found)) == (124, [("error", "no-progress"), ("warning", rule)])
    assert "score_answers" in found[0]["title"]
    assert found[1]["cause"].endswith("so it is not why the job hung.")
    assert bool(found[1]["fixes"]) == (rule == "disk-full")
    # The last line of output would suggest a save, and the record knows better.
    assert b"while saving" not in done.stderr
    assert not [each for each in found[0]["echoes"] if each.startswith("The run stopped")]


def test_an_exception_that_the_job_hung_on_while_it_cleaned_up_stays_the_cause(tmp_path):
    cleans_up = "try:\n    raise OSError(28, 'No space left on device')\nfinally:\n    score_answers()\n"
    (tmp_path / "job.py").write_text(SAVES_AT_THE_END.removesuffix("score_answers()\n") + cleans_up)
    finished(tmp_path, sys.executable, "job.py", "nowhere/weights", flags=["--hang-after", "1", "--kill-on-hang"])
    assert graded(findings(tmp_path))[0] == ("error", "disk-full")


def test_data_workers_that_die_of_a_schedulers_signal_do_not_hide_the_hang(tmp_path):
    (tmp_path / "job.py").write_text(LOADS_DATA)
    with started(tmp_path, run_command(sys.executable, "job.py", flags=["--hang-after", "2"])) as process:
        read_until(process.stderr.fileno(), b"The job hangs.")
        os.killpg(process.pid, signal.SIGTERM)
        process.communicate()
    found = findings(tmp_path)
    assert graded(found) == [("error", "no-progress")]
    assert "A data worker process died" in found[0]["echoes"]


def test_an_exception_that_makes_a_script_end_its_group_stays_the_cause(tmp_path):
    (tmp_path / "job.py").write_text("raise OSError(28, 'No space left on device')")
    finished(tmp_path, "sh", "-c", f"trap 'kill 0' EXIT; {sys.executable} job.py >log 2>&1", start_new_session=True)
    record = read_record([tmp_path / "rec"])
    assert record.runs[0].stopped
    assert [each.after_stop for each in record.processes[0].all(UncaughtException)] == [False]
    assert graded(findings(tmp_path))[0] == ("error", "disk-full")


def test_a_save_that_fails_when_a_job_is_preempted_is_an_error_though_its_output_is_elsewhere(tmp_path):
    (tmp_path / "job.py").write_text(SAVES_AT_THE_END)
    with started(tmp_path, run_command("sh", "-c", f"exec {sys.executable} job.py /dev/full 2>log")) as process:
        read_until(process.stdout.fileno(), b"out\n")
        process.terminate()
        process.communicate()
    assert graded(findings(tmp_path)) == [("error", "disk-full")]


def test_a_job_that_runs_on_has_got_over_its_signal():
    run = RecordedRun(host="a", started=0, stopped=100)
    assert [run.was_stopping(time) for time in (99.9, 100.1, 100 + ENDING_SECONDS)] == [False, True, False]
