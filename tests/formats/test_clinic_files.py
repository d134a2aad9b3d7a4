"""One face saved in the ways that clinics save it, each of which must give the clean file's landmarks."""

import gzip
import re
import struct
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image
from shapes import analyze, cohort, glb, mean_distance, rotation, sphere

import facenet3d
from facenet3d.core.errors import ScanError
from facenet3d.formats import limits
from facenet3d.formats.scans import ScanFile

BALL = sphere(10, 2)


def lines(form, values):
    return "".join(form.format(*row) + "\n" for row in values.tolist())


def obj(vertices, faces):
    return lines("v {} {} {}", vertices) + lines("f {} {} {}", faces + 1)


def untidy_obj(vertices, faces):
    """Split at every edge, interleaved, with colours, groups, a stray NaN and materials that are not there."""
    corners = lines(
        "v\t{} {} {} 0.5 0.4 0.3\nv {} {} {} 1 1 1\nv {} {} {} 1 1 1\nvt 0 0\nf -3/-1 -2/-1 -1/-1",
        vertices[faces].reshape(-1, 9),
    )
    text = "# crâne\nmtllib\nmtllib C:\\gone.MTL\nv nan nan nan\ng a\nusemtl b\n" + corners.replace(
        "vt", "g c\nusemtl d\nvt", 3
    )
    return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode("latin-1")


def polygon_ply(vertices, faces):
    """Big-endian, in double precision, with a colour after each face; every other face has a corner twice."""
    header = f"ply\r\nformat binary_big_endian 1.0\r\nelement vertex {len(vertices)}\r\n"
    header += "".join(f"property double {axis}\r\n" for axis in "xyz") + f"element face {len(faces)}\r\n"
    header += "property list uchar uint vertex_index\r\nproperty uchar red\r\nend_header\r\n"
    rows = (
        struct.pack(f">B{3 + k % 2}IB", 3 + k % 2, *face, *face[2:] * (k % 2), 9)
        for k, face in enumerate(faces.tolist())
    )
    return header.encode() + vertices.astype(">f8").tobytes() + b"".join(rows)


def vrml(vertices, faces):
    points, corners = lines("{} {} {},", (vertices - [10, 0, 0]) / 2), lines("{}, {}, {}, -1,", faces)
    geometry = f"geometry IndexedFaceSet {{ coord Coordinate {{ point [\n{points}] }} coordIndex [\n{corners}] }}"
    texture = 'appearance Appearance { texture ImageTexture { url "gone.jpg" } }'
    shape = f"Shape {{ {texture} {geometry} }}"
    return f"#VRML V2.0 utf8\nTransform {{ translation 10 0 0 scale 2 2 2 children [ {shape} ] }}\n"


def vtk(vertices, faces):
    head = f"# vtk DataFile Version 3.0\nface\nASCII\nDATASET POLYDATA\nPOINTS {len(vertices)} float\n"
    return head + lines("{} {} {}", vertices) + f"POLYGONS {len(faces)} {4 * len(faces)}\n" + lines("3 {} {} {}", faces)


def exported(kind, **options):
    return lambda vertices, faces: trimesh.Trimesh(vertices, faces, process=False).export(file_type=kind, **options)


def nested_glb(vertices, faces):
    matrix = np.block([[rotation(3), np.full((3, 1), 5)], [0, 0, 0, 1]])
    (scene := trimesh.Scene()).add_geometry(
        trimesh.Trimesh(vertices, faces).apply_transform(np.linalg.inv(matrix)), transform=matrix
    )
    return scene.export(file_type="glb")


def mixed_and_littered(vertices, faces):
    faces = np.where(np.random.default_rng(0).random((len(faces), 1)) < 0.5, faces, faces[:, ::-1])
    return obj(
        np.vstack([vertices, BALL.vertices + vertices.max(0) + 200]), np.vstack([faces, BALL.faces + len(vertices)])
    )


#: The file's name, how it is written, the millimetres in its unit, and how far it is from the origin.
FILES = [
    ("untidy, é=1.2.OBJ", untidy_obj, 1, 0),
    ("inward.obj", lambda vertices, faces: obj(vertices, faces[:, ::-1]), 10, 0),
    ("mixed.obj", mixed_and_littered, 1, 0),
    ("far.ply", polygon_ply, 1, 3e7),
    ("text.ply", exported("ply", encoding="ascii"), 25.4, 0),
    ("soup.stl", exported("stl"), 1, 0),
    ("text.stl", exported("stl_ascii"), 10, 0),
    ("nested.glb", nested_glb, 1000, 0),
    ("old.wrl", vrml, 1, 0),
    ("old.vtk", vtk, 1000, 0),
]


def save(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(("name", "write", "unit", "far"), FILES, ids=[each[0] for each in FILES])
def test_an_ordinary_file_gives_the_clean_files_landmarks(infants, results, tmp_path, name, write, unit, far):
    scan = infants["left_cleft"][0]
    result = facenet3d.analyze(save(tmp_path / name, write(scan.vertices / unit + far, scan.faces)))
    assert (result.mm_per_unit, result.status) == (unit, "review" if unit == 25.4 else "ok"), result.reason
    found = {name: None if point is None else (point - far) * unit for name, point in result.landmarks.items()}
    assert mean_distance(found, results["left_cleft"].landmarks) < 0.1


def test_bad_files_get_their_causes_and_are_left_as_they_were(tmp_path, capsys):
    whole = {
        suffix: write(BALL.vertices, BALL.faces)
        for suffix, write in ((".wrl", vrml), (".vtk", vtk), (".stl", exported("stl_ascii")))
    }
    files = {f"cut{suffix[1:]}{suffix}": (text[: len(text) * 2 // 3], "cut short") for suffix, text in whole.items()}
    files |= {
        "packed.obj.gz": (gzip.compress(b"v 0 0 0"), "compressed"),
        "zipped.ply": (b"PK\3\4", "compressed"),
        "photo.ply": (b"\xff\xd8\xff", "no mesh"),
        "note.stl": ("hello", "no mesh"),
        "one.wrl": ("#VRML V1.0 ascii", "VRML 1"),
        "wild.wrl": (vrml(BALL.vertices, BALL.faces + 5), "do not exist|damaged"),
        "capture.tom": ("x", "export the scan as OBJ"),
        "ball.obj": (obj(BALL.vertices, BALL.faces), "no face"),
    }
    (scans := tmp_path / "in").mkdir()
    before = {path: path.read_bytes() for path in (save(scans / name, content) for name, (content, _) in files.items())}
    assert (
        analyze(scans, "executor.workers=1", out=tmp_path / "out") == 1 and "Traceback" not in capsys.readouterr().err
    )
    reasons = {row["source"]: row["reason"] for row in cohort(tmp_path / "out").values()}
    for name, (_, cause) in files.items():
        assert any(each in reasons[str(scans / name)] for each in cause.split("|")), name
    assert {path: path.read_bytes() for path in scans.iterdir()} == before


UNDER_A_CAP = """
import pathlib, resource, sys, trimesh
from facenet3d.core.errors import ScanError
from facenet3d.formats.scans import ScanFile
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 300 * 2**20,) * 2)
for path in sys.argv[1:]:
    try:
        ScanFile.open(pathlib.Path(path)).parse(colour=True)
    except ScanError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_what_is_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    primitives = [{"attributes": {"POSITION": 0}, "indices": 1}]
    files = {
        "a.ply": "ply\nformat binary_little_endian 1.0\nelement face 1000000000\n"
        "property list uchar int vertex_indices\nend_header\n",
        "a.stl": bytes(80) + struct.pack("<I", 10**9),
        "a.glb": glb(
            {
                "accessors": [{"count": 3}, {"count": 3 * 10**9}],
                "meshes": [{"primitives": primitives}],
                "nodes": [{"mesh": 0}],
            }
        ),
        "a.vtk": "# vtk DataFile Version 3.0\na\nBINARY\nDATASET POLYDATA\nPOINTS 1000000000 float\n",
        "many.obj": "v 0 0 0.5\n" * (limits.MOST_VERTICES + 9),
        "textured.obj": "mtllib a.mtl\n" + obj(BALL.vertices, BALL.faces),
    }
    save(tmp_path / "a.mtl", "newmtl a\nmap_Kd a.png")
    Image.new("1", (12_000, 12_000)).save(tmp_path / "a.png")
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *(save(tmp_path / n, c) for n, c in files.items())],
        capture_output=True,
        text=True,
    )
    assert done.stdout.count("the limit of") == len(files), done.stdout + done.stderr


@pytest.fixture
def textured(tmp_path):
    """Writes a library that refers to a picture, and gives the colours that the ball then gets."""
    (folder := tmp_path / "scan").mkdir()
    picture = Image.new("RGB", (4, 4), "blue")
    picture.paste("red", (0, 0, 4, 2))
    (folder / "Maps").mkdir()
    for path in (folder / "My Skin.BMP", folder / "Maps/deep.png", tmp_path / "outside.png"):
        picture.save(path)
    (folder / "link.png").symlink_to(tmp_path / "outside.png")
    uv = lines("vt 0.5 {}", BALL.vertices[:, 1:2] / 21 + 0.5)
    content = (
        "mtllib SCAN.mtl\nusemtl skin\n"
        + lines("v {} {} {}", BALL.vertices)
        + uv
        + lines("f {0}/{0} {1}/{1} {2}/{2}", BALL.faces + 1)
    )

    def colours(reference):
        save(
            folder / "scan.MTL",
            f"newmtl other\nmap_Kd gone.png\nnewmtl skin\r\nkd 0.78 0.56 0.11\r\nmap_Kd {reference}\r\n",
        )
        return ScanFile.open(save(folder / "scan.obj", content)).parse(colour=True).colours

    return colours


@pytest.mark.parametrize(
    "reference", ["my skin.bmp", r"C:\Users\x\My Skin.BMP", r"maps\DEEP.png", "-s 1 1 1 -clamp on Maps/deep.png"]
)
def test_a_texture_is_found_however_its_path_is_written(textured, reference):
    colours, up = textured(reference), BALL.vertices[:, 1]
    assert (colours[up > 1] == [1, 0, 0]).all() and (colours[up < -1] == [0, 0, 1]).all()


def test_a_library_pulls_in_nothing_from_outside_the_folder(textured, tmp_path):
    for reference in (
        "../outside.png",
        r"Maps\..\..\outside.png",
        tmp_path / "outside.png",
        "link.png",
        "gone.png",
        "scan.obj",
    ):
        assert textured(reference) is None


@pytest.mark.parametrize("kind", ["obj", "ply", "glb"])
def test_vertex_colours_are_read_only_when_asked_for(tmp_path, kind):
    (ball := BALL.copy()).visual.vertex_colors = (255, 0, 51)
    file = ScanFile.open(save(tmp_path / f"a.{kind}", ball.export(file_type=kind)))
    assert file.parse().colours is None and np.allclose(file.parse(colour=True).colours, [1, 0, 0.2], atol=0.01)


@pytest.mark.parametrize("nan", ["-nan(ind)", "1.#QNAN0", "-1.#IND00"])
def test_a_stray_nan_as_windows_prints_it(tmp_path, caplog, nan):
    ply = BALL.export(file_type="ply", encoding="ascii").decode().replace("vertex 162", "vertex 163")
    files = {
        "a.obj": "g C:\\scans\\\n" + obj(BALL.vertices, BALL.faces) + f"v {nan} {nan} {nan}\n",
        "a.stl": re.sub("normal .*", f"normal {nan} {nan} {nan}", BALL.export(file_type="stl_ascii"), count=1),
        "a.ply": ply.replace("\n3 ", f"\n{nan} {nan} {nan}\n\n3 ", 1),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        scan = ScanFile.open(tmp_path / name).parse()
        np.testing.assert_allclose(scan.vertices[scan.faces], BALL.triangles, atol=1e-5)
    assert not caplog.records


@pytest.mark.parametrize(
    ("corner", "lost", "zeros"), [("{0}/{0}", 4, 0), ("{0}/{0}", 3, 0), ("{}", 1, 0), ("{}", 0, 99)]
)
def test_an_obj_that_ends_within_a_face_is_cut_short(tmp_path, corner, lost, zeros):
    faces = "\n".join("f " + " ".join(map(corner.format, face)) for face in (BALL.faces + 1).tolist())
    (path := tmp_path / "a.obj").write_text(whole := lines("v {} {} {}", BALL.vertices) + faces)
    assert len(ScanFile.open(path).parse().faces) == len(BALL.faces)
    path.write_text(whole[: len(whole) - lost] + "\0" * zeros)
    with pytest.raises(ScanError, match="cut short"):
        ScanFile.open(path).parse()
