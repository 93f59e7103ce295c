"""GRPO's prompt groups: chosen by a curriculum or a selection, kept whole, and scored."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from syllabi.adapters._shared.ledger import Ledger
from syllabi.core.errors import InputError
from syllabi.data.feeds import Entry, Feed

METRICS = frozenset({"reward", "reward_variance", "spread", "abs_advantage", "cost"})

_ROUNDING = 2e-7  # relative, as the host holds rewards in float32

Metrics = dict[str, float]


class PromptGroups:
    """Deals generations of `prompts` groups, each `completions` copies of one row.

    The host takes each generation for `repeats` micro-batches in a row, so its count of
    micro-batches, `position`, says which generation is in use. Feedback waits for the optimiser
    step, so that a checkpoint never holds feedback that its weights have not learned from.
    A choice's notes in the ledger are its "rows", and whether it has been "counted".
    """

    finished = False  # a plan that the prompts cannot fill is refused

    def __init__(
        self, ledger: Ledger, feed: Feed, prompts: int, completions: int, repeats: int
    ) -> None:
        self._ledger, self._feed = ledger, feed
        self._prompts, self._completions, self._repeats = prompts, completions, repeats
        self._scored: dict[int, list[Metrics]] = {}  # by choice, until the optimiser step
        self._generation = 0  # that of the oldest choice in flight
        ledger.feed = feed

    @property
    def is_capped(self) -> bool:
        """Whether a cap on repeats will end the prompts."""
        return self._feed.rows_left() < math.inf

    def start_at(self, position: int) -> None:
        """Give the oldest choices in flight to the generation at `position`."""
        self._generation = position // self._repeats

    def generations_until(self, position: int) -> int:
        """How many generations a run needs to train up to `position`."""
        return math.ceil(position / self._repeats)

    def check_plan(self, position: int) -> None:
        """Refuse to train up to `position`, if a cap on repeats leaves too few prompts."""
        generations = self.generations_until(position) - self._generation - len(self._in_flight())
        if (wanted := generations * self._prompts) > (left := self._feed.rows_left()):
            raise InputError(
                f"The run needs {wanted:,} more prompts, but within max_epochs the data has "
                f"{left:,}. Lower max_steps or num_train_epochs, or raise max_epochs."
            )

    def batches(self, position: int) -> Iterator[list[dict[str, Any]]]:
        """This rank's part of the generation for each micro-batch, from `position` on."""
        self._retire(position)
        self._ledger.begin()
        return itertools.islice(self._batches(), position % self._repeats, None)

    def score(
        self, position: int, rewards: np.ndarray, successes: np.ndarray | None, lengths: list[int]
    ) -> None:
        """Take a generation's rewards from all ranks, and its completions' lengths on this one."""
        prompts = [(x.choice.id, row) for x in self._at(position) for row in x.notes["rows"]]
        same = {"prompts": [f"draw {number} of row {row}" for number, row in prompts]}
        tokens = np.concatenate(self._ledger.ranks.gather(lambda: lengths, same))
        parts = np.arange(len(rewards)).reshape(-1, self._completions)
        self._scored |= {number: [] for number, _ in prompts}
        for (number, _), part in zip(prompts, parts, strict=True):
            metrics = _group_metrics(rewards[part]) | {"cost": max(1.0, tokens[part].sum())}
            if successes is not None and not np.isnan(successes[part]).all():
                metrics["success"] = np.nanmean(successes[part])
            self._scored[number].append(metrics)

    def weights(self, position: int) -> np.ndarray | None:
        """A weight for each of this rank's completions in the generation, if they have any."""
        weights = self._at(position)[0].choice.by_row().get("weights")
        return None if weights is None else self._by_completion(weights)

    def stepped(self, position: int) -> None:
        """After an optimiser step, give the feedback of the groups that were scored in it."""
        choices, cost = [], 0.0
        for choice, notes in self._ledger.in_flight.values():
            # A choice is scored again if the run resumed within its generation.
            if (groups := self._scored.pop(choice.id, None)) and not notes["counted"]:
                notes["counted"] = True
                choices.append(choice)
                cost += float(sum(metrics["cost"] for metrics in groups))
                self._tell(choice, groups)
        self._retire(position)
        self._ledger.trained(choices, cost)

    def _tell(self, choice: Any, groups: list[Metrics]) -> None:
        names = set().union(*groups)
        if self._ledger.chooser.lacks(names):
            return self._ledger.skip(choice, "no completion of a prompt was given a score")
        metrics = {name: np.array([each.get(name, np.nan) for each in groups]) for name in names}
        return self._ledger.tell(choice, metrics | {"cost": metrics["cost"].sum()})

    def _in_flight(self) -> list[list[Entry]]:
        """The choices in flight, by generation."""
        generations: list[list[Entry]] = []
        held = self._prompts
        for entry in self._ledger.in_flight.values():
            if held == self._prompts:
                generations.append([])
                held = 0
            generations[-1].append(entry)
            held += len(entry.notes["rows"])
        if held != self._prompts:
            raise InputError(
                f"The saved run had {held:,} prompts a generation, and this one has "
                f"{self._prompts:,}. Resume with the same generation_batch_size and "
                "num_generations."
            )
        return generations

    def _at(self, position: int) -> list[Entry]:
        return self._in_flight()[position // self._repeats - self._generation]

    def _choose(self) -> list[Entry]:
        chosen = self._feed.choose_apart(self._prompts)
        return [self._ledger.enter(choice, notes | {"counted": False}) for choice, notes in chosen]

    def _batches(self) -> Iterator[list[dict[str, Any]]]:
        for generation in itertools.chain(self._in_flight(), iter(self._choose, None)):
            rows = [row for entry in generation for row in entry.notes["rows"]]
            batch = self._feed.dataset.__getitems__(self._by_completion(rows).tolist())
            yield from itertools.repeat(batch, self._repeats)

    def _by_completion(self, by_prompt: Any) -> np.ndarray:
        # Ranks take consecutive pieces, as the host expects when it gathers the rewards.
        ranks = self._ledger.ranks
        return np.repeat(by_prompt, self._completions).reshape(ranks.size, -1)[ranks.rank]

    def _retire(self, position: int) -> None:
        for generation in self._in_flight()[: position // self._repeats - self._generation]:
            for choice, _ in generation:
                self._ledger.settle(choice)
        self.start_at(position)


@np.errstate(invalid="ignore", over="ignore")  # the ledger skips what is not finite
def _group_metrics(rewards: np.ndarray) -> Metrics:
    scored = rewards[~np.isnan(rewards)]
    if not scored.size:
        return {}
    mean, variance = scored.mean(), scored.var()
    alike = np.sqrt(variance) <= _ROUNDING * abs(mean)
    spread = 0.0 if alike else np.abs(scored - mean).mean() / np.sqrt(variance)
    return {"reward": mean, "reward_variance": variance, "spread": spread, "abs_advantage": spread}
