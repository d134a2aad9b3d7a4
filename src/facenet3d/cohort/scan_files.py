"""The files in one scan's folder."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from facenet3d.cohort.records import Record, result_of
from facenet3d.core.result import Mesh, Result, Surfaces
from facenet3d.formats.documents import document_bytes
from facenet3d.formats.landmarks.slicer import markups_bytes
from facenet3d.formats.ply import ply_bytes, read_written_ply
from facenet3d.geometry.coarsening import coarsened
from facenet3d.report.pages import record_pages
from facenet3d.report.pictures import PICTURES, draw_pictures

RECORD, MARKUPS = "result.json", "landmarks.mrk.json"
FACE, REGISTERED, WHOLE_SCAN = MESHES = ("face.ply", "registered.ply", "scan.ply")
PAGES = ("index.html", "report.html")
SCAN_FILES = (RECORD, *PAGES, MARKUPS, *MESHES, *PICTURES)
Files = dict[str, bytes]
_MOST_WHOLE_SCAN_FACES = 400_000


def result_files(result: Result, tables_only: bool) -> Files:
    """All but the record and its pages."""
    if result.status == "failed":
        return {}
    files = {MARKUPS: markups_bytes(result.landmarks, result.space)}
    if tables_only or not result.surfaces:
        return files
    face, sheet, flags = result.surfaces.face, result.surfaces.registered, {"on_surface": result.surfaces.on_surface}
    frame = f"facenet3d face frame, {'mm' if result.mm_per_unit else 'face widths'}"
    files[FACE] = ply_bytes(face.vertices, face.faces, frame)
    files[REGISTERED] = ply_bytes(
        sheet.vertices, sheet.faces, f"{frame}, template version {result.template_version}", flags
    )
    return files | draw_pictures(result)


def whole_scan_file(mesh: Mesh, space: str) -> Files:
    """The scan in its own frame, on which someone can point out the face."""
    vertices, faces = coarsened(torch.from_numpy(mesh.vertices), torch.from_numpy(mesh.faces), _MOST_WHOLE_SCAN_FACES)
    return {WHOLE_SCAN: ply_bytes(vertices.numpy(), faces.numpy(), f"facenet3d scan frame SPACE={space}", exact=True)}


def listing(files: Files) -> Record:
    """What a record says of the files beside it."""
    return {
        "pictures": [name for name in PICTURES if name in files],
        "markups_sha256": hashlib.sha256(files[MARKUPS]).hexdigest() if MARKUPS in files else None,
    }


def record_files(record: Record) -> Files:
    return record_pages(record) | {RECORD: document_bytes(record)}


def stored_result(folder: Path, record: Record) -> Result:
    """With its surfaces if the folder holds them. Their map of asymmetry is not stored, and is NaN."""
    result = result_of(record)
    if not (result.face_width and (folder / FACE).is_file() and (folder / REGISTERED).is_file()):
        return result
    (face, _), (sheet, flags) = read_written_ply(folder / FACE), read_written_ply(folder / REGISTERED)
    unknown = np.full(len(sheet.vertices), np.nan)
    return replace(result, surfaces=Surfaces(face, sheet, flags["on_surface"], unknown, result.face_width))
