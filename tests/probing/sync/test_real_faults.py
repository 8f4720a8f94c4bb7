import os
import socket
import subprocess
import sys

import pytest

from tests.running import problems, report


def test_a_taken_port_is_traced_to_its_process():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        result = report("repro", "--group-port", port, status="error")
    assert problems(result) == ["port-in-use"]
    assert f"Port {port} is taken by pid {os.getpid()}" in result["findings"][0]["title"]


def test_a_free_port_is_the_one_used(tiny_model):
    with socket.create_server(("127.0.0.1", 0)) as finder:
        port = finder.getsockname()[1]
    result = report("repro", "--group-port", port, "--model", tiny_model, node="one-gpu", status="ok")
    assert result["facts"]["sync"]["port"] == port


def test_no_such_interface(tiny_model):
    arguments = ["--server-env", "NCCL_SOCKET_IFNAME=nope0", "--dp", 2, "--model", tiny_model]
    result = report("repro", *arguments, node="a100x8", status="error")
    assert problems(result) == ["no-such-interface"]
    finding = result["findings"][0]
    assert (finding["confidence"], finding["ranks"], finding["fixes"][0]["where"]) == ("proven", [1, 2], "server")


@pytest.mark.parametrize(
    ("server", "trainer", "expected"),
    [
        ("NCCL_CUMEM_ENABLE=0", "NCCL_CUMEM_ENABLE=1", ["cumem-mismatch"]),
        ("NCCL_CUMEM_ENABLE=1", "UNRELATED=1", []),
        ("NCCL_P2P_DISABLE=1", "UNRELATED=1", ["setting-mismatch"]),
        ("NCCL_P2P_DISABLE=0", "UNRELATED=1", []),
        ("SIM_NCCL_VERSION=2.27.7", "UNRELATED=1", ["nccl-version-mismatch"]),
    ],
)
def test_sides_that_disagree(server, trainer, expected, tiny_model):
    arguments = ["--server-env", server, "--trainer-env", trainer, "--dp", 1, "--timeout", 2, "--model", tiny_model]
    result = report("repro", *arguments, node="a100x8", status="error" if expected else "ok")
    assert problems(result) == expected
    assert all(fix["where"] == "both" for finding in result["findings"][: len(expected)] for fix in finding["fixes"])


def test_on_the_cpu_a_disagreement_is_a_warning_that_admits_it_was_not_seen(tiny_model):
    arguments = ["--server-env", "NCCL_CUMEM_ENABLE=0", "--backend", "gloo", "--model", tiny_model]
    result = report("repro", *arguments, status="warning")
    assert problems(result) == ["cumem-mismatch"]
    assert "not seen" in result["findings"][0]["cause"]


def test_a_fix_that_the_framework_would_undo_comes_last_and_says_so(tiny_model):
    versions = ["--assume", "verifiers=0.1.3", "--assume", "vllm=0.8.5"]
    result = report("repro", "--framework", "vf-vllm", *versions, "--dp", 1, "--model", tiny_model, node="a100x8")
    first, second = result["findings"][0]["fixes"]
    assert first["env"] == {"NCCL_CUMEM_ENABLE": "0"}
    assert "vLLM 0.8.5 overwrites it" in second["text"]


def test_two_ranks_on_one_gpu(tiny_model):
    arguments = ["--server-devices", "0,1", "--trainer-devices", 0, "--model", tiny_model]
    result = report("repro", *arguments, node="a100x8", status="error")
    assert problems(result) == ["shared-gpu"]
    assert result["findings"][0]["ranks"] == [0, 1]
    assert result["findings"][0]["fixes"][0]["env"] == {"CUDA_VISIBLE_DEVICES": "2"}


def test_an_interpreter_without_torch(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    result = report("repro", "--trainer-python", tmp_path / "bin/python", "--backend", "gloo", status="error")
    assert problems(result) == ["torch-missing"]
    assert str(tmp_path) in result["findings"][0]["title"]
    assert result["findings"][0]["fixes"][0]["where"] == "trainer"
    assert result["findings"][0]["fixes"][1]["command"] == f"uv pip install --python {tmp_path}/bin/python torch"


@pytest.mark.parametrize(
    ("source", "named"),
    [("import os; os.abort()", "SIGABRT"), ("raise ImportError('libcudnn.so.9: cannot open')", "ImportError")],
)
def test_a_torch_that_breaks_on_import(source, named, tmp_path):
    (tmp_path / "torch.py").write_text(source)
    result = report("repro", "--server-env", f"PYTHONPATH={tmp_path}", "--backend", "gloo", status="error")
    assert problems(result) == ["import-failed"]
    assert "server" in result["findings"][0]["title"]
    assert named in result["findings"][0]["title"]
