"""Every setting that the facts show, with its side and how it is known."""

from collections.abc import Iterator
from typing import NamedTuple

from ncclcheck.model.facts import Facts
from ncclcheck.model.layout import SIDES, Side

IN_THE_LOG = {
    "nccl": "the log: NCCL read it",
    "banner": "the log",
    "listing": "the log: a listing",
    "command": "the log: a command",
    "prose": "the log: a mention",
}


class Seen(NamedTuple):
    name: str
    value: str | None
    side: Side | None
    """None if it is not known whose it is."""
    source: str


def _from_logs(facts: Facts) -> Iterator[Seen]:
    if logs := facts.logs:
        for seen in logs.settings:
            if seen.place.source not in logs.of_probes:
                for side in dict.fromkeys([logs.process(key).side for key in seen.processes] or [None]):
                    yield Seen(seen.name, seen.value, side, IN_THE_LOG[seen.how])


def _from_launch(facts: Facts) -> Iterator[Seen]:
    if launch := facts.launch:
        for side in SIDES:
            yield from (Seen(name, value, side, "the launch") for name, value in launch.env(side).items())


def _from_rehearsal(facts: Facts) -> Iterator[Seen]:
    if layout := facts.layout:
        for side, env in layout.env.items() if facts.sync else ():
            yield from (Seen(name, value, side, "given for the rehearsal") for name, value in env.items())
        yield from (Seen(each.name, each.value, each.side, f"{each.by} sets it") for each in layout.protocol.settings)


def _from_shell(facts: Facts) -> Iterator[Seen]:
    if node := facts.node:
        for side in SIDES:
            for name, value in node.nccl_conf.items():
                yield Seen(name, value, side, node.nccl_conf_files.get(name, "NCCL's own file"))
            yield from (Seen(name, value, side, "merely this shell") for name, value in node.env.items())


def _from_job(facts: Facts) -> Iterator[Seen]:
    for process in facts.job.ranks if facts.job else []:
        source = (
            "the running job, at its launcher's start" if process.settings_from else "the running job, at its start"
        )
        yield from (Seen(name, value, process.side, source) for name, value in (process.settings or {}).items())


def seen_settings(facts: Facts) -> Iterator[Seen]:
    """Nearest to the failed job first."""
    for read in (_from_job, _from_logs, _from_launch, _from_rehearsal, _from_shell):
        yield from read(facts)
