"""Variants of one CSV file, as users and spreadsheet programs write them."""

import gzip
import re

import pandas as pd
import pytest

from rayimb.errors import InputError, use_cli_option_names

HEADER = "age,income,town,ill"
TOWNS = ("Köln", "Bonn", "Ulm")
AGES = [20 + index * 7 % 11 for index in range(12)]
INCOMES = [1000.25 + index * 350.5 for index in range(12)]
ROWS = [
    f"{AGES[index]},{INCOMES[index]:.2f},{TOWNS[index % 3]},{'no' if index % 4 else 'yes'}"
    for index in range(12)
]
BODY = "\n".join(ROWS) + "\n"
REFERENCE_CSV = f"{HEADER}\n{BODY}"
SEMICOLON_CSV = REFERENCE_CSV.replace(",", ";")
AMBIGUOUS_POINT_CSV = re.sub(r"(\d)(\d{3})\.\d\d", r"\1.\2", SEMICOLON_CSV)

# The content of every variant, and a substring of its notes.
VALID_VARIANTS = {
    "semicolons": (SEMICOLON_CSV, "semicolon"),
    "tabs": (REFERENCE_CSV.replace(",", "\t"), "tab"),
    "pipes": (REFERENCE_CSV.replace(",", "|"), "pipe"),
    "aligned with spaces": (REFERENCE_CSV.replace(",", "   "), "space"),
    "decimal commas": (SEMICOLON_CSV.replace(".", ","), "decimal mark is a comma"),
    "thousands points": (re.sub(r"(\d)(\d{3})\.", r"\1.\2,", SEMICOLON_CSV), "comma"),
    "thousands spaces": (re.sub(r"(\d)(\d{3})\.", "\\1\xa0\\2,", SEMICOLON_CSV), "comma"),
    "thousands commas": (re.sub(r"(\d)(\d{3}\.\d\d)", r'"\1,\2"', REFERENCE_CSV), ""),
    "currency": (re.sub(r"(\d{4}\.)", r"$\1", REFERENCE_CSV), "without their $ sign"),
    "BOM": ("\ufeff" + REFERENCE_CSV, ""),
    "CRLF": (REFERENCE_CSV.replace("\n", "\r\n"), ""),
    "CR": (REFERENCE_CSV.replace("\n", "\r"), ""),
    "all quoted": (re.sub(r"([^,\n]+)", r'"\1"', REFERENCE_CSV), ""),
    "spaces around values": (REFERENCE_CSV.replace(",", " , ").replace("\n", " \n"), ""),
    "decomposed accents": (REFERENCE_CSV.replace("ö", "o\u0308", 1), ""),
    "trailing separators": (REFERENCE_CSV.replace("\n", ",\n"), ""),
    "title": ("Patients of 2024\n\n" + REFERENCE_CSV, "line 1, above the table"),
    "padded title": ("Patients,,,\n,,,\n" + REFERENCE_CSV, "line 1, above the table"),
    "title with commas": ("Patients, ward 3, final\n" + REFERENCE_CSV, "line 1, above the table"),
    "Excel sep line": ("sep=;\n" + SEMICOLON_CSV, "above the table"),
    "unit row": (f"{HEADER}\nyears,EUR,,\n{BODY}", "line 2, a row of units"),
    "empty rows": (REFERENCE_CSV.replace("\n", "\n\n,,,\n"), ""),
    "totals row": (f"{REFERENCE_CSV}Total,{sum(INCOMES)},,\n", "totals row"),
    "unlabeled totals row": (f"{REFERENCE_CSV}{sum(AGES)},{sum(INCOMES)},,\n", "totals row"),
    "footnote": (REFERENCE_CSV + "Source: the hospital\n", "line 14, below the table"),
    "code fence": (f"```csv\n{REFERENCE_CSV}```\n", "below the table"),
    "repeated header": (REFERENCE_CSV.replace(ROWS[6], f"{HEADER}\n{ROWS[6]}"), "repeated header rows: 1"),
    "pandas index": (
        f",{HEADER}\n" + "".join(f"{index},{row}\n" for index, row in enumerate(ROWS)),
        "Identifiers",
    ),
    "R row names": (
        f"{HEADER}\n" + "".join(f'"{index + 1}",{row}\n' for index, row in enumerate(ROWS)),
        "Identifiers",
    ),
    "uppercase target name": (REFERENCE_CSV.replace("ill", "ILL"), ""),
    "capitalized label": (REFERENCE_CSV.replace("yes", "Yes", 1), "'Yes' is read as 'yes'"),
    "label with trailing period": (REFERENCE_CSV.replace("yes", "yes.", 1), "'yes.' is read as 'yes'"),
}

# The content of every variant, and a pattern of its error message on the command line.
INVALID_VARIANTS = {
    "cp1252": (REFERENCE_CSV.encode("cp1252"), "--encoding"),
    "utf-16 without a mark": (REFERENCE_CSV.encode("utf-16-le"), "--encoding"),
    "no header": (BODY, "--no-header"),
    "empty file": ("", "is empty"),
    "header only": (HEADER, "no rows"),
    "extra field": (REFERENCE_CSV.replace(ROWS[4], ROWS[4] + ",x"), "Line 6 has 5 fields"),
    "truncated line": (REFERENCE_CSV + "31,1200", "Line 14 has 2 fields"),
    "unclosed quote": (REFERENCE_CSV.replace("Bonn", '"Bonn', 1), "Line 3 has a quote"),
    "1.234": (AMBIGUOUS_POINT_CSV, "--decimal"),
    "1,234": (re.sub(r"(\d)(\d{3})\.\d\d", r'"\1,\2"', REFERENCE_CSV), "--decimal"),
    "unknown target": (REFERENCE_CSV.replace("ill", "illl"), "Did you mean 'illl'"),
}


def test_read_csv_parses_reference_file_without_notes(load_content):
    dataset = load_content(REFERENCE_CSV)
    assert dataset.kinds == {"age": "numeric", "income": "numeric", "town": "categorical", "ill": "target"}
    assert dataset.frame.iloc[1].tolist() == [27, 1350.75, "Bonn", "no"]
    assert dataset.class_counts == {"no": 9, "yes": 3}
    assert dataset.notes == []


@pytest.mark.parametrize(("content", "expected_note"), VALID_VARIANTS.values(), ids=VALID_VARIANTS)
def test_read_csv_parses_variant_like_reference_file(load_content, content, expected_note):
    dataset = load_content(content)
    expected = load_content(REFERENCE_CSV)
    pd.testing.assert_frame_equal(dataset.X, expected.X)
    assert len(dataset.frame) == 12
    assert dataset.fingerprint == expected.fingerprint
    assert expected_note in " ".join(dataset.notes)


@pytest.mark.parametrize(
    ("content", "file_name", "options"),
    [
        (gzip.compress(REFERENCE_CSV.encode()), "table.csv.gz", {}),
        (gzip.compress(REFERENCE_CSV.replace(",", "\t").encode()), "table.TSV.GZ", {}),
        (REFERENCE_CSV.encode("cp1252"), "table.csv", {"encoding": "cp1252"}),
        (REFERENCE_CSV.encode("utf-16"), "table.txt", {"encoding": "utf-16"}),
        (REFERENCE_CSV.replace(",", "~"), "table.csv", {"sep": "~"}),
    ],
    ids=["csv.gz", "tsv.gz", "cp1252", "utf-16", "sep"],
)
def test_read_csv_supports_compression_encodings_and_custom_separator(
    load_content, content, file_name, options
):
    assert load_content(content, file_name, **options).fingerprint == load_content(REFERENCE_CSV).fingerprint


@pytest.mark.parametrize(("content", "message"), INVALID_VARIANTS.values(), ids=INVALID_VARIANTS)
def test_read_csv_rejects_invalid_file_and_names_cause(load_content, content, message):
    with use_cli_option_names(), pytest.raises(InputError, match=message):
        load_content(content)


@pytest.mark.parametrize(("content", "_"), INVALID_VARIANTS.values(), ids=INVALID_VARIANTS)
def test_read_csv_error_names_no_flag_for_python_caller(load_content, content, _):
    with pytest.raises(InputError) as error_info:
        load_content(content)
    assert " --" not in str(error_info.value)


@pytest.mark.parametrize(("decimal", "expected_income"), [(",", 1000), (".", 1.0)])
def test_decimal_option_resolves_ambiguous_separator(load_content, decimal, expected_income):
    assert load_content(AMBIGUOUS_POINT_CSV, decimal=decimal).frame["income"][0] == expected_income


def test_no_header_option_generates_column_names(load_content):
    dataset = load_content(BODY, no_header=True, target="column_4")
    assert list(dataset.X) == ["column_1", "column_2", "column_3"]
    assert dataset.class_counts == {"no": 9, "yes": 3}


def test_read_csv_keeps_complete_last_row_with_total_as_value(load_content):
    assert load_content(REFERENCE_CSV + "30,1200.00,Total,no\n").frame["town"].iloc[-1] == "Total"


def test_read_csv_renames_duplicate_columns(load_content):
    dataset = load_content(REFERENCE_CSV.replace("income", "age"))
    assert list(dataset.X) == ["age", "age_2", "town"]
    assert "duplicates the name" in dataset.notes[0]


def test_read_csv_rejects_truncated_gzip_file(load_content):
    with pytest.raises(InputError, match="cannot be read"):
        load_content(gzip.compress(REFERENCE_CSV.encode())[:-20], "table.csv.gz")


def test_detect_header_accepts_range_index_names(load_content):
    assert list(load_content("0,1,2\n0.5,1.5,1\n2.5,3.5,0\n", target=None).frame) == ["0", "1", "2"]


def test_detect_header_rejects_row_of_binary_values(load_content):
    with pytest.raises(InputError, match="no_header=True"):
        load_content("0,1,no\n1,1,yes\n0,0,no\n", target=None)
