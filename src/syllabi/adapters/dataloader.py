"""A curriculum or a selection over any map-style dataset, for a training loop of your own."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import torch

from syllabi.adapters._data.batches import PickBatches, batches_for
from syllabi.adapters._data.rows import PerRow
from syllabi.adapters._shared.pick_ledger import ledger_for
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters.recording import Recorder
from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError, check_number
from syllabi.core.selection import Pick, Selection
from syllabi.core.selection.values import per_row

__all__ = ["CurriculumLoader"]


class CurriculumLoader:
    """Yields `(draw, batch)`: a draw from the curriculum, and a batch of its task's rows.

    `task_of` gives each row's task: a list or array, a column's name, or a function of the row.
    A task's rows are used without replacement until they run out, and then shuffled again.
    `batch_size` is per process. A pass has `steps` batches, or no end if that is None; after a
    `break` or a resume, iteration finishes the pass. With `mixed`, a batch's rows are spread over
    the tasks by the distribution. `options` go to `DataLoader`, as `pin_memory` does.

    Given a `Selection`, it takes no `task_of`, and yields `(pick, batch)`. If the selector looks at
    candidates first, `score(batch)` gives each row's loss. `steps` defaults to the selection's.

    Under DDP, build the same loader on every rank, and iterate, `observe` and `report` on all.
    """

    def __init__(
        self,
        dataset: Any,
        curriculum: Curriculum | Selection,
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
        **options: Any,
    ) -> None:
        if steps is None and isinstance(curriculum, Selection):
            steps = curriculum.steps
        if steps is not None:
            check_number("CurriculumLoader", "steps", steps, whole=True, at_least=1)
        self.dataset = dataset
        self.curriculum = curriculum
        self.steps = steps
        self.batch_size = batch_size
        self._ledger = ledger_for(curriculum, record, Ranks(process_group))
        self._batches = batches_for(
            dataset, self._ledger, task_of, batch_size, mixed, num_workers, collate_fn, options
        )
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
        if self.steps is None:
            raise TypeError("This CurriculumLoader has no end. Give it steps=.")
        return self.steps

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

        For a pick, `loss` or `success` has one value for each row of this rank's batch.
        """
        self._ledger.observe(draw, **metrics)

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
        """Where the curriculum stands, as numbers for your logger."""
        return self._ledger.figures()

    def finish(self) -> None:
        """Close the record after a `break`. The end of a pass does so itself."""
        self._ledger.finish()

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to carry on exactly, the curriculum included, as JSON types."""
        return self._ledger.state_dict() | {"pass_began": self._pass_began}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from `state_dict()`, on every rank, before iterating."""
        self._ledger.load_state_dict(state)
        self._pass_began = state.get("pass_began", 0)
        self._iterators += 1


def _on_device(batch: Any) -> Any:
    """`Accelerator.prepare` hands this loader back untouched, so it moves its own batches."""
    accelerate = sys.modules.get("accelerate")
    if accelerate and accelerate.state.is_initialized():
        return accelerate.utils.send_to_device(batch, accelerate.PartialState().device)
    return batch
