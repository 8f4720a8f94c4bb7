import json
import os
import select
import signal
import subprocess
import sys
import time

import pytest

from ncclcheck.system.query import query
from tests.running import command, eventually
from tests.stress.traces import Run, script

INTERRUPTIONS = {
    "plainly": "interrupt()",
    "behind another exception": "try: interrupt()\nexcept BaseException: raise ImportError('no')",
    "in a finaliser": "class A:\n def __del__(self): interrupt()\nA()",
}


@pytest.mark.parametrize("how", INTERRUPTIONS)
def test_ctrl_c_during_our_own_imports(how, tmp_path):
    interrupt = "import signal\ndef interrupt(): signal.raise_signal(signal.SIGINT)\n"
    (tmp_path / "msgspec.py").write_text(interrupt + INTERRUPTIONS[how])
    with Run(command("doctor"), env={"PYTHONPATH": str(tmp_path)}) as run:
        assert run.communicate() == ("", "")
    assert run.returncode in (128 + signal.SIGINT, -signal.SIGINT)


def test_sigkill_reaches_a_python_under_a_wrapper(tmp_path):
    started = tmp_path / "started"
    (tmp_path / "torch.py").write_text(f"import time; open({str(started)!r}, 'w'); time.sleep(600)")
    wrapper = script(tmp_path / "python", f'PYTHONPATH={tmp_path} {sys.executable} "$@"; exit $?')
    with Run(command("repro", "--backend", "gloo", "--python", wrapper)) as run:
        eventually(started.exists)
        run.kill()
        eventually(lambda: not run.processes(), seconds=10)


def test_sigkill_while_writing_leaves_the_old_file_and_no_other(tmp_path):
    (tmp_path / "report.md").write_text("old")
    source = (
        "import os, pathlib; from ncclcheck.cli.files import whole_file\n"
        f"with whole_file(pathlib.Path({str(tmp_path)!r}, 'report.md')) as file:\n"
        "    file.write(b'new'); file.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", source], check=False).returncode == -signal.SIGKILL
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"report.md": "old"}


def test_a_suspended_job_is_no_hang(tiny_model):
    arguments = ["--framework", "vf-vllm", "--dp", 2, "--steps", 60, "--timeout", 3, "--model", tiny_model, "--json"]
    with Run(command("repro", *arguments, node="a100x8")) as run:

        def at_work():
            family = run.processes()
            return family if len(family) == 7 and family[-1].io_counters().write_count > 100 else None

        family = eventually(at_work)
        for process in family:
            process.suspend()
        time.sleep(4)
        for process in family:
            process.resume()
            time.sleep(0.05)
        assert json.loads(run.communicate()[0])["status"] == "ok"


def test_a_child_that_kept_talking_while_we_waited_for_another_has_not_hung():
    with query(["sh", "-c", "for i in 1 2 3 4 5 6 7 8; do echo {}; sleep 0.3; done"]) as asked:
        time.sleep(1.7)
        answer = asked.answer(timeout=1.5)
    assert (answer.hung, len(answer.events)) == (False, 8)


def test_suspension_in_the_middle_of_a_write_loses_no_output():
    source = "from ncclcheck.cli.streams import show; show('x' * 1_000_000)"
    with Run([sys.executable, "-u", "-c", source]) as run:
        select.select([run.stdout], [], [])
        run.send_signal(signal.SIGSTOP)
        os.waitpid(run.pid, os.WUNTRACED)
        run.send_signal(signal.SIGCONT)
        assert len(run.communicate()[0]) == 1_000_000
