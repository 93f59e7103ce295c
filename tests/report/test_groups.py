"""A verdict for each group and one over all, and the other files of a report."""

import csv
import re
import shutil
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import syllabi as sy
from report.synthetic import ERRORS, solving_at, write_csv
from syllabi.curves.stats.overall import interquartile_mean
from syllabi.report import SummaryRow, analyse, write_report
from syllabi.report.analysis import gather
from syllabi.report.render import gallery
from syllabi.report.text.markup import as_latex, as_markdown
from syllabi.runlog.journal import Journal
from syllabi.runlog.log import LOG_NAME, append_events
from syllabi.runlog.records import run_folder


def environments(path, times, seeds=6):
    """`times` maps each environment to the steps that "none" and "a" need to pass 0.1."""
    lines = ["env,syllabus,seed,step,target"] + [
        f"{env},{label},{seed},{step},{0.1 ** (step / (at * (0.99 - seed / 100)))}"
        for env, pair in times.items()
        for label, at in zip(("none", "a"), pair, strict=False)
        for seed in range(seeds)
        for step in range(0, 2 * max(pair) + 1, min(pair) // 2)
    ]
    path.write_text("\n".join(lines))
    return path


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_interquartile_mean():
    assert interquartile_mean(np.array([100, 1, 2, 3, 4, 5, 6, 7, 8, 20])) == 5.5
    assert interquartile_mean(np.array([1, 2, 9])) == 4


def test_opposite_results_are_told_apart_and_written(tmp_path):
    path = environments(tmp_path / "c.csv", {"maze": (600, 300), "keys": (30, 60)})
    report = write_report(path, by="env", solved_below=0.1)
    assert report.verdict[0] == (
        'At equal steps, "a" beat the baseline "none" in "maze" but lost to it in "keys", with no '
        "winner over both groups."
    )
    assert not report.provisional  # though one environment's runs are a tenth as long
    rows = read(report.path.with_name("summary.csv"))
    assert list(rows[0]) == [*(field.name for field in fields(SummaryRow)), "group"]
    found = {r["group"]: (r["speedup"], r["result"]) for r in rows if r["syllabus"] == "a"}
    assert (len(rows), found) == (4, {"maze": ("2", "better"), "keys": ("0.5", "worse")})
    (overall,) = read(report.path.with_name("summary-overall.csv"))
    assert (overall["speedup"], overall["result"]) == ("1", "undecided")
    first = read(report.path.with_name("summary-runs.csv"))[0]
    assert "c.csv" in first["origin"]
    assert first["origin"] in report.path.read_text("utf-8").replace("&#34;", '"').replace(
        "&#39;", "'"
    )


@pytest.mark.parametrize("options", [{"solved_below": 0.1}, {"better": "lower"}])
def test_groups_with_too_few_seeds_can_decide_together(tmp_path, options):
    times = {f"env{n}": (40 * 4**n, 20 * 4**n) for n in range(4)}
    analysis = analyse(environments(tmp_path / "c.csv", times, seeds=2), by="env", **options)
    assert {row.result for row in analysis.summary} == {None, "undecided"}
    (overall,) = analysis.overall
    assert (overall.groups, overall.runs, overall.result) == (4, 8, "better")
    assert overall.speedup == (pytest.approx(2) if "solved_below" in options else None)
    assert analysis.verdict[0].endswith('"a" beat the baseline "none" over all 4 groups.')


def test_one_group_with_a_huge_gain_does_not_win_over_all(tmp_path):
    times = {"big": (1000, 100)} | {f"env{n}": (20, 20) for n in range(5)}
    (overall,) = analyse(
        environments(tmp_path / "c.csv", times), by="env", solved_below=0.1
    ).overall
    assert (overall.speedup_low < 1 < overall.speedup, overall.result) == (True, "undecided")


def test_a_group_that_lacks_a_syllabus_is_drawn_and_not_compared(tmp_path):
    path = environments(tmp_path / "c.csv", {"x": (60, 30), "y": (60,), "z": (60, 30)})
    evidence = gather(path, solved_below=0.1, by="env")
    assert evidence.analysis.overall[0].groups == 2
    rows = gallery.draw(evidence)["curves-step"].spec["vconcat"]
    charts = [chart for row in rows for chart in row["hconcat"]]
    assert [len({p["id"] for p in chart["data"]["values"]}) for chart in charts] == [2, 1, 2]


def test_metrics_that_stand_as_tasks_are_drawn(tmp_path):
    (tmp_path / "c.csv").write_text("syllabus,seed,step,web,code\na,0,0,4,8\na,0,1,3,5")
    figure = gallery.draw(gather(tmp_path / "c.csv", metric=["web", "code"], better="lower"))[
        "tasks"
    ]
    drawn = {c["title"]: [p["median"] for p in c["data"]["values"]] for c in figure.spec["hconcat"]}
    assert drawn == {"web": [4, 3], "code": [8, 5]}


def test_labels_stay_text_in_markdown_and_latex(tmp_path):
    label = r"[x](y) <b>*a*_b_|`c` \input{z} 5% $m$ & #1 ~^"
    curves = {"none": [solving_at(8)] * 4, label: [solving_at(2)] * 4}
    analysis = analyse(write_csv(tmp_path / "c.csv", curves), solved_below=1)
    parts = analysis.verdict, analysis.tables
    tokens = MarkdownIt("commonmark").enable("table").parse(as_markdown(*parts))
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert label in [child.content for child in inline]
    latex = as_latex(*parts)
    assert (
        r"{[}x{]}(y) \textless{}b\textgreater{}{*}a{*}\_b\_\textbar{}\textasciigrave{}c"
        r"\textasciigrave{} \textbackslash{}input\{z\} 5\% \$m\$ \& \#1 \textasciitilde{}"
    ) in latex
    rows = [line for line in latex.splitlines() if line.endswith(r"\\")]
    assert {len(re.findall(r"(?<!\\)&", line)) for line in rows} == {6}


@pytest.fixture
def data_sets(tmp_path):
    """Final scores on nine data sets: one method always gains, and one loses on the first."""
    rng = np.random.default_rng(0)
    lines = ["dataset,method,seed,accuracy"] + [
        f"set_{n},{method},{seed},{50 + 5 * n + gain + rng.normal(0, 0.1):.3f}"
        for n in range(9)
        for method, gain in [("baseline", 0), ("ours & 50%", 3), ("[other]", -3 * (n == 0))]
        for seed in range(5)
    ]
    (tmp_path / "c.csv").write_text("\n".join(lines))
    return analyse(tmp_path / "c.csv", by="dataset")


def test_one_table_has_methods_by_data_sets_with_the_wins_marked(data_sets):
    assert data_sets.verdict[0] == '"ours & 50%" beat the baseline over all 9 groups.'
    assert data_sets.overall[0].difference == pytest.approx(3, abs=0.1)  # points of accuracy
    grid, _ = data_sets.tables
    assert grid.header == ["Method", *(f"set_{n}" for n in range(9))]
    signs = ["".join(re.findall(r"\((.)\)", " ".join(row))) for row in grid.rows]
    assert signs == ["", "+" * 9, "-"]
    assert re.search(r"\| \*\*5[23]\.\d+ ± 0\.\d+ \(\+\)\*\* \|", as_markdown(["."], [grid]))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX with booktabs")
def test_the_latex_compiles_and_fits_the_page(data_sets, tmp_path):
    curves = {"none": [solving_at(None)] * 3, r"[a]_\~^<": [solving_at(n) for n in (1, 2, 9)]}
    times = analyse(write_csv(tmp_path / "times.csv", curves), solved_below=1)
    body = as_latex(times.verdict, [*data_sets.tables, *times.tables])
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{body}\\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    log = subprocess.check_output(command, cwd=tmp_path, stdin=subprocess.DEVNULL, text=True)
    assert "Output written" in log
    assert "Overfull" not in log


def test_a_label_that_no_font_can_draw_is_named(tmp_path):
    label = "é\U00018b00"  # Khitan, for which a machine is unlikely to have a font
    (warning,) = write_report(write_csv(tmp_path / "c.csv", {label: [[5, 4]]})).warnings
    assert warning.startswith("No font on this machine has \U00018b00, so")


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_the_verdict_outlives_the_chart_renderer(tmp_path):
    path = write_csv(tmp_path / "c.csv", {"none": [solving_at(8)] * 4, "a": [solving_at(2)] * 4})
    script = (
        "import resource as r, sys; r.setrlimit(r.RLIMIT_AS, (4 * 10**9,) * 2); import syllabi;"
        "print(syllabi.write_report(sys.argv[1], solved_below=1))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    page = (tmp_path / "c-report" / "report.html").read_text("utf-8")
    for words in "beat the baseline", "4.00x", "The chart renderer stopped":
        assert words in printed
        assert words in page
    assert 'href="figures/' not in page


def test_thousands_of_tasks_drawn_a_few_times_are_told_to_be_fewer(tmp_path):
    curriculum = sy.Curriculum(sy.Tasks.ordered(range(10_000)), sy.PredictionGain(), seed=0)
    journal = Journal(curriculum, "bandit", ERRORS)
    for _ in range(5):
        journal.trained(range(0, 10_000, 2), 1)
        journal.evaluated(5, None, None)
    append_events(run_folder(tmp_path, "bandit", 0) / LOG_NAME, journal.take())
    (warning,) = analyse(tmp_path).warnings
    assert "Bucket them" in warning
    assert "eta" not in warning


def planned(lengths):
    """A table of runs that end at the epochs in `lengths`, by arm, and learn over all of them."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"method": arm, "seed": seed, "epoch": epoch, "epochs": end}
        | {"accuracy": 0.8 * epoch / end + 0.05 * (arm == "ours") + rng.normal(0, 0.003)}
        for arm, ends in lengths.items()
        for seed, end in enumerate(ends)
        for epoch in range(10, end + 1, 10)
    )


def test_lengths_that_every_arm_has_equally_are_kept_apart():
    table = planned(dict.fromkeys(["baseline", "ours"], [150] * 3 + [300] * 3))
    analysis = analyse(table.drop(columns="epochs"))
    assert not analysis.provisional
    found = {(x.group, x.score_horizon, x.runs, x.result) for x in analysis.summary if x.result}
    assert found == {("150 steps", 150, 3, "better"), ("300 steps", 300, 3, "better")}


def test_lengths_that_may_depend_on_the_arm_make_no_groups():
    table = planned({"baseline": [150] * 3 + [300] * 4, "ours": [150] * 4 + [300] * 3})
    analysis = analyse(table.drop(columns="epochs"))
    assert analysis.provisional and not analysis.overall


def test_a_shorter_arm_is_whole_once_a_column_says_so():
    table = planned({"baseline": [300] * 3, "ours": [150] * 3})
    unsaid = analyse(table.drop(columns="epochs"))
    assert unsaid.provisional and "a column named epochs" in str(unsaid)
    assert not analyse(table).provisional
