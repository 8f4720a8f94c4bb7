"""Naming other processes without repeating their arguments, which may hold secrets."""

import os
import re
from pathlib import Path

from ncclcheck.node import files

PYTHON_OPTIONS_WITH_VALUES = ("-W", "-X", "--check-hash-based-pycs")


def short_command(pid: int) -> str | None:
    """Such as "python train.py", or None if the process is not visible."""
    import psutil

    try:
        process = psutil.Process(pid)
        return program_and_script(process.cmdline()) or process.name()
    except psutil.Error:
        return None


def program_and_script(arguments: list[str]) -> str:
    # A process that retitles itself may put its whole command line in the first argument.
    program = os.path.basename(arguments[0].partition(" ")[0]) if arguments else ""
    if not re.fullmatch(r"python[\d.]*t?", program):
        return program
    rest = iter(arguments[1:])
    for argument in rest:
        if argument in PYTHON_OPTIONS_WITH_VALUES:
            next(rest, None)
        elif option := re.fullmatch(r"-[bBdEiIOPqsSuvx]*([cm])(.*)", argument, re.DOTALL):
            return f"{program} -m {option[2] or next(rest, '')}" if option[1] == "m" else program
        elif argument == "-":
            break
        elif not argument.startswith("-"):
            return f"{program} {os.path.basename(argument)}"
    return program


def holds_gpu(pid: int, root: Path) -> bool:
    """Whether this namespace's process of that number has a GPU open. The driver's PID may be the host's."""
    descriptors = files.entries(root / f"proc/{pid}/fd")
    return any(re.fullmatch(r"/dev/nvidia\d+", os.path.realpath(descriptor)) for descriptor in descriptors)
