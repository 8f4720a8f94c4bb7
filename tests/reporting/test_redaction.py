import ipaddress
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncclcheck.logs import limits
from ncclcheck.logs.inputs import LogInput
from ncclcheck.reporting.bug_report.logs import learn_from, redacted_text
from ncclcheck.reporting.redaction.redactor import Redactor

seeded = settings(derandomize=True, deadline=None, max_examples=20, database=None)
KEPT = [
    'export HF_TOKEN=$(cat token.txt) WANDB_API_KEY="$KEY" hub_token=<HUB_TOKEN>',
    "vllm 0.10.1.1, vLLM version: 0.8.5.1+cu126",
    "nvidia-curand-cu12        10.3.5.147",
    "[pip3] nvidia-cublas-cu12==12.4.5.8",
    "site-packages/nvidia_cudnn_cu12-9.1.0.70.dist-info libcudnn.so.9.1.0.70",
    "opencv-python-headless    4.11.0.86",
    "Linux-5.15.167.4-microsoft-standard-WSL2",
    "busId 0000:3b:00.0 via mlx5_0:1/RoCE on enp1s0f0",
    "max_num_batched_tokens=8192 max_tokens: 512 'num_tokens': 123456789012 tokenizer='Qwen/Qwen2.5' token: 42",
    "eos_token='<|im_end|>' pad_token_id=151643 hf_token=None --max-tokens 100 NCCL_IB_PKEY=1",
    "lo:127.0.0.1<0> 127.0.1.1 0.0.0.0:8000 ::1 localhost netmask 255.255.255.0 no_proxy=10.0.0.0/8",
    "c10::DistBackendError at 12:30:45 [0] KeyError: 'lm_head.weight' https://pytorch.org/docs",
    'File "/root/.cache/x.py", line 3, in torch.distributed.barrier',
]


def redact(text, stand_ins=True, **options):
    redactor = Redactor(stand_ins=stand_ins, **options)
    redactor.learn(text)
    return redactor.text(text)


def streamed(data):
    log, redactor = LogInput.from_bytes("a.log", data), Redactor(stand_ins=True)
    learn_from([log], redactor)
    return "".join(redacted_text(log, redactor))


@pytest.mark.parametrize("line", KEPT)
def test_what_diagnosis_needs_is_kept(line):
    assert redact(line) == line


@pytest.mark.parametrize(
    "line",
    [
        "{}:41:41 [0] NCCL INFO Using network Socket",
        '{{"log": "x\\n{}:41:41 [0] NCCL INFO y"}}',
        "  host      : {}.corp.acme.com",
        "[0m{}:41:41 [0] NCCL INFO y",
        "MASTER_ADDR={}",
        "Waiting for http://{}:8000/health",
        "--vllm_server_host {}",
        "The IPv6 network addresses of ({}, 29500) cannot be retrieved",
        "srun: error: {}: task 3: Killed",
        "Connection closed by remote peer {}<41234>",
        "someone@{}:~$ ls",
        "Jan  5 10:00:00 {} kernel: NVRM: Xid",
    ],
)
@pytest.mark.parametrize("host", ["zeus", "dgx-h100-17"])
def test_a_host_is_replaced_everywhere_once_one_line_shows_it(line, host):
    result = redact(f"saved to /tmp/{host}_41.log\n{line.format(host)}")
    assert result.startswith("saved to /tmp/host-1_41.log")
    assert host not in result
    assert "acme" not in result


def test_two_hosts_stay_two_and_users_lose_their_names():
    text = "gpu-a1:1:1 [0] NCCL INFO\ngpu-a12:2:2 [0] NCCL INFO\n/home/alice/x /tmp/alice gpu-a1 HOME=/d/bob malice"
    assert redact(text) == (
        "host-1:1:1 [0] NCCL INFO\nhost-2:2:2 [0] NCCL INFO\n/home/user-1/x /tmp/user-1 host-1 HOME=/home/user-2 malice"
    )


def test_a_name_that_is_a_word_does_not_take_the_word_away():
    text = "timeout:1:1 [0] NCCL WARN timeout on the server\nserver:2:2 [0] NCCL INFO"
    expected = "host-1:1:1 [0] NCCL WARN timeout on the server\nhost-2:2:2 [0] NCCL INFO"
    assert redact(text, vocabulary={"timeout"}) == expected


@seeded
@given(st.lists(st.ip_addresses(network="10.1.0.0/22") | st.ip_addresses(network="34.0.0.0/8"), unique=True))
def test_addresses_stay_distinct_and_keep_their_kind_and_subnet(addresses):
    lines = redact("\n".join(f"eth0:{address}<0>" for address in addresses * 2)).splitlines()
    found = [ipaddress.ip_address(line[5:-3]) for line in lines]
    assert found[: len(addresses)] == found[len(addresses) :]
    assert len(set(found) - set(addresses)) == len(addresses)
    pairs = list(zip(addresses, found, strict=False))
    assert all((old.packed[0] == 10) == (new.packed[0] == 10) for old, new in pairs)
    subnets = {(old.packed[:3], new.packed[:3]) for old, new in pairs if old.packed[0] == 10}
    assert len(subnets) == len(dict(subnets)) == len({new for _, new in subnets})


def test_ipv6_and_uuids_get_stand_ins_and_are_counted():
    redactor = Redactor(stand_ins=True)
    uuid = "GPU-5f3c9a1e-7b2d-4c6f-8a90-1d2e3f4a5b6c"
    text = f"eth0:fe80::ac1f:6bff:fe2a:9%eth0<0> [2a01:4f8::7]:80 [::ffff:10.2.3.4] {uuid} {uuid[:12]}"
    assert redactor.text(text) == (
        "eth0:fe80::a:1%eth0<0> [2001:db8::a:1]:80 [::ffff:10.250.0.1] "
        "GPU-00000100-0000-0000-0000-000000000000 GPU-00000100"
    )
    assert redactor.counts() == {"UUID": 1, "private address": 2, "public address": 1}


def test_a_secret_that_a_terminal_wrapped_is_removed():
    line = "INFO 08-02 18:15:15 [api.py:9] " + "some words " * 3 + "hf_" + "Ab1" * 11 + " and then " + "more " * 20
    lines = [line.replace("15:15", f"15:{second}") for second in range(10, 14)]
    wrapped = "\n".join(each[start : start + 80] for each in lines for start in range(0, len(each), 80))
    assert "Ab1" not in streamed(wrapped.encode())


def test_a_line_that_is_read_in_pieces_comes_out_whole(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 10_000)
    monkeypatch.setattr(limits, "LINE_CHARS", 20_000)
    line = "".join(f"item {number} at 10.9.8.7, " for number in range(9000))
    assert streamed(f"first\n{line}\nlast".encode()) == f"first\n{line.replace('10.9.8.7', '10.250.0.1')}\nlast"


def test_colours_hide_nothing_and_reach_no_terminal():
    result = streamed("\x1b[36mzeus\x1b[0m:1:1 [0] NCCL INFO \x1b]0;title\x07\x08\n".encode("utf-16"))
    assert re.fullmatch(r"host-1:1:1 \[0\] NCCL INFO \n", result)
