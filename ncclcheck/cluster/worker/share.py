"""One node's share of a probe that spans several."""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from ncclcheck.cluster.wire import sockets
from ncclcheck.cluster.wire.messages import Advanced, Launch, Prepared, Stopped
from ncclcheck.cluster.worker.reach import host_ip
from ncclcheck.model.errors import UsageError
from ncclcheck.model.layout import Side
from ncclcheck.model.sync import SYNC_GROUP, Rank
from ncclcheck.probing.patience import Patience
from ncclcheck.probing.sync.spec import Spec, processes_of
from ncclcheck.probing.watching.progress import Track
from ncclcheck.probing.watching.watch import Watch
from ncclcheck.system.child import contents

MOST_OUTPUT = 256 * 2**10


@dataclass(frozen=True)
class Script:
    """A whole probe. Each node works it out for itself."""

    probe: str
    spec: Spec
    ranks: list[Rank]
    placed: dict[str, int]
    """Each process's node."""
    store_hosts: dict[str, str]
    """The process that hosts each group's store."""

    @property
    def digest(self) -> str:
        groups = {name: (group["api"], group["members"]) for name, group in self.spec["groups"].items()}
        steps = [step for process in processes_of(self.spec) for step in process.get("steps", [])]
        calls = [{**step, "fault": None} for step in steps if step["do"] == "transfer"]
        return hashlib.sha256(json.dumps([groups, calls, self.spec["tensors"], self.placed]).encode()).hexdigest()


class Share(Watch):
    """Runs this node's processes. The first node, which hears of all of them, decides when the probe has ended."""

    def __init__(
        self,
        script: Script,
        node: int,
        python: str,
        env: Mapping[str, str],
        timeout: float,
        resources: contextlib.ExitStack,
    ) -> None:
        ranks = [rank for rank in script.ranks if script.placed[rank.name] == node]
        names = {rank.name for rank in ranks}
        self.side: Side = ranks[0].side
        self.python, self.env, self.digest = python, env, script.digest
        self.hosted = [group for group, host in script.store_hosts.items() if host in names]
        side = script.spec["sides"][self.side]
        own = side | {"processes": [process for process in side["processes"] if process["name"] in names]}
        super().__init__(script.probe, script.spec | {"sides": {self.side: own}}, ranks, Patience(timeout), resources)
        for group, members in self.progress.members.items():
            self.progress.members[group] = [name for name in members if name in names]
        self._reported: tuple[object, ...] = ()

    def bind(self, met_at: str, sync_port: int | None) -> Prepared:
        prepared = Prepared(self.digest, {}, host_ip(self.env))
        address = prepared.address if prepared.address and sockets.is_local(prepared.address) else met_at
        for name in self.hosted:
            port = sync_port if name == SYNC_GROUP else None
            try:
                listener = self.resources.enter_context(sockets.listen([address], [port or 0])[0])
            except OSError as error:
                if port is None:
                    raise
                prepared.port_error = os.strerror(error.errno or 0)
                break
            self.spec["groups"][name]["listen_fd"] = listener.fileno()
            prepared.ports[name] = listener.getsockname()[1]
        return prepared

    def start(self, order: Launch) -> None:
        for name, group in self.spec["groups"].items():
            host, group["port"] = order.stores.get(name, ("", 0))
            group["host"] = sockets.plain_address(host)
            if group["host"] is None:
                raise UsageError(f"The first node gave no IP address for the store of the {name} group.")
        self.progress.started = time.monotonic()
        self.launch({self.side: self.python}, {self.side: self.env})

    def news(self) -> Advanced | None:
        if not self.launchers:
            return None
        self._catch_up()
        state = (self.progress.last_advance, *(track.exit_code for track in self.progress.current()))
        reported, self._reported = self._reported, state
        return None if state == reported else Advanced(self._tracks())

    def stop(self, hung: bool) -> Stopped:
        self._catch_up()
        # Taken before any stack is, so that our own dumps are not read as the probe's output.
        outputs = {name: _shortened(contents(file)) for name, file in self.outputs.items()}
        seconds = [(*key, each) for key, times in self.progress.sync_seconds.items() for each in times]
        return Stopped(self._tracks(), self._final_ranks(hung), outputs, self.progress.measured, seconds)

    def _tracks(self) -> list[Track]:
        """One under each process's own name, even while its launcher stands for it."""
        return [
            replace(track, rank=replace(track.rank, rank=own.rank.rank, name=own.rank.name, index=own.rank.index))
            for own, track in zip(self.progress.tracks.values(), self.progress.current(), strict=True)
        ]


def _shortened(output: bytes) -> str:
    if len(output) > MOST_OUTPUT:
        output = output[: MOST_OUTPUT // 2] + b"\n" + output[-MOST_OUTPUT // 2 :]
    return output.decode(errors="replace")
