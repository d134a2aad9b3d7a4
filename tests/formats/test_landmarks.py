import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facenet3d.cli import main
from facenet3d.core import anatomy
from facenet3d.core.errors import UsageError
from facenet3d.formats.landmarks.files import landmark_bytes, named_points, read_landmarks, read_specimens
from facenet3d.formats.landmarks.morphometric import tps_bytes
from facenet3d.formats.landmarks.names import usual_name
from facenet3d.formats.truth import Truth

KINDS = ["landmarks.csv", "mrk.json", "fcsv", "pp", "pts", "tps"]
POINTS = {"prn": np.array([1.5, -2.25, 30]), "en_r": np.array([-16.125, 3, 4])}
# Three equal numbers may mark a missing point.
places = st.tuples(*[st.floats(-9e3, 9e3)] * 3).filter(lambda place: len(set(place)) > 1).map(np.array)
points = st.dictionaries(st.sampled_from(["prn", "en_r", "my_point"]), places, min_size=1)


def written(folder, kind, points, space="LPS"):
    (folder / "landmark_order.txt").write_text("\n".join(points))
    content = tps_bytes([("a", points.values())]) if kind == "tps" else landmark_bytes(kind, points, space)
    (path := folder / f"a.{kind}").write_bytes(content)
    return path


@pytest.mark.parametrize("kind", KINDS)
@given(points=points)
def test_landmarks_survive_every_format(tmp_path, kind, points):
    np.testing.assert_equal(read_landmarks(written(tmp_path, kind, points | {"t_r": None}), "LPS"), points)


@pytest.mark.parametrize("kind", KINDS)
@given(
    place=st.floats(0, 1),
    junk=st.binary(max_size=6) | st.text(',;"\n=0-eN{[<', max_size=4).map(str.encode),
    cut=st.booleans(),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path, kind, place, junk, cut):
    content = (path := written(tmp_path, kind, POINTS)).read_bytes()
    at = int(place * len(content))
    path.write_bytes(content[:at] + junk + (b"" if cut else content[at + len(junk) :]))
    try:
        found = read_landmarks(path, "LPS")
    except UsageError as error:
        assert path.name in str(error)
    else:
        assert all(point.shape == (3,) and np.isfinite(point).all() for point in found.values())


@pytest.mark.parametrize("kind", ["mrk.json", "fcsv"])
def test_slicers_points_turn_only_when_the_labels_differ(tmp_path, kind):
    path = written(tmp_path, kind, {"EN.R": np.array([1.0, 2, 3])}, "RAS")
    assert read_landmarks(path, "RAS")["en_r"].tolist() == [1, 2, 3]
    assert read_landmarks(path, "LPS")["en_r"].tolist() == [-1, -2, 3]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mark", [-1, 9999, -999.99, 0])
def test_a_point_that_is_marked_as_missing_is_no_place(tmp_path, kind, mark):
    marked = dict.fromkeys(["t_r", "t_l"], np.full(3, float(mark)))
    np.testing.assert_equal(read_landmarks(written(tmp_path, kind, POINTS | marked), "LPS"), POINTS)


def test_one_point_may_be_the_origin_and_a_scale_hides_no_mark(tmp_path):
    (tmp_path / "landmark_order.txt").write_text("sn\nprn\nn")
    (path := tmp_path / "a.tps").write_text("LM3=3\n0 0 0\n-1 -1 -1\n2 4 -6\nSCALE=0.5\n")
    np.testing.assert_equal(read_landmarks(path, "LPS"), {"sn": np.zeros(3), "n": np.array([1.0, 2, -3])})


@pytest.mark.parametrize(
    ("version", "system", "state", "expected"),
    [
        ("4.10", "0", "", [1, 2, 3]),
        ("4.6", "1", "", [-1, -2, 3]),
        ("4.11", "RAS", "", [-1, -2, 3]),
        ("5.6", "LPS", ",2,0", [1, 2, 3]),
        *(("5.6", "LPS", f",{state},0", None) for state in (0, 1, 3)),
    ],
)
def test_an_fcsv_is_read_as_the_slicer_that_wrote_it_meant(tmp_path, version, system, state, expected):
    head = f"# Markups fiducial file version = {version}\n# CoordinateSystem = {system}\n"
    (path := tmp_path / "a.fcsv").write_text(f"{head}1,1,2,3,0,0,0,1,1,1,0,prn,,{state}\n")
    assert {name: point.tolist() for name, point in read_landmarks(path, "LPS").items()}.get("prn") == expected


@pytest.mark.parametrize("unit", ['"um"', '["um", "UCUM", "micrometer"]', '"furlong"'])
def test_a_markups_unit_is_used_or_refused(tmp_path, unit):
    point = '{"label": "prn", "position": [1000, -2000, 500]}'
    (path := tmp_path / "a.mrk.json").write_text(
        f'{{"markups": [{{"coordinateUnits": {unit}, "controlPoints": [{point}]}}]}}'
    )
    if "um" in unit:
        assert read_landmarks(path, "LPS")["prn"] == pytest.approx([1, -2, 0.5])
    else:
        with pytest.raises(UsageError, match="furlong"):
            read_landmarks(path, "LPS")


def test_a_scans_name_in_another_case_or_unicode_form_is_the_same_scan(tmp_path):
    table = "scan,name,x,y,z\nZo\u00eb,prn,1.5,-2.25,30\nZOE\u0308,en_r,-16.125,3,4\na,n,1,2,3\nA,n,4,5,6\n"
    (tmp_path / "landmarks.csv").write_text(table, encoding="utf-8")
    np.testing.assert_equal(Truth.read_beside(tmp_path / "zo\u00eb.obj", "LPS").landmarks, POINTS)
    assert [Truth.read_beside(tmp_path / f"{name}.obj", "LPS").landmarks["n"][0] for name in "aA"] == [1, 4]


def test_a_landmark_file_in_another_case_or_unicode_form_is_its_scans_unless_that_has_a_namesake(tmp_path):
    for name in ("zoe\u0308.obj", "A.obj", "a.obj"):
        (tmp_path / name).touch()
    for name in ("Zo\u00eb.Landmarks.CSV", "a.landmarks.csv"):
        (tmp_path / name).write_text("name,x,y,z\nprn,1,2,3\nn,#N/A,#N/A,#N/A\n")
    found = [list(Truth.read_beside(tmp_path / f"{name}.obj", "LPS").landmarks) for name in ("zoe\u0308", "a", "A")]
    assert found == [["prn"], ["prn"], []]


def test_the_usual_spellings_and_no_others_are_merged():
    spellings = [
        "en_r",
        "EN_R",
        "en.r",
        "enR",
        "R_en",
        "Endocanthion right",
        "Right endocanthion",
        "Endocanthion (Right)",
        "en-dx",
    ]
    assert set(map(usual_name, spellings)) == {"en_r"}
    assert [usual_name(name.upper()) for name in anatomy.LANDMARKS] == list(anatomy.LANDMARKS)
    assert list(map(usual_name, ["Labiale superius", "al", "Go R", "Alare left"])) == ["ls", "al", "go_r", "al_l"]


@pytest.mark.parametrize(
    "content",
    [
        "Landmarks of 3 May\n\nName;X;Y;Z\nPronasale;1,5;-2,25;30\n\nEN_R;-16,125;3;4\nt_r;;;\n",
        '"","x","y","z"\n"prn",1.5,-2.25,30\n"en.r",-16.125,3,4\n"t_r",NA,NA,NA\n',
        "label\tx (mm)\ty (mm)\tz (mm)\nprn\t1.5\t-2.25\t30\nen r\t-16.125\t3\t4",
        'name,x,y,z\nprn,"1,5","-2,25",30\nen_r,"-16,125",3,4',
        "Model name;PRN x;PRN y;PRN z;EN_R x;EN_R y;EN_R z;T_R x;T_R y;T_R z\na.obj;1.5;-2.25;30;-16.125;3;4;;;",
        "id,X1,Y1,Z1,X2,Y2,Z2\na,1.5,-2.25,30,-16.125,3,4",
        "1.5,-2.25,30\n-16.125,3,4",
        "1,5;-2,25;30\n-16,125;3;4",
        "prn,1.5,-2.25,30\nen_r,-16.125,3,4",
    ],
)
def test_tables_long_wide_and_bare(tmp_path, content):
    written(tmp_path, "landmarks.csv", POINTS).write_text(content)
    np.testing.assert_equal(read_landmarks(tmp_path / "a.landmarks.csv", "LPS"), POINTS)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "1,2,3\n4,5,6", "does not name its points"),
        ("a.csv", "name;x;y;z\nprn;1.234,5;2;3", "one decimal mark"),
        ("a.csv", "name,x,y,z\nprn,1,2,", "lacks one"),
        ("a.csv", "name,x,y,z\nprn,1,2,3\nPronasale,1,2,4", "two points named"),
        ("a.csv", "name,x,y,z\nprn,1,5,2,5,3,5", "more cells"),
        ("a.csv", "scan,landmark,x,y,z\na,prn,1,2,3\nb,prn,1,2,3", "2 faces"),
        ("a.tps", "LM=1\n1 2\nID=a", "two-dimensional"),
        ("a.pp", '<!DOCTYPE a [<!ENTITY b "c">]><a/>', "entities"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(UsageError, match=cause):
        read_landmarks(tmp_path / name, "LPS")


def test_one_workbook_labels_a_folder_whose_names_have_leading_zeros(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Study 4"],
        [],
        ["Scan", "Landmark", "X", "Y", "Z"],
        *([7, name, *point] for name, point in POINTS.items()),
        [8, "n", 1, 2, 3],
    ):
        book.active.append(row)
    book.save(tmp_path / "landmarks.xlsx")
    np.testing.assert_equal(Truth.read_beside(tmp_path / "007.obj", "LPS").landmarks, POINTS)


@pytest.mark.parametrize("kind", [*KINDS, "wide.csv"])
def test_the_command_writes_a_cohorts_landmarks_as_a_labelled_folder(clinic, tmp_path, kind):
    assert main(["landmarks", str(clinic / "out"), "--to", kind, "--out", str(tmp_path)]) == 0
    expected = read_landmarks(clinic / "out/scans/left1/landmarks.mrk.json", "LPS")
    np.testing.assert_equal(Truth.read_beside(tmp_path / "left1.ply", "LPS").landmarks, expected)


def test_a_name_inside_a_file_does_not_lead_out_of_the_folder(tmp_path):
    (path := tmp_path / "a.tps").write_text("LM3=1\n1 2 3\nID=../../b\nSCALE=2")
    assert main(["landmarks", str(path), "--to", "pp", "--order", "prn", "--out", str(tmp_path / "out")]) == 0
    assert read_landmarks(tmp_path / "out/_/_/b.pp", "LPS")["prn"].tolist() == [2, 4, 6]


def test_other_programs_files(real_data):
    folder = real_data / "landmark-files"
    faces = [named_points(folder, each, "LPS") for each in read_specimens(folder / "fidentis_101_faces.csv")]
    assert len(faces) == 101 and 25 < np.median([np.linalg.norm(each["en_r"] - each["en_l"]) for each in faces]) < 40
    assert read_landmarks(folder / "slicer_morpho.fcsv", "LPS")["scp1_endo_1"].tolist() == [128.019, 125.141, 26.192]
    assert [
        len(read_specimens(folder / name)[0].points)
        for name in ("landmark_editor_tooth.pts", "meshmonk_headerless.csv")
    ] == [7, 5]
    with pytest.raises(UsageError, match="two-dimensional"):
        read_specimens(folder / "face_2d.tps")


@pytest.mark.parametrize(
    "text",
    [
        ("Title,,,,\n,name,x,y,z\n,prn,1.5,-2.25,30\n,en_r,-16.125,3,4"),
        ("prn_x (mm),prn_y (mm),PRN_z (mm),en_r_x,en_r_y,en_r_z\n1.5,-2.25,30,-16.125,3,4"),
        ("label,x,y,z\nMarkupsFiducial-1,1.5,-2.25,30\nMarkupsFiducial-2,-16.125,3,4"),
    ],
)
def test_tables_beside_a_margin_with_units_or_with_slicers_numbers(tmp_path, text):
    (tmp_path / "landmark_order.txt").write_text("\n".join(POINTS))
    (path := tmp_path / "a.csv").write_text(text)
    np.testing.assert_equal(read_landmarks(path, "LPS"), POINTS)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", "scan,landmark,x,y,z\nA,prn,1,2,3\n,sn,4,5,6\nB,prn,7,8,9", "empty or merged"),
        ("a.pts", "Version 1.0\n2\nS000 1 2 3", "cut short"),
        ("a.mrk.json", '{"markups": [{"controlPoints": []}, {"controlPoints": []}]}', "several markups"),
    ],
)
def test_no_point_is_lost_or_given_to_another_face(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=words):
        read_specimens(tmp_path / name)


def test_an_export_replaces_only_its_own_untouched_files(tmp_path):
    def export(folder):
        (source := tmp_path / folder / "landmarks.csv").parent.mkdir(exist_ok=True)
        source.write_text(f"scan,landmark,x,y,z\n{folder},prn,1,2,3\n")
        return main(["landmarks", str(source), "--to", "pp", "--out", str(tmp_path / "out")])

    assert [export("a"), export("a"), export("b")] == [0, 0, 2]
    (exported := tmp_path / "out/a.pp").write_text("edited")
    assert export("a") == 2 and exported.read_text() == "edited"
