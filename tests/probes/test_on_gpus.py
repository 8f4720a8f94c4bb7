"""For real hardware: `pytest -m gpu tests/probes`, in an environment with CUDA torch and, for pynccl, vLLM.

One free GPU is enough. The cuMem experiment then needs NCCL 2.30.3 or later, or else two GPUs with P2P between them.
"""

import functools
import glob
import importlib.util
import sys

import pytest

from tests.running import problems, report

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(600)]

TENSORS = 27
# From this release on, vLLM leaves NCCL_CUMEM_ENABLE alone.
NEUTRAL_VLLM = ["--assume", "vllm=0.10.2"]


@functools.cache
def machine():
    return report("doctor", "--quick", "--python", sys.executable)["facts"]


@pytest.fixture
def gpus():
    """How many GPUs there are to use. With none, the test fails: a run that tests nothing must not pass."""
    found = machine()["node"]["gpus"]
    assert found, "pytest -m gpu needs an NVIDIA GPU"
    return len(found)


@pytest.fixture(params=["libnccl", "torch", "pynccl"])
def backend(request):
    if request.param != "libnccl" and not machine()["interpreters"]["server"]["torch_cuda"]:
        pytest.skip("this interpreter has no CUDA build of torch")
    if request.param == "pynccl" and not importlib.util.find_spec("vllm"):
        pytest.skip("this interpreter has no vLLM")
    return request.param


@pytest.fixture
def repro(backend, gpus, tiny_model):
    def run(*arguments):
        layout = ["--tp", 1, "--dp", 1, "--model", tiny_model]
        result = report("repro", "--python", sys.executable, "--backend", backend, *layout, *arguments)
        assert result["facts"]["sync"]["backend"] == backend
        return result

    return run


def delivered(result):
    """How many tensors were checked, in a rehearsal that must have passed."""
    sync = result["facts"]["sync"]
    assert sync["outcome"] == "passed", result["findings"]
    return sum(rank["tensors_checked"] for rank in sync["ranks"])


@pytest.mark.parametrize(
    ("framework", "passes"),
    [(["vllm"], 2), (["trl", "--assume", "trl=0.21.0"], 3), (["prime-rl"], 2)],
    ids=["plain", "barrier", "packed"],
)
def test_the_rehearsal_delivers_every_tensor(repro, framework, passes):
    result = repro("--framework", *framework, "--steps", 2)
    sync = result["facts"]["sync"]
    assert delivered(result) == passes * TENSORS
    assert sync["transports"], "no transport was read from NCCL's log"
    logged = {seen["value"] for seen in result["facts"]["logs"]["versions"] if seen["name"] == "nccl"}
    assert {rank["nccl_version"] for rank in sync["ranks"]} == {version.partition("+")[0] for version in logged}


def test_the_colocated_transfer(repro, backend):
    if backend == "pynccl":
        pytest.skip("an IPC transfer makes no communicator, so this is the torch backend's")
    before = set(glob.glob("/dev/shm/torch_*"))
    result = repro("--framework", "verl", "--steps", 2)
    assert delivered(result) == 2 * TENSORS
    assert result["facts"]["sync"]["transports"] == ["CUDA IPC"]
    assert set(glob.glob("/dev/shm/torch_*")) <= before


def test_a_stalled_rank_is_named(repro):
    result = repro("--framework", "vllm", "--inject", "stall:0", "--timeout", 3)
    assert result["facts"]["sync"]["outcome"] == "hung"
    assert result["findings"][0]["ranks"] == [0]


@pytest.mark.parametrize(("trainer", "server"), [(1, 0), (0, 0), (1, 1)])
def test_cumem_must_agree(repro, trainer, server):
    settings = ["--trainer-env", f"NCCL_CUMEM_ENABLE={trainer}", "--server-env", f"NCCL_CUMEM_ENABLE={server}"]
    result = repro("--framework", "vllm", *NEUTRAL_VLLM, *settings)
    sync = result["facts"]["sync"]
    in_effect = {rank["side"]: int(rank["settings"]["NCCL_CUMEM_ENABLE"]) for rank in sync["ranks"]}
    if in_effect != {"trainer": trainer, "server": server}:
        pytest.skip("this vLLM overwrites NCCL_CUMEM_ENABLE")
    if sync["transports"] and not any(transport.startswith("P2P/") for transport in sync["transports"]):
        pytest.skip(f"NCCL chose {sync['transports']}, and the experiment is about P2P")

    if trainer != server:
        assert sync["outcome"] != "passed"
        assert problems(result)[0] == "cumem-mismatch"
    else:
        assert delivered(result) == TENSORS
        assert any("CUMEM" in transport for transport in sync["transports"]) == bool(trainer)
