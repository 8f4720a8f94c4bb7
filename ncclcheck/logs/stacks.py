"""Reads the stacks that faulthandler and `py-spy dump` write of a live process."""

import re
from dataclasses import dataclass, field

from ncclcheck.logs import limits
from ncclcheck.logs.line import Line, Writer
from ncclcheck.logs.retention import Budget, Retention
from ncclcheck.model.logs import Frame, StackDump
from ncclcheck.model.waits import TOP_FUNCTIONS

_FAULTHANDLER = r"(?:(?:Current thread|Thread) (?P<id>0x[0-9a-f]+)(?: \[.*\])?|Stack) \(most recent call first\):"
_PY_SPY = r"Thread (?:\d+|0x[0-9A-Fa-f]+)(?: \((?:idle|active|active\+gil|gil)\)(?:: \".*)?|: \".*\")$"
_PROCESS = r"Process (?P<pid>\d{1,9}): \S"
STACK_SIGNS = f"^(?:{_FAULTHANDLER}|{_PY_SPY}|{_PROCESS})"

_PYTHON_FRAME = r'File "(?P<file>[^"]{1,500})", line (?P<line>\d{1,9}) in (?P<function>.{1,200})'
_PY_SPY_FRAME = r"(?P<function>\S{1,200}) \((?P<file>[^()]{1,500}):(?P<line>\d{1,9})\)$"
_CRASH = ("Fatal Python error", "Python runtime state")
_PATIENCE = 30
"""Other lines in a row that a dump outlasts: native frames, local variables, another rank's output."""
MOST_THREADS = 64
MOST_FRAMES = 128


@dataclass
class _Open:
    dump: StackDump
    by_py_spy: bool
    is_crash: bool
    thread_ids: list[str | None] = field(default_factory=list)
    strays: int = 0


class Stacks:
    def __init__(self, budget: Budget) -> None:
        self.open: dict[Writer, _Open] = {}
        self._retention: Retention[StackDump] = Retention(budget, "stacks")

    def read(self, line: Line) -> None:
        """Takes each line that has one of STACK_SIGNS, and every line of a writer whose dump is open."""
        text, current = line.text[: limits.QUOTE_CHARS], self.open.get(line.writer)
        if process := re.match(_PROCESS, text):
            self._begin(line, by_py_spy=True).dump.pid = int(process["pid"])
        elif re.match(_PY_SPY, text):
            is_another = not current or not current.by_py_spy or (text.endswith('"MainThread"') and _has_main(current))
            _add_thread(self._begin(line, by_py_spy=True) if is_another or not current else current, None)
        elif thread := re.match(_FAULTHANDLER, text):
            if not current or current.by_py_spy or thread["id"] in current.thread_ids or _has_main(current):
                current = self._begin(line, by_py_spy=False)
            _add_thread(current, thread["id"])
        elif current:
            frame = re.match(_PY_SPY_FRAME if current.by_py_spy else _PYTHON_FRAME, text)
            current.strays = 0 if frame else current.strays + 1
            if frame and current.dump.threads and len(current.dump.threads[-1]) < MOST_FRAMES:
                current.dump.threads[-1].insert(0, Frame(frame["file"], int(frame["line"]), frame["function"]))
            elif current.strays > _PATIENCE or text.startswith(("Timeout (", *_CRASH)):
                self._close(line.writer)

    def end_source(self) -> list[StackDump]:
        for writer in list(self.open):
            self._close(writer)
        return self._retention.end_source()

    def _begin(self, line: Line, by_py_spy: bool) -> _Open:
        if line.writer in self.open:
            self._close(line.writer)
        elif len(self.open) >= limits.PROCESSES_PER_KIND:
            self._close(next(iter(self.open)))
        dump = StackDump(**line.event())
        if named := re.search(r"stacks-rank(\d{0,7})-pid(\d{1,9})\b", line.source.name):
            dump.rank, dump.pid = int(named[1]) if named[1] else None, int(named[2])
        is_crash = line.writer.previous is not None and line.writer.previous.text.startswith(_CRASH)
        self.open[line.writer] = _Open(dump, by_py_spy, is_crash)
        return self.open[line.writer]

    def _close(self, writer: Writer) -> None:
        current = self.open.pop(writer)
        dump = current.dump
        threads = [frames for frames in dump.threads if frames]
        if current.is_crash or not threads:
            return
        # faulthandler writes the main thread last.
        dump.threads = sorted(threads if current.by_py_spy else threads[::-1], key=lambda each: not _is_main(each))
        # Where ranks share a file with no prefixes, only the main thread's address tells them apart.
        told_by = dump.pid or ((current.thread_ids[-1] or dump.place.line) if writer.anonymous else "")
        dump.subject = f"{dump.process} {told_by}"
        size = sum(len(frame.file) + 250 for frames in threads for frame in frames)
        self._retention.keep("stack", dump.place.line, dump, writer.work, size, about=dump.subject)


def _is_main(frames: list[Frame]) -> bool:
    return bool(frames) and frames[0].function in TOP_FUNCTIONS


def _has_main(current: _Open) -> bool:
    return any(map(_is_main, current.dump.threads))


def _add_thread(current: _Open, thread_id: str | None) -> None:
    if len(current.dump.threads) == MOST_THREADS:
        # Either end may be the main thread.
        del current.dump.threads[1], current.thread_ids[1]
    current.dump.threads.append([])
    current.thread_ids.append(thread_id)
    current.strays = 0
