"""The pieces that a section is made of. The terminal and Markdown each know how to draw them."""

from msgspec import Struct, field


class Paragraph(Struct, frozen=True):
    text: str


class Table(Struct, frozen=True):
    headers: list[str]
    rows: list[list[str]]


class Verbatim(Struct, frozen=True):
    """Lines that must not be rewrapped: commands, stacks, drawings."""

    lines: list[str]


Block = Paragraph | Table | Verbatim


class Section(Struct, frozen=True):
    title: str
    blocks: list[Block] = field(default_factory=list)
    detail: bool = False
    """The terminal shows it only with -v."""
