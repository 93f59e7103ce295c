import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import syllabi as sy
from studies import curves

EXAMPLE = Path(__file__).parents[1] / "examples/pronunciation.py"


def test_its_student_is_sound():
    sy.check_student(f"{EXAMPLE}:Pronouncer")


@pytest.mark.parametrize(
    ("said", "right", "distance"), [("kitten", "sitting", 3), ("", "ab", 2), ("ab", "ab", 0)]
)
def test_edit_distance(said, right, distance):
    assert runpy.run_path(str(EXAMPLE))["edit_distance"](said, right) == distance


@pytest.mark.slow
def test_it_runs_to_a_report_and_learns(tmp_path):
    command = [sys.executable, EXAMPLE, "--seeds", "1", "--compute", "15000"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    uniform = [
        row for row in curves(tmp_path / "results/Pronouncer") if row["syllabus"] == "uniform"
    ]
    assert float(uniform[-1]["multi"]) < float(uniform[0]["multi"])
    assert (tmp_path / "results/Pronouncer/report.html").exists()
