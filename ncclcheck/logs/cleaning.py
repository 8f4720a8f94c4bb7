"""Turns one line of a file into the messages that it holds."""

import html
import json
import re

from ncclcheck.logs.line import Piece
from ncclcheck.logs.patterns import any_of
from ncclcheck.logs.prefixes import IDENTITY, strip_prefixes

_ESCAPE = re.compile(r"\x1b(?:\[[0-9;?]{0,30}[A-Za-z]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|\(B|)")
# As one looks after a trip through a pager, a browser or a log service.
_MANGLED_ESCAPE = re.compile(r"(?:\^\[|␛|\ufffd|#033)\[[0-9;?]{0,30}[A-Za-z]")
_BARE_COLOUR = re.compile(r"\[(?:[012]|22|[39]\d)(?:;\d{1,3}){0,5}m(?!\])")
_ESCAPED_FRAME = re.compile(r"File &quot;.*")
_AUTOLINK = re.compile(r"\[([\w.:/-]{1,200})\]\(https?://\1/?\)")
_BAR = re.compile(
    r"(?:\d{1,3}%(?:\|[^|]{0,400}\|| Completed \|) *[\d.]{1,20}\w{0,2}/[\d.?]{1,20}\w{0,2}|\b\d{1,12}it)"
    r" \[[\d:]{4,9}[<,][^\]]{0,400}\]"
    r"|wandb: [-\\|/] [\d.]{1,12} MB of [\d.]{1,12} MB uploaded(?: \([\d.]+ MB deduped\))?"
)
# tqdm's and wandb's usual forms, which have no room for a prefix or another message, and can be most of a log.
_TITLE = r"[A-Z][a-z][\w ()=]{0,80}: {1,3}"
_USUAL_BAR = r"\d{1,3}%\|[ #\d█-▏]{0,400}\| \d{1,20}/\d{1,20} \[[\d:]{4,9}<[\w .,=?/:+-]{0,400}\]"
_UPLOAD = r"wandb: [-\\|/] [\d.]{1,12} MB of [\d.]{1,12} MB uploaded"
_ONLY_A_BAR = re.compile(rf"((?:{_TITLE}| {{0,9}}){_USUAL_BAR}) *")
_REDRAWS = "|".join(
    rf"(?:{bar}(?:[ \r]*\r| *$)){{1,500}}" for bar in (_TITLE + _USUAL_BAR, f" {{0,9}}{_USUAL_BAR}", _UPLOAD)
)
_REDRAWS_OR_OTHER = re.compile(rf"({_REDRAWS})|([^\r]+)")
_REDRAW_COUNT = re.compile(r"\| (\d+)/\d+ \[")
_STARTS = (
    r"\[rank\d{1,7}\]:|\(\w[\w.: =-]{0,80} pid=\d{1,9}(?:, ip=[\w.:-]{1,64})?\) |Traceback \(most recent call last\):$"
    r"|\[[IWEF]\d{0,8} [\d:. ]{0,24}\w{1,80}\.(?:cpp|cc):\d+\] |\[\d{4}-\d\d-\d\d [\d:,.]{8,18}\] \[[A-Z]{4,8}\]"
    r"|(?:INFO|WARNING|ERROR) \d\d-\d\d \d\d:\d\d:\d\d |terminate called after"
)
_HEAD_END = r":\d{1,9}:\d{1,9} \[-?\d{1,4}\] "
_GLUED = re.compile(rf"{_STARTS}|(?P<head>{_HEAD_END})")
_FLAT_FRAME = r'File "[^"]{1,500}", line \d{1,9}, in '
_FLAT_TYPE = r"(?:[a-z_]\w{0,40}\.){0,8}[A-Z]\w{0,60}(?:Error|Exception)(?:\(\w{1,60}\))?: "
# RE2 needs no bounds to stay linear, and compiles much sooner without them.
_ANY_FRAME, _ANY_TYPE = r'File "[^"]+", line \d+, in ', r"(?:[a-z_]\w*\.)*[A-Z]\w*(?:Error|Exception)(?:\(\w+\))?: "
_FLAT_START = rf"^ *(?:Traceback \(most recent call last\):|{_ANY_FRAME}.*) +(?:{_ANY_FRAME}|{_ANY_TYPE})"
_IS_FLAT = any_of([_FLAT_START])
_FLAT_PART = re.compile(rf"(?<= )(?={_FLAT_FRAME}|{_FLAT_TYPE}|Traceback \(most recent call last\):)")
_FLAT_CODE = re.compile(rf"({_FLAT_FRAME}\S{{1,200}}) +(.*)")
_REPORTS = r"(?:raised|[Uu]ncaught|[Uu]nhandled|(?:failed|died|crashed) with)(?: an)?(?: exception| error)?:? "
_REPORTED = re.compile(rf"{_REPORTS}(?={_FLAT_TYPE})")
_HOST_BEFORE = re.compile(r"(?:\[[\d: -]{19}\] )?[\w-]{0,64}$", re.ASCII)
_REPEATED = re.compile(r" ?\[repeated (\d{1,9})x across cluster\](?: \(Ray deduplicates.{0,400})?\s*$")
_UNTIDY_SIGNS = [
    r"\d%\||% Completed \||\dit \[\d|MB uploaded",
    rf"\S.*(?:{_STARTS})",
    rf"[^\w.:-].*{_HEAD_END}",
    r"x across cluster\]",
    _FLAT_START,
    _REPORTS + _ANY_TYPE,
    r'^\{\s*".*\}\s*$',
]
_UNTIDY = any_of(_UNTIDY_SIGNS)
_MARKUP_SIGNS = r"\[0m|;0m|\[39m|(?:^|\])\(http|^`"
CLEANING_SIGNS = [*_UNTIDY_SIGNS, _MARKUP_SIGNS]
"""With none of these after its prefixes, and no carriage return, a line is one message as it stands."""
_MESSAGE_KEYS = ("log", "message", "msg", "MESSAGE", "textPayload")
_VAGUE_KEYS = ("text", "line", "event", "data")
_TRACE_KEYS = ("exc_info", "exception", "traceback", "stack_trace")
_LEVEL_KEYS = ("levelname", "level", "severity")
_TIME_KEYS = ("time", "timestamp", "asctime", "ts", "@timestamp")
_LONGEST_BAR_TITLE = 100
_LONGEST_REPORT = 300
_MOST_WRAPPERS = 3


def strip_colours(text: str) -> str:
    return _ESCAPE.sub("", text) if "\x1b" in text else text


def as_printed(text: str) -> str:
    """Undoes what a browser or a chat has changed. Beside plain quotes, curly ones are a string's own."""
    if "\u2019" in text or "\u201d" in text:
        text = "\n".join(map(_with_plain_quotes, text.split("\n")))
    if "&" in text:
        text = _ESCAPED_FRAME.sub(lambda line: html.unescape(line[0]), text)
    return text.replace("\xa0", " ").replace("\u202f", " ")


def _with_plain_quotes(line: str) -> str:
    if ("\u2019" not in line and "\u201d" not in line) or '"' in line or "'" in line:
        return line
    return line.replace("\u201c", '"').replace("\u201d", '"').replace("\u2018", "'").replace("\u2019", "'")


def decoded(lines: bytes) -> str:
    text = as_printed(strip_colours(lines.decode(errors="replace")))
    return text.replace("\r\n", "\n") if "\r" in text and "\n" in text else text


def pieces(number: int, raw: str, outer: dict[str, str] | None = None, depth: int = 0) -> list[Piece]:
    """Nearly always one piece. `outer` is what a wrapper or the start of the line said about the writer."""
    if not raw:
        return [Piece(number, "", dict(outer or {}))]
    if "[0m" in raw or ";0m" in raw or "[39m" in raw:
        raw = _BARE_COLOUR.sub("", _MANGLED_ESCAPE.sub("", raw))
    if "](http" in raw or raw.startswith("`"):
        raw = _without_markdown(raw)
    if "\r" in raw:
        return _redrawn(number, raw, outer, depth)
    text, fields = strip_prefixes(raw)
    if outer:
        fields = outer | fields
    if text.endswith(("]", " ")) and (bar := _ONLY_A_BAR.fullmatch(text)):
        return [Piece(number, bar[1], fields, progress=True)]
    if _UNTIDY(text.encode()) is None:
        return [Piece(number, text, fields)]
    if depth < _MOST_WRAPPERS and (unwrapped := unwrap_json(text, fields)):
        inner, fields = unwrapped
        return [piece for line in inner.split("\n") for piece in pieces(number, line, fields, depth + 1)]
    if repeated := _REPEATED.search(text[-500:]):
        fields["repeats"] = repeated[1]
        text = text[: len(text) - len(repeated[0])]
    return _separate(number, text, fields)


def pieces_of_redrawn(number: int, raw: str) -> list[Piece]:
    """As `pieces`, but a run of redraws of a bar gives only its last."""
    first, _, others = raw.partition("\r")
    if "\r" not in raw or "[0m" in raw or ";0m" in raw or "[39m" in raw or "](http" in raw or raw.startswith("`"):
        return pieces(number, raw)
    found = pieces(number, first)
    writer = _writer(found[0].fields)
    for run, other in _REDRAWS_OR_OTHER.findall(others):
        if run:
            last = run.rstrip().rpartition("\r")[2]
            found.append(Piece(number, last, dict(writer), progress=True, counts=_REDRAW_COUNT.findall(run)))
        elif other.strip():
            found += pieces(number, other, writer)
    return [piece for piece in found if piece.text.strip()] or found[:1]


def bar_and_message(number: int, raw: str) -> tuple[str, Piece]:
    """A quick way for a line that is known to be one message, perhaps drawn over a bar."""
    text, fields = strip_prefixes(raw)
    drawn, _, message = text.rpartition("\r")
    return drawn.rstrip().rpartition("\r")[2].strip(), Piece(number, message, fields)


def _without_markdown(raw: str) -> str:
    """A paste can be in inline code, and a mail or chat program makes links of addresses and of names like p2p.cc."""
    raw = _AUTOLINK.sub(r"\1", raw)
    is_inline_code = raw.startswith("`") and not raw.startswith("``") and raw.count("`", 0, -1) % 2 == 1
    return raw[1:].removesuffix("`") if is_inline_code else raw


def _writer(fields: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in fields.items() if name in IDENTITY}


def _redrawn(number: int, raw: str, outer: dict[str, str] | None, depth: int) -> list[Piece]:
    """A launcher prefixes only the start of a line, however often a carriage return redraws it."""
    first, *others = raw.split("\r")
    found = pieces(number, first, outer, depth)
    writer = _writer(found[0].fields) if found else outer
    for other in others:
        if other.strip():
            found += pieces(number, other, writer, depth)
    return [piece for piece in found if piece.text.strip()] or found[:1]


def _separate(number: int, text: str, fields: dict[str, str]) -> list[Piece]:
    found: list[Piece] = []
    # A launcher prefixes the whole line, but torch's [rankN] speaks only for its own message.
    writer = _writer(fields) | {"glued": "yes"}
    writer.pop("rank", None)
    for part, is_bar in _around_bars(text):
        for message in _unglue(part):
            message, own = strip_prefixes(message)
            if message.strip():
                said = (writer if found else fields) | own
                found += [Piece(number, line, dict(said), is_bar) for line in _unflatten(message)]
    return found or [Piece(number, "", fields)]


def _unflatten(message: str) -> list[str]:
    """Markdown runs a pasted traceback into one line, and a handler may put its own words before an exception."""
    if not _IS_FLAT(message.encode()):
        reported = _REPORTED.search(message, 0, _LONGEST_REPORT)
        return [message[: reported.end()], message[reported.end() :]] if reported else [message]
    lines = []
    for part in _FLAT_PART.split(message):
        if frame := _FLAT_CODE.match(part):
            lines += [f"  {frame[1]}", f"    {frame[2]}"]
        elif part.strip():
            lines.append(part.strip())
    return lines


def _around_bars(text: str) -> list[tuple[str, bool]]:
    """The text in parts, each with whether it is a progress bar."""
    parts = []
    position = 0
    for bar in _BAR.finditer(text):
        before = text[position : bar.start()]
        if len(before) <= _LONGEST_BAR_TITLE and before.rstrip()[-1:] in ("", ":"):
            parts.append((before + bar[0], True))
        else:
            parts += [(before, False), (bar[0], True)]
        position = bar.end()
    rest = text[position:]
    return [*parts, (rest, False)] if rest else parts


def _unglue(text: str) -> list[str]:
    """Cuts where another message starts, but not inside a run of prefixes."""
    messages = []
    position = 0
    for match in _GLUED.finditer(text):
        start = match.start()
        if match["head"] and (host := _HOST_BEFORE.search(text, max(position, start - 90), start)):
            start = host.start()
        if strip_prefixes(text[position:start])[0].strip(" :+|"):
            messages.append(text[position:start])
            position = start
    return [*messages, text[position:]]


def unwrap_json(text: str, fields: dict[str, str]) -> tuple[str, dict[str, str]] | None:
    if not text.startswith("{"):
        return None
    try:
        record = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None

    def first(keys: tuple[str, ...]) -> str | None:
        return next((record[key] for key in keys if isinstance(record.get(key), str)), None)

    # Datasets and model output also have a "text"; a log record has a time or a level beside it.
    is_record = any(key in record for key in (*_LEVEL_KEYS, *_TIME_KEYS, "record", "stream"))
    message = first(_MESSAGE_KEYS + _VAGUE_KEYS if is_record else _MESSAGE_KEYS)
    if message is None:
        return None
    if trace := first(_TRACE_KEYS):
        message += "\n" + trace
    # Log services label all of stdout INFO, but only the program itself writes a traceback or "levelname".
    said = {"time": first(_TIME_KEYS), "level": (first(_LEVEL_KEYS if trace else ("levelname",)) or "").upper()}
    known = {name: _valid(value[:40]) for name, value in said.items() if value}
    return strip_colours(_valid(message).removesuffix("\n")), fields | known


def _valid(text: str) -> str:
    """JSON can spell half a surrogate pair, which no encoder accepts."""
    return text.encode(errors="replace").decode()
