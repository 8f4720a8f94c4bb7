"""The weight-sync rehearsal with the trainer on some nodes and the server on the rest."""

from collections.abc import Mapping

from msgspec.structs import replace

from ncclcheck.cluster.coordinator import layout
from ncclcheck.cluster.coordinator.coordinate import ClusterProbe, coordinate
from ncclcheck.cluster.job import Job
from ncclcheck.cluster.wire.hub import Hub
from ncclcheck.cluster.wire.messages import PrepareSync, Settings
from ncclcheck.cluster.worker.scripts import sync_script
from ncclcheck.memory.weights.load import load_weights
from ncclcheck.model.cluster import Cluster
from ncclcheck.model.facts import Facts
from ncclcheck.model.options import OnProgress
from ncclcheck.model.sync import SYNC_GROUP, PortConflict
from ncclcheck.probing.patience import Patience
from ncclcheck.probing.probe import Outcome
from ncclcheck.probing.sync.rehearsal import Rehearsal, sync_check
from ncclcheck.probing.sync.run import record_speed, unstarted_sync


class SpreadSync:
    """Needs every node's facts. Whatever can be refused is refused here, before any process starts."""

    def __init__(self, hub: Hub, cluster: Cluster[Facts], job: Job) -> None:
        self.hub = hub
        self.options = options = job.options
        self.weights = load_weights(options.model)
        self.machines = machines = [member.facts for member in cluster.nodes if member.facts]
        reasons = {
            node: reason
            for node, machine in enumerate(machines)
            if (reason := layout.why_node_on_cpu(options, machine, layout.side_of(node, job.trainer_nodes)))
        }
        self.cpu_reason = next((f"on node {node}, {reason}" for node, reason in reasons.items()), None)
        if len(reasons) == len(machines) and len(set(reasons.values())) == 1:
            self.cpu_reason = reasons[0].replace("this machine has no", "the nodes have no")
        self.plan = layout.make_plan(options, machines, job.trainer_nodes, on_cpu=bool(reasons))
        config, cluster.placed = layout.cluster_config(options, machines[0], self.weights, self.plan)
        if not reasons:
            self.plan.backend = layout.shared_backend(options, machines, config.layout.protocol)

    def run(
        self,
        settings: Mapping[int, Settings],
        on_progress: OnProgress,
        hurried: bool = False,
        most_bytes: int | None = None,
    ) -> Outcome:
        plan = replace(self.plan, most_bytes=most_bytes)
        config, placed = layout.cluster_config(self.options, self.machines[0], self.weights, plan)
        orders = {node: PrepareSync(plan, settings.get(node, {})) for node in range(len(self.machines))}
        patience = {node: Patience.on(each, self.options.timeout, hurried) for node, each in enumerate(self.machines)}
        probe = ClusterProbe(sync_script(config, placed), orders, patience)
        coordinate(self.hub, [probe], on_progress)

        sync = replace(unstarted_sync(config), ranks=probe.ranks)
        sync.outcome, sync.quiet_seconds, sync.port = probe.outcome, probe.quiet_seconds, probe.ports.get(SYNC_GROUP)
        if probe.port_error:
            sync.port_conflict = PortConflict(port=config.port or 0, error=probe.port_error)
        if sync.outcome == "passed" and probe.progress.sync_seconds:
            record_speed(sync, probe.progress)
        pythons = {
            side: self.machines[-1 if side == "server" else 0].interpreters[side] for side in config.interpreters
        }
        sides = Facts(interpreters=pythons, assumed=self.machines[0].assumed)
        facts = Rehearsal(sides, config, self.cpu_reason, self.options.min_gbps).facts(sync, probe.outputs)
        return Outcome(sync_check(sync), facts, sync.gb_per_s)
