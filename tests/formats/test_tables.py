import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facenet3d.errors import UsageError
from facenet3d.formats.landmarks import landmark_table_bytes, markups_bytes, read_landmarks
from facenet3d.formats.tables import read_table, table_bytes

points = st.dictionaries(
    st.sampled_from(["prn", "en_r", "my_point"]), st.tuples(*[st.floats(-1e6, 1e6)] * 3).map(np.array), min_size=1
)


@given(points=points)
def test_landmarks_survive_both_formats(tmp_path, points):
    for name, content in (
        ("a.landmarks.csv", landmark_table_bytes(points)),
        ("a.mrk.json", markups_bytes(points | {"t_r": None}, "LPS")),
    ):
        (tmp_path / name).write_bytes(content)
        np.testing.assert_equal(read_landmarks(tmp_path / name, "LPS"), points)


def test_markups_turn_only_when_the_labels_differ(tmp_path):
    (path := tmp_path / "a.mrk.json").write_bytes(markups_bytes({"EN.R": np.array([1.0, 2, 3])}, "RAS"))
    assert read_landmarks(path, "RAS")["en_r"].tolist() == [1, 2, 3]
    assert read_landmarks(path, "LPS")["en_r"].tolist() == [-1, -2, 3]


@pytest.mark.parametrize(
    "content",
    [
        "scan,group\n007,é\n",
        "\ufeffScan;Group;\r\n\r\n007 ; é;\r\n;;\r\n",
        "\nscan\tgroup\n007\té",
        '"scan","group"\n"007","é"',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, content):
    (path := tmp_path / "a.csv").write_bytes(content.encode())
    assert read_table(path, ["scan"], ["group"]) == [{"scan": "007", "group": "é"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name\na", "no column named scan"),
        (b"scan\n\xe9", "UTF-8"),
        (b"scan,a,a\n", "more than one"),
        (b"scan,a\nx,1,5", "more cells"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(tmp_path, content, cause):
    (path := tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        read_table(path, ["scan"])


def test_text_never_becomes_a_formula():
    cells = ["=1+1", "@x", "-2+3", "-2.5", -2.5, None]
    assert table_bytes(["a", "b"], [{"a": cell, "b": 0} for cell in cells]).split()[1:] == [
        b"'=1+1,0", b"'@x,0", b"'-2+3,0", b"-2.5,0", b"-2.5,0", b",0",
    ]  # fmt: skip
