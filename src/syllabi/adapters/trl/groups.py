"""GRPO's prompt groups: chosen by a curriculum or a selection, kept whole, and scored."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from syllabi.adapters._shared.ledger import Entry, Ledger
from syllabi.adapters._shared.pick_ledger import PickLedger
from syllabi.core.errors import InputError
from syllabi.data.dealer import Dealer
from syllabi.data.order import rows_by_task
from syllabi.data.rows import RowTasks, count_rows

METRICS = frozenset({"reward", "reward_variance", "abs_advantage", "cost"})

_LEAST_SPREAD = 1e-4  # as in TRL's own advantages

Metrics = dict[str, float]


class PromptGroups(ABC):
    """Deals generations of `prompts` groups, each `completions` copies of one row.

    The host takes each generation for `repeats` micro-batches in a row, so its count of
    micro-batches, `position`, says which generation is in use. Feedback waits for the optimiser
    step, so that a checkpoint never holds feedback that its weights have not learned from.
    A draw's second note in the ledger says whether it has been counted.
    """

    _draws_a_generation: int
    finished = False  # a plan that the prompts cannot fill is refused
    is_capped = False

    def __init__(
        self, dataset: Any, ledger: Ledger, prompts: int, completions: int, repeats: int
    ) -> None:
        self.prompts = prompts
        self._dataset = dataset
        self._ledger = ledger
        self._completions = completions
        self._repeats = repeats
        self._scored: dict[int, list[Metrics]] = {}  # each draw's groups, until the optimiser step
        self._generation = 0  # that of the oldest draw in flight

    def start_at(self, position: int) -> None:
        """Give the oldest draws in flight to the generation at `position`."""
        self._generation = position // self._repeats

    def check_plan(self, position: int) -> None:  # noqa: B027
        """Refuse to train up to `position`, if a cap on repeats leaves too few prompts."""

    def batches(self, position: int) -> Iterator[list[dict[str, Any]]]:
        """This rank's part of the generation for each micro-batch, from `position` on."""
        self._retire(position)
        self._ledger.begin()
        return itertools.islice(self._generations(), position % self._repeats, None)

    def score(
        self, position: int, rewards: np.ndarray, successes: np.ndarray | None, lengths: list[int]
    ) -> None:
        """Take a generation's rewards from all ranks, and its completions' lengths on this one."""
        entries = self._entries_at(position)
        names = [
            f"draw {each.draw.id} of row {row}" for each in entries for row in self._rows(each)
        ]
        tokens = np.concatenate(self._ledger.ranks.gather(lambda: lengths, same={"prompts": names}))
        parts = np.arange(len(rewards)).reshape(len(entries), -1, self._completions)
        for (draw, _), its_parts in zip(entries, parts, strict=True):
            groups = self._scored[draw.id] = []
            for part in its_parts:
                metrics = _group_metrics(rewards[part]) | {"cost": max(1.0, tokens[part].sum())}
                if successes is not None and not np.isnan(successes[part]).all():
                    metrics["success"] = np.nanmean(successes[part])
                groups.append(metrics)

    def weights(self, position: int) -> np.ndarray | None:
        """A weight for each of this rank's completions in the generation, if they have any."""
        return None

    def stepped(self, position: int) -> None:
        """After an optimiser step, give the feedback of the groups that were scored in it."""
        draws, cost = [], 0.0
        for draw, notes in self._entries:
            groups, (_, counted) = self._scored.pop(draw.id, None), notes
            # A draw is scored again if the run resumed within its generation.
            if groups is None or counted:
                continue
            notes[1] = True
            draws.append(draw)
            cost += float(sum(metrics["cost"] for metrics in groups))
            self._tell(draw, groups)
        self._retire(position)
        self._ledger.trained(draws, cost)

    @abstractmethod
    def _draw(self) -> Entry:
        """Put a new draw in flight."""

    @abstractmethod
    def _rows(self, entry: Entry) -> list[int]:
        """A draw's prompts."""

    @abstractmethod
    def _tell(self, draw: Any, groups: list[Metrics]) -> None:
        """Give a draw the metrics of its prompts' groups."""

    @property
    def _entries(self) -> list[Entry]:
        return list(self._ledger.in_flight.values())

    def _entries_at(self, position: int) -> list[Entry]:
        return self._entries[self._spent(position) :][: self._draws_a_generation]

    def _spent(self, position: int) -> int:
        """How many draws in flight belong to generations before the one at `position`."""
        return (position // self._repeats - self._generation) * self._draws_a_generation

    def _generations(self) -> Iterator[list[dict[str, Any]]]:
        entries = itertools.chain(self._entries, iter(self._draw, None))
        while True:
            generation = itertools.islice(entries, self._draws_a_generation)
            rows = [row for entry in generation for row in self._rows(entry)]
            batch = self._dataset.__getitems__(self._by_completion(rows).tolist())
            yield from itertools.repeat(batch, self._repeats)

    def _by_completion(self, by_prompt: Any) -> np.ndarray:
        # Ranks take consecutive pieces, as the host expects when it gathers the rewards.
        ranks = self._ledger.ranks
        return np.repeat(by_prompt, self._completions).reshape(ranks.size, -1)[ranks.rank]

    def _retire(self, position: int) -> None:
        for draw, _ in self._entries[: self._spent(position)]:
            self._ledger.settle(draw)
        self.start_at(position)


class DrawnGroups(PromptGroups):
    """A curriculum's groups: one draw for each prompt, whose row is the draw's first note."""

    def __init__(
        self, dataset: Any, ledger: Ledger, task_of: RowTasks | Dealer, **sizes: int
    ) -> None:
        super().__init__(dataset, ledger, **sizes)
        self._draws_a_generation = self.prompts
        curriculum = ledger.curriculum
        if not isinstance(task_of, Dealer):
            rows = rows_by_task(dataset, curriculum.tasks, task_of, curriculum.seed)
            task_of = Dealer(rows, curriculum)
        self._dealer, self.is_capped = task_of, task_of.laps is not None
        self.state_dict, self.load_state_dict = task_of.state_dict, task_of.load_state_dict
        ledger.data = self

    def check_plan(self, position: int) -> None:
        generations = math.ceil(position / self._repeats) - self._generation
        wanted = generations * self.prompts - len(self._ledger.in_flight)
        if wanted > (left := self._dealer.rows_left()):
            raise InputError(
                f"The run needs {wanted:,} more prompts, but with max_epochs={self._dealer.laps:g} "
                f"the data has {left:,}. Lower max_steps or num_train_epochs, or raise max_epochs."
            )

    def recount(self, state: Mapping[str, Any], old: Sequence[int | None] | None) -> None:
        """For the ledger. After a change, the rows of the draws in flight have other numbers."""
        if old is not None:
            self._ledger.in_flight.clear()
        self._dealer.recount(state, ())

    def figures(self) -> dict[str, float]:
        """For the ledger."""
        return self._dealer.rows.figures() if self._dealer.rows.tasks.sizes else {}

    def _draw(self) -> Entry:
        entries = self._entries
        entry = self._ledger.draw()
        generation = entries[len(entries) - len(entries) % self.prompts :]
        beside = {row for draw, (row, _) in generation if draw.task == entry.draw.task}
        self._dealer.expect(entry.draw)
        hand = self._dealer.deal_one(entry.draw, 1, beside=beside)
        self._dealer.commit(hand)
        entry.notes[:] = hand.rows[0], False
        return entry

    def _rows(self, entry: Entry) -> list[int]:
        return entry.notes[:1]

    def _tell(self, draw: Any, groups: list[Metrics]) -> None:
        (metrics,) = groups
        if all(name in metrics for name in self._ledger.curriculum.needs.training):
            self._ledger.tell(draw, metrics)
        else:
            self._ledger.skip(draw, "no completion of a prompt was given a score")


class PickedGroups(PromptGroups):
    """A selection's groups: one pick for each generation."""

    _ledger: PickLedger
    _draws_a_generation = 1

    def __init__(self, dataset: Any, ledger: PickLedger, **sizes: int) -> None:
        super().__init__(dataset, ledger, **sizes)
        if (size := count_rows(dataset)) != ledger.selection.size:
            raise InputError(
                f"The Selection is for {ledger.selection.size:,} rows, and the dataset has "
                f"{size:,}. Build it with len(dataset), after any filtering."
            )
        if size < self.prompts:
            raise InputError(
                f"A generation takes {self.prompts:,} different prompts, and the dataset has "
                f"{size:,}. Add prompts, or lower generation_batch_size."
            )

    def weights(self, position: int) -> np.ndarray:
        ((pick, _),) = self._entries_at(position)
        return self._by_completion(pick.weights)

    def _draw(self) -> Entry:
        entry = self._ledger.pick(self.prompts)
        entry.notes.append(False)
        return entry

    def _rows(self, entry: Entry) -> list[int]:
        if len(rows := entry.draw.rows) != self.prompts:
            raise InputError(
                f"The saved run had {len(rows):,} prompts a generation, and this one has "
                f"{self.prompts:,}. Resume with the same generation_batch_size and num_generations."
            )
        return rows.tolist()

    def _tell(self, draw: Any, groups: list[Metrics]) -> None:
        self._ledger.tell(draw, {"success": [metrics.get("success", np.nan) for metrics in groups]})


@np.errstate(invalid="ignore", over="ignore")  # the ledger skips what is not finite
def _group_metrics(rewards: np.ndarray) -> Metrics:
    scored = rewards[~np.isnan(rewards)]
    if not scored.size:
        return {}
    mean, variance = scored.mean(), scored.var()
    return {
        "reward": mean,
        "reward_variance": variance,
        "abs_advantage": np.abs(scored - mean).mean() / (np.sqrt(variance) + _LEAST_SPREAD),
    }
