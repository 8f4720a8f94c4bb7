"""One node's whole part in a run on several, given its place."""

import contextlib
import socket
import threading
from concurrent.futures import Future

from ncclcheck.cluster.coordinator.lead import Across, Lead
from ncclcheck.cluster.job import Job, Place
from ncclcheck.cluster.results.report import cluster_report
from ncclcheck.cluster.wire.handshake import Identity
from ncclcheck.cluster.wire.hub import Hub
from ncclcheck.cluster.wire.link import LinkLost
from ncclcheck.cluster.wire.meeting import join
from ncclcheck.cluster.wire.messages import Checked, Refusal
from ncclcheck.cluster.worker.serve import Worker, check_alone
from ncclcheck.model.cluster import Cluster, Member
from ncclcheck.model.errors import UsageError
from ncclcheck.model.facts import Facts
from ncclcheck.model.options import OnProgress, no_progress
from ncclcheck.model.report import Report
from ncclcheck.node.waking import driver_kept_awake
from ncclcheck.version import VERSION


@driver_kept_awake()
def run_node(place: Place, job: Job, on_progress: OnProgress = no_progress) -> Report | None:
    """The report on the first node. The others return None, or a report of their own if they lost the first."""
    if job.command == "repro" and job.trainer_nodes >= place.count:
        raise UsageError(f"--trainer-nodes {job.trainer_nodes} leaves none of the {place.count} nodes for the server.")
    host, flags = socket.gethostname(), job.shared_flags
    identity = Identity(place.run_id, place.rank, place.count, job.command, VERSION, host, flags, place.caveat)
    members: list[Member[Facts]] = [
        Member(rank=rank, host=place.hosts[rank] if place.hosts else None) for rank in range(place.count)
    ]
    cluster = Cluster(launcher=place.launcher, expected=place.count, nodes=members, reporter=place.rank)
    ports = range(place.port, place.port + place.ports)
    if place.rank == 0:
        hub = Hub(identity, members, place.address, ports, job.options.timeout)
        found: Across | None = _lead(hub, cluster, job, on_progress)
    else:
        found = _follow(place.address, ports, identity, cluster, job)
    if found is None:
        return None
    return cluster_report(
        job.command, cluster, facts=found.facts, checks=found.checks, verdict=found.verdict, incomplete=found.incomplete
    )


def _lead(hub: Hub, cluster: Cluster[Facts], job: Job, on_progress: OnProgress) -> Across:
    """A new thread directs the nodes, and the calling one, which can be interrupted, works as one of them."""
    result: Future[Across] = Future()

    def direct() -> None:
        try:
            result.set_result(Lead(hub, cluster, job, on_progress).run())
        except BaseException as error:
            result.set_exception(error)
        hub.release_own()

    has_spoken = False
    try:
        threading.Thread(target=direct, daemon=True).start()
        checked = check_alone(job, on_progress)
        hub.own_link.send(checked)
        on_progress("waiting for the other nodes")
        Worker(0, job, checked.facts, hub.own_link).serve()
        found = result.result()
        has_spoken = True
    except UsageError:
        has_spoken = True
        raise
    except LinkLost as lost:
        raise UsageError(f"This node lost touch with its own part of the run: {lost}.") from None
    finally:
        hub.close(goodbye=has_spoken)
    return found


def _follow(address: str, ports: range, identity: Identity, cluster: Cluster[Facts], job: Job) -> Across | None:
    first = cluster.nodes[0]
    try:
        link = join(address, ports, identity, job.join_timeout, job.options.timeout)
    except LinkLost as lost:
        first.host, first.detail = first.host or address, str(lost)
        return _alone(cluster, identity, check_alone(job, no_progress))
    with contextlib.closing(link):
        try:
            checked = check_alone(job, no_progress)
            link.send(checked)
            Worker(identity.rank, job, checked.facts, link).serve()
        except (UsageError, OSError) as error:
            # Exiting with an error would make the launcher end the first node before it reports.
            link.send(Refusal(str(error)))
        except LinkLost as lost:
            first.host, first.state, first.detail = first.host or address, "died", str(lost)
            return _alone(cluster, identity, checked)
    return None


def _alone(cluster: Cluster[Facts], identity: Identity, checked: Checked) -> Across:
    for member in cluster.nodes[1:]:
        member.state = "unheard"
    own = cluster.nodes[identity.rank]
    own.state, own.host, own.caveat = "arrived", identity.host, identity.caveat
    own.facts, own.checks = checked.facts, checked.checks
    return Across(Facts(cluster=cluster), incomplete=checked.incomplete)
