"""Time spent suspended counts against no deadline between nodes, with Ray or with a server."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from ncclcheck.system import deadline
from tests.cluster import waits
from tests.running import environment


def test_no_wait_gives_up_after_a_suspension():
    command = [sys.executable, "-m", waits.__name__]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment(), stdout=subprocess.PIPE) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        time.sleep(waits.SECONDS)
        process.send_signal(signal.SIGCONT)
        assert process.communicate()[0] == b"[]\n"


def test_a_call_that_blocks_counts_up_to_its_timeout(monkeypatch):
    clock = iter([0, 10, 1000, 2000])
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=clock.__next__))
    limit = deadline.Deadline(21)
    limit.look(blocked=10)
    assert limit.left == 11
    limit.look(blocked=10)
    assert limit.left == 0.5
    assert limit.has_passed()
