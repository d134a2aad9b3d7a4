import openpyxl
import pytest

from facenet3d.core.errors import UsageError
from facenet3d.formats.tables import Names, numbers, read_table, table_bytes


@pytest.mark.parametrize(
    "content",
    [
        "scan,group\n007,é\n",
        "\ufeffScan;Group;\r\n\r\n007 ; é;\r\n;;\r\n",
        "\nscan\tgroup\n007\té",
        '"scan","group"\n"007","é"',
        "sep=;\nOur scans, 2026;\n\nscan;group\n007;é",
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


def test_a_workbook_gives_the_tables_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for row in (["Ranking"], [None, "Scan", "Rank"], [None, "007", 1], [], [None, 12, 2.5]):
        (book["Table"] if "Table" in book else book.create_sheet("Table")).append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert read_table(path, ["scan", "rank"]) == [{"scan": "007", "rank": "1"}, {"scan": "12", "rank": "2.5"}]
    book.active.append(["scan", "rank"])
    book.save(path)
    with pytest.raises(UsageError, match="more than one sheet"):
        read_table(path, ["scan", "rank"])


def test_a_name_that_lost_its_zeros_is_found_unless_it_could_be_two():
    names = Names(["007", "08", "008", "9", "09", "e\u0301", "=a"])
    assert list(map(names.meant_by, ["7", "9", "é", "'=a", "6"])) == ["007", "9", "e\u0301", "=a", None]
    with pytest.raises(UsageError, match="could mean"):
        names.meant_by("8")


def test_a_rank_that_could_have_thousands_is_refused(tmp_path):
    assert numbers(tmp_path, ["1,5", "NA", "2"], whole=True) == [1.5, None, 2]
    with pytest.raises(UsageError, match="thousands"):
        numbers(tmp_path, ["1,204"], whole=True)


def test_headings_with_brackets_and_an_unclosed_quote(tmp_path):
    (path := tmp_path / "a.csv").write_text('Scan,Age (days),note\n1,5,"two\nlines"')
    assert read_table(path, ["scan"], ["age_days"]) == [{"scan": "1", "age_days": "5", "note": "two\nlines"}]
    path.write_text('scan,note\n1,"5 mm gap\n2,none\n')
    with pytest.raises(UsageError, match="never closed"):
        read_table(path, ["scan"])
