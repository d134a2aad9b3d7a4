"""Every measure that users get: its name, meaning, formula, sign and side. A name's ending gives its unit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.transforms import angle_deg
from facenet3d.stages.measures.protocol import Asymmetry


@dataclass(frozen=True)
class Face:
    """In a frame whose mid-facial plane is x = 0. The points may have dimensions before B."""

    points: Float[Tensor, "... B K 3"]
    cleft: Bool[Tensor, "B 2"]  # right, left
    asymmetry: Asymmetry

    def __getitem__(self, name: str) -> Float[Tensor, "... B 3"]:
        return self.points[..., anatomy.index(name), :]


@dataclass(frozen=True)
class Measure:
    """One entry in `THESIS`, `SURGICAL` or `FARKAS` puts a measure into every result, table, page and study."""

    meaning: str
    #: The landmarks without which it is empty.
    needs: str
    #: In face widths if the name ends in `_mm`.
    of: Callable[[Face], Tensor]
    uses_plane: bool = False
    #: It has no value unless it is known which sides have a cleft.
    uses_cleft_type: bool = False
    #: Its sign tells left from right, so a face's mirror image has the opposite value.
    signed: bool = False
    #: For a measure of one side, the name of the other side's.
    other_side: str | None = None
    #: It is right over left in a right cleft, and otherwise left over right.
    is_side_ratio: bool = False
    largest: float = math.inf
    #: With a title it stands in the one-page report and the workspace.
    title: str | None = None
    #: With a short heading it stands in the cohort page's table.
    heading: str | None = None

    @property
    def limits(self) -> tuple[float, float]:
        return -self.largest if self.signed else 0.0, self.largest


def _length(a: str, b: str, face: Face) -> Tensor:
    return (face[a] - face[b]).norm(dim=-1)


def _angle(a: str, apex: str, b: str, face: Face) -> Tensor:
    return angle_deg(face[a] - face[apex], face[b] - face[apex])


def _distance(ends: str) -> Callable[[Face], Tensor]:
    a, b = ends.split()
    return partial(_length, a, b)


def _corner(points: str) -> Callable[[Face], Tensor]:
    a, apex, b = points.split()
    return partial(_angle, a, apex, b)


def _alpha(face: Face) -> Tensor:
    """Eq. 8.4."""
    return _angle("prn", "sn", "ac_l", face) - _angle("prn", "sn", "ac_r", face)


def _beta(face: Face) -> Tensor:
    normal = torch.linalg.cross(face["n"] - face["prn"], face["sn"] - face["prn"])
    return torch.atan2(normal[..., 1:].norm(dim=-1), normal[..., 0].abs()).rad2deg()


def _columellar_angle(face: Face) -> Tensor:
    columella = face["c"] - face["sn"]
    return torch.atan2(columella[..., 0], columella[..., 1:].norm(dim=-1)).rad2deg()


def _nostril_width(side: str, face: Face) -> Tensor:
    return _length(f"nm_{side}", f"nl_{side}", face)


def _nostril_height(side: str, face: Face) -> Tensor:
    floor = face[f"sbal_{side}"] - face["sn"]
    return torch.linalg.cross(face[f"nt_{side}"] - face["sn"], floor).norm(dim=-1) / floor.norm(dim=-1)


def _lip_height(side: str, face: Face) -> Tensor:
    return _length(f"sbal_{side}", f"cpl_{side}", face)


def _cleft_over_other(sided: Callable[[str, Face], Tensor], face: Face) -> Tensor:
    ratio = sided("l", face) / sided("r", face)
    return torch.where(face.cleft[:, 0] & ~face.cleft[:, 1], 1 / ratio, ratio)


def _cleft_width(face: Face) -> Tensor:
    return _length("cph_r", "cpl_r", face) * face.cleft[:, 0] + _length("cph_l", "cpl_l", face) * face.cleft[:, 1]


def _deviation(name: str, what: str, title: str, heading: str | None = None) -> Measure:
    return Measure(
        f"{what} from the plane; positive is toward the subject's left",
        name,
        lambda face: face[name][..., 0],
        uses_plane=True,
        signed=True,
        title=f"{title} deviation, mm",
        heading=heading,
    )


def _sided(name: str, meaning: str, needs: str, sided: Callable[[str, Face], Tensor]) -> dict[str, Measure]:
    ratio = "Cleft side over the other; left over right unless the cleft is unilateral"
    right, left, title = f"{name}_r_mm", f"{name}_l_mm", f"{name.replace('_', ' ').capitalize()} ratio"
    return {
        right: Measure(f"{meaning}, right", needs.replace("*", "_r"), partial(sided, "r"), other_side=left),
        left: Measure(f"{meaning}, left", needs.replace("*", "_l"), partial(sided, "l"), other_side=right),
        f"{name}_ratio": Measure(
            ratio, needs.replace("*", ""), partial(_cleft_over_other, sided), is_side_ratio=True, title=title
        ),
    }


_AREA = "se sto ac ch"

#: Chapter 8's six descriptors.
THESIS = {
    "pd_mm": Measure(
        "Mean distance from mirrored points to the surface, over nose and upper lip",
        _AREA,
        lambda f: f.asymmetry.pd,
        uses_plane=True,
        title="Point difference (PD), mm",
        heading="PD, mm",
    ),
    "rd_mm": Measure(
        "Mean difference in prominence between right and left grid patches",
        _AREA,
        lambda f: f.asymmetry.rd,
        uses_plane=True,
        title="Radius difference (RD), mm",
        heading="RD, mm",
    ),
    "ad_deg": Measure(
        "Mean angle between a grid patch and its mirrored partner",
        _AREA,
        lambda f: f.asymmetry.ad_deg,
        uses_plane=True,
        largest=180,
        title="Angle difference (AD), °",
        heading="AD, °",
    ),
    "alpha_deg": Measure(
        "The angle prn-sn-ac on the left, less that on the right",
        "prn sn ac",
        _alpha,
        signed=True,
        largest=180,
        title="Alpha, °",
        heading="Alpha, °",
    ),
    "dp_mm": _deviation("prn", "Nose tip", "Nose tip", "Tip, mm"),
    "beta_deg": Measure(
        "Angle between the plane through n, prn and sn and the mid-facial plane",
        "n prn sn",
        _beta,
        uses_plane=True,
        largest=90,
        title="Beta, °",
        heading="Beta, °",
    ),
}

SURGICAL = {
    "subnasale_deviation_mm": _deviation("sn", "Subnasale", "Subnasale"),
    "dorsum_deviation_mm": _deviation("md", "Middle of the dorsum", "Dorsum"),
    "columellar_angle_deg": Measure(
        "Lean of sn-c from the plane; positive when its top leans left",
        "sn c",
        _columellar_angle,
        uses_plane=True,
        signed=True,
        largest=90,
        title="Columellar angle, °",
    ),
    **_sided("nostril_width", "nm to nl", "nm* nl*", _nostril_width),
    **_sided("nostril_height", "nt above the line sn-sbal", "nt* sbal* sn", _nostril_height),
    **_sided("lateral_lip_height", "sbal to cpl", "sbal* cpl*", _lip_height),
    "cleft_width_mm": Measure(
        "cph to cpl, summed over the sides with a cleft",
        "cph cpl",
        _cleft_width,
        uses_cleft_type=True,
        title="Cleft width, mm",
    ),
    "cleft_width_ratio": Measure(
        "Cleft width over mouth width",
        "cph cpl ch",
        lambda f: _cleft_width(f) / _length("ch_r", "ch_l", f),
        uses_cleft_type=True,
    ),
}

_WIDTHS = {
    "en": "Intercanthal width",
    "ex": "Biocular width",
    "al": "Nose width",
    "ac": "Width between the alar bases",
    "sbal": "Subalar width",
    "cph": "Philtrum width",
    "ch": "Mouth width",
    "t": "Skull base width",
}
_LENGTHS = {
    "n gn": "Face height",
    "n sto": "Upper face height",
    "sn gn": "Lower face height",
    "sto gn": "Mandible height",
    "n sn": "Nose height",
    "n prn": "Nasal bridge length",
    "sn prn": "Nasal tip protrusion",
    "sn c": "Columella length",
    "sn sto": "Upper lip height",
    "sn ls": "Philtrum length",
    "ls sto": "Upper vermilion height",
    "sto li": "Lower vermilion height, with any gap between the lips",
    "sto sl": "Lower lip height, with any gap between the lips",
}
_ANGLES = {
    "nasofrontal": "g n prn",
    "nasal_tip": "n prn sn",
    "nasolabial": "c sn ls",
    "labiomental": "li sl pg",
    "facial_convexity": "g sn pg",
}

FARKAS = (
    {f"{n}_{n}_mm": Measure(meaning, n, partial(_length, f"{n}_r", f"{n}_l")) for n, meaning in _WIDTHS.items()}
    | {f"{ends.replace(' ', '_')}_mm": Measure(meaning, ends, _distance(ends)) for ends, meaning in _LENGTHS.items()}
    | {
        "en_r_ex_r_mm": Measure(
            "Eye fissure length, right", "en_r ex_r", _distance("en_r ex_r"), other_side="en_l_ex_l_mm"
        ),
        "en_l_ex_l_mm": Measure(
            "Eye fissure length, left", "en_l ex_l", _distance("en_l ex_l"), other_side="en_r_ex_r_mm"
        ),
    }
    | {
        f"{name}_deg": Measure(f"The angle {at.replace(' ', '-')}", at, _corner(at), largest=180)
        for name, at in _ANGLES.items()
    }
)

MEASURES = THESIS | SURGICAL | FARKAS
#: Taken over an area of the scan. Their landmarks only bound it.
ON_SURFACE = ("pd_mm", "rd_mm", "ad_deg")


@cache
def needed_landmarks(name: str) -> set[str]:
    return {anatomy.POINTS[k] for k in anatomy.indices(MEASURES[name].needs)}


Values = Mapping[str, float | None]


def with_ratios_for(values: Values, found_side: str | None, side: str | None) -> dict[str, float | None]:
    """The side ratios as they are in a cleft on `side`. The scan's own was found on `found_side`, if at all."""
    turned = (found_side == "right") != (side == "right")
    return {
        name: 1 / value if turned and value and name in MEASURES and MEASURES[name].is_side_ratio else value
        for name, value in values.items()
    }


def mirrored(values: Values) -> dict[str, float | None]:
    """The measures of a face's mirror image. The side ratios stay, since the cleft changes sides with it."""
    turned = dict(values)
    for name in values.keys() & MEASURES.keys():
        value = values[MEASURES[name].other_side or name]
        turned[name] = -value if value and MEASURES[name].signed else value
    return turned
