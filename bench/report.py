"""Times the verdict on a small CSV, and the report of a paper-sized study at each scale.

    python bench/report.py [small] [SCALE ...]

The logs are synthetic, and each report is made from cold in a process of its own. At scale 10 the
logs take about 1 GB of temporary disk.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import syllabi as sy
from syllabi.runlog.journal import Journal
from syllabi.runlog.log import LOG_NAME, append_events
from syllabi.runlog.records import run_folder
from syllabi.study.config.plan import Plan
from syllabi.study.config.study_file import load_study
from syllabi.study.storage.folder import write_manifest

TASKS = sy.Tasks.grid(length=range(1, 14), repeats=range(1, 14))
SCORING = sy.Scoring("bit_errors", "lower", solved=0.2)
LABELS = ("none", "uniform", "naive", "look-back", "look-back-and-forward", "prediction-gain")
SEEDS, EVALUATIONS, STEPS_BETWEEN = 10, 782, 200


def write_run(folder: Path, label: str, seed: int, evaluations: int) -> None:
    rng = np.random.default_rng([LABELS.index(label), seed])
    journal = Journal(sy.Curriculum(TASKS, sy.Fixed([1] * len(TASKS)), seed), label, SCORING)
    chance = np.array([4 * task["length"] * task["repeats"] for task in TASKS])
    pace = rng.lognormal(np.log(8 + LABELS.index(label)), 0.2) / evaluations
    journal.evaluated(chance[-1], chance.mean(), chance.tolist())
    start, first = journal.take()
    events = [start, first]
    for n in range(1, evaluations):
        scores = chance * np.exp(-pace * n) * rng.lognormal(0, 0.3, len(TASKS))
        step = n * STEPS_BETWEEN
        position = {"step": step, "compute": step * 2_000.0, "seconds": step / 20}
        draws = np.bincount(rng.integers(len(TASKS), size=STEPS_BETWEEN), minlength=len(TASKS))
        point = {"target": scores[-1], "multi": scores.mean(), "scores": scores.round(3).tolist()}
        events.append(first | position | point | {"n": n + 1, "draws": draws.tolist()})
    tests = {"length=16, repeats=13": rng.gamma(2, 50), "length=13, repeats=16": rng.gamma(9, 50)}
    bits = rng.integers(2, size=(183, 10))
    example = {"input": bits, "answer": bits[14:, :8], "output": rng.random((169, 8)).round(3)}
    ending = {
        "outcome": "finished",
        "generalisation": {"target": tests, "multi": tests},
        "example": {name: array.tolist() for name, array in example.items()},
    }
    events.append({"n": len(events), "event": "end"} | position | ending)
    append_events(run_folder(folder, label, seed) / LOG_NAME, events)


def write_study(folder: Path, evaluations: int) -> None:
    steps = (evaluations - 1) * STEPS_BETWEEN
    study = load_study("paper-repeat-copy", [f"training={{steps={steps}}}"])
    write_manifest(folder, Plan(study).manifest, starting=True)
    for label in LABELS:
        for seed in range(SEEDS):
            write_run(folder, label, seed, evaluations)


def time_report(source: Path) -> tuple[float, float]:
    """Seconds to report on `source`, and the page's size in MB."""
    script = (
        "import sys, syllabi.report as r; print(r.write_report(sys.argv[1], solved_below=0.2).path)"
    )
    began = time.perf_counter()
    page = subprocess.check_output([sys.executable, "-c", script, source], text=True).strip()
    return time.perf_counter() - began, Path(page).stat().st_size / 1e6


def time_verdict(folder: Path) -> tuple[float, float]:
    """Seconds until the command prints its verdict on two arms of five seeds, and until it ends."""
    rng = np.random.default_rng(0)
    lines = ["method,seed,step,loss"] + [
        f"{method},{seed},{step},{scale / step * rng.lognormal(0, 0.05)}"
        for method, scale in [("baseline", 700), ("ours", 500)]
        for seed in range(5)
        for step in range(10, 1001, 10)
    ]
    (folder / "log.csv").write_text("\n".join(lines))
    command = [sys.executable, "-m", "syllabi", "report", str(folder / "log.csv")]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        first, printed = process.stdout.readline(), time.perf_counter() - began
        drawn = list(folder.glob("*/figures/*.svg"))
        process.stdout.read()
    assert "beat the baseline" in first and not drawn and process.returncode == 0
    return printed, time.perf_counter() - began


def small(repeats: int = 5) -> None:
    with tempfile.TemporaryDirectory() as name:
        times = [time_verdict(Path(tempfile.mkdtemp(dir=name))) for _ in range(repeats)]
    verdict, whole = map(statistics.median, zip(*times, strict=True))
    print(f"A small CSV: the verdict after {verdict:.2f} s, and the page after {whole:.1f} s.")


def main(scales: list[int]) -> None:
    print("| Source | Rows | Seconds | Page, MB |\n|---|--:|--:|--:|")
    for scale in scales:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_study(folder, EVALUATIONS * scale)
            rows = len(LABELS) * SEEDS * EVALUATIONS * scale
            for kind, source in ("Folder", folder), ("CSV", folder / "curves.csv"):
                seconds, size = time_report(source)
                print(f"| {kind} | {rows:,} | {seconds:.1f} | {size:.1f} |", flush=True)


if __name__ == "__main__":
    asked = sys.argv[1:] or ["small", "1", "10"]
    if "small" in asked:
        small()
    if scales := [int(word) for word in asked if word != "small"]:
        main(scales)
