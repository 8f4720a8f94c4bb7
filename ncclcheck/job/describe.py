"""What may be reported of a process, from what /proc showed of it."""

import functools
import os
import re

from ncclcheck.job.endings import ending_of
from ncclcheck.job.gpu_memory import uses_cuda
from ncclcheck.job.members import given_rank, is_leftover, titled_rank
from ncclcheck.job.procfs import PROC, Entry, ancestors
from ncclcheck.model.job import JobProcess
from ncclcheck.model.node import Library
from ncclcheck.node.settings import relevant_env

PLACE_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
MODEL_FLAGS = ("--model", "--model-name-or-path", "--model-path", "--pretrain", "actor-rollout-ref.model.path", "serve")
CHUNK_BYTES, BANNER_BYTES, MOST_CHUNKS = 4 << 20, 64, 16


def describe(entry: Entry, table: dict[int, Entry]) -> JobProcess:
    rank = given_rank(entry, table)
    process = JobProcess(
        pid=entry.pid,
        parent=entry.stat.parent,
        command=entry.command,
        rank=titled_rank(entry) if rank is None else rank,
        leftover=is_leftover(entry, table),
        state=entry.stat.state,
        ending=ending_of(entry.stat.wait_status) if entry.stat.state == "zombie" else None,
        uses_cuda=uses_cuda(entry),
    )
    source: Entry | None = entry
    # A Ray worker's variables come from its runtime_env, which its parent does not have.
    if entry.overwritten and not process.leftover and not entry.command.startswith("ray::"):
        source = next((each for each in ancestors(entry, table) if not each.overwritten), None)
        process.settings_from = source.pid if source and source.environment is not None else None
    if source and source.environment is not None:
        places = {name: str(number) for name in PLACE_VARIABLES if (number := entry.number(name)) is not None}
        process.settings = relevant_env(source.environment) | places
    if entry.libraries is not None:
        paths = [path for path in entry.libraries if os.path.basename(path).startswith("libnccl.so")]
        process.libnccls = [_library(entry.pid, path) for path in paths]
    return process


def _library(pid: int, path: str) -> Library:
    """A file that was replaced since it was loaded says nothing about the version in use."""
    if path.endswith(" (deleted)"):
        return Library(path=path.removesuffix(" (deleted)"), origin="loaded", exists=False)
    try:
        theirs = f"{PROC}/{pid}/root{path}"
        version, cuda = _banner(path if os.path.exists(path) and os.path.samefile(path, theirs) else theirs)
    except OSError:
        version, cuda = None, None
    return Library(path=path, version=version, cuda=cuda, origin="loaded")


@functools.cache
def _banner(path: str) -> tuple[str | None, str | None]:
    """NCCL's version and its CUDA's, from the line that it logs at start."""
    with open(path, "rb") as file:
        for number in range(MOST_CHUNKS):
            chunk = os.pread(file.fileno(), CHUNK_BYTES + BANNER_BYTES, number * CHUNK_BYTES)
            if banner := re.search(rb"NCCL version (\d+\.\d+\.\d+)\w*\+cuda(\d+\.\d+)", chunk):
                return banner[1].decode(), banner[2].decode()
    return None, None


def _flag(entries: list[Entry], *names: str) -> str | None:
    for entry in entries:
        for word, following in zip(entry.arguments, [*entry.arguments[1:], ""], strict=False):
            name, equals, value = word.partition("=")
            value = value if equals else following
            if name.replace("_", "-") in names and value and not value.startswith("-"):
                return value
    return None


def model_named(entries: list[Entry]) -> str | None:
    """The model on the job's command lines, if it has the form of a hub name or a path."""
    name = _flag(entries, *MODEL_FLAGS)
    return name if name and re.fullmatch(r"[\w./-]+", name) else None


def batch_tokens(entries: list[Entry]) -> list[int]:
    """From TRL's flags: the tokens of a micro-batch's completions, and of its whole sequences."""
    values = [_flag(entries, f"--{name}") or "" for name in ("max-completion-length", "max-prompt-length")]
    values.append(_flag(entries, "--per-device-train-batch-size") or "")
    completion, prompt, batch = (int(value) if re.fullmatch(r"[0-9]{1,9}", value) else 0 for value in values)
    return sorted({batch * completion, batch * (completion + prompt)}) if batch and completion else []
