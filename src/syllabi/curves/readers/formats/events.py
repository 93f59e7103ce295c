"""TensorBoard's event files, through its own library."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from syllabi.core.errors import InputError
from syllabi.curves.readers.formats import reads
from syllabi.curves.readers.log import Log, Series, logged

_SPLITS = ("train", "validation", "val", "eval", "test")
_BATCH = 200  # records: checking them and parsing them is quicker in turns
_FLOAT32 = 1  # among the types of a tensor

# By tag and launch, a row of step, value and time for each point.
Points = dict[str, list[np.ndarray]]


@reads(Path, lambda path: ".tfevents." in path.name and not path.name.endswith(".profile-empty"))
def read(paths: Sequence[Path]) -> Iterator[Log]:
    """A folder is a run, together with its `train` and `validation` and `add_scalars` folders."""
    folders: dict[Path, Points] = defaultdict(lambda: defaultdict(list))
    try:
        damaged = {p.parent: p for p in paths if not _read_file(p, folders[p.parent])}
    except ImportError:
        raise InputError(
            f"{paths[0]} is TensorBoard's. To read it: pip install 'syllabi[tensorboard]'"
        ) from None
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
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog

    points: dict[str, list[float]] = defaultdict(list)
    for records, sound in _records(path):  # noqa: B007
        seen = 0
        for record in records:
            # Merging into one event adds to its values, and is quicker than parsing each anew.
            if not seen:
                event = Event()
                merge, values = event.MergeFromString, event.summary.value
            event.step = 0
            merge(record)
            before, count = seen, len(values)
            while seen < count:
                value, seen = values[seen], seen + 1
                if (number := value.simple_value or _scalar(value)) is not None:
                    points[value.tag] += event.step, number, event.wall_time
            if seen > before:
                continue
            seen = 0  # any other kind of event has replaced the values
            if event.session_log.status == SessionLog.START:  # from purge_step
                for launches in tags.values():
                    launches[:] = [old[old[:, 0] < event.step] for old in launches]
    for tag, flat in points.items():
        tags[tag].append(np.array(flat, float).reshape(-1, 3))
    return sound


def _records(path: Path) -> Iterator[tuple[list[bytes], bool]]:
    """Batches of records, and whether all checksums so far held. A live file may end anywhere."""
    from google_crc32c import value as crc32c
    from tensorboard.compat.tensorflow_stub import errors, pywrap_tensorflow

    def masked_crc32c(data: bytes) -> int:
        crc = crc32c(data)
        return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF

    # TensorBoard's reader spends its time on checksums in pure Python, and on a buffer for files
    # that grow. It has no hook for either. Should these two names change, it is merely slow again.
    pywrap_tensorflow.masked_crc32c = masked_crc32c
    reader = pywrap_tensorflow.PyRecordReader_New(str(path))
    with path.open("rb", buffering=1 << 20) as file:
        reader._read = file.read
        try:
            while True:
                records = []
                for _ in range(_BATCH):
                    reader.GetNext()
                    records.append(reader.curr_event)
                yield records, True
        except (errors.OutOfRangeError, errors.DataLossError) as error:
            yield records, not error.message.endswith("crc32 check")


def _scalar(value: Any) -> float | None:
    """A zero, or a scalar as TensorFlow 2 writes it. None for images, text and the like."""
    if not value.HasField("tensor") or (tensor := value.tensor).tensor_shape.dim:
        return 0.0 if value.HasField("simple_value") else None
    if tensor.dtype == _FLOAT32:  # as nearly all are, and several times as fast
        return (tensor.float_val or memoryview(tensor.tensor_content or bytes(4)).cast("f"))[0]
    from tensorboard.util.tensor_util import make_ndarray

    number = make_ndarray(tensor)
    return float(number) if number.dtype.kind in "fiu" else None
