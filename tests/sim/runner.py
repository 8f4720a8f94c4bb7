"""Replaces this process with a command that sees a simulated node."""

from __future__ import annotations

import importlib.util
import os
import signal
import subprocess
import sys
from pathlib import Path

from . import description, libraries, root
from .errors import SimulationError

CANNOT_SET_UP = 125  # as `env` and `timeout` do, apart from the command's own statuses
CANNOT_START = 127


def main(arguments: list[str]) -> int:
    if len(arguments) < 2:
        nodes = ", ".join(description.names())
        print(f"usage: run NODE COMMAND...\nNODE is a TOML file or: {nodes}", file=sys.stderr)
        return CANNOT_SET_UP
    try:
        node = description.load(arguments[0])
        environment = _environment(node)
        prefix = private_shm(node["shm_mib"]) if node["shm_mib"] else []
    except SimulationError as error:
        print(f"run: {error}", file=sys.stderr)
        return CANNOT_SET_UP
    command = [*prefix, *arguments[1:]]
    # Python ignores these two, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"run: {command[0]}: {error.strerror}", file=sys.stderr)
        return CANNOT_START


def private_shm(mib: int) -> list[str]:
    """The words before a command that give it a /dev/shm of its own."""
    mount = f'mount -t tmpfs -o size={mib}m shm /dev/shm && exec "$@"'
    prefix = ["unshare", "-m" if os.geteuid() == 0 else "-rm", "sh", "-c", mount, "sh"]
    try:
        subprocess.run([*prefix, "true"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = str(getattr(error, "stderr", error)).strip()
        raise SimulationError(
            f"this node needs a private mount namespace for its /dev/shm, and got none: {reason}"
        ) from error
    return prefix


def _hide_cuda_torch() -> dict[str, str]:
    torch = importlib.util.find_spec("torch")
    is_cuda_build = torch and torch.origin and Path(torch.origin).with_name("lib").joinpath("libtorch_cuda.so").exists()
    if not is_cuda_build or os.environ.get("SIM_KEEP_CUDA_TORCH"):
        return {}
    paths = [os.environ.get("PYTHONPATH"), str(Path(__file__).with_name("cpu_torch"))]
    return {"PYTHONPATH": ":".join(filter(None, paths))}


def _environment(node: description.Table) -> dict[str, str]:
    hardware = {key: value for key, value in node.items() if key not in ("files", "env")}
    folder = root.materialise(node, description.flatten(hardware))
    search_path = [str(libraries.build_for(node["nccl"], node["nccl_cuda"])), os.environ.get("LD_LIBRARY_PATH")]
    return {
        **os.environ,
        **node.get("env", {}),
        **_hide_cuda_torch(),
        "LD_LIBRARY_PATH": ":".join(filter(None, search_path)),
        "NCCLCHECK_ROOT": str(folder / "root"),
        "SIM_NODE": str(folder / "node.txt"),
        "SIM_NODE_ROOT": str(folder / "root"),
        "SIM_RUN": str(os.getpid()),
    }
