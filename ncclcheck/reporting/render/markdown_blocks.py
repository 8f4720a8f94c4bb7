"""Blocks as Markdown, within an allowance. Whatever they hold stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from ncclcheck.reporting.render.blocks import Block, Paragraph, Table
from ncclcheck.reporting.render.text import inert

T = TypeVar("T")

INVISIBLE = "\u200b"
_LINKING = re.compile(r"(?<=@)|(?<=#)(?=\d)|(?<=GH-)(?=\d)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*\[\]<>|#~&$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+](?=[-+ ])|(?<=\d)[.)](?= |$)")


class Labelled(Paragraph, frozen=True):
    label: str
    """Our own words, shown in bold before the text."""


@dataclass(frozen=True)
class Allowance:
    characters: int
    """In a line, cell or paragraph."""
    lines: int
    blocks: int


ALLOWANCES = (
    Allowance(2000, 300, 80),
    Allowance(1000, 100, 40),
    Allowance(600, 40, 20),
    Allowance(400, 16, 12),
    Allowance(240, 8, 10),
    Allowance(160, 4, 6),
    Allowance(100, 2, 3),
)


def unlinked(text: str) -> str:
    """GitHub makes mentions, issue references and links of plain text, even of escaped text."""
    return _LINKING.sub(INVISIBLE, text)


class Drawing:
    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self.was_cut = False

    def blocks(self, blocks: Sequence[Block]) -> str:
        kept, note = self._first(blocks, self.allowance.blocks, "parts")
        return "\n\n".join([*map(self._block, kept), *map(self.prose, note)])

    def prose(self, text: str) -> str:
        line = unlinked(" ".join(inert(self.shortened(text)).split()))
        # A number with a full stop starts a list only at the start.
        return _MARKUP.sub(lambda mark: mark[0] if _is_plain_stop(mark) else f"\\{mark[0]}", line)

    def shortened(self, text: str, most: int | None = None) -> str:
        most = most or self.allowance.characters
        if len(text) <= most:
            return text
        self.was_cut = True
        return f"{text[:most]} [{len(text) - most:,} characters cut]"

    def _block(self, block: Block) -> str:
        if isinstance(block, Labelled):
            return f"**{block.label}** {self.prose(block.text)}"
        if isinstance(block, Paragraph):
            return self.prose(block.text)
        if isinstance(block, Table):
            rows, note = self._first(block.rows, self.allowance.lines, "rows")
            header, *lines = (" | ".join(map(self.prose, row)) for row in [block.headers, *rows])
            table = "\n".join(f"| {line} |" for line in [header, " | ".join("---" for _ in block.headers), *lines])
            return "\n\n".join([table, *map(self.prose, note)])
        lines, note = self._first("\n".join(block.lines).split("\n"), self.allowance.lines, "lines")
        text = inert("\n".join([*map(self.shortened, lines), *note]))
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
        return f"{fence}\n{text}\n{fence}"

    def _first(self, items: Sequence[T], most: int, name: str) -> tuple[list[T], list[str]]:
        if len(items) <= most:
            return list(items), []
        self.was_cut = True
        return list(items[:most]), [f"[{len(items) - most:,} more {name} cut]"]


def _is_plain_stop(mark: re.Match[str]) -> bool:
    return mark[0] in ".)" and not mark.string[: mark.start()].isdigit()
