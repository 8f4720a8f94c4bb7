"""Lays tensors out in messages, and says what each byte of them must be."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

PERIOD = 251
"""Values run from 1 to this: a prime, and small enough to be exact in bfloat16."""
CHUNK_BYTES = 1 << 20
STRUCT_CODES = {"float16": "e", "float32": "f", "float64": "d", "int16": "h", "int32": "i", "int64": "q"}
LAYER = re.compile(r"\.(\d+)\.")


@dataclass(frozen=True)
class Tensor:
    index: int
    name: str
    dtype: str
    count: int

    @property
    def size(self) -> int:
        return self.count * len(_period(self.dtype)) // PERIOD


@dataclass(frozen=True)
class Piece:
    """The bytes start..start+size of a tensor, lying at `offset` in a message."""

    tensor: Tensor
    start: int
    size: int
    offset: int

    def chunks(self, step: int) -> Iterator[tuple[int, bytes]]:
        """Offsets in the message with the bytes due there. They differ by tensor, dtype and step."""
        period = _period(self.tensor.dtype)
        phase = (self.tensor.index + 97 * step) * len(period) // PERIOD
        for done in range(0, self.size, CHUNK_BYTES):
            begin = (phase + self.start + done) % len(period)
            yield self.offset + done, _tiled(self.tensor.dtype)[begin : begin + min(CHUNK_BYTES, self.size - done)]


@dataclass
class Message:
    dtype: str = "uint8"
    pieces: list[Piece] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.pieces[-1].offset + self.pieces[-1].size if self.pieces else 0


@functools.cache
def _period(dtype: str) -> bytes:
    values = range(1, PERIOD + 1)
    if dtype == "bfloat16":
        return b"".join(struct.pack("<f", value)[2:] for value in values)
    return struct.pack(f"<{PERIOD}{STRUCT_CODES.get(dtype, 'B')}", *values)


@functools.cache
def _tiled(dtype: str) -> bytes:
    return _period(dtype) * (CHUNK_BYTES // len(_period(dtype)) + 2)


def plan_messages(tensors: list[Tensor], packing: dict[str, Any] | None) -> list[Message]:
    if packing is None:
        return [Message(tensor.dtype, [Piece(tensor, 0, tensor.size, 0)]) for tensor in tensors]
    if packing["limit_bytes"] is None:
        return _pack_by_layer(tensors)
    return _pack_by_size(tensors, packing["limit_bytes"], packing["overflow"], packing["align"])


def _pack_by_layer(tensors: list[Tensor]) -> list[Message]:
    messages: list[Message] = []
    previous = None
    for tensor in tensors:
        layer = LAYER.search(tensor.name)
        key = (layer and layer.group(1), tensor.dtype)
        if key != previous:
            messages.append(Message(tensor.dtype))
        previous = key
        messages[-1].pieces.append(Piece(tensor, 0, tensor.size, messages[-1].size))
    return messages


def _pack_by_size(tensors: list[Tensor], limit: int, overflow: str, align: int) -> list[Message]:
    messages = [Message()]
    for tensor in tensors:
        start = 0
        while start < tensor.size:
            offset = -(-messages[-1].size // align) * align
            full = {"before": offset + tensor.size > limit, "after": offset > limit, "split": offset >= limit}
            if full[overflow] and messages[-1].pieces:
                messages.append(Message())
                offset = 0
            size = min(tensor.size - start, limit - offset) if overflow == "split" else tensor.size
            messages[-1].pieces.append(Piece(tensor, start, size, offset))
            start += size
    return messages if tensors else []


def windows(messages: list[Message], limit: int) -> Iterator[list[Message]]:
    """Runs of messages that fit in memory together."""
    window: list[Message] = []
    size = 0
    for message in messages:
        if window and size + message.size > limit:
            yield window
            window, size = [], 0
        window.append(message)
        size += message.size
    if window:
        yield window
