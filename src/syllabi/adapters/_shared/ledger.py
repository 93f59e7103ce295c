"""The bookkeeping that every adapter needs, so that an adapter only translates its host's hooks."""

import json
import secrets
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from syllabi.adapters._shared.epochs import Epochs
from syllabi.adapters._shared.ranks import Ranks, combine
from syllabi.adapters._shared.reading import COSTS, chargeable, read_feedback, read_scores
from syllabi.adapters._shared.screening import Screen
from syllabi.adapters.recording import Recorder
from syllabi.core.chooser import Chooser, run_seed
from syllabi.core.draws import Choice
from syllabi.core.errors import InputError
from syllabi.core.measuring import FROM_LOSS
from syllabi.core.migrations.checkpoints import LEDGER
from syllabi.core.values import unusable
from syllabi.data.feeds.feed import Entry, Feed

T = TypeVar("T")


class Ledger:
    """Keeps a chooser, its choices in flight and its record in step, on every rank.

        ledger.begin()                      # before training, and after any load_state_dict
        ledger.enter(choice)                # as far ahead as the host reads
        ledger.trained([choice], cost)      # at each optimiser step, or each episode's end
        ledger.observe(choice, loss=...)    # or `tell`, if every rank has the same metrics
        ledger.settle(choice)               # a resumed run will not repeat it
        ledger.report(scores)
        ledger.finish()

    Feedback that cannot be used is skipped and counted, and never ends a run that has had some.
    Every rank must call `begin`, `observe` and `report`. A step's feedback takes one copy from the
    device and one gather. A host with a seed of its own sets `run_seed`.
    """

    def __init__(self, chooser: Chooser, record: Recorder | None, ranks: Ranks) -> None:
        if not isinstance(chooser, Chooser):
            raise InputError(f"Give a Curriculum, a Selection or Ranges; got {chooser!r:.60}.")
        if not isinstance(record, Recorder | None):
            raise InputError(f"record must be a Recorder(folder); got {record!r:.60}.")
        if record:
            record.attach(chooser)
        self.chooser, self.record, self.ranks = chooser, record, ranks
        self.feed: Feed | None = None
        self.epochs: Epochs | None = None
        self.in_flight: dict[int, Entry] = {}  # by the choice's id, oldest first
        self.steps_done = 0
        self.run_seed: int | None = None
        self.screen = Screen()
        self._most_in_flight = 0

    def take_seed(self) -> None:
        """Give a chooser that has no seed the run's, as rank 0 has it."""
        if self.chooser.wants_seed:
            seeds = (self.run_seed, run_seed(), secrets.randbits(32))
            mine = next(seed for seed in seeds if seed is not None)
            self.chooser.follow(self.ranks.gather(lambda: mine)[0])
            if self.feed:
                self.feed.rewind()

    def begin(self, **same: Any) -> None:
        """Open the record, and see that the ranks agree on their state and on `same`."""
        self.take_seed()
        if self.ranks.size > 1:
            state = json.dumps(self.chooser.state_dict(), sort_keys=True)
            same |= (self.feed.identity() if self.feed else {}) | {
                "seed": self.chooser.seed,
                "steps done": self.steps_done,
                "checksum of the state": zlib.crc32(state.encode()),
                "recording": self.record is not None,
            }
        self.ranks.gather(self._begin_record, same)

    def enter(self, choice: Choice, notes: dict[str, Any] | None = None) -> Entry:
        """Put a new choice in flight, and so in checkpoints, until it is settled."""
        self.chooser.awaiting(earlier := len(self.in_flight))
        self._most_in_flight = max(self._most_in_flight, earlier)
        entry = self.in_flight[choice.id] = Entry(choice, notes or {})
        return entry

    def settle(self, choice: Choice) -> None:
        """Take a choice out of flight. It may still be given its feedback."""
        del self.in_flight[choice.id]

    def trained(self, choices: Iterable[Choice], cost: float = 1.0) -> None:
        """Count one training step on these choices."""
        self.steps_done += 1
        if self.record:
            self.record.trained(choices, chargeable(cost))

    def tell(self, choice: Choice, metrics: Mapping[str, Any]) -> None:
        """Give feedback that is the same on every rank."""
        self._hear(choice, read_feedback(self.chooser, choice, metrics))

    def observe(self, choice: Choice, /, **metrics: Any) -> None:
        """Give this rank's feedback on its part of a step that was counted at a cost of 1.

        Costs are summed over the ranks, values by row are joined, and the rest are averaged.
        `forward_cost` is that of the extra forward passes, taken as training steps. If it is left
        out, each pass is charged at `cost`, and candidates that were scored in proportion.
        """
        chooser = self.chooser
        if not (chooser.needs.training or self.record) or not isinstance(choice, Choice):
            chooser.observe(choice)
            return
        shares = self._gather(
            lambda: (choice, read_feedback(chooser, choice, metrics)), choice=choice.id
        )
        choice, values = shares[0]
        if len(shares) > 1:
            parts, their_values = zip(*shares, strict=True)
            choice, values = choice.joined(parts[1:]), combine(their_values)
        self._hear(choice, values)
        if self.record:
            passes = len(FROM_LOSS.intersection(chooser.needs.training))
            extra = passes + getattr(choice, "scored", 0) / (choice.width or 1)
            self._charge(values, values.get("forward_cost", values.get("cost", 1.0) * extra))

    def skip(self, choice: Choice, reason: str) -> None:
        """Count a choice that has no usable feedback, if it needed any. Call it on every rank."""
        if self.chooser.needs.training:
            where = "" if choice.subject is None else f", on the task {choice.subject}"
            self.screen.skip("training", reason + where, 3 * self._most_in_flight)

    def observe_nothing(self, choice: Choice, reason: str, **cost: Any) -> None:
        """As `skip`, for a step that was counted at a cost of 1 and has this rank's true `cost`."""
        if self.record:
            self._charge(combine(self._gather(lambda: {k: float(x) for k, x in cost.items()})))
        self.skip(choice, reason)

    def report(self, scores: Mapping[Any, Any]) -> None:
        """Give this rank's validation. Each task is averaged over the ranks that scored it.

        A chooser with one task may be given plain `{metric: value}`.
        """
        chooser, record = self.chooser, self.record
        asked, needed = chooser.to_evaluate(), chooser.needs.validation
        names = [*needed, "cost", *([record.scoring.metric] if record and record.scoring else [])]
        shares = self._gather(lambda: read_scores(chooser.tasks, scores, names))
        merged = {
            chooser.tasks[index]: combine([share[index] for share in shares if index in share])
            for index in sorted(set().union(*shares))
        }
        faults = {t: cause for t in asked if (cause := unusable(merged.get(t, {}), needed))}
        chooser.report({task: metrics for task, metrics in merged.items() if task not in faults})
        self.screen.used["validation"] += len(merged.keys() & asked) - len(faults)
        for metrics in merged.values():
            metrics["cost"] = chargeable(metrics.get("cost", 1.0))
        if record:
            record.evaluated(merged, asked)
        for task, cause in faults.items():
            self.screen.skip("validation", f"{cause}, on the task {task}", 9 * (len(asked) - 1))

    def figures(self) -> dict[str, float]:
        """Where the chooser stands, the data used and the feedback skipped, for a logger."""
        found = self.chooser.figures() | (self.feed.figures() if self.feed else {})
        found["skipped"] = sum(self.screen.skipped.values())
        return {f"curriculum/{name}": float(value) for name, value in found.items()}

    def finish(self) -> None:
        """Close the record, if there is one. Training may still go on afterwards."""
        if self.record:
            self._begin_record()
            self.record.finish()
        self.screen.finish()

    def state_dict(self) -> dict[str, Any]:
        """The chooser, the rows used, the choices in flight and the record, as JSON types."""
        if self.ranks.size == 1:
            self.take_seed()
        return {
            "format": LEDGER.number,
            **(self.feed.state_dict() if self.feed else {}),
            "curriculum": self.chooser.state_dict(),
            "steps_done": self.steps_done,
            "in_flight": [
                {"choice": self.chooser.encode(choice), "notes": dict(notes)}
                for choice, notes in self.in_flight.values()
            ],
            "epochs": self.epochs and self.epochs.state_dict(),
            "feedback": self.screen.state_dict(),
            "record": self.record and self.record.state_dict(),
        }

    def load_state_dict(
        self, state: Mapping[str, Any], strict: bool = True, owner: str = "load_state_dict"
    ) -> list[str]:
        """Carry on from `state_dict()`, on every rank. A state that is refused changes nothing.

        Unless `strict`, what still applies is carried over after a change, and sentences that say
        what was done are returned and warned of. `owner` is what takes that argument from the user.
        """
        if isinstance(state, Mapping) and "format" in state and "curriculum" not in state:
            raise InputError(
                "This state is not a loader's or a wrapper's. Save their state_dict()."
            )
        state, chooser, feed = LEDGER.read("This state", state), self.chooser, self.feed
        before, data = chooser.state_dict(), feed and feed.state_dict()
        wanted_seed = chooser.wants_seed
        try:
            notes = chooser.load_state_dict(state["curriculum"], strict=strict)
        except InputError as error:
            cure = str(error).replace("load with strict=False", f"give {owner} strict=False")
            raise InputError(cure) from error.__cause__
        try:
            old, ours = self._load_data(state, bool(notes), strict, owner)
            entries = ((chooser.decode(x["choice"], old), x["notes"]) for x in state["in_flight"])
            in_flight = {each.id: Entry(each, dict(noted)) for each, noted in entries if each}
            steps_done, screen = int(state["steps_done"]), Screen(state["feedback"])
            if self.epochs:
                self.epochs.load_state_dict(state["epochs"])
            if self.record:
                moved = old is not None and state["curriculum"].get("tasks") != before.get("tasks")
                ours += self.record.load_state_dict(state["record"], other_tasks=moved)
        except (LookupError, TypeError, ValueError) as error:
            chooser.load_state_dict(before)
            chooser.wants_seed = wanted_seed
            if feed and data:
                feed.load_state_dict(data)
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"This state is damaged, or from another adapter ({error!r}). Load an earlier one."
            ) from error
        self.in_flight, self.steps_done, self.screen = in_flight, steps_done, screen
        if feed and old is not None:
            feed.recount(state, in_flight)
        if ours:
            warnings.warn(" ".join(ours), stacklevel=3)
        return notes + ours

    def _load_data(
        self, state: Mapping[str, Any], changed: bool, strict: bool, owner: str
    ) -> tuple[list[int | None] | None, list[str]]:
        """Load the rows' places, after a chooser that may have `changed`.

        The result has each task's index in `state` if anything has changed, and says what was done.
        """
        feed, notes = self.feed, []
        if not changed:
            lost = feed.load_state_dict(state) if feed else []
            changes = feed.changes(state) if feed else []
            if not (changes or lost):
                return None, []
            described = "; ".join(changes) or "a stream has other rows at its saved place"
            if strict:
                raise InputError(
                    f"This state was saved with different data: {described}. Use the same rows in "
                    f"the same order, or give {owner} strict=False to keep what still applies."
                )
            notes.append(f"Since this state was saved, the data has changed: {described}.")
        old = self.chooser.old_places(state["curriculum"])
        return old, notes + (feed.load_state_dict(state, old) if feed else [])

    def _hear(self, choice: Choice, values: Mapping[str, Any]) -> None:
        needed = self.chooser.needs.training
        given = {name: x for name, x in values.items() if needed and name != COSTS[1]}
        used, fault = self.chooser.hear(choice, given)
        if used:
            self.screen.used["training"] += 1
            self.screen.watch_gain(values, needed)
        if fault:
            self.screen.skip("training", fault, 3 * self._most_in_flight)

    def _charge(self, values: Mapping[str, float], forward: float = 0.0) -> None:
        """Give its true `cost`, if `values` has one, to a step that was counted at 1."""
        if self.record:
            self.record.costed |= "cost" in values
            training = chargeable(values.get("cost", 1.0)) - 1
            self.record.charge(training=training, forward=chargeable(forward))

    def _begin_record(self) -> None:
        if self.record:
            self.record.begin(writes=self.ranks.writes)

    def _gather(self, read: Callable[[], T], **same: Any) -> list[T]:
        """Every rank's feedback, once the replicas are seen to agree."""

        def begin_and_read() -> T:
            self._begin_record()  # feedback may come before the first batch
            return read()

        self.take_seed()
        if self.ranks.size > 1:
            figures = np.array(list(self.chooser.figures().values()), float)
            same["draws"] = self.chooser.step
            same["checksum of the distribution"] = zlib.crc32(figures.tobytes())
        return self.ranks.gather(begin_and_read, same)
