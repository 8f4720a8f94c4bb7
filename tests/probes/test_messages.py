"""The probe's packing and its expected bytes."""

import struct

from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.messages import Tensor, plan_messages, windows

DTYPES = ["bfloat16", "float16", "float32", "int64", "uint8"]
tensor_lists = st.lists(st.tuples(st.sampled_from(DTYPES), st.integers(1, 700)), min_size=1, max_size=12).map(
    lambda drawn: [Tensor(index, f"layers.{index // 3}.weight", *each) for index, each in enumerate(drawn)]
)
packings = st.fixed_dictionaries(
    {
        "limit_bytes": st.sampled_from([None, 16, 256, 4096]),
        "overflow": st.sampled_from(["before", "after", "split"]),
        "align": st.sampled_from([1, 16]),
    }
)


def contents(messages, step=0):
    found = {}
    for message in messages:
        for piece in message.pieces:
            found[piece.tensor] = found.get(piece.tensor, b"") + b"".join(data for _, data in piece.chunks(step))
    return found


@settings(derandomize=True, deadline=None, database=None)
@given(tensor_lists, packings)
def test_packing_moves_every_byte_once(tensors, packing):
    messages = plan_messages(tensors, packing)
    assert contents(messages) == contents(plan_messages(tensors, None))
    assert [message for window in windows(messages, 1000) for message in window] == messages
    for message in messages:
        assert all(a.offset + a.size <= b.offset for a, b in zip(message.pieces, message.pieces[1:], strict=False))
        if packing["limit_bytes"] and packing["overflow"] == "split":
            assert message.size <= packing["limit_bytes"]


def test_contents_are_real_values_that_differ_by_tensor_dtype_and_step():
    def first(index, dtype, step):
        return contents(plan_messages([Tensor(index, "w", dtype, 3)], None), step).popitem()[1]

    assert struct.unpack("<3e", first(0, "float16", 0)) == (1, 2, 3)
    assert first(0, "bfloat16", 0) == bytes.fromhex("803f00404040")
    assert len({first(0, "float16", 0), first(1, "float16", 0), first(0, "float16", 1)}) == 3
