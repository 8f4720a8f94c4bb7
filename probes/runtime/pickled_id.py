"""NCCL's id as vLLM's StatelessProcessGroup passes it: a pickled ctypes structure. Nothing here runs a pickle."""

from __future__ import annotations

import pickletools

from runtime.tcp_store import UntrustedValue

KEY = "broadcast_from/0/0"
ID_BYTES = 128
NAMES = ["_ctypes", "_unpickle", "vllm.distributed.device_communicators.pynccl_wrapper", "ncclUniqueId"]
# _unpickle(ncclUniqueId, ({}, id)), apart from its names and the id.
STRUCTURE = ["EMPTY_DICT", "SHORT_BINBYTES", "TUPLE2", "TUPLE2", "REDUCE", "STOP"]
BOOKKEEPING = ("PROTO", "FRAME", "MEMOIZE", "BINPUT", "STACK_GLOBAL")


def dump(unique_id: bytes) -> bytes:
    names = "c{}\n{}\nc{}\n{}\n".format(*NAMES).encode()
    return b"\x80\x03" + names + b"}C" + bytes([ID_BYTES]) + unique_id + b"\x86\x86R."


def load(data: bytes) -> bytes:
    """The id, from a pickle that has exactly the expected names and shape."""
    names: list[str] = []
    structure: list[str] = []
    unique_id = b""
    try:
        for opcode, argument, _ in pickletools.genops(data):
            if opcode.name in ("GLOBAL", "SHORT_BINUNICODE"):
                names += str(argument).split(" ")
            elif opcode.name not in BOOKKEEPING:
                structure.append(opcode.name)
            if isinstance(argument, bytes):
                unique_id = argument
    except (ValueError, OverflowError, MemoryError):
        raise UntrustedValue(f"{KEY} holds something that is no pickle") from None
    if names != NAMES:
        raise UntrustedValue(f"{KEY} holds a pickle that names {'.'.join(names[:2])[:80]!r}, not an NCCL id")
    if structure != STRUCTURE or len(unique_id) != ID_BYTES:
        raise UntrustedValue(f"{KEY} holds a pickle with other contents than an NCCL id")
    return unique_id
