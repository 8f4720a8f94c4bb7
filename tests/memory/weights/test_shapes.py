import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncclcheck.memory.checkpoint import parameters_of
from ncclcheck.memory.config import FAMILY_DEFAULTS, shape_from_config
from ncclcheck.memory.shapes import named_parameters, parameter_count, shrink
from ncclcheck.memory.weights.load import load_shape, load_weights
from ncclcheck.model.errors import UsageError
from ncclcheck.model.weights import DTYPE_BYTES, Tensor, Weights
from tests.memory.weights.files import TINY


def shape_of(config):
    return shape_from_config(config, model="m", source="config.json")


def dimensions(family, layers, hidden, intermediate, heads, kv_heads, vocab, **rest):
    keys = (
        "model_type",
        "num_hidden_layers",
        "hidden_size",
        "intermediate_size",
        "num_attention_heads",
        "num_key_value_heads",
        "vocab_size",
    )
    return dict(zip(keys, (family, layers, hidden, intermediate, heads, kv_heads, vocab), strict=True)) | rest


def test_the_default_model():
    weights = load_weights(None)
    assert (weights.model, weights.source, weights.attention_heads) == ("Qwen/Qwen2.5-1.5B", "built-in shapes", 12)
    assert (len(weights.tensors), weights.nbytes) == (338, 2 * 1_543_714_304)
    assert weights.tensors[4] == Tensor("model.layers.0.self_attn.k_proj.bias", (256,), "bfloat16")


def test_the_default_model_imports_nothing_slow():
    code = "import sys, ncclcheck.memory.weights.load as w; w.load_weights(None); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "ncclcheck.memory.shapes" in modules
    assert not {"huggingface_hub", "torch", "numpy"} & set(modules)


@pytest.mark.parametrize(
    ("model", "published"),
    [
        ("Qwen/Qwen2.5-0.5B-Instruct", 494_032_768),
        ("Qwen/Qwen2.5-3B", 3_085_938_688),
        ("qwen/qwen2.5-7b-instruct", 7_615_616_512),
        ("Qwen/Qwen2.5-14B", 14_770_033_664),
        ("Qwen/Qwen2.5-32B-Instruct", 32_763_876_352),
        ("Qwen/Qwen2.5-72B", 72_706_203_648),
        ("Qwen/Qwen3-0.6B", 596_049_920),
        ("Qwen/Qwen3-1.7B-Base", 1_720_574_976),
        ("Qwen/Qwen3-4B-Instruct-2507", 4_022_468_096),
        ("Qwen/Qwen3-8B", 8_190_735_360),
        ("Qwen/Qwen3-14B", 14_768_307_200),
        ("Qwen/Qwen3-32B", 32_762_123_264),
        ("Qwen/Qwen3-30B-A3B", 30_532_122_624),
        ("meta-llama/Llama-3.2-1B", 1_235_814_400),
        ("meta-llama/Llama-3.2-3B", 3_212_749_824),
        ("meta-llama/Meta-Llama-3.1-8B-Instruct", 8_030_261_248),
        ("meta-llama/Llama-3.1-70B", 70_553_706_496),
        ("meta-llama/Llama-Guard-3-1B", 1_498_482_688),
    ],
)
def test_built_in_shapes_have_the_published_size(model, published):
    assert parameter_count(load_shape(model)) == published


@pytest.mark.parametrize("model", ["Qwen/Qwen3-8B-AWQ", "Qwen/Qwen2.5-7B-Instruct-GPTQ-Int4", "someone/Qwen3-8B"])
def test_a_similar_name_is_not_taken_for_a_built_in(model):
    with pytest.raises(UsageError, match="HF_HUB_OFFLINE is set"):
        load_weights(model)


@pytest.mark.parametrize(
    ("config", "published"),
    [
        pytest.param(dimensions("llama", 32, 4096, 11008, 32, None, 32000), 6_738_415_616, id="Llama-2-7B"),
        pytest.param(dimensions("mistral", 32, 4096, 14336, 32, 8, 32000), 7_241_732_096, id="Mistral-7B"),
        pytest.param(
            dimensions("mixtral", 32, 4096, 14336, 32, 8, 32000, num_local_experts=8), 46_702_792_704, id="Mixtral-8x7B"
        ),
        pytest.param(dimensions("qwen2", 28, 3584, 18944, 28, 4, 152064), 7_615_616_512, id="Qwen2.5-7B"),
        pytest.param(
            dimensions("qwen2_moe", 24, 2048, 5632, 16, 16, 151936, num_experts=60, moe_intermediate_size=1408),
            14_315_784_192,
            id="Qwen1.5-MoE-A2.7B",
        ),
        pytest.param(dimensions("qwen3", 36, 4096, 12288, 32, 8, 151936), 8_190_735_360, id="Qwen3-8B"),
        pytest.param(
            dimensions(
                "qwen3_moe", 48, 2048, 6144, 32, 4, 151936, head_dim=128, num_experts=128, moe_intermediate_size=768
            ),
            30_532_122_624,
            id="Qwen3-30B-A3B",
        ),
        pytest.param(dimensions("gemma", 18, 2048, 16384, 8, 1, 256000), 2_506_172_416, id="gemma-2b"),
        pytest.param(dimensions("gemma2", 26, 2304, 9216, 8, 4, 256000), 2_614_341_888, id="gemma-2-2b"),
        pytest.param(dimensions("gemma3_text", 26, 1152, 6912, 4, 1, 262144), 999_885_952, id="gemma-3-1b"),
    ],
)
def test_a_config_gives_the_published_size(config, published):
    assert parameter_count(shape_of(config)) == published


def test_a_nested_config_takes_its_familys_defaults_and_the_outer_dtype():
    text = {"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}
    shape = shape_of({"model_type": "gemma3", "dtype": "float32", "text_config": text})
    assert (parameter_count(shape), shape.dtype) == (3_880_263_168, "float32")
    assert shape.source == "config.json, language model only"


def test_only_the_sparse_layers_have_experts():
    routing = {"num_experts": 2, "moe_intermediate_size": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3]}
    shape = shape_of(TINY | routing | {"model_type": "qwen3_moe", "num_hidden_layers": 6})
    routers = [tensor.name for tensor in named_parameters(shape) if tensor.name.endswith("mlp.gate.weight")]
    assert routers == ["model.layers.1.mlp.gate.weight", "model.layers.5.mlp.gate.weight"]
    assert shape_of(TINY | routing | {"model_type": "mixtral"}).experts.layers == (0, 1)


@pytest.mark.parametrize("family", FAMILY_DEFAULTS)
def test_a_checkpoints_tensors_sort_back_into_declaration_order(family):
    extras = {"num_experts": 11, "moe_intermediate_size": 4, "attention_bias": True, "mlp_bias": True}
    declared = named_parameters(shape_of(TINY | extras | {"model_type": family, "num_hidden_layers": 11}))
    assert parameters_of(sorted(declared, key=lambda tensor: tensor.name), tied_embeddings=False) == declared


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "mamba"}, "'mamba' model, cannot be worked out"),
        ({"model_type": None}, "no model_type"),
        ({"hidden_size": 0}, "hidden_size"),
        ({"hidden_size": "wide"}, "hidden_size"),
        ({"vocab_size": None}, "vocab_size"),
        ({"num_hidden_layers": 10**12}, "num_hidden_layers"),
        ({"max_position_embeddings": 10**400}, "max_position_embeddings"),
        ({"max_position_embeddings": -1}, "max_position_embeddings"),
        ({"num_attention_heads": 3}, "does not divide among 3"),
        ({"torch_dtype": "fp17"}, "fp17"),
        ({"model_type": "mixtral"}, "experts is missing"),
        ({"model_type": "mixtral", "num_local_experts": 4096, "num_hidden_layers": 4096}, "too many"),
    ],
)
def test_a_config_that_is_not_understood_is_refused(change, message):
    with pytest.raises(UsageError, match=message):
        shape_of(TINY | change)


TENSORS = st.lists(
    st.builds(
        Tensor,
        st.text(max_size=3),
        st.lists(st.integers(0, 3000), max_size=3).map(tuple),
        st.sampled_from(sorted(DTYPE_BYTES)),
    ),
    min_size=1,
    max_size=20,
)


@settings(derandomize=True, deadline=None, database=None)
@given(TENSORS, st.integers(160, 2**26))
def test_shrinking_keeps_names_dtypes_and_proportions(tensors, total):
    weights = Weights(model="m", source="test", tensors=tensors)
    small = shrink(weights, total)
    if weights.nbytes <= total:
        assert small == weights
        return
    slack = sum(DTYPE_BYTES[tensor.dtype] for tensor in tensors)
    assert total - slack <= small.nbytes <= total
    for before, after in zip(tensors, small.tensors, strict=True):
        assert (after.name, after.dtype) == (before.name, before.dtype)
        assert after.nbytes > 0
        assert after.nbytes == pytest.approx(before.nbytes * total / weights.nbytes, abs=slack)


def test_shrinking_below_one_element_each_is_refused():
    with pytest.raises(UsageError, match="338 tensors"):
        shrink(load_weights(None), 675)
