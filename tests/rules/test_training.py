"""The wordings that trainers and their clients use for each fault, and the everyday errors that only resemble one."""

import pytest

from tests.rules.judging import findings_for
from tests.rules.test_serving import CLIENT, LOADER, raised

TRAINER = "trl/trainer/grpo_trainer.py"
WORDINGS = {
    "server-unreachable": [
        "ConnectionError: Servers not reachable after 240s: ['http://node-b:8000']",
        "TimeoutError: Inference server is not ready after 1801 (>1800) seconds. Aborting...",
        "TimeoutError: Timed out after 240s waiting for vLLM server at http://node-b:8000. Make sure it is running",
        "INFO - trl.extras.vllm_client - Server is not up yet. Retrying in 2.0 seconds...\n" * 30,
    ],
    "server-route-missing": ['Exception: Server 0 failed: {"detail":"Not Found"}'],
    "server-version-skew": ['Exception: Server 0 init failed: {"detail":[{"type":"missing","loc":["body"]}]}'],
    "server-call-failed": [
        "RuntimeError: Multiple errors: [Exception('Server 0 failed: 500, Internal Server Error')]",
        "RuntimeError: Multiple errors: [ConnectionError(ProtocolError('Connection aborted.'))]",
    ],
    "server-behind-proxy": ["Exception: Request failed: 503, <html><body>Service Unavailable"],
    "server-did-not-start": ["RuntimeError: Worker process 0 exited unexpectedly during initialization."],
    "sync-group-timeout": ["DistStoreError: wait timeout after 300000ms, keys: /broadcast_from/0/0"],
    "sync-barrier-failed": ["DistStoreError: wait timeout after 300000ms, keys: /broadcast_from/1/0"],
    "worker-extension-missing": ["AttributeError: 'Worker' object has no attribute 'init_communicator'"],
    "vllm-api-changed": ["No module named 'vllm.lora.models'"],
    "vllm-not-installed": ["ImportError: Unsloth: Please install vLLM before enabling `fast_inference`!"],
    "trl-api-changed": [
        "TRL CLI: error: argument command: invalid choice: 'vllm-serve' (choose from 'sft')",
        "ImportError: cannot import name 'GRPOConfig' from 'trl' (/venv/trl/__init__.py)",
    ],
    "trainer-transformers-clash": ["TypeError: Trainer.__init__() got an unexpected keyword argument 'tokenizer'"],
    "framework-needs-version": [
        "ImportError: Using tools with GRPOTrainer requires transformers version 5.0.0 or higher.",
        "AssertionError: The current version of vLLM does not support `enable_lora`. Please upgrade vLLM.",
    ],
    "weight-shape-mismatch": ["    assert param_data.shape == loaded_weight.shape\nAssertionError"],
    "weight-name-unknown": [
        "ValueError: There is no module or parameter named 'base_model'",
        "Exception: Call to collective_rpc method failed: 'layers.0.mlp.down_proj.base_layer.weight'",
        "RuntimeError: Worker failed with error ''visual.blocks.0.attn.qkv.weight'', please check the stack trace",
    ],
    "zero3-empty-weight": [
        "RuntimeError: Error(s) in loading state_dict for PeftModel:\n\tsize mismatch for a.weight: copying a param "
        "with shape torch.Size([8, 64]) from checkpoint, the shape in current model is torch.Size([0])."
    ],
    "unsloth-engine-missing": ["'Gemma2ForCausalLM' object has no attribute 'vllm_engine'"],
    "tensors-on-two-gpus": [
        "[worker] step failed: RuntimeError: Expected all tensors to be on the same device, but got index is on "
        "cuda:0, different from other tensors on cuda:2"
    ],
}
# An error that anything can raise, the frame under which it marks a known fault, and that fault.
MARKS = [
    ("KeyError: 'world_size'", f"{CLIENT}:init_communicator", "server-route-missing"),
    ("KeyError: 'prompt_ids'", f"{CLIENT}:generate", "server-version-skew"),
    ("EOFError", "trl/scripts/vllm_serve.py:lifespan", "server-did-not-start"),
    ("KeyError: 'prompt'", f"{TRAINER}:_generate_and_score_completions", "dataset-format-unfit"),
    ("TypeError: f() missing 1 required positional argument", f"{TRAINER}:_calculate_rewards", "reward-function-unfit"),
    ("RuntimeError: shape '[-1, 8]' is invalid for input of size 6", f"{TRAINER}:f", "batch-indivisible"),
    ("NameError: name 'x' is not defined", "unsloth_compiled_cache/UnslothGRPOTrainer.py:f", "unsloth-patch-unfit"),
    ("IndexError: pop from an empty deque", "deepspeed/runtime/zero/stage3.py:f", "zero3-trace-stale"),
    ("ModuleNotFoundError: No module named 'weave'", "trl/trainer/callbacks.py:f", "trl-imports-absent-package"),
]


def ids(text):
    return [finding.id for finding in findings_for(text)]


@pytest.mark.parametrize(("name", "text"), [(name, text) for name, texts in WORDINGS.items() for text in texts])
def test_a_message_needs_no_traceback(name, text):
    assert ids(text) == [name]


@pytest.mark.parametrize(("error", "frame", "name"), MARKS)
def test_an_everyday_error_marks_a_fault_only_under_its_frame(error, frame, name):
    assert ids(raised(error, frame)) == [name]
    assert name not in ids(raised(error, "rewards/maths.py:score"))


def test_an_error_inside_a_reward_function_is_not_blamed_on_its_caller():
    text = raised("NameError: name 'x' is not defined", "unsloth_compiled_cache/UnslothGRPOTrainer.py:f", "mine.py:g")
    assert ids(text) == ["first-exception"]


@pytest.mark.parametrize(
    ("shape", "cause", "confidence"),
    [("[0]", "ZeRO-3", "likely"), ("[1048576, 1]", "4-bit", "likely"), ("[512]", "different models", "possible")],
)
def test_the_shape_that_was_sent_shows_why_it_does_not_fit(shape, cause, confidence):
    error = f"AssertionError: Attempted to load weight (torch.Size({shape})) into parameter (torch.Size([2048]))"
    [finding] = findings_for(raised(error, LOADER))
    assert cause in finding.cause
    assert finding.confidence == confidence


def test_the_framework_to_upgrade_is_the_one_that_made_the_call():
    error = "ModuleNotFoundError: No module named 'vllm.lora.models'"
    [finding] = findings_for(raised(error, f"{TRAINER}:__init__", "unsloth_zoo/vllm_utils.py:patch_vllm"))
    assert finding.fixes[0].text.startswith("Upgrade unsloth and unsloth_zoo")


def test_a_message_that_the_run_recovered_from_is_no_error():
    assert not ids("No module named 'vllm.lora.models'\n" + "loading the dataset\n" * 50)


@pytest.mark.parametrize(
    "error",
    [
        "ImportError: cannot import name 'GRPOConfig' from 'trl' (unknown location)",
        "ModuleNotFoundError: No module named 'trl.trainer'; 'trl' is not a package",
    ],
)
def test_a_folder_or_file_named_trl_is_not_another_release(error):
    assert "trl-api-changed" not in ids(raised(error))


def test_a_distinctive_line_counts_before_the_rest_of_a_report_but_not_before_more_steps():
    error = "AttributeError: 'LlamaForCausalLM' object has no attribute 'vllm_engine'\n"
    assert ids(error + "- a package and its version\n" * 30) == ["unsloth-engine-missing"]
    assert not ids(error + "loading\n" * 30 + " 50%|#####     | 5/10 [00:05<00:05,  1.00s/it]\n")
