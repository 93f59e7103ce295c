"""The chooser of rows: it picks them, takes feedback, and saves and restores itself."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from syllabi.core.chooser import PATIENCE, Chooser, Heard, Restored
from syllabi.core.draws import chance
from syllabi.core.errors import InputError, check_number, listing
from syllabi.core.migrations.states import SELECTION
from syllabi.core.selection import labels as groups
from syllabi.core.selection import saving
from syllabi.core.selection.pick import Pick, losses_of
from syllabi.core.selection.rounds import Rounds
from syllabi.core.selection.selector import Rows, Score, Selector
from syllabi.core.selection.suspects import table_of
from syllabi.core.tasks import Tasks
from syllabi.core.values import per_row, require_finite

ALL_ROWS = "all rows"
MAX_SIZE = 2**31 - 1
MOST_SUSPECTS_LOGGED = 10_000

_PATIENCE_FOR_LEVELS = 50_000  # where a pick is one episode, and a rollout may hold thousands


class Selection(Chooser):
    """Chooses which of `size` rows to train on next, following `selector`.

    `steps` is the planned number of picks, for rules that anneal; a trainer supplies it if it is
    None or -1. `labels` groups the rows, for rules that can use it. A selection owns its
    randomness and moves no global generator. With no `seed`, it takes the run's.
    """

    rule: Selector
    tasks = Tasks.named([ALL_ROWS])

    _FORMAT = SELECTION
    _NOUN, _KIND = "pick", "selection"
    _CARRIES_OVER = False  # what it knows is tied to row numbers

    def __init__(
        self,
        size: int,
        selector: Selector,
        steps: int | None = None,
        seed: int | None = None,
        labels: Any = None,
    ) -> None:
        check_number("Selection", "size", size, whole=True, at_least=1, at_most=MAX_SIZE)
        if not isinstance(selector, Selector):
            raise InputError(
                "Selection: selector must be a Selector object, such as AutoSelect(); "
                f"got {selector!r:.60}."
            )
        if steps == -1:  # as Trainer and Lightning have `max_steps` when they count epochs
            steps = None
        if steps is not None:
            check_number("Selection", "steps", steps, whole=True, at_least=1)
        self.size, self.steps = int(size), None if steps is None else int(steps)
        self.rule = self.selector = selector
        self.needs, self.looks_first = selector.needs, selector.scores
        self.warn_after = _PATIENCE_FOR_LEVELS if selector.traits.replays else PATIENCE
        self.rows_scored = 0  # by `score`: each costs a third of a row that is trained on
        coded: Any = (None, None) if labels is None else groups.label_codes(labels, self.size)
        self._label_names, self._labels = coded
        self._takes_steps = steps is None and selector.needs_plan
        self.shortens = steps is None and bool(self.needs.training)
        self.lengths: np.ndarray | None = None  # of the rows, if a pick's are to be alike
        self._explained = -1, ""
        super().__init__(seed)

    @property
    def step(self) -> int:
        """How many picks have been made."""
        return self._state.step

    @property
    def share(self) -> float:
        """The share of all rows that the present round holds. It is 1 in a plain shuffle."""
        return len(self._rounds.rows) / self.size

    def sample(self, n: int, score: Score | None = None) -> Pick:
        """Pick n distinct rows. `score(rows)` gives their present losses, if the rule asks."""
        if type(n) is not int or not 1 <= n <= self.size:
            check_number("sample()", "n", n, whole=True, at_least=1)
            self.check_batch(n)
        state, selector, n = self._state, self.selector, int(n)
        if selector.scores and not callable(score):
            raise InputError(
                f"{self._name} looks at candidates before it picks. Call sample(n, score=f), "
                "where f(rows) returns the model's present loss on each row."
            )
        if self._takes_steps and self.steps is None:
            raise InputError(
                f"{self._name} follows a plan. Give its length: Selection(..., steps=N)."
            )
        number, scored = self._next_id(), self.rows_scored
        state.begin_call()
        if selector.scores or selector.traits.replays:
            rows, weights = self._chosen(n, score), np.ones(n, np.float32)
        else:
            rows, weights = self._rounds.take(n, selector, state, self.lengths)
        pick = Pick(number, rows, weights, chance(self.seed, number)[1], self.rows_scored - scored)
        self._hand_out(pick)
        state.step += 1
        return pick

    def observe(self, pick: Pick, /, *, where: Any = None, **metrics: Any) -> None:
        """Give feedback on `pick`, once. It may come late or out of order.

        Give `loss`, before any weights, or the `spread` of a row's rewards, or else `success` from
        0 to 1: one value a row, as an array or a tensor. Rules for levels take no `loss`. Rows
        that the mask `where` leaves out are neither checked nor learnt from. Other metrics are
        ignored. Feedback that is refused changes nothing.
        """
        self._check_open(pick, Pick)
        if missing := self.lacks(metrics):
            raise InputError(
                f"{self._name} needs {missing} for each row, but observe() got "
                f"{listing(map(repr, metrics), 10) or 'no metrics'}."
            )
        state = self._state
        names = self.selector.traits.preferred(self.selector.traits.metrics, metrics)
        for name in [name for name in names if name in metrics][:1]:
            rows, losses = losses_of(pick, name, metrics[name], where, state.metric)
            if pick.labels is not None and self._labels is None:
                state.labels = groups.learned(state.labels, self.size, pick.rows, pick.labels)
            if self.needs.training and len(rows):
                state.begin_call()
                state.metric = name
                self.selector.observe(state, rows, losses)
        self._close(pick)

    def weighted_loss(self, pick: Pick, losses: Any) -> Any:
        """Observe each row's loss, and return their mean under the pick's weights, to train on."""
        self.observe(pick, **dict.fromkeys(self.reads(["loss"]), losses))
        return pick.weighted(losses)

    def passed_over(self) -> dict[str, np.ndarray]:
        """The rows that the present round leaves out, under a phrase that says why."""
        left = np.ones(self.size, bool)
        left[self._rounds.rows] = False
        found = {}
        for reason, mask in {**self.selector.reasons(self._state), "not due": left}.items():
            if len(rows := np.flatnonzero(left & mask)):
                found[reason], left[rows] = rows, False
        return found

    def suspects(self) -> np.ndarray:
        """The rows that look mislabelled, the likeliest first. Only some rules can tell."""
        return self.selector.suspects(self._state)

    def suspect_table(self, logits: Any = None) -> Any:
        """The suspects as a pandas DataFrame, with each one's `row`, `doubt` and `label`.

        `doubt` is the probability that the model has lately given to other labels. `logits` adds
        the number of the `likelier_label`. It is an array with the model's output for every row,
        or a function that returns the output for some row numbers.
        """
        return table_of(self.suspects(), self._state, self._label_names, logits)

    def explain(self) -> str:
        """A few sentences: what the rule is doing, which rows it passes over, and why."""
        if self.selector.traits.replays:
            return self.selector.explain(self._state)
        held = len(self._rounds.rows)
        what = f"all {held:,}" if held == self.size else f"{held:,} of the {self.size:,}"
        parts = [
            self.selector.explain(self._state),
            f"Round {self._state.round:,} has {what} rows.",
        ]
        if left := [f"{len(rows):,} that are {why}" for why, rows in self.passed_over().items()]:
            parts.append(f"It passes over {listing(left)}.")
        if count := len(self.suspects()):
            look = "row looks" if count == 1 else "rows look"
            parts.append(f"{count:,} {look} mislabelled; suspect_table() lists them.")
        return " ".join(filter(None, parts))

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to carry on exactly, as JSON types."""
        own = {"rows_scored": self.rows_scored, "open": list(self._open.edges)}
        return saving.written(self.selector, self._state, self._rounds, self._labels) | own

    def __repr__(self) -> str:
        return f"Selection({self.size}, {self.selector!r}, steps={self.steps}, seed={self.seed})"

    def check_batch(self, n: int) -> None:
        if n > self.size:
            raise InputError(
                f"A batch of {n:,} rows is larger than the data, which can fill one of at most "
                f"{self.size:,}. Lower the batch size, which counts all processes and accumulated "
                "batches."
            )

    # The rest of `Chooser`.

    def expect(self, steps: int) -> None:
        if self._takes_steps:
            self.steps = self._state.steps = steps

    def progress_is(self, share: float) -> None:
        if self.shortens:
            self._state.steps = max(1, round(self.step / share))

    def needed(self) -> float:
        if not self.shortens:
            return 1.0
        self._state.begin_call()
        return self.selector.needed(self._state)

    def sample_one(self) -> Pick:
        return self.sample(1)

    def lacks(self, offered: Collection[str]) -> str:
        names = self.selector.traits.metrics if self.needs.training else ()
        return "" if self.reads(offered) else " or ".join(map(repr, names))

    def reads(self, offered: Collection[str]) -> tuple[str, ...]:
        names = self.selector.traits.metrics if self.needs.training else ()
        names = self.selector.traits.preferred(names, offered)
        return next(((name,) for name in names if name in offered), ())

    def hear(self, choice: Any, values: Mapping[str, Any]) -> Heard:
        for name in self.reads(values):
            usable = np.isfinite(values[name])
            if not usable.all():
                self.observe(choice, where=usable, **values)
                at = usable.argmin()
                return Heard(usable.any(), f"{name}={values[name][at]} for row {choice.rows[at]}")
        self.observe(choice, **values)
        return Heard(True)

    def test_episodes(self, count: int, only: Iterable[Any] | None) -> dict[Any, list[Any]]:
        return {ALL_ROWS: list(range(self.size, self.size + count) if only is None else only)}

    def figures(self) -> dict[str, float]:
        return self.selector.figures(self._state) or {"share_of_rows": self.share}

    def progress(self) -> dict[str, Any]:
        # Explained once a round, since that takes time in proportion to the rows.
        if self.selector.traits.replays or self._explained[0] != self._state.round:
            self._explained = self._state.round, self.explain()
        return {"explanation": self._explained[1]}

    def findings(self) -> dict[str, Any]:
        suspects = self.suspects()
        found = {
            "rows": self.size,
            "passed_over": {why: len(rows) for why, rows in self.passed_over().items()},
            "suspect_count": len(suspects),
            "suspects": suspects[:MOST_SUSPECTS_LOGGED].tolist(),
        }
        return {"selection": found}

    def encode(self, choice: Pick) -> dict[str, Any]:
        arrays = {"rows": choice.rows.tolist(), "weights": choice.weights.tolist()}
        return {"id": choice.id, "seed": choice.seed, "scored": choice.scored} | arrays

    def decode(self, saved: Mapping[str, Any], old: list[int | None] | None) -> Pick:
        rows, weights = np.array(saved["rows"], np.int64), np.array(saved["weights"], np.float32)
        return Pick(saved["id"], rows, weights, saved["seed"], saved["scored"])

    def _start(self, seed: int) -> None:
        self.seed, self._state = seed, Rows(self.size, self.steps, self._labels, seed)
        self._rounds = Rounds(np.empty(0, np.int32))
        self.selector.start(self._state)
        self._rounds.begin(1, self.selector, self._state)

    def _changes(self, saved: Mapping[str, Any]) -> list[str]:
        return saving.changes(saved, self.selector, self.size, self._labels)

    def _restored(self, saved: Mapping[str, Any], changed: bool) -> Restored:
        state = Rows(self.size, self.steps, self._labels, self.seed)
        rounds, scored = saving.restore(saved, self.selector, state), int(saved["rows_scored"])
        return {
            "_state": state,
            "_rounds": rounds,
            "rows_scored": scored,
            "_explained": (-1, ""),
        }, []

    def _is_own(self, choice: Pick) -> bool:
        return super()._is_own(choice) and (
            choice.id in self._marks or choice.rows.max() < self.size
        )

    def _chosen(self, n: int, score: Any) -> np.ndarray:
        def take(count: int) -> np.ndarray:
            return self._rounds.take(min(count, self.size), self.selector, self._state)[0]

        def charged(rows: np.ndarray) -> np.ndarray:
            losses = per_row("loss", score(rows), len(rows), "score() gave")
            require_finite("loss", losses, rows, "score() gave")
            self.rows_scored += len(rows)
            return losses

        rows = np.array(self.selector.choose(self._state, n, take, charged), np.int64)
        if rows.shape != (n,) or len(np.unique(rows[(rows >= 0) & (rows < self.size)])) != n:
            raise InputError(f"{self._name}.choose() must return {n:,} distinct rows.")
        return rows
