"""A real Ray cluster on this machine. Ray asks cloud metadata addresses, so it gets namespaces with no route out."""

import contextlib
import re
import secrets
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.running import environment
from tests.sim.nodes import on_node

HEAD = "10.77.0.1:6379"
NOT_ON_THE_WORKERS = ("ncclcheck", "msgspec", "re2", "psutil", "pynvml", "torch", "nvidia", "triton", ".pth")
NOT_INHERITED = re.compile(r"(?i)\w+_proxy|PYTHONPATH|RAY_\w+")
SET_UP = """
ip link set lo up && ip link add eth0 type veth peer name other && ip link set eth0 up && ip link set other up &&
ip addr add 10.77.0.1/24 dev eth0 && ip addr add 10.77.0.2/24 dev eth0 &&
mount -t tmpfs tmpfs /dev/shm && mount --bind "$0" /etc/hosts && echo ready && exec sleep infinity
"""


def bare_python(folder):
    """A Python that has Ray, and none of ncclcheck and its compiled libraries."""
    venv.create(folder, symlinks=True)
    (theirs,) = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(word in entry.name for word in NOT_ON_THE_WORKERS):
            (theirs / entry.name).symlink_to(entry)
    return str(folder / "bin/python")


def ray_environment(home):
    """Newer releases want a token, which is made up for each cluster."""
    kept = {name: value for name, value in environment().items() if not NOT_INHERITED.fullmatch(name)}
    own = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    return kept | own | {"HOME": str(home), "TMPDIR": str(home)}


class LocalRay:
    def __init__(self, folder, holder):
        self.folder = folder
        self.python = bare_python(folder / "venv")
        self.enter = [
            "nsenter",
            f"--wd={folder}",
            f"--pid=/proc/{holder}/ns/pid_for_children",
            "-t",
            str(holder),
            "-n",
            "-m",
        ]
        self.env = ray_environment(folder)

    def run(self, *command, env=None):
        words = [*self.enter, *map(str, command)]
        return subprocess.run(words, env=self.env | (env or {}), capture_output=True, text=True, check=False)

    def start_node(self, number, node, gpus, env=None):
        """Node 1 is the head. `node` is a simulated one, or None for no GPUs."""
        role = (
            ["--head", "--include-dashboard=false", "--temp-dir=/dev/shm/ray"] if number == 1 else ["--address", HEAD]
        )
        sizes = ["--num-cpus=0", f"--num-gpus={gpus}", "--object-store-memory=100000000"]
        ports = [f"--min-worker-port={number + 1}0000", f"--max-worker-port={number + 1}0100"]
        start = [self.python, "-m", "ray.scripts.scripts", "start", *role, *sizes, *ports]
        start += [f"--node-ip-address=10.77.0.{number}", "--dashboard-agent-listen-port=0"]
        named = ["unshare", "-u", "sh", "-c", f'hostname ray{number} && exec "$@" > ray{number}.log 2>&1', "sh"]
        done = self.run(*named, *(on_node(node, *start) if node else start), env=env)
        assert done.returncode == 0, (self.folder / f"ray{number}.log").read_text()

    def ncclcheck(self, *arguments, env=None):
        return self.run(sys.executable, "-m", "ncclcheck", *arguments, env=env)


@contextlib.contextmanager
def local_ray(folder):
    """Leaving the block ends the PID namespace, and so all of Ray."""
    (folder / "hosts").write_text("127.0.0.1 localhost\n10.77.0.1 ray1\n10.77.0.2 ray2\n")
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    command = ["unshare", "-npf", "--kill-child", "--mount-proc", "sh", "-c", SET_UP, folder / "hosts"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as holder:
        try:
            assert holder.stdout.readline() == "ready\n"
            yield LocalRay(folder, holder.pid)
        finally:
            holder.kill()
