"""A curriculum over any map-style dataset, for a training loop of your own."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from syllabi.adapters._data.batches import Batches
from syllabi.adapters._data.rows import PerRow
from syllabi.adapters._shared.ledger import Ledger
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters.recording import Recorder
from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError, check_number

__all__ = ["CurriculumLoader"]


class CurriculumLoader:
    """Yields `(draw, batch)`: a draw from the curriculum, and a batch of its task's rows.

    `task_of` gives each row's task: a list or array, a column's name, or a function of the row.
    A task's rows are used without replacement until they run out, and then shuffled again.
    `batch_size` is per process. A pass has `steps` batches, or no end if that is None; after a
    `break` or a resume, iteration finishes the pass. With `mixed`, a batch's rows are spread over
    the tasks by the distribution. `options` go to `DataLoader`, as `pin_memory` does.

    Under DDP, build the same loader on every rank, and iterate, `observe` and `report` on all.
    """

    def __init__(
        self,
        dataset: Any,
        curriculum: Curriculum,
        *,
        task_of: PerRow,
        batch_size: int,
        steps: int | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        mixed: bool = False,
        record: Recorder | None = None,
        process_group: Any = None,
        **options: Any,
    ) -> None:
        if steps is not None:
            check_number("CurriculumLoader", "steps", steps, whole=True, at_least=1)
        self.dataset = dataset
        self.curriculum = curriculum
        self.steps = steps
        self.batch_size = batch_size
        self._ledger = Ledger(curriculum, record, Ranks(process_group))
        self._batches = Batches(
            dataset, self._ledger, task_of, batch_size, mixed, num_workers, collate_fn, options
        )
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

    def __iter__(self) -> Iterator[tuple[Draw, Any]]:
        ledger, batches = self._ledger, self._batches
        self._iterators += 1
        mine = self._iterators
        if self.steps and ledger.steps_done >= self._pass_began + self.steps:
            self._pass_began = ledger.steps_done  # the last pass was left on its last batch
        left = self.steps and self._pass_began + self.steps - ledger.steps_done
        on_device = _accelerators_placement()
        for batch in batches.stream(left, seed_sparingly=True):
            yield batches.advance(), on_device(batch)
            if mine != self._iterators:
                raise InputError(
                    "This iterator is out of date: the loader has since loaded a state or begun "
                    "another. Start a new loop over the loader."
                )
        self._pass_began = ledger.steps_done
        ledger.finish()

    def observe(self, draw: Draw, /, **metrics: Any) -> None:
        """Give training feedback. Over ranks, `cost` is summed and the rest averaged."""
        self._ledger.observe(draw, **metrics)

    def report(self, scores: Mapping[Any, Mapping[str, Any]]) -> None:
        """Give one round of validation. A task is averaged over the ranks that scored it."""
        self._ledger.report(scores)

    def probe(self, draw: Draw) -> Any:
        """The fresh batch on which to measure `probe_loss` and `probe_loss_after` for `draw`."""
        return _accelerators_placement()(self._batches.rebuild(self.curriculum.probe(draw))[0])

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


def _accelerators_placement() -> Callable[[Any], Any]:
    """`Accelerator.prepare` hands this loader back untouched, so it moves its own batches."""
    accelerate = sys.modules.get("accelerate")
    if accelerate and accelerate.state.is_initialized():
        device = accelerate.PartialState().device
        return lambda batch: accelerate.utils.send_to_device(batch, device)
    return lambda batch: batch
