"""Ends of processes, as launchers, shells and the processes themselves report them."""

import re
import signal
from collections import defaultdict
from typing import Any

from ncclcheck.logs import limits
from ncclcheck.logs.line import Line, Writer
from ncclcheck.logs.retention import Budget, Retention
from ncclcheck.model.logs import Exit

_DESCRIBED = {
    "Killed": "SIGKILL",
    "Terminated": "SIGTERM",
    "Aborted": "SIGABRT",
    "Segmentation fault": "SIGSEGV",
    "Segfault": "SIGSEGV",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Hangup": "SIGHUP",
}
_WORDS = f"(?P<signal>{'|'.join(_DESCRIBED)})"
_CODE = r"(?P<code>-?\d{1,4})"
_PID = r"(?P<pid>\d{1,9})"
_SIGNAL = r"(?P<signal>SIG[A-Z0-9]{2,8}|\d{1,2})"
_CORE = r"(?: +\(core dumped\))?"

# Each entry: the reporter, the kind, and a pattern that both RE2 and re accept.
_FORMS = [
    ("torchrun", "ended", rf"failed \(exitcode: {_CODE}\) local_rank: (?P<local_rank>\d{{1,7}}) \(pid: {_PID}\)"),
    ("torchrun", "ended", rf"^exitcode +: {_CODE} \(pid: {_PID}\)"),
    ("torchrun", "stopped", rf"Sending process {_PID} closing signal {_SIGNAL}"),
    ("torchrun", "received", rf"Received (?:Signals\.)?{_SIGNAL} death signal"),
    ("torchrun", "received", rf"SignalException: Process {_PID} got signal: {_SIGNAL}"),
    ("deepspeed", "ended", rf"exits with return code = {_CODE}"),
    ("deepspeed", "ended", rf"^Process {_PID} exits (?P<success>successfully)"),
    ("deepspeed", "stopped", rf"^Killing subprocess {_PID}"),
    ("spawn", "ended", rf"process (?P<local_rank>\d{{1,7}}) terminated with (?:signal {_SIGNAL}|exit code {_CODE})"),
    ("slurm", "ended", rf"srun: error: (?P<host>[\w.-]+): tasks? [\d,-]+: (?:Exited with exit code {_CODE}|{_WORDS})"),
    ("mpi", "ended", rf"rank (?P<rank>\d{{1,7}}) with PID \d+ on node (?P<host>[\w.-]+) exited on signal {_SIGNAL}"),
    ("vllm", "ended", rf"^Worker \S+ pid {_PID} died, exit code: {_CODE}"),
    ("vllm", "ended", rf"^Worker proc \S+ died unexpectedly(?: \(exit code: {_CODE}\))?"),
    ("subprocess", "ended", rf"died with <Signals\.{_SIGNAL}: \d+>"),
    ("subprocess", "ended", rf"CalledProcessError: .* returned non-zero exit status {_CODE}"),
    ("shell", "ended", rf"(?:: line \d+:|^\[\d+\]\+?|^\+) +(?:{_PID} +)?{_WORDS}{_CORE}(?: |$)"),
    ("shell", "ended", rf"^{_WORDS}{_CORE}$"),
    ("shell", "ended", rf"{_WORDS} ?\(core dumped\)$"),
    ("itself", "ended", rf"^(?:Fatal Python error:|!!!!!!!) {_WORDS}"),
    ("itself", "ended", rf"\] Caught signal {_SIGNAL} \("),
    ("itself", "ended", rf"\] Signal: {_WORDS} \(\d+\)"),
    ("itself", "ended", rf"^(?:Thread .{{1,60}}|Program) (?:received|terminated with) signal {_SIGNAL}, "),
    ("itself", "ended", rf"^\*\*\* {_SIGNAL} received at time"),
]
_SUMMARY = r"^(?:host +: (?P<host>[\w.-]{1,253})$|rank +: (?P<rank>\d{1,7}) \(local_rank: (?P<local_rank>\d{1,7})\))"
_ROOT_CAUSE = r"^Root Cause \(first observed failure\)"

EXIT_SIGNS = "|".join([*(pattern for _, _, pattern in _FORMS), _SUMMARY, _ROOT_CAUSE])


class Exits:
    def __init__(self, budget: Budget) -> None:
        self._summaries: dict[Writer, dict[str, Any]] = {}
        self.retention: Retention[Exit] = Retention(budget, "exits")

    def read(self, line: Line) -> None:
        text = line.text[-limits.QUOTE_CHARS :]
        if re.match(_ROOT_CAUSE, text):
            self._summaries[line.writer] = {"first": True}
        elif summary := re.match(_SUMMARY, text):
            self._summaries.setdefault(line.writer, {}).update(_details(summary))
        for reporter, kind, pattern in _FORMS:
            if match := re.search(pattern, text):
                details = _details(match) | {"reporter": reporter, "kind": kind}
                if text.startswith("exitcode"):
                    details |= self._summaries.pop(line.writer, {})
                if reporter == "itself":
                    details |= {"pid": line.process.pid, "rank": line.process.rank, "host": line.process.host}
                self._keep(Exit(**details, **line.event()), line)
                return

    def _keep(self, end: Exit, line: Line) -> None:
        # One launcher speaks for thousands of ranks, so the allowance goes by whom it speaks of.
        identity = (end.reporter, end.kind, end.code, end.signal, end.local_rank)
        kind = f"{end.kind} {end.signal or end.code}"
        self.retention.keep(
            kind, identity, end, line.writer.work, about=f"{end.process} {end.host} {end.pid} {end.rank}"
        )

    def end_source(self) -> list[Exit]:
        """torchrun reports its first failure twice: at once, and in its summary with the host and global rank."""
        self._summaries.clear()
        exits = self.retention.end_source()
        from_torchrun = [end for end in exits if end.reporter == "torchrun"]
        summaries: dict[tuple[int | None, int | None], list[Exit]] = defaultdict(list)
        for end in from_torchrun:
            if end.rank is not None:
                summaries[end.pid, end.code].append(end)
        merged = set()
        for end in from_torchrun:
            if end.rank is None and (alike := summaries.get((end.pid, end.code))):
                # Several nodes can have the same pid.
                summary = next((each for each in alike if each.process == end.process), alike[-1])
                end.rank, end.host, end.first = summary.rank, summary.host, summary.first
                merged.add(id(summary))
        return [end for end in exits if id(end) not in merged]


def _details(match: re.Match[str]) -> dict[str, Any]:
    found = {name: value for name, value in match.groupdict().items() if value is not None}
    details: dict[str, Any] = {
        name: int(found[name]) for name in ("code", "pid", "rank", "local_rank") if name in found
    }
    if "host" in found:
        details["host"] = found["host"]
    if "success" in found:
        details["code"] = 0
    code = details.get("code", 0)
    if named := found.get("signal"):
        details["signal"] = _signal_name(int(named)) if named.isdigit() else _DESCRIBED.get(named, named)
    elif code < 0 or 128 < code < 160:
        details["signal"] = _signal_name(-code if code < 0 else code - 128)
    return details


def _signal_name(number: int) -> str | None:
    return next((known.name for known in signal.Signals if known == number), None)
