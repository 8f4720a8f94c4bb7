import pytest

from ncclcheck.frameworks.base import Context
from ncclcheck.frameworks.catalogue import all_frameworks
from tests.frameworks.asking import CUMEM, environment, protocol


@pytest.mark.parametrize(
    ("version", "unset", "exported_1"),
    [
        ("0.8.5.post1", "0", "0"),
        ("0.9.0", "0", "0"),
        ("0.9.1", "0", "1"),
        ("0.10.1.1", "0", "1"),
        ("0.10.2rc1", None, "1"),
        ("0.10.2+cu128", None, "1"),
        ("0.35.0", None, "1"),
    ],
)
@pytest.mark.parametrize("side", ["server", "trainer"])
def test_cumem_on_import(version, side, unset, exported_1):
    chosen = protocol("vllm", {"vllm": version})
    assert environment(chosen, side).get(CUMEM) == unset
    assert environment(chosen, side, **{CUMEM: "1"})[CUMEM] == exported_1
    assert all(setting.on_vllm_import for setting in chosen.settings if setting.name == CUMEM)


def test_imex_channels_keep_cumem_on():
    assert CUMEM not in environment(protocol("vllm", {"vllm": "0.9.0"}, imex_channels=True), "server")


def test_each_side_follows_its_own_vllm():
    chosen = all_frameworks()["vllm"].protocol(
        Context(server_versions={"vllm": "0.10.1"}, trainer_versions={"vllm": "0.11.0"})
    )
    assert [(setting.side, setting.by) for setting in chosen.settings if setting.name == CUMEM] == [
        ("server", "vLLM 0.10.1")
    ]


@pytest.mark.parametrize(("version", "sees"), [("0.10.2", "engine"), ("0.11.0", "engine"), ("0.11.1", "all")])
def test_what_workers_see(version, sees):
    assert protocol("vllm", {"vllm": version}).server_sees == sees


@pytest.mark.parametrize(
    ("version", "context", "repeats"),
    [
        ("0.15.1", {"dp": 2}, False),
        ("0.16.0", {"dp": 2}, True),
        ("0.17.1", {"dp": 2}, True),
        ("0.18.0", {"dp": 2}, False),
        ("0.16.0", {"dp": 1}, False),
        ("0.16.0", {"dp": 2, "moe": True}, False),
    ],
)
def test_when_ranks_repeat(version, context, repeats):
    assert bool(protocol("vllm", {"vllm": version}, **context).ranks_repeat) == repeats


def test_the_trainer_is_rank_0_and_sends_tensor_by_tensor():
    chosen = protocol("vllm", {"vllm": "0.35.0"})
    assert (chosen.trainer_first, chosen.barrier, chosen.packing, chosen.assumptions) == (True, False, None, ())


def test_says_when_the_installed_vllm_lacks_the_api():
    assert "no weight-transfer API" in protocol("vllm", {"vllm": "0.15.1"}).assumptions[0]
    assert "no IPC backend" in protocol("vllm", {"vllm": "0.16.0"}, colocate=True).assumptions[0]
