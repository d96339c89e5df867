import pytest

from tests.report.custom_runs import create_custom_comparison_run, create_custom_search_run
from tests.runs import MARKUP_OPTIONS, create_comparison_run, create_search_run
from tests.suites import create_example_suite


@pytest.fixture(scope="session")
def search_run(tmp_path_factory):
    return create_search_run(tmp_path_factory.mktemp("runs") / "search", 30, **MARKUP_OPTIONS)


@pytest.fixture(scope="session")
def comparison_run(tmp_path_factory):
    return create_comparison_run(
        tmp_path_factory.mktemp("runs") / "comparison", ratios="7,19", **MARKUP_OPTIONS
    )


@pytest.fixture(scope="session")
def custom_comparison_run(tmp_path_factory):
    return create_custom_comparison_run(tmp_path_factory.mktemp("runs") / "custom-comparison")


@pytest.fixture(scope="session")
def custom_search_run(tmp_path_factory):
    return create_custom_search_run(tmp_path_factory.mktemp("runs") / "custom-search")


@pytest.fixture(scope="session")
def example_suite(tmp_path_factory):
    return create_example_suite(tmp_path_factory.mktemp("suite"))
