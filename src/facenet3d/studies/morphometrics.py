"""`facenet3d morphometrics`: the mean face, principal components and z-scores of a cohort, and exports."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from facenet3d.cohort.corrected import current_records, current_result, is_usable
from facenet3d.cohort.folder import OutputFolder
from facenet3d.core.errors import UsageError
from facenet3d.core.result import Mesh
from facenet3d.formats.landmarks.morphometric import tps_bytes
from facenet3d.formats.ply import ply_bytes
from facenet3d.formats.tables import folded, rows_bytes
from facenet3d.geometry.mesh import area_vectors, sum_by, take, vertex_normals
from facenet3d.report.pages import render, shown_status
from facenet3d.report.pictures import map_picture
from facenet3d.stages.measures.catalogue import MEASURES, with_ratios_for
from facenet3d.studies import shapes
from facenet3d.studies.landmark_export import write_landmarks
from facenet3d.studies.own_folder import OwnFolder

_FEWEST_SCANS, _FEWEST_CONTROLS = 3, 5
_COMPONENTS_SHOWN, _SEMILANDMARK_STRIDE = 5, 14
_Z_SCALE = 4
_SIDE_RATIOS = [k for k, measure in enumerate(MEASURES.values()) if measure.is_side_ratio]


@dataclass(frozen=True)
class _Cohort:
    names: list[str]
    manifests: list[dict[str, str]]
    measures: Tensor  # (S, measures)
    landmarks: list[dict[str, np.ndarray | None]]  # in the face frame; None unless on the scan
    vertices: Tensor  # (S, T, 3)
    known: Tensor  # (S, T)
    faces: Tensor
    width: float
    is_right_cleft: Tensor  # (S,)
    left_out: dict[str, str]  # why, by name

    @classmethod
    def of(cls, folder: OutputFolder) -> "_Cohort":
        rows, versions, left_out, first_with = [], set(), dict[str, str](), dict[str, str]()
        is_right = []
        with folder.reading():
            for record in current_records(folder):
                result = current_result(folder, record) if is_usable(record) and record["mm_per_unit"] else None
                if not (result and (surfaces := result.surfaces)):
                    left_out[record["scan"]] = (
                        "it lacks meshes or a unit" if is_usable(record) else shown_status(record)
                    )
                    continue
                if (first := first_with.setdefault(record["sha256"], record["scan"])) != record["scan"]:
                    left_out[record["scan"]] = f"its file is a copy of {first!r}"
                    continue
                versions.add(result.template_version)
                known, faces = result.face_landmarks, surfaces.registered.faces
                points = {
                    name: known[name] if state in ("measured", "corrected") else None
                    for name, state in result.states.items()
                }
                # Ratios are left over right in every scan, as logarithms, so that turning one over changes its sign.
                values = with_ratios_for(result.measures, result.cleft_side, None)
                measures = np.array([values[name] for name in MEASURES], float)
                measures[_SIDE_RATIOS] = np.log(measures[_SIDE_RATIOS])
                is_right.append(result.cleft_side == "right")
                vertices = surfaces.registered.vertices.astype(np.float32)
                rows.append(
                    (
                        record["scan"],
                        record["manifest"],
                        points,
                        measures,
                        vertices,
                        surfaces.on_surface,
                        surfaces.face_width,
                    )
                )
        for name, cause in left_out.items():
            print(f"{name!r} is left out: {cause}", file=sys.stderr)
        if len(rows) < _FEWEST_SCANS:
            raise UsageError(
                f"morphometrics needs {_FEWEST_SCANS} scans that are ok or accepted, analysed with outputs=all"
            )
        if len(versions) > 1:
            raise UsageError("the scans have different templates: analyse them all with one")
        names, manifests, landmarks, *arrays = map(list, zip(*rows, strict=True))
        table, meshes, flags, widths = (torch.from_numpy(np.stack(each)) for each in arrays)
        return cls(
            names,
            manifests,
            table,
            landmarks,
            meshes,
            flags,
            torch.from_numpy(faces),
            float(widths.mean()),
            torch.tensor(is_right),
            left_out,
        )

    def own_controls(self, group: str | None) -> Tensor:
        """For each scan of the `group`, the row of its subject's first; -1 for the others. A subject counts once."""
        first: dict[str | int, int] = {}
        return torch.tensor(
            [
                first.setdefault(folded(row.get("subject", "")) or k, k)
                if group and folded(row.get("group", "")) == folded(group)
                else -1
                for k, row in enumerate(self.manifests)
            ]
        )


def _number(value: float) -> float | None:
    return round(value, 4) if np.isfinite(value) else None


def _write_z_scores(out: OwnFolder, cohort: _Cohort, vertices: Tensor, area: Tensor, own_control: Tensor) -> None:
    is_control = own_control >= 0
    mean = shapes.masked_mean(vertices[is_control], cohort.known[is_control])
    normals = vertex_normals(mean.where(mean.isfinite(), vertices.mean(0)), cohort.faces)
    outward = ((vertices - mean) * normals).sum(2).where(cohort.known, torch.nan)
    surface, measures = (
        shapes.z_scores(each, own_control, _FEWEST_CONTROLS - 1) for each in (outward, cohort.measures)
    )
    measures[:, _SIDE_RATIOS] *= torch.where(cohort.is_right_cleft, -1, 1)[:, None]
    rows = []
    for name, sheet, z, own, control in zip(
        cohort.names, vertices.numpy(), surface, measures.tolist(), is_control.tolist(), strict=True
    ):
        mesh, weights = Mesh(sheet, cohort.faces.numpy()), area * z.isfinite()
        out.write(
            f"z/{name}.ply",
            ply_bytes(mesh.vertices, mesh.faces, "facenet3d, aligned to the cohort, mm", {"z_score": z.numpy()}),
        )
        out.write(f"z/{name}.jpg", map_picture(mesh, cohort.width, z.numpy(), _Z_SCALE, "SD", signed=True))
        summary = {
            "surface_z_rms": (weights @ z.nan_to_num().square() / weights.sum()).sqrt(),
            "share_beyond_2_sd": weights @ (z.abs() > 2).float() / weights.sum(),
        }
        figures = {key: float(value) for key, value in summary.items()} | {
            f"{measure}_z": value for measure, value in zip(MEASURES, own, strict=True)
        }
        rows.append({"scan": name, "control": control} | {key: _number(value) for key, value in figures.items()})
    out.write("z_scores.csv", rows_bytes(rows))


def _write_exports(out: OwnFolder, cohort: _Cohort, vertices: Tensor) -> None:
    specimens = dict(zip(cohort.names, cohort.landmarks, strict=True))
    write_landmarks(out, "geomorph/", "tps", specimens)
    chosen = (cohort.known.float().mean(0) >= shapes.COVERED_SHARE).nonzero()[::_SEMILANDMARK_STRIDE, 0]
    semilandmarks = (
        (
            name,
            [
                point if real else None
                for point, real in zip(points.double().numpy().round(3), flags.tolist(), strict=True)
            ],
        )
        for name, points, flags in zip(cohort.names, vertices[:, chosen], cohort.known[:, chosen], strict=True)
    )
    out.write("geomorph/surface.tps", tps_bytes(semilandmarks))
    # SlicerMorph's analysis takes one flat folder, and no missing point.
    shared = [name for name in cohort.landmarks[0] if all(each.get(name) is not None for each in cohort.landmarks)]
    flat = {
        f"{k + 1:04}_{name.replace('/', '_')}": {n: points[n] for n in shared}
        for k, (name, points) in enumerate(specimens.items())
    }
    write_landmarks(out, "slicermorph/", "mrk.json", flat)


def write_morphometrics(results: Path, out_path: Path, controls: str | None, keep_size: bool) -> None:
    cohort = _Cohort.of(OutputFolder.existing(results))
    own_control = cohort.own_controls(controls)
    control_subjects = len(set(own_control.tolist()) - {-1})
    if controls and control_subjects < _FEWEST_CONTROLS:
        raise UsageError(
            f"z-scores need usable scans of {_FEWEST_CONTROLS} subjects whose manifest group is {controls!r}, "
            f"and there are {control_subjects}"
        )
    if (control_scans := int((own_control >= 0).sum())) > control_subjects:
        print(
            f"The {control_scans} control scans are of {control_subjects} subjects: each counts with their first scan",
            file=sys.stderr,
        )
    out, faces = OwnFolder(out_path, "morphometrics"), cohort.faces
    area = sum_by(
        area_vectors(take(cohort.vertices.mean(0), faces)).norm(dim=1).repeat_interleave(3),
        faces.flatten(),
        cohort.known.shape[1],
    )
    vertices = shapes.aligned(cohort.vertices, cohort.known, area, keep_size)

    mean, share = shapes.masked_mean(vertices, cohort.known), cohort.known.float().mean(0)
    mean = mean.where(mean.isfinite(), vertices.mean(0))
    normals, mesh = vertex_normals(mean, faces), Mesh(mean.numpy(), faces.numpy())
    squares = ((vertices - mean) * normals).sum(2).square().where(cohort.known, 0)
    spread = (squares.sum(0) / (cohort.known.sum(0) - 1)).sqrt()
    sd_mm = spread.where(share >= shapes.COVERED_SHARE, torch.nan).numpy()
    values = {"on_surface": share.numpy() > 0, "share_of_scans": share.numpy(), "sd_mm": sd_mm}
    out.write("mean.ply", ply_bytes(mesh.vertices, mesh.faces, "facenet3d mean face, mm", values))
    out.write("mean.jpg", map_picture(mesh, cohort.width, sd_mm, 4, "mm"))

    found = shapes.principal_components(vertices, cohort.known, area)
    for number, mode in enumerate(found.modes, 1):
        values = {f"d{axis}_mm": each for axis, each in zip("xyz", mode.T.numpy(), strict=True)}
        out.write(
            f"components/{number}.ply",
            ply_bytes(mesh.vertices, mesh.faces, "facenet3d mean face with one standard deviation, mm", values),
        )
        if number <= _COMPONENTS_SHOWN:
            out.write(
                f"component{number}.jpg",
                map_picture(mesh, cohort.width, 2 * (mode * normals).sum(1).numpy(), 4, "mm", signed=True),
            )
    spreads = zip(found.scores.std(0).tolist(), found.shares.tolist(), strict=True)
    out.write(
        "components.csv",
        rows_bytes(
            [
                {"component": k, "sd_mm": _number(sd), "share_of_variance": _number(part)}
                for k, (sd, part) in enumerate(spreads, 1)
            ]
        ),
    )
    scores = zip(cohort.names, cohort.manifests, found.scores.tolist(), strict=True)
    out.write(
        "scores.csv",
        rows_bytes(
            [
                {"scan": name} | row | {f"pc{k}_mm": _number(x) for k, x in enumerate(own, 1)}
                for name, row, own in scores
            ]
        ),
    )

    if controls:
        _write_z_scores(out, cohort, vertices, area, own_control)
    _write_exports(out, cohort, vertices)
    page = {
        "count": len(cohort.names),
        "keep_size": keep_size,
        "controls": control_subjects,
        "left_out": cohort.left_out,
    }
    out.write(
        "index.html",
        render(
            "morphometrics.html",
            shares=found.shares[:_COMPONENTS_SHOWN].tolist(),
            z_maps=cohort.names if controls else [],
            **page,
        ),
    )
    print(f"{len(cohort.names)} scans\nReport: {(out_path / 'index.html').resolve().as_uri()}")
