"""What every node does, the first included: its own checks, and then its part in the tests between nodes."""

import contextlib
import functools
import os

from ncclcheck.cluster.coordinator import layout
from ncclcheck.cluster.job import BETWEEN_NODES, Job
from ncclcheck.cluster.wire import messages
from ncclcheck.cluster.wire.link import Link
from ncclcheck.cluster.wire.settings import vetted
from ncclcheck.cluster.worker import reach
from ncclcheck.cluster.worker.scripts import pair_script, sync_script
from ncclcheck.cluster.worker.share import Script, Share
from ncclcheck.memory.weights.load import load_weights
from ncclcheck.model.errors import UsageError
from ncclcheck.model.facts import Facts
from ncclcheck.model.layout import Side
from ncclcheck.model.node import Node
from ncclcheck.model.options import OnProgress
from ncclcheck.model.weights import Weights
from ncclcheck.probing.checkup import checkup
from ncclcheck.probing.environment import FORCED, overlay, showing
from ncclcheck.probing.machine import read_machine

POLL_SECONDS = 0.05


def check_alone(job: Job, on_progress: OnProgress) -> messages.Checked:
    if job.command == "repro":
        on_progress("reading this machine")
        return messages.Checked(read_machine(job.options, on_progress, survey=False), [])
    only, skip = ([name for name in names if name not in BETWEEN_NODES] for names in (job.only, job.skip))
    quick = job.quick or (bool(job.only) and not only)
    report = checkup(job.options, on_progress, quick=quick, only=only, skip=skip, expect_gpus=job.expect_gpus)
    return messages.Checked(report.facts, report.checks, report.status == "incomplete")


class Worker:
    def __init__(self, node: int, job: Job, machine: Facts, link: Link) -> None:
        self.node = node
        self.options = job.options
        self.machine = machine
        self.link = link
        self.share: Share | None = None
        self.listeners = contextlib.ExitStack()
        self.probe_resources = contextlib.ExitStack()

    @functools.cached_property
    def weights(self) -> Weights:
        return load_weights(self.options.model)

    @property
    def _met_at(self) -> str:
        """Loopback on a first node that nobody has reached."""
        return self.link.own_address or "127.0.0.1"

    def serve(self) -> None:
        """Follow orders until the goodbye. Silence from the first node ends the wait with LinkLost."""
        with self.listeners, self.probe_resources:
            while not isinstance(order := self.link.receive(POLL_SECONDS), messages.Goodbye):
                if order and (reply := self._follow(order)):
                    self.link.send(reply)
                if self.share and (news := self.share.news()):
                    self.link.send(news)

    def _follow(self, order: messages.Tagged) -> messages.Tagged | None:
        match order:
            case messages.Listen():
                return self._listen(order.side)
            case messages.Visit():
                return messages.Visited(reach.visit(self.node, order.endpoint, self.options.timeout))
            case messages.Roll():
                return messages.Here()
            case messages.PreparePair():
                return self._prepare_pair(order)
            case messages.PrepareSync():
                return self._prepare_sync(order)
            case messages.Launch() if self.share:
                self.share.start(order)
            case messages.Stop() if self.share:
                return self.share.stop(order.hung)
            case messages.End():
                self._end_probe()
            case messages.StopListening():
                self.listeners.close()
        return None

    def _listen(self, side: Side) -> messages.Listening:
        node = self.machine.node or Node()
        env = node.nccl_conf | self._environment(side, {})
        port = self.options.group_port
        endpoint = reach.open_endpoint(self.node, self._met_at, node.interfaces, env, port, self.listeners)
        return messages.Listening(endpoint)

    def _environment(self, side: Side, settings: messages.Settings) -> dict[str, str]:
        """Unlike a probe on one node, it leaves each library to choose its own interface."""
        user = self.options.server_env if side == "server" else self.options.trainer_env
        return overlay(os.environ, {**user, **vetted(settings), **FORCED})

    def _prepare_pair(self, order: messages.PreparePair) -> messages.Prepared:
        if order.nodes.count(self.node) != 1:
            raise UsageError("It was asked to join a pair that it is not in.")
        python = self.machine.interpreters["trainer"]
        gpus = layout.devices_on(self.options, self.machine, "trainer")[:1]
        env = showing(self._environment("trainer", order.settings), gpus)
        return self._open(pair_script(order.nodes, order.backend, python), python.path, env)

    def _prepare_sync(self, order: messages.PrepareSync) -> messages.Prepared:
        plan = order.plan
        if not 0 < plan.trainer_nodes < len(plan.processes) or self.node >= len(plan.processes):
            raise UsageError("It was sent a plan that has no place for it.")
        side = layout.side_of(self.node, plan.trainer_nodes)
        config, placed = layout.cluster_config(self.options, self.machine, self.weights, plan)
        config = layout.on_own_gpus(config, placed, self.node, layout.devices_on(self.options, self.machine, side))
        env = self._environment(side, order.settings)
        return self._open(sync_script(config, placed), self.machine.interpreters[side].path, env)

    def _open(self, script: Script, python: str, env: dict[str, str]) -> messages.Prepared:
        self._end_probe()
        self.share = Share(script, self.node, python, env, self.options.timeout, self.probe_resources)
        return self.share.bind(self._met_at, self.options.group_port)

    def _end_probe(self) -> None:
        self.share = None
        self.probe_resources.close()
