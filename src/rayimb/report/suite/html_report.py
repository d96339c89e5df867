"""`report.html` of a suite, with relative links to the reports of its runs."""

from pathlib import Path
from urllib.parse import quote

from rayimb.report.html_report import render_blocks
from rayimb.report.suite.sections import build_suite_blocks, format_suite_subtitle
from rayimb.storage.run_reader import REPORT_FILE
from rayimb.storage.suite import SuiteReader, write_suite_file


def write_suite_report(reader: SuiteReader) -> Path:
    """Write the report of a suite in any status into its directory, and return the path of the file."""

    def link_run(name: str) -> str | None:
        return f"{quote(name)}/{REPORT_FILE}" if (reader.path / name / REPORT_FILE).exists() else None

    html = render_blocks(
        reader.path.name, format_suite_subtitle(reader), build_suite_blocks(reader, link_run)
    )
    path = reader.path / REPORT_FILE
    write_suite_file(path, html)
    return path
