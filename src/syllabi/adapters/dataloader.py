"""A curriculum or a selection over any map-style dataset, for a training loop of your own."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import torch

from syllabi.adapters._shared.batches import Batches
from syllabi.adapters._shared.ledger import Ledger
from syllabi.adapters._shared.own_loop import RATES_WATCHED, Rates, own_epochs
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters._watching.reading import Reader
from syllabi.adapters.recording import Recorder
from syllabi.core.chooser import PATIENCE
from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Choice, Draw
from syllabi.core.errors import InputError, check_number
from syllabi.core.selection import Selection, Selector
from syllabi.data.adopting import loading_of
from syllabi.data.growth.grow import Grow, as_grow
from syllabi.data.growth.parts import Cut
from syllabi.data.mixing.mixture import feed_of
from syllabi.data.mixing.sources import has_streams
from syllabi.data.rows import PerRow

__all__ = ["CurriculumLoader"]

_MOST_UNHEARD = 50  # steps, by when a rule must have had some feedback
_CURE = "Leave observing() out, and call observe(draw, loss=...) with one loss a row."


class CurriculumLoader:
    """Yields `(draw, batch)`: a draw from the curriculum, and a batch of its task's rows.

    `task_of` gives each row's task: a list or array, a column's name, or a function of the row.
    A task's rows are used without replacement until they run out, and then shuffled again.
    `batch_size` is per process. A pass has `steps` batches, or no end if that is None; after a
    `break` or a resume, iteration finishes the pass. With `mixed`, the default for classes and for
    tasks with no order, a batch's rows are spread over the tasks by the distribution. `options` go
    to `DataLoader`, as `pin_memory` does.

    A `Mixture` takes the place of the dataset, the curriculum and `task_of`, and its batches are
    mixed. A mixed draw has `task_indices`, with the task of each row of the batch, and its feedback
    has a value for each row. Under a cap on repeats, the loader ends when the data is used up.

    Given a `Selection`, it takes no `task_of`, and yields `(pick, batch)`. If the selector looks at
    candidates first, `score(batch)` gives each row's loss. All the passes together take no more
    than the selection's `steps`. If neither has `steps`, a pass is one epoch.

    `dataset` may be your own `DataLoader`, and `curriculum` a bare selector. With `epochs`, each
    pass is an epoch, and later ones may be shorter. `scheduler`, or a list of them, is then moved
    on for the batches that are left out; one that is stepped once an epoch need not be given.
    `group_by_length` gives batches of like lengths: True, or each row's length.

    `grow` is "length", "resolution" or a `Grow`. Without a `curriculum`, the rows are shuffled.

    `strict` is the default for `load_state_dict`, for a host that calls it, as Accelerate does.

    Under DDP, build the same loader on every rank, and iterate, `observe` and `report` on all.
    """

    def __init__(
        self,
        dataset: Any,
        curriculum: Curriculum | Selection | Selector | None = None,
        *,
        task_of: PerRow | None = None,
        batch_size: int | None = None,
        steps: int | None = None,
        epochs: int | None = None,
        scheduler: Any = None,
        grow: Grow | str | None = None,
        group_by_length: PerRow | bool = False,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        mixed: bool | None = None,
        record: Recorder | None = None,
        process_group: Any = None,
        score: Callable[[Any], Any] | None = None,
        strict: bool = True,
        **options: Any,
    ) -> None:
        for name, count in {"steps": steps, "epochs": epochs}.items():
            if count is not None:
                check_number("CurriculumLoader", name, count, whole=True, at_least=1)
        loading = loading_of(dataset, batch_size, num_workers, collate_fn, options, group_by_length)
        self.dataset, self.batch_size = loading.dataset, loading.batch_size
        self.grow, ranks = as_grow(grow), Ranks(process_group)
        rows = self.batch_size * ranks.size
        planned = steps and steps * (epochs or 1) * rows
        feed = feed_of(loading, curriculum, task_of, mixed, planned, epochs, shuffles=bool(grow))
        if feed.chooser.wants_seed and ranks.size < Ranks().size:
            raise InputError(
                "The ranks outside process_group need the same rows, and cannot be told the run's "
                "seed. Give the curriculum, selection or mixture a seed=, the same on every rank."
            )
        self.curriculum: Any = feed.chooser
        self._ledger = Ledger(feed.chooser, record, ranks)
        self._batches = Batches(self._ledger, feed, loading)
        natural = feed.steps_per_pass(self._batches.step)
        if (epochs or loading.dataset is not dataset) and not (steps or feed.chooser.steps):
            if has_streams(self.dataset):
                raise InputError("A stream has no length to count epochs by. Give steps=.")
            steps = loading.steps_of_an_epoch(feed.dataset, rows)
        if epochs:
            self._ledger.epochs = own_epochs(feed.chooser, epochs, steps, scheduler)
            steps = self._ledger.epochs.full
        elif scheduler is not None:
            raise InputError("A scheduler is moved on only where epochs get shorter. Give epochs=.")
        if total := steps and steps * (epochs or 1):
            self._batches.check_plan(total, "Lower steps or leave it out, or raise max_epochs.")
            feed.chooser.expect(total)
        if self.grow:
            self.grow.plan(self.grow.steps or feed.chooser.steps or total)
            self.grow.reach(-1)
        self.steps = steps or feed.chooser.steps or (None if feed.ends_itself else natural)
        self._length = min(self.steps, feed.chooser.steps or self.steps) if self.steps else natural
        self._rates = Rates() if epochs and scheduler is None and feed.chooser.shortens else None
        if feed.chooser.looks_first and not callable(score):
            raise InputError(
                "This selector looks at candidates before it picks. Give the loader score=, a "
                "function of a batch that returns the model's loss on each of its rows."
            )
        if score:
            self._batches.score = torch.no_grad()(lambda batch, _: score(_on_device(batch)))
        self._strict = strict
        self._pass_began = self._iterators = 0
        self._met_plan = False
        self._reader = Reader(feed.chooser.rule, _CURE, self._batches.one_row)
        self._latest: dict[int, Cut] = {}  # as it was on the CPU, by its choice's id
        self._put_off: list[tuple[Choice, dict[str, Any]]] = []

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("This CurriculumLoader has no end that is known. Give it steps=.")
        epochs = self._ledger.epochs
        return epochs.length if epochs else self._length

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
        self._catch_up()
        epochs = ledger.epochs
        for batch in batches.stream(self._steps_left(), seed_sparingly=True):
            if self.grow:
                self.grow.reach(ledger.steps_done, epochs.planned if epochs else None)
            choice, cut = batches.advance(), self.grow.cut(batch) if self.grow else Cut(batch)
            self._met_plan = ledger.steps_done == self.curriculum.steps
            self._latest = {choice.id: cut}
            if self._rates and ledger.steps_done <= min(RATES_WATCHED, self.steps or 0):
                with self._rates.watching():
                    yield choice, _on_device(cut.batch)
            else:
                yield choice, _on_device(cut.batch)
            if mine != self._iterators:
                raise InputError(
                    "This iterator is out of date: the loader has since loaded a state or begun "
                    "another. Start a new loop over the loader."
                )
            self._catch_up()
            if epochs:
                epochs.keep_pace(ledger.steps_done)
            if ledger.steps_done == _MOST_UNHEARD:
                self._refuse_no_feedback()
        self._pass_began = ledger.steps_done
        ledger.finish()
        if epochs and epochs.number == epochs.count:
            epochs.finish(ledger.steps_done)

    def observe(self, draw: Choice, /, **metrics: Any) -> None:
        """Give training feedback. Over ranks, `cost` is summed and the rest averaged.

        For a mixed draw or a pick, a metric such as `loss` has one value for each row of this
        rank's batch. In a mixed draw, each value goes to its own row's task.
        """
        if self.grow:
            metrics = {name: self._by_row(draw, value) for name, value in metrics.items()}
        self._ledger.observe(draw, **metrics)

    @contextmanager
    def observing(self, draw: Choice, batch: Any = None, /, **metrics: Any) -> Iterator[None]:
        """Find each row's loss in a forward pass, and `observe` it, for a mixed draw or a pick.

            with loader.observing(draw):
                loss = model(**batch).loss

        The loss must be made from PyTorch's own functions, such as `cross_entropy`, and finished
        inside the block. A pick's weights are applied to its gradient. Give the `batch` only if
        your loop has itself put the rows end to end.
        """
        known = draw.by_row()
        weights = known.get("weights", np.ones(draw.width or self.batch_size))
        if "loss" in self.curriculum.needs.training or (weights != 1).any():
            batch = self._latest.get(draw.id) if batch is None else batch
            with self._reader.terms(weights, batch, known.get("amounts")) as terms:
                yield
            losses = self._reader.read_block(terms)
            self._observe_losses(draw, losses if draw.width else losses.nanmean(), metrics)
        else:
            yield
            self.observe(draw, **metrics)

    def weighted_loss(self, pick: Choice, losses: torch.Tensor, /, **metrics: Any) -> torch.Tensor:
        """Observe each row's loss, and return their mean under the pick's weights, to train on."""
        weighted = pick.weighted(losses := self._by_row(pick, losses))
        self._observe_losses(pick, losses, metrics)
        return weighted

    def report(self, scores: Mapping[Any, Any]) -> None:
        """Give one round of validation. A task is averaged over the ranks that scored it.

        A selection has no tasks, so give it plain `{metric: value}`, for the record.
        """
        self._catch_up()
        self._ledger.report(scores)

    def probe(self, draw: Draw) -> Any:
        """The fresh batch on which to measure `probe_loss` and `probe_loss_after` for `draw`."""
        return _on_device(self._batches.rebuild(self.curriculum.probe(draw))[0])

    def figures(self) -> dict[str, float]:
        """Where the curriculum stands, and each source's amount and epochs, for your logger."""
        return self._ledger.figures() | (self.grow.figures() if self.grow else {})

    def explain(self) -> str:
        """What it is doing now and why, and what shorter epochs and smaller sizes have saved."""
        epochs = self._ledger.epochs
        said = epochs.explain(self._ledger.steps_done) if epochs else self.curriculum.explain()
        return f"{said} {self.grow.explain()}" if self.grow else str(said)

    def finish(self) -> None:
        """Close the record after a `break`. The end of a pass does so itself."""
        self._catch_up()
        self._ledger.finish()

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to carry on exactly, the curriculum included, as JSON types."""
        self._catch_up()
        own = {"pass_began": self._pass_began, "grow": self.grow and self.grow.state_dict()}
        return self._ledger.state_dict() | own

    def load_state_dict(self, state: Mapping[str, Any], strict: bool | None = None) -> list[str]:
        """Carry on from `state_dict()`, on every rank, before iterating.

        A state saved with other tasks, data or options is refused, unless `strict` is False. Then
        what still applies carries over, such as the place in each source that was kept. Sentences
        that say what was done are returned, and given as a warning.
        """
        strict = self._strict if strict is None else strict
        notes = self._ledger.load_state_dict(state, strict, "the loader or its load_state_dict")
        self._pass_began = state.get("pass_began", 0)  # another adapter's state has no passes
        if self.grow and state.get("grow"):
            notes += self.grow.load_state_dict(state["grow"], strict)
        self._iterators += 1
        self._met_plan, self._put_off = False, []
        return notes

    def _steps_left(self) -> int | None:
        """The steps that remain of the present pass, within the chooser's plan."""
        done, plan = self._ledger.steps_done, self.curriculum.steps
        if epochs := self._ledger.epochs:
            epochs.keep_pace(done)
            if not epochs.begin(done):
                raise InputError(
                    f"All {epochs.count:,} epochs have been trained, and the loader is looped over "
                    "again. Give it the epochs= of your loop, and evaluate with another loader."
                )
            return max(0, epochs.end - done)
        if not self.steps:
            return None
        if done >= self._pass_began + self.steps:
            self._pass_began = done  # the last pass was left on its last batch
        end = self._pass_began + self.steps
        if plan and done >= plan and self._met_plan:
            raise InputError(
                f"All {plan:,} planned steps have been taken, and the loader is looped over again. "
                "A Selection's steps count the whole run. For a loop of epochs, give it the total, "
                "and give the loader the steps= of one epoch."
            )
        if plan and (self._pass_began < plan or self._pass_began == done):
            end, self._met_plan = max(done, min(end, plan)), done >= plan
        return end - done

    def _by_row(self, choice: Choice, values: Any) -> Any:
        """A row that was cut up has the mean of its pieces' values."""
        cut = self._latest.get(choice.id) if isinstance(choice, Choice) else None
        return cut.by_row(values, choice.width) if cut and choice.width else values

    def _observe_losses(self, choice: Choice, losses: torch.Tensor, metrics: Any) -> None:
        if losses.is_cpu or self._ledger.ranks.size > 1:
            self.observe(choice, **metrics | {"loss": losses})
        else:  # a copy now would leave the device idle until the backward pass is launched
            self._put_off.append((choice, metrics | {"loss": losses.detach().clone()}))

    def _catch_up(self) -> None:
        while self._put_off:
            choice, metrics = self._put_off.pop(0)
            self.observe(choice, **metrics)

    def _refuse_no_feedback(self) -> None:
        chooser = self.curriculum
        is_patient = chooser.warn_after is None or chooser.warn_after > PATIENCE
        if chooser.is_unheard and not (is_patient or self._ledger.screen.skipped["training"]):
            raise chooser.no_feedback(f"{_MOST_UNHEARD} steps")


def _on_device(batch: Any) -> Any:
    """`Accelerator.prepare` hands this loader back untouched, so it moves its own batches."""
    accelerate = sys.modules.get("accelerate")
    if accelerate and accelerate.state.is_initialized():
        return accelerate.utils.send_to_device(batch, accelerate.PartialState().device)
    return batch
