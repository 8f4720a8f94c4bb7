"""Runs one weight-sync rehearsal: binds its ports, starts both sides and records how they fared."""

import contextlib
import os
import statistics
from collections.abc import Callable

from ncclcheck.model.sync import SYNC_GROUP, PortConflict, Rank, Sync
from ncclcheck.node.ports import port_owner
from ncclcheck.probing.environment import INTERFACE_SETTINGS, overlay, probe_changes
from ncclcheck.probing.sync.inject import inject
from ncclcheck.probing.sync.spec import RehearsalConfig, Spec, build_spec
from ncclcheck.probing.watching.progress import Progress
from ncclcheck.probing.watching.watch import Watch


def rehearsal_spec(config: RehearsalConfig) -> Spec:
    spec = build_spec(config)
    if config.inject:
        inject(spec, config.layout, *config.inject)
    return spec


def rehearse(config: RehearsalConfig, on_progress: Callable[[str], None]) -> tuple[Sync, dict[str, bytes]]:
    """What the ranks did, and what each launcher and process printed."""
    sync = unstarted_sync(config)
    if any(python.error for python in config.interpreters.values()):
        return sync, {}
    with contextlib.ExitStack() as resources:
        watch = Watch("weight_sync.py", rehearsal_spec(config), sync.ranks, config.patience, resources)
        if not _bind_stores(watch, config, sync):
            return sync, {}
        _launch(watch, config, sync)
        watched = watch.follow(watch.progress.summary, on_progress)
    sync.outcome, sync.quiet_seconds, sync.ranks = watched.outcome, watched.quiet_seconds, watched.ranks
    if watched.outcome == "passed":
        record_speed(sync, watch.progress)
    return sync, watched.outputs


def unstarted_sync(config: RehearsalConfig) -> Sync:
    return Sync(
        backend=config.backend,
        model=config.weights.model,
        model_source=config.weights.source,
        tensors=len(config.weights.tensors),
        bytes=config.weights.nbytes,
        steps=config.steps,
        timeout=config.patience.timeout,
        ranks=[Rank(rank=one.rank, side=one.side, name=one.name, index=one.index) for one in config.layout.processes],
    )


def record_speed(sync: Sync, progress: Progress) -> None:
    """A sync lasts as long as its slowest rank; the median over the syncs is reported."""
    slowest = {key: max(times) for key, times in progress.sync_seconds.items()}
    as_the_framework = [seconds for (step, _), seconds in slowest.items() if step < sync.steps]
    without_barriers = [seconds for (_, barrier), seconds in slowest.items() if not barrier]
    sync.seconds_per_sync = statistics.median(as_the_framework)
    sync.gb_per_s = sync.bytes / max(statistics.median(without_barriers), 1e-6) / 1e9


def _bind_stores(watch: Watch, config: RehearsalConfig, sync: Sync) -> bool:
    for name in watch.spec["groups"]:
        port = config.port if name == SYNC_GROUP else None
        try:
            bound = watch.bind_store(name, port)
        except OSError as error:
            if port is None:
                raise
            pid, process = port_owner(port) or (None, None)
            sync.port_conflict = PortConflict(port=port, error=os.strerror(error.errno or 0), pid=pid, process=process)
            return False
        if name == SYNC_GROUP:
            sync.port = bound
    return True


def _launch(watch: Watch, config: RehearsalConfig, sync: Sync) -> None:
    interface = INTERFACE_SETTINGS[config.backend == "gloo"]
    envs = {}
    for side in watch.spec["sides"]:
        user = config.layout.env.get(side, {})
        changes = probe_changes(user, config.nccl_conf)
        sync.loopback_only |= changes.get(interface) == "lo" and user.get(interface) != "lo"
        envs[side] = overlay(os.environ, changes)
    watch.launch({side: each.path for side, each in config.interpreters.items()}, envs)
