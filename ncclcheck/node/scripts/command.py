"""How the scripts in this folder are started."""

import sys
from pathlib import Path


def own_script(name: str, *arguments: str) -> list[str]:
    """The command for a script in this folder. Without site-packages, Python starts in half the time."""
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name(name)), *arguments]
