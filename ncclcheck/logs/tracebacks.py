"""Follows each process's tracebacks, so that those of several ranks may interleave."""

import functools
import itertools
import re
from dataclasses import dataclass
from typing import Literal

from ncclcheck.logs import limits, roles
from ncclcheck.logs.exceptions import IGNORED, Exceptions, Link, note_if_cut_off
from ncclcheck.logs.hits import Hits
from ncclcheck.logs.line import Line, Work, Writer
from ncclcheck.logs.retention import follow
from ncclcheck.logs.wrapping import starts_message
from ncclcheck.model.logs import Event, Frame, Hit, LoggedException, Part

_HEADER = r"(?:(?:\+ )?Exception Group |Original |╭─+ )?Traceback \(most recent call last\)"
_NAMED = r"(?:[A-Za-z_]\w*\.)*(?:\w+Error|\w*Exception|KeyboardInterrupt)(?:\(\w+\))?"
_TERMINATE = r"terminate called after throwing an instance of '"
TRACEBACK_SIGNS = rf'^(?:\| )?(?:{_HEADER}|File ".*", line \d|{_NAMED}(?::|$)|{_TERMINATE})'

_IS_HEADER = re.compile(_HEADER)
_IS_NAMED = re.compile(_NAMED)
_IS_TERMINATE = re.compile(_TERMINATE + r"([^']{1,200})'")
_FRAME = re.compile(r'File "([^"]{1,500})", line (\d{1,9})(?:,? in (.{1,200}))?|│ (\S{1,500}):(\d{1,9}) in (\S{1,200})')
_RAISED = re.compile(r"((?:[A-Za-z_]\w{0,80}\.){0,12}[A-Za-z_]\w{0,80}(?:\(\w{1,80}\))?)(?::\s*(.*)|$)")
_RAISE = re.compile(r"""raise ([\w.]{1,200}(?:Error|Exception))\(f?["']?([^"]*)""")
_TYPE_LIKE = re.compile(r"(?:.*\.(?:[A-Z]\w+|\w*error|timeout)|(?:[A-Z][a-z0-9]+){2,})")
OTHER_TYPE_SIGNS = r"^(?:\| )?(?:(?:\w+\.)+(?:[A-Z]\w+|\w*error|timeout)|(?:[A-Z][a-z0-9]+){2,})(?:\(\w+\))?(?::|$)"
"""After frames, these name an exception too."""
_DOUBLED = re.compile(r"^([\w.]{1,80}?(?:Error|Exception))\1+(?:: )+")
_CHAINS = ("The above exception was the direct cause", "During handling of the above exception")
_NATIVE_STACK = ("Exception raised from", "frame #", "C++ CapturedTraceback")
_PATIENCE = {"frames": limits.STRAY_LINES, "done": 5}
"""How many unrelated lines a traceback outlasts in each state."""
_MOST_HITS = 64
_MESSAGE_SECONDS = 2
"""A container runtime stamps each line of one message separately."""


@dataclass(slots=True)
class _Chain:
    links: list[Link]
    work: Work
    first_line: int
    state: Literal["frames", "message", "done"] = "frames"
    strays: int = 0

    def extend(self) -> Link:
        self.links.append(Link(lead=None))
        self.state, self.strays = "frames", 0
        return self.links[-1]


@functools.lru_cache(maxsize=4096)
def _frame(file: str, line: str, function: str | None) -> Frame:
    """Ranks share their frames, which is what lets thousands of tracebacks fit."""
    return Frame(file, int(line), function or "")


def role_in_traceback(text: str, is_sign: bool) -> int:
    """`is_sign` says that it is known to belong in a passage."""
    text = text[: limits.MESSAGE_CHARS].removeprefix("| ")
    leads_on = roles.LEADS_ON * text.endswith(":")
    if text.startswith(_CHAINS):
        return roles.PASSAGE | roles.LEADS_ON
    if text.startswith(IGNORED):
        return roles.EVENT
    if not is_sign or _FRAME.match(text):
        return leads_on
    return roles.HEADER if _IS_HEADER.match(text) else roles.EXACT | leads_on


class Tracebacks:
    def __init__(self, hits: Hits, exceptions: Exceptions) -> None:
        self._hits = hits
        self._exceptions = exceptions
        self._ids = itertools.count()
        self.open: dict[Writer, _Chain] = {}

    def awaits_frames(self, writer: Writer) -> bool:
        return writer in self.open and self.open[writer].state == "frames"

    def expects(self, writer: Writer, text: str) -> bool:
        """Whether this text would carry the writer's chain of tracebacks on, past an exception."""
        chain = self.open.get(writer)
        if chain is None:
            return False
        if _IS_HEADER.match(text):
            link = chain.links[-1]
            return _invites_more(link) or (chain.state == "frames" and not link.frames)
        return not text or text.startswith(_CHAINS)

    def read(self, line: Line, is_routine: bool) -> Part | None:
        """Which part of a traceback the line is, if any."""
        text = line.text[: limits.MESSAGE_CHARS].removeprefix("| ")
        chain = self.open.get(line.writer)
        if not text:
            if chain is not None and chain.state == "message" and not _invites_more(chain.links[-1]):
                chain.state = "done"
            return None
        if _IS_HEADER.match(text):
            self._begin(line, chain, is_header=True).header = line.number
            return "frame"
        if frame := _FRAME.match(text):
            link = chain.links[-1] if chain and chain.state == "frames" else self._begin(line, chain, is_header=False)
            self._add_frame(link, frame, line)
            return "frame"
        if chain is not None and text.startswith(_CHAINS) and len(chain.links) < limits.CHAIN:
            chain.extend()
            return "frame"
        if self._read_exception(line, text, chain):
            return "message"
        return None if chain is None else self._continue(line, text, chain, is_routine)

    def hold(self, hit: Hit, line: Line, part: Part) -> None:
        """Keeps a hit back until its exception is known."""
        hits = self.open[line.writer].links[-1].hits
        hit.part = part
        if len(hits) < _MOST_HITS or part == "message":
            hits.append(hit)
        else:
            self._hits.keep(hit, line.writer.work)

    def drop_if_new(self, line: Line) -> None:
        """For a traceback that starts on this line, and whose further lines will not be read."""
        if line.writer in self.open and self.open[line.writer].first_line == line.number:
            self._close(line.writer)

    def close_all(self) -> None:
        for writer in list(self.open):
            links = self.open[writer].links
            self._infer_last_line(links[-1])
            note_if_cut_off(links[-1])
            self._close(writer)

    def _infer_last_line(self, link: Link) -> None:
        """A log that is cut off just after a `raise` still shows what was raised."""
        line = link.raising
        if link.exception is None and line and (match := _RAISE.match(line.text[: limits.MESSAGE_CHARS])):
            link.exception = LoggedException(id=next(self._ids), type=match[1], message=match[2], **line.event())
            for hit in link.hits:
                if hit.place.line >= line.number:
                    hit.part = "message"

    def _begin(self, line: Line, chain: _Chain | None, is_header: bool) -> Link:
        if chain is not None:
            last = chain.links[-1]
            if chain.state == "frames" and not last.frames:
                return last
            is_over = is_header and chain.state == "done"
            if len(chain.links) < limits.CHAIN and not is_over and _holds_traceback(last, is_header):
                last.wraps = True
                return chain.extend()
            self._close(line.writer)
        elif len(self.open) >= limits.PROCESSES_PER_KIND:
            self._close(next(iter(self.open)))
        link = Link(line.writer.previous)
        self.open[line.writer] = _Chain([link], line.writer.work, line.number)
        return link

    def _add_frame(self, link: Link, match: re.Match[str], line: Line) -> None:
        if len(link.frames) >= limits.FRAMES:
            del link.frames[limits.FRAMES // 4]
        link.frames.append(_frame(*(match.group(1, 2, 3) if match[1] else match.group(4, 5, 6))))
        link.last_frame, link.work_done, link.raising = line, line.writer.work.done, None
        self.open[line.writer].strays = 0

    def _read_exception(self, line: Line, text: str, chain: _Chain | None) -> bool:
        """Whether the line names an exception's type. After frames, a type need not end in Error or Exception."""
        match = _IS_TERMINATE.match(text) or _RAISED.match(_DOUBLED.sub(r"\1: ", text))
        if match is None:
            return False
        kind, is_native = match[1], match.re is _IS_TERMINATE
        message = "" if is_native else match[2] or ""
        is_type = is_native or _IS_NAMED.fullmatch(kind)
        if chain is not None and chain.state == "frames":
            link = chain.links[-1]
            if link.quotes_code(line) or not (is_type or _TYPE_LIKE.fullmatch(kind)):
                return False
        else:
            if not is_type:
                return False
            if chain is not None and chain.state == "message" and kind.startswith("nccl"):
                return False  # torch's second line: "ncclSystemError: System call ..."
            link = self._begin(line, chain, is_header=False)
        link.raised = line
        link.exception = LoggedException(id=next(self._ids), type=kind, message=message, **line.event())
        link.exception.uncaught = is_native
        if self._exceptions.retention.wants_after(kind):
            follow(link.exception, line)
        self.open[line.writer].state = "message"
        return True

    def _continue(self, line: Line, text: str, chain: _Chain, is_routine: bool) -> Part | None:
        link = chain.links[-1]
        if chain.state == "frames":
            if link.quotes_code(line) or (link.frames and text[0] in "│╰"):
                link.raising = line if text.startswith("raise ") else link.raising
                return "code"
        elif text.startswith(_NATIVE_STACK):
            chain.state = "done"
            return "frame"
        elif chain.state == "message":
            if not is_routine and _goes_on(link, line, text):
                link.more.append(text.removeprefix("what():").strip()[: limits.QUOTE_CHARS])
                return "message"
            chain.state, chain.strays = "done", 0
        chain.strays += 1
        if chain.strays > _PATIENCE[chain.state]:
            self._close(line.writer)
        return None

    def _close(self, writer: Writer) -> None:
        chain = self.open.pop(writer)
        self._exceptions.keep_chain(chain.links, chain.work)


def _invites_more(link: Link) -> bool:
    """Whether its message ends in a colon."""
    if link.exception is None:
        return False
    return (link.more[-1] if link.more else link.exception.message).endswith(":")


def _holds_traceback(link: Link, is_header: bool) -> bool:
    if link.exception is None or link.wraps:
        return False
    if is_header:
        return _invites_more(link)
    return "ray::" in link.exception.message


def _goes_on(link: Link, line: Line, text: str) -> bool:
    """Whether the line continues the exception's message: a logger gives every line of a record the same prefix."""
    if link.raised is None or line.thread or len(link.more) >= limits.MESSAGE_LINES:
        return False
    own, first = line.fields, link.raised.fields
    if any(own.get(name) not in (None, first.get(name)) for name in ("level", "origin")):
        return False
    if "time" in own and ("time" not in first or _is_later(line, link.raised)):
        return False
    return not starts_message(text) or text.startswith(("nccl", "Last error:", "====", "----"))


def _is_later(line: Line, raised: Line) -> bool:
    if line.fields["time"] == raised.fields["time"]:
        return False
    now, then = Event(**line.event()).clock, Event(**raised.event()).clock
    return now is not None and then is not None and abs(now - then) > _MESSAGE_SECONDS
