"""The job's side of the rules about ranks that hold up the others."""

import math
from collections import Counter
from collections.abc import Iterator

from ncclcheck.model.job import GroupPort, Job, JobProcess
from ncclcheck.model.report import Evidence, Finding, Fix
from ncclcheck.model.waits import site
from ncclcheck.model.words import duration, listing, upper
from ncclcheck.rules.job.common import (
    ADD_FAULTHANDLER,
    MOST_NAMED,
    names,
    port_evidence,
    rank_numbers,
    seen,
    side_of,
    subject,
)
from ncclcheck.rules.job.endings import fixes_for, how_they_ended, job_ended
from ncclcheck.rules.job.standoff import Standoff, asleep, is_working, standoffs
from ncclcheck.rules.process.watchdog import LONGER, SAME_CALLS

TEST_THE_PATH = Fix(
    "End the job and run `ncclcheck doctor`: it tests the paths between the GPUs, and tries settings.", "both"
)
COUNT_THE_RANKS = Fix(
    "Check that as many ranks were started as the world size says (for a weight sync, tp x dp + 1), all with the same "
    "address and port, and read the missing rank's log.",
    "both",
)


def _call(standoff: Standoff) -> str:
    calls = Counter(rank.wait.call if rank.wait else "GPU work" for rank in standoff.waiting)
    in_sync = any(rank.wait and rank.wait.in_weight_sync for rank in standoff.waiting)
    return listing(list(calls)) + (" of the weight sync" if in_sync else "")


def _gone(standoff: Standoff) -> str:
    return listing([f"rank {number}" for number in standoff.gone], MOST_NAMED)


def _others_wait(standoff: Standoff) -> str:
    if not any(rank.wait and rank.wait.kind != "idle" for rank in standoff.waiting):
        return ""
    return f"; {names(standoff.waiting)} wait{'s' * (len(standoff.waiting) == 1)} in {_call(standoff)}"


def _how_long(standoff: Standoff) -> str:
    if standoff.is_long:
        return f"It has been so for at least {duration(standoff.seconds)}."
    return f"It is known to have been so for only {duration(standoff.seconds)}, too short to tell hung from slow."


def _look_longer(job: Job, standoff: Standoff) -> list[Fix]:
    command = f"ncclcheck inspect --duration {math.ceil(job.hang_seconds) + 5}"
    return [] if standoff.is_long else [Fix("Look for longer before you end the job.", "container", command=command)]


def _not_seen(standoff: Standoff) -> str:
    return f" {standoff.unseen} more of its ranks were not inspected, or run elsewhere." if standoff.unseen else ""


def stopped_rank(job: Job) -> Iterator[Finding]:
    for standoff in standoffs(job, "stopped"):
        stopped = standoff.suspects
        fix = Fix(
            "Find what stopped it: Ctrl-Z, a read from the terminal in the background, a debugger or a scheduler. "
            "This resumes it.",
            side_of(stopped),
            command=f"kill -CONT {' '.join(str(rank.pid) for rank in stopped)}",
        )
        yield Finding(
            severity="error",
            confidence="proven",
            title=f"{subject(stopped, 'is', 'are')} stopped{_others_wait(standoff)}",
            cause=f"The kernel listed it as {stopped[0].state} in all {job.samples} samples. Its peers can only wait.",
            ranks=rank_numbers(stopped),
            evidence=seen(stopped) + seen(standoff.waiting),
            fixes=[fix],
        )


def dead_rank(job: Job) -> Iterator[Finding]:
    held_up = [] if job.watch else list(standoffs(job, "dead"))
    for standoff in held_up:
        dead = standoff.suspects
        evidence = how_they_ended(dead)
        if standoff.gone:
            gone = _gone(standoff)
            evidence.append(Evidence("/proc", f"the launch's environment calls for {gone}; no live process has it"))
            who = f"{upper(gone)} {'is' if len(standoff.gone) == 1 else 'are'}"
        else:
            who = subject(dead, "is", "are")
        is_awaited = bool(_others_wait(standoff))
        yield Finding(
            severity="error" if is_awaited or dead else "warning",
            confidence="possible" if not is_awaited else "proven" if dead else "likely",
            title=f"{who} dead{_others_wait(standoff)}",
            cause="Its process has ended while its peers remain, and no call that needs it can finish.",
            ranks=standoff.gone or rank_numbers(dead),
            evidence=evidence + seen(standoff.waiting),
            fixes=fixes_for(dead),
        )
    yield from job_ended(job, told=[rank for standoff in held_up for rank in standoff.suspects])


def ports_of(job: Job, waiting: list[JobProcess]) -> list[GroupPort]:
    pids = {rank.pid for rank in waiting}
    named = {rank.joining["port"] for rank in waiting if "port" in rank.joining}
    return [port for port in job.ports if (port.port in named if named else pids & {*port.wanted_by, *port.connected})]


def absent_rank(job: Job) -> Iterator[Finding]:
    for standoff in standoffs(job, "forming"):
        ports, absent = ports_of(job, standoff.waiting), standoff.suspects
        ranks, fixes = standoff.gone or rank_numbers(absent), [COUNT_THE_RANKS]
        size = max(rank.joining.get("world_size", 0) for rank in standoff.waiting)
        if standoff.gone:
            title = f"{upper(_gone(standoff))} never joined, and has no process"
        elif absent:
            title = f"{subject(absent, 'has', 'have')} not joined the group"
            fixes.insert(0, Fix("Its stack shows what it does instead. Remove that, or what it waits on.", "both"))
        elif ports and not any(port.listening for port in ports):
            title = f"Nothing listens here on the group's port {ports[0].port}"
        elif size > len(standoff.waiting):
            title = f"Only {len(standoff.waiting)} of a group's {size} ranks were found at its rendezvous"
        else:
            title = "The group has not formed"
        is_starting = any(map(is_working, absent))
        is_hung = standoff.is_long and not is_starting
        yield Finding(
            severity="error" if is_hung else "warning",
            confidence="likely" if is_hung and not standoff.unseen else "possible",
            title=title + _others_wait(standoff),
            cause="A group forms only when every rank has reached the store that rank 0 opens. "
            + ("That rank is at work, and may yet come." if is_starting else _how_long(standoff))
            + _not_seen(standoff),
            ranks=ranks,
            evidence=[*seen(absent), *seen(standoff.waiting), *(port_evidence(job, port) for port in ports)],
            fixes=_look_longer(job, standoff) + fixes,
        )


def stalled_rank(job: Job) -> Iterator[Finding]:
    for standoff in standoffs(job, "elsewhere"):
        elsewhere = standoff.suspects
        evidence = seen(elsewhere) + seen(standoff.waiting)
        if working := list(filter(is_working, elsewhere)):
            is_long = standoff.is_long
            yield Finding(
                severity="warning" if is_long else "note",
                confidence="possible",
                title=f"{subject(working, 'is', 'are')} still at work{_others_wait(standoff)}",
                cause=f"They have waited at least {duration(standoff.seconds)}. That is how a slow step looks, "
                "and is a hang only if the work never ends.",
                ranks=rank_numbers(working) if is_long else [],
                evidence=evidence,
                fixes=[LONGER] if is_long else [],
            )
            continue
        # A rank that polls or awaits an answer may yet get one.
        slept = max(job.seconds, asleep(elsewhere)) >= job.hang_seconds
        is_inert = slept and all(rank.motion == "still" and rank.stack and rank.wait is None for rank in elsewhere)
        awaits_answer = all(rank.wait and rank.wait.kind == "http" for rank in elsewhere)
        fixes = [Fix("Its stack shows what it does instead. Remove that, or what it waits on.", side_of(elsewhere))]
        if awaits_answer:
            fixes = [Fix("It awaits an HTTP answer. Read the log of the server that it called.", "server")]
        elif any(rank.state == "disk-sleep" for rank in elsewhere):
            fixes.insert(0, Fix("It is stuck in the kernel: look for a hung mount, or an Xid in `dmesg`.", "host"))
        yield Finding(
            severity="error" if standoff.is_long and not awaits_answer else "warning",
            confidence="likely" if is_inert else "possible",
            title=f"{subject(elsewhere, 'is', 'are')} somewhere else{_others_wait(standoff)}",
            cause=f"It is in no call that needs its peers, and got nowhere in {job.samples} samples. "
            + _how_long(standoff),
            ranks=rank_numbers(elsewhere),
            evidence=evidence,
            fixes=[*_look_longer(job, standoff), *fixes, SAME_CALLS],
        )


def hung_call(job: Job) -> Iterator[Finding]:
    for standoff in standoffs(job, "all-wait"):
        waiting = standoff.waiting
        needs_peers = [rank for rank in waiting if rank.wait and rank.wait.needs_peers]
        if len(waiting) == 1 and not needs_peers and not standoff.unseen:
            continue
        in_sync = any(rank.wait and rank.wait.in_weight_sync for rank in waiting)
        are_apart = not in_sync and len({site(rank.stack) for rank in needs_peers}) > 1
        if are_apart:
            title = f"The ranks wait at different places, in {_call(standoff)}"
            cause = "Collectives are matched by order, so ranks that took different paths wait for each other."
        else:
            title = f"Every rank that was inspected waits in {_call(standoff)}"
            cause = "None of them is elsewhere, so the path between them or a rank that was not seen holds them up."
        # Where all spin or poll, only their GPUs' memory tells a wait from a long transfer or kernel.
        is_idle = all(rank.motion == "still" or rank.gpu_memory_idle for rank in waiting)
        is_hung = standoff.is_long and (are_apart or in_sync or is_idle)
        yield Finding(
            severity="error" if is_hung else "warning",
            confidence="likely" if is_hung and are_apart and not standoff.unseen else "possible",
            title=title,
            cause=f"{cause} {_how_long(standoff)}{_not_seen(standoff)}",
            evidence=seen(waiting),
            fixes=_look_longer(job, standoff) + ([SAME_CALLS] if are_apart else [TEST_THE_PATH, SAME_CALLS]),
        )
    for standoff in standoffs(job, "silent"):
        has_stacks = all(rank.stack for rank in standoff.waiting)
        if standoff.is_long or not has_stacks:
            yield Finding(
                severity="error" if standoff.is_long and not has_stacks else "warning",
                confidence="unknown",
                title=f"None of the trainer's {len(standoff.waiting)} ranks is running",
                cause=f"{_how_long(standoff)} "
                + ("No stack shows a known call that needs peers." if has_stacks else "Only stacks can say who waits."),
                evidence=seen(standoff.waiting),
                fixes=[Fix("Their stacks show what they wait on.", "trainer") if has_stacks else ADD_FAULTHANDLER],
            )
