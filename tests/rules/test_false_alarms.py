"""Lines that healthy and failed runs both print, and what tells the two apart."""

import pytest

from tests.rules.judging import findings_for, traceback

WARN = "n1:7:9 [0] misc/socket.cc:50 NCCL WARN "
FORMED = "n1:7:7 [0] NCCL INFO comm 0x1 rank 0 nranks 1 cudaDev 0 busId 7000 commId 0xa - Init COMPLETE\n"
BAD_EXIT = "E0501 10:00:00.000000 70 api.py:869] failed (exitcode: 1) local_rank: 1 (pid: 72) of binary: python\n"
NO_SPACE = "OSError: [Errno 28] No space left on device"


def errors(log, **options):
    return [finding.id for finding in findings_for(log, **options) if finding.severity == "error"]


@pytest.mark.parametrize(
    ("warning", "name"),
    [
        ("socketProgress: Connection closed by remote peer n2<4711>", "peer-gone"),
        ("[Proxy Service 0] Failed to execute operation Close from rank 0, retcode 3", "nccl-proxy-lost-peer"),
        ("Cuda failure 'driver shutting down'", "nccl-cuda-failure"),
        ("Call to ibv_query_port failed with error Invalid argument", "rdma-setup-failed"),
        ("NET/IB : Can't merge net devices with different link_layer", "rdma-setup-failed"),
    ],
)
def test_a_warning_that_nccl_survives_is_an_error_only_beside_a_failure(warning, name):
    log = f"{FORMED}{WARN}{warning}\n"
    assert errors(log) == []
    assert errors(log + BAD_EXIT)[0] == name
    assert errors(log, hung=True)[0] == name


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("ImportError: /env/flash_attn_2_cuda.so: undefined symbol: _ZN3c10", "abi-mismatch"),
        ("OSError: CUDA_HOME environment variable is not set", "build-tools-missing"),
        ("OSError: /runs/a does not appear to have a file named config.json", "engine-finds-no-model"),
        ("ProtocolError: Connection reset by peer", "peer-gone"),
    ],
)
def test_an_error_that_a_warning_quotes_is_not_a_failure(line, name):
    assert errors(f"WARNING 05-01 10:00:00 [utils.py:9] Going on after {line}\n") == []
    assert errors(traceback(line)) == [name]


def test_a_ray_call_that_is_tried_again_is_not_a_failure():
    line = "(Poller pid=9) Not ready yet: GetTimeoutError: Get timed out: some object(s) not ready.\n"
    assert errors(line) == ["ray-get-timeout"]
    assert errors(line + "(Trainer pid=5) {'loss': 0.5}\n" * 300) == []


def test_a_node_may_start_before_its_head():
    retry = "gcs_rpc_client.h:9: Failed to connect to GCS at address 192.0.2.1:6379 within 5 seconds.\n"
    assert errors(retry) == ["ray-head-unreachable"]
    assert errors(retry + "Ray runtime started.\n") == []


def test_idle_ray_workers_may_outlive_a_finished_job():
    line = "(pid=9) core_worker.cc:9: Failed to register worker to Raylet: IOError: End of file\n"
    assert errors(line) == ["ray-did-not-start"]
    assert errors("Training: 100%|##########| 6/6 [01:00<00:00, 10.00s/it]\n" + line) == []


def test_no_space_for_a_lock_is_about_shared_memory():
    lock = '  File "/usr/lib/python3.12/multiprocessing/synchronize.py", line 57, in __init__'
    assert "/dev/shm" in findings_for(traceback(lock, NO_SPACE))[0].title
    assert "disk-full" not in errors(traceback(lock, NO_SPACE))
    assert errors(traceback(NO_SPACE)) == ["disk-full"]


@pytest.mark.parametrize(
    ("quoted", "name", "shown"),
    [
        ("NCCL error: invalid usage", "nccl-error", "two ranks on one GPU"),
        ("CUDA error: initialization error", "cuda-error", "forked"),
        ("no gizmo is loaded", "engine-died", "no gizmo is loaded"),
    ],
)
def test_the_engine_does_not_hide_its_workers_error(quoted, name, shown):
    first = findings_for(traceback(f"RuntimeError: Worker failed with error '{quoted}', please check above"))[0]
    assert first.id == name
    assert shown in first.cause


def test_a_dead_sglang_scheduler_leads_to_the_kernel_log():
    first = findings_for("[2025-05-01 10:00:00] Rank 0 scheduler is dead. Please check if there are relevant logs.")[0]
    assert first.id == "engine-died"
    assert any("dmesg" in fix.text for fix in first.fixes)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("ValueError: device_id 4 is out of range. Please use a device index less than 4", "no-such-device"),
        ("PermissionError: [Errno 13] Permission denied: '/.cache'", "path-not-writable"),
        ("PermissionError: [Errno 13] Permission denied: '/tmp/ray/ray_current_cluster'", "path-not-writable"),
        ("/env/bin/python3: No module named verl.trainer.main_ppo", "script-failed"),
        ("python: can't open file '/job/train.py': [Errno 2] No such file or directory", "script-failed"),
        ("(raylet) Runtime Env Agent timed out in 30000ms. Status: Disconnected", "ray-agent-failed"),
        ("RuntimeError: DataLoader worker (pid 77) is killed by signal: Hangup.", "hangup"),
        ("RuntimeError: DataLoader worker (pid 77) is killed by signal: Terminated.", "terminated"),
    ],
)
def test_another_wording_of_a_fault_gives_that_one_finding(line, name):
    assert errors(line + "\n") == [name]


def test_the_warning_that_nccl_2_32_prints_on_every_node_without_gdrcopy():
    site = "n1:7:7 [0] transport/rma_socket.cc:32 (ncclRmaSocketProxyInit) NCCL WARN "
    assert findings_for(site + "RMA/Socket : rma_socket requires GDRCopy; and GDR Copy is not available\n") == []
