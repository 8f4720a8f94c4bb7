"""Processes that were ended from outside, or crashed without a Python error."""

from functools import partial

from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Event, Exit, Logs, Signature
from ncclcheck.model.report import Fix
from ncclcheck.rules.base import Depth, Findings, Scope, Timing, rule
from ncclcheck.rules.findings import likely, possible, unknown
from ncclcheck.rules.log_helpers.names import rank_names, side_of
from ncclcheck.rules.log_helpers.outcome import is_fatal
from ncclcheck.rules.message import on_logs, quotes
from ncclcheck.rules.node.logs.resources import LESS_HOST_MEMORY, MORE_HOST_MEMORY
from ncclcheck.rules.on_view import ranks_of

TORCHRUN = "PyTorch torch/distributed/elastic/multiprocessing/api.py."
WORKER_KILLED = Signature("killed/worker", r"DataLoader worker \(pid \d+\) is killed by signal: Killed")
WORKER_HUNG_UP = Signature("hangup/worker", r"DataLoader worker \(pid \d+\) is killed by signal: Hangup")
WORKER_STOPPED = Signature("terminated/worker", r"DataLoader worker \(pid \d+\) is killed by signal: Terminated")
SAID_KILLED = Signature(
    "killed/status",
    r"Signal 9 \(SIGKILL\) received by PID"
    r"|^(?:\S+ exited with code|Process finished with exit code|command terminated with exit code|Exit Code:) +137\b",
)
exit_rule = partial(rule, source=TORCHRUN, scope=Scope.GENERAL)


def first_ends(logs: Logs, *signals: str) -> list[Exit]:
    """Deaths by these signals, where each log's first death was one. Launchers kill the survivors afterward."""
    stopped = {(end.place.source, end.pid) for end in logs.exits if end.kind == "stopped" and end.pid is not None}
    first: dict[str, str | None] = {}
    ends = []
    for end in logs.exits:
        if end.code == 0 or end.kind == "stopped" or end.carried_on:
            continue
        was_stopped = end.reporter == "torchrun" and (end.place.source, end.pid) in stopped and not end.first
        if not was_stopped and first.setdefault(end.place.source, end.signal) in signals and end.signal in signals:
            ends.append(end)
    return ends


def _may_be_clean_up(end: Exit) -> bool:
    """Ray's handler and vLLM's monitor also report the workers that are stopped at a normal exit."""
    return end.signal == "SIGTERM" and end.reporter in ("itself", "vllm")


def victim(ends: list[Exit]) -> str:
    if ranks := ranks_of(ends):
        return rank_names(ranks).capitalize()
    local_rank = ends[0].local_rank if ends else None
    return "A process" if local_rank is None else f"Local rank {local_rank}"


@exit_rule("killed", depth=Depth.SYMPTOM, signatures=(WORKER_KILLED, SAID_KILLED), timing=Timing.AFTERWARDS)
@on_logs
def killed(logs: Logs) -> Findings:
    """The first process to end got SIGKILL, which is usually the kernel's OOM killer."""
    ends = first_ends(logs, "SIGKILL")
    # A launcher's own report of an end says which process was first, and a bare status does not.
    hits = logs.live(WORKER_KILLED) if logs.exits else logs.live(WORKER_KILLED, SAID_KILLED)
    events: list[Event] = [*ends, *hits]
    if events:
        confirm = "grep oom_kill /sys/fs/cgroup/memory.events; dmesg -T | grep -i 'killed process'"
        yield possible.error(
            f"{victim(ends)} got SIGKILL, most likely from the OOM killer",
            "SIGKILL leaves no traceback. The kernel sends it when host memory or the container's limit runs "
            "out, which is not GPU memory. A scheduler or a person can send it too.",
            quotes(events),
            [Fix("Confirm it on that machine.", "container", command=confirm), LESS_HOST_MEMORY, MORE_HOST_MEMORY],
            ranks_of(ends),
        )


@exit_rule("hangup", depth=Depth.SYMPTOM, signatures=(WORKER_HUNG_UP,), explains=("data-worker-died",))
@on_logs
def hangup(logs: Logs) -> Findings:
    """The job got SIGHUP, as when its terminal or SSH session closes."""
    ends: list[Event] = [*first_ends(logs, "SIGHUP"), *logs.live(WORKER_HUNG_UP)]
    if ends:
        yield likely.error(
            "The job was ended by SIGHUP: its terminal or SSH session closed",
            "nohup does not help: torchrun, which accelerate also uses, handles SIGHUP itself and stops its workers.",
            quotes(ends),
            [Fix("Start the job in tmux or screen, or with `setsid`, instead of nohup.", side_of(logs, ends))],
        )


@exit_rule("terminated", depth=Depth.ECHO, signatures=(WORKER_STOPPED,), explains=("data-worker-died",))
@on_logs
def terminated(logs: Logs) -> Findings:
    """The job got SIGTERM from outside."""
    exits = first_ends(logs, "SIGTERM")
    workers = [hit for hit in logs.live(WORKER_STOPPED) if is_fatal(Facts(logs=logs), hit)]
    ends: list[Event] = [*exits, *workers]
    if ends:
        may_be_clean_up = not workers and all(map(_may_be_clean_up, exits))
        yield possible.error_if(not may_be_clean_up)(
            "A process got SIGTERM, perhaps only at exit"
            if may_be_clean_up
            else "The job was told to stop with SIGTERM",
            "It came from a time limit, preemption, a pod eviction, a person, or a launcher whose other node failed.",
            quotes(ends),
            [
                Fix("Ask the scheduler why (`sacct -j ID`, `kubectl describe pod`).", "host"),
                Fix("Give explain the other nodes' logs. If you stopped it because it hung, add --hung."),
            ],
        )


@exit_rule("process-exited", depth=Depth.AFTERMATH, explains=("launcher-summary",))
@on_logs
def process_exited(logs: Logs) -> Findings:
    """A launcher says that a process failed, and that process's own error is not in the logs."""
    ends = [
        end
        for end in logs.exits
        if end.kind == "ended" and end.code != 0 and end.reporter != "subprocess" and not end.carried_on
        if end.signal != "SIGINT" and not _may_be_clean_up(end)
    ]
    if not ends:
        return
    first = next((end for end in ends if end.first), ends[0])
    how = f"was ended by {first.signal}" if first.signal else f"exited with status {first.code or 'unknown'}"
    cause = "The launcher only reports that it ended. Its own error comes earlier, or went to another file."
    if first.signal == "SIGABRT":
        cause += " SIGABRT is how torch's NCCL watchdog ends a process after a timeout or a CUDA error."
    yield unknown.error(
        f"{victim([first])} {how}",
        cause,
        quotes([first]),
        [
            Fix("Give explain that rank's own output and errors. torchrun saves them with --tee 3 --log-dir."),
            Fix("Or record how each rank ends with `ncclcheck run -- COMMAND`.", env={"PYTHONFAULTHANDLER": "1"}),
        ],
        ranks_of([first]),
    )
