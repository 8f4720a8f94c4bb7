"""Workloads like those of real launches, and what the rules say of them."""

from msgspec.structs import replace

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.diagnosis.verdict.conclude import make_report
from ncclcheck.memory.budget import predict_memory
from ncclcheck.model.facts import Facts
from ncclcheck.model.workload import Knob, ServerLoad, TrainerLoad, Workload

SMALL = "Qwen/Qwen2.5-1.5B-Instruct"
VERL_KNOBS = {
    "utilization": Knob("rollout.gpu_memory_utilization", "trainer"),
    "sleeps": Knob("rollout.free_cache_engine", "trainer", {"true": "True"}),
    "token_cap": Knob("actor.ppo_max_token_len_per_gpu", "trainer"),
    "sequence_parallel": Knob("actor.ulysses_sequence_parallel_size", "trainer"),
    "idle_optimizer_offload": Knob("actor.fsdp_config.optimizer_offload", "trainer", {"true": "True"}),
    "idle_parameter_offload": Knob("actor.fsdp_config.param_offload", "trainer", {"true": "True"}),
    "logits": Knob("model.use_fused_kernels", "trainer", {"fused": "True"}),
}
TRL_KNOBS = {
    "utilization": Knob("--gpu_memory_utilization", "server"),
    "max_model_len": Knob("--max_model_len", "server"),
    "micro_batch": Knob("--per_device_train_batch_size", "trainer"),
    "lora_rank": Knob("--lora_r", "trainer", also={"--use_peft": ""}),
}


def grpo(**settings):
    usual = TrainerLoad(sharding="ddp", precision="mixed", checkpointing=True, attention="sdpa", micro_batch=4)
    return replace(usual, **{"prompt_length": 512, "response_length": 1024, **settings})


def trl(model=SMALL, **trainer):
    server = ServerLoad(devices=[0, 1], tensor_parallel=2)
    return Workload(model=model, server=server, trainer=grpo(devices=[2, 3], gpus=2, **trainer), knobs=TRL_KNOBS)


def verl(gpus=8, utilization=0.8, cap=16384, prompt=8192, sleeps=True, **workload):
    trainer = grpo(gpus=gpus, sharding="fsdp", token_cap=cap, sequence_parallel=2, micro_batch=None)
    return Workload(
        model="Qwen/Qwen3-14B",
        server=ServerLoad(tensor_parallel=2, utilization=utilization, sleeps=sleeps),
        trainer=replace(trainer, prompt_length=prompt, response_length=8192, attention="flash"),
        colocated=True,
        knobs=VERL_KNOBS,
        **workload,
    )


def large_verl(**settings):
    return verl(gpus=64, utilization=0.6, cap=25000, prompt=18000, **settings)


def report_for(workload, hardware):
    facts = Facts(memory=predict_memory(workload, hardware, None))
    return make_report("plan", "A verdict.", judge(facts), [], facts)
