"""The blocks that make up a page. `templates/blocks.html` selects the markup of a block by its `kind`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from rayimb.report.figures.layout import FigureSpec
from rayimb.report.text_table import Link, TextTable
from rayimb.storage.run_reader import RunReader

type Width = Literal["full", "half"]
type Tone = Literal["neutral", "success", "warning", "danger"]
# Returns the URL at which a page displays the trial with the given index.
type TrialLinker = Callable[[int], str]


@dataclass(frozen=True)
class Heading:
    """The title of a section. `anchor` is the URL fragment that links to it."""

    kind: ClassVar[str] = "heading"

    title: str
    caption: str = ""
    tone: Tone | None = None
    anchor: str = ""


@dataclass(frozen=True)
class Banner:
    """A message with a colored border. `is_prominent` enlarges its text."""

    kind: ClassVar[str] = "banner"

    title: str
    text: str
    tone: Tone = "neutral"
    width: Width = "full"
    is_prominent: bool = False


@dataclass(frozen=True)
class KeyValueRow:
    """A row of labeled headline values."""

    kind: ClassVar[str] = "key_values"

    pairs: Sequence[tuple[str, str | Link]]


@dataclass(frozen=True)
class Card:
    """Base class of the blocks that are rendered in a box with a title and a caption."""

    title: str
    caption: str = field(default="", kw_only=True)
    width: Width = field(default="full", kw_only=True)


@dataclass(frozen=True)
class TableCard(Card):
    kind: ClassVar[str] = "table"

    table: TextTable


@dataclass(frozen=True)
class ListCard(Card):
    kind: ClassVar[str] = "list"

    lines: Sequence[str]


@dataclass(frozen=True)
class CodeCard(Card):
    kind: ClassVar[str] = "code"

    code: str


@dataclass(frozen=True)
class LazyFigureCard(Card):
    """A reference to a figure. The report resolves it at once, and the dashboard when it becomes visible.

    `options` are the keyword arguments of `create_figure_spec`.
    """

    kind: ClassVar[str] = "lazy_figure"

    reader: RunReader
    figure_name: str
    options: Mapping[str, str | float] = field(default_factory=dict)


@dataclass(frozen=True)
class FigureCard(Card):
    """A figure whose data is embedded in the page. `figure_name` selects its controls, if it has any."""

    kind: ClassVar[str] = "figure"

    spec: FigureSpec
    figure_name: str = ""


type Block = Heading | Banner | KeyValueRow | TableCard | ListCard | CodeCard | LazyFigureCard | FigureCard


def drop_empty_blocks[B](blocks: Iterable[B]) -> list[B]:
    """Return `blocks` without the tables that have no rows and the lists that have no lines."""
    return [block for block in blocks if not _is_empty(block)]


def _is_empty(block: object) -> bool:
    match block:
        case TableCard():
            return not block.table.rows
        case ListCard():
            return not block.lines
    return False
