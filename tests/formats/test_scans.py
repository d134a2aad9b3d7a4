import io
from pathlib import Path

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from shapes import glb, rotation, sphere

from facenet3d.core.errors import ScanError
from facenet3d.formats import limits
from facenet3d.formats.obj import read_obj
from facenet3d.formats.ply import ply_bytes
from facenet3d.formats.scans import ScanFile, scan_from_arrays

BALL = sphere(10, 2)
SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"
CLEAN = SQUARE + "f 1 2 3\nf 1 3 4\n"


def in_memory(suffix, content):
    return ScanFile(Path(f"scan{suffix}"), content)


def triangles(vertices, faces):
    return np.asarray(vertices)[faces]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(" ", "\t").encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "  \n\n  ").encode(),
        CLEAN.strip().encode("utf-8-sig"),
        ("# crâne v 9 9 9\n" + CLEAN.replace("\n", " # é\n")).encode("latin-1"),
        (SQUARE + "f 1 2 3 4").encode(),
        (SQUARE + "f 1 2 \\\n 3 4").encode(),
        (SQUARE + "vt 0 0\nvn 0 0 1\nf 1/1/1 2//1 3/1\nf 1 3 4").encode(),
        (SQUARE.replace("\n", " 0.5 0.5 0.5\n") + "f 1 2 3 4").encode(),  # vertex colours
        b"v 0 0 0\nv 1e0 0 0\nv +1. 1 .0\nf -3 -2 -1\nv 0 1 -0\nf -4 -2 -1",  # negative indices, interleaved
        ("mtllib\no a\n" + SQUARE + "g b\nusemtl c\ns off\nf 1 2 3\ng d\nl 1 2\nf 1 3 4").encode(),
    ],
)
def test_obj_as_programs_write_it(content):
    np.testing.assert_array_equal(triangles(*read_obj(content)), triangles(*read_obj(CLEAN.encode())))
    assert triangles(*read_obj(content))[1].tolist() == [[0, 0, 0], [1, 1, 0], [0, 1, 0]]


@given(st.lists(st.tuples(*[st.floats(allow_nan=False)] * 3), min_size=1, max_size=20))
def test_obj_coordinates_are_read_exactly(points):
    content = "".join(f"v {x!r} {y!r} {z!r}\n" for x, y, z in points)
    np.testing.assert_array_equal(read_obj(content.encode())[0], points)


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".stl", ".glb"])
@given(place=st.floats(0, 1), junk=st.binary(max_size=8), cut=st.booleans())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(suffix, place, junk, cut):
    content = BALL.export(file_type=suffix[1:])
    content = content.encode() if isinstance(content, str) else content
    at = int(place * len(content))
    try:
        scan = in_memory(suffix, content[:at] + junk + (b"" if cut else content[at + len(junk) :])).parse()
    except ScanError as error:
        assert str(error)
    else:
        assert np.isfinite(scan.vertices).all() and scan.faces.max() < len(scan.vertices)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".obj", {"file_type": "obj"}),
        (".ply", {"file_type": "ply"}),
        (".ply", {"file_type": "ply", "encoding": "ascii"}),
        (".STL", {"file_type": "stl"}),
        (".stl", {"file_type": "stl_ascii"}),
        (".glb", {"file_type": "glb"}),
    ],
)
def test_every_format_gives_the_welded_mesh(tmp_path, suffix, options):
    BALL.export(path := tmp_path / f"a b,c=é.1{suffix}", **options)
    scan = ScanFile.open(path).parse()
    assert len(scan.vertices) == len(BALL.vertices)
    np.testing.assert_allclose(triangles(scan.vertices, scan.faces), BALL.triangles, atol=1e-5)


def test_glb_node_transforms_are_applied():
    matrix = np.block([[rotation(0), np.full((3, 1), 5)], [0, 0, 0, 1]])
    (scene := trimesh.Scene()).add_geometry(BALL, transform=matrix)
    scan = in_memory(".glb", scene.export(file_type="glb")).parse()
    np.testing.assert_allclose(scan.vertices, trimesh.transform_points(BALL.vertices, matrix), atol=1e-4)


def test_a_stray_nan_vertex_costs_only_its_triangles():
    vertices = np.array(BALL.vertices)
    vertices[0] = np.nan
    assert scan_from_arrays(vertices, BALL.faces).repairs == {"triangles_dropped": (BALL.faces == 0).sum()}


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        (".obj", b"", "empty"),
        (".obj", b"hello there", "no mesh"),
        (".obj", SQUARE.encode(), "no triangles"),
        (".obj", CLEAN.encode() + b"f 1 2 9", "do not exist"),
        (".obj", CLEAN.encode() + b"f 1 2", "cut short"),
        (".obj", b"v 1,5 0 0", "not a number"),
        (".obj", CLEAN.encode(), "too few"),
        (".ply", BALL.export(file_type="ply")[:-100], "cut short"),
        (".ply", BALL.export(file_type="ply", encoding="ascii").rsplit(b"\n", 30)[0], "cut short"),
        (".ply", trimesh.PointCloud(BALL.vertices).export(file_type="ply"), "no triangles"),
        (".stl", bytes(80) + (10**9).to_bytes(4, "little"), "limit"),
        (".glb", glb({"extensionsRequired": ["KHR_draco_mesh_compression"]}), "compressed"),
        (".tsb", b"x", "export the scan as OBJ"),
        (".txt", b"x", r"\.obj"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(suffix, content, cause):
    with pytest.raises(ScanError, match=cause):
        in_memory(suffix, content).parse()


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.obj").open("wb") as file:
        file.truncate(limits.LARGEST_FILE_BYTES + 1)
    with pytest.raises(ScanError, match="limit"):
        ScanFile.open(path)


def test_written_ply_opens_in_trimesh_with_its_flag():
    flag = BALL.vertices[:, 0] > 0
    content = ply_bytes(BALL.vertices, BALL.faces, "SPACE=RAS", {"on_surface": flag})
    mesh = trimesh.load_mesh(io.BytesIO(content), "ply", process=False)
    np.testing.assert_allclose(mesh.triangles, BALL.triangles, atol=1e-5)
    assert (mesh.metadata["_ply_raw"]["vertex"]["data"]["on_surface"] == flag).all()
    assert in_memory(".ply", content).parse().space == "RAS"


def test_what_programs_add_around_a_mesh_does_not_matter():
    comments = "comment TextureFile Müller.jpg\ncomment element size 100000\nelement vertex".encode("latin-1")
    ply = BALL.export(file_type="ply", encoding="ascii").replace(b"element vertex", comments)
    for file in (in_memory(".ply", ply), in_memory(".stl", BALL.export(file_type="stl") + b"\r\n")):
        assert len(file.parse().faces) == len(BALL.faces)


@pytest.mark.parametrize(("kind", "code"), [(np.int16, 5122), (np.uint16, 5123)])
def test_a_glbs_normalized_positions_are_fractions_of_one(tmp_path, kind, code):
    ball = sphere(0.4, 3).apply_translation([0.5, 0.5, 0.5])
    positions = np.pad(np.round(ball.vertices * np.iinfo(kind).max), ((0, 0), (0, 1))).astype(kind).tobytes()
    corners = np.asarray(ball.faces, np.uint32).tobytes()
    scene = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "scale": [2, 2, 2], "translation": [0, 0, 5]}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [
            {"bufferView": 0, "componentType": code, "normalized": True, "count": len(ball.vertices), "type": "VEC3"},
            {"bufferView": 1, "componentType": 5125, "count": ball.faces.size, "type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": len(positions), "byteStride": 8},
            {"buffer": 0, "byteOffset": len(positions), "byteLength": len(corners)},
        ],
        "buffers": [{"byteLength": len(positions + corners)}],
    }
    (path := tmp_path / "a.glb").write_bytes(glb(scene, positions + corners))
    np.testing.assert_allclose(ScanFile.open(path).parse().vertices, 2 * ball.vertices + [0, 0, 5], atol=1e-4)
