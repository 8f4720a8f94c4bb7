"""The libnccl backend on NVIDIA's own library, for all that it does without a driver. Sockets stay on loopback."""

import ctypes
import importlib.metadata
import re
import socket
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from ncclcheck.logs.inputs import LogInput
from ncclcheck.logs.reader import read_logs
from ncclcheck.probing.environment import FORCED, overlay
from tests.running import environment

WHEEL = importlib.metadata.distribution("nvidia-nccl-cu13")
LIBRARY = str(WHEEL.locate_file("nvidia/nccl/lib/libnccl.so.2"))
PROBES = Path(__file__).resolve().parents[2] / "probes"
NO_DRIVER = "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'"
NO_INTERFACE = "Bootstrap : no socket interface found"

PRELUDE = f"""
import os, socket, sys
from runtime.backend_libnccl import LibncclBackend, NcclCommunicator
backend = LibncclBackend({LIBRARY!r})
def answer(value):
    print("answer:", value, file=sys.stderr, flush=True)
"""
JOIN_ALONE = """
listener = socket.create_server(("127.0.0.1", 0))
store = backend.store(*listener.getsockname(), 1, listener.detach())
answer(os.getpid())
NcclCommunicator(backend.nccl, None, store, 0, 1)
"""


def has_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


without_driver = pytest.mark.skipif(has_driver(), reason="this machine has a CUDA driver")


def start(code, interface="lo"):
    """NCCL reads its settings once, so each use gets a process, with the settings that probes get."""
    env = overlay(environment({"NCCL_SOCKET_IFNAME": interface}), FORCED)
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=PROBES, env=env, text=True, **pipes)


def run(code, interface="lo"):
    """What NCCL logged, and what Python wrote."""
    return start(code, interface).communicate()


def answer_in(text):
    match = re.search(r"^answer: (.*)", text, re.MULTILINE)
    assert match, text
    return match[1]


def parsed(output):
    return read_logs([LogInput.from_bytes("rank", output.encode())], [])


def test_the_version_is_the_wheels():
    _, errors = run("answer(backend.nccl.version())")
    assert answer_in(errors) == WHEEL.version.partition(".post")[0]


def test_torchs_version_is_that_of_the_loaded_library():
    _, errors = run("from runtime.backend_torch import loaded_nccl_version; answer(loaded_nccl_version())")
    assert answer_in(errors) == WHEEL.version.partition(".post")[0]


def test_a_unique_id_arrives_whole_and_names_a_listener_on_loopback():
    with start("answer(backend.nccl.unique_id().hex()); sys.stdin.read()") as process:
        unique_id = bytes.fromhex(answer_in(process.stderr.readline()))
        listeners = psutil.Process(process.pid).net_connections("tcp")
        process.communicate()
    (listener,) = listeners
    assert (listener.status, listener.laddr.ip) == (psutil.CONN_LISTEN, "127.0.0.1")
    # A sockaddr_in has a zero in its second byte, where a C string would have ended.
    address = struct.pack("H", socket.AF_INET) + struct.pack("!H", listener.laddr.port) + socket.inet_aton("127.0.0.1")
    assert len(unique_id) == 128
    assert address in unique_id


def test_no_such_interface():
    output, errors = run("backend.nccl.unique_id()", interface="nope0")
    assert "NcclError: ncclGetUniqueId: " in errors
    assert errors.endswith(f"Last error:\n{NO_INTERFACE}\n")

    logs = parsed(output)
    assert [(warning.message, warning.file) for warning in logs.warnings] == [(NO_INTERFACE, "bootstrap.cc")]
    assert logs.processes[0].settings["NCCL_SOCKET_IFNAME"] == "nope0"


@without_driver
def test_joining_without_a_driver():
    output, errors = run(JOIN_ALONE)
    assert "NcclError: ncclCommInitRank: unhandled cuda error" in errors
    assert errors.endswith(f"Last error:\n{NO_DRIVER}\n")

    logs = parsed(output)
    assert [process.pid for process in logs.processes] == [int(answer_in(errors))]
    assert {warning.message for warning in logs.warnings} == {NO_DRIVER}
    assert all(warning.file.endswith(".cc") and warning.line for warning in logs.warnings)
    assert [(seen.name, seen.value) for seen in logs.networks] == [("bootstrap", "lo:127.0.0.1")]


@without_driver
def test_the_backends_own_error_reads_as_a_quoted_warning():
    logs = parsed(run(JOIN_ALONE)[1])
    assert [exception.name for exception in logs.exceptions] == ["NcclError"]
    assert [(warning.message, warning.quoted) for warning in logs.warnings] == [(NO_DRIVER, True)]
