"""CSV files as people and spreadsheets save them."""

import pytest

from report.synthetic import row
from syllabi import InputError
from syllabi.report import analyse

PLAIN = """\
syllabus,seed,step,target
none,1,500,2.5
none,1,1000,1.25
none,1,1500,0.75
café,1,500,1.5
café,1,1000,0.5
café,1,1500,0.25
"""
HEADER, *ROWS = PLAIN.splitlines()
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")

SPELLINGS = {
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": PLAIN.encode("utf-16-be"),
    "utf-16 without a mark, under a title": ("課程\n" + PLAIN).encode("utf-16-le"),
    "utf-32": ("\ufeff" + PLAIN).encode("utf-32-be"),
    "control characters": "\x1b[0m\x07\n" + PLAIN + "\x1a",
    "windows": PLAIN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": PLAIN.replace("\n", "\r"),
    "decomposed accent": PLAIN.replace("é", "e\u0301", 1),
    "semicolons": PLAIN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands by point": EUROPEAN.replace(";1000", ";1.000").replace(";1500", ";1.500"),
    "thousands by space": EUROPEAN.replace(";1000", ";1\u202f000"),
    "thousands by comma": PLAIN.replace(",1000", ',"1,000"'),
    "separator line": "sep=;\n" + EUROPEAN,
    "header case": PLAIN.replace(HEADER, " Syllabus , SEED,Step,Target "),
    "title": 'Results for seed, step and 12" wafers\n,,,\n' + PLAIN,
    "blank rows": PLAIN.replace("\n", "\n\n,,,\n"),
    "comment": PLAIN + "# exported on Monday\n",
    "unsorted": "\n".join([HEADER, *(ROWS[i] for i in (2, 5, 0, 4, 1, 3))]),
    "joined files": "\n".join([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]),
    "repeated row": PLAIN + ROWS[0],
    "empty cells": PLAIN + "none,1,700,\nnone,1,800,NA\nnone,1,500,\nnone,1,900\n",
    "other columns": "\n".join(f"{n},{line},x" for n, line in enumerate([HEADER, *ROWS])),
    "numbers as floats": PLAIN.replace("none,1,1000,", "none,1.0,1e3,"),
}


def read(tmp_path, content, **options):
    path = tmp_path / "curves.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return analyse(path, **{"solved_below": 1} | options)


def test_the_plain_file(tmp_path):
    cafe = row(read(tmp_path, PLAIN), "café")
    assert (cafe.median, cafe.final, cafe.speedup) == (1000, 0.25, 1.5)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_result(tmp_path, spelling):
    assert read(tmp_path, SPELLINGS[spelling]) == read(tmp_path, PLAIN)


def test_own_column_names(tmp_path):
    content = PLAIN.replace(HEADER, "Method,Run,Global Step,val_loss")
    columns = {"syllabus": "method", "seed": "Run", "step": "global_step", "multi": "val_loss"}
    analysis = read(tmp_path, content, columns=columns)
    assert row(analysis, "café", "multi").median == 1000
    assert "val_loss below 1" in analysis.verdict[1]


@pytest.mark.parametrize("label", ["None", "NA", "null", "nan", "007", "#1", "=1+1"])
def test_labels_stay_names(tmp_path, label):
    assert row(read(tmp_path, PLAIN.replace("café", label)), label).median == 1000


def test_settings_may_be_logged_on_rows_of_their_own_at_uneven_steps(tmp_path):
    content = "syllabus,seed,step,target,multi\na,x,0,5,\na,x,0,,5\na,x,7,,0.5\na,x,30,0.5,\n"
    analysis = read(tmp_path, content)
    assert (row(analysis, "a").median, row(analysis, "a", "multi").median) == (30, 7)


def test_doubtful_labels_are_pointed_out(tmp_path):
    verdict = read(tmp_path, PLAIN.replace("café", "None")).verdict
    assert '"none" and "None" are taken to be two arms.' in verdict


@pytest.mark.parametrize("stray", ["baseline,1,1000,1.1", "Total,6,6000,6.75"])
def test_a_stray_row_is_named_and_is_no_arm(tmp_path, stray):
    analysis = read(tmp_path, f"{PLAIN}{stray}\n")
    assert analysis.summary == read(tmp_path, PLAIN).summary
    assert "on line 8 is left out" in str(analysis)


def test_percentages_are_fractions(tmp_path):
    analysis = read(tmp_path, f"{HEADER}\na,1,0,50%\na,1,9,5 %\n", solved_below=0.1)
    assert row(analysis, "a").final == 0.05
    assert "90% is 0.9" in str(analysis)


def test_an_axis_with_gaps_is_not_used(tmp_path):
    analysis = read(tmp_path, f"{HEADER},compute\na,1,0,5,0\na,1,9,0.5,\n")
    assert analysis.axis == "step"
    assert "The compute column is not used" in str(analysis)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + "none,1,500,2.6", r"line 8: target '2.6' is a second value .* step 500.* line 2"),
        ("title\n\n" + PLAIN + "none,1,600,oops", "line 10: target 'oops' is not a number"),
        (PLAIN + '"two\nlines",1,0,1\nnone,1,x,1', "line 10: step 'x'"),
        (PLAIN + "None.,1,700,2", "line 8: syllabus 'None.' looks like a misspelling of .none"),
        (PLAIN + "none,1,,2", "line 8: step is missing"),
        (PLAIN + "none,1,-5,2", "line 8: step '-5' must be"),
        (PLAIN + ",1,5,2", "line 8: syllabus is empty"),
        (PLAIN.replace("none", "").replace("café", ""), "line 2: syllabus is empty"),
        (PLAIN + "none,,5,2", "line 8: seed is empty"),
        (PLAIN + "none,1,600,2,5", "line 8: 5 cells under 4 headings"),
        (PLAIN + '"none,1,600,2\nnone,1,700,2', "line 8: a quote is never closed"),
        (EUROPEAN + "none;1;600;2.5", "line 8: .* with a decimal comma"),
        (HEADER.replace(",", ";") + "\na;1;5;1.250", "line 2: .* could be 1250 or 1.250"),
        (
            f"{HEADER},compute\na,1,1,5,9\na,1,2,5,3",
            "compute falls.*give a running total",
        ),
        (PLAIN.replace("target", "loss,acc"), "several metrics: 'loss', 'acc'.*--metric 'loss'"),
        (PLAIN.replace("step", "when"), "differ in when.*--column step=when"),
        (PLAIN.replace("target", "target,Target"), "two columns are called"),
        (HEADER + "".join(f"\n{n},1,0,1" for n in range(201)), "line 202: .* limit of 200"),
        (HEADER, "no scores"),
        ("", "is empty"),
        (b"PK\x03\x04....", "Save its table as CSV"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\0IEND\xaeB`\x82", "is not text"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_what_cannot_be_read_is_refused_with_its_line_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
