"""A curriculum or a selection over any map-style dataset, for a training loop of your own."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import torch

from syllabi.adapters._shared.batches import PickBatches
from syllabi.adapters._shared.by_task import DealtDraw
from syllabi.adapters._shared.pick_ledger import ledger_for
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters._shared.task_batches import TaskBatches, batches_for
from syllabi.adapters._watching.terms import Terms, no_row_losses, owners_of_tokens
from syllabi.adapters.recording import Recorder
from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError, check_number
from syllabi.core.selection import Pick, Selection
from syllabi.core.selection.values import per_row
from syllabi.data.mixing.mixture import served
from syllabi.data.rows import PerRow

__all__ = ["CurriculumLoader"]


class CurriculumLoader:
    """Yields `(draw, batch)`: a draw from the curriculum, and a batch of its task's rows.

    `task_of` gives each row's task: a list or array, a column's name, or a function of the row.
    A task's rows are used without replacement until they run out, and then shuffled again.
    `batch_size` is per process. A pass has `steps` batches, or no end if that is None; after a
    `break` or a resume, iteration finishes the pass. With `mixed`, a batch's rows are spread over
    the tasks by the distribution. `options` go to `DataLoader`, as `pin_memory` does.

    A `Mixture` takes the place of the dataset, the curriculum and `task_of`, and its batches are
    mixed. A mixed draw has `task_indices`, with the task of each row of the batch, and its feedback
    has a value for each row. Under a cap on repeats, the loader ends when the data is used up.

    Given a `Selection`, it takes no `task_of`, and yields `(pick, batch)`. If the selector looks at
    candidates first, `score(batch)` gives each row's loss. `steps` defaults to the selection's.

    `strict` is the default for `load_state_dict`, for a host that calls it, as Accelerate does.

    Under DDP, build the same loader on every rank, and iterate, `observe` and `report` on all.
    """

    def __init__(
        self,
        dataset: Any,
        curriculum: Curriculum | Selection | None = None,
        *,
        task_of: PerRow | None = None,
        batch_size: int,
        steps: int | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        mixed: bool = False,
        record: Recorder | None = None,
        process_group: Any = None,
        score: Callable[[Any], Any] | None = None,
        strict: bool = True,
        **options: Any,
    ) -> None:
        if steps is None and isinstance(curriculum, Selection):
            steps = curriculum.steps
        if steps is not None:
            check_number("CurriculumLoader", "steps", steps, whole=True, at_least=1)
        check_number("The loader", "batch_size", batch_size, whole=True, at_least=1)
        ranks = Ranks(process_group)
        self.dataset = dataset
        planned = steps and steps * batch_size * ranks.size
        dataset, chooser, tasks = served(dataset, curriculum, task_of, collate_fn, planned)
        self.curriculum: Curriculum | Selection = chooser
        self.steps = steps
        self.batch_size = batch_size
        self._ledger = ledger_for(chooser, record, ranks)
        self._batches = batches_for(
            dataset, self._ledger, tasks, batch_size, mixed, num_workers, collate_fn, options
        )
        if steps:
            self._batches.check_plan(steps, "Lower steps or leave it out, or raise max_epochs.")
        batches = self._batches
        self._length = steps or (batches.steps_left() if isinstance(batches, TaskBatches) else None)
        self._strict = strict
        needs_score = isinstance(curriculum, Selection) and curriculum.selector.scores
        if needs_score and not callable(score):
            raise InputError(
                "This selector looks at candidates before it picks. Give the loader score=, a "
                "function of a batch that returns the model's loss on each of its rows."
            )
        if isinstance(self._batches, PickBatches) and score:
            self._batches.score = torch.no_grad()(lambda batch, _: score(_on_device(batch)))
        self._pass_began = 0
        self._iterators = 0

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("This CurriculumLoader has no end that is known. Give it steps=.")
        return self._length

    @property
    def sampler(self) -> NoReturn:
        """Refused, with the cure, to whatever would rebuild this loader as a `DataLoader`."""
        raise AttributeError(
            "A CurriculumLoader has no sampler, and shares its batches among the ranks itself. To "
            "resume, do not skip batches: load its state_dict(), as Accelerate does after "
            "accelerator.register_for_checkpointing(loader)."
        )

    batch_sampler = sampler

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        ledger, batches = self._ledger, self._batches
        self._iterators += 1
        mine = self._iterators
        if self.steps and ledger.steps_done >= self._pass_began + self.steps:
            self._pass_began = ledger.steps_done  # the last pass was left on its last batch
        left = self.steps and self._pass_began + self.steps - ledger.steps_done
        for batch in batches.stream(left, seed_sparingly=True):
            yield batches.advance(), _on_device(batch)
            if mine != self._iterators:
                raise InputError(
                    "This iterator is out of date: the loader has since loaded a state or begun "
                    "another. Start a new loop over the loader."
                )
        self._pass_began = ledger.steps_done
        ledger.finish()

    def observe(self, draw: Draw | Pick, /, **metrics: Any) -> None:
        """Give training feedback. Over ranks, `cost` is summed and the rest averaged.

        For a mixed draw or a pick, a metric such as `loss` has one value for each row of this
        rank's batch. In a mixed draw, each value goes to its own row's task.
        """
        self._ledger.observe(draw, **metrics)

    @contextmanager
    def observing(self, draw: Draw | Pick, batch: Any = None, /, **metrics: Any) -> Iterator[None]:
        """Find each row's loss in a forward pass, and `observe` it, for a mixed draw or a pick.

            with loader.observing(draw):
                loss = model(**batch).loss

        The loss must come from one of PyTorch's own functions, such as `cross_entropy`. A pick's
        weights are applied to its gradient. Give the `batch` too if its rows lie end to end.
        """
        if not isinstance(draw, DealtDraw | Pick):
            raise InputError("observing() is for mixed batches. Call observe(draw, loss=...).")
        if isinstance(draw, Pick) or "loss" in self.curriculum.needs.training:
            lengths = getattr(draw, "amounts", None)
            weights = draw.weights if isinstance(draw, Pick) else np.ones(len(draw.amounts))
            terms = Terms(weights, owners_of_tokens(batch, len(weights), lengths))
            with terms:
                yield
            if (losses := terms.total()) is None:
                cure = "Call observe(draw, loss=...) with one loss a row."
                raise no_row_losses(self._ledger.curriculum.syllabus, terms, cure)
            metrics["loss"] = losses
        else:
            yield
        self.observe(draw, **metrics)

    def weighted_loss(self, pick: Pick, losses: torch.Tensor, /, **metrics: Any) -> torch.Tensor:
        """Observe each row's loss, and return their mean under the pick's weights, to train on."""
        if not isinstance(pick, Pick):
            raise InputError("weighted_loss() is for a Selection. Call observe(draw, loss=...).")
        per_row("loss", losses, len(pick.rows), "weighted_loss() got")
        self.observe(pick, loss=losses, **metrics)
        return (losses.reshape(-1) * torch.tensor(pick.weights, device=losses.device)).mean()

    def report(self, scores: Mapping[Any, Any]) -> None:
        """Give one round of validation. A task is averaged over the ranks that scored it.

        A selection has no tasks, so give it plain `{metric: value}`, for the record.
        """
        self._ledger.report(scores)

    def probe(self, draw: Draw) -> Any:
        """The fresh batch on which to measure `probe_loss` and `probe_loss_after` for `draw`."""
        return _on_device(self._batches.rebuild(self._ledger.curriculum.probe(draw))[0])

    def figures(self) -> dict[str, float]:
        """Where the curriculum stands, and each source's amount and epochs, for your logger."""
        return self._ledger.figures()

    def finish(self) -> None:
        """Close the record after a `break`. The end of a pass does so itself."""
        self._ledger.finish()

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to carry on exactly, the curriculum included, as JSON types."""
        return self._ledger.state_dict() | {"pass_began": self._pass_began}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool | None = None) -> list[str]:
        """Carry on from `state_dict()`, on every rank, before iterating.

        A state saved with other tasks, data or options is refused, unless `strict` is False. Then
        what still applies carries over, such as the place in each source that was kept. Sentences
        that say what was done are returned, and given as a warning.
        """
        strict = self._strict if strict is None else strict
        notes = self._ledger.load_state_dict(state, strict, "the loader or its load_state_dict")
        self._pass_began = state.get("pass_began", 0)
        self._iterators += 1
        return notes


def _on_device(batch: Any) -> Any:
    """`Accelerator.prepare` hands this loader back untouched, so it moves its own batches."""
    accelerate = sys.modules.get("accelerate")
    if accelerate and accelerate.state.is_initialized():
        return accelerate.utils.send_to_device(batch, accelerate.PartialState().device)
    return batch
