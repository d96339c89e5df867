"""A dashboard page, and the interactive blocks that it adds to those of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from jinja2 import ChoiceLoader, PackageLoader, Template

from rayimb.dashboard.urls import build_run_url
from rayimb.report.blocks import Block, TableCard
from rayimb.report.template_environment import get_template_environment
from rayimb.report.text_table import Link


@dataclass(frozen=True)
class Menu:
    """A drop-down list that sets the URL parameter `name`. `options` maps values to their labels."""

    name: str
    label: str
    options: Mapping[Any, str]
    selected_value: object


@dataclass(frozen=True)
class MenuRow:
    kind: ClassVar[str] = "menus"

    menus: Sequence[Menu]


@dataclass(frozen=True)
class ProgressBar:
    """The container that `progress.js` fills from `url` at every poll, even without a new record."""

    kind: ClassVar[str] = "progress"

    url: str


@dataclass(frozen=True)
class TrialTable:
    """The container that `trial_table.js` fills with the trials of the search `search_index`."""

    kind: ClassVar[str] = "trial_table"

    trials_url: str
    search_index: int


@dataclass(frozen=True)
class SortableTableCard(TableCard):
    """A table whose header links to other orders. `sort` is a column, with a leading "-" if descending."""

    kind: ClassVar[str] = "sortable_table"

    sort: str


@dataclass(frozen=True)
class ComparisonForm:
    """A form that selects two of `run_names` for a comparison."""

    kind: ClassVar[str] = "comparison_form"

    run_names: Sequence[str]


@dataclass(frozen=True)
class DownloadLinks:
    """The export URL of each table, without its file extension."""

    kind: ClassVar[str] = "downloads"

    urls_by_table: Mapping[str, str]


type PageBlock = Block | MenuRow | ProgressBar | TrialTable | ComparisonForm | DownloadLinks


@dataclass(frozen=True)
class Page:
    """The content of one page. `active_tab` is the text of one of `tabs`."""

    title: str
    subtitle: str
    blocks: Sequence[PageBlock]
    status: str = ""
    tabs: Sequence[Link] = ()
    active_tab: str = ""
    ray_dashboard_url: str | None = None


def build_menu_row(*menus: Menu) -> list[MenuRow]:
    """Build a row of those `menus` that have at least two options. The list is empty if none has."""
    visible_menus = [menu for menu in menus if len(menu.options) > 1]
    return [MenuRow(visible_menus)] if visible_menus else []


def render_page(page: Page, version: str, *, is_single_run: bool) -> str:
    """Render `page` as HTML. The client sends `version` back when it polls for changes."""
    return _load_page_template().render(page=page, version=version, is_single_run=is_single_run)


@cache
def _load_page_template() -> Template:
    loader = ChoiceLoader([PackageLoader("rayimb.dashboard"), PackageLoader("rayimb.report")])
    environment = get_template_environment().overlay(loader=loader)
    return environment.get_template("page.html", globals={"build_run_url": build_run_url})
