"""The run as a rehearsal shows it."""

from collections.abc import Iterator

from ncclcheck.diagnosis.view.parts import Adapter, Group, Outcome, Port, Process, Standstill, State, Strength, Value
from ncclcheck.diagnosis.view.ranks import brief_position, ending, label, numbers, position, seen
from ncclcheck.model.facts import Facts
from ncclcheck.model.layout import Layout, Side
from ncclcheck.model.report import Evidence, Fix
from ncclcheck.model.settings import MUST_AGREE
from ncclcheck.model.sync import CHECK_NAME, SYNC_GROUP, Rank, Sync


def _process(facts: Facts, sync: Sync, rank: Rank) -> Process:
    number = next(iter(numbers(facts, [rank])), None)
    return Process(rank.name, rank.side, number, pid=rank.pid, label=label(rank), step=position(sync, rank))


def _setting(facts: Facts, layout: Layout, rank: Rank, name: str) -> Value[str | None]:
    value = (rank.settings or {}).get(name, facts.node.nccl_conf.get(name) if facts.node else None)
    reason = ""
    for setting in layout.protocol.settings:
        if (setting.side, setting.name, setting.value) == (rank.side, name, value):
            reason = f"{setting.by} implicitly sets {name}={value} in the {rank.side}."
            if setting.on_vllm_import and layout.protocol.trainer_imports_vllm == "after-nccl":
                reason += " It does so on import, when the trainer has used NCCL, and NCCL reads a setting only once."
    text = f"{name} was {'unset' if value is None else value} at its first use of NCCL"
    return Value(value, Strength.HAD, Evidence(rank.side, text), reason)


def _libnccls(facts: Facts, layout: Layout, side: Side) -> list[Value[str]]:
    """What a rank loaded, or failing that what the side's interpreter would load."""
    if not (python := facts.interpreters.get(side)):
        return []
    sources = {source.name for source in facts.logs.sources if source.check == CHECK_NAME} if facts.logs else set()
    logged = [each for each in facts.logs.processes if each.source in sources] if facts.logs else []
    library = (python.torch_libnccl if layout.protocol.api == "process-group" else None) or python.libnccl
    versions = [*(each.nccl_version for each in logged if each.side == side), library.version if library else None]
    return [Value(each, Strength.HAD, Evidence(side, f"NCCL {each} in {python.path}")) for each in versions if each][:1]


def _member(facts: Facts, layout: Layout, sync: Sync, rank: Rank) -> Process:
    process = _process(facts, sync, rank)
    if rank.settings is not None:
        process.settings = {name: _setting(facts, layout, rank, name) for name in MUST_AGREE}
    process.libnccls = _libnccls(facts, layout, rank.side)
    if layout.protocol.api == "stateless" and (python := facts.interpreters.get(rank.side)) and python.libnccl:
        process.libnccl_path = python.libnccl.path
    if claim := rank.claim:
        evidence = Evidence(rank.name, f"joined as rank {claim.rank} of {claim.size}")
        process.joined_as = Value(claim.rank, Strength.READ, evidence, layout.protocol.ranks_repeat or "")
        process.joined_size = Value(claim.size, Strength.READ, evidence)
    return process


def _outcome(sync: Sync | None) -> tuple[Outcome, str]:
    if not sync or sync.backend == "gloo":
        return "untried", "NCCL did not run here, so the failure itself was not seen."
    if sync.outcome == "passed":
        return "working", f"The rehearsal passed over {', '.join(sync.transports) or 'its transport'}; others may not."
    members = [rank for rank in sync.ranks if rank.rank is not None]
    all_came = all(rank.group == SYNC_GROUP and rank.state in ("waiting", "failed") for rank in members)
    return "failed" if all_came and sync.outcome != "not-started" else "untried", ""


def _groups(facts: Facts) -> Iterator[Group]:
    layout, sync = facts.layout, facts.sync
    # A launch that was not rehearsed is judged from its own commands.
    if not layout or not (size := layout.world_size) or (facts.launch and not sync):
        return
    ranks = {rank.name: _member(facts, layout, sync, rank) for rank in sync.ranks} if sync else {}
    outcome, caveat = _outcome(sync)
    counted = f"tp {layout.tp} x dp {layout.dp} = {size - 1} workers + 1 trainer = {size} ranks"
    expected = Value(size, Strength.READ, Evidence("layout", counted), f"The group has {counted}.")
    group = Group([], outcome, CHECK_NAME, size=expected, caveat=caveat)
    for placed in layout.processes:
        process = ranks.get(placed.name) or Process(placed.name, placed.side, placed.rank)
        if not layout.one_gpu:
            strength = Strength.READ if sync and sync.backend != "gloo" else Strength.PREDICTED
            process.gpus = Value(
                [placed.device], strength, Evidence("layout", f"{placed.name} is on GPU {placed.device}")
            )
        (group.beside if placed.rank is None else group.members).append(process)
    yield group


def _state(facts: Facts, sync: Sync, rank: Rank) -> Value[State]:
    evidence = seen(sync, rank)
    if rank.state == "dead":
        return Value("dead", Strength.READ, evidence, "It was the first process to end, and had not finished.")
    if rank.state == "frozen":
        is_stopped = rank.process_state in ("stopped", "tracing-stop")
        return Value("stopped", Strength.READ if is_stopped else Strength.HAD, evidence)
    if rank.state == "waiting":
        path = "the loopback connection" if sync.backend == "gloo" else "the transport between the GPUs"
        if facts.cluster:
            path = "the way between the nodes" if sync.backend == "gloo" else f"{path} or the nodes"
        return Value("waiting", Strength.READ, evidence, f"The likeliest cause is {path}.")
    if rank.process_state == "running" and not rank.stage_finished:
        reason = "It is still computing, so it may only be slow, as on a machine whose CPUs are busy."
        return Value("elsewhere", Strength.PREDICTED, evidence, reason)
    return Value("elsewhere", Strength.READ, evidence)


def _standstill(facts: Facts, sync: Sync, ranks: list[Rank], is_forming: bool = False) -> Standstill:
    """Of these ranks and, unless they wait themselves, of those that wait for them."""
    first = ranks[0]
    found = Standstill({}, CHECK_NAME, is_hang=True, group=first.group or SYNC_GROUP, is_forming=is_forming)
    for rank in ranks:
        process = _process(facts, sync, rank)
        process.ending = ending(rank) if rank.state == "dead" else None
        found.states[process] = _state(facts, sync, rank)
    found.evidence = [Evidence(first.name, line) for line in first.last_output[-2:]]
    for rank in sync.ranks if first.state != "waiting" else ():
        if rank.state == "waiting":
            text = f"only waiting, {brief_position(sync, rank)}"
            found.states[_process(facts, sync, rank)] = Value("waiting", Strength.READ, Evidence(rank.name, text))
    if first.state not in ("dead", "frozen") and not is_forming:
        found.caveat = f"Nothing advanced for {sync.quiet_seconds or sync.timeout:g} s."
        found.look_longer = [Fix(f"If it is merely slow, allow more than {sync.timeout:g} s with --timeout.", "both")]
    return found


def _never_came(sync: Sync, rank: Rank) -> bool:
    stages = {other.stage for other in sync.ranks if rank.name in other.waiting_for}
    return rank.stage_finished and ("store" in stages or (bool(stages) and rank.step is None))


def _standstills(facts: Facts) -> Iterator[Standstill]:
    if not (sync := facts.sync):
        return
    in_order = sorted(sync.ranks, key=lambda rank: rank.seconds)
    if dead := [rank for rank in in_order if rank.state == "dead"]:
        yield _standstill(facts, sync, [rank for rank in dead if rank.pid == dead[0].pid])
    if sync.outcome != "hung":
        return
    elsewhere = [rank for rank in in_order if rank.state in ("busy", "not-started")]
    waiting = [rank for rank in sync.ranks if rank.state == "waiting"]
    # A frozen rank can hold up those that are elsewhere too.
    if frozen := [rank for rank in sync.ranks if rank.state == "frozen"]:
        stopped = [rank for rank in frozen if _state(facts, sync, rank).strength == Strength.READ]
        yield _standstill(facts, sync, stopped or frozen)
    elif elsewhere:
        for is_forming in (True, False):
            if ranks := [rank for rank in elsewhere if _never_came(sync, rank) == is_forming]:
                yield _standstill(facts, sync, ranks, is_forming)
    elif waiting:
        yield _standstill(facts, sync, [rank for rank in waiting if not rank.waiting_for] or waiting)


def _ports(facts: Facts) -> Iterator[Port]:
    if not facts.sync or not facts.layout or not (conflict := facts.sync.port_conflict):
        return
    host = next(rank for rank in facts.sync.ranks if rank.rank == 0)
    problem = Value(
        f"is taken by pid {conflict.pid} ({conflict.process})"
        if conflict.pid
        else f"cannot be bound: {conflict.error.lower()}",
        Strength.READ,
        Evidence("bind", f"127.0.0.1:{conflict.port}: {conflict.error}"),
        f"Rank 0 ({host.name}) must listen there for the group's store. In a real job it fails, and the other ranks "
        "hang on whatever holds the port. No rank was started.",
    )
    option = facts.layout.protocol.port_option
    move = Fix("Use another port: --group-port here" + (f", {option} in the job." if option else "."), "trainer")
    yield Port(conflict.port, problem, CHECK_NAME, move, conflict.pid, ranks=[0])


ADAPTER = Adapter(_groups, _standstills, _ports)
