"""Times a report on 100 runs in each format, and on the same runs with a tenth of the points.

    python bench/logs.py [--points N ...] [FORMAT ...]

The logs are synthetic, and each report is made from cold in a process of its own. Memory is the
peak of the largest process. "Reading" is the CPU time of reading the logs alone. To time another
version of syllabi, put it on PYTHONPATH. The logs take up to 1 GB of temporary disk.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

ARMS, SEEDS = ("none", "uniform", "staged", "bandit"), 25

Curve = tuple[str, int, list[int], list[float]]


def curves(points: int) -> Iterator[Curve]:
    steps = np.arange(1, points + 1) * 10
    for number, arm in enumerate(ARMS):
        for seed in range(SEEDS):
            rng = np.random.default_rng([number, seed])
            pace = rng.lognormal(np.log(4 + number), 0.2) / steps[-1]
            losses = 0.05 + np.exp(-pace * steps) * rng.lognormal(0, 0.05, points)
            yield arm, seed, steps.tolist(), losses.round(6).tolist()


def save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def one_csv(folder: Path, points: int) -> None:
    save(folder / "log.csv", "syllabus,seed,step,val_loss\n")
    for arm, seed, *curve in curves(points):
        rows = (f"{arm},{seed},{s},{v}\n" for s, v in zip(*curve, strict=True))
        save(folder / "log.csv", "".join(rows))


def csv_per_run(folder: Path, points: int) -> None:
    for arm, seed, *curve in curves(points):
        rows = (f"{s},{v}\n" for s, v in zip(*curve, strict=True))
        save(folder / f"{arm}_seed{seed}.csv", "step,val_loss\n" + "".join(rows))


def lightning(folder: Path, points: int) -> None:
    for arm, seed, *curve in curves(points):
        rows = (f"{s // 1000},{s},{v},{v}\n" for s, v in zip(*curve, strict=True))
        path = folder / arm / f"version_{seed}/metrics.csv"
        save(path, "epoch,step,train_loss,val_loss\n" + "".join(rows))


def wandb_chart(folder: Path, points: int) -> None:
    runs = [(f"{arm}_seed{seed}", np.array(losses)) for arm, seed, _, losses in curves(points)]
    ends = ("", "__MIN", "__MAX")
    header = ["Step", *(f"{name} - val_loss{end}" for name, _ in runs for end in ends)]
    with (folder / "export.csv").open("w") as file:
        file.write(",".join(f'"{heading}"' for heading in header) + "\n")
        for step, row in enumerate(np.transpose([losses for _, losses in runs])):
            file.write(f'"{step}"' + "".join(f',"{v}"' * 3 for v in row.tolist()) + "\n")


def trainer_state(folder: Path, points: int) -> None:
    for arm, seed, *curve in curves(points):
        history = [{"step": s, "val_loss": v} for s, v in zip(*curve, strict=True)]
        save(folder / f"{arm}_seed{seed}/trainer_state.json", json.dumps({"log_history": history}))


def json_lines(folder: Path, points: int) -> None:
    for arm, seed, *curve in curves(points):
        rows = (f'{{"step": {s}, "val_loss": {v}}}\n' for s, v in zip(*curve, strict=True))
        save(folder / f"{arm}_seed{seed}.jsonl", "".join(rows))


def mlflow(folder: Path, points: int) -> None:
    for number, (arm, seed, *curve) in enumerate(curves(points)):
        rows = (f"{1_700_000_000_000 + s} {v} {s}\n" for s, v in zip(*curve, strict=True))
        save(folder / f"1/{number:032x}/metrics/val_loss", "".join(rows))
        save(folder / f"1/{number:032x}/tags/mlflow.runName", f"{arm}_seed{seed}")


def tfevents(folder: Path, points: int) -> None:
    """Writing is slow, so the seeds of an arm are links to one file."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    for arm, seed, *curve in curves(points):
        path, first = (folder / f"{arm}_seed{n}/events.out.tfevents.0.host" for n in (seed, 0))
        path.parent.mkdir()
        if seed:
            os.link(first, path)
            continue
        with path.open("wb") as file:
            writer = RecordWriter(file)
            for step, loss in zip(*curve, strict=True):
                summary = {"value": [{"tag": "val_loss", "simple_value": loss}]}
                writer.write(Event(wall_time=step, step=step, summary=summary).SerializeToString())


WRITERS = (
    one_csv,
    csv_per_run,
    lightning,
    wandb_chart,
    trainer_state,
    json_lines,
    mlflow,
    tfevents,
)
FORMATS = {write.__name__.replace("_", "-"): write for write in WRITERS}


READ = """
import sys, time
from syllabi.curves.readers.reading import make_request, read_logs
began = time.process_time()
read_logs(sys.argv[1:], make_request("val_loss"))
print(time.process_time() - began)
"""


def time_reading(logs: Path) -> float:
    """Seconds of CPU."""
    return float(subprocess.check_output([sys.executable, "-c", READ, logs]))


def time_report(logs: Path, out: Path) -> tuple[float, float, float]:
    """Seconds by the clock, seconds of CPU, and peak memory in MB."""
    options = ["--metric", "val_loss", "--solved-below", "0.2", "--out", out]
    began = time.perf_counter()
    command = [sys.executable, "-m", "syllabi", "report", logs, *options]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"The report on {logs} failed.")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help=", ".join(FORMATS))
    parser.add_argument("--points", type=int, action="append")
    arguments = parser.parse_args()
    print("| Format | Points a run | Reading | Seconds | CPU seconds | Memory, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in arguments.formats:
        for points in arguments.points or [10_000, 100_000]:
            with tempfile.TemporaryDirectory() as logs, tempfile.TemporaryDirectory() as out:
                FORMATS[name](Path(logs), points)
                seconds, cpu, megabytes = time_report(Path(logs), Path(out))
                reading = time_reading(Path(logs))
            figures = f"{reading:.1f} | {seconds:.1f} | {cpu:.1f} | {megabytes:.0f}"
            print(f"| {name} | {points:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
