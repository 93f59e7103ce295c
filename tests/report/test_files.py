"""What `write_report` and the command write and print."""

import csv
import dataclasses
import io
import sys
from xml.etree import ElementTree

import cyclopts
import pytest
from rich.console import Console

from report.synthetic import solving_at, write_csv, write_manifest, write_run
from syllabi import InputError
from syllabi.cli.report import print_report, report
from syllabi.report import analyse, write_report
from syllabi.report.analysis import gather
from syllabi.report.render import gallery

FORMULA, MARKUP = "=SUM(1,2)", "[red]<b>x</b>\x1b[2J"


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_manifest(folder, ["none", FORMULA, MARKUP], [10, 2], steps=3)
    for seed in 2, 10:
        write_run(folder, "none", seed, [5, 4, 10 / 3, 0.1 + 0.2])
        write_run(folder, MARKUP, seed, solving_at(2, until=3))
    write_run(folder, FORMULA, 2, solving_at(1, until=3))
    write_run(folder, FORMULA, 10, [5, 6], outcome="diverged")
    return write_report(folder)


def test_curves_are_in_the_studys_order_at_full_precision(written):
    rows = read(written.path.with_name("curves.csv"))
    assert ",".join(rows[0]) == "syllabus,seed,step,target,multi,compute,seconds"
    runs = list(dict.fromkeys((r["syllabus"], r["seed"]) for r in rows))
    assert runs == [(k, seed) for k in ("none", f"'{FORMULA}", MARKUP) for seed in ("2", "10")]
    assert [(r["step"], float(r["target"])) for r in rows[2:4]] == [("2", 10 / 3), ("3", 0.1 + 0.2)]


def test_curves_alone_give_the_same_summary(written):
    assert analyse(written.path.with_name("curves.csv"), solved_below=1).summary == written.summary


def test_the_summary_file_has_pythons_numbers(written):
    rows = read(written.path.with_name("summary.csv"))
    fixed = "setting,axis,syllabus,runs,solved,median,restricted_mean,ci_low,ci_high"
    assert ",".join(rows[0]).startswith(fixed)
    assert len(rows) == 2 * 3 * 3
    for cells, summary in zip(rows, written.summary, strict=True):
        for name, value in dataclasses.asdict(summary).items():
            if isinstance(value, str):
                assert cells[name] == (f"'{value}" if value == FORMULA else value)
            else:
                assert (float(cells[name]) if cells[name] else None) == value


def test_each_figure_comes_in_three_formats_with_labels_as_text(written):
    figures = written.path.with_name("figures")
    names = {path.stem for path in figures.glob("*.svg")}
    assert {"curves-step", "curves-compute", "curves-seconds", "runs", "tasks-none"} < names
    for name in names:
        assert (figures / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (figures / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    texts = set(ElementTree.parse(figures / "curves-step.svg").getroot().itertext())
    assert {"none", FORMULA, MARKUP.replace("\x1b", " ")} < texts


def test_a_notebook_gets_the_verdict_and_no_script(written):
    shown = written._repr_html_()
    assert "Too few seeds" in shown
    assert "&lt;b&gt;x" in shown
    assert "<img" in shown
    assert "<script" not in shown


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_the_terminal_gets_plain_labels_within_80_columns(written, encoding):
    table, names = written.tables[0], ["é" * 90, "-".join(["hyphen"] * 12)]
    long = dataclasses.replace(table, rows=[*table.rows, *([x, *table.rows[0][1:]] for x in names)])
    output = io.TextIOWrapper(io.BytesIO(), encoding)
    print_report(
        dataclasses.replace(written, tables=[table, long]),
        Console(file=output, width=80),
    )
    output.seek(0)
    *lines, last = output.read().splitlines()
    assert max(map(len, lines)) <= 80
    assert any(line.startswith("[red]<b>x</b> [2J") and "undecided" in line for line in lines)
    assert "".join(lines).count("hyphen") == 12  # none is broken
    assert last == f"Report: {written.path}"


@pytest.mark.parametrize(("width", "has_median"), [(80, False), (120, True)])
def test_the_median_gives_way_before_a_name_is_broken(written, width, has_median):
    header = ["Method", "Solved", "Median", "Mean", "Speed-up", "Interval", "Result"]
    cells = ["0/3", "not reached", "412k ± 16.1k", "score -18.7", "-65.8 to +28.6", "undecided"]
    table = dataclasses.replace(
        written.tables[0], header=header, rows=[["prediction-gain", *cells]]
    )
    output = io.StringIO()
    print_report(dataclasses.replace(written, tables=[table]), Console(file=output, width=width))
    (line,) = (line for line in output.getvalue().splitlines() if "prediction-gain" in line)
    assert "-65.8 to +28.6" in line and ("not reached" in line) == has_median


@pytest.mark.slow
def test_only_changed_figures_are_rendered_again_and_stale_ones_go(tmp_path):
    source = tmp_path / "log.csv"
    source.write_text("syllabus,seed,step,target,seconds\na,0,0,5,0\na,0,1,4,1\n")
    figures = write_report(source).path.with_name("figures")
    assert figures == tmp_path / "log-report" / "figures"
    (figures / "mine.png").write_text("mine")
    (figures / "curves-step.pdf").write_text("kept")
    write_csv(source, {"a": [[5, 4]]})
    write_report(source)
    assert (figures / "curves-step.pdf").read_text() == "kept"
    assert {path.stem for path in figures.glob("*.png")} == {"curves-step", "runs", "mine"}
    write_report(write_csv(source, {"a": [[5, 3]]}))
    assert (figures / "curves-step.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(("untrained", "left_out"), [(90, True), (5, False)])
def test_an_untrained_score_far_off_the_scale_is_left_out(tmp_path, untrained, left_out):
    source = write_csv(tmp_path / "log.csv", {"a": [[untrained, 4, 3, 2]]})
    figure = gallery.draw(gather(source, None, None, None, None, None))["curves-step"]
    drawn = [point["median"] for point in figure.spec["hconcat"][0]["data"]["values"]]
    assert drawn == [untrained] * (not left_out) + [4, 3, 2]
    assert ("left out" in figure.caption) == left_out


def test_the_input_is_never_overwritten(tmp_path):
    source = write_csv(tmp_path / "summary.csv", {"a": [[5, 4]]})
    with pytest.raises(InputError, match="would overwrite"):
        write_report(source, tmp_path)
    with pytest.raises(InputError, match="Cannot write to the folder"):
        write_report(source, source)


def test_what_was_drawn_is_shown_without_any_validation(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    write_run(tmp_path, "mine", 0, [None] * 5, scoring=None, outcome=None)
    written = write_report(tmp_path)
    assert written.verdict[0] == "No verdict, as no run has a validation score."
    assert [path.name for path in tmp_path.glob("figures/*.svg")] == ["tasks-mine.svg"]


def test_the_command(tmp_path, capsys):
    source = tmp_path / "log.csv"
    source.write_text("method,seed,step,accuracy\na,0,0,0.1\na,0,5,0.95\n")
    app = cyclopts.App(default_command=report, result_action="return_value")
    arguments = [str(source), "--solved-above", "0.9", "--out", str(tmp_path / "out")]
    app([*arguments, "--column", "syllabus=method", "--column", "target=accuracy"])
    assert "accuracy above 0.9 in 1 of 1 run" in " ".join(capsys.readouterr().out.split())
    assert read(tmp_path / "out" / "summary.csv")[0]["median"] == "5"
    with pytest.raises(InputError, match="OURS=YOURS"):
        app([*arguments, "--column", "accuracy"])
