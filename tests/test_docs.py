"""The Python examples of the manual are executed, in order, on generated tables."""

import re
from pathlib import Path

import pytest

import rayimb
from docs.generate_reference import generate_pages
from rayimb import extend
from rayimb.api.suite_runner import SUITE_WORKER_MODULES
from rayimb.backend.cluster.connection import connect_cluster
from rayimb.config.parsers import read_config
from rayimb.config.search_space import Categorical
from rayimb.config.settings import TuneSettings
from tests.examples import make_clinic_frame, make_numeric_frame
from tests.manual import ROOT, read_code_blocks
from tests.study.plans import make_plan


def execute_page(page):
    namespace = {"__name__": "__main__"}
    for block in read_code_blocks(page, "python"):
        exec(block, namespace)
    return namespace


@pytest.mark.ray
def test_run_examples_complete(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_clinic_frame().to_csv("clinic.csv", index=False)
    with connect_cluster("local", worker_modules=SUITE_WORKER_MODULES):
        for page in ("docs/tuning.md", "docs/comparing.md", "docs/models.md", "docs/extending.md"):
            run = execute_page(page)["run"]
            assert run.status == "complete"
            assert set(run.scores["status"]) == {"complete"}
        make_numeric_frame().to_csv("sensors.csv", index=False)
        assert list(execute_page("docs/suites.md")["suite"].scores.index) == ["clinic", "sensors"]
    execute_page("docs/exporting.md")
    assert Path("recall.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("page", ["docs/samplers.md", "docs/balancing.md", "docs/distillation.md"])
def test_sampler_examples_produce_a_fitted_sampler(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert execute_page(page)["sampler"].sample(3).shape == (3, 20)


def test_reference_pages_match_the_docstrings_and_the_help():
    for path, text in generate_pages().items():
        assert path.read_text() == text, "Run `make reference`."


def test_api_reference_describes_every_public_name_and_parameter():
    text = (ROOT / "docs/api.md").read_text()
    assert set(re.findall(r"(?m)^### `(\w+)`", text)) == {*rayimb.__all__, *extend.__all__}
    assert not re.findall(r"(?m)^.*\|  \|$", text)


def test_example_config_is_valid(tmp_path):
    config_path = tmp_path / "config.yaml"
    config_path.write_text(read_code_blocks("docs/tuning.md", "yaml")[0])
    plan = make_plan(TuneSettings, **read_config(config_path))
    assert plan.search.spaces["ctgan"].domains["screening"] == Categorical([True])


def test_links_point_to_existing_files_and_headings():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name} links to {link}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name} links to {link}#{anchor}"
