"""The one interface between a study and whatever makes its runs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from syllabi.core.scoring import Scoring, Setting
from syllabi.runlog.log import Event
from syllabi.runlog.records import RunName
from syllabi.study.storage.slices import Slice
from syllabi.study.tables import ScoringTable, Training
from syllabi.study.workers.probe import Probe, Seat


class Entry(NamedTuple):
    """An arm as a study gives it: a name and options, or a user's class or object."""

    name: str
    options: dict[str, Any]
    ready: Any = None


@dataclass(frozen=True)
class Job:
    """Everything that determines one run. Only its source knows what to make of `rule`."""

    name: RunName
    source: Any
    rule: Any
    training: Training
    scoring: Scoring
    settings: tuple[Setting, ...] = ("target",)
    tune_on: Scoring | None = None


class Estimate(NamedTuple):
    """For one run to the end of its budget."""

    least_seconds: float
    most_seconds: float
    disk_bytes: float


class Runner(Protocol):
    """A run under way on a worker."""

    def advance(self, seconds: float, save: bool) -> Slice:
        """Work for about `seconds`, or to the end, with a checkpoint if asked to `save`."""

    def pause(self) -> Slice:
        """Stop for now, and keep what can be kept."""

    def remains(self) -> Slice:
        """Where it stands, as at the start or after an exception."""


class Source(ABC):
    """Plans runs in the driver, and begins them on a worker, to which it travels with each job."""

    preload: ClassVar[str]  # the slow import that a worker should make at once
    trains_in_worker: ClassVar[bool]  # so that we choose its device, and it can spoil the process

    @abstractmethod
    def describe(self, training: Training) -> dict[str, Any]:
        """Its keys of the study file, with defaults filled in."""

    @property
    def code(self) -> Mapping[str, str]:
        """A digest of each piece of the user's code, by a name for it."""
        return {}

    def examined(self, probe: Probe, examples: Sequence[RunName]) -> Self:
        """This source, having found out on a worker whatever it needs to plan runs."""
        return self

    @abstractmethod
    def job(self, name: RunName, entry: Entry, training: Training, scoring: ScoringTable) -> Job:
        """The run of that name, or the reason why it cannot be made."""

    @abstractmethod
    def describe_arm(self, job: Job) -> dict[str, Any]:
        """What sets the job's arm apart, as JSON types."""

    def describe_fixed(self, job: Job) -> dict[str, Any]:
        """What else all the runs of a folder must share."""
        return {}

    @abstractmethod
    def try_devices(self, job: Job, probe: Probe, workers: int) -> int:
        """How many runs the GPUs take at once, or 0 for the CPU. `workers` is the user's number."""

    def estimate(self, job: Job, probe: Probe) -> Estimate | None:
        """What the job will take, if that can be measured in a moment."""
        return None

    def preview(self, job: Job, folder: Path) -> str:
        """What a dry run shows of the job."""
        return ""

    @abstractmethod
    def start_event(self, job: Job) -> Event:
        """The first line of the job's log."""

    @abstractmethod
    def begin(self, job: Job, folder: Path, checkpoint: bytes | None, seat: Seat) -> Runner | None:
        """Runs on a worker. None means that the checkpoint cannot be used."""

    def read_again(self, job: Job, folder: Path, settled: bool) -> list[Event]:
        """A new log for the run in `folder`, if its scoring has changed and its files allow it."""
        return []
