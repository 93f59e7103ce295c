"""Small logs, and a short way to read them."""

import json

from syllabi.curves.readers.reading import make_request, read_logs


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def read(*sources, **options):
    return read_logs(sources, make_request(**options)).curves


def points(run, setting="target"):
    steps, scores = run.curve(setting, "step")
    return dict(zip(steps.tolist(), scores.tolist(), strict=True))


def only(*sources, **options):
    (run,) = read(*sources, **options).runs
    return points(run)


def by_arm(*sources, **options):
    return {run.syllabus: points(run) for run in read(*sources, **options).runs}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)
