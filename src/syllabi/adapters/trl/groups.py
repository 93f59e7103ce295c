"""GRPO's prompt groups: drawn one prompt at a time, kept whole, and scored as one draw each."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from syllabi.adapters._data.rows import Rows, RowTasks
from syllabi.adapters._shared.ledger import Entry, Ledger

METRICS = frozenset({"reward", "reward_variance", "abs_advantage", "cost"})

_LEAST_SPREAD = 1e-4  # as in TRL's own advantages


class PromptGroups:
    """Deals generations of `prompts` groups, each `completions` copies of one row.

    The host takes each generation for `repeats` micro-batches in a row, so its count of
    micro-batches, `position`, says which generation is in use. Feedback waits for the optimiser
    step, so that a checkpoint never holds feedback that its weights have not learned from.
    The ledger notes each draw's row, and whether it has been counted.
    """

    def __init__(
        self,
        dataset: Any,
        ledger: Ledger,
        task_of: RowTasks,
        prompts: int,
        completions: int,
        repeats: int,
    ) -> None:
        self.prompts = prompts
        self._dataset = dataset
        self._ledger = ledger
        self._completions = completions
        self._repeats = repeats
        self._rows = Rows(dataset, ledger.curriculum.tasks, task_of, ledger.curriculum.seed)
        self._scored: dict[int, dict[str, float]] = {}  # by draw, until the optimiser step
        self._generation = 0  # that of the oldest group in flight
        ledger.data = self._rows

    def start_at(self, position: int) -> None:
        """Give the oldest groups in flight to the generation at `position`."""
        self._generation = position // self._repeats

    def batches(self, position: int) -> Iterator[list[dict[str, Any]]]:
        """This rank's part of the generation for each micro-batch, from `position` on."""
        self._retire(position)
        self._ledger.begin()
        return itertools.islice(self._generations(), position % self._repeats, None)

    def score(
        self, position: int, rewards: np.ndarray, successes: np.ndarray | None, lengths: list[int]
    ) -> None:
        """Take a generation's rewards from all ranks, and its completions' lengths on this one."""
        groups = self._groups[self._spent(position) :][: self.prompts]
        same = {"prompts": [f"draw {draw.id} of row {row}" for draw, (row, _) in groups]}
        tokens = np.concatenate(self._ledger.ranks.gather(lambda: lengths, same=same))
        parts = np.arange(len(rewards)).reshape(self.prompts, self._completions)
        for (draw, _), part in zip(groups, parts, strict=True):
            metrics = _group_metrics(rewards[part]) | {"cost": max(1.0, tokens[part].sum())}
            if successes is not None and not np.isnan(successes[part]).all():
                metrics["success"] = np.nanmean(successes[part])
            self._scored[draw.id] = metrics

    def stepped(self, position: int) -> None:
        """After an optimiser step, give the feedback of the groups that were scored in it."""
        ledger, draws, cost = self._ledger, [], 0.0
        for draw, notes in self._groups:
            metrics, (_, counted) = self._scored.pop(draw.id, None), notes
            # A group is scored again if the run resumed within its generation.
            if metrics is None or counted:
                continue
            notes[1] = True
            draws.append(draw)
            cost += float(metrics["cost"])
            if all(name in metrics for name in ledger.curriculum.needs.training):
                ledger.tell(draw, metrics)
            else:
                ledger.skip(draw, "no completion of a prompt was given a score")
        self._retire(position)
        ledger.trained(draws, cost)

    @property
    def _groups(self) -> list[Entry]:
        return list(self._ledger.in_flight.values())

    def _spent(self, position: int) -> int:
        """How many groups in flight belong to generations before the one at `position`."""
        return (position // self._repeats - self._generation) * self.prompts

    def _generations(self) -> Iterator[list[dict[str, Any]]]:
        ranks, groups = self._ledger.ranks, itertools.chain(self._groups, iter(self._draw, None))
        while True:
            rows = [row for _, (row, _) in itertools.islice(groups, self.prompts)]
            # Ranks take consecutive pieces, as the host expects when it gathers the rewards.
            copies = np.repeat(rows, self._completions).reshape(ranks.size, -1)
            batch = self._dataset.__getitems__(copies[ranks.rank].tolist())
            yield from itertools.repeat(batch, self._repeats)

    def _draw(self) -> Entry:
        groups = self._groups
        entry, places = self._ledger.draw(), self._rows.places
        generation = groups[len(groups) - len(groups) % self.prompts :]
        beside = {row for draw, (row, _) in generation if draw.task == entry.draw.task}
        index = self._ledger.curriculum.tasks.index(entry.draw.task)
        (row,), places[index] = self._rows.take(index, places[index], 1, beside)
        entry.notes[:] = row, False
        return entry

    def _retire(self, position: int) -> None:
        for draw, _ in self._groups[: self._spent(position)]:
            self._ledger.settle(draw)
        self.start_at(position)


@np.errstate(invalid="ignore", over="ignore")  # the ledger skips what is not finite
def _group_metrics(rewards: np.ndarray) -> dict[str, float]:
    scored = rewards[~np.isnan(rewards)]
    if not scored.size:
        return {}
    mean, variance = scored.mean(), scored.var()
    return {
        "reward": mean,
        "reward_variance": variance,
        "abs_advantage": np.abs(scored - mean).mean() / (np.sqrt(variance) + _LEAST_SPREAD),
    }
