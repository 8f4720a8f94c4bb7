"""Runs Ray's driver in the interpreter under test, and gathers what each node answered."""

import contextlib
import io
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from ncclcheck.cluster.ray.bundle import write_bundle
from ncclcheck.model.errors import UsageError
from ncclcheck.system.child import probe_path, scratch_file
from ncclcheck.system.deadline import Deadline
from ncclcheck.system.query import Query, query

POLL_SECONDS = 0.05
IMPORT_SECONDS = 120.0
MARGIN_SECONDS = 30.0
GOODBYE_SECONDS = 5.0
ADDRESS = re.compile(r"(?:ray://)?(?:\[[\w:.%]+\]|[\w.-]+):(\d{1,5})", re.ASCII)
FORMS = "Give auto or HEAD:6379 on one of its nodes, or ray://HEAD:10001 from elsewhere."


class Spec(msgspec.Struct, kw_only=True):
    """As probes/ray_driver.py reads it."""

    address: str
    job: str
    run_id: str
    use_busy_gpus: bool
    connect: float
    start: float
    silence: float
    bundle: str = ""


@dataclass
class NodeAnswer:
    host: str
    report: str | None = None
    refusal: str | None = None
    """The message of its UsageError."""
    failure: str | None = None


@dataclass
class RayRun:
    nodes: list[NodeAnswer] = field(default_factory=list)
    """In order of rank."""
    left_out: list[str] = field(default_factory=list)
    """Nodes without GPUs, where others have some."""
    dead: list[str] = field(default_factory=list)


def check_address(address: str) -> None:
    """Ray takes some other words, such as "local", as the order to start a cluster."""
    match = ADDRESS.fullmatch(address)
    if address != "auto" and not (match and 0 < int(match[1]) < 65536):
        raise UsageError(f"--ray {address!r} is not the address of a running Ray cluster.\n{FORMS}")


def run_on_ray(python: str, spec: Spec, start: Path, on_progress: Callable[[str], None]) -> RayRun:
    env = {name: value for name, value in os.environ.items() if (name, value) != ("RAY_ADDRESS", "local")}
    env["RAY_USAGE_STATS_ENABLED"] = "0"
    # A zip is written with seeks, which a file that only appends would ignore.
    packed = io.BytesIO()
    write_bundle(packed, start)
    with scratch_file() as spec_file, scratch_file() as bundle:
        bundle.write(packed.getbuffer())
        spec_file.write(msgspec.json.encode(msgspec.structs.replace(spec, bundle=f"/dev/fd/{bundle.fileno()}")))
        command = [python, str(probe_path("ray_driver.py")), f"/dev/fd/{spec_file.fileno()}"]
        with query(command, env, pass_fds=[spec_file.fileno(), bundle.fileno()]) as driver:
            run = _follow(_events(driver), driver, python, spec, on_progress)
            with contextlib.suppress(subprocess.TimeoutExpired):
                driver.process.wait(GOODBYE_SECONDS)
    return run


def _events(driver: Query) -> Iterator[dict[str, Any]]:
    """Until it ends. An empty event stands for a moment of silence."""
    running = True
    while running:
        time.sleep(POLL_SECONDS)
        running = driver.is_running
        yield {}
        yield from driver.news()


def _follow(
    events: Iterator[dict[str, Any]], driver: Query, python: str, spec: Spec, on_progress: Callable[[str], None]
) -> RayRun:
    run, connected = RayRun(), False
    deadline = Deadline(IMPORT_SECONDS)
    for event in events:
        if "no_ray" in event:
            raise UsageError(
                f"--ray needs Ray, which {python} cannot import: {event['no_ray']}\n"
                "Name the Python that the cluster runs with --python."
            )
        if "unreachable" in event:
            raise UsageError(f"Cannot join the Ray cluster at {spec.address}: {event['unreachable']}\n{FORMS}")
        if "finished" in event:
            return run
        if event:
            connected |= "connected" in event
            deadline = Deadline(spec.start + MARGIN_SECONDS if connected else spec.connect)
            _note(run, event, on_progress)
        elif deadline.has_passed():
            if connected:
                raise UsageError(f"The Ray cluster at {spec.address} stopped answering for {deadline.seconds:g} s.")
            raise UsageError(f"No Ray cluster answered at {spec.address} in {deadline.seconds:g} s.\n{FORMS}")
    last_words = driver.last_words() or "it printed nothing"
    raise UsageError(f"Ray's driver for {spec.address} ended early in {python}: {last_words[:400]}")


def _note(run: RayRun, event: dict[str, Any], on_progress: Callable[[str], None]) -> None:
    run.dead += event.get("dead", [])
    run.left_out += event.get("left_out", [])
    if "progress" in event and not event.get("rank"):
        on_progress(event["progress"])
    if "host" in event:
        run.nodes.append(NodeAnswer(event["host"]))
    if "rank" in event:
        node = run.nodes[event["rank"]]
        node.report, node.refusal, node.failure = event.get("report"), event.get("refusal"), event.get("failure")
