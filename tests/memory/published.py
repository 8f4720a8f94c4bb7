"""Memory figures that others measured and published, with the settings that gave them."""

from typing import NamedTuple

from ncclcheck.memory.budget import predict_memory
from ncclcheck.model.workload import ServerLoad, TrainerLoad, Workload

PLANNER = "https://github.com/llm-d-incubation/llm-d-planner/tree/56dc5b76ca53/accuracy/results"
BENCHMARK = (
    "https://github.com/llm-d/llm-d-benchmark/blob/259334868c50/config_explorer/empirical-vllm-memory-results.md"
)
VLLM_ISSUE = "https://github.com/vllm-project/vllm/issues/15815"
VERIFIERS = "a verifiers user's log; 0.95 was vf-vllm's default, and the cache is its 3,119,136 tokens"
TORCHTUNE = "https://github.com/pytorch/torchtune/blob/bd2a0fc7c314/README.md"
TORCHTITAN = "https://github.com/pytorch/torchtitan/blob/main/benchmarks/llama3_h100_202412_torchtitan.md"


class StartUp(NamedTuple):
    model: str
    gpu_gib: float
    version: str | None
    tensor_parallel: int
    utilization: float
    max_model_len: int
    weights_gib: float
    kv_cache_gib: float
    source: str
    activations_gib: float | None = None
    non_torch_gib: float | None = None
    kv_dtype: str | None = None

    @property
    def name(self):
        return f"{self.model.split('/')[1]} tp{self.tensor_parallel} {self.version} {self.kv_dtype or ''}".strip()

    def predict(self):
        settings = ("tensor_parallel", "utilization", "max_model_len", "kv_dtype")
        load = ServerLoad(**{name: getattr(self, name) for name in settings})
        workload = Workload(model=self.model, vllm_version=self.version, server=load)
        return predict_memory(workload, f"{self.tensor_parallel}x{self.gpu_gib}GiB", None).server


START_UPS = [
    StartUp("Qwen/Qwen2.5-1.5B-Instruct", 47.41, "0.8.5.post1", 2, 0.95, 8192, 1.4479, 41.64, VERIFIERS),
    StartUp("Qwen/Qwen2.5-7B-Instruct", 79.19, "0.19.0", 1, 0.95, 8192, 14.25, 58.53, PLANNER, 2.21, 0.24),
    StartUp("Qwen/Qwen2.5-7B-Instruct", 79.19, "0.19.0", 2, 0.95, 8192, 7.12, 63.84, PLANNER, 2.21, 2.06),
    StartUp("Qwen/Qwen2.5-7B-Instruct", 79.19, "0.19.0", 1, 0.95, 8192, 14.25, 58.53, PLANNER, 2.21, 0.24, "fp8"),
    StartUp("meta-llama/Llama-3.1-8B-Instruct", 79.19, "0.19.0", 1, 0.95, 32768, 14.99, 58.11, PLANNER, 1.89, 0.25),
    StartUp("meta-llama/Llama-3.1-8B-Instruct", 79.19, "0.19.0", 4, 0.95, 8192, 3.77, 67.44, PLANNER, 1.89, 2.13),
    StartUp("Qwen/Qwen3-14B", 79.19, "0.15.0", 1, 0.95, 8192, 27.52, 41.94, PLANNER, 5.64, 0.13),
    StartUp("Qwen/Qwen3-0.6B", 79.18, None, 1, 0.9, 16000, 1.12, 64.45, BENCHMARK, 5.56, 0.13),
    StartUp("Qwen/Qwen3-32B", 79.18, None, 1, 0.9, 16000, 61.03, 4.45, BENCHMARK, 5.64, 0.14),
    StartUp("Qwen/Qwen2.5-32B-Instruct", 44.42, None, 2, 0.9, 10000, 30.7098, 7.71, VLLM_ISSUE, 1.26, 0.3),
]


class Peak(NamedTuple):
    name: str
    model: str
    settings: dict
    gib: float
    source: str

    def predict(self):
        return predict_memory(Workload(model=self.model, trainer=TrainerLoad(**self.settings)), None, None).trainer


LLAMA_3B, LLAMA_8B, LLAMA_70B = "meta-llama/Llama-3.2-3B", "meta-llama/Llama-3.1-8B", "meta-llama/Llama-3.1-70B"
COMMON = {"attention": "flash", "accumulates": False, "logits": "full", "micro_batch": 2}
PACKED = COMMON | {"sharding": "ddp", "precision": "half", "checkpointing": False, "sequence_length": 4096}
COMPILED = PACKED | {"compiled": True}
CHUNKED = COMPILED | {"logits": "chunked"}
CHECKPOINTED = CHUNKED | {"checkpointing": True}
IN_BACKWARD = CHECKPOINTED | {"optimizer_in_backward": True}
EIGHT_BIT = IN_BACKWARD | {"activation_offload": True, "optimizer": "adamw8bit"}
# The tables do not give LoRA's ranks and targets: these are the recipes' defaults at the time.
LORA_3B = CHECKPOINTED | {"activation_offload": True, "lora_rank": 64}
LORA_3B |= {"lora_targets": ["q_proj", "v_proj", "output_proj", "mlp"]}
LORA_8B = CHECKPOINTED | {"sequence_length": 2048, "lora_rank": 8, "lora_targets": ["q_proj", "v_proj"]}
LORA_70B = LORA_8B | {"gpus": 8, "sharding": "fsdp", "lora_rank": 16, "lora_targets": ["q_proj", "k_proj", "v_proj"]}
TITAN = COMMON | {"gpus": 8, "sharding": "fsdp", "precision": "mixed", "sequence_length": 8192}
TITAN |= {"checkpointing": "selective"}
TITAN_LONG = TITAN | {"compiled": True, "checkpointing": True, "micro_batch": 1, "sequence_length": 32768}

PEAKS = [
    Peak("3B packed", LLAMA_3B, PACKED, 60.0, TORCHTUNE),
    Peak("3B compiled", LLAMA_3B, COMPILED, 51.0, TORCHTUNE),
    Peak("3B chunked loss", LLAMA_3B, CHUNKED, 42.9, TORCHTUNE),
    Peak("3B checkpointed", LLAMA_3B, CHECKPOINTED, 24.9, TORCHTUNE),
    Peak("3B optimizer in backward", LLAMA_3B, IN_BACKWARD, 23.1, TORCHTUNE),
    Peak("3B 8-bit AdamW", LLAMA_3B, EIGHT_BIT, 17.6, TORCHTUNE),
    Peak("3B LoRA", LLAMA_3B, LORA_3B, 8.5, TORCHTUNE),
    Peak("8B LoRA", LLAMA_8B, LORA_8B, 16.2, TORCHTUNE),
    Peak("70B LoRA on 8", LLAMA_70B, LORA_70B, 27.6, TORCHTUNE),
    Peak("8B FSDP on 8", LLAMA_8B, TITAN, 82.4, TORCHTITAN),
    Peak("8B FSDP compiled", LLAMA_8B, TITAN | {"compiled": True}, 77.0, TORCHTITAN),
    Peak("8B FSDP on 128", LLAMA_8B, TITAN | {"gpus": 128}, 67.0, TORCHTITAN),
    Peak("8B FSDP at 32k", LLAMA_8B, TITAN_LONG, 83.9, TORCHTITAN),
]
