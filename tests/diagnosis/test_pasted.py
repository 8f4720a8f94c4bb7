"""Logs as they reach a bug report: cut short, marked up, or with only one side's words."""

import json

import pytest

from tests.diagnosis.support import errors, explained, raised
from tests.rules.judging import findings_for

CHAIN = "\nDuring handling of the above exception, another exception occurred:\n\n"
CUT = (
    'Traceback (most recent call last):\n  File "/venv/vllm/v1/core/kv_cache_utils.py", line 9, in check\n'
    '    raise ValueError("No available memory for the cache blocks. "\n'
)
NO_ANSWER = "n1:7:9 [0] net_ib.cc:9 NCCL WARN NET/IB: Got completion from peer 192.0.2.7<1> with status=12 opcode=0\n"
UPDATE = "[2025-05-02 10:00:00 TP0] Failed to update parameter online: "
ENGINE_GONE = "ERROR 05-01 10:00:00 [core_client.py:5] Engine core proc EngineCore_0 died unexpectedly\n"
TRAIL = "n1:7:9 [0] NCCL INFO transport/net_socket.cc:336 -> 2\n"


@pytest.mark.parametrize(
    ("log", "id"),
    [
        (CUT, "no-kv-cache"),
        (CUT + '  File "/job/hook.py", line 3, in fail\nKeyError: 4\n', "first-exception"),
        ("`OSError: [Errno 28] No space left on device`\n", "disk-full"),
        (
            "n1:7:7 [0] transport/[nvls.cc:2](http://nvls.cc:2/) NCCL WARN Cuda failure 1 'invalid argument'",
            "nvls-failed",
        ),
        (UPDATE + "start (64) + length (64) exceeds dimension size (64)..", "weight-shape-mismatch"),
        (UPDATE + "'model.layers.0.mlp.gate.weight'. The full weights", "weight-name-unknown"),
        ("RuntimeError: NCCL weight transfer would be a no-op.", "pynccl-disabled"),
        ("10:00:00   ERROR Error: Trainer failed with exit code 1", "launcher-summary"),
        (raised("AssertionError: Check batch related parameters. train_batch_size is not equal"), "batch-indivisible"),
        (raised("NotImplementedError: sequence_length=600 is larger than max_length=512"), "prompt-too-long"),
        ("srun: error: *** STEP 8.0 CANCELLED AT 2025-05-01T10:00:00 DUE TO TIME LIMIT ***", "slurm-ended-job"),
        (TRAIL + "n1:7:8 [0] socket.cc:49 NCCL WARN Connection closed by remote peer n1<1>", "nccl-transport-failed"),
        ("  | vllm.v1.engine.exceptions.EngineDeadError: stopped\n  +------\n", "engine-died"),
        (ENGINE_GONE + raised("vllm.v1.engine.exceptions.EngineDeadError: stopped"), "engine-died"),
        (raised("RuntimeError: Runtime error: unhandled system error"), "nccl-error"),
        ("KeyError: 'lm_head.weight'", "weight-name-unknown"),
        ("  1024  256  float  sum  -1  9.1  0.11  0.11  0  9.0  0.11  0.11  17", "wrong-contents"),
        ("Could not override 'trainer.gpus'.\nTo append to your config use +trainer.gpus=8", "option-refused"),
        ("core_worker.cc:203: Failed to register worker 01ff to Raylet. IOError", "ray-did-not-start"),
        (NO_ANSWER + TRAIL, "rdma-transfer-failed"),
    ],
)
def test_it_is_the_one_error(log, id):
    assert errors(findings_for(log)) == [id]


@pytest.mark.parametrize(
    "echo", ["RuntimeError: Engine core initialization failed.", "openai.APIConnectionError: Connection error."]
)
def test_a_refused_connection_under_an_echo_is_part_of_it(echo):
    log = raised("ConnectionRefusedError: [Errno 111] Connection refused") + CHAIN + raised(echo)
    assert [finding.id for finding in findings_for(log)] == [findings_for(raised(echo))[0].id]


def test_an_exception_goes_before_the_transfer_that_its_end_broke():
    [finding] = findings_for(raised("KeyError: 'answer'", 9), NO_ANSWER)
    assert (finding.id, finding.ranks) == ("first-exception", [9])


@pytest.mark.parametrize(
    "log",
    [
        "*** SIGTERM received at time=1700000000 on cpu 7 ***\n",
        ENGINE_GONE,
        "  1024  256  float  sum  -1  9.1  0.11  0.11  0  9.0  0.11  0.11  0\n",
    ],
)
def test_what_a_good_run_also_prints_is_no_error(log):
    assert errors(findings_for(log)) == []


@pytest.mark.parametrize(("caller", "confidence"), [("load_model", "possible"), ("update_weights", "likely")])
def test_an_unknown_expert_is_blamed_on_the_trainer_only_in_a_sync(caller, confidence):
    log = (
        f'Traceback (most recent call last):\n  File "/venv/vllm/worker.py", line 1, in {caller}\n'
        "  File \"/venv/vllm/moe.py\", line 2, in load_weights\nKeyError: 'layers.0.mlp.experts.w2_weight'\n"
    )
    assert [(each.id, each.confidence) for each in findings_for(log)] == [("weight-name-unknown", confidence)]


def test_a_trainer_that_hangs_polling_is_told_to_start_its_server():
    [finding] = findings_for("Server is not up yet. Retrying in 2.0 seconds...\n", hung=True)
    assert finding.id == "server-unreachable"


def ras(counts, missing=()):
    ranks = [{"rank": rank, "collective_counts": {"AllReduce": count}} for rank, count in enumerate(counts)]
    group = {"hash": "0x1", "ranks": ranks, "missing_ranks": [{"rank": rank} for rank in missing]}
    return json.dumps({"nccl_version": "2.28.7", "communicators_count": 1, "communicators": [group]}, indent=2)


@pytest.mark.parametrize(
    ("text", "id", "ranks"),
    [(ras([9, 8, 9, 8]), "ras-rank-behind", [1, 3]), (ras([9, 9], missing=[2]), "ras-process-gone", [2])],
)
def test_ncclras_json_names_the_ranks(text, id, ranks):
    first = explained({"ras.json": text}, hung=True).findings[0]
    assert (first.id, first.ranks) == (id, ranks)


def test_ncclras_json_of_a_healthy_job_has_no_finding():
    assert explained({"ras.json": ras([9, 9])}).findings == []
