import pytest

from ncclcheck.memory.budget import find_hardware
from ncclcheck.memory.hardware import CARDS, parse_hardware
from ncclcheck.model.errors import UsageError
from ncclcheck.model.node import Gpu, Node


@pytest.mark.parametrize(
    ("text", "count", "gib", "capability"),
    [
        ("8xA100-80GB", 8, 79.15, (8, 0)),
        ("8 x NVIDIA A100-SXM4-40GB", 8, 39.39, (8, 0)),
        ("2xa100_80g", 2, 79.15, (8, 0)),
        ("2xA6000", 2, 47.41, (8, 6)),
        ("2xRTX-A6000-48GB", 2, 47.41, (8, 6)),
        ("1xV100-32GB", 1, 31.74, (7, 0)),
        ("H100", 1, 79.19, (9, 0)),
        ("8xNVIDIA H100 80GB HBM3", 8, 79.19, (9, 0)),
        ("4xH200-141GB", 4, 139.81, (9, 0)),
        ("4090", 1, 23.64, (8, 9)),
        ("L40S", 1, 44.42, (8, 9)),
        ("L4-24GB", 1, 21.96, (8, 9)),
        ("1x79.19GiB", 1, 79.19, (9, 0)),
        ("1x79.25GiB", 1, 79.25, (8, 0)),
        ("2x60GB", 2, 60, None),
    ],
)
def test_names(text, count, gib, capability):
    assert [(card.gib, card.capability) for card in parse_hardware(text).cards] == [(gib, capability)] * count


@pytest.mark.parametrize("card", CARDS, ids=lambda card: card.name)
def test_every_listed_name_is_accepted(card):
    assert parse_hardware(f"2x{card.name}").cards == [card, card]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("8xA100", "A100-40GB or A100-80GB"),
        ("0xH100", "not 0"),
        ("9999xH100", "one node"),
        ("8xTPU", "does not know the GPU 'TPU'"),
        ("", "8xA100-80GB"),
        ("1x0GiB", "0 GiB"),
        ("1xL4-80GB", "does not know"),
    ],
)
def test_bad_names(text, words):
    with pytest.raises(UsageError, match=words):
        parse_hardware(text)


def test_this_machine_is_in_cuda_order_and_the_flag_wins():
    gpus = [
        Gpu(index=0, cuda_index=1, name="NVIDIA L4", total_bytes=23034 << 20),
        Gpu(index=1, cuda_index=0, name="NVIDIA H100", total_bytes=81559 << 20),
    ]
    assert [card.gib for card in find_hardware(None, Node(gpus=gpus)).cards] == pytest.approx([79.19, 21.96], abs=0.1)
    assert find_hardware("T4", Node(gpus=gpus)).source == "--hardware"
    assert find_hardware(None, Node()) is None
    assert find_hardware(None, Node(gpus=[Gpu(index=0)])) is None
