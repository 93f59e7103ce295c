"""The training data that Lightning is given."""

from collections.abc import Callable, Iterator
from typing import Any

from syllabi.adapters._shared.batches import Batches
from syllabi.adapters._shared.ledger import Ledger
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters.recording import Recorder
from syllabi.core.curriculum import Curriculum
from syllabi.core.errors import InputError, check_number
from syllabi.core.selection import Selection, Selector
from syllabi.data.adopting import loading_of
from syllabi.data.growth.grow import Grow, as_grow
from syllabi.data.mixing.mixture import feed_of
from syllabi.data.mixing.sources import has_streams
from syllabi.data.rows import PerRow


class LightningLoader:
    """The training data for `Trainer.fit`, with one draw per optimiser step.

    `batch_size` and `batches_per_epoch` are per device and before gradient accumulation, as
    elsewhere in Lightning; by default an epoch has as many rows as the dataset. Under `max_epochs`
    a selection's later epochs may be shorter. The other arguments are those of `CurriculumLoader`.

    The loader cannot know how long Lightning will train, so a `Mixture` whose rule needs a budget
    must be given `budget=`. Training stops when a cap on repeats has used up the data.
    """

    # Not a DataLoader: under DDP, Lightning would list a whole epoch of its draws and shuffle them.

    def __init__(
        self,
        dataset: Any,
        curriculum: Curriculum | Selection | Selector | None = None,
        *,
        task_of: PerRow | None = None,
        batch_size: int | None = None,
        batches_per_epoch: int | None = None,
        grow: Grow | str | None = None,
        group_by_length: PerRow | bool = False,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        mixed: bool | None = None,
        record: Recorder | None = None,
        **options: Any,
    ) -> None:
        if batches_per_epoch is not None:
            check_number(
                "LightningLoader", "batches_per_epoch", batches_per_epoch, whole=True, at_least=1
            )
        loading = loading_of(dataset, batch_size, num_workers, collate_fn, options, group_by_length)
        self.dataset, self.grow, self._loading = loading.dataset, as_grow(grow), loading
        feed = feed_of(loading, curriculum, task_of, mixed, shuffles=bool(grow))
        self.curriculum: Any = feed.chooser
        self.batches_per_epoch = batches_per_epoch
        self.source = Batches(Ledger(feed.chooser, record, Ranks()), feed, loading)
        if batches_per_epoch is None and has_streams(self.dataset):
            raise InputError("A stream has no length. Give the loader batches_per_epoch=.")
        # The callback's, while it fits.
        self.epoch: Callable[[], Iterator[Any]] | None = None
        self.resized: int | None = None

    def __len__(self) -> int:
        rows, data = self.source.batch_size * Ranks().size, self.source.feed.dataset
        return self.resized or self.batches_per_epoch or self._loading.steps_of_an_epoch(data, rows)

    def __iter__(self) -> Iterator[Any]:
        # A generator, because Lightning calls iter() before any callback can see the loader.
        if self.epoch is None:
            raise InputError(
                "A LightningLoader needs Trainer(callbacks=[CurriculumCallback()]), and must be "
                "the only training loader. Give a Tuner a plain DataLoader, and outside Lightning "
                "use CurriculumLoader."
            )
        yield from self.epoch()
