"""The first node tests the way between the nodes, a round of pairs at a time."""

from collections.abc import Mapping, Sequence

from ncclcheck.cluster.coordinator import layout
from ncclcheck.cluster.coordinator.coordinate import ANSWER_SECONDS, ClusterProbe, coordinate
from ncclcheck.cluster.coordinator.pairing import MOST_ROUNDS, next_round
from ncclcheck.cluster.wire import messages
from ncclcheck.cluster.wire.hub import Hub
from ncclcheck.cluster.worker.scripts import pair_script
from ncclcheck.model.cluster import COLLECTIVE_CHECK, Cluster, PairTest
from ncclcheck.model.facts import Facts
from ncclcheck.model.layout import Protocol, Side
from ncclcheck.model.logs import Logs
from ncclcheck.model.options import OnProgress, Options
from ncclcheck.model.sync import Backend
from ncclcheck.probing.gpus.common import logs_of
from ncclcheck.probing.gpus.run_collectives import measurements_of
from ncclcheck.probing.patience import Patience
from ncclcheck.rules.cluster.connections.layers import Pair, Paths, failed, is_blocked


class PathTests:
    """Fills in the cluster's endpoints and pairs."""

    def __init__(self, hub: Hub, cluster: Cluster[Facts], options: Options) -> None:
        self.hub = hub
        self.cluster = cluster
        self.options = options
        self.logs: Logs | None = None
        """Of the first pair that failed, for the rules that know NCCL's messages."""

    def run(self, sides: Mapping[int, Side], collectives: bool, on_progress: OnProgress) -> None:
        orders = {node: messages.Listen(sides[node]) for node in self.hub.present}
        for node, answer in self.hub.ask(orders, messages.Listening, ANSWER_SECONDS).items():
            answer.endpoint.node, answer.endpoint.address = node, self.cluster.nodes[node].address or ""
            self.cluster.endpoints.append(answer.endpoint)

        for number in range(1, MOST_ROUNDS + 1):
            paths = Paths(self.cluster)
            if not (pairs := next_round(self.hub.present, paths.results())):
                break
            on_progress(f"round {number} between nodes: connecting")
            tests = self._visit(pairs, paths, number)
            self.cluster.pairs += tests
            if collectives:
                connected = [test for test in tests if not any(map(is_blocked, test.reaches))]
                self.run_collectives(connected, {}, _prefixed(number, on_progress))
        self.hub.tell(dict.fromkeys(self.hub.present, messages.StopListening()))

    def _visit(self, pairs: Sequence[Pair], paths: Paths, number: int) -> list[PairTest]:
        partners = {node: other for pair in pairs for node, other in (pair, pair[::-1])}
        orders = {node: messages.Visit(paths.endpoints[other]) for node, other in partners.items()}
        visited = self.hub.ask(orders, messages.Visited, ANSWER_SECONDS)
        for node, answer in visited.items():
            answer.reach.source, answer.reach.target = node, partners[node]
        # A node that answers now was alive throughout, so a refused connection was not its death.
        alive = self.hub.ask(dict.fromkeys(visited, messages.Roll()), messages.Here, ANSWER_SECONDS)
        return [
            PairTest(a=a, b=b, round=number, reaches=[visited[a].reach, visited[b].reach])
            for a, b in pairs
            if a in alive and b in alive
        ]

    def run_collectives(
        self,
        tests: Sequence[PairTest],
        settings: Mapping[int, messages.Settings],
        on_progress: OnProgress,
        hurried: bool = False,
    ) -> None:
        """On pairs that share no node. One that loses a node stays untried."""
        probes = []
        for test in tests:
            if backend := self._backend(test):
                nodes = (test.a, test.b)
                orders = {node: messages.PreparePair(nodes, backend, settings.get(node, {})) for node in nodes}
                script = pair_script(nodes, backend, self._machine(test.a).interpreters["trainer"])
                test.backend = backend
                patience = {node: Patience.on(self._machine(node), self.options.timeout, hurried) for node in nodes}
                probes.append((test, ClusterProbe(script, orders, patience)))
        coordinate(self.hub, [probe for _, probe in probes], on_progress)
        for test, probe in probes:
            if probe.outcome != "not-started" and not probe.lost_a_node(self.hub):
                test.collective = probe.outcome
                self._record(test, probe)

    def _record(self, test: PairTest, probe: ClusterProbe) -> None:
        if failed(test):
            test.ranks = probe.ranks
            self.logs = self.logs or logs_of(COLLECTIVE_CHECK, probe.outputs)
            return
        test.gb_per_s = measurements_of(probe.progress, 2)[-1].bus_gb_per_s
        test.transports = ["Gloo over TCP"]
        if test.backend != "gloo":
            processes = logs_of(COLLECTIVE_CHECK, probe.outputs).processes
            test.transports = sorted({name for process in processes for name in process.transports})

    def _machine(self, node: int) -> Facts:
        facts = self.cluster.nodes[node].facts
        assert facts
        return facts

    def _backend(self, test: PairTest) -> Backend | None:
        """None if a node has nothing to run a collective with."""
        machines = [self._machine(test.a), self._machine(test.b)]
        if not any(layout.why_node_on_cpu(self.options, machine, "trainer") for machine in machines):
            return layout.shared_backend(self.options, machines, Protocol(api="process-group"))
        return "gloo" if all("torch" in machine.interpreters["trainer"].packages for machine in machines) else None


def _prefixed(number: int, on_progress: OnProgress) -> OnProgress:
    return lambda text: on_progress(f"round {number} between nodes: {text}")
