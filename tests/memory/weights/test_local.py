import json
import os

import pytest

from ncclcheck.memory.weights.load import load_shape, load_weights
from ncclcheck.model.errors import UsageError
from ncclcheck.model.weights import Tensor
from tests.memory.weights.files import (
    LFS_POINTER,
    SHARDED_NAMES,
    TINY,
    TINY_TENSORS,
    framed,
    names,
    safetensors,
    sharded,
    write,
)


def test_headers_win_over_the_config_and_come_in_layer_order(tmp_path):
    weights = load_weights(write(tmp_path / "m", sharded() | {"config.json": TINY}))
    assert (names(weights), weights.attention_heads) == (SHARDED_NAMES, 4)
    assert weights.tensors[1] == Tensor("layers.2.weight", (2, 3), "bfloat16")
    assert weights.source == f"safetensors headers in {tmp_path / 'm'}"


@pytest.mark.parametrize(
    "path", ["m", "m/", "m/model-00002-of-00002.safetensors", "m/model.safetensors.index.json", "~/m"]
)
def test_any_way_of_naming_a_sharded_model_gives_all_of_it(tmp_path, monkeypatch, path):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path / "m", sharded())
    assert names(load_weights(path)) == SHARDED_NAMES


def test_shards_need_no_index_and_a_second_copy_is_ignored(tmp_path):
    files = sharded() | {"consolidated.safetensors": safetensors({"other": [1]})}
    del files["model.safetensors.index.json"]
    assert names(load_weights(write(tmp_path / "m", files))) == SHARDED_NAMES


def test_a_header_longer_than_the_first_read(tmp_path):
    shapes = {f"layers.{index}.weight": [1] for index in range(3000)}
    assert names(load_weights(write(tmp_path / "m", {"model.safetensors": safetensors(shapes)}))) == list(shapes)


@pytest.mark.parametrize(("tied", "head"), [(True, []), (False, ["lm_head.weight"])])
def test_buffers_and_a_tied_head_are_not_parameters(tmp_path, tied, head):
    shapes = {
        "lm_head.weight": [4, 2],
        "model.embed_tokens.weight": [4, 2],
        "model.rotary_emb.inv_freq": [2],
        "h.0.attn.bias": [1, 1, 4, 4],
    }
    folder = write(
        tmp_path / "m", {"model.safetensors": safetensors(shapes), "config.json": {"tie_word_embeddings": tied}}
    )
    assert names(load_weights(folder)) == ["model.embed_tokens.weight", *head]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("path", ["m", "m/config.json"])
def test_a_config_alone(tmp_path, path, encoding):
    write(tmp_path / "m", {"config.json": json.dumps(TINY, indent=2).replace("\n", "\r\n").encode(encoding)})
    weights = load_weights(path)
    assert (len(weights.tensors), weights.source) == (TINY_TENSORS, "config.json in m")
    assert weights.tensors[2] == Tensor("model.layers.0.self_attn.k_proj.weight", (4, 8), "float16")


def test_a_quantized_config_says_so(tmp_path):
    write(tmp_path / "m", {"config.json": TINY | {"quantization_config": {"quant_method": "awq"}}})
    assert load_weights("m").source == "config.json in m, as before awq quantization"


@pytest.mark.parametrize(
    "files", [{"model.safetensors": LFS_POINTER}, {"model-00001-of-00002.safetensors": safetensors({"a": [1]})}]
)
def test_weights_not_yet_downloaded_give_way_to_the_config(tmp_path, files):
    weights = load_weights(write(tmp_path / "m", files | {"config.json": TINY}))
    assert len(weights.tensors) == TINY_TENSORS
    assert weights.source.startswith("config.json")


def entry(**changes):
    return framed({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | changes})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "only 0 bytes"),
        (entry()[:20], "cut short"),
        (b"\xff" * 64, "not a safetensors file"),
        (b"\0" * 64, "not a safetensors file"),
        (b"<!DOCTYPE html><html>", "not a safetensors file"),
        (LFS_POINTER, "git lfs pull"),
        (framed(b"{nope"), "not valid JSON"),
        (framed(b"[" * 100_000), "not valid JSON"),
        (framed([1]), "not a JSON object"),
        (framed({}), "no tensors"),
        (framed({"w": 3}), "damaged entry for w"),
        (entry(shape=[-2]), "damaged entry"),
        (entry(shape=[3]), "takes 12 bytes, not 8"),
        (entry(shape=[2**40, 2**40], data_offsets=[0, 2**82]), "damaged entry"),
        (entry(dtype="F4"), "'F4'"),
        (safetensors({"\x1b[2J": [1]}), "unprintable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header_names_its_file_and_the_cause(tmp_path, data, message):
    with pytest.raises(UsageError, match=message) as raised:
        load_weights(write(tmp_path / "m", {"model.safetensors": data}))
    assert "model.safetensors" in str(raised.value)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no config.json and no safetensors"),
        ({"config.json": b""}, "it is empty"),
        ({"config.json": b'{"a": 1,'}, "line 1"),
        ({"config.json": LFS_POINTER}, "Git LFS pointer"),
        ({"config.json": {"model_type": "t5"}, "model.safetensors": LFS_POINTER}, "Git LFS pointer"),
        ({"model.safetensors.index.json": {}}, "no weight_map"),
        ({"model.safetensors.index.json": {"weight_map": {"w": "../w"}}}, "not a file of the model"),
        ({"model.safetensors.index.json": {"weight_map": {"w": "w.safetensors"}}}, "w.safetensors is missing"),
        (
            {"adapter_config.json": {"base_model_name_or_path": "org/base"}, "adapter_model.safetensors": entry()},
            "Name org/base instead",
        ),
    ],
)
def test_a_folder_that_will_not_do(tmp_path, files, message):
    with pytest.raises(UsageError, match=message):
        load_weights(write(tmp_path / "m", files))


def test_a_pipe_is_refused_rather_than_waited_on(tmp_path):
    os.mkfifo(tmp_path / "config.json")
    with pytest.raises(UsageError, match="not a regular file"):
        load_weights(".")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("./runs/step-5OO", "did you mean runs/step-500"),
        ("runs/step-50", "did you mean runs/step-500"),
        ("/no/such/folder", "no file or folder /no/such/folder"),
        ("config.json", "^There is no file or folder"),
        ("x" * 5000, "no file or folder"),
        ("", "a folder or a hub name"),
        ("https://example.invalid/org/model", "a folder or a hub name"),
        ("runs/step-500/model.gguf", "neither a .json"),
    ],
    ids=lambda value: value[:30],
)
def test_a_path_that_will_not_do(tmp_path, model, message):
    write(tmp_path / "runs/step-500", {"model.gguf": b"GGUF"})
    with pytest.raises(UsageError, match=message):
        load_weights(model)


def cache(folder, model, files, revision="abc"):
    repository = folder / f"models--{model.replace('/', '--')}"
    write(repository / "snapshots" / revision, files)
    return repository


def test_the_cache_comes_before_built_in_shapes_but_not_for_the_default(home):
    cache(home / "hub", "Qwen/Qwen2.5-1.5B", sharded())
    assert load_weights("Qwen/Qwen2.5-1.5B").source == "safetensors headers in the local cache"
    assert load_weights(None).source == "built-in shapes"


def test_the_cache_follows_hf_hub_cache_and_the_main_branch(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "elsewhere"))
    repository = cache(tmp_path / "elsewhere", "org/m", sharded(), "older")
    os.utime(repository / "snapshots/older", (0, 0))
    cache(tmp_path / "elsewhere", "org/m", {"config.json": TINY}, "newer")
    assert len(load_weights("org/m").tensors) == TINY_TENSORS
    write(repository / "refs", {"main": b"older"})
    assert names(load_weights("org/m")) == names(load_weights(str(repository))) == SHARDED_NAMES


def test_a_cache_with_only_a_tokenizer_is_passed_over(home):
    cache(home / "hub", "Qwen/Qwen3-8B", {"tokenizer.json": {}})
    assert load_weights("Qwen/Qwen3-8B").source == "built-in shapes"


def test_dimensions_come_from_the_config_alone(tmp_path):
    shape = load_shape(write(tmp_path / "m", {"config.json": TINY, "model.safetensors": b"damaged"}))
    assert (shape.layers, shape.kv_heads, shape.head_dim) == (2, 2, 2)
    with pytest.raises(UsageError, match=r"no config\.json"):
        load_shape(write(tmp_path / "bare", sharded()))
