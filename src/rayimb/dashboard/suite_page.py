"""The page of a suite, which links to the pages of its runs."""

from rayimb.dashboard.pages import ComparisonForm, Page, PageBlock
from rayimb.dashboard.urls import build_run_url
from rayimb.report.suite.sections import build_suite_blocks, format_suite_subtitle
from rayimb.storage.suite import SuiteReader


def build_suite_page(reader: SuiteReader) -> Page:
    """Build the sections of the suite's report, and a form that compares two of its runs."""
    run_readers = {member.name: member.reader for member in reader.members if member.reader}
    run_urls = {name: build_run_url(run_reader) for name, run_reader in run_readers.items()}
    blocks: list[PageBlock] = [*build_suite_blocks(reader, run_urls.get)]
    if len(run_urls) > 1:
        blocks.append(ComparisonForm([run_reader.name for run_reader in run_readers.values()]))
    return Page(reader.path.name, format_suite_subtitle(reader), blocks, status=reader.status)
