import pytest

from rayimb.errors import InputError
from rayimb.io.header_detection import SAMPLE_ROW_COUNT

ARFF_TEXT = """\
% comment
@RELATION r
@attribute 'body mass' numeric
@attribute ward {1,2}
@attribute town string
@attribute ill {no,yes}
@data
70.5,1,'a, b',no
?,2,'it\\'s',yes
"""
KEEL_TEXT = """\
@relation r
@attribute Sex{M, F}
@attribute Mass real [0.1, 2.0]
@attribute Ill {positive, negative}
@inputs Sex, Mass
@outputs Ill
@data
M, 0.5, negative
F, <null>, positive
F, 1.5, negative
"""


@pytest.mark.parametrize("comment_line_count", [0, SAMPLE_ROW_COUNT])
def test_read_arff_parses_nominal_quoted_and_missing_values(load_content, comment_line_count):
    dataset = load_content("% comment\n" * comment_line_count + ARFF_TEXT, "table.arff")
    assert dataset.kinds == {
        "body mass": "numeric",
        "ward": "categorical",
        "town": "categorical",
        "ill": "target",
    }
    assert dataset.frame["town"].tolist() == ["a, b", "it's"]
    assert dataset.frame["body mass"].isna().tolist() == [False, True]


def test_read_arff_parses_keel_file(load_content):
    dataset = load_content(KEEL_TEXT, "table.dat")
    assert dataset.class_counts == {"negative": 2, "positive": 1}
    assert dataset.X["Mass"].sum() == 2.0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF_TEXT + "{0 1.5, 3 no}\n", "Line 10 is sparse ARFF"),
        ("@relation r\n@data\n1,2\n", "no @attribute"),
    ],
    ids=["sparse row", "no attributes"],
)
def test_read_arff_rejects_unsupported_file(load_content, content, message):
    with pytest.raises(InputError, match=message):
        load_content(content, "table.arff")
