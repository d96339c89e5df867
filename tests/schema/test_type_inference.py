import pandas as pd
import pytest

from rayimb.config.read_options import ReadOptions
from rayimb.dataset_loading import load_dataset
from rayimb.errors import InputError, use_cli_option_names

NUMBER_STRINGS = ["3", "14", "15", "92", "65", "35"]


def load_column(strings, **options):
    return load_dataset(pd.DataFrame({"x": strings}), ReadOptions(**options))


def get_values(dataset):
    return [None if pd.isna(value) else value for value in dataset.frame["x"]]


@pytest.mark.parametrize("marker", ["?", "NA", "", " ", "n/a", "NaN", "null", "None", "-", "#DIV/0!", None])
def test_parser_reads_marker_in_numeric_column_as_missing(marker):
    assert get_values(load_column(["1.5", marker, "2"])) == [1.5, None, 2.0]


def test_parser_reads_none_and_na_in_string_column_as_categories():
    assert get_values(load_column(["None", "Mild", "NA", "?", ""])) == ["None", "Mild", "NA", None, None]


@pytest.mark.parametrize(
    ("strings", "expected"),
    [
        (["1e-3", "+2", ".5"], [0.001, 2, 0.5]),
        (["(1,200.50)", "3.25-", "\u22124"], [-1200.5, -3.25, -4]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["1'234.5", "12,34,567.25"], [1234.5, 1234567.25]),
        (["9007199254740993", "?"], [9007199254740993, None]),
        (["TRUE", "false", ""], [True, False, None]),
    ],
)
def test_parser_reads_number_and_boolean_formats(strings, expected):
    assert get_values(load_column(strings)) == expected


@pytest.mark.parametrize("code", ["007", "12345678901234567890"])
def test_parser_keeps_numeric_codes_as_strings_and_adds_note(code):
    dataset = load_column([code, "12", "12.5", "NA"])
    assert get_values(dataset) == [code, "12", "12.5", None]
    assert "read as codes" in dataset.notes[0]


def test_numeric_option_parses_codes_as_numbers():
    assert get_values(load_column(["007", "12"], numeric=("x",))) == [7, 12]


@pytest.mark.parametrize("invalid_value", ["about 7", "inf", "7O"])
def test_parser_rejects_non_numeric_value_and_names_its_row(invalid_value):
    with pytest.raises(InputError, match=f"'{invalid_value}' in data row 7.*numeric='x'"):
        load_column([*NUMBER_STRINGS, invalid_value])


def test_parser_error_names_flags_for_cli_caller():
    with use_cli_option_names(), pytest.raises(InputError, match=r"--numeric x.*--categorical x"):
        load_column([*NUMBER_STRINGS, "many"])


def test_numeric_option_reads_non_numeric_value_as_missing():
    dataset = load_column([*NUMBER_STRINGS, "many"], numeric=("x",))
    assert get_values(dataset)[-2:] == [35, None]
    assert "read as missing" in dataset.notes[0]


def test_categorical_option_keeps_non_numeric_value():
    assert get_values(load_column([*NUMBER_STRINGS, "many"], categorical=("x",)))[-2:] == ["35", "many"]


@pytest.mark.parametrize(
    ("strings", "expected_note"),
    [(["2", "3", "4", "5more"] * 5, "mixes numbers with text"), (["Male", "male"] * 5, "two categories")],
)
def test_parser_adds_note_for_mixed_or_near_duplicate_categories(strings, expected_note):
    dataset = load_column(strings)
    assert get_values(dataset) == strings
    assert dataset.kinds["x"] == "categorical"
    assert expected_note in dataset.notes[0]


@pytest.mark.parametrize(
    ("strings", "message"),
    [
        (["$5", "€6"], "mixes"),
        (["1.5", "2.5", "3,5"], "Correct the value or decimal"),
        (["1e999", "2"], "infinity"),
        (["01/02/2024", "03/04/2024"], "date_order='dmy'"),
        ([f"2024-01-{day:02}" for day in range(1, 9)] + ["soon"], "has dates but contains 'soon'"),
    ],
)
def test_parser_rejects_ambiguous_or_inconsistent_column(strings, message):
    with pytest.raises(InputError, match=message):
        load_column(strings)


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%d %H:%M:%S UTC"],
)
def test_parser_reads_date_formats(date_format):
    dates = pd.to_datetime(["2024-02-01", "2024-03-25"])
    dataset = load_column([*dates.strftime(date_format), ""])
    assert get_values(dataset) == [*dates, None]
    assert dataset.kinds["x"] == "datetime"


def test_date_order_option_resolves_ambiguous_date():
    assert get_values(load_column(["01/02/2024"], date_order="mdy")) == [pd.Timestamp("2024-01-02")]


def test_parser_converts_utc_offsets_to_utc():
    dataset = load_column(["2024-01-01T12:00:00+02:00", "2024-01-01T10:00:00Z"])
    assert get_values(dataset) == [pd.Timestamp("2024-01-01 10:00", tz="UTC")] * 2
