"""Settings from the environment and from NCCL's files, with secrets left out."""

import contextlib
import os
import pwd
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ncclcheck.system.secrets import is_secret

RELEVANT = re.compile(
    r"(NCCL|nccl|GLOO|CUDA|TORCH|PYTORCH|VLLM|FI)_\w+|NVIDIA_(VISIBLE_DEVICES|DRIVER_CAPABILITIES)"
    r"|LD_(PRELOAD|LIBRARY_PATH)|MASTER_(ADDR|PORT)|SLURM_(JOB_ID|JOB_GPUS|STEP_GPUS)"
)
PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


def relevant_env(env: Mapping[str, str]) -> dict[str, str]:
    names = sorted(name for name in env if RELEVANT.fullmatch(name) and not is_secret(name, env[name]))
    return {name: re.sub(r"://.*@", "://", _printable(env[name])) for name in names}


def proxies(env: Mapping[str, str]) -> dict[str, str]:
    names = sorted(name for name in env if name.lower() in PROXIES)
    return {name: re.sub(r"(?s)^(\w+://)?.*@", r"\1", _printable(env[name])) for name in names}


def _printable(value: str) -> str:
    """Bytes that are not UTF-8 reach us as surrogates, which JSON cannot hold."""
    return os.fsencode(value).decode(errors="replace")


def read_nccl_conf(root: Path, env: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Each setting's value and its file. As in NCCL, the first to set a name wins, and nothing is trimmed."""
    values: dict[str, str] = {}
    sources: dict[str, str] = {}
    for path in _conf_files(root, env):
        for name, value in _assignments(path):
            if name not in values:
                values[name], sources[name] = value, _printable(str(path))
    return values, sources


def _conf_files(root: Path, env: Mapping[str, str]) -> Iterator[Path]:
    if named := env.get("NCCL_CONF_FILE"):
        yield Path(named)
    else:
        # NCCL asks the password database, not $HOME.
        with contextlib.suppress(KeyError):
            yield root / pwd.getpwuid(os.getuid()).pw_dir.lstrip("/") / ".nccl.conf"
    yield root / "etc/nccl.conf"


def _assignments(path: Path) -> Iterator[tuple[str, str]]:
    try:
        content = path.read_bytes().decode(errors="replace") if path.is_file() else ""
    except OSError:
        return
    for line in content.split("\n"):
        name, equals, value = line.partition("=")
        if equals and "NCCL_" in name and "#" not in name and not is_secret(name, value):
            yield name, value
