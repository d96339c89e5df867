"""A table of formatted text, independent of the output format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# A longer value of an exported table is replaced by a reference to a note.
_MAX_VALUE_LENGTH = 40


class Link(NamedTuple):
    text: str
    href: str


@dataclass(frozen=True)
class TextTable:
    """Formatted values in rows and columns.

    Attributes
    ----------
    columns : sequence of str
        The header. A table without one is rendered as key-value pairs.
    rows : sequence of sequences of str or Link
    text_column_count : int
        How many leading columns are left-aligned text. The others are right-aligned numbers.
    highlighted_rows : tuple of int
        The indices of the rows to emphasize.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[str | Link]]
    text_column_count: int = 1
    highlighted_rows: tuple[int, ...] = ()

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[str, str]]) -> TextTable:
        """Create a table without a header from key-value `pairs`."""
        return cls([], list(pairs), text_column_count=2)

    def list_columns(self) -> list[list[str]]:
        """Return the header and the texts of each column."""
        return [
            [value.text if isinstance(value, Link) else value for value in column]
            for column in zip(self.columns, *self.rows, strict=True)
        ]


@dataclass(frozen=True)
class CaptionedTable:
    """A table for a document, with `notes` below it.

    The first `key_column_count` columns identify a row. The default is the table's text columns.
    """

    caption: str
    table: TextTable
    notes: Sequence[str] = ()
    key_column_count: int | None = None

    def split_columns(
        self, max_width: int, column_padding: int, escape_text: Callable[[str], str] = str
    ) -> Iterator[CaptionedTable]:
        """Yield tables of at most `max_width` characters, each with the key columns and at least one other.

        Every text is passed through `escape_text` before it is measured.
        """
        key_count = self.key_column_count or self.table.text_column_count
        long_values: dict[str, str] = {}

        def shorten_value(value: str) -> str:
            if len(value) > _MAX_VALUE_LENGTH:
                return long_values.setdefault(value, f"(note {len(long_values) + 1})")
            return escape_text(value)

        columns = [list(map(shorten_value, values)) for values in self.table.list_columns()]
        widths = [max(2, *map(len, values)) + column_padding for values in columns]
        groups = [list(range(key_count))]
        for index in range(key_count, len(columns)):
            total_width = sum(widths[column] for column in (*groups[-1], index))
            if total_width >= max_width and len(groups[-1]) > key_count:
                groups.append(list(range(key_count)))
            groups[-1].append(index)
        for number, group in enumerate(groups, start=1):
            header, *rows = zip(*(columns[index] for index in group), strict=True)
            text_count = sum(index < self.table.text_column_count for index in group)
            texts = {text for index in group for text in columns[index]}
            notes = [f"{label} {value}" for value, label in long_values.items() if label in texts]
            notes += [f"Note. {note}" for note in self.notes if number == len(groups)]
            caption = f"{self.caption} Part {number} of {len(groups)}." if groups[1:] else self.caption
            yield CaptionedTable(
                escape_text(caption), TextTable(header, rows, text_count), list(map(escape_text, notes))
            )
