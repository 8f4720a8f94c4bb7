import os
import signal
import socket
import struct
import subprocess
import sys

import pytest

from ncclcheck.model.errors import UsageError
from ncclcheck.model.interfaces import nccl_interfaces
from ncclcheck.model.node import Gpu, Interface, RdmaPort
from ncclcheck.node import pci, pidfd
from ncclcheck.node.ports import port_owner
from ncclcheck.node.processes import holds_gpu, program_and_script
from ncclcheck.node.read import read_node
from ncclcheck.node.scripts.command import own_script
from ncclcheck.node.visibility import restrict
from ncclcheck.system.query import query
from tests.node.support import write


def test_a_root_is_read(tmp_path):
    files = {
        ".dockerenv": "",
        "proc/sys/kernel/hostname": "Box\n",
        "proc/sys/kernel/osrelease": "5.15.1-microsoft-standard-WSL2\n",
        "proc/sys/kernel/yama/ptrace_scope": "1\n",
        "proc/self/limits": "Max open files   1024   4096  files\nMax locked memory   65536   unlimited   bytes\n",
        "proc/self/status": "CapEff:\t0000000000084000\n",
        "proc/self/uid_map": "0 1000 1\n",
        "proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.26  Release\n",
        "etc/hosts": "127.0.0.1 localhost # box\n192.0.2.7 box.invalid box\n",
        "etc/nccl.conf": "NCCL_IB_TIMEOUT=22\n",
        "dev/nvidia-caps-imex-channels/channel0": "",
        "sys/class/infiniband/mlx5_0/ports/1/state": "4: ACTIVE\n",
        "sys/class/infiniband/mlx5_1/ports/1/state": "5: ACTIVE_DEFER\n",
        "sys/class/infiniband_verbs/uverbs0/ibdev": "mlx5_0\n",
        "sys/class/infiniband_verbs/uverbs1/ibdev": "mlx5_1\n",
        "dev/infiniband/uverbs0": "",
    }
    node = read_node(write(tmp_path, files))
    host, limits = node.host, node.limits
    assert (host.container, host.wsl, host.resolved, host.addresses) == ("docker", True, "hosts", ["192.0.2.7"])
    assert (limits.open_files, limits.open_files_hard, limits.memlock, limits.memlock_hard) == (1024, 4096, 65536, -1)
    assert (limits.ptrace_scope, limits.cap_sys_ptrace, limits.cap_ipc_lock) == (1, True, False)
    assert (node.driver.kernel_version, node.has_nvidia_device, node.imex_channels) == ("570.26", True, True)
    assert node.nccl_conf["NCCL_IB_TIMEOUT"] == "22"
    assert node.rdma_ports == [
        RdmaPort(device="mlx5_0", port=1, active=True),
        RdmaPort(device="mlx5_1", port=1, active=False, accessible=False),
    ]
    assert read_node(tmp_path, survey=False).rdma_ports == []


def test_what_is_missing_is_unknown(tmp_path):
    node = read_node(write(tmp_path, {"etc/hostname": "elsewhere"}))
    assert (node.host.resolved, node.limits.memlock, node.limits.shm_bytes, node.pci_gpus) == (None, None, None, [])
    with pytest.raises(UsageError, match="not a folder"):
        read_node(tmp_path / "gone")


def test_an_unknown_name_goes_to_the_resolver():
    isolated = ["unshare", "-run"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("needs user, UTS and network namespaces")
    script = "import socket; socket.sethostname('nameless.invalid')\n"
    script += "from ncclcheck.node.read import read_node; print(read_node().host.resolved)"
    output = subprocess.run([*isolated, sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert output.stdout.strip() in ("no", "timeout")


def config_space(control):
    """AER first, which points on to ACS."""
    config = bytearray(4096)
    struct.pack_into("<I", config, 0x100, 0x01 | 0x148 << 20)
    struct.pack_into("<IHH", config, 0x148, 0x0D, 0x1F, control)
    return bytes(config)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (config_space(0x1D), ["0000:00:01.0"]),
        (config_space(0x01), []),
        (config_space(0x1D)[:64], None),
        (bytes(256), []),
        (b"\xff" * 4096, []),
    ],
    ids=["redirecting", "validating", "unprivileged", "conventional", "off-the-bus"],
)
def test_acs(tmp_path, config, expected):
    bridge = "sys/devices/pci0000:00/0000:00:01.0"
    write(tmp_path, {f"{bridge}/config": config, f"{bridge}/0000:01:00.0/x": "", "sys/bus/pci/devices/x": ""})
    (tmp_path / "sys/bus/pci/devices/0000:01:00.0").symlink_to(tmp_path / bridge / "0000:01:00.0")
    assert pci.acs_bridges(tmp_path, "0000:01:00.0") == expected


@pytest.mark.parametrize(
    ("env", "allowed", "bad"),
    [
        ({}, [0, 1, 2], None),
        ({"CUDA_VISIBLE_DEVICES": ""}, [], None),
        ({"CUDA_VISIBLE_DEVICES": "0, 1,"}, [1, 2], None),
        ({"CUDA_VISIBLE_DEVICES": "0,7,1"}, [2], "7"),
        ({"CUDA_VISIBLE_DEVICES": "0,-1,1"}, [2], "-1"),
        ({"CUDA_VISIBLE_DEVICES": "1,1"}, [], "1"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-a0,GPU-a2"}, [0, 2], None),
        ({"CUDA_VISIBLE_DEVICES": "GPU-a"}, [], "GPU-a"),
        ({"CUDA_VISIBLE_DEVICES": "MIG-b1"}, [1], None),
        ({"SLURM_JOB_GPUS": "1,2"}, [1, 2], None),
        ({"SLURM_JOB_GPUS": "0,1", "SLURM_STEP_GPUS": "1"}, [1], None),
        ({"SLURM_JOB_GPUS": "5,6,7"}, [0, 1, 2], None),
    ],
)
def test_allowed_gpus_when_cudas_order_is_the_reverse_of_nvmls(env, allowed, bad):
    gpus = [Gpu(index=i, cuda_index=2 - i, uuid=f"GPU-a{i}ff", mig_uuids=[f"MIG-b{i}"]) for i in range(3)]
    assert restrict(gpus, env) == bad
    assert [gpu.index for gpu in gpus if gpu.allowed] == allowed


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (None, "eth1 eth10 eth6"),
        ("e", "eth1 eth10 eth6"),
        ("eth1,lo", "lo eth1 eth10"),
        ("=eth1", "eth1"),
        ("^eth,lo", "docker0"),
        ("^=eth1,lo,docker", "docker0 eth10 eth6"),
        ("ib", ""),
        ("eth1 ", ""),
    ],
)
def test_nccls_choice_of_interface(setting, expected):
    addresses = {"eth6": "2001:db8::1", **dict.fromkeys(["lo", "docker0", "eth1", "eth10"], "192.0.2.1")}
    interfaces = [Interface(name=name, up=True, addresses=[address]) for name, address in addresses.items()]
    interfaces += [
        Interface(name="ib0", up=False, addresses=["192.0.2.2"]),
        Interface(name="ib1", up=True, addresses=[]),
    ]
    assert [interface.name for interface in nccl_interfaces(interfaces, setting)] == expected.split()


def test_a_ports_owner_is_found():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert port_owner(port)[0] == os.getpid()
    assert port_owner(port) is None


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (["/v/bin/python3.11", "-u", "-W", "ignore", "/home/me/train.py", "--key", "secret"], "python3.11 train.py"),
        (["python", "-um", "vllm.entrypoints", "secret"], "python -m vllm.entrypoints"),
        (["python", "-c", "secret"], "python"),
        (["python", "-", "secret"], "python"),
        (["/usr/bin/server", "secret"], "server"),
        (["server --key a/secret"], "server"),
    ],
)
def test_arguments_are_not_repeated(command, shown):
    assert program_and_script(command) == shown


def test_a_pid_counts_only_if_it_has_a_gpu_open(tmp_path):
    for pid, target in ((7, "/dev/nvidia0"), (8, "/dev/null")):
        (tmp_path / f"proc/{pid}/fd").mkdir(parents=True)
        (tmp_path / f"proc/{pid}/fd/3").symlink_to(target)
    assert [holds_gpu(pid, tmp_path) for pid in (7, 8, 9)] == [True, False, False]


def test_pidfd_getfd_is_tried_and_a_fork_that_is_killed_for_it_gives_no_answer(monkeypatch):
    assert pidfd.try_pidfd_getfd() in ("ok", "EPERM", "ENOSYS")
    monkeypatch.setattr(pidfd, "_ask_parent", lambda _: os.kill(os.getpid(), signal.SIGKILL))
    assert pidfd.try_pidfd_getfd() is None


def test_the_resolver_is_asked_in_a_child():
    with query(own_script("ask_resolver.py", "127.0.0.1")) as asked:
        assert asked.answer(20).last("addresses") == ["127.0.0.1"]
