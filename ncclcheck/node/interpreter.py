"""Choosing the Python under test, and asking it what it has."""

import contextlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from ncclcheck.model.errors import UsageError
from ncclcheck.model.node import Interpreter
from ncclcheck.system.child import probe_path
from ncclcheck.system.query import DEFAULT_TIMEOUT, Answer, query

OLDEST_PYTHON = (3, 9)
ACTIVE_ENVIRONMENTS = {"VIRTUAL_ENV": "the active virtualenv", "CONDA_PREFIX": "the active conda environment"}


def choose_python(explicit: str | None) -> tuple[str, str]:
    """The interpreter's path, and why it was chosen. Symlinks stay: a virtualenv is known by its link's place."""
    if explicit is not None:
        return _named_python(explicit), "named on the command line"
    for variable, reason in ACTIVE_ENVIRONMENTS.items():
        if (folder := os.environ.get(variable)) and (python := _python_in(folder)):
            return python, reason
    if importlib.util.find_spec("torch"):
        return sys.executable, "ncclcheck's own, which has torch"
    if python := shutil.which("python3"):
        return os.path.abspath(python), "python3 on PATH"
    return sys.executable, "ncclcheck's own, as no other was found"


def _named_python(name: str) -> str:
    path = os.path.expanduser(name)
    if "/" not in path and (command := shutil.which(path)):
        return os.path.abspath(command)
    if os.path.isdir(path):
        if python := _python_in(path):
            return python
        raise UsageError(f"{name} is a folder with no bin/python. Name a Python or a virtualenv.")
    if not os.path.exists(path):
        raise UsageError(f"The Python {name!r} does not exist" + ("." if "/" in path else ", here or on PATH."))
    if not os.access(path, os.X_OK):
        raise UsageError(f"The Python {name!r} is not executable.")
    return os.path.abspath(path)


def _python_in(folder: str) -> str | None:
    paths = (os.path.abspath(os.path.join(folder, "bin", name)) for name in ("python", "python3"))
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def read_interpreter(
    path: str, reason: str, env: Mapping[str, str] | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Interpreter:
    """Ask a Python what it has. `env` is its whole environment, by default ours."""
    with reading_interpreter(path, reason, env, timeout) as result:
        return result()


@contextlib.contextmanager
def reading_interpreter(
    path: str, reason: str, env: Mapping[str, str] | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Iterator[Callable[[], Interpreter]]:
    """Start asking, and yield a function that waits for the answer, so that other reading can go on meanwhile."""
    with contextlib.ExitStack() as stack:
        try:
            asked = stack.enter_context(query([path, str(probe_path("interpreter.py"))], env))
        except OSError as error:
            unstarted = Interpreter(path=path, reason=reason, error=f"it could not be started: {error.strerror}")
            yield lambda: unstarted
        else:
            yield lambda: _interpreter(path, reason, asked.answer(timeout), timeout)


def _interpreter(path: str, reason: str, answer: Answer, timeout: float) -> Interpreter:
    fields: dict[str, Any] = {}
    for event in answer.events:
        if "python_version" in event or "libnccls" in event:
            fields |= event
    if "python_version" in fields:
        python = msgspec.convert(fields | {"path": path, "reason": reason}, Interpreter)
        if tuple(map(int, fields["python_version"].split("."))) < OLDEST_PYTHON:
            python.error = "it is Python {}, and the probes need {}.{}".format(python.python_version, *OLDEST_PYTHON)
        return python
    if answer.hung:
        return Interpreter(path=path, reason=reason, error=f"it did not answer in {timeout:g} s")
    error = f"it ended with {answer.crash}" if answer.crash else "it did not answer as a Python would"
    return Interpreter(path=path, reason=reason, error=error)
