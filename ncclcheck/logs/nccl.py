"""NCCL's own lines, other than those about communicators and collectives: warnings, settings and the network."""

import re

from ncclcheck.logs import limits
from ncclcheck.logs.environment import Observations
from ncclcheck.logs.line import Line, Writer
from ncclcheck.logs.retention import Budget, Retention, follow
from ncclcheck.model.logs import NcclWarning

_WARN = re.compile(r"(?:([\w./-]{1,200}):(\d{1,9}) (?:\(([^()]{1,100})\) )?)?NCCL WARN\b ?(.*)")
_SETTING = re.compile(r"(NCCL_\w{1,60}) set by environment to (.{0,300}?)\.?$")
_NETWORK = re.compile(r"Using network ([\w -]{1,60})")
_USING = re.compile(r"(Bootstrap|NET/IB|NET/Socket) ?: Using (.{1,2000})")
_DEVICE = re.compile(r"(?:\[\d+\])?([\w.-]+:[^\s<;]+)")
_INTERLEAVED_LINES = 20
"""How many lines of other ranks may come between two of one message."""


class NcclLines:
    def __init__(self, budget: Budget, observations: Observations) -> None:
        self._observations = observations
        self.quoting: set[Writer] = set()
        """The writers whose last line was "Last error:"."""
        self._failed_at: int | None = None
        self.retention: Retention[NcclWarning] = Retention(budget, "warnings")

    def read_warning(self, line: Line) -> None:
        start = line.text.find("NCCL WARN")
        match = _WARN.search(line.text[max(0, start - 320) : start + limits.QUOTE_CHARS])
        if match and match[4]:
            number = int(match[2]) if match[2] else None
            self._keep(
                NcclWarning(message=match[4], file=match[1], line=number, function=match[3], **line.event()), line
            )

    def read_failure(self, line: Line) -> None:
        self._failed_at = line.number

    def read_last_error(self, line: Line) -> None:
        """Other programs use the words too. torch says them right after NCCL's result."""
        if self._failed_at is None or line.number - self._failed_at > _INTERLEAVED_LINES:
            return
        if message := line.text.rpartition("Last error:")[2].strip():
            self._keep(NcclWarning(message=message[: limits.QUOTE_CHARS], quoted=True, **line.event()), line)
        else:
            self.quoting.add(line.writer)

    def read_quoted(self, line: Line) -> None:
        """The line after "Last error:", which is blank if NCCL had nothing to say."""
        self.quoting.discard(line.writer)
        if line.text and not line.thread and not line.text.startswith(("Exception raised from", "Traceback")):
            self._keep(NcclWarning(message=line.text[: limits.QUOTE_CHARS], quoted=True, **line.event()), line)

    def _keep(self, warning: NcclWarning, line: Line) -> None:
        kind = f"{warning.file}:{warning.line}"
        if self.retention.wants_after(kind):
            follow(warning, line)
        identity = (kind, warning.message, warning.quoted)
        self.retention.keep(kind, identity, warning, line.writer.work, len(warning.message))

    def read_setting(self, line: Line) -> None:
        match = _SETTING.search(line.text[: limits.QUOTE_CHARS])
        if match and len(line.process.settings) < limits.SETTINGS_PER_PROCESS:
            seen = self._observations.settings.add(match[1], match[2], "nccl", line)
            if seen is not None:
                line.process.settings[seen.name] = seen.value

    def read_network(self, line: Line) -> None:
        networks, text = self._observations.networks, line.text[: limits.QUOTE_CHARS]
        if chosen := _NETWORK.search(text):
            line.process.network = chosen[1].strip()
            networks.add("network", line.process.network, "nccl", line)
        elif using := _USING.search(text):
            devices = _DEVICE.findall(using[2].partition("OOB")[0])
            name = {"Bootstrap": "bootstrap", "NET/IB": "infiniband", "NET/Socket": "sockets"}[using[1]]
            networks.add(name, " ".join(devices), "nccl", line)
            if name == "infiniband":
                line.process.infiniband = devices
        elif "No device found" in text or "libibverbs" in text:
            line.process.infiniband = line.process.infiniband or []
            networks.add("infiniband", "", "nccl", line)

    def end_source(self) -> list[NcclWarning]:
        self.quoting.clear()
        self._failed_at = None
        return self.retention.end_source()
