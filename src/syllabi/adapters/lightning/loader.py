"""The training data that Lightning is given."""

from collections.abc import Callable, Iterator
from typing import Any

from syllabi.adapters._shared.batches import Batches
from syllabi.adapters._shared.ledger import Ledger
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters.recording import Recorder
from syllabi.core.curriculum import Curriculum
from syllabi.core.errors import InputError, check_number
from syllabi.core.selection import Selection
from syllabi.data.mixing.mixture import feed_of
from syllabi.data.rows import PerRow


class LightningLoader:
    """The training data for `Trainer.fit`, with one draw per optimiser step.

    `batch_size` and `batches_per_epoch` are per device and before gradient accumulation, as
    elsewhere in Lightning. The other arguments are those of `CurriculumLoader`.

    The loader cannot know how long Lightning will train, so a `Mixture` whose rule needs a budget
    must be given `budget=`. Training stops when a cap on repeats has used up the data.
    """

    # Not a DataLoader: under DDP, Lightning would list a whole epoch of its draws and shuffle them.

    def __init__(
        self,
        dataset: Any,
        curriculum: Curriculum | Selection | None = None,
        *,
        task_of: PerRow | None = None,
        batch_size: int,
        batches_per_epoch: int,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        mixed: bool | None = None,
        record: Recorder | None = None,
        **options: Any,
    ) -> None:
        check_number(
            "LightningLoader", "batches_per_epoch", batches_per_epoch, whole=True, at_least=1
        )
        self.dataset = dataset
        feed = feed_of(dataset, curriculum, task_of, mixed, collate_fn)
        self.curriculum: Any = feed.chooser
        self.batches_per_epoch = batches_per_epoch
        ledger = Ledger(feed.chooser, record, Ranks())
        self.source = Batches(ledger, feed, batch_size, num_workers, collate_fn, options)
        self.epoch: Callable[[], Iterator[Any]] | None = None  # the callback's, while it fits

    def __len__(self) -> int:
        return self.batches_per_epoch

    def __iter__(self) -> Iterator[Any]:
        # A generator, because Lightning calls iter() before any callback can see the loader.
        if self.epoch is None:
            raise InputError(
                "A LightningLoader needs Trainer(callbacks=[CurriculumCallback()]), and must be "
                "the only training loader. Give a Tuner a plain DataLoader, and outside Lightning "
                "use CurriculumLoader."
            )
        yield from self.epoch()
