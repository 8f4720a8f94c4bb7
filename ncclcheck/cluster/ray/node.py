"""One node's part of a run under Ray."""

import dataclasses
import sys
import time
from pathlib import Path

import msgspec

from ncclcheck.cluster.job import Job, Place
from ncclcheck.cluster.run import run_node
from ncclcheck.model.errors import UsageError
from ncclcheck.model.options import OnProgress

PROGRESS_SECONDS = 0.25


class Order(msgspec.Struct):
    """From probes/ray_driver.py."""

    job: str
    rank: int
    hosts: list[str]
    address: str
    port: int
    run_id: str
    gpus: int
    held_gpus: int
    """Those that Ray did not give us."""


def run_order(data: bytes, on_progress: OnProgress) -> dict[str, str | None]:
    """The last event: a report, which only the first node has as a rule, or a refusal."""
    order = msgspec.json.decode(data, type=Order)
    place = Place(
        launcher="ray",
        rank=order.rank,
        count=len(order.hosts),
        address=order.address,
        port=order.port,
        run_id=order.run_id,
        hosts=order.hosts,
        caveat=_caveat(order),
    )
    try:
        report = run_node(place, _job(order), _now_and_then(on_progress))
    except UsageError as error:
        return {"refusal": str(error)}
    return {"report": msgspec.json.encode(report).decode() if report else None}


def _job(order: Order) -> Job:
    job = msgspec.json.decode(order.job, type=Job, dec_hook=lambda _, text: Path(text))
    expected = max(job.expect_gpus - order.held_gpus, 0) if job.expect_gpus else 0
    options = dataclasses.replace(job.options, python=sys.executable)
    return dataclasses.replace(job, options=options, expect_gpus=expected or None)


def _caveat(order: Order) -> str | None:
    if not order.held_gpus:
        return None
    return f"{order.held_gpus} of {order.gpus} GPUs were not probed, since Ray did not have them free."


def _now_and_then(on_progress: OnProgress) -> OnProgress:
    told_at = 0.0

    def tell(text: str) -> None:
        nonlocal told_at
        if time.monotonic() - told_at > PROGRESS_SECONDS:
            told_at = time.monotonic()
            on_progress(text)

    return tell
