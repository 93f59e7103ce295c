"""Records a run in another framework, for `syllabi report`."""

import json
import os
import time
import uuid
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from syllabi.core.chooser import Chooser
from syllabi.core.encoding import describe
from syllabi.core.errors import InputError, check_number, listing
from syllabi.core.migrations.checkpoints import RECORDER
from syllabi.core.scoring import Scoring
from syllabi.runlog.files import make_writable_folder
from syllabi.runlog.journal import Journal
from syllabi.runlog.log import LOG_NAME, append_events, read_events
from syllabi.runlog.records import run_folder

__all__ = ["Recorder"]


class Recorder:
    """Logs one run under `folder`. Give it to an adapter as `record=`, on every rank.

    Runs in one folder are compared by `label`, which defaults to the syllabus's class name, and
    told apart by the curriculum's seed. Runs without a label are different arms if their options
    differ. `scoring` names the validation metric for the curves.
    Draws are logged every `every` steps and at each validation. An earlier run with the same
    label and seed is an error, unless this run resumes it or `overwrite` is set.

    Only the constructor is public. Adapters call `attach`, perhaps `load_state_dict`, `begin`,
    then any of `trained`, `charge`, `evaluated` and `state_dict`, and at last `finish`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        label: str | None = None,
        scoring: Scoring | None = None,
        *,
        every: int = 100,
        overwrite: bool = False,
    ) -> None:
        if label is not None and not (isinstance(label, str) and label.strip()):
            raise InputError(f"Recorder: label must be a name; got {label!r}.")
        if not isinstance(scoring, Scoring | None):
            raise InputError(
                f"Recorder: scoring must be like Scoring('loss', 'lower'); got {scoring!r}."
            )
        check_number("Recorder", "every", every, whole=True, at_least=1)
        self.folder = Path(folder)
        self.label = label
        self.scoring = scoring
        self.every = every
        self.overwrite = overwrite
        self.costed = False  # whether training has been given a cost, so that compute means one
        self._chooser: Chooser | None = None
        self._run: str | None = None  # ties a checkpoint to its log
        self._path: Path | None = None  # set on the rank that writes
        self._clock: float | None = None  # set once the run has begun
        self._last_point = 0
        self._before_finish: dict[str, Any] | None = None

    def attach(self, chooser: Chooser) -> None:
        """Tie the recorder to its chooser, when the adapter is built. Touches no file."""
        if self._chooser is chooser:
            return
        if self._chooser is not None:
            raise InputError("This Recorder belongs to another run. Make one for each run.")
        self._chooser = chooser
        self.label = self._first_label = self.label or type(chooser.rule).__name__
        self._journal = self._new_journal()

    def begin(self, *, writes: bool = True) -> None:
        """Claim the log and start the clock, after any resume. Later calls do nothing.

        Only rank 0 passes `writes=True`, and only there can this raise.
        """
        if self._clock is not None:
            return
        if writes:
            self._claim_log()
        self._clock = time.monotonic()
        self._flush()

    def trained(self, choices: Iterable[Any], cost: float = 1.0) -> None:
        """Count one training step, on these choices."""
        journal = self._carry_on()
        self.costed |= cost != 1
        # The point waits for the next step, in case validation follows and logs its own.
        if journal.step % self.every == 0:
            self._log_draws()
        journal.trained(list(map(journal.chooser.task_index, choices)), cost)

    def charge(self, *, training: float = 0.0, forward: float = 0.0) -> None:
        """Add to compute. `forward` is what forward-only passes would cost as training steps."""
        journal = self._carry_on()
        self.costed |= training != 0
        journal.compute += training
        journal.charge_forward_pass(forward)

    def evaluated(self, scores: Mapping[Any, Mapping[str, Any]], asked: Iterable[Any] = ()) -> None:
        """Log a round of validation, after `curriculum.report(scores)`.

        `asked` is `to_evaluate()` from before the report. Each of those tasks is charged as a
        forward pass at its `cost` metric, 1 if left out. The target curve needs the last task's
        score, and the multi curve, their mean, needs every task's.
        """
        tasks = self._journal.chooser.tasks
        given = {tasks.index(task): metrics for task, metrics in scores.items()}
        values: list[float | None] = [None] * len(tasks)
        if self.scoring:
            for index, metrics in given.items():
                if self.scoring.metric not in metrics:
                    raise InputError(
                        f"The Recorder scores by {self.scoring.metric!r}, and validation of "
                        f"{tasks[index]} gave {listing(map(repr, metrics), 10) or 'no metrics'}. "
                        "Report that metric, or change the Recorder's scoring."
                    )
                values[index] = float(metrics[self.scoring.metric])
        known = [value for value in values if value is not None]
        finished = self._before_finish is not None
        checked = [given[index] for index in map(tasks.index, asked) if index in given]
        self.charge(forward=sum(float(metrics.get("cost", 1.0)) for metrics in checked))
        self._journal.evaluated(
            target=None if tasks.kind == "named" else values[-1],
            multi=sum(known) / len(known) if len(known) == len(tasks) else None,
            scores=values if known else None,
        )
        self._last_point = self._journal.step
        self._flush()
        if finished:
            self.finish()

    def finish(self) -> None:
        """Log the last draws and the end of the run. Training may still go on afterwards."""
        self._carry_on()
        before = self.state_dict()
        self._log_draws()
        self._journal.ended("finished")
        self._flush()
        self._before_finish = before

    def state_dict(self) -> dict[str, Any]:
        """The counts so far, as JSON types, for the host's checkpoint."""
        self._flush()
        return self._before_finish or {
            "format": RECORDER.number,
            "run": self._run,
            "last_point": self._last_point,
            "journal": self._journal.state_dict(),
        } | ({} if self.label == self._first_label else {"label": self.label})

    def load_state_dict(
        self, state: Mapping[str, Any] | None, other_tasks: bool = False
    ) -> list[str]:
        """Carry on from `state_dict()`. What was logged since is replaced, not repeated.

        A log has one set of tasks. With `other_tasks` a new one is begun, and the result says so.
        """
        if state is None:
            raise InputError(
                "This checkpoint was saved without record=, so its steps and compute are unknown. "
                "Resume without record=, or start again with it."
            )
        state = RECORDER.read("This Recorder state", state)
        if other_tasks:
            counts = self._new_journal().state_dict()
            counts |= {name: state["journal"][name] for name in ("step", "compute", "seconds")}
            label = f"{self._first_label} from step {counts['step']}"
            state = {**state, "journal": counts, "run": None, "label": label}
        self._restore(state)
        self._run, self._path, self._clock = state["run"], None, None
        self.label = state.get("label", self._first_label)
        return [f"The record goes on in a new log, as {self.label!r}."] * other_tasks

    def _restore(self, state: Mapping[str, Any]) -> None:
        self._journal.load_state_dict(state["journal"])
        self._last_point = state["last_point"]
        self._before_finish = None

    def _new_journal(self) -> Journal:
        assert self._chooser is not None and self.label is not None
        return Journal(self._chooser, self.label, self.scoring)

    def _claim_log(self) -> None:
        seed, path = self._journal.chooser.seed, self._log_path()
        make_writable_folder(path.parent)
        events = read_events(path)
        ours = bool(events) and self._run is not None and events[0].get("run") == self._run
        # A log with only its first line is what a crash in the first steps leaves.
        if len(events) > 1 and not ours and not self.overwrite:
            raise InputError(
                f"{self.folder} already holds another run of {self.label!r} with seed {seed}. "
                "Resume it from its checkpoint, change the label, seed or folder, or pass "
                "Recorder(..., overwrite=True)."
            )
        if not (ours and len(events) >= self._journal.written):
            self._start_log(path)
        self._path = path

    def _log_path(self) -> Path:
        """A run with no label moves aside for one with its seed and other options."""
        assert self.label is not None
        seed, options = self._journal.chooser.seed, describe(self._journal.chooser.rule)
        usual = run_folder(self.folder, self.label, seed) / LOG_NAME
        if self.label != options["type"]:
            return usual
        name = f"{self.label} {json.dumps(options, sort_keys=True)}"
        aside = run_folder(self.folder, name, seed) / LOG_NAME
        taken = any(
            start.get("options") != options and start.get("run") != self._run
            for start in read_events(usual)[:1]
        )
        return aside if taken or aside.exists() else usual

    def _start_log(self, path: Path) -> None:
        counts = self._journal.state_dict()
        if counts["step"] and (self._run or self.label == self._first_label):
            warnings.warn(
                f"{path} lacks this run's first {counts['step']:,} steps, so the record starts "
                "there. To keep them, copy the run's log to that place before resuming.",
                stacklevel=2,
            )
        self._run = uuid.uuid4().hex
        self._journal = self._new_journal()
        append_events(path, [event | {"run": self._run} for event in self._journal.take()])
        self._journal.load_state_dict(counts | {"written": self._journal.written})

    def _carry_on(self) -> Journal:
        """The journal, with its clock up to date and any `finish` taken back."""
        if self._clock is None:
            raise RuntimeError("Call Recorder.begin() before recording.")
        if self._before_finish is not None:
            self._restore(self._before_finish)
        now = time.monotonic()
        self._journal.seconds += now - self._clock
        self._clock = now
        return self._journal

    def _log_draws(self) -> None:
        if self._journal.step > self._last_point:
            self._journal.evaluated(None, None, None)
            self._last_point = self._journal.step
            self._flush()

    def _flush(self) -> None:
        events = self._journal.take()
        if self._path is None or not events:
            return
        if events[0]["n"] == 1 and any(
            e.get("run") != self._run for e in read_events(self._path)[:1]
        ):
            raise InputError(
                f"Another run has started with the label and seed of this one, in {self.folder}. "
                "Give each run its own."
            )
        for event in events:
            if event["event"] == "evaluation":
                event["costed"] = bool(self.costed)
        append_events(self._path, events)
