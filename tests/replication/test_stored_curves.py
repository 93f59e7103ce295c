"""The page, the presets and the stored curves agree with each other."""

import re

import pytest

import syllabi as sy
from evidence import build, rerun, results, tables
from evidence.studies import CURVES, STUDIES, SUITE
from studies import SMALL, syllabi, write_study


@pytest.mark.parametrize("page", build.TABLES)
def test_the_pages_tables_come_from_the_curves(page):
    text = (build.DOCS / page).read_text("utf-8")
    assert [name for name in build.TABLES[page] if f"<!-- table: {name} -->\n|" not in text] == []
    assert build.with_fresh_tables(page) == text, "run `make evidence`"


def test_the_pages_figures_come_from_the_curves():
    def lines(svg):  # the rest of the file depends on the machine's fonts
        return re.findall(r'mark-line role-mark[^>]*><path[^>]* d="([^"]+)"', svg)

    for name, figure in build.figures():
        stored = (build.DOCS / "figures" / f"{name}.svg").read_text("utf-8")
        assert lines(build.render(figure)) == lines(stored) != [], "run `make evidence`"


def test_the_lead_at_full_size_comes_from_the_logs():
    summary = results.at_full_size().analysis.summary
    (row,) = (x for x in summary if x.axis == "compute" and x.result == "better")
    page = " ".join((build.DOCS / "evidence/replication.md").read_text("utf-8").split())
    interval = f"({row.speedup_low:.2f} to {row.speedup_high:.2f})"
    assert row.syllabus == "look-back-and-forward"
    assert f"{row.speedup:.2f} times as fast in compute {interval}" in page


@pytest.mark.parametrize("name", STUDIES)
def test_every_planned_run_is_stored_to_its_end(name):
    study, runs = results.definition(name), results.weighed(name).curves.runs
    planned = {(label, seed) for label in study.entries for seed in study.seeds}
    assert {(run.syllabus, run.seed) for run in runs} == planned
    for run in runs:
        spent = study.training.spent(run.last("step"), run.last("compute") + 0.5)
        measured = [run.columns[s] for s in ("target", "multi") if run.measures(s)]
        assert spent >= 1 or all(scores.min() < study.scoring.solved for scores in measured)


@pytest.mark.parametrize("problem", SUITE)
def test_each_preset_has_the_best_values_found_on_other_seeds(problem):
    preset, tuning = (results.definition(f"{kind}-{problem}") for kind in ("small", "tuning"))
    gates, etas = tables.gate_means(problem), tables.eta_means(problem)
    assert gates[preset.scoring.gate] == min(gates.values())
    assert etas[preset.entries["prediction-gain"].options["eta"]] == min(etas.values())
    assert not set(preset.seeds) & set(tuning.seeds)


def test_the_curves_and_figures_stay_under_5_mb():
    files = [*CURVES.iterdir(), *(build.DOCS / "figures").iterdir()]
    assert sum(path.stat().st_size for path in files) < 5e6


@pytest.mark.slow
def test_exported_curves_give_the_same_times_as_their_folder(tmp_path):
    folder, study = tmp_path / "study", write_study(tmp_path, f"{SMALL}compute = 60_000\n")
    assert syllabi("run", study, "--out", folder, "--no-report").returncode == 0
    rerun.export(folder, "small-toy", tmp_path)

    def medians(source):
        return [
            row.median
            for row in sy.analyse(source, solved_below=4).summary
            if row.axis != "seconds"
        ]

    assert any(medians(folder))
    assert medians(tmp_path / "small-toy.csv") == pytest.approx(medians(folder), abs=0.5)
    assert len((tmp_path / "small-toy-generalisation.csv").read_text().splitlines()) == 1 + 2 * 2
