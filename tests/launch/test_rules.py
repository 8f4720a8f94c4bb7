"""Each fault in a launch, its sound neighbour, and the commands that its first fix gives."""

import pytest

from ncclcheck.diagnosis.judging.fixes import edits_of, fit_to_launch
from ncclcheck.launch.rewrite import changed_statements, joined, shells
from ncclcheck.model.report import Fix
from tests.launch.reading import MODEL, problems, read

SERVE = f"trl vllm-serve --model {MODEL}"
TRAIN = "accelerate launch --num_processes 2 grpo.py --use_vllm --vllm_mode server"
VERL = f"python3 -m verl.trainer.main_ppo actor_rollout_ref.model.path={MODEL}"
OPENRLHF = f"python3 -m openrlhf.cli.train_ppo_ray --pretrain {MODEL} --advantage_estimator rloo --init_kl_coef 0"
DYNAMIC = "actor_rollout_ref.actor.use_dynamic_bsz=True data.max_prompt_length=18000 data.max_response_length=2000"
EXPANDABLE = "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"


def pair(server="", trainer="", before_server="", before_trainer="", on=("0", "6,7")):
    return (
        f"{before_server} CUDA_VISIBLE_DEVICES={on[0]} {SERVE} {server} &\n"
        f"{before_trainer} CUDA_VISIBLE_DEVICES={on[1]} {TRAIN} {trainer}"
    )


FAULTS = [
    ("shared-gpu", f"{SERVE} &\n{TRAIN}", {}),
    ("shared-gpu", f"export CUDA_VISIBLE_DEVICES=4,5,6\n{SERVE} &\n{TRAIN}", {}),
    ("shared-gpu", f"{SERVE} -tp 4 -dp 2 &\naccelerate launch grpo.py --use_vllm", {}),
    ("shared-gpu", f"{SERVE} &\ndeepspeed --num_gpus 2 grpo.py --use_vllm", {}),
    ("shared-gpu", f"CUDA_VISIBLE_DEVICES=7 {SERVE} &\npython grpo.py --use_vllm", {}),
    ("shared-gpu", f"{SERVE} &\naccelerate launch --gpu_ids 0,1 grpo.py --use_vllm", {}),
    ("more-gpus-than-exist", pair("-tp 2"), {}),
    ("more-gpus-than-exist", pair(on=("0", "7,8")), {}),
    ("more-gpus-than-exist", f"{VERL} trainer.n_gpus_per_node=16", {}),
    ("idle-gpus", pair(on=("0,1", "6,7")), {}),
    ("idle-gpus", pair(on=("0", "5,6,7")), {}),
    ("tensor-parallel-indivisible", pair("-tp 5", on=("0,1,2,3,4", "6,7")), {}),
    ("tensor-parallel-indivisible", pair("-tp 3", on=("0,1,2", "6,7")), {}),
    ("tensor-parallel-indivisible", f"{VERL} trainer.n_gpus_per_node=1", {}),
    ("colocation-refused", f"{OPENRLHF} --colocate_all_models --vllm_num_engines 2", {}),
    ("data-parallel-refused", pair("-dp 2", on=("0,1", "6,7")), {"trl": "1.3.0", "vllm": "0.15.0"}),
    ("cumem-mismatch", pair(before_server="NCCL_CUMEM_ENABLE=0"), {}),
    ("cumem-mismatch", pair(before_trainer="NCCL_CUMEM_ENABLE=1"), {"trl": "0.21.0", "vllm": "0.10.1.1"}),
    ("setting-mismatch", pair(before_trainer="NCCL_P2P_DISABLE=1"), {}),
    ("port-in-use", pair("--port 51216", "--vllm_server_port 51216 --vllm_group_port 51216"), {}),
    ("ports-differ", pair("--port 8001"), {}),
    ("ports-differ", pair(trainer="--vllm_server_base_url http://localhost:9000"), {}),
    ("setting-not-a-number", "export NCCL_P2P_DISABLE=true\n" + pair(), {}),
    ("setting-misspelt", "export NCCL_DISABLE_P2P=1\n" + pair(), {}),
    ("server-unused", pair().replace(" --vllm_mode server", ""), {"trl": "1.2.0"}),
    ("weight-transfer-off", pair().replace("trl vllm-serve --model", "vllm serve"), {"trl": "1.20.0"}),
    ("sleep-expandable-segments", f"export {EXPANDABLE}\n{VERL}", {"vllm": "0.11.0"}),
    ("sleep-expandable-segments", f"export {EXPANDABLE}\nray job submit -- {VERL}", {"vllm": "0.11.0"}),
    ("ipc-expandable-segments", f"{EXPANDABLE} {OPENRLHF} --colocate_all_models --vllm_num_engines 8", {}),
    ("custom-allreduce-error", pair("-tp 2", before_server=EXPANDABLE, on=("0,1", "6,7")), {}),
    ("token-cap-too-low", f"{VERL} {DYNAMIC}", {}),
    ("token-cap-too-low", pair("--max-model-len 1024", "--max_completion_length 2048"), {}),
    ("command-cut-short", f"{VERL} \\\n  # small\n  trainer.n_gpus_per_node=4", {}),
    ("command-cut-short", f"{VERL} \\ \n  trainer.n_gpus_per_node=4", {}),
]


@pytest.mark.parametrize(("fault", "script", "assume"), FAULTS)
def test_a_fault_is_found_alone_and_its_first_fix_cures_it(fault, script, assume):
    found = problems(script, gpus=8, assume=assume)
    assert list(found) == [fault]
    launch = read(script, gpus=8, assume=assume)
    corrected = joined(shells(launch, changed_statements(launch, edits_of(found[fault].fixes[0], launch))))
    assert not problems(corrected, gpus=8, assume=assume), corrected


@pytest.mark.parametrize(
    ("fault", "script", "assume"),
    [
        ("version-conflict", pair(), {"trl": "0.24.0", "vllm": "0.11.0"}),
        ("launch-refused", pair().replace("trl vllm-serve --model", "vllm serve"), {"trl": "0.24.0"}),
        ("ray-placement-waits", f"{OPENRLHF} --vllm_num_engines 2", {}),
    ],
)
def test_a_fault_that_no_change_to_the_commands_cures(fault, script, assume):
    assert list(problems(script, gpus=8, assume=assume)) == [fault]


@pytest.mark.parametrize(
    ("script", "assume"),
    [
        (pair(), {}),
        (pair(), {"trl": "0.21.0", "vllm": "0.10.1.1"}),
        (pair(), {"trl": "0.24.0", "vllm": "0.10.2"}),
        (pair("--port 8001", "--vllm_server_port 8001", "NCCL_P2P_DISABLE=0"), {}),
        (pair(on=("$SERVER_GPUS", "0,1")), {}),
        (pair("-tp $(count)", on=("0,1", "6,7")), {}),
        (f"{SERVE} &\n{TRAIN} --vllm_server_host node2", {}),
        (f"srun -w $A {SERVE} &\nsrun -w $B {TRAIN}", {}),
        (f"{SERVE} --port 9000 &\nCUDA_VISIBLE_DEVICES=1 python train.py", {}),
        (f"vllm serve {MODEL} &\npython eval.py", {}),
        (f"{SERVE} &\naccelerate launch --gpu_ids 6,7 grpo.py --use_vllm", {}),
        (f"vllm serve {MODEL} &\nCUDA_VISIBLE_DEVICES=1 trl grpo --num_generations 4", {"trl": "0.24.0"}),
        (f"{VERL} {DYNAMIC} actor_rollout_ref.actor.ulysses_sequence_parallel_size=2", {}),
        (f"export {EXPANDABLE}\n{VERL}", {"vllm": "0.26.0"}),
    ],
)
def test_a_sound_launch_gets_no_warning(script, assume):
    assert not problems(script, gpus=8, assume=assume)


@pytest.mark.parametrize("launcher", ["torchrun --nproc-per-node $N", "accelerate launch --config_file absent.yaml"])
@pytest.mark.parametrize(("gpu", "severity"), [(0, "error"), (7, "warning")])
def test_a_shared_gpu_is_no_error_if_it_rests_on_an_assumed_count(launcher, gpu, severity):
    script = f"CUDA_VISIBLE_DEVICES={gpu} {SERVE} &\n{launcher} grpo.py --use_vllm"
    assert problems(script, gpus=8)["shared-gpu"].severity == severity


def test_a_modest_server_has_room_for_a_rank_but_not_for_a_trainer_that_spreads():
    server = f"CUDA_VISIBLE_DEVICES=1 {SERVE} --gpu_memory_utilization 0.5 &\n"
    assert "shared-gpu" not in problems(server + TRAIN, gpus=2)
    assert problems(server + "python grpo.py --use_vllm", gpus=2)["shared-gpu"].severity == "warning"


@pytest.mark.parametrize("flag", ["--num_gpus 1", "--include math", "--gpu_ids 0"])
def test_a_scripts_own_flag_is_not_taken_for_a_launchers(flag):
    [fix] = problems(f"{SERVE} &\npython grpo.py --use_vllm {flag}", gpus=8)["shared-gpu"].fixes
    assert fix.command.endswith(f"CUDA_VISIBLE_DEVICES=1 python grpo.py --use_vllm {flag}")


def test_gpus_from_accelerates_config_are_moved_by_its_flag(tmp_path):
    (tmp_path / "a.yaml").write_text("gpu_ids: '0'\n")
    script = f"{SERVE} &\naccelerate launch --config_file a.yaml grpo.py --use_vllm"
    [fix] = problems(script, gpus=2, folder=tmp_path)["shared-gpu"].fixes
    assert fix.command.endswith("accelerate launch --config_file a.yaml --gpu_ids 1 grpo.py --use_vllm")


@pytest.mark.parametrize(
    ("script", "fix", "expected"),
    [
        (
            'vllm serve "$M" --gpu_memory_utilization="0.9" > log &  # fast',
            Fix("", "server", flags={"--gpu-memory-utilization": "0.5", "--enforce-eager": ""}),
            'vllm serve "$M" --gpu_memory_utilization="0.5" --enforce-eager > log &  # fast',
        ),
        (
            'A=(\n  --port 1  # é\n)\nvllm serve m "${A[@]}"',
            Fix("", "server", flags={"--port": "2"}),
            "A=(\n  --port 2  # é\n)",
        ),
        (
            'python -m verl.trainer.main_ppo \\\n    a.b=1 "$@"',
            Fix("", "trainer", flags={"c.d": "True"}),
            'python -m verl.trainer.main_ppo \\\n    a.b=1 \\\n    c.d=True "$@"',
        ),
        (
            'serve() { vllm serve m --port 1 "$@"; }\nserve --dtype half',
            Fix("", "server", flags={"--port": "2"}),
            "serve --dtype half --port 2",
        ),
        (
            "accelerate launch train.py --lr 1",
            Fix("", "trainer", flags={"--num_processes": "2", "--lr": None}),
            "accelerate launch --num_processes 2 train.py",
        ),
        (
            "export NCCL_ALGO=Ring\nNCCL_PROTO=LL vllm serve m",
            Fix("", "server", {"NCCL_ALGO": None, "NCCL_PROTO": None, "NCCL_NET": "a b"}),
            "NCCL_NET='a b' env -u NCCL_ALGO vllm serve m",
        ),
        (
            """ray job submit --runtime-env-json='{"working_dir": "."}' -- python -m verl.trainer.main_ppo""",
            Fix("", "both", {"NCCL_ALGO": "Ring"}),
            """ray job submit --runtime-env-json='{"working_dir":".","env_vars":{"NCCL_ALGO":"Ring"}}' -- """
            "python -m verl.trainer.main_ppo",
        ),
    ],
)
def test_only_the_change_is_made(script, fix, expected):
    fit_to_launch(fix, read(script))
    assert fix.command == expected


def test_a_port_that_the_script_waits_on_stays_the_servers():
    [fix] = problems("PORT=8000\n" + pair("--port $PORT", "--vllm_server_port 8001"), gpus=8)["ports-differ"].fixes
    assert fix.command.endswith("--vllm_server_port 8000")


def test_an_unknown_is_listed_once_with_what_was_assumed():
    [unknown] = read("torchrun --nproc-per-node $N grpo.py --per_device_train_batch_size 1", gpus=2).unknowns
    assert (unknown.key, unknown.assumed) == ("N", "2")
