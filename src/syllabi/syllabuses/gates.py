"""When to move: the conditions on which a gated syllabus climbs a rung."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Literal

from syllabi.core.errors import InputError
from syllabi.core.options import Option, Options
from syllabi.core.rule import Needs, Rule
from syllabi.core.scoring import Better, Direction, Metric

Memory = dict[str, Any]
Source = Literal["training", "validation"]
Patience = Annotated[int, Option("scores in a row", at_least=1)]


class Gate(Rule, ABC):
    """A condition on one rung. `a & b` opens when both are open, and `a | b` when either is.

    What a gate has heard is kept in a `memory`, which is empty at the start of each rung.
    """

    @property
    def needs(self) -> Needs:
        """The metrics that `hear` receives."""
        return Needs()

    def hear(self, memory: Memory, source: Source, metrics: Mapping[str, float]) -> None:
        """Take note of one training batch, or one validation score, on this rung's task."""

    @abstractmethod
    def is_open(self, memory: Memory, stay: int) -> bool:
        """Whether to move on, after `stay` draws on this rung."""

    @abstractmethod
    def awaited(self, memory: Memory, stay: int) -> str:
        """A phrase to follow "waiting for", with the last value heard."""

    def __and__(self, other: "Gate") -> "Gate":
        return AllOf((self, other))

    def __or__(self, other: "Gate") -> "Gate":
        return AnyOf((self, other))

    def __bool__(self) -> bool:
        # `a or b` would silently be just `a`.
        raise InputError("Combine gates with & and |, not with 'and' and 'or'.")


def checked_gate(owner: str, name: str, value: object) -> Gate:
    """`value`, if it is a gate."""
    if not isinstance(value, Gate):
        raise InputError(
            f"{owner}: {name} must be a gate, such as AtMost('loss', 0.1) or AfterSteps(500); "
            f"got {value!r}."
        )
    return value


def _checked_gates(owner: str, name: str, values: object) -> tuple[Gate, ...]:
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"{owner}: {name} must be a list of gates; got {values!r}.")
    return tuple(checked_gate("Gates joined by & or |", "each", value) for value in values)


def _judge_of_scores(owner: str, name: str, value: object) -> Gate:
    gate = checked_gate(owner, name, value)
    if gate.needs.training or not gate.needs.validation:
        raise InputError(
            f"{owner}: {name} must judge scores, as AtMost, AtLeast and Plateau do; got {gate!r}."
        )
    return gate


@dataclass(frozen=True)
class _Threshold(Gate, Options):
    metric: Metric
    threshold: Annotated[float, Option("the score to reach")]
    _: KW_ONLY
    patience: Patience = 1

    better: ClassVar[Better]

    @property
    def needs(self) -> Needs:
        return Needs(validation=(self.metric,))

    def hear(self, memory: Memory, source: Source, metrics: Mapping[str, float]) -> None:
        if source == "validation":
            memory["last"] = score = metrics[self.metric]
            passed = score <= self.threshold if self.better == "lower" else score >= self.threshold
            memory["streak"] = memory.get("streak", 0) + 1 if passed else 0

    def is_open(self, memory: Memory, stay: int) -> bool:
        return memory.get("streak", 0) >= self.patience

    def awaited(self, memory: Memory, stay: int) -> str:
        relation = "at most" if self.better == "lower" else "at least"
        goal = f"{self.metric} {relation} {self.threshold:g}"
        if self.patience == 1:
            return f"{goal} ({_last_score(memory)})"
        progress = f"{memory.get('streak', 0)} so far; {_last_score(memory)}"
        return f"{goal}, {self.patience} times in a row ({progress})"


@dataclass(frozen=True)
class AtMost(_Threshold):
    """Open when the validation `metric` is at most `threshold`, `patience` times in a row."""

    better = "lower"


@dataclass(frozen=True)
class AtLeast(_Threshold):
    """Open when the validation `metric` is at least `threshold`, `patience` times in a row."""

    better = "higher"


@dataclass(frozen=True)
class Plateau(Gate, Options):
    """Open when `patience` scores in a row fail to beat the rung's best by over `min_delta`."""

    metric: Metric
    better: Direction
    _: KW_ONLY
    patience: Patience = 5
    min_delta: Annotated[float, Option("the least gain that counts", at_least=0)] = 0.0

    @property
    def needs(self) -> Needs:
        return Needs(validation=(self.metric,))

    def hear(self, memory: Memory, source: Source, metrics: Mapping[str, float]) -> None:
        if source == "validation":
            memory["last"] = score = metrics[self.metric]
            sign = 1 if self.better == "higher" else -1
            if "best" not in memory or sign * (score - memory["best"]) > self.min_delta:
                memory.update(best=score, stalls=0)
            else:
                memory["stalls"] += 1

    def is_open(self, memory: Memory, stay: int) -> bool:
        return memory.get("stalls", 0) >= self.patience

    def awaited(self, memory: Memory, stay: int) -> str:
        progress = f"{memory.get('stalls', 0)} so far; {_last_score(memory)}"
        return f"{self.metric} to stall {self.patience} times in a row ({progress})"


@dataclass(frozen=True)
class AfterSteps(Gate, Options):
    """Open after `steps` draws on the rung, whatever has been learned."""

    steps: Annotated[int, Option("draws on each rung", at_least=1)]

    def is_open(self, memory: Memory, stay: int) -> bool:
        return stay >= self.steps

    def awaited(self, memory: Memory, stay: int) -> str:
        return f"{self.steps:,} steps on this rung ({stay:,} so far)"


@dataclass(frozen=True)
class Running(Gate, Options):
    """Apply `gate` to a training metric: the mean of each `window` batches counts as one score.

    Only batches of the rung's own task, drawn since the rung was reached, are counted.
    """

    gate: Annotated[Gate, Option("the score or gate to apply", check=_judge_of_scores)]
    window: Annotated[int, Option("batches in a mean", at_least=1)] = 20

    @property
    def needs(self) -> Needs:
        return Needs(training=self.gate.needs.validation)

    def hear(self, memory: Memory, source: Source, metrics: Mapping[str, float]) -> None:
        if source != "training":
            return
        memory["count"] = count = memory.get("count", 0) + 1
        means = memory.setdefault("means", {})
        for name in self.gate.needs.validation:
            # Unlike a sum, this form gives a constant metric back exactly.
            mean = means.get(name, 0.0)
            means[name] = mean + (metrics[name] - mean) / count
        if count == self.window:
            self.gate.hear(memory.setdefault("gate", {}), "validation", means)
            memory.update(count=0, means={})

    def is_open(self, memory: Memory, stay: int) -> bool:
        return self.gate.is_open(memory.get("gate", {}), stay)

    def awaited(self, memory: Memory, stay: int) -> str:
        return (
            f"{self.gate.awaited(memory.get('gate', {}), stay)} as a mean of {self.window:,} "
            f"training batches, with {memory.get('count', 0):,} gathered for the next mean"
        )


@dataclass(frozen=True, repr=False)
class _Combination(Gate, Options):
    gates: Annotated[tuple[Gate, ...], Option("a list of gates", check=_checked_gates)]

    _symbol: ClassVar[str]
    _word: ClassVar[str]

    @property
    def needs(self) -> Needs:
        by_source = zip(*(gate.needs for gate in self.gates), strict=True)
        return Needs(*(tuple(dict.fromkeys(sum(names, ()))) for names in by_source))

    def hear(self, memory: Memory, source: Source, metrics: Mapping[str, float]) -> None:
        for position, gate in enumerate(self.gates):
            gate.hear(memory.setdefault(str(position), {}), source, metrics)

    def awaited(self, memory: Memory, stay: int) -> str:
        shut = [(gate, own) for gate, own in self._parts(memory) if not gate.is_open(own, stay)]
        return f" {self._word} ".join(gate.awaited(own, stay) for gate, own in shut)

    def _parts(self, memory: Memory) -> Iterator[tuple[Gate, Memory]]:
        return ((gate, memory.get(str(at), {})) for at, gate in enumerate(self.gates))

    def __repr__(self) -> str:
        return "(" + f" {self._symbol} ".join(map(repr, self.gates)) + ")"


class AllOf(_Combination):
    """What `a & b` gives."""

    _symbol = "&"
    _word = "and"

    def is_open(self, memory: Memory, stay: int) -> bool:
        return all(gate.is_open(own, stay) for gate, own in self._parts(memory))


class AnyOf(_Combination):
    """What `a | b` gives."""

    _symbol = "|"
    _word = "or"

    def is_open(self, memory: Memory, stay: int) -> bool:
        return any(gate.is_open(own, stay) for gate, own in self._parts(memory))


def _last_score(memory: Memory) -> str:
    return f"last score {memory['last']:g}" if "last" in memory else "no score yet"
