import os
import subprocess
import sys

from tests.sim.nodes import on_node, variant

TIME_INIT = """
import ctypes, subprocess, sys, time
def timed():
    began = time.monotonic()
    assert ctypes.CDLL("libnvidia-ml.so.1").nvmlInit_v2() == 0
    print(time.monotonic() - began, flush=True)
timed()
timed()
subprocess.run(sys.argv[1:] or ["true"], check=True)
"""


def slow_calls(tmp_path, changes):
    """Whether each of two calls in a process, and then two in its child, took the node's 100 s."""
    script = [sys.executable, "-c", TIME_INIT]
    command = on_node(variant(tmp_path, "one-gpu", changes), *script, *script)
    printed = subprocess.check_output(command, env={**os.environ, "SIM_TIME_SCALE": "0.01"}, timeout=90)
    return [float(seconds) >= 1 for seconds in printed.split()]


def test_each_process_pays_a_delay_once(tmp_path):
    assert slow_calls(tmp_path, "[delays]\nnvmlInit = 100") == [True, False, True, False]


def test_the_driver_stays_awake_while_a_process_holds_it(tmp_path):
    assert slow_calls(tmp_path, "persistence_mode = false\nwake_seconds = 100") == [True, False, False, False]
