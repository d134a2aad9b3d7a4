"""Builds the shipped head basis from the `anny` package: `python -m facenet3d.simulation.head_basis FILE`."""

import re
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.mesh import compact
from facenet3d.geometry.transforms import mirror
from facenet3d.simulation.heads import ADULT, EXPRESSIONS, HeadModel
from facenet3d.simulation.template_mesh import build_template_mesh

#: anny's `age` parameter at each of `AGES_YEARS`.
_ANNY_AGES = (0.0, 0.05, 0.272, 0.779, 1.0)
_ANCESTRIES = ("african", "asian", "caucasian")
_HEAD_TARGET = re.compile(r"(l-)?(cheek|chin|ear|eye|forehead|head|mouth|nose|neck-double)")
# These move the whole head or break its symmetry.
_UNWANTED_TARGET = re.compile(r"head-(trans|angle)|(mouth|nose)-trans-out")
_NECK_BASE_MM = -108.0

#: Model-labelled. Each midline or right-side point is the mean of these MakeHuman vertices.
_POINT_VERTICES = {
    "n": (132, 133),
    "se": (134,),
    "prn": (297, 5054),
    "sn": (343,),
    "ls": (455,),
    "sto": (468, 474),
    "sti": (493,),
    "li": (496,),
    "sl": (491,),
    "gn": (5225,),
    "en": (4869,),
    "ex": (4854,),
    "al": (340, 5055),
    "ac": (5051, 5056),
    "sbal": (333, 358),
    "cph": (450, 456),
    "cpl": (450, 456),
    "ch": (422, 423),
    "t": (5661, 5715),
    "g": (169, 220),
    "md": (164,),
    "c": (307, 312),
    "pg": (733, 5162),
    "nt": (274, 327),
    "nm": (303, 329),
    "nl": (323, 326),
}


def build_head_basis() -> dict[str, Tensor]:
    import anny

    model = anny.Anny(local_changes="default", facial_actions="all", phenotypes="all", topology="makehuman")

    def body(
        age: float = _ANNY_AGES[ADULT],
        local: dict | None = None,
        actions: dict | None = None,
        **traits: float,
    ) -> Tensor:
        output = model(phenotype_kwargs={"age": age, **traits}, local_changes_kwargs=local, facial_actions=actions)
        x, y, z = output["rest_vertices"][0].detach().float().unbind(1)
        return 1000 * torch.stack([x, z, -y], 1)

    def centred(vertices: Tensor) -> Tensor:
        return vertices - vertices[list(_POINT_VERTICES["prn"])].mean(0)

    adult = body()
    faces = torch.cat([model.faces[:, :3], model.faces[:, [0, 2, 3]]]).long()
    kept, faces = compact(faces[(centred(adult)[faces, 1] > _NECK_BASE_MM).all(1)], len(adult))

    def both_sides(label: str, weight: float) -> Tensor:
        return body(local={label: weight, re.sub("^l-", "r-", label): weight})

    def at_age(age: float) -> Tensor:
        """Two sexes by three ancestries, then a heavy and a light build."""
        kinds = [
            {"gender": sex} | {name: float(name == ancestry) for name in _ANCESTRIES}
            for sex in (0.0, 1.0)
            for ancestry in _ANCESTRIES
        ]
        return torch.stack(
            [centred(body(age, None, None, **kind)) for kind in [*kinds, {"weight": 1.0}, {"weight": 0.0}]]
        )

    labels = [n for n in model.local_change_labels if _HEAD_TARGET.match(n) and not _UNWANTED_TARGET.match(n)]
    actions = [{n: 1.0 for n in model.facial_action_labels if n.startswith(name)} for name in EXPRESSIONS]
    ear = (both_sides("l-ear-trans-up", 1.0) - adult).norm(dim=1)

    neutral = centred(adult)
    point_weights = torch.zeros(len(anatomy.ON_SKIN), len(adult))
    for row, name in enumerate(anatomy.ON_SKIN):
        chosen = torch.tensor(_POINT_VERTICES[name.split("_")[0]])
        if name.endswith("_l"):
            chosen = torch.cdist(mirror(neutral[chosen]).double(), neutral.double()).argmin(1)
        point_weights[row, chosen] = 1 / len(chosen)

    basis = {
        "faces": faces.int(),
        "shapes": torch.stack([at_age(age) for age in _ANNY_AGES])[:, :, kept].half(),
        "identity": torch.stack([both_sides(n, 1.0) - both_sides(n, -1.0) for n in labels])[:, kept].half() / 2,
        "expressions": torch.stack([body(actions=each) - adult for each in actions])[:, kept].half(),
        "ear": (ear > 0.9 * ear.max())[kept],
        "points": point_weights @ neutral,
        "neutral": neutral[kept],
    }
    return basis | build_template_mesh(HeadModel.from_basis(basis))


if __name__ == "__main__":
    save_file({name: each.contiguous() for name, each in build_head_basis().items()}, Path(sys.argv[1]))
