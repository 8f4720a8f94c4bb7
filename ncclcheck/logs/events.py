"""Hands each cleaned line to the readers of events that it concerns, found in one pass."""

import functools
import operator
import re
from collections import deque
from collections.abc import Callable, Sequence

from ncclcheck.logs import limits, roles
from ncclcheck.logs.communicators import Communicators
from ncclcheck.logs.environment import GPU_SIGNS, SETTING_SIGNS, VERSION_SIGNS, Observations
from ncclcheck.logs.exceptions import Exceptions
from ncclcheck.logs.exits import EXIT_SIGNS, Exits
from ncclcheck.logs.hits import Hits
from ncclcheck.logs.launches import LAUNCH_SIGNS, Launches
from ncclcheck.logs.line import Line, Work, Writer
from ncclcheck.logs.metrics import MetricReader
from ncclcheck.logs.nccl import NcclLines
from ncclcheck.logs.patterns import Matcher
from ncclcheck.logs.prefilter import Scanner, any_of_many
from ncclcheck.logs.retention import Budget
from ncclcheck.logs.stacks import STACK_SIGNS, Stacks
from ncclcheck.logs.tracebacks import OTHER_TYPE_SIGNS, TRACEBACK_SIGNS, Tracebacks
from ncclcheck.logs.writers import SERVER_SIGNS, TRAINER_SIGNS
from ncclcheck.model.logs import Hit, Logs, Part, Place, Signature
from ncclcheck.model.logs.events import WORK_TO_CARRY_ON, WORK_TO_RECOVER_FROM_A_CRASH

_STEP = (
    r"""^\{.*['"](?:loss|reward)['"]: """
    r"|(?i:^\W*(?:[\w.]+: )?(?:global_)?(?:step|iter|iteration|epoch)[ :=]+\d+.*(?:loss|reward))"
)
_SERVED = r'"POST \S*(?:generate|completions|chat)\S* HTTP/[\d.]+" 200|Avg generation throughput: (?:[1-9]|0\.[1-9])'
_READY = r"^Application startup complete|^init engine \(profile.* took "
_FINISHED = (
    r"""['"]train_runtime['"]: |^Training (?:is )?(?:finished|completed?)\b|^# Out of bounds values : 0 OK"""
    r"""|^\(?['"]?Final validation metrics: """
)
_IDLE = (
    r'^[^\pL\pN]*$|"GET \S+ HTTP/[\d.]+" 200|Avg generation throughput: 0\.0 |^wandb: |NCCL INFO RAS |^```'
    r"|^(?:\[Rank \d+\] )?frame #\d"
)
_FATAL = r"^(?:[\w./ -]{1,60}: )?(?:[Ee]rror|ERROR|[Ff]atal(?: [Ee]rror)?|FATAL|CRITICAL): \S"
_LINK = r"\d+\[\w+\] -> \d+\[\w+\] (?:\[\w+\] )?via "
_NETWORK = r"Using network \w|(?:Bootstrap|NET/IB|NET/Socket) ?: Using "
_BREAK = r"^```|^==> .* <==$"
"""Where a pasted log ends: what follows is not the same process carrying on."""

_BAR_COUNT = re.compile(r"([\d.]+\w{0,2})(?:/[\d.?]+\w{0,2}|it) \[")
_OUTSIDE: tuple[Part | None, ...] = (None,)
_NOT_CODE: tuple[Part | None, ...] = (None, "message")
_ANYWHERE: tuple[Part | None, ...] = (None, "message", "frame")


class Events:
    def __init__(self, signatures: Sequence[Signature]) -> None:
        self._budget = Budget()
        self._last_steps: deque[int] = deque(maxlen=WORK_TO_RECOVER_FROM_A_CRASH)
        self._observations = seen = Observations()
        self._hits = Hits(signatures, self._budget)
        self._exits = Exits(self._budget)
        self._stacks = Stacks(self._budget)
        self._launches = Launches()
        self.metrics = MetricReader()
        self.communicators = Communicators()
        self.nccl = NcclLines(self._budget, seen)
        self._exceptions = Exceptions(self._hits, self._budget, self._search)
        self.tracebacks = Tracebacks(self._hits, self._exceptions)
        sighting, valued, trouble = (roles.EVENT | role for role in (roles.EXACT, roles.VALUED, roles.TROUBLE))
        passage = trouble | roles.PASSAGE
        # Each entry: a pattern, the parts of a traceback in which it counts, its reader, and its lines' roles.
        self._readers: list[tuple[str, tuple[Part | None, ...], Callable[[Line], object], int]] = [
            (_STEP, _OUTSIDE, self._read_step, roles.WORK | roles.STEP),
            (_SERVED, _OUTSIDE, _read_served, roles.WORK),
            (_READY, _OUTSIDE, lambda line: _add_work(line, WORK_TO_CARRY_ON), roles.WORK),
            (self.metrics.reading_signs, _NOT_CODE, self.metrics.read, roles.METRIC),
            (self.metrics.context_signs, _NOT_CODE, self.metrics.read_context, roles.CONTEXT),
            (_FINISHED, _NOT_CODE, self._read_finish, roles.WORK | roles.CONTEXT),
            (_FATAL, _OUTSIDE, _note_error, roles.EVENT),
            (_BREAK, _NOT_CODE, _start_afresh, roles.BREAK),
            (r"comm 0x\w+ rank \d+ nranks \d", _NOT_CODE, self.communicators.read_init, sighting | roles.INIT),
            (r" nRanks \d+ nNodes \d", _NOT_CODE, self.communicators.read_nodes, sighting | roles.MEMBER),
            (_LINK, _NOT_CODE, self.communicators.read_link, valued | roles.MEMBER),
            (r"NCCL WARN ", _NOT_CODE, self.nccl.read_warning, trouble | roles.EXACT),
            (r"nccl[A-Z]\w+: |NCCL [Ee]rror", _NOT_CODE, self.nccl.read_failure, roles.PASSAGE),
            (r"^Last error:|nccl\w+Error: .*Last error:", _NOT_CODE, self.nccl.read_last_error, passage),
            (r"NCCL_\w+ set by environment to ", _NOT_CODE, self.nccl.read_setting, sighting),
            (_NETWORK, _NOT_CODE, self.nccl.read_network, sighting),
            (r"NET/IB ?: No device found|Failed to open libibverbs", _NOT_CODE, self.nccl.read_network, sighting),
            (EXIT_SIGNS, _NOT_CODE, self._exits.read, passage),
            (VERSION_SIGNS, _NOT_CODE, seen.read_versions, valued),
            (SETTING_SIGNS, _NOT_CODE, seen.read_settings, sighting),
            (GPU_SIGNS, _NOT_CODE, seen.read_gpus, valued),
            (SERVER_SIGNS, _ANYWHERE, lambda line: line.writer.suggests.add("server"), 0),
            (TRAINER_SIGNS, _ANYWHERE, lambda line: line.writer.suggests.add("trainer"), 0),
        ]
        # One set holds the readers' patterns and the signs that `read` acts on.
        patterns = [each[0] for each in self._readers]
        self.signs = [*(each for each in patterns if each != _FATAL), _IDLE]
        """What the readers look for, and so what a shared log must keep."""
        self._routine = {patterns.index(_STEP), patterns.index(_SERVED)}
        self._roles = [
            *(each[3] for each in self._readers),
            passage,
            trouble | roles.UNIQUE,
            roles.EVENT,
            roles.IDLE,
            passage,
        ]
        for each in signatures:
            self._roles.append((roles.ORDERED if each.in_order else trouble) | roles.VALUED * ("(?P<" in each.pattern))
        self._traceback, self._stack, self._launch, self.idle = range(len(patterns), len(patterns) + 4)
        self._own = [*patterns, TRACEBACK_SIGNS, STACK_SIGNS, LAUNCH_SIGNS, _IDLE, OTHER_TYPE_SIGNS]
        self._signature_indices = range(len(self._own), len(self._own) + len(signatures))
        self._frequent = [_STEP, _SERVED, _IDLE, self.metrics.reading_signs]
        self._frequent += [signature.pattern for signature in signatures if signature.in_order]
        self.patterns = [*self._own, *(signature.pattern for signature in signatures)]
        # Every rank prints the same frames and warnings.
        self._remembered = functools.lru_cache(limits.REMEMBERED_MESSAGES)(self._find)
        self._scanner: Scanner | None = None
        self.shapes_met = 0
        """How many shapes of line the logs have had."""

    def scanner(self, more: Sequence[str]) -> Scanner | None:
        """A search for all that `read` looks for and for `more`. None while it would not repay its preparation."""
        if self._scanner is None and self.shapes_met >= limits.SHAPES_TO_SCAN:
            self._scanner = Scanner([*self.patterns, *more], self._frequent)
        return self._scanner

    def found_in(self, text: str) -> tuple[int, ...]:
        """The indices of the patterns, in order."""
        return self._remembered(text) if len(text) <= limits.SHORT_QUOTE_CHARS else self._find(text)

    def roles_of(self, text: str) -> tuple[tuple[int, ...], int, list[str]]:
        """What is found in a message, the roles that this gives it, and the patterns that take values from it."""
        matched = self.found_in(text)
        role = functools.reduce(operator.or_, map(self._roles.__getitem__, matched), 0)
        return matched, role, [self.patterns[index] for index in matched if self._roles[index] & roles.VALUED]

    def steps_among(self, matched: Sequence[int]) -> tuple[int, ...]:
        return tuple(index for index in matched if self._roles[index] & roles.ORDERED)

    def _find(self, text: str) -> tuple[int, ...]:
        return tuple(sorted(self._matcher(text.encode()) or ()))

    @functools.cached_property
    def _matcher(self) -> Matcher:
        return any_of_many(tuple(self.patterns))

    def _is_in_the_middle(self, writer: Writer) -> bool:
        return writer in self.tracebacks.open or writer in self._stacks.open or writer in self._launches.open

    def wants_more(self, line: Line, since: int, is_chosen: bool) -> bool:
        """Whether a reader needs the writer's next line. Events after line `since` are copies, and need none."""
        writer = line.writer
        is_followed = writer.followed and any(each.count and each.place.line <= since for each in writer.followed)
        if is_followed or writer in self.nccl.quoting:
            return True
        if not is_chosen:
            self.tracebacks.drop_if_new(line)
            self._launches.drop_if_new(line)
        return self._is_in_the_middle(writer)

    def read(self, line: Line) -> None:
        writer, text = line.writer, line.text
        if writer in self.nccl.quoting:
            self.nccl.read_quoted(line)
        if not text:
            if writer in self.tracebacks.open:
                self.tracebacks.read(line, is_routine=False)
            return
        if writer.followed:
            _add_to_followed(line)
        matched = self.found_in(text)
        if matched or self._is_in_the_middle(writer):
            self._dispatch(line, matched)
        if line.fields and line.level == "error" and writer not in self.tracebacks.open and self.idle not in matched:
            _note_error(line)
        if len(text) > limits.SHORT_QUOTE_CHARS:
            line = Line(line.source, line.number, text[: limits.SHORT_QUOTE_CHARS], 0, writer, line.fields)
        writer.previous = line
        if self.idle not in matched:
            writer.last_number, writer.last_text = line.number, line.text

    def _dispatch(self, line: Line, matched: Sequence[int]) -> None:
        if self._stack in matched or line.writer in self._stacks.open:
            self._stacks.read(line)
        if self._launch in matched or line.writer in self._launches.open:
            self._launches.read(line)
        part = None
        if self._traceback in matched or line.writer in self.tracebacks.open:
            is_routine = not self._routine.isdisjoint(matched) or line.text.startswith("```")
            part = self.tracebacks.read(line, is_routine)
        for index in matched:
            if index < len(self._readers):
                _, parts, reader, _ = self._readers[index]
                if part in parts:
                    reader(line)
            elif index in self._signature_indices:
                hit = self._hits.make(index - len(self._own), line)
                if part is None:
                    self._hits.keep(hit, line.writer.work)
                else:
                    self.tracebacks.hold(hit, line, part)

    def _read_step(self, line: Line) -> None:
        _add_work(line, 1)
        line.source.worked_at = line.number
        self._last_steps.append(line.number)
        if len(self._last_steps) == self._last_steps.maxlen:
            line.source.trained_past = self._last_steps[0]

    def _read_finish(self, line: Line) -> None:
        _add_work(line, WORK_TO_RECOVER_FROM_A_CRASH)
        line.source.finished_at = line.number
        self.metrics.end_runs(line.source.name)

    def pass_over(self, line: Line) -> None:
        """A line that is not searched still follows earlier events and ends a traceback."""
        if line.writer.followed:
            _add_to_followed(line)
        if line.writer in self.tracebacks.open:
            self.tracebacks.read(line, is_routine=True)

    def read_bar(self, line: Line, counts: Sequence[str]) -> None:
        line.source.last_progress = Place(line.source.name, line.number, line.text[: limits.SHORT_QUOTE_CHARS])
        self.metrics.read_bar(line.text)
        if not counts and " [" in line.text:
            found = _BAR_COUNT.search(line.text, line.text.rfind("| ") + 1) or _BAR_COUNT.search(line.text)
            counts = [found[1]] if found else ()
        writer = line.writer
        for count in counts:
            # A bar is drawn again, unchanged, when its process dies.
            if count not in (writer.bar, "0"):
                writer.bar = count
                _add_work(line, 1)

    def end_source(self, logs: Logs) -> None:
        self._last_steps.clear()
        self.metrics.end_runs(logs.sources[-1].name)
        self.tracebacks.close_all()
        logs.exceptions += self._exceptions.retention.end_source()
        logs.hits += self._hits.retention.end_source()
        logs.warnings += self.nccl.end_source()
        logs.exits += self._exits.end_source()
        logs.stacks += self._stacks.end_source()
        logs.launches += self._launches.end_source()

    def finish(self, logs: Logs) -> None:
        seen = self._observations
        _renumber_exceptions(logs)
        logs.communicators = self.communicators.finish()
        logs.versions, logs.settings = list(seen.versions.found.values()), list(seen.settings.found.values())
        logs.gpus, logs.networks = list(seen.gpus.found.values()), list(seen.networks.found.values())
        logs.omitted = dict(self._budget.omitted)
        logs.training = self.metrics.finish()
        if self.metrics.dropped:
            logs.omitted["training"] = self.metrics.dropped
        if self.communicators.dropped:
            logs.omitted["members"] = self.communicators.dropped

    def _search(self, line: Line) -> list[Hit]:
        found = (index for index in self.found_in(line.text) if index in self._signature_indices)
        return [self._hits.make(index - len(self._own), line, followed=False) for index in found]


def _renumber_exceptions(logs: Logs) -> None:
    """So that the ids do not depend on how many copies were read."""
    ids = [*(each.id for each in logs.exceptions), *(each.cause for each in logs.exceptions)]
    used = {each for each in (*ids, *(hit.exception for hit in logs.hits)) if each is not None}
    new: dict[int | None, int] = {old: at for at, old in enumerate(sorted(used))}
    for exception in logs.exceptions:
        exception.id, exception.cause = new[exception.id], new.get(exception.cause)
    for hit in logs.hits:
        hit.exception = new.get(hit.exception)


def _add_work(line: Line, amount: int) -> None:
    line.writer.work.done += amount
    line.source.last_error = None


def _read_served(line: Line) -> None:
    _add_work(line, 1)
    line.source.worked_at = line.number


def _note_error(line: Line) -> None:
    line.source.last_error = line.place(limits.SHORT_QUOTE_CHARS)


def _start_afresh(line: Line) -> None:
    line.writer.work = Work()


def _add_to_followed(line: Line) -> None:
    writer, text = line.writer, line.text[: limits.SHORT_QUOTE_CHARS]
    for event in writer.followed:
        event.after.append(text)
    writer.followed = [event for event in writer.followed if len(event.after) < limits.AFTER_LINES]
