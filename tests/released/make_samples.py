"""Store a release's samples, each with the continuation that the release gives it.

Run it against that release's source, never a later one. From the repository's root:

    mkdir -p build/COMMIT && git archive COMMIT src | tar -x -C build/COMMIT
    PYTHONPATH=$PWD/build/COMMIT/src:$PWD/tests python -m released.make_samples COMMIT [KIND...]

It makes only the samples that are missing. Never edit a stored one, nor its set-up: when a test of
one fails, it is users' own files that would no longer carry on.
"""

import contextlib
import importlib
import json
import shutil
import sys
import tempfile

from released.sample import RELEASES, STORED, save


def make(sample, folder):
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        sample.begin()
        shutil.copytree(work, folder, ignore=shutil.ignore_patterns(".lock"))
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        shutil.copytree(folder, work, dirs_exist_ok=True)
        happened = json.dumps(sample.carry_on())
    save(
        folder / "expected.json",
        json.loads(happened, parse_float=lambda x: float(f"{float(x):.9g}")),
    )


if __name__ == "__main__":
    release, *kinds = sys.argv[1:]
    for kind in kinds or RELEASES[release].split():
        for name, sample in importlib.import_module(f"released.{kind}").SAMPLES.items():
            if not (STORED[kind] / name / "expected.json").exists():
                shutil.rmtree(STORED[kind] / name, ignore_errors=True)
                make(sample, STORED[kind] / name)
