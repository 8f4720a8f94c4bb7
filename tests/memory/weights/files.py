"""Small model files to read."""

import json
import math

TINY = {
    "model_type": "llama",
    "hidden_size": 8,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 32,
    "torch_dtype": "float16",
}
TINY_TENSORS = 21
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


def framed(header):
    data = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(data).to_bytes(8, "little") + data


def safetensors(shapes):
    """The header of a bfloat16 file, in alphabetical order as safetensors writes it. The weights are left off."""
    header, offset = {"__metadata__": {"format": "pt"}}, 0
    for name, shape in sorted(shapes.items()):
        size = 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [offset, offset + size]}
        offset += size
    return framed(header)


def sharded():
    """Three tensors in two shards, with their index."""
    first, second = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
    weight_map = {"layers.10.weight": first, "layers.1.weight": first, "layers.2.weight": second}
    return {
        first: safetensors({"layers.10.weight": [4], "layers.1.weight": [4]}),
        second: safetensors({"layers.2.weight": [2, 3]}),
        "model.safetensors.index.json": {"weight_map": weight_map},
    }


SHARDED_NAMES = ["layers.1.weight", "layers.2.weight", "layers.10.weight"]


def as_bytes(content):
    return content if isinstance(content, bytes) else json.dumps(content).encode()


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(as_bytes(content))
    return str(folder)


def names(weights):
    return [tensor.name for tensor in weights.tensors]
