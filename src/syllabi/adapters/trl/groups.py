"""GRPO's prompt groups: drawn one prompt at a time, kept whole, and scored as one draw each."""

import itertools
import json
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from syllabi.adapters._data.rows import Rows, RowTasks
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters.recording import Recorder
from syllabi.core import encoding
from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError
from syllabi.core.versions import check_format

FORMAT = 1

METRICS = frozenset({"reward", "reward_variance", "abs_advantage", "cost"})

_LEAST_SPREAD = 1e-4  # as in TRL's own advantages


@dataclass(slots=True)
class _Group:
    draw: Draw
    row: int
    counted: bool = False
    metrics: dict[str, float] | None = None  # from scoring until the optimiser step


class PromptGroups:
    """Deals generations of `prompts` groups, each `completions` copies of one row.

    The host takes each generation for `repeats` micro-batches in a row, so its count of
    micro-batches, `position`, says which generation is in use. Feedback waits for the optimiser
    step, so that a checkpoint never holds feedback that its weights have not learned from.
    """

    def __init__(
        self,
        dataset: Any,
        curriculum: Curriculum,
        *,
        task_of: RowTasks,
        prompts: int,
        completions: int,
        repeats: int,
        record: Recorder | None,
    ) -> None:
        self.prompts = prompts
        self.steps_done = 0
        self._dataset = dataset
        self._curriculum = curriculum
        self._completions = completions
        self._repeats = repeats
        self._record = record
        self._ranks = Ranks()
        self._rows = Rows(dataset, curriculum.tasks, task_of, curriculum.seed)
        self._taken = [0] * len(curriculum.tasks)
        self._in_flight: deque[_Group] = deque()
        self._generation = 0  # that of the oldest group in flight

    def start_at(self, position: int) -> None:
        """Give the oldest groups in flight to the generation at `position`."""
        self._generation = position // self._repeats

    def batches(self, position: int) -> Iterator[list[dict[str, Any]]]:
        """This rank's part of the generation for each micro-batch, from `position` on."""
        self._retire(position)
        self._ranks.gather(self._begin_record, same=self._replica())
        return itertools.islice(self._generations(), position % self._repeats, None)

    def score(
        self, position: int, rewards: np.ndarray, successes: np.ndarray | None, lengths: list[int]
    ) -> None:
        """Take a generation's rewards from all ranks, and its completions' lengths on this one."""
        first = (position // self._repeats - self._generation) * self.prompts
        groups = list(itertools.islice(self._in_flight, first, first + self.prompts))
        same = {"prompts": [f"draw {group.draw.id} of row {group.row}" for group in groups]}
        tokens = np.concatenate(self._ranks.gather(lambda: lengths, same=same))
        parts = np.arange(len(rewards)).reshape(self.prompts, self._completions)
        for group, part in zip(groups, parts, strict=True):
            group.metrics = _group_metrics(rewards[part]) | {"cost": max(1.0, tokens[part].sum())}
            if successes is not None and not np.isnan(successes[part]).all():
                group.metrics["success"] = np.nanmean(successes[part])

    def stepped(self, position: int) -> None:
        """After an optimiser step, give the feedback of the groups that were scored in it."""
        tasks, cost = [], 0.0
        for group in self._in_flight:
            metrics, group.metrics = group.metrics, None
            # A group is scored again if the run resumed within its generation.
            if metrics is None or group.counted:
                continue
            group.counted = True
            tasks.append(group.draw.task)
            cost += float(metrics["cost"])
            # Reward functions return None for prompts that they cannot judge.
            if all(name in metrics for name in self._curriculum.needs.training):
                self._curriculum.observe(group.draw, **metrics)
        self._retire(position)
        self.steps_done += 1
        if self._record:
            self._record.trained(tasks, cost)

    def report(self, scores: Mapping[Any, Mapping[str, Any]]) -> None:
        """Give one round of validation. Its costs are this rank's, and the rest is shared."""
        asked = self._curriculum.to_evaluate()
        costs = self._ranks.gather(lambda: [metrics["cost"] for metrics in scores.values()])
        scores = {
            task: {**metrics, "cost": sum(shares)}
            for (task, metrics), *shares in zip(scores.items(), *costs, strict=True)
        }
        self._curriculum.report(scores)
        if self._record:
            self._ranks.gather(self._begin_record)
            self._record.evaluated(scores, asked)

    def finish(self) -> None:
        """Close the record, if there is one."""
        if self._record:
            self._begin_record()
            self._record.finish()

    def state_dict(self) -> dict[str, Any]:
        """The curriculum, the rows used, the groups in flight and the record, as JSON types."""
        index = self._curriculum.tasks.index
        return {
            "format": FORMAT,
            "data": self._rows.describe(),
            "curriculum": self._curriculum.state_dict(),
            "steps_done": self.steps_done,
            "taken": list(self._taken),
            "groups": [
                [g.draw.id, index(g.draw.task), g.draw.prob, g.draw.seed, g.row, g.counted]
                for g in self._in_flight
            ],
            "record": self._record and self._record.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from `state_dict()`, on every rank. A state that is refused changes nothing."""
        check_format("This checkpoint's curriculum", state, FORMAT)
        before, tasks = self._curriculum.state_dict(), self._curriculum.tasks
        try:
            self._curriculum.load_state_dict(state["curriculum"])
            if changes := encoding.differences(state["data"], self._rows.describe()):
                raise InputError(
                    f"This checkpoint was saved with different prompts: {'; '.join(changes)}. "
                    "Use the same rows in the same order, or do not resume."
                )
            taken = [int(count) for count, _ in zip(state["taken"], tasks, strict=True)]
            in_flight = deque(
                _Group(Draw(number, tasks[index], prob, seed), row, counted)
                for number, index, prob, seed, row, counted in state["groups"]
            )
            steps_done = int(state["steps_done"])
            if self._record:
                self._record.load_state_dict(state["record"])
        except (LookupError, TypeError, ValueError) as error:
            self._curriculum.load_state_dict(before)
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"This checkpoint's curriculum is damaged, or not from GRPO ({error!r}). "
                "Resume from another checkpoint."
            ) from error
        self._taken, self._in_flight, self.steps_done = taken, in_flight, steps_done
        self._rows.seed = self._curriculum.seed

    def _generations(self) -> Iterator[list[dict[str, Any]]]:
        groups = itertools.chain(list(self._in_flight), iter(self._draw, None))
        while True:
            rows = [group.row for group in itertools.islice(groups, self.prompts)]
            # Ranks take consecutive pieces, as the host expects when it gathers the rewards.
            copies = np.repeat(rows, self._completions).reshape(self._ranks.size, -1)
            batch = self._dataset.__getitems__(copies[self._ranks.rank].tolist())
            yield from itertools.repeat(batch, self._repeats)

    def _draw(self) -> _Group:
        draw = self._curriculum.sample()
        index = self._curriculum.tasks.index(draw.task)
        (row,) = self._rows.take(index, self._taken[index], 1)
        self._taken[index] += 1
        self._in_flight.append(_Group(draw, row))
        return self._in_flight[-1]

    def _retire(self, position: int) -> None:
        for _ in range((position // self._repeats - self._generation) * self.prompts):
            self._in_flight.popleft()
        self.start_at(position)

    def _begin_record(self) -> None:
        if self._record:
            self._record.begin(writes=self._ranks.writes)

    def _replica(self) -> dict[str, Any]:
        state = json.dumps(self._curriculum.state_dict(), sort_keys=True)
        return self._rows.describe() | {
            "seed": self._curriculum.seed,
            "checksum of the state": zlib.crc32(state.encode()),
            "recording": self._record is not None,
        }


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
