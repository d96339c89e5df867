"""Reader for dense ARFF and KEEL files."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError
from rayimb.io.raw_table import RawTable, read_raw_table

_ATTRIBUTE_PATTERN = re.compile(r"""(?i)@attribute\s+(?P<name>'[^']*'|"[^"]*"|[^\s{]+)\s*(?P<type>.*)""")
# The groups are a single-quoted, a double-quoted and an unquoted value.
_VALUE_PATTERN = re.compile(r"""\s*(?:'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"|([^,]*?))\s*,""")
# The part of a line before a comment, which starts at a percent sign outside quotes.
_CONTENT_PATTERN = re.compile(r"""(?:(?<![^\s,])(?:'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+")|[^%])*+""")
_ESCAPE_PATTERN = re.compile(r"\\(['\"\\%])")


def is_arff(sample_lines: list[str]) -> bool:
    """Return whether `sample_lines`, the first lines of a file, start an ARFF or KEEL file."""
    for _, line in _enumerate_content_lines(sample_lines):
        return line.lower().startswith(("@relation", "@attribute"))
    # The leading comments of an ARFF file can be longer than the sample.
    return any(line.strip() for line in sample_lines)


def read_arff(lines: Iterable[str], options: ReadOptions) -> RawTable:
    """Read the ARFF or KEEL file that consists of `lines`."""
    content_lines = _enumerate_content_lines(lines)
    attributes = []
    for _, line in content_lines:
        if line.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE_PATTERN.match(line):
            attributes.append(attribute)
    if not attributes:
        raise InputError("The file starts like ARFF but declares no @attribute. Fix it, or save it as CSV.")
    header = [attribute["name"].strip("'\"") for attribute in attributes]
    nominal_indices = [
        index for index, attribute in enumerate(attributes) if attribute["type"].startswith("{")
    ]
    rows = ((line_number, _split_values(line_number, line)) for line_number, line in content_lines)
    return replace(read_raw_table(rows, options, header=header), nominal_indices=nominal_indices)


def _enumerate_content_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the line number and the trimmed text of all `lines` that are neither blank nor comments."""
    for line_number, line in enumerate(lines, start=1):
        text = line.strip()
        if text and text[0] != "%":
            yield line_number, text


def _split_values(line_number: int, line: str) -> list[str]:
    if line[0] == "{":
        raise InputError(
            f"Line {line_number:,} is sparse ARFF, which is not supported. Save the file as dense ARFF."
        )
    if "%" in line and (content := _CONTENT_PATTERN.match(line)):
        line = content[0]
    line = line.replace("<null>", "?")  # KEEL's missing-value marker.
    if "'" not in line and '"' not in line:
        return [value.strip() for value in line.split(",")]
    return [
        _ESCAPE_PATTERN.sub(r"\1", single_quoted or double_quoted) or unquoted
        for single_quoted, double_quoted, unquoted in _VALUE_PATTERN.findall(line + ",")
    ]
