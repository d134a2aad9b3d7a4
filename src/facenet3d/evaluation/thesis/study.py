"""What every study of the thesis starts from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from matplotlib.figure import Figure
from numpy.random import Generator
from tqdm import tqdm

from facenet3d.data.cases import Case, simulated_case
from facenet3d.data.labelled_folder import LabelledFolder
from facenet3d.evaluation.settings import EvaluationSettings
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.simulation.clefts import Cleft
from facenet3d.simulation.scans import simulate_scan
from facenet3d.simulation.subjects import Subject, draw_cleft, generator
from facenet3d.studies.estimates import Table

Made = list[Table | tuple[str, Figure]]
SECONDS = "Seconds a scan"
_GROWN_YEARS = 0.5  # between the scans before and after surgery


def _infant(rng: Generator, kind: str | None, repaired: bool = False) -> Subject:
    """Three to six months old. A kind of None is any cleft."""
    cleft = Cleft()
    while kind != "none" and (cleft.type == "none" or kind not in (None, cleft.type)):
        cleft = draw_cleft(rng, 0)
    age, mood = rng.uniform(0.25, 0.5), str(rng.choice(["calm", "asleep", "cry"], p=[0.65, 0.25, 0.1]))
    return Subject(age + _GROWN_YEARS * repaired, replace(cleft, repaired=repaired), mood, rng.normal(0, 0.6))


#: The groups of chapter 3's and chapter 9's data sets.
_GROUPS: dict[str, Callable[[Generator], Subject]] = {
    "norm": lambda rng: Subject(rng.uniform(3, 40), Cleft(), nose_deviation_mm=rng.normal(0, 0.6)),
    "adult": lambda rng: Subject(rng.uniform(18, 60), Cleft(), nose_deviation_mm=rng.normal(0, 0.6)),
    "control": lambda rng: _infant(rng, "none"),
    "unilateral": lambda rng: _infant(rng, "unilateral"),
    "unilateral_repaired": lambda rng: _infant(rng, "unilateral", repaired=True),
    "bilateral": lambda rng: _infant(rng, "bilateral"),
    "unrepaired": lambda rng: _infant(rng, None),
    "repaired": lambda rng: _infant(rng, None, repaired=True),
}


@dataclass(frozen=True)
class Study:
    settings: EvaluationSettings
    #: Those that it has asked for.
    pipelines: list[Pipeline] = field(default_factory=list)

    def pipeline(self, **variants: str) -> Pipeline:
        self.pipelines.append(Pipeline.of(self.settings.analysis.choosing(**variants)))
        return self.pipelines[-1]

    def with_chosen(self, group: str, listed: Sequence[str]) -> list[str]:
        """The experiment's variants, and the user's choice in that group."""
        chosen = [self.settings.analysis.variants[group].name] * self.settings.call.has_changed(group)
        return list(dict.fromkeys([*listed, *chosen]))

    def _simulated(self, make_up: dict[str, int]) -> Iterator[Case]:
        settings, heads = self.settings, self.settings.simulated.ict_folder
        scale = (settings.scans or sum(make_up.values())) / sum(make_up.values())
        for group, count in make_up.items():
            # A child has one stream of random numbers, and so one head, before and after repair.
            family = group.removesuffix("_repaired")
            for number in range(max(1, round(count * scale))):
                rng = generator(settings.split, settings.seed, (list(_GROUPS).index(family) + 1) * 10**6 + number)
                case = simulated_case(
                    f"{group}_{number}", simulate_scan(rng, replace(_GROUPS[group](rng), ict_folder=heads))
                )
                yield replace(case, truth=replace(case.truth, subject=f"{family}_{number}"))

    def cases(self, **make_up: int) -> Iterator[Case]:
        """The labelled folder's; or so many of each group, in proportion if `scans` is set."""
        folder, colour = self.settings.folder, any(each.stages.reading.colour for each in self.pipelines)
        cases = LabelledFolder(folder, self.settings.analysis, colour) if folder else self._simulated(make_up)
        return iter(tqdm(cases, self.settings.study, unit="scan"))
