"""A rehearsal that stopped: which rank stopped it, apart from those that only wait."""

from collections.abc import Iterator

from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Evidence, Finding, Fix
from ncclcheck.model.sync import CHECK_NAME, SYNC_GROUP, Rank, Sync
from ncclcheck.model.words import upper
from ncclcheck.rules.base import Depth, rule
from ncclcheck.rules.job import dumps
from ncclcheck.rules.job.waiting import absent_rank, dead_rank, hung_call, stalled_rank, stopped_rank
from ncclcheck.rules.nccl.groups import rank_never_joined
from ncclcheck.rules.sides import also_in_job, also_in_logs
from ncclcheck.rules.sync.wording import (
    bystanders,
    how_it_died,
    in_state,
    numbers,
    position,
    seen,
    side_of,
    who,
)

SOURCE = "The rehearsal's progress events, process states and stacks."
SIGNALS = {
    "SIGKILL": "Nothing in a rank sends that signal: the kernel's OOM killer, a scheduler or a person does.",
    "SIGSEGV": "That is a crash in native code.",
    "SIGBUS": "That usually means that it touched shared memory that /dev/shm had no room for.",
    "SIGABRT": "A native library gave up, and usually says why in its last lines.",
    "SIGILL": "A library uses instructions that this CPU lacks.",
}


def _hung(facts: Facts) -> Sync | None:
    return facts.sync if facts.sync and facts.sync.outcome == "hung" else None


def _elsewhere(sync: Sync) -> list[Rank]:
    """Ranks that are alive, and in no call that needs their peers. A frozen rank can hold them up, so it goes first."""
    if any(rank.state == "frozen" for rank in sync.ranks):
        return []
    return [rank for rank in sync.ranks if rank.state in ("busy", "not-started")]


def _never_came(sync: Sync, rank: Rank) -> bool:
    awaited = any(rank.name in other.waiting_for and other.stage == "store" for other in sync.ranks)
    own_store_unopened = any(rank.name in other.waiting_for for other in sync.ranks) and rank.step is None
    return rank.stage_finished and (awaited or own_store_unopened)


def _finding(facts: Facts, sync: Sync, ranks: list[Rank], title: str, cause: str, fixes: list[Fix]) -> Finding:
    return Finding(
        severity="error",
        confidence="proven",
        title=upper(f"{who(ranks)} {title}"),
        cause=cause,
        ranks=numbers(facts, ranks),
        evidence=[*(seen(sync, rank) for rank in ranks[:3]), *bystanders(sync, ranks)],
        fixes=fixes,
        check=CHECK_NAME,
    )


@also_in_job(stopped_rank)
@rule("rank-frozen", source=SOURCE, depth=Depth.SYMPTOM)
def rank_frozen(facts: Facts) -> Iterator[Finding]:
    """A rank stopped running, so the others wait for it.

    It shows the same stage as its peers. What sets it apart is the kernel's state for it, or its missing heartbeat.
    """
    sync, frozen = _hung(facts), in_state(facts, "frozen")
    if not sync or not frozen:
        return
    stopped = [rank for rank in frozen if rank.process_state in ("stopped", "tracing-stop")]
    ranks = stopped or frozen
    if stopped:
        cause = "The kernel lists it as stopped, as after SIGSTOP or under a debugger. The other ranks only wait."
        fix = "Find what stopped it: a debugger, a profiler, job control or a scheduler. `kill -CONT` resumes it."
    else:
        cause = "Its heartbeat ended, so it is stuck in native code that holds the GIL, or is getting no CPU."
        fix = "Look for driver errors (`dmesg | grep -i xid`) and for a machine that is swapping."
    finding = _finding(facts, sync, ranks, f"is frozen {position(sync, ranks[0])}", cause, [Fix(fix, side_of(ranks))])
    finding.confidence = "proven" if stopped else "likely"
    yield finding


@also_in_logs(
    rank_never_joined,
    dumps.stack_at_rendezvous,
    example="n1:7:7 [0] NCCL INFO NCCL version 2.26.2+cuda12.2\n"
    "n1:7:7 [0] NCCL INFO comm 0x1 rank 0 nranks 2 cudaDev 0 busId 70 commId 0xa - Init START\n"
    "Watchdog caught collective operation timeout",
    near_miss="n1:7:7 [0] NCCL INFO NCCL version 2.21.5+cuda12.2\n"
    "n1:7:7 [0] NCCL INFO comm 0x1 rank 0 nranks 2 cudaDev 0 busId 70 commId 0xa - Init START\n"
    "Watchdog caught collective operation timeout",
)
@also_in_job(absent_rank)
@rule("rank-absent", source=SOURCE, depth=Depth.SYMPTOM)
def rank_absent(facts: Facts) -> Iterator[Finding]:
    """A rank never joined its group.

    A group forms only when every rank has arrived, and those that did arrive wait without an error.
    """
    if (sync := _hung(facts)) and (ranks := [rank for rank in _elsewhere(sync) if _never_came(sync, rank)]):
        cause = (
            "It is alive but never came to the store, and a group forms only when every rank has. "
            "The other ranks only wait."
        )
        fix = (
            f"In a real job, read the {ranks[0].side}'s log for an error before the group forms, and check that "
            "the world size is the number of workers (tp x dp) + 1."
        )
        yield _finding(facts, sync, ranks, "never joined the group", cause, [Fix(fix, side_of(ranks))])


@also_in_logs(dumps.stack_elsewhere, example=dumps.ONE_ELSEWHERE, near_miss=dumps.NONE_ELSEWHERE)
@also_in_job(stalled_rank)
@rule("rank-stalled", source=SOURCE, depth=Depth.SYMPTOM)
def rank_stalled(facts: Facts) -> Iterator[Finding]:
    """A rank is alive but does not make its next call, so the others wait for it."""
    sync = _hung(facts)
    if not sync or not (ranks := [rank for rank in _elsewhere(sync) if not _never_came(sync, rank)]):
        return
    ranks.sort(key=lambda rank: rank.seconds)
    cause = (
        f"Nothing advanced for {sync.quiet_seconds:g} s. It is alive and in no call that needs its peers, "
        "so the others only wait for it."
    )
    side = side_of(ranks)
    fixes = [
        Fix("Its stack shows what it is doing instead (-v gives all of it). Remove that, or what it waits on.", side),
        Fix(f"If it is merely slow, allow more than {sync.timeout:g} s with --timeout.", side),
    ]
    finding = _finding(facts, sync, ranks, f"stalled {position(sync, ranks[0])}", cause, fixes)
    if all(rank.process_state == "running" and not rank.stage_finished for rank in ranks):
        finding.confidence = "possible"
        finding.cause += " It is still computing, so it may only be slow, as on a machine whose CPUs are busy."
        finding.fixes.reverse()
    yield finding


@also_in_logs(dumps.stacks_all_wait, example=dumps.NONE_ELSEWHERE, near_miss=dumps.ONE_ELSEWHERE)
@also_in_job(hung_call)
@rule("collective-hang", source=SOURCE, depth=Depth.SYMPTOM)
def collective_hang(facts: Facts) -> Iterator[Finding]:
    """Every rank entered a call, and it never returned.

    No rank is missing, so the fault lies in the path between them. The rehearsal alone cannot say where.
    """
    sync = _hung(facts)
    if not sync or in_state(facts, "frozen") or _elsewhere(sync):
        return
    waiting = in_state(facts, "waiting")
    stuck = [rank for rank in waiting if not rank.waiting_for] or waiting
    if not stuck:
        return
    path = "the loopback connection" if sync.backend == "gloo" else "the transport between the GPUs"
    if facts.cluster:
        path = "the way between the nodes" if sync.backend == "gloo" else f"{path} or the nodes"
    yield Finding(
        severity="error",
        confidence="possible",
        title=f"The {stuck[0].group or SYNC_GROUP} group hangs {position(sync, stuck[0])}",
        cause=(
            f"Every rank that the call needs has entered it and is alive, yet nothing advanced for "
            f"{sync.quiet_seconds:g} s. No rank is to blame; {path} is the likeliest cause."
        ),
        evidence=[seen(sync, rank) for rank in stuck[:3]],
        fixes=[
            Fix("Run this again with --find-fix, which tries the transport settings one by one.", "both"),
            Fix("If it may only be slow, raise --timeout. A group's first calls get twice that.", "both"),
        ],
        check=CHECK_NAME,
    )


@also_in_job(dead_rank, in_watch=True)
@rule("rank-died", source=SOURCE, depth=Depth.SYMPTOM, explains=("rank-failed",))
def rank_died(facts: Facts) -> Iterator[Finding]:
    """A rank's process ended without a Python error. Its peers' connection errors are consequences."""
    if not facts.sync or not (dead := in_state(facts, "dead")):
        return
    first = min(dead, key=lambda rank: rank.seconds)
    ranks = [rank for rank in dead if rank.pid == first.pid]
    how = how_it_died(first)
    fix = "Start from its stack and its last lines: they name the library that ended it."
    if first.signal == "SIGKILL":
        fix = (
            "Look for the OOM killer: `dmesg | grep -i 'killed process'`, or oom_kill in /sys/fs/cgroup/memory.events."
        )
    cause = f"It was the first process to end, and had not finished. {SIGNALS.get(first.signal or '', '')}".strip()
    title = f"{how} {position(facts.sync, first)}"
    finding = _finding(facts, facts.sync, ranks[:1], title, cause, [Fix(fix, first.side)])
    finding.ranks = numbers(facts, ranks)
    finding.evidence[1:1] = [Evidence(first.name, line) for line in first.last_output[-2:]]
    yield finding


@rule("rank-failed", source=SOURCE, depth=Depth.SYMPTOM)
def rank_failed(facts: Facts) -> Iterator[Finding]:
    """A rank raised an exception that no other rule explains."""
    failures = [(rank.failure, rank) for rank in in_state(facts, "failed") if rank.failure]
    if not facts.sync or not failures:
        return
    failure, rank = min(failures, key=lambda pair: pair[0].seconds)
    yield Finding(
        severity="error",
        confidence="unknown",
        title=upper(f"{who([rank])} raised {failure.type} {position(facts.sync, rank)}"),
        cause="This was the first error of the rehearsal. No rule names its cause.",
        ranks=numbers(facts, [rank]),
        evidence=[Evidence(rank.name, f"{failure.type}: {failure.message}")],
        fixes=[Fix("Run this again with --find-fix, which tries the usual settings one by one.", "both")],
        check=CHECK_NAME,
    )
