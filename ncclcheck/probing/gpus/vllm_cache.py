"""Reads the files in which vLLM keeps the results of its own P2P test."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from ncclcheck.model.probes import CachedClaim

NAME = re.compile(r"gpu_p2p_access_cache_for_(\d+(?:,\d+)*)\.json")
KEY = re.compile(r"(\d+)->(\d+)")


def cached_claims(env: Mapping[str, str]) -> list[CachedClaim]:
    """From the folder that a vLLM with this environment would use. A file that cannot be read claims nothing."""
    default = Path(env.get("XDG_CACHE_HOME", "~/.cache"), "vllm")
    try:
        paths = sorted(Path(env.get("VLLM_CACHE_ROOT", default)).expanduser().iterdir())
    except (OSError, RuntimeError):
        return []
    return [claim for path in paths for claim in _claims(path)]


def _claims(path: Path) -> Iterator[CachedClaim]:
    """The name lists the visible GPUs, and the keys count within that list."""
    name = NAME.fullmatch(path.name)
    try:
        if not name or not path.is_file():
            return
        entries = msgspec.json.decode(path.read_bytes(), type=dict[str, bool])
    except (OSError, ValueError, msgspec.DecodeError):
        return
    gpus = [int(gpu) for gpu in name[1].split(",")]
    for key, works in entries.items():
        if match := KEY.fullmatch(key):
            source, target = int(match[1]), int(match[2])
            if source != target and max(source, target) < len(gpus):
                yield CachedClaim(path=str(path), source=gpus[source], target=gpus[target], works=works)
