import io
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from rayimb.analysis.run_summary import find_table
from rayimb.errors import InputError
from rayimb.report.export import export_table
from rayimb.report.suite.export import SUITE_TABLE_BUILDERS, export_suite_table
from rayimb.report.table_serialization import MAX_MARKDOWN_WIDTH, format_latex, format_markdown
from rayimb.report.text_table import CaptionedTable, TextTable
from tests.report.custom_runs import BEST_METHOD, COST_METRIC
from tests.runs import FORMULA, create_comparison_run, open_example_run


def read_exported_csv(reader, table_name):
    return pd.read_csv(io.StringIO(export_table(reader, "csv", table_name)), float_precision="round_trip")


def test_summary_csv_has_full_precision_and_flags_leakage(comparison_run):
    summary = read_exported_csv(comparison_run, "summary")
    rows = summary.query("method == 'smote' and classifier == 'all' and ratio == 7")
    leak_free_row, leaky_row = rows.to_dict("records")
    expected_mean = find_table(comparison_run).method_results[0].mean
    assert leak_free_row["leaky"] is False
    assert leaky_row["leaky"] is True
    assert leak_free_row["mean"] == leaky_row["honest"] == expected_mean
    assert leaky_row["mean"] != expected_mean


def test_scores_csv_pairs_leaky_scores_with_leak_free_scores(comparison_run):
    scores = read_exported_csv(comparison_run, "scores").query("status == 'complete'")
    leak_free_scores = scores[~scores["leaky"]]
    leaky_scores = scores[scores["leaky"]]
    assert leaky_scores["honest_f1_macro"].tolist() == leak_free_scores["f1_macro"].tolist()
    assert leak_free_scores["honest_f1_macro"].isna().all()


def test_csv_includes_custom_metric(custom_comparison_run):
    summary = read_exported_csv(custom_comparison_run, "summary")
    assert summary.loc[0, "method"] == BEST_METHOD
    assert summary[COST_METRIC].tolist() == pytest.approx(summary["mean"].tolist())
    scores = read_exported_csv(custom_comparison_run, "scores")
    leak_free_costs = scores.loc[~scores["leaky"] & (scores["method"] == BEST_METHOD), COST_METRIC]
    assert scores.loc[scores["leaky"], f"honest_{COST_METRIC}"].tolist() == leak_free_costs.tolist()


@pytest.mark.parametrize("label", [FORMULA, "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1"])
def test_csv_escapes_formula_in_label(tmp_path, label):
    reader = create_comparison_run(tmp_path / "run", labels=("no", label), protocol="honest")
    assert set(read_exported_csv(reader, "quality")["label"]) == {f"'{label}"}


def test_csv_escapes_formula_in_error_but_not_negative_numbers(comparison_run):
    errors = read_exported_csv(comparison_run, "scores")["error"].dropna()
    assert errors.str.startswith(f"'{FORMULA}").all()
    assert read_exported_csv(comparison_run, "summary")["difference"].min() < 0


def read_markdown_tables(text):
    """Return the body of each table as rendered text, by column."""
    html = MarkdownIt("commonmark").enable("table").render(text)
    tables = []
    for table in ElementTree.fromstring(f"<body>{html}</body>").iter("table"):
        header, *rows = ([cell.text or "" for cell in row] for row in table.iter("tr"))
        tables.append(pd.DataFrame(rows, columns=header))
    return tables


@pytest.mark.parametrize("table_name", ["summary", "scores", "trials", "quality"])
def test_markdown_tables_fit_the_maximum_width(search_run, comparison_run, table_name):
    reader = search_run if table_name == "trials" else comparison_run
    lines = [line for line in export_table(reader, "md", table_name).splitlines() if line.startswith("|")]
    assert 0 < max(map(len, lines)) <= MAX_MARKDOWN_WIDTH


def test_split_markdown_table_keeps_every_value_beside_its_key(search_run):
    parts = read_markdown_tables(export_table(search_run, "md", "trials"))
    assert len(parts) > 1
    merged = pd.concat([part.set_index("trial") for part in parts], axis=1)
    expected = read_exported_csv(search_run, "trials").dropna(axis="columns", how="all")
    assert ["trial", *merged.columns] == list(expected.columns)
    assert merged["generator_lr"].astype(float).tolist() == expected["generator_lr"].tolist()
    assert "[128, 128]" in merged["generator_dim"].tolist()


def test_document_tables_label_leaky_scores_and_move_long_values_to_notes(comparison_run):
    summary = export_table(comparison_run, "md")
    assert "Leaky scores (paper protocol) at imbalance ratio 7" in summary
    scores = export_table(comparison_run, "md", "scores")
    assert all("leaky" in part for part in read_markdown_tables(scores))
    assert f"\n(note 1) {FORMULA} has no neighbors: &lt;script>" in scores


@pytest.mark.parametrize("label", ["a|b <script>[x](y)*", r"`$x$` _a_ \ &amp;", '["a|b", 1]'])
def test_markdown_renders_markup_as_text(label):
    (table,) = read_markdown_tables(format_markdown([CaptionedTable(label, TextTable([label], [[label]]))]))
    assert table.to_dict("list") == {label: [label]}


def test_latex_escapes_special_characters_and_typesets_numbers():
    table = TextTable(["a_b", "c"], [[r"[x]\input{f}$%&#~^--", "-0.1 ± 0.2"], ["*y", "<0.001"]])
    lines = format_latex([CaptionedTable("100%", table, ["a & b"])]).splitlines()
    expected_lines = [
        r"\caption{100\%}",
        r"\begin{tabular}{lr}",
        r"a\_b & c \\",
        r"{[}x{]}\textbackslash{}input\{f\}\$\%\&\#\textasciitilde{}\textasciicircum{}-{}- "
        r"& $-$0.1 $\pm$ 0.2 \\",
        r"{*}y & \textless{}0.001 \\",
        r"\par\smallskip\noindent Note. a \& b",
    ]
    assert [line for line in lines if line in expected_lines] == expected_lines


def test_latex_breaks_only_long_tables_across_pages(comparison_run):
    assert r"\begin{longtable}" in export_table(comparison_run, "latex", "scores")
    assert r"\begin{longtable}" not in export_table(comparison_run, "latex", "summary")


@pytest.mark.parametrize("table_name", SUITE_TABLE_BUILDERS)
def test_suite_table_names_the_same_rows_in_csv_and_markdown(example_suite, table_name):
    frame = pd.read_csv(io.StringIO(export_suite_table(example_suite, "csv", table_name)))
    (table,) = read_markdown_tables(export_suite_table(example_suite, "md", table_name))
    assert table.iloc[0, 0] == frame.iloc[0, 0]
    assert len(table) == len(frame) // (2 if table_name == "pairs" else 1)


@pytest.mark.parametrize(
    ("file_format", "table_name", "message"),
    [
        ("xlsx", "summary", "no format 'xlsx'"),
        ("csv", "score", "Did you mean 'scores'"),
        *(
            ("csv", name, f"no rows for the table '{name}'")
            for name in ("summary", "scores", "trials", "quality")
        ),
    ],
)
def test_export_table_rejects_unknown_or_empty_table(tmp_path, file_format, table_name, message):
    with open_example_run(tmp_path / "run", "tune") as writer, pytest.raises(InputError, match=message):
        export_table(writer, file_format, table_name)
