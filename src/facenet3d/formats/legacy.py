"""VRML 2 and legacy VTK, read by VTK in a process of its own, since its parsers can crash on a damaged file.

Run as a script, with a file's name, this writes vertices and triangles to standard output as two NumPy arrays.
"""

import io
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from facenet3d.core.errors import ScanError
from facenet3d.formats.limits import check_counts

_PATIENCE_S = 120


def _check(suffix: str, content: bytes) -> None:
    if suffix == ".vtk":
        if not content.startswith(b"# vtk DataFile"):
            raise ScanError("it holds no mesh: it does not start as a legacy VTK file does")
        for keyword, count, size in re.findall(
            rb"\n(POINTS|POLYGONS|CELLS|TRIANGLE_STRIPS)\s+(\d{1,30})\s+(\d{0,30})", content
        ):
            check_counts(*((int(count), 0) if keyword == b"POINTS" else (0, int(count) - 1)))
            if max(int(count), int(size or 0)) > len(content):
                raise ScanError("the VTK file is cut short")
        if not re.search(rb"POLYGONS|CELLS|TRIANGLE_STRIPS|DIMENSIONS", content):
            raise ScanError("it holds points but no triangles: it is cut short, or was not exported as a surface")
    elif not re.match(rb"(\xef\xbb\xbf)?#VRML V2", content):
        raise ScanError("it is not VRML 2; if it is VRML 1, export the scan as OBJ")
    elif content.count(b"{") > content.count(b"}") and not content.rstrip().endswith(b"}"):
        raise ScanError("the VRML file is cut short")


def read_legacy(path: Path, content: bytes) -> tuple[np.ndarray, np.ndarray]:
    _check(suffix := path.suffix.lower(), content)
    if not find_spec("vtkmodules"):
        raise ScanError(f"{suffix} files need facenet3d's [legacy] extra; or export the scan as OBJ", retryable=True)
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, path.absolute()],
            capture_output=True,
            timeout=_PATIENCE_S,
            check=True,
        )
        if suffix == ".vtk" and b"Error reading" in done.stderr:  # It goes on with what it has read.
            raise subprocess.SubprocessError
    except subprocess.SubprocessError as error:
        raise ScanError(f"the file is damaged, cut short, or an unusual kind of {suffix}") from error
    arrays = io.BytesIO(done.stdout)
    return np.load(arrays), np.load(arrays)


def _surfaces(path: str) -> list[Any]:
    from vtkmodules.vtkCommonTransforms import vtkTransform
    from vtkmodules.vtkFiltersGeneral import vtkTransformFilter
    from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter
    from vtkmodules.vtkIOImport import vtkVRMLImporter
    from vtkmodules.vtkIOLegacy import vtkDataSetReader

    if path.lower().endswith(".vtk"):
        return [vtkGeometryFilter()(vtkDataSetReader(file_name=path)())]
    importer, surfaces = vtkVRMLImporter(file_name=path), []
    if not importer.Update():
        sys.exit(1)
    for actor in importer.GetImportedActors():
        actor.GetMapper().Update()
        (transform := vtkTransform()).SetMatrix(actor.GetMatrix())
        surfaces.append(vtkTransformFilter(transform=transform)(actor.GetMapper().GetInput()))
    return surfaces


def _main() -> None:
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkFiltersCore import vtkAppendPolyData, vtkTriangleFilter

    # VTK prints to standard output itself.
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    mesh = vtkTriangleFilter()(vtkAppendPolyData()(_surfaces(sys.argv[1])))
    arrays = io.BytesIO()
    np.save(arrays, vtk_to_numpy(mesh.GetPoints().GetData()) if mesh.GetNumberOfPoints() else np.zeros((0, 3)))
    np.save(arrays, vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3))
    with output:
        output.write(arrays.getvalue())


if __name__ == "__main__":
    _main()
