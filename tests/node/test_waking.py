"""A driver that is slow to wake is waited for, once, and one that hangs is still named."""

import os
import pty
import subprocess
import sys

import pytest

from tests.node.test_simulated_nodes import causes, read
from tests.running import command, environment, report
from tests.sim.nodes import on_node, python_without_torch, variant

FIFTH = {"SIM_TIME_SCALE": "0.2"}
TWICE = """
import time
from ncclcheck.node.read import read_node
from ncclcheck.node.waking import driver_kept_awake
with driver_kept_awake():
    first = read_node()
    time.sleep(1)
    print(first.driver.wake_seconds, read_node().driver.wake_seconds)
"""


def test_a_slow_start_is_a_note_that_says_how_to_shorten_it():
    flags = ["--quick", "--strict", "--timeout", 4, "--python", python_without_torch()]
    result = report("doctor", *flags, node="slow-start", env=FIFTH, status="ok")
    (note,) = (finding for finding in result["findings"] if finding["check"] == "driver")
    assert (note["id"], note["fixes"][0]["command"]) == ("driver-slow-to-wake", "sudo nvidia-smi -pm 1")
    assert result["facts"]["node"]["driver"]["wake_seconds"] >= 5
    assert {check["status"] for check in result["checks"]} == {"passed"}


def test_the_wait_is_explained_on_a_terminal():
    screen, terminal = pty.openpty()
    env = environment(FIFTH | {"TERM": "xterm", "COLUMNS": "80"})
    words = command("doctor", "--quick", node="slow-start")
    with subprocess.Popen(words, env=env, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"waiting up to 160 s for the driver to wake the GPUs" not in shown:
            shown += os.read(screen, 4096)  # It raises once the command has ended.
        process.terminate()
    os.close(screen)


def test_the_driver_is_woken_once_in_a_run():
    printed = subprocess.check_output(on_node("slow-start", sys.executable, "-c", TWICE), env=environment(FIFTH))
    first, second = map(float, printed.split())
    assert second < 5 <= first


def test_a_call_that_waited_behind_cuinit_is_no_hang(tmp_path):
    node = variant(tmp_path, "one-gpu", "[delays]\ncuInit = 5\nnvmlDeviceGetName = 5")
    assert causes(read(node, timeout=3)) == []


@pytest.mark.parametrize(
    ("changes", "call", "seconds"),
    [
        ('[faults]\nnvmlInit = "hang"', "nvmlInit", 8),
        ('[faults]\ncuInit = "hang"', "cuInit", 3),
        ('persistence_mode = false\nwake_seconds = 3\n[faults]\nnvmlDeviceGetName = "hang"', "nvmlDeviceGetName", 1),
    ],
)
def test_a_hang_gets_no_longer_than_its_call_could_need(tmp_path, changes, call, seconds):
    facts = read(variant(tmp_path, "one-gpu", changes), timeout=2)
    problem = facts.node.driver.nvml_problem or facts.node.driver.cuda_problem
    assert (causes(facts), problem.call, problem.text) == (["driver-hangs"], call, f"no answer in {2 * seconds} s")
