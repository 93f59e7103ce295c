"""Which draw each environment is playing, and what becomes of it."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

from syllabi.adapters._shared.hosts import require_needs
from syllabi.adapters._shared.ledger import Ledger
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters.gymnasium import advantages as advantage
from syllabi.adapters.gymnasium.apply_task import Job, Outcomes
from syllabi.adapters.gymnasium.evaluation import outcome_of
from syllabi.adapters.recording import Recorder
from syllabi.core.chooser import Chooser
from syllabi.core.draws import Choice
from syllabi.core.errors import InputError
from syllabi.core.selection.selection import ALL_ROWS


def job_of(draw: Choice) -> Job:
    """The episode that a choice asks for: a task, a point in ranges, or a level."""
    return Job(draw.id, draw.subject)


class FollowsCurriculum:
    """The curriculum's side of a wrapper. A lane is one environment's place in a vector."""

    _restored: deque[Choice]  # the unfinished episodes of a loaded state

    def observe_advantages(self, advantages: Any) -> None:
        """Give a rollout's advantages, before they are normalised, as an array or a tensor.

        It has a column for each environment, and a row for each of the latest steps. A rule that
        needs `abs_advantage` hears of an episode only now, with the mean over all its steps, in
        however many rollouts. For any other rule this does nothing.
        """
        if self._advantages:
            for draw, metrics in self._advantages.score(advantages, self._time):
                if metrics:
                    self.ledger.tell(draw, metrics)
                self.ledger.settle(draw)

    def report(self, scores: Mapping[Any, Any]) -> None:
        """Give one round of validation, as `Curriculum.report` does, and record it.

        For a `Selection`, give plain `{metric: value}`.
        """
        # Or runs that are evaluated at the same steps would seem to be evaluated at different ones.
        for lane, draw in enumerate(self._playing):
            if draw:
                self._charge_ahead(lane, max(0, self._time - self._began[lane]))
        self.ledger.report(scores)

    def figures(self) -> dict[str, float]:
        """Where the curriculum stands, as numbers for your logger."""
        return self.ledger.figures()

    def state_dict(self) -> dict[str, Any]:
        """The curriculum, the draws of unfinished episodes and the record, as JSON types."""
        # In the order of the lanes, so that each gets its own episode back.
        unscored = self._advantages.waiting if self._advantages else []
        draws = filter(None, (*self._playing, *self._following, *unscored, *self._restored))
        self.ledger.in_flight = {draw.id: self.ledger.in_flight[draw.id] for draw in draws}
        return self.ledger.state_dict()

    def load_state_dict(self, state: Mapping[str, Any], *, strict: bool = True) -> list[str]:
        """Carry on from `state_dict()`. The next `reset` starts the unfinished episodes again.

        With `strict=False`, what still applies is kept after the tasks or options have changed,
        and sentences that say what was done are returned.
        """
        return self.load_for(state, strict, "load_state_dict")

    def load_for(self, state: Mapping[str, Any], strict: bool, owner: str) -> list[str]:
        notes = self.ledger.load_state_dict(state, strict, owner)
        self._clear(len(self._playing))
        self._restored = deque(draw for draw, _ in self.ledger.in_flight.values())
        return notes

    @property
    def needs_advantages(self) -> bool:
        return advantage.METRIC in self.curriculum.needs.training

    def _follow(
        self,
        curriculum: Chooser,
        record: Recorder | None,
        offers: list[list[str]],
    ) -> None:
        """Take charge of as many lanes as `offers` has lists of metrics."""
        self.ledger = Ledger(curriculum, record, Ranks(alone=True))
        self.curriculum = curriculum
        if curriculum.looks_first:
            raise InputError(
                f"{type(curriculum.rule).__name__} scores its candidates before it picks, "
                "and a level has no score until it is played. Use another selector."
            )
        metrics = {advantage.METRIC} | set.intersection(*map(set, offers))
        cure = (
            "Use a syllabus that learns from episodes, such as Learnability()."
            if curriculum.lacks({*metrics, "success"})
            else "Say what counts as success, with ApplyTask(..., success=)."
        )
        require_needs(curriculum, "an episode", training=metrics, validation=None, cure=cure)
        self._restored, self._is_patient = deque(), curriculum.warn_after is None
        self._clear(len(offers))
        if self._advantages:  # which have a check of their own, that allows for a rollout
            curriculum.warn_after = None
        elif curriculum.warn_after is not None:
            # The check stays on, for validation is the user's job and episodes may never end.
            curriculum.warn_after += 2 * len(offers)

    def _begin(self, seed: Any = None) -> None:
        """Before a reset. Its `seed`, or the first of a list, is the run's."""
        self.ledger.run_seed = seed[0] if isinstance(seed, list | tuple) else seed
        self.ledger.begin()

    def _clear(self, lanes: int) -> None:
        self._playing: list[Choice | None] = [None] * lanes  # or about to be played
        self._following: list[Choice | None] = [None] * lanes  # for a reset in the same step
        self._latest: list[Choice | None] = [None] * lanes
        self._stepped: list[Choice | None] = [None] * lanes
        self._time = 0
        self._began = [0] * lanes
        self._charged_ahead = [0] * lanes  # steps of each unfinished episode that the record has
        wanted = self.needs_advantages
        self._advantages = advantage.Advantages(lanes, self._is_patient) if wanted else None

    def _draw_for(self, lanes: Iterable[int]) -> None:
        """Prepare these lanes for a reset. A draw that has taken no step yet is kept."""
        for lane in lanes:
            if (draw := self._playing[lane]) and draw is self._stepped[lane]:
                self.ledger.settle(draw)
                if self._advantages:
                    self._advantages.drop(draw)
                draw = None
            self._play(lane, draw or self._next())
            self._latest[lane] = self._playing[lane]

    def _play(self, lane: int, draw: Choice | None, idle_steps: int = 0) -> None:
        self._playing[lane] = draw
        self._began[lane], self._charged_ahead[lane] = self._time + idle_steps, 0
        if self._advantages:
            self._advantages.begin(draw, lane, self._began[lane])

    def _charge_ahead(self, lane: int, steps: int) -> None:
        if self.ledger.record and steps != self._charged_ahead[lane]:
            self.ledger.record.charge(training=steps - self._charged_ahead[lane])
            self._charged_ahead[lane] = steps

    def _draw_ahead(self, lanes: Iterable[int]) -> None:
        for lane in lanes:
            self._following[lane] = self._following[lane] or self._next()

    def _next(self) -> Choice:
        if self._restored:
            return self._restored.popleft()
        self.ledger.take_seed()
        return self.ledger.enter(self.curriculum.sample_one()).choice

    def _before_step(self) -> None:
        if not all(self._playing):
            raise InputError(
                "step() needs a reset() first: at the start, after load_state_dict(), and after "
                "an episode that nothing resets for you."
            )
        self._stepped[:] = self._latest[:] = self._playing
        self._time += 1

    def _ids(self, lanes: Iterable[int]) -> list[int]:
        return [draw.id for lane in lanes if (draw := self._playing[lane])]

    def _end(self, lanes: list[int], outcomes: Outcomes) -> None:
        for lane in lanes:
            draw = self._playing[lane]
            assert draw is not None
            outcome = outcome_of(job_of(draw), outcomes)
            if self._advantages:
                self._advantages.end(draw, self._time, outcome)
            else:
                self.ledger.tell(draw, outcome)
                self.ledger.settle(draw)
            self._playing[lane] = None
            self.ledger.trained([draw], outcome["cost"])
            self._charge_ahead(lane, 0)

    def _doing(self, lane: int) -> str:
        """What a lane is playing, for an error."""
        draws = filter(None, (self._playing[lane], self._following[lane]))
        tasks = [f"the task {job_of(draw).task}" for draw in draws]
        return f"playing {', or starting '.join(tasks) or 'no task'}"

    def _reported(self, scores: dict[Any, dict[str, float]]) -> dict[Any, Any]:
        self.report(scores)
        return scores.get(ALL_ROWS, scores)

    def _finish_record(self) -> None:
        if any(self._latest):
            self.ledger.finish()
