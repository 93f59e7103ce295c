"""Measures mixtures of ten languages against tuned shuffling. Run it again to carry on."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch

from evidence.mixing import corpus
from evidence.mixing.protocol import measure, read_runs
from evidence.mixing.results import language_table, table
from evidence.selection.command import status_of, writing_to
from evidence.selection.protocol import BASELINE, Run
from syllabi.core.errors import check_number
from syllabi.core.options import match
from syllabi.core.syllabus import Syllabus
from syllabi.runlog.files import write_atomically
from syllabi.syllabuses import ADO, Auto, Balanced, Proportional, Uniform, UniMax

ARMS: dict[str, Syllabus | None] = {
    BASELINE: None,
    "equal": Uniform(),
    "temperature": Proportional(5),  # the best of 2, 3.33 and 5 on the validation text
    "unimax": UniMax(),
    "ado": ADO(),
    "default": Balanced(),
    "auto": Auto("loss", "lower"),
}


def run(mixtures: Sequence[str], seeds: int, out: Path) -> str:
    """Make the runs that `out` lacks, write its tables, and return the main one."""
    check_number("The benchmark", "--seeds", seeds, whole=True, at_least=2)
    names = [BASELINE, *(match("mixture", name, ARMS) for name in mixtures)]
    text = corpus.load()
    with writing_to(out):
        measure(text, {name: ARMS[name] for name in names}, seeds, out, _tell)
    runs = read_runs(out)
    found = table(runs, ARMS)
    write_atomically(out / "results.md", f"{found}\n{language_table(runs, ARMS)}".encode())
    return found


def main(arguments: Sequence[str] | None = None) -> int:
    """The status is 0 done, 2 bad input, 130 interrupted."""
    parser = argparse.ArgumentParser("python -m evidence.mixing", description=__doc__)
    parser.add_argument("mixtures", nargs="*", default=[*ARMS], help=", ".join(ARMS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("results/mixing"))
    return status_of(lambda: run(**vars(parser.parse_args(arguments))))


def _tell(run: Run, outcome: dict[str, float]) -> None:
    print(
        f"{run.selector}, {run.steps:,} steps at rate {run.rate:g}, seed {run.seed}: "
        f"{run.rows} bits per byte {outcome['mean']:.4f}",
        file=sys.stderr,
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # the gradients of bytes that never occur would slow every step
    warnings.filterwarnings("ignore", ".* repeat")  # equal shares do, which is being measured
    sys.exit(main())
