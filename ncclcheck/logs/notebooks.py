"""The outputs of a Jupyter notebook (nbformat 4), as one log. Its code and prose are left out."""

import json
import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct, field

from ncclcheck.logs import limits
from ncclcheck.logs.cleaning import strip_colours
from ncclcheck.logs.streams import Content, Unreadable

_Text = str | list[str]

_HEADER = "Traceback (most recent call last)"
_FRAME = re.compile(r"(?:File )?(.{1,500}?)(?::\d+|, line \d+)?(?:,? in ([^(\n]+).*)?\n")
_RUNNING_LINE = re.compile(r"^-*> *(\d+) +(.*)", re.MULTILINE)


class _Shown(Struct):
    plain: _Text = field(default="", name="text/plain")


class _Output(Struct):
    text: _Text = ""
    data: _Shown = field(default_factory=_Shown)
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class _Cell(Struct):
    outputs: list[_Output] = []


class _Notebook(Struct):
    cells: list[_Cell]


def outputs_of(content: Content) -> bytes:
    try:
        # Unlike msgspec, json accepts the NaN and the half surrogate pairs that kernels write.
        notebook = msgspec.convert(json.loads(content.whole_json(limits.NOTEBOOK_BYTES, "a notebook")), _Notebook)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise Unreadable(f"is not a whole notebook of format 4: {error}") from error
    return "".join(text for cell in notebook.cells for text in _texts(cell)).encode(errors="replace")


def _texts(cell: _Cell) -> Iterator[str]:
    """A stream can be split between outputs in the middle of a line."""
    streamed = ""
    for output in cell.outputs:
        streamed += "".join(output.text)
        if shown := "".join(output.data.plain) or _traceback(output):
            yield from map(_ended, (streamed, shown))
            streamed = ""
    yield _ended(streamed)


def _traceback(output: _Output) -> str:
    *frames, raised = output.traceback or [output.ename and f"{output.ename}: {output.evalue}"]
    return "\n".join([*(_as_python_prints(strip_colours(frame)) for frame in frames), raised])


def _as_python_prints(entry: str) -> str:
    """IPython quotes the code around each frame, whose messages were never printed."""
    if (frame := _FRAME.match(entry)) and (running := _RUNNING_LINE.search(entry)):
        return f'  File "{frame[1]}", line {running[1]}, in {frame[2] or "<module>"}\n    {running[2]}'
    return f"{_HEADER}:" if entry.endswith(_HEADER) else entry


def _ended(text: str) -> str:
    return text and text.removesuffix("\n") + "\n"
