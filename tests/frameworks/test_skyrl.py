import pytest

from ncclcheck.frameworks.base import GIB
from ncclcheck.model.layout import Packing
from tests.frameworks.asking import CUMEM, environment, protocol


@pytest.mark.parametrize(
    ("versions", "api", "packed"),
    [
        ({"skyrl-train": "0.3.1"}, "process-group", False),
        ({"skyrl": "0.1.0"}, "process-group", False),
        ({"skyrl": "0.2.0"}, "stateless", True),
        ({"skyrl": "0.5.0", "skyrl-train": "0.3.1"}, "stateless", True),
    ],
)
def test_moves_to_the_native_api_in_0_2(versions, api, packed):
    chosen = protocol("skyrl", versions)
    assert (chosen.api, chosen.packing is not None) == (api, packed)


@pytest.mark.parametrize(
    ("context", "disabled"),
    [
        ({"peer_access": True}, None),
        ({"peer_access": None}, None),
        ({"peer_access": False}, "1"),
        ({"peer_access": True, "trainer_gpus": 1, "dp": 4}, "1"),
        ({"peer_access": True, "trainer_gpus": 1, "tp": 2}, None),
    ],
)
@pytest.mark.parametrize("side", ["server", "trainer"])
def test_when_p2p_and_shm_go_off(side, context, disabled):
    applied = environment(protocol("skyrl", {"skyrl": "0.5.0"}, **context), side, **{CUMEM: "1"})
    assert (applied.get("NCCL_P2P_DISABLE"), applied.get("NCCL_SHM_DISABLE"), applied[CUMEM]) == (
        disabled,
        disabled,
        "0",
    )


@pytest.mark.parametrize(("colocate", "allocator"), [(False, "expandable_segments:True"), (True, None)])
def test_expandable_segments_are_on_except_for_an_ipc_transfer(colocate, allocator):
    chosen = protocol("skyrl", {"skyrl": "0.3.0"}, colocate=colocate)
    assert environment(chosen, "trainer").get("PYTORCH_CUDA_ALLOC_CONF") == allocator


def test_colocated_chunks_never_pass_the_buffer():
    assert protocol("skyrl", {"skyrl": "0.5.0", "vllm": "0.33.0"}, colocate=True).packing == Packing(GIB, "before")
