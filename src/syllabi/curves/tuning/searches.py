"""What each arm tried and chose, in a study's trials or in a sweep that was made elsewhere."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from syllabi.core.scoring import Scoring
from syllabi.curves.stats.inference import mean
from syllabi.curves.stats.measures import Panel
from syllabi.curves.table import Axis, Curves, Run
from syllabi.runlog.records import StudyRecord, at_edge

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Search:
    """One arm's trials, at one budget or in one group. A trial that lost has the score NaN."""

    label: str
    grid: Mapping[str, Sequence[Any]]
    trials: Sequence[tuple[Values, float]]
    chosen: Values | None
    seconds: float  # that the trials took, or NaN
    scoring: Scoring
    budget: float | None = None
    group: str | None = None

    @property
    def edges(self) -> list[str]:
        """The names whose best value may lie beyond the grid."""
        return at_edge(self.grid, self.chosen) if self.chosen else []


def untuned(searches: Iterable[Search]) -> set[tuple[str | None, str]]:
    """The group and the arm of each search that chose an edge."""
    return {(search.group, search.label) for search in searches if search.edges}


def searches_of(study: StudyRecord) -> list[Search]:
    """The search of each arm that has begun its trials, at each budget."""
    scoring, choices = study.tune_on or study.scoring, study.choices
    trials, seconds = defaultdict(list), defaultdict[Any, float](float)
    for name, record in study.runs.items():
        if name.trial and record and (end := record.ending):
            score = record.final(scoring.metric) if end.outcome == "finished" else math.nan
            trials[name.label, name.budget].append((name.values, score))
            seconds[name.label, name.budget] += end.seconds
    return [
        Search(key[0], study.grids[key[0]], own, choices.get(key), seconds[key], scoring, key[1])
        for key, own in trials.items()
    ]


def best_of_sweep(
    curves: Curves, scoring: Scoring, axis: Axis, solved_for: int
) -> tuple[Curves, list[Search]]:
    """Only the runs of each arm's best setting, marked as having been chosen on themselves."""
    searches, most = [], 1
    for own in (own for own in curves.by_group().values() if own.settings):
        panel = Panel(own, scoring, own.settings[0], axis, solved_for)
        tried: dict[str, dict[tuple, list[Run]]] = defaultdict(lambda: defaultdict(list))
        for run in own.runs:
            tried[run.syllabus][*run.tuned.items()].append(run)
        pairs = {(r.syllabus, *pair) for r in own.runs for pair in r.tuned.items()}
        swept = {name for (_, name), n in Counter(pair[:2] for pair in pairs).items() if n > 1}
        searches += [_search(panel, [*x.values()], swept) for x in tried.values()]
        most = max(most, *map(len, tried.values()))
    chosen = {(search.group, search.label): search.chosen for search in searches}
    runs = [run for run in curves.runs if run.tuned == chosen.get((run.group, run.syllabus))]
    return replace(curves, runs=runs, chosen_among=most), searches


def _search(panel: Panel, settings: Sequence[Sequence[Run]], swept: set[str]) -> Search:
    runs, sign = [run for some in settings for run in some], panel.scoring.better == "lower" or -1
    worst = panel.range[sign > 0]
    grid = {x: sorted({r.tuned[x] for r in runs}) for x in swept if all(x in r.tuned for r in runs)}

    def last(run: Run, lost: float) -> float:
        scores = run.curve(panel.setting, "step")[1]
        return float(scores[-1]) if len(scores) and run.state != "diverged" else lost

    def standing(some: Sequence[Run]) -> tuple[float, ...]:
        some = [run for run in some if run.state not in ("failed", "unfinished")] or some
        time = mean([min(panel.line.crossing(run), panel.extent) for run in some])
        score = mean([last(run, worst) for run in some])
        return time, sign * score, len(at_edge(grid, some[0].tuned))

    return Search(
        runs[0].syllabus,
        dict(sorted(grid.items())),
        [(run.tuned, last(run, math.nan)) for run in runs],
        min(settings, key=standing)[0].tuned,
        sum(run.last("seconds") for run in runs),
        panel.scoring,
        group=panel.group,
    )
