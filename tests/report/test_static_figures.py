from xml.etree import ElementTree

import numpy as np
import pytest

import rayimb
from rayimb.errors import InputError
from rayimb.report.figures import FIGURE_BUILDERS, create_figure_spec
from rayimb.report.static_figures.drawing import draw_figure
from tests.suites import MARKUP_METHOD


def read_svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("name", FIGURE_BUILDERS)
def test_every_trace_of_a_run_figure_is_drawn(search_run, name):
    spec = create_figure_spec(search_run, name)
    figure = draw_figure(spec)
    drawn_count = sum(len(axes.lines) + len(axes.containers) + len(axes.collections) for axes in figure.axes)
    assert drawn_count >= len(spec["data"]) > 0


def test_drawn_scores_have_the_means_intervals_and_names_of_the_summary(search_run):
    results = search_run.read_summary().tables[0].method_results
    (axes,) = draw_figure(create_figure_spec(search_run, "scores")).axes
    assert axes.lines[0].get_xdata().tolist() == [result.mean for result in results]
    intervals = np.array(axes.collections[0].get_segments())[:, :, 0]
    assert intervals == pytest.approx(np.array([(result.low, result.high) for result in results]))
    assert [label.get_text() for label in axes.get_yticklabels()] == [result.method for result in results]
    assert axes.yaxis_inverted()


def test_svg_shows_markup_in_a_name_as_text(example_suite, tmp_path):
    rayimb.load_suite(example_suite.path).save_figure("critical_difference", tmp_path / "ranks.svg")
    assert f"{MARKUP_METHOD} (1.00)" in read_svg_texts(tmp_path / "ranks.svg")


@pytest.mark.parametrize("suffix", ["pdf", "svg"])
def test_save_figure_replaces_only_its_own_files_by_default(comparison_run, tmp_path, suffix):
    run = rayimb.load_run(comparison_run.path)
    path = tmp_path / f"figure.{suffix}"
    path.write_text("mine")
    with pytest.raises(InputError, match="was not written by rayimb"):
        run.save_figure("scores", path)
    assert path.read_text() == "mine"
    run.save_figure("scores", path, overwrite=True)
    first_content = path.read_bytes()
    run.save_figure("scores", path, protocol="paper")
    assert path.read_bytes() != first_content


def test_save_figure_rejects_other_suffix(comparison_run, tmp_path):
    with pytest.raises(InputError, match=r"must end in \.pdf or \.svg"):
        rayimb.load_run(comparison_run.path).save_figure("scores", tmp_path / "figure.png")
