"""Which of the user's files go into an archive, and under what name."""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ncclcheck.logs.cleaning import pieces
from ncclcheck.logs.inputs import LogInput
from ncclcheck.logs.patterns import any_of
from ncclcheck.logs.reader import read_logs
from ncclcheck.logs.streams import Content, Unreadable
from ncclcheck.logs.writers import side_of_name
from ncclcheck.model.logs import Logs
from ncclcheck.model.report import Report
from ncclcheck.reporting.bug_report.logs import texts
from ncclcheck.reporting.sharing.kinds import WHOLE

LINES_TO_TELL = 2000
_PACKED = r"(?:\.(?:gz|xz|bz2|zst))?$"
_NAMED_AS_A_LOG = re.compile(
    rf"(?i)(?:\.(?:log|out|err|[oe]\d+)(?:[.-][\d_-]+)?|std(?:in|out|err)|\(outputs\)){_PACKED}"
)
_CODE_OR_DATA = re.compile(
    rf"(?i)\.(?:py|sh|bash|sbatch|slurm|ya?ml|toml|ini|cfg|conf|env|csv|tsv|html|pem|key){_PACKED}"
)
_RECORD = re.compile(r'"(?:level|levelname|severity|stream)": ?"')


@dataclass(frozen=True)
class Member:
    log: LogInput
    name: str
    is_dump: bool
    is_log: bool
    """If not, it is a listing or a file that a finding quotes, and never goes in whole."""


def members(logs: Sequence[LogInput], report: Report) -> list[Member]:
    """`report` is not redacted. Of a file's name, only what the reader takes from it stays: the side or the rank."""
    facts = report.facts.logs or Logs()
    quoted = {each.source for finding in report.findings for each in finding.evidence}
    listings = {seen.place.source for seen in (*facts.versions, *facts.settings, *facts.gpus) if seen.how == "listing"}
    found: list[Member] = []
    for log in logs:
        stem = f"logs/{len(found) + 1:0{len(str(len(logs)))}}"
        with contextlib.suppress(OSError, Unreadable):
            with log.open() as stream:
                kind = Content(stream).kind
            if not (start := next(filter(None, texts(log)), "")):
                continue
            if kind in ("pickle", "json-dump"):
                # What is no dump could be any data at all.
                source = read_logs([log], []).sources[0]
                name = f"{stem}-{'dump' if source.rank is None else f'rank{source.rank}'}.json"
                found += [] if source.problem else [Member(log, name, is_dump=True, is_log=True)]
                continue
            is_code = _CODE_OR_DATA.search(log.name) is not None
            is_log = kind == "json-ras" or (not is_code and _is_log(log.name, start))
            if is_log or log.name in quoted or (log.name in listings and not is_code):
                found.append(Member(log, f"{stem}{_side(log.name)}.log", is_dump=False, is_log=is_log))
    return found


def _side(path: str) -> str:
    name = os.path.basename(path)
    engine = re.search("vllm|sglang", name.lower())
    word = side_of_name(name) or (engine[0] if engine else None)
    return f"-{word}" if word else ""


def _is_log(name: str, start: str) -> bool:
    return bool(_NAMED_AS_A_LOG.search(name)) or any(map(_is_logged, start.split("\n")[:LINES_TO_TELL]))


def _is_logged(line: str) -> bool:
    """Whether a logger, a launcher or a library wrote it. A dataset's rows can have a time and a message too."""
    if line.startswith("{") and line.rstrip().endswith('"}') and not _RECORD.search(line):
        return False
    return any(
        piece.progress or piece.fields.keys() & {"level", "pid", "rank"} or any_of(WHOLE)(piece.text.strip().encode())
        for piece in pieces(0, line)
    )
