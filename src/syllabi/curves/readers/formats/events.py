"""TensorBoard's event files, through its own library."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.log import Log, Request, Series, logged

_SPLITS = ("train", "validation", "val", "eval", "test")

Points = dict[
    str, list[np.ndarray]
]  # by tag, a row of step, value and time for each launch's points


@reads(Path, lambda path: ".tfevents." in path.name and not path.name.endswith(".profile-empty"))
def read(paths: Sequence[Path], _: Request) -> Iterator[Log]:
    """A folder is a run, together with its `train` and `validation` and `add_scalars` folders."""
    folders: dict[Path, Points] = defaultdict(lambda: defaultdict(list))
    damaged = {path.parent: path for path in paths if not _read_file(path, folders[path.parent])}
    runs: dict[Path, dict[str, Any]] = defaultdict(dict)
    for folder, tags in folders.items():
        stems = [tag.replace("/", "_") + "_" for tag in tags]
        scalars = len(tags) == 1 and folder.parent in folders and folder.name.startswith(stems[0])
        inner = scalars or folder.name in _SPLITS
        home, prefix = (folder.parent, f"{folder.name}/") if inner else (folder, "")
        if folder in damaged:
            damaged[home] = damaged[folder]
        runs[home] |= {
            folder.name if scalars else prefix + tag: partial(_series, launches)
            for tag, launches in tags.items()
        }
    files = {path.parent: path for path in paths}
    for home, series in runs.items():
        damage = f"{damaged[home]} is damaged, and is read only in part." if home in damaged else ""
        yield Log(files.get(home, home), home, series, damage=damage)


def _series(launches: list[np.ndarray]) -> Series:
    launches = sorted(filter(len, launches), key=lambda points: points[0, 2])
    steps, values, times = np.concatenate([np.empty((0, 3)), *launches]).T
    return logged(steps, values, times, np.repeat(range(len(launches)), list(map(len, launches))))


def _read_file(path: Path, tags: Points) -> bool:
    """Add a file's scalars to those of its folder, and say whether the file was sound."""
    try:
        from google_crc32c import value as crc32c
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.compat.tensorflow_stub import errors, pywrap_tensorflow
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise InputError(
            f"{path} is a TensorBoard event file. To read it: pip install 'syllabi[tensorboard]'"
        ) from None

    # TensorBoard's reader spends its time on checksums in pure Python, and on a buffer for files
    # that grow. It has no hook for either. Should these two names change, it is merely slow again.
    pywrap_tensorflow.crc32c = crc32c
    reader, event, sound = pywrap_tensorflow.PyRecordReader_New(str(path)), Event(), True
    points: dict[str, list[Any]] = defaultdict(list)
    with path.open("rb") as file:
        reader._read = file.read
        while True:
            try:
                reader.GetNext()
            except (errors.OutOfRangeError, errors.DataLossError) as error:
                sound = "crc32" not in error.message  # a live file may end within a record
                break
            event.ParseFromString(reader.record())
            values = event.summary.value[:]
            if not values and event.session_log.status == SessionLog.START:  # from purge_step
                for launches in tags.values():
                    launches[:] = [old[old[:, 0] < event.step] for old in launches]
            for value in values:
                if not (number := value.simple_value) and not value.HasField("simple_value"):
                    if not value.HasField("tensor") or value.tensor.tensor_shape.dim:
                        continue
                    if (number := make_ndarray(value.tensor)).dtype.kind not in "fiu":
                        continue  # TensorFlow 2 writes scalars, and also text, as tensors
                points[value.tag] += event.step, number, event.wall_time
    for tag, flat in points.items():
        tags[tag].append(np.array(flat, float).reshape(-1, 3))
    return sound
