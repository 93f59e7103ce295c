"""The loop of one run: a Student, a chooser and a journal, advanced a moment at a time."""

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from syllabi.core.draws import Draw, chance
from syllabi.core.encoding import rounded
from syllabi.core.errors import InputError, NotFiniteError
from syllabi.core.measuring import ExtraMeasures
from syllabi.core.migrations.studies import RUN
from syllabi.core.selection import Pick
from syllabi.core.student import Metrics, Purpose
from syllabi.runlog.journal import Outcome
from syllabi.study.sources.abilities import Abilities, RowAbilities
from syllabi.study.sources.source import Job
from syllabi.study.storage import checkpoints
from syllabi.study.storage.slices import Checkpoint, Slice
from syllabi.study.workers.machine import seed_globals

_NO_NUMBER = (KeyError, RuntimeError, TypeError, ValueError)


class Run:
    """One rule and one seed, on a Student with tasks.

    Global generators are seeded afresh before each call to the Student. So neither evaluating
    nor resuming can change training, and a second pass over a batch sees the same dropout.
    """

    def __init__(self, job: Job, device: str) -> None:
        self.job = job
        self.device = device
        self.journal = job.source.new_journal(job)
        self.chooser: Any = self.journal.chooser
        self._run = [job.name.label, job.name.seed]
        self._plan = getattr(self.chooser, "steps", None)  # a selection is paced by its length
        self.student = job.source.build(job.name.seed, device)
        if self.student.tasks != self.chooser.tasks:
            raise InputError(f"In {job.name} the Student has other tasks. Keep them fixed.")
        self._extra = ExtraMeasures(self.chooser, self._measure_loss, self._weight_norm)
        model = getattr(self.student, "model", None)
        self._weights_holder: Any = model if hasattr(model, "state_dict") else self.student
        self._best_scores: dict[str, float] = {}
        self.best_weights: dict[str, bytes] = {}
        self._loss_sum: Any = 0.0

    def advance(self, seconds: float, save: bool) -> Slice:
        """Work for about `seconds`, or to the end. The last slice always has a checkpoint."""
        deadline = time.monotonic() + seconds
        try:
            if not self._best_scores:
                self.draw_curves()
            while not self._over and time.monotonic() < deadline:
                self.train_step()
                if self.journal.step % self.job.training.eval_every == 0:
                    self.validate()
            # Taken before the closing work, so that a larger budget can carry on as if unbroken.
            checkpoint = self.checkpoint() if save or self._over else None
            if not self._over:
                return self.remains(checkpoint)
            stopped_when_solved = self._stops_as_solved
            if self.journal.step % self.job.training.eval_every:
                self.draw_curves()
        except NotFiniteError as error:
            return self._close("diverged", None, error=str(error))
        return self._close("finished", checkpoint, stopped_when_solved=stopped_when_solved)

    def pause(self) -> Slice:
        """Stop for now, with a checkpoint."""
        return self.advance(0, save=True)

    def remains(self, checkpoint: Checkpoint | None = None) -> Slice:
        """What there is to store."""
        return Slice(self.journal.take(), self.journal.step, self.journal.compute, checkpoint)

    def train_step(self) -> None:
        """Draw a task or pick rows, train on that, and give the feedback."""
        began = time.perf_counter()
        self._train()
        self.journal.seconds += time.perf_counter() - began

    def validate(self) -> None:
        """Give the syllabus the scores that it wants, at its own expense; then draw the curves."""
        began = time.perf_counter()
        self._check_loss()
        if wanted := self.chooser.to_evaluate():
            results = self._evaluate(wanted, "gate")
            self.journal.charge_forward_pass(sum(map(_cost, results)))
            self.chooser.report(dict(zip(wanted, results, strict=True)))
        self.journal.seconds += time.perf_counter() - began
        self.draw_curves()

    def draw_curves(self) -> None:
        """Score each setting, and keep the weights that are its best so far."""
        self._check_loss()
        job, scores = self.job, {}
        others: dict[str, dict[str, float | None]] = {}
        for setting in job.settings:
            tasks = [self.chooser.tasks.target] if setting == "target" else list(self.chooser.tasks)
            results = self._evaluate(tasks, setting)
            scores[setting] = [float(metrics[job.scoring.metric]) for metrics in results]
            for name in (name for name in results[0] if name not in (job.scoring.metric, "cost")):
                with contextlib.suppress(*_NO_NUMBER):
                    mean = sum(float(metrics[name]) for metrics in results) / len(results)
                    others.setdefault(str(name), {})[setting] = rounded(mean)
        means = {setting: float(np.mean(values)) for setting, values in scores.items()}
        if not all(map(math.isfinite, means.values())):
            raise NotFiniteError(f"The validation {job.scoring.metric} is no longer finite.")
        weights = None
        for setting, mean in means.items():
            best = self._best_scores.get(setting)
            if best is None or job.scoring.beats(mean, best):
                weights = weights or checkpoints.to_bytes(self._weights_holder.state_dict())
                self._best_scores[setting], self.best_weights[setting] = mean, weights
        self.journal.evaluated(means.get("target"), means.get("multi"), scores.get("multi"), others)

    def checkpoint(self) -> Checkpoint:
        """All that `restore` needs."""
        self._check_loss()
        state = {
            "format": RUN.number,
            "run": self._run,
            "plan": self._plan,
            "student": self.student.state_dict(),
            "curriculum": self.chooser.state_dict(),
            "journal": self.journal.state_dict(),
            "best_scores": self._best_scores,
            "best_weights": {k: np.frombuffer(v, np.uint8) for k, v in self.best_weights.items()},
        }
        return Checkpoint(self.journal.written, checkpoints.to_bytes(state))

    def restore(self, checkpoint: bytes) -> bool:
        """Carry on from a checkpoint, unless it is damaged or was made to another plan."""
        try:
            state = checkpoints.from_bytes(checkpoint)
        except Exception:
            return False
        state = RUN.read("This checkpoint", state)
        if state.get("plan") not in (None, self._plan):
            return False
        if state["run"] != self._run:
            raise InputError(f"This checkpoint is from another run, {state['run']}. Delete it.")
        self.student.load_state_dict(state["student"])
        self.chooser.load_state_dict(state["curriculum"])
        self.journal.load_state_dict(state["journal"])
        self._best_scores = state["best_scores"]
        self.best_weights = {k: v.tobytes() for k, v in state["best_weights"].items()}
        return True

    @property
    def _over(self) -> bool:
        spent = self.job.training.spent(self.journal.step, self.journal.compute)
        return spent >= 1 or self._stops_as_solved

    @property
    def _stops_as_solved(self) -> bool:
        solved = map(self.job.scoring.is_solved, self._best_scores.values())
        return self.job.training.stop_when_solved and all(solved)

    def _train(self) -> None:
        draw = self.chooser.sample()
        before = self._extra.before_step(draw)
        seed_globals(draw.seed, self.device)
        metrics = self.student.train(draw)
        self.journal.trained([self.chooser.tasks.index(draw.task)], _cost(metrics))
        loss = metrics.get("loss", 0.0)
        self._loss_sum += loss.detach() if isinstance(loss, torch.Tensor) else loss
        if self.device == "cpu":
            self._check_loss()  # on a GPU this would wait for it, so there it is left to validation
        self.chooser.observe(draw, **{**metrics, **before, **self._extra.after_step(draw)})

    def _close(self, outcome: Outcome, checkpoint: Checkpoint | None, **details: Any) -> Slice:
        generalisation, example = {}, None
        for setting, weights in self.best_weights.items():
            self._weights_holder.load_state_dict(checkpoints.from_bytes(weights))
            self._seed("generalisation")
            if tests := self.student.generalisation():
                scores = {str(test): float(score) for test, score in tests.items()}
                generalisation[setting] = {
                    test: score if math.isfinite(score) else None for test, score in scores.items()
                }
            example = example or self.student.example()
        self.journal.ended(outcome, generalisation=generalisation, example=example, **details)
        return replace(self.remains(checkpoint), best_weights=self.best_weights)

    def _evaluate(self, tasks: Sequence[Any], purpose: Purpose) -> Sequence[Metrics]:
        self._seed(purpose)
        return self.student.evaluate_many(tasks, purpose)

    def _measure_loss(self, draw: Draw) -> Any:
        seed_globals(draw.seed, self.device)
        metrics = self.student.measure(draw)
        self.journal.charge_forward_pass(_cost(metrics))
        return metrics["loss"]

    @torch.no_grad()
    def _weight_norm(self) -> Any:
        # In double precision, because one step changes the norm only in its last digits.
        exact = torch.float32 if self.device == "mps" else torch.float64
        weights = self._weights_holder.parameters()
        return torch.stack([torch.linalg.vector_norm(w, dtype=exact) for w in weights]).norm()

    def _check_loss(self) -> None:
        total, self._loss_sum = float(self._loss_sum), 0.0
        if not math.isfinite(total):
            raise NotFiniteError(f"The training loss became {total}.")

    def _seed(self, purpose: str) -> None:
        seed_globals(chance(self.job.name.seed, purpose)[1], self.device)


class RowRun(Run):
    """On a RowStudent, whose rule picks the rows of each step."""

    def _train(self) -> None:
        pick = self.chooser.sample(self.student.batch_size, self._score)
        seed_globals(pick.seed, self.device)
        metrics = self.student.train(pick)
        self.journal.trained([0], _cost(metrics))
        self.chooser.observe(pick, loss=metrics["loss"])

    def _score(self, rows: np.ndarray) -> Any:
        step = self.chooser.step
        seed = chance(self.job.name.seed, step, "candidates")[1]
        seed_globals(seed, self.device)
        metrics = self.student.measure(Pick(step, rows, np.ones(len(rows), "f4"), seed))
        share = len(rows) / self.student.batch_size
        self.journal.charge_forward_pass(_cost({"cost": share, **metrics}))
        return metrics["loss"]


def new_run(job: Job, device: str) -> Run:
    """The job's run at step 0."""
    return {Abilities: Run, RowAbilities: RowRun}[type(job.source.abilities)](job, device)


def _cost(metrics: Metrics) -> float:
    cost = float(metrics.get("cost", 1))
    if not 0 < cost < math.inf:
        raise InputError(f"The Student gave cost={cost}. A cost must be finite and above 0.")
    return cost
