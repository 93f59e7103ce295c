"""The mechanism under every adapter that trains on a dataset: draws in, batches out."""

import dataclasses
import itertools
import json
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from syllabi.adapters._data.fetching import Fetcher, Order
from syllabi.adapters._data.rows import PerRow, Rows, spread, stable_generator
from syllabi.adapters._shared.hosts import require_curriculum
from syllabi.adapters._shared.ranks import Ranks, combine, numbers
from syllabi.adapters.recording import Recorder, attached
from syllabi.core import encoding
from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError, check_number, listing
from syllabi.core.measuring import FROM_LOSS
from syllabi.core.versions import check_format

FORMAT = 1

T = TypeVar("T")

_GOLDEN = 0x9E37_79B9  # spreads one draw's seed over its micro-batches and ranks


@dataclasses.dataclass(slots=True)
class _Job:
    draw: Draw
    probs: list[float] | None  # the distribution at draw time, for a mixed batch
    counts: dict[int, int]  # rows by task; it and `rows` are filled in by `_orders`
    rows: list[int]


class Feed:
    """Makes one draw per optimiser step, and `micro_batches` batches of it on each rank.

    Hosts and workers read ahead, so a draw stays in flight until the adapter calls `advance`:

        batches = feed.batches(steps)    # bare batches, for the host
        draw = feed.current              # at the start of an optimiser step
        feed.observe(feed.advance(), loss=...)    # at its end
        feed.report(scores)              # after validation
        feed.finish()                    # at the end of training

    `batch_size` counts the rows of one micro-batch on one rank. Under DDP, every rank must call
    `batches`, `observe` and `report`. `options` go to `DataLoader`. With `seed_sparingly`, batches
    loaded in this process go through a `Seeder`; `rebuild` may then differ where that slips.
    """

    def __init__(
        self,
        dataset: Any,
        curriculum: Curriculum,
        *,
        task_of: PerRow,
        batch_size: int,
        micro_batches: int = 1,
        mixed: bool = False,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        record: Recorder | None = None,
        process_group: Any = None,
        seed_sparingly: bool = False,
        **options: Any,
    ) -> None:
        require_curriculum(curriculum)
        check_number("The loader", "batch_size", batch_size, whole=True, at_least=1)
        if mixed and curriculum.needs.training:
            raise InputError(
                f"{type(curriculum.syllabus).__name__} credits each batch's "
                f"{listing(curriculum.needs.training)} to one task, and a mixed batch has several. "
                "Remove mixed=True, or use a syllabus that needs no training feedback."
            )
        self.curriculum = curriculum
        self.batch_size = batch_size
        self.micro_batches = micro_batches
        self.mixed = mixed
        self.ranks = Ranks(process_group)
        self.steps_done = 0
        self._seed_sparingly = seed_sparingly
        self._fetcher = Fetcher(dataset, collate_fn, num_workers, options)
        self._rows = Rows(dataset, curriculum.tasks, task_of, curriculum.seed)
        self._taken = [0] * len(curriculum.tasks)  # by the draws no longer in flight
        self._in_flight: deque[_Job] = deque()
        self.record = attached(record, curriculum)

    def batches(self, steps: int | None = None) -> Iterator[Any]:
        """This rank's batches for the next `steps` draws, or for ever; those in flight come first.

        Call it after `load_state_dict`, and give up any earlier iterator.
        """
        self.ranks.gather(self._begin_record, same=self._replica())
        return self._fetcher.many(self._orders(steps))

    @property
    def current(self) -> Draw:
        """The draw being trained on: the oldest in flight."""
        return self._in_flight[0].draw

    @property
    def rows_per_draw(self) -> int:
        """The size of the global batch."""
        return self.batch_size * self.micro_batches * self.ranks.size

    def advance(self) -> Draw:
        """Count the current draw as trained, and return it. A resumed run will not repeat it."""
        job = self._in_flight.popleft()
        for index, count in job.counts.items():
            self._taken[index] += count
        self.steps_done += 1
        if self.record:
            self.record.trained([job.draw.task])
        return job.draw

    def rebuild(self, draw: Draw) -> list[Any]:
        """This rank's micro-batches for a draw in flight, or for `curriculum.probe(draw)`."""
        rows = next((job.rows for job in self._in_flight if job.draw == draw), None)
        if rows is None:
            index = self.curriculum.tasks.index(draw.task)
            rows = self._rows.sample(index, draw.seed, self.rows_per_draw)
        orders = self._share(draw.seed, rows, None, self.ranks.rank, self.ranks.size)
        return [self._fetcher.one(order) for order in orders]

    def observe(self, draw: Draw, /, **metrics: Any) -> None:
        """Give this rank's feedback. Costs are summed over the ranks, and the rest averaged.

        `forward_cost` is the cost of the extra forward passes, taken as training steps. If left
        out, each extra loss that the syllabus needs is charged at `cost`.
        """
        needed = self.curriculum.needs.training
        if not (needed or self.record) or not isinstance(draw, Draw):
            self.curriculum.observe(draw, **metrics)
            return
        shares = self._gather(
            lambda: numbers(metrics, (*needed, "cost", "forward_cost")), draw=(draw.id, draw.task)
        )
        values = combine(shares)
        cost = values.get("cost", 1.0)
        check_number("observe()", "cost", cost, above=0)
        forward = values.get("forward_cost", cost * len(FROM_LOSS.intersection(needed)))
        check_number("observe()", "forward_cost", forward, at_least=0)
        self.curriculum.observe(draw, **_unread(metrics, needed) | values)
        if self.record:
            self.record.charge(training=cost - 1, forward=forward)  # advance() charged 1

    def report(self, scores: Mapping[Any, Mapping[str, Any]]) -> None:
        """Give this rank's validation. Each task is averaged over the ranks that scored it."""
        tasks, asked = self.curriculum.tasks, self.curriculum.to_evaluate()
        names = [*self.curriculum.needs.validation, "cost"]
        if self.record and self.record.scoring:
            names.append(self.record.scoring.metric)

        def read() -> dict[int, dict[str, Any]]:
            if not isinstance(scores, Mapping) or not all(
                isinstance(metrics, Mapping) for metrics in scores.values()
            ):
                raise InputError(f"report() takes {{task: {{metric: value}}}}; got {scores!r:.80}.")
            return {
                tasks.index(task): _unread(metrics, names) | numbers(metrics, names)
                for task, metrics in scores.items()
            }

        shares = self._gather(read)
        merged = {
            tasks[index]: combine([share[index] for share in shares if index in share])
            for index in sorted(set().union(*shares))
        }
        self.curriculum.report(merged)
        if self.record:
            self.record.evaluated(merged, asked)

    def finish(self) -> None:
        """Close the record, if there is one. Training may still go on afterwards."""
        if self.record:
            self._begin_record()
            self.record.finish()

    def state_dict(self) -> dict[str, Any]:
        """The curriculum, the rows used, the draws in flight and the record, as JSON types."""
        index = self.curriculum.tasks.index
        return {
            "format": FORMAT,
            "data": self._data(),
            "ahead": self._fetcher.ahead,
            "curriculum": self.curriculum.state_dict(),
            "steps_done": self.steps_done,
            "taken": list(self._taken),
            "in_flight": [
                [job.draw.id, index(job.draw.task), job.draw.prob, job.draw.seed, job.probs]
                for job in self._in_flight
            ],
            "record": self.record and self.record.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from `state_dict()`, on every rank. A state that is refused changes nothing."""
        check_format("This loader state", state, FORMAT)
        if "curriculum" not in state:
            raise InputError("This state is not a loader's. Save and load loader.state_dict().")
        before, tasks = self.curriculum.state_dict(), self.curriculum.tasks
        self.curriculum.load_state_dict(state["curriculum"])
        try:
            if changes := encoding.differences(state["data"], self._data()):
                raise InputError(
                    f"This state was saved with different data: {'; '.join(changes)}. "
                    "Use the same rows in the same order, or start without the state."
                )
            taken = [int(count) for count, _ in zip(state["taken"], tasks, strict=True)]
            in_flight = deque(
                _Job(Draw(number, tasks[index], prob, seed), probs, {}, [])
                for number, index, prob, seed, probs in state["in_flight"]
            )
            steps_done, ahead = int(state["steps_done"]), state["ahead"]
            if self.record:
                self.record.load_state_dict(state["record"])
        except (LookupError, TypeError, ValueError) as error:
            self.curriculum.load_state_dict(before)
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"This loader state is damaged ({error!r}). Load an earlier one."
            ) from error
        self._taken, self._in_flight, self.steps_done = taken, in_flight, steps_done
        self._rows.seed = self.curriculum.seed
        if ahead != self._fetcher.ahead and any(self.curriculum.needs):
            warnings.warn(
                f"The saved run loaded {ahead} batches ahead and this one loads "
                f"{self._fetcher.ahead}, so feedback will act at other steps. For an exact resume, "
                "keep num_workers and prefetch_factor.",
                stacklevel=3,
            )

    def _orders(self, steps: int | None) -> Iterator[Order]:
        rank, size, total = self.ranks.rank, self.ranks.size, self.rows_per_draw
        taken = list(self._taken)
        jobs = itertools.chain(list(self._in_flight), iter(self._draw, None))
        for job in itertools.islice(jobs, steps):
            if job.probs is None:
                task = self.curriculum.tasks.index(job.draw.task)
                job.counts, job.rows = {task: total}, self._rows.take(task, taken[task], total)
                taken[task] += total
                watched = task if self._seed_sparingly else None
            else:
                watched, job.rows = None, []
                job.counts = spread(job.probs, total, job.draw.seed)
                for index, count in job.counts.items():
                    job.rows += self._rows.take(index, taken[index], count)
                    taken[index] += count
                # Or each rank and micro-batch would get only some of the tasks.
                stable_generator(job.draw.seed).shuffle(job.rows)
            yield from self._share(job.draw.seed, job.rows, watched, rank, size)

    def _draw(self) -> _Job:
        probs = self.curriculum.probs().tolist() if self.mixed else None
        job = _Job(self.curriculum.sample(), probs, {}, [])
        self._in_flight.append(job)
        return job

    def _share(
        self, seed: int, rows: list[int], task: int | None, rank: int, size: int
    ) -> list[Order]:
        width = self.batch_size
        return [
            ((seed + part * _GOLDEN) % 2**32, rows[part * width : (part + 1) * width], task)
            for part in range(rank, self.micro_batches * size, size)
        ]

    def _begin_record(self) -> None:
        if self.record:
            self.record.begin(writes=self.ranks.writes)

    def _data(self) -> dict[str, Any]:
        return self._rows.describe() | {"mixed": self.mixed}

    def _gather(self, read: Callable[[], T], **same: Any) -> list[T]:
        """Every rank's feedback, once the replicas are seen to agree."""

        def begin_and_read() -> T:
            self._begin_record()  # feedback may come before the first batch
            return read()

        if self.ranks.size > 1:
            same["draws"] = self.curriculum.step
            same["checksum of the distribution"] = zlib.crc32(self.curriculum.probs().tobytes())
        return self.ranks.gather(begin_and_read, same)

    def _replica(self) -> dict[str, Any] | None:
        if self.ranks.size == 1:
            return None
        state = json.dumps(self.curriculum.state_dict(), sort_keys=True)
        return self._data() | {
            "seed": self.curriculum.seed,
            "steps done": self.steps_done,
            "checksum of the state": zlib.crc32(state.encode()),
            "rows per draw": self.rows_per_draw,
            "batches ahead": self._fetcher.ahead,
            "recording": self.record is not None,
        }


def _unread(metrics: Mapping[str, Any], read: Any) -> dict[str, float]:
    """Stand-ins for the other metrics, so that an error can still name what was given."""
    return {name: 0.0 for name in metrics if name not in read and "cost" not in name}
