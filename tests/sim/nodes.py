"""What a test needs to run a command on a simulated node."""

from __future__ import annotations

import os
import sys
import venv
from pathlib import Path

from . import description
from .errors import SimulationError
from .libraries import cached
from .runner import private_shm

RUN = Path(__file__).resolve().parent / "run"


def on_node(node: str | os.PathLike[str], *command: str | os.PathLike[str]) -> list[str]:
    """The argv that runs `command` on a node, given by name or as a TOML file."""
    return [sys.executable, str(RUN), *(os.fspath(word) for word in (node, *command))]


def variant(folder: Path, base: str, changes: str) -> Path:
    """Writes a node that is `base` with some TOML changed, and returns its path."""
    path = folder / f"{base}-variant.toml"
    path.write_text(f'extends = "{base}"\n{changes}\n', encoding="utf-8")
    return path


def python_without_torch() -> Path:
    """For a result without a warning. The tests' own torch is a CPU build, which `doctor` rightly warns of."""
    return cached("venv", sys.executable.encode(), lambda folder: venv.create(folder, symlinks=True)) / "bin/python"


def why_unavailable(node: str | os.PathLike[str]) -> str | None:
    """The reason to skip a test of this node here, or None if it can run."""
    mib = description.load(os.fspath(node))["shm_mib"]
    try:
        if mib:
            private_shm(mib)
    except SimulationError as error:
        return str(error)
    return None
