"""The process that the user's shell sees. It only waits: nothing here reads the job's output or judges it."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from ncclcheck.job.record.runs import RUN_FILE
from ncclcheck.job.running import signals
from ncclcheck.job.running.folder import RunFolder, make_folder
from ncclcheck.job.running.helper import Helper, close_descriptors
from ncclcheck.job.running.relay import Relay, relays
from ncclcheck.job.running.variables import logging_variables, users_environment, with_recorder
from ncclcheck.model.record.run import RecordedRun
from ncclcheck.model.words import exit_text, signal_name

OUTPUT_LOST, HUNG, CANNOT_EXECUTE, NOT_FOUND = 1, 124, 126, 127
KILLING, DONE = b"killing", b"done"
"""What the watcher says, unless it has a fault to name. The time follows KILLING. It is told how the run ended."""
JUDGING_SECONDS = 120.0
ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
UNREMARKABLE = {signal.SIGWINCH, signal.SIGCONT, *signals.STOPPING}

Watch = Callable[[RunFolder, RecordedRun, socket.socket], None]


class Supervisor:
    def __init__(self, command: Sequence[str], run: RecordedRun, say: Callable[[str], None]) -> None:
        self.command, self.run, self.say = list(command), run, say
        self.env = users_environment()
        self.relays: list[Relay] = []
        self.has_lost_stdout = False
        """The job never got that write's error, and must not seem to have left a whole file."""
        self.mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals.CAUGHT)
        self.ignored = {number for number in signals.CAUGHT if signal.getsignal(number) == signal.SIG_IGN}
        self.ignored -= {signal.SIGPIPE, signal.SIGXFSZ}  # Python ignores these by itself.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)

    def supervise(self, asked: Path | None, watch: Watch) -> int:
        """Returns the exit status, or dies of the signal that the job died of."""
        run = self.run
        try:
            folder = make_folder(asked, run)
            run.variables = logging_variables(folder.path, self.env, self.command)
            env = with_recorder(folder.path, self.env, run.check_weights) | run.variables
            self.forwarder = signals.Forwarder()
            self.relays = relays(folder.path)
        except Exception as error:
            self.say(f"ncclcheck: The job runs, but nothing is recorded: {getattr(error, 'strerror', repr(error))}.\n")
            return self._start(self._become)
        if failure := self._start(lambda command: self._spawn(command, env)):
            folder.discard()
            return failure
        watcher = None
        with contextlib.suppress(OSError):
            watcher = Helper("job-watcher", lambda peer: watch(folder, run, peer), keep=(2, folder.lock))
        ours = [folder.lock, self.forwarder.witness.socket.fileno(), *([watcher.socket.fileno()] if watcher else [])]
        close_descriptors(
            [1, 2, *ours, *(fd for each in self.relays for fd in (each.source, each.helper.socket.fileno()))]
        )
        self._save(folder)
        run.status, run.ended = self._wait(), time.time()
        if watcher and (said := watcher.hear(0)) and said.startswith(KILLING):
            run.killed_for_hang, run.stopped = True, float(said.removeprefix(KILLING))
        with contextlib.suppress(KeyboardInterrupt):
            self._finish(folder, watcher)
        signal.pthread_sigmask(signal.SIG_BLOCK, signals.CAUGHT)
        return HUNG if run.killed_for_hang else signals.exit_as(run.status) or OUTPUT_LOST * self.has_lost_stdout

    def _start(self, start: Callable[[list[str]], None]) -> int:
        """0, or a shell's status for a command that cannot start."""
        try:
            try:
                start(self.command)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                start(["/bin/sh", "-c", 'exec "$0" "$@"', *self.command])  # A script with no #! line.
        except OSError as error:
            self.say(f"ncclcheck: Cannot run {self.command[0]!r}: {error.strerror}.\n")
            return NOT_FOUND if error.errno == errno.ENOENT else CANNOT_EXECUTE
        return 0

    def _restore_signals(self) -> None:
        for number in signals.CAUGHT:
            signal.signal(number, signal.SIG_IGN if number in self.ignored else signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.mask)

    def _become(self, command: list[str]) -> None:
        signal.sigtimedwait([signal.SIGXFSZ], 0)  # Our own failed write must not be the job's first signal.
        self._restore_signals()
        os.execvpe(command[0], command, self.env)

    def _spawn(self, command: list[str], env: dict[str, str]) -> None:
        inlets = {descriptor: relay.inlet for relay in self.relays for descriptor in relay.descriptors}
        # What was sent before the job existed is no less meant for it, though the witness has seen it too.
        early = signal.sigpending() & ENDING
        self.job = subprocess.Popen(
            command,
            env=env,
            stdout=inlets.get(1),
            stderr=inlets.get(2),
            close_fds=False,
            preexec_fn=self._restore_signals,
        )
        self.run.pid = self.job.pid
        for number in early:
            signal.sigwait([number])
            self.run.signals.append(signal_name(number))
            self.job.send_signal(number)

    def _save(self, folder: RunFolder) -> None:
        try:
            folder.write(RUN_FILE, self.run)
        except OSError as error:
            if self.run.ended:
                self.run.gaps.append(f"How the job ended could not be written: {error.strerror}.")

    def _wait(self) -> int:
        asked_to_stop, stopped_by = False, None
        while self.job.returncode is None:
            received = signal.sigwaitinfo(signals.CAUGHT)
            number = received.si_signo
            if number == signal.SIGCHLD:
                stopped_by = self._reap(stopped_by)
            elif received.si_pid != os.getpid() or number == signal.SIGWINCH:  # Not our own SIGXFSZ.
                self._pass_on(number)
                asked_to_stop = number in signals.STOPPING or (asked_to_stop and number != signal.SIGCONT)
            # We stop only with the job, which may ignore Ctrl-Z, and not for a debugger that stops the job alone.
            if asked_to_stop and stopped_by and signal.SIGCONT not in signal.sigpending():
                signals.take(stopped_by)
                asked_to_stop, stopped_by = False, None
        while pending := signal.sigtimedwait(ENDING, 0):
            self._note(pending.si_signo)
        return self.job.returncode

    def _pass_on(self, number: int) -> None:
        self._note(number)
        if number in (signal.SIGWINCH, signal.SIGCONT) and any([relay.resize() for relay in self.relays]):  # noqa: C419
            # The job may have asked for the size before its own terminal had the new one.
            os.killpg(0, signal.SIGWINCH)
        self.forwarder.forward(number, self.job.pid)

    def _note(self, number: int) -> None:
        if number in ENDING - self.ignored and not self.run.was_stopping(now := time.time()):
            self.run.stopped = now
        if number not in UNREMARKABLE | self.ignored and signal_name(number) not in self.run.signals:
            self.run.signals.append(signal_name(number))

    def _reap(self, stopped_by: int | None) -> int | None:
        """Every child, since a container's first process gets the orphans too. Returns what has stopped the job."""
        with contextlib.suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
                pid, status = child
                ended = os.WIFEXITED(status) or os.WIFSIGNALED(status)
                if pid == self.job.pid and ended:
                    self.job.returncode = os.waitstatus_to_exitcode(status)
                elif pid == self.job.pid:
                    stopped_by = os.WSTOPSIG(status) if os.WIFSTOPPED(status) else None
                for relay in self.relays:
                    if ended and pid == relay.helper.pid:
                        relay.helper_ended(failed=status != 0)
        return stopped_by

    def _finish(self, folder: RunFolder, watcher: Helper | None) -> None:
        """The job has ended, so from here on a signal is for us, and cuts the waiting short."""
        run = self.run
        self._save(folder)
        for number in ENDING - self.ignored:
            signal.signal(number, self._interrupt)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING)
        mid_line = False
        for relay in self.relays:
            drained = relay.drain()
            run.gaps += drained.gaps
            self.has_lost_stdout |= drained.has_dropped and 1 in relay.descriptors
            mid_line |= drained.mid_line and 2 in relay.descriptors
        if run.gaps:
            self._save(folder)
        self.say("\n" if mid_line else "")
        said = None
        if watcher:
            watcher.tell(msgspec.json.encode(run))
            while (said := watcher.hear(JUDGING_SECONDS)) and said.startswith(KILLING):
                pass
            if said == DONE:
                return
            if said is None:
                os.kill(watcher.pid, signal.SIGKILL)
        fault = said.decode() if said else "ncclcheck failed to judge it."
        record = str(folder.record)
        self.say(f"ncclcheck: The job ended with {exit_text(run.status or 0)}, and {fault} The record is {record!r}\n")

    def _interrupt(self, number: int, _: object) -> None:
        # Slurm may reach the job first, and us only when the job has died of the same signal.
        if time.time() - (self.run.ended or 0) > signals.SAME_SIGNAL_SECONDS:
            raise KeyboardInterrupt
        self._note(number)
