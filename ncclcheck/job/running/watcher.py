"""Watches the job from a process of its own, for as long as any of the job's processes lives."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

import msgspec

from ncclcheck.job.procfs import PROC, read_stat
from ncclcheck.job.record.read import read_record
from ncclcheck.job.record.runs import GAPS_FILE, NODE_FILE, RUN_FILE
from ncclcheck.job.running.commands import Commands
from ncclcheck.job.running.coverage import UnrecordedPythons, lacks_ray_workers, ray_gap
from ncclcheck.job.running.descendants import Descendants
from ncclcheck.job.running.folder import RunFolder
from ncclcheck.job.running.helper import hear
from ncclcheck.job.running.nccl_logs import NcclLogs
from ncclcheck.job.running.supervisor import DONE, KILLING
from ncclcheck.model.record import Record
from ncclcheck.model.record.run import RecordedRun
from ncclcheck.model.report import Report
from ncclcheck.node.read import read_node

if TYPE_CHECKING:
    from ncclcheck.job.record.lookout import Lookout

TICK_SECONDS = 0.5
NODE_SECONDS = 5.0
SHORTEST_INTERVAL, LONGEST_INTERVAL = 3.0, 60.0
JUDGING_SHARE = 0.02
"""Of one core, for the findings that are printed while the job runs."""


class Narrator(Protocol):
    """Judges and renders, which this folder may not."""

    def say(self, text: str) -> None: ...
    def remark(self, sentence: str) -> None: ...
    def meanwhile(self, record: Record) -> bool: ...
    def standstill(self, report: Report, is_hang: bool, will_kill: bool) -> None: ...
    def went_on(self) -> None: ...
    def ending(self, run: RecordedRun, record: Record, left_running: int) -> None: ...


class Watcher:
    def __init__(
        self, folder: RunFolder, run: RecordedRun, command: Sequence[str], narrator: Narrator, kill_on_hang: bool
    ) -> None:
        os.setsid()  # Ctrl-C and Ctrl-Z are for the job.
        self.folder, self.run, self.narrator, self.kill_on_hang = folder, run, narrator, kill_on_hang
        self.supervisor: socket.socket | None = None
        self.job = Descendants(run, folder.path)
        self.nccl_logs = NcclLogs(folder.path / "nccl", narrator.say)
        self.unrecorded = UnrecordedPythons(folder)
        self.commands = Commands(folder.path, command)
        self.lookout: Lookout | None = None
        self.gaps: dict[str, str] = {}
        self.next_judging = time.monotonic() + SHORTEST_INTERVAL
        self.judging_seconds = 0.0
        self.node_reader = threading.Thread(target=self._read_node, daemon=True)

    def watch(self, supervisor: socket.socket) -> None:
        self.supervisor = supervisor
        self.node_reader.start()
        while self.job.alive() or self.supervisor:
            if self.supervisor is None:
                time.sleep(TICK_SECONDS)
            elif (ending := hear(self.supervisor, TICK_SECONDS)) is not None:
                if ending:
                    self._conclude(msgspec.json.decode(ending, type=RecordedRun), self.supervisor)
                self.supervisor = None
                continue
            self._tidy()
            if not self.run.killed_for_hang:
                with self._guarded("watch for a hang"):
                    self._look_out()
            if time.monotonic() > self.next_judging and not (self.run.killed_for_hang or self.run.ended):
                self._judge()

    @contextlib.contextmanager
    def _guarded(self, duty: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._note_gap(duty, f"ncclcheck failed to {duty}: {getattr(error, 'strerror', None) or repr(error)}.")

    def _note_gap(self, kind: str, sentence: str | None, *, at_once: bool = False) -> None:
        if sentence and kind not in self.gaps:
            self.gaps[kind] = sentence
            with contextlib.suppress(OSError), (self.folder.path / GAPS_FILE).open("a", errors="replace") as file:
                file.write(f"{sentence}\n")
            if at_once:
                self.narrator.remark(sentence)

    def _read_node(self) -> None:
        with self._guarded("record the node"):
            self.folder.write(NODE_FILE, read_node())

    def _tidy(self) -> None:
        with self._guarded("look after its folder"):
            self.nccl_logs.tend()
            self.folder.note_runs_beside()
            self.commands.note(self.job.members)

    def _look_out(self) -> None:
        # Imported this late, so that the job's start has the machine to itself.
        from ncclcheck.job.record.lookout import Lookout

        if self.supervisor and (parent := read_stat(PROC / str(os.getppid()))) and parent.state == "stopped":
            self.lookout = None  # The user has suspended the job, and the clock starts again with it.
            return
        self.lookout = self.lookout or Lookout(self.folder.path, self.run.pid or 0, self.run.hang_after)
        if not (alarm := self.lookout.poll()):
            return
        will_kill = self.kill_on_hang and alarm.kind == "hang"
        with self._guarded("describe the hang"):
            if alarm.report:
                self.narrator.standstill(alarm.report, alarm.kind == "hang", will_kill)
            else:
                self.narrator.went_on()
        if will_kill:
            self.run.killed_for_hang, self.run.stopped = True, time.time()
            with contextlib.suppress(OSError):
                if self.supervisor:
                    self.supervisor.send(KILLING + b"%f" % self.run.stopped)
                else:
                    self.folder.write(RUN_FILE, self.run)
            self.job.end()

    def _judge(self) -> None:
        began, is_unsure = time.thread_time(), False
        with self._guarded("judge the running job"):
            self._note_gap("python", self.unrecorded.gap(self.job.members), at_once=True)
            is_unsure = self.narrator.meanwhile(self._read())
        # The cheaper of the last two, since one of them may have loaded the rules.
        before, self.judging_seconds = self.judging_seconds, time.thread_time() - began
        interval = min(max(min(before, self.judging_seconds) / JUDGING_SHARE, SHORTEST_INTERVAL), LONGEST_INTERVAL)
        self.next_judging = time.monotonic() + (TICK_SECONDS if is_unsure else interval)

    def _read(self) -> Record:
        """With this run as we know it, since a full disk may have kept that out of the record."""
        record, run = read_record([self.folder.path]), self.run
        if "ray" not in self.gaps and lacks_ray_workers(record, run.name, has_ended=run.ended is not None):
            self._note_gap("ray", ray_gap(self.folder, run.check_weights), at_once=True)
        own = msgspec.structs.replace(run, gaps=[*run.gaps, *self.gaps.values()])
        record.runs = [own, *(each for each in record.runs if each.name != run.name)]
        return record

    def _conclude(self, run: RecordedRun, supervisor: socket.socket) -> None:
        self.run = run
        self.job.alive()
        self.node_reader.join(NODE_SECONDS)
        self._tidy()
        answer = b""
        with self._guarded("judge the job"):
            self.narrator.ending(run, self._read(), left_running=len(self.job.alive()))
            answer = DONE
        if run.status or not self.job.members:
            self.folder.unlock()  # What a failed job leaves behind does not make the next one a part of it.
        with open(os.devnull, "wb") as null:
            os.dup2(null.fileno(), 2)  # Whoever reads our stderr to its end must not wait for us.
        with contextlib.suppress(OSError):
            supervisor.send(answer or self.gaps["judge the job"].encode(errors="replace"))
