"""Nodes made of unnamed namespaces, joined by a bridge that has no route out. They end with the test's process."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.running import command, environment

MASTER_PORT = 29500
DEADLINE = 150


@functools.cache
def why_unavailable():
    if os.geteuid() != 0:
        return "network namespaces need root"
    if missing := [tool for tool in ("unshare", "nsenter", "ip", "ss", "tc", "nft") if not shutil.which(tool)]:
        return f"{missing[0]} is not installed"
    command = ["unshare", "-n", "-m", "-u", "sh", "-c", "ip link add type bridge && ip link add type veth"]
    refused = subprocess.run(command, capture_output=True, text=True, check=False)
    return f"namespaces cannot be made: {refused.stderr.strip()}" if refused.returncode else None


def address(node):
    return f"10.77.0.{node + 1}"


def host(node):
    return f"gpu-{'abcdefgh'[node]}"


class Network:
    def __init__(self, count, folder, resources):
        if reason := why_unavailable():
            pytest.skip(reason)
        self.count, self.folder, self.resources = count, folder, resources
        self.holders = {name: self._hold() for name in ["switch", *range(count)]}
        self.sh("switch", "ip link add br0 type bridge && ip link set br0 up")
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        for node in range(count):
            self.write_hosts(node)
            peer = f"peer name eth0 netns {self.holders[node].pid}"
            self.sh("switch", f"ip link add port{node} type veth {peer} && ip link set port{node} master br0 up")
            self.sh(
                node,
                f"echo {host(node)} > /proc/sys/kernel/hostname"
                f" && mount --bind {folder}/hosts{node} /etc/hosts"
                f" && mount --bind {folder}/resolv.conf /etc/resolv.conf"
                f" && ip addr add {address(node)}/24 dev eth0 && ip link set eth0 up && ip link set lo up",
            )

    def _hold(self):
        holder = self.resources.enter_context(
            subprocess.Popen(
                ["unshare", "-n", "-m", "-u", "sh", "-c", "echo ready; exec cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        assert holder.stdout.readline() == b"ready\n"
        return holder

    def inside(self, node, *words):
        return ["nsenter", "-t", str(self.holders[node].pid), "-n", "-m", "-u", f"--wd={os.getcwd()}", *map(str, words)]

    def sh(self, node, script):
        subprocess.run(self.inside(node, "sh", "-c", script), check=True)

    def write_hosts(self, node, own_address=None):
        addresses = {other: address(other) for other in range(self.count)} | {node: own_address or address(node)}
        lines = ["127.0.0.1 localhost", *(f"{each} {host(other)}" for other, each in addresses.items())]
        (self.folder / f"hosts{node}").write_text("\n".join(lines) + "\n")

    def add_dead_end(self, node, name):
        """An interface whose address no other node has a route to."""
        self.sh(
            node,
            f"ip link add {name} type veth peer name stub0 && ip addr add 10.88.{node}.1/24 dev {name}"
            f" && ip link set stub0 up && ip link set {name} up",
        )

    def drop_incoming(self, node, condition):
        chain = "add chain inet fault input { type filter hook input priority 0; }"
        self.sh(node, f"nft 'add table inet fault; {chain}; add rule inet fault input iifname eth0 {condition} drop'")

    def launch(self, node, words, env=None):
        process = subprocess.Popen(
            self.inside(node, *words), env=environment(env), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.resources.enter_context(process)
        self.resources.callback(_end, process)
        return process

    def start(self, node, *arguments, env=None, before=()):
        """With the variables that torchrun would set."""
        launcher = {
            "TORCHELASTIC_RUN_ID": "none",
            "GROUP_RANK": str(node),
            "GROUP_WORLD_SIZE": str(self.count),
            "LOCAL_RANK": "0",
            "MASTER_ADDR": address(0),
            "MASTER_PORT": str(MASTER_PORT),
        }
        return self.launch(node, [*before, *command(*arguments, "--json")], launcher | (env or {}))

    def torchrun(self, node, *arguments, per_node=1):
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes", self.count, "--node-rank", node]
        launcher += ["--nproc-per-node", per_node, "--master-addr", address(0), "--master-port", MASTER_PORT]
        return self.launch(node, [*launcher, "--no-python", *command(*arguments, "--json")])

    def run(self, *arguments, envs=None):
        """The first node's report, once the others have ended without a word."""
        processes = [self.start(node, *arguments, env=(envs or {}).get(node)) for node in range(self.count)]
        result = report_of(processes[0])
        for process in processes[1:]:
            assert_quiet(process)
        return result


def _end(process):
    """torchrun ends its workers on SIGTERM, and would leave them behind on SIGKILL."""
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(10)
    process.kill()


def report_of(process):
    out, errors = process.communicate(timeout=DEADLINE)
    assert out, errors
    result = json.loads(out)
    assert process.returncode == {"error": 1, "incomplete": 3}.get(result["status"], 0)
    return result


def assert_quiet(process):
    assert (*process.communicate(timeout=DEADLINE), process.returncode) == ("", "", 0)


def errors(result):
    return [finding for finding in result["findings"] if finding["severity"] == "error"]


def statuses(result):
    return {check["name"]: check["status"] for check in result["checks"]}


def nodes(result):
    return result["facts"]["cluster"]["nodes"]
