"""Which draw each environment is playing, and what becomes of it."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from syllabi.adapters._shared.hosts import require_needs
from syllabi.adapters._shared.ledger import Ledger
from syllabi.adapters._shared.ranks import Ranks
from syllabi.adapters.recording import Recorder
from syllabi.core.curriculum import Curriculum
from syllabi.core.draws import Draw
from syllabi.core.errors import InputError


class FollowsCurriculum:
    """The curriculum's side of a wrapper. A lane is one environment's place in a vector."""

    _restored: deque[Draw]  # the unfinished episodes of a loaded state

    def report(self, scores: Mapping[Any, Mapping[str, Any]]) -> None:
        """Give one round of validation, as `Curriculum.report` does, and record it."""
        self._ledger.report(scores)

    def figures(self) -> dict[str, float]:
        """Where the curriculum stands, as numbers for your logger."""
        return self._ledger.figures()

    def state_dict(self) -> dict[str, Any]:
        """The curriculum, the draws of unfinished episodes and the record, as JSON types."""
        # In the order of the lanes, so that each gets its own episode back.
        draws = filter(None, (*self._playing, *self._following, *self._restored))
        self._ledger.in_flight = {draw.id: self._ledger.in_flight[draw.id] for draw in draws}
        return self._ledger.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from `state_dict()`. The next `reset` starts the unfinished episodes again."""
        self._ledger.load_state_dict(state)
        self._clear(len(self._playing))
        self._restored = deque(draw for draw, _ in self._ledger.in_flight.values())

    def _follow(
        self, curriculum: Curriculum, record: Recorder | None, lanes: int, metrics: Iterable[str]
    ) -> None:
        self._ledger = Ledger(curriculum, record, Ranks(alone=True), saved_as="episodes")
        cure = (
            "Say what counts as success, with ApplyTask(..., success=)."
            if "success" in curriculum.needs.training
            else "Use a syllabus that learns from episodes, such as Learnability()."
        )
        require_needs(curriculum, "an episode", training=metrics, validation=None, cure=cure)
        if curriculum.warn_after is not None:
            # The warning stays on, for validation is the user's job and episodes may never end.
            curriculum.warn_after += 2 * lanes
        self.curriculum = curriculum
        self._restored = deque()
        self._clear(lanes)

    def _clear(self, lanes: int) -> None:
        self._playing: list[Draw | None] = [None] * lanes  # or about to be played
        self._following: list[Draw | None] = [None] * lanes  # for a reset in the same step
        self._latest: list[Draw | None] = [None] * lanes
        self._stepped: list[Draw | None] = [None] * lanes

    def _draw_for(self, lanes: list[int]) -> None:
        """Prepare these lanes for a reset. A draw that has taken no step yet is kept."""
        self._ledger.begin()
        for lane in lanes:
            if (draw := self._playing[lane]) and draw is self._stepped[lane]:
                self._ledger.settle(draw)
                self._playing[lane] = None
            self._fill(self._playing, [lane])
            self._latest[lane] = self._playing[lane]

    def _fill(self, places: list[Draw | None], lanes: list[int]) -> None:
        for lane in lanes:
            if places[lane] is None:
                restored = self._restored
                places[lane] = restored.popleft() if restored else self._ledger.draw().draw

    def _before_step(self) -> None:
        if not all(self._playing):
            raise InputError(
                "step() needs a reset() first: at the start, after load_state_dict(), and after "
                "an episode that nothing resets for you."
            )
        self._stepped[:] = self._latest[:] = self._playing

    def _end(
        self, lanes: list[int], outcomes_of: Callable[[list[int]], Mapping[int, dict[str, float]]]
    ) -> None:
        draws = {lane: draw for lane in lanes if (draw := self._playing[lane])}
        outcomes = outcomes_of([draw.id for draw in draws.values()])
        for lane, draw in draws.items():
            if draw.id not in outcomes:
                raise InputError(
                    f"An episode of {draw.task} ended that ApplyTask never began. Put ApplyTask "
                    "outside any wrapper that ends episodes without resetting the environment."
                )
            self._ledger.tell(draw, outcomes[draw.id])
            self._ledger.settle(draw)
            self._playing[lane] = None
            self._ledger.trained([draw], outcomes[draw.id]["cost"])

    def _finish_record(self) -> None:
        if any(self._latest):
            self._ledger.finish()
