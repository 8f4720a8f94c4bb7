"""Ranks are forked, unless something has initialised CUDA by then: the stand-in, like the driver, refuses those."""

import pytest

from tests.running import report

# Each interpreter that runs the probe notes the arguments that follow the script.
SITE = """
import ctypes, sys
if sys.argv[0].endswith("weight_sync.py"):
    with open({starts!r}, "a") as starts:
        print(*sys.argv[1:], file=starts)
    {action}
"""
LOAD = 'ctypes.CDLL("libcuda.so.1")'
INITIALISE = f"assert {LOAD}.cuInit(0) == 0"


@pytest.fixture
def rehearse(tmp_path, tiny_model):
    """The report, and the processes that got an interpreter of their own."""

    def run(action, *arguments):
        starts = tmp_path / "starts"
        (tmp_path / "sitecustomize.py").write_text(SITE.format(starts=str(starts), action=action))
        env = {"PYTHONPATH": str(tmp_path)}
        result = report("repro", "--backend", "libnccl", "--model", tiny_model, *arguments, node="a100x8", env=env)
        lines = starts.read_text().splitlines()
        return result, sorted(line.partition("--process ")[2] for line in lines if "--process" in line)

    return run


def test_loading_libcuda_does_not_prevent_forking(rehearse):
    result, spawned = rehearse(LOAD, "--tp", 2, "--dp", 1)
    assert (result["status"], spawned) == ("ok", [])


def test_ranks_are_spawned_after_cuinit_each_on_its_own_gpu(rehearse):
    layout = ["--server-devices", "2,3", "--trainer-devices", 5]
    result, spawned = rehearse(INITIALISE, "--assume", "vllm=0.10.2", *layout)
    ranks = result["facts"]["sync"]["ranks"]
    assert result["status"] == "ok", result["findings"]
    assert spawned == sorted(rank["name"] for rank in ranks)
    assert [rank["tensors_checked"] for rank in ranks if rank["side"] == "server"] == [27, 27]
    assert {rank["settings"]["CUDA_VISIBLE_DEVICES"] for rank in ranks} == {"2", "3", "5"}
    assert result["facts"]["sync"]["transports"][0].startswith("P2P/")


def test_spawning_keeps_the_order_of_settings_and_first_use(rehearse):
    versions = ["--assume", "verifiers=0.1.3", "--assume", "vllm=0.10.1.1"]
    layout = ["--server-devices", 0, "--trainer-devices", "6,7"]
    result, spawned = rehearse(INITIALISE, "--framework", "vf-vllm", *versions, *layout)
    assert len(spawned) == 3
    assert result["findings"][0]["id"] == "cumem-mismatch"


def test_a_spawned_rank_that_crashes_is_named(rehearse):
    result, spawned = rehearse(INITIALISE, "--tp", 1, "--dp", 2, "--inject", "crash:1")
    assert len(spawned) == 3
    assert [(rank["rank"], rank["signal"]) for rank in result["facts"]["sync"]["ranks"] if rank["signal"]] == [
        (1, "SIGSEGV")
    ]
