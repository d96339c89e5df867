import re

from rayimb.analysis.run_summary import find_table
from rayimb.report.notebook import render_summary_html


def test_summary_html_is_small_and_plots_every_method(search_run):
    summary_html = render_summary_html(search_run)
    assert len(summary_html) < 8000
    assert "http" not in summary_html
    assert summary_html.count("<circle") == len(find_table(search_run).method_results)


def test_summary_html_scales_unbounded_metric_to_plot_width(custom_comparison_run):
    summary_html = render_summary_html(custom_comparison_run)
    plot_width = int(re.search(r'<svg width="(\d+)"', summary_html)[1])
    positions = [float(position) for position in re.findall(r'cx="([^"]+)"', summary_html)]
    assert 0 < min(positions) < max(positions) < plot_width
    assert "<img" not in summary_html
