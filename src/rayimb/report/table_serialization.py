"""Serialization of tables as CSV, Markdown and LaTeX, with formulas and markup escaped."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence

import pandas as pd

from rayimb.report.text_table import CaptionedTable, TextTable
from rayimb.text import escape_control_characters

# In characters. The LaTeX width fills the line of the class `article` at the size `\footnotesize`.
MAX_MARKDOWN_WIDTH = 100
MAX_LATEX_WIDTH = 80
# A float with more rows would not fit on a page.
_MAX_FLOAT_ROW_COUNT = 45

_FORMULA_PREFIX = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")
# An underscore inside a word is not emphasis, and most column names contain one.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
# The brackets of a list of numbers cannot form a link.
_NUMBER_LIST = re.compile(r"[\[\]\d., -]+")
_MINUS_SIGN = re.compile(r"(?<![^\s(])-(?=\d)")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # At the start of a row, these would be arguments of the preceding line break.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
    }
)


def format_csv(frame: pd.DataFrame) -> str:
    """Format `frame` at full precision. A string that a spreadsheet would evaluate gets an apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(map(_format_csv_value, row) for row in [list(frame.columns), *_list_rows(frame)])
    return buffer.getvalue()


def convert_frame(frame: pd.DataFrame, key_column_count: int) -> TextTable:
    """Convert `frame` to text with rounded floats. Its first `key_column_count` columns identify a row."""
    rows = [list(map(_format_rounded_value, row)) for row in _list_rows(frame)]
    return TextTable(list(frame.columns), rows, text_column_count=key_column_count)


def format_markdown(tables: Sequence[CaptionedTable]) -> str:
    """Format `tables` as Markdown. A table that is too wide is split by columns."""
    blocks = []
    for table in tables:
        for part in table.split_columns(MAX_MARKDOWN_WIDTH, column_padding=3, escape_text=_escape_markdown):
            blocks += [part.caption, _format_markdown_table(part.table), *part.notes]
    return "\n\n".join(blocks) + "\n"


def format_latex(tables: Sequence[CaptionedTable]) -> str:
    """Format `tables` for the packages booktabs and longtable. A table that is too wide is split."""
    parts = (part for table in tables for part in table.split_columns(MAX_LATEX_WIDTH, column_padding=2))
    return "\n\n".join([r"% \usepackage{booktabs,longtable}", *map(_format_latex_table, parts)]) + "\n"


TEXT_FORMATTERS: dict[str, Callable[[Sequence[CaptionedTable]], str]] = {
    "md": format_markdown,
    "latex": format_latex,
}


def _list_rows(frame: pd.DataFrame) -> list[list[object]]:
    """Return the rows of `frame`, with None for missing values."""
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def _convert_to_string(value: object) -> str:
    if value is None:
        return ""
    return json.dumps(value) if isinstance(value, list | dict) else str(value)


def _format_csv_value(value: object) -> str:
    text = re.sub("\r\n?", "\n", _convert_to_string(value))
    is_formula = (
        isinstance(value, str) and _FORMULA_PREFIX.match(value) and not _NEGATIVE_NUMBER.fullmatch(value)
    )
    return f"'{text}" if is_formula else text


def _format_rounded_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    return _convert_to_string(value)


def _escape_markdown(text: str) -> str:
    if _NUMBER_LIST.fullmatch(text):
        return text
    text = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", escape_control_characters(text))
    return re.sub(r"<(?!0\.)", "&lt;", text.replace("&", "&amp;"))


def _format_markdown_table(table: TextTable) -> str:
    columns = []
    for index, values in enumerate(table.list_columns()):
        is_text = index < table.text_column_count
        width = max(2, *map(len, values))
        header, *cells = (value.ljust(width) if is_text else value.rjust(width) for value in values)
        columns.append([header, ("-" if is_text else ":").rjust(width, "-"), *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def _escape_latex(text: str) -> str:
    text = _MINUS_SIGN.sub("$-$", escape_control_characters(text).translate(_LATEX_ESCAPES))
    # Repeated hyphens would become a dash.
    return re.sub("-(?=-)", "-{}", text)


def _format_latex_table(part: CaptionedTable) -> str:
    table = part.table
    alignment = ("l" * table.text_column_count).ljust(len(table.columns), "r")
    header, *rows = (
        " & ".join(map(_escape_latex, row)) + r" \\" for row in zip(*table.list_columns(), strict=True)
    )
    head = [r"\toprule", header, r"\midrule"]
    style = r"\footnotesize\setlength{\tabcolsep}{4pt}"
    caption = rf"\caption{{{_escape_latex(part.caption)}}}"
    notes = [rf"\par\smallskip\noindent {_escape_latex(note)}" for note in part.notes]
    if len(rows) > _MAX_FLOAT_ROW_COUNT:
        lines = [rf"\begingroup{style}", rf"\begin{{longtable}}{{{alignment}}}", rf"{caption} \\"]
        lines += [*head, r"\endfirsthead", *head, r"\endhead", *rows, r"\bottomrule", r"\end{longtable}"]
        return "\n".join([*lines, *notes, r"\par\endgroup"])
    lines = [r"\begin{table}[htbp]", caption, rf"\centering{style}", rf"\begin{{tabular}}{{{alignment}}}"]
    lines += [*head, *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join([*lines, *notes, r"\end{table}"])
