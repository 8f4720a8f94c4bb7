"""Reads the series that trainers log: from their consoles, from JSON lines and from trainer_state.json."""

import functools
import math
import re
from collections import deque
from dataclasses import dataclass, field

from ncclcheck.frameworks.catalogue import all_metrics
from ncclcheck.logs import limits
from ncclcheck.logs.line import Line, Writer
from ncclcheck.logs.patterns import Matcher, any_of
from ncclcheck.model.logs.metrics import Measure, Metrics, MetricSeries, Point, TrainingRun

_NUMBER = r"[-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?)|None|null)"
_VALUE = rf"""(?:np\.\w+\(|tensor\()?['"]?({_NUMBER})"""
# These two start with a word and look back, which is ten times as fast on a long line.
_STEP_KEYS = "|".join(f"""(?<=['"]{start}step)""" for start in ("", "_", "global_", "train/global_"))
_JSON_STEP = re.compile(rf"""step(?:{_STEP_KEYS})['"]: ?(\d{{1,12}})\b""")
_EPOCH = re.compile(r"""epoch(?<=['"]epoch)['"]: ?['"]?(\d{1,12}(?:\.\d*)?(?:e-\d+)?)""")
_STARTS_A_NAME = re.compile(r"""(?<![^\s'"{])|(?<=['"]train/)""").match
_MEMBER = re.compile(r'"[^"]+": [^\s,]+,?')
_NEXT_OBJECT = re.compile(r"\}, ?\{|\[\{")
_JSON_SIGNS = r'^"(?:step|epoch)": [\d.e-]+,?$|^\},?$'
_TRAINERS_BAR = re.compile(r" *\d+%\|[^|]*\| *(\d{1,12})/")
"""Hugging Face's trainer numbers its steps only in its progress bar, which alone has no title."""
_MOST_SHAPES = 4096
_LARGEST = 1e18
_RECENT = 2
"""By how many steps a rank's copy of a line may lag."""
_KEPT_WHOLE = 16
"""Points at each end of a series that are never merged."""


class _Names:
    def __init__(self) -> None:
        self.owners: dict[str, Metrics] = {name: each for each in all_metrics() for name in each.names}
        # A label in words has its value after a space. With a key, that is the summary that wandb prints at the end.
        keys = "|".join(re.escape(name) for name in self.owners)
        labels = "|".join(re.escape(name) for name in self.owners if " " in name)
        self.sign = rf"""(?:^|[\s'"{{]|['"]train/)(?:(?:{keys})['"]? *[:=│] *|(?:{labels}) +){_VALUE}"""
        key, label = (re.compile(rf"""(?:['"]? *[:=│] *{other}){_VALUE}""").match for other in ("", "| +"))
        self.value_after = {name: label if " " in name else key for name in self.owners}
        self.listed = list(self.owners)
        self.steps = {each.framework: re.compile(each.step).search for each in self.owners.values() if each.step}
        self.headings = "|".join(each.heading for each in all_metrics() if each.heading)
        self.heading = re.compile(self.headings)

    @functools.cached_property
    def _found(self) -> Matcher:
        return any_of(map(re.escape, self.listed))

    def among(self, text: str) -> list[str]:
        return [self.listed[index] for index in self._found(text.encode()) or ()]


_names = functools.cache(_Names)


@dataclass(slots=True)
class _Series:
    measure: Measure
    points: list[Point] = field(default_factory=list)
    recent: deque[tuple[int | None, float | None]] = field(default_factory=lambda: deque(maxlen=_RECENT))
    positions: dict[Writer, float] = field(default_factory=dict)
    """The step, or else the epoch, that each writer has reached."""
    position: float = -1


@dataclass(slots=True)
class _Run:
    numbered: bool
    framework: str = ""
    series: dict[str, _Series] = field(default_factory=dict)
    lines: int = 0
    latest: set[str] = field(default_factory=set)
    """The names in the last counted line, which may have been printed over several."""
    bars: dict[int, int] | None = field(default_factory=dict)
    """The progress bar's step at each counted line, while it has moved between every two."""


def numbers_steps(bar: str) -> bool:
    return _TRAINERS_BAR.match(bar) is not None


class MetricReader:
    def __init__(self) -> None:
        self._names = _names()
        self.reading_signs = self._names.sign
        self.context_signs = f"{self._names.headings}|{_JSON_SIGNS}"
        self._names_by_shape: dict[int, list[str]] = {}
        self.dropped = 0
        self._kept: list[TrainingRun] = []
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._open: dict[bool, _Run] = {}
        self._heading: int | None = None
        self._bar = 0
        self._members: deque[str] = deque(maxlen=len(self._names.owners))
        self._recent: deque[tuple[int, Writer]] = deque(maxlen=_RECENT)

    def read_bar(self, text: str) -> None:
        if bar := _TRAINERS_BAR.match(text):
            self._bar = int(bar[1])

    def read_context(self, line: Line) -> None:
        if heading := self._names.heading.search(line.text):
            self._heading = int(heading[heading.lastindex or 0])
        elif line.text.startswith('"'):
            self._members.append(line.text)
        elif self._members:
            record = " ".join(self._members)
            self._read_record(record, self._names.among(record), line)
            self._members.clear()

    def read(self, line: Line, shape: int | None = None) -> None:
        """Lines of one `shape` hold the same names."""
        text = line.text
        if text.startswith('"') and _MEMBER.fullmatch(text):
            self._members.append(text)  # Of indented JSON, whose step may follow.
            return
        names = self._names_by_shape.get(shape) if shape is not None else None
        if not names:
            names = self._names.among(text)
            if shape is not None and len(self._names_by_shape) < _MOST_SHAPES:
                self._names_by_shape[shape] = names
        for record in _NEXT_OBJECT.split(text) if text.find("{", 1) > 0 else (text,):
            self._read_record(record, names, line)

    def _readings(self, text: str, names: list[str]) -> dict[str, float | None]:
        """Tried only where a name stands, since these lines are long and can be most of a log."""
        found = []
        for name in names:
            at, value_after = -1, self._names.value_after[name]
            while (at := text.find(name, at + 1)) >= 0:
                if _STARTS_A_NAME(text, at) and (value := value_after(text, at + len(name))):
                    found.append((at, name, _number(value[1])))
        return {name: value for _, name, value in sorted(found)}

    def _read_record(self, text: str, names: list[str], line: Line) -> None:
        readings = self._readings(text, names)
        if not readings:
            return
        owners = self._names.owners
        # Frameworks that build on one another share the name of the step's time.
        telling = next((name for name in readings if owners[name].names[name] != "step"), None)
        metrics = owners[telling or next(iter(readings))]
        if metrics.ignore and re.search(metrics.ignore, text):
            return
        found = (metrics.step and self._names.steps[metrics.framework](text)) or _JSON_STEP.search(text)
        step = int(found[1]) if found else self._heading if metrics.heading else None
        epoch = _EPOCH.search(text) if step is None else None
        if step is None and self._is_a_copy(text, line, has_epoch=epoch is not None):
            return
        position = step if step is not None else float(epoch[1]) if epoch else None

        run = self._open.get(step is not None)
        if run and position is not None and _went_back(run, readings, position, line):
            self._close(run, line.source.name)
            run = None
        run = self._open[step is not None] = run or _Run(numbered=step is not None)
        if telling:
            run.framework = run.framework or metrics.framework
        if not run.lines or not run.latest.isdisjoint(readings):
            run.lines, run.latest = run.lines + 1, set()
            self._note_bar(run)
        run.latest.update(readings)
        for name, value in readings.items():
            series = run.series.get(name) or run.series.setdefault(name, _Series(owners[name].names[name]))
            if position is not None:
                series.positions[line.writer] = position
                if step is not None and step <= series.position:
                    continue  # Another rank has said it.
                series.position = position
            series.recent.append((step, value))
            series.points.append(Point(run.lines if step is None else step, line.number, value))
            if len(series.points) > 2 * limits.SERIES_POINTS:
                series.points = _merged(series.points, len(series.points) // 2)

    def _is_a_copy(self, text: str, line: Line, has_epoch: bool) -> bool:
        digest = hash(text)
        if any(digest == seen and (has_epoch or writer is not line.writer) for seen, writer in self._recent):
            return True
        self._recent.append((digest, line.writer))
        return False

    def _note_bar(self, run: _Run) -> None:
        if run.numbered or run.bars is None:
            return
        if self._bar <= run.bars.get(run.lines - 1, 0):
            run.bars = None  # Buffered output comes in bursts, apart from its bar.
            return
        if len(run.bars) > 2 * limits.SERIES_POINTS * (len(run.series) + 1):
            run.bars = {point.step: run.bars[point.step] for each in run.series.values() for point in each.points}
        run.bars[run.lines] = self._bar

    def end_runs(self, source: str) -> None:
        for run in self._open.values():
            self._close(run, source)
        self._start_afresh()

    def _close(self, run: _Run, source: str) -> None:
        if not run.framework:
            return
        for each in run.series.values():
            while len(each.points) > limits.SERIES_POINTS:
                each.points = _merged(each.points, len(each.points) // 4)
        series = [MetricSeries(name=name, measure=s.measure, points=s.points) for name, s in run.series.items()]
        if run.bars:
            for point in (point for each in series for point in each.points):
                point.step = run.bars[point.step]
        numbered = run.numbered or bool(run.bars)
        new = TrainingRun(source=source, framework=run.framework, numbered=numbered, series=series)
        # Each rank's log, and each checkpoint's trainer_state.json, tells the same run again.
        if not any(_repeats(new, kept) for kept in self._kept):
            self._kept = [kept for kept in self._kept if not _repeats(kept, new)] + [new]
        if len(self._kept) > limits.TRAINING_RUNS:
            self._kept.remove(min(self._kept[:-1], key=lambda kept: kept.series[0].readings))
            self.dropped += 1

    def finish(self) -> list[TrainingRun]:
        return self._kept


def _number(text: str) -> float | None:
    """TRL logs None for NaN."""
    value = math.nan if text in ("None", "null") else float(text)
    if -_LARGEST < value < _LARGEST:
        return value
    return math.copysign(_LARGEST, value) if math.isfinite(value) else None


def _went_back(run: _Run, readings: dict[str, float | None], position: float, line: Line) -> bool:
    """Whether a run was resumed or started again, as opposed to a rank's lagging behind another."""
    for name, value in readings.items():
        series = run.series.get(name)
        if series is None or position >= series.position or (position, value) in series.recent:
            continue
        if position <= series.positions.get(line.writer, position):
            return True
    return False


def _repeats(run: TrainingRun, other: TrainingRun) -> bool:
    """Whether the other holds all of its readings, from the start."""
    theirs = {each.name: each.points for each in other.series}
    return all(
        len(each.points) <= len(theirs.get(each.name, ()))
        and all((a.step, a.value) == (b.step, b.value) for a, b in zip(each.points, theirs[each.name], strict=False))
        for each in run.series
    )


def _merged(points: list[Point], most: int) -> list[Point]:
    """Joins the neighbors that are most alike, so that a jump keeps its step and a spike stays one reading."""
    levels = [100.0 if point.value is None else math.asinh(point.value * 1e4) for point in points]

    counts = [point.count for point in points]
    losses = [
        ((level - next_level) ** 2 * left * right / (left + right), left + right)
        for level, next_level, left, right in zip(levels, levels[1:], counts, counts[1:], strict=False)
    ]
    gone: set[int] = set()
    cheapest = sorted(range(_KEPT_WHOLE, len(points) - _KEPT_WHOLE - 1), key=losses.__getitem__)
    for at in cheapest[:most]:
        if gone.isdisjoint((at, at + 1, at + 2)):
            left, right = points[at], points[at + 1]
            if left.value is not None and right.value is not None:
                mean = (levels[at] * left.count + levels[at + 1] * right.count) / (left.count + right.count)
                left.value = float(f"{math.sinh(mean) / 1e4:.6g}")
            elif right.count > left.count:
                left.value = right.value
            left.count += right.count
            gone.add(at + 1)
    return [point for at, point in enumerate(points) if at not in gone]
