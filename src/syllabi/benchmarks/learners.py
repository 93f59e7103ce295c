"""The built-in networks' options. PyTorch is imported only when one is built."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from syllabi.core.errors import InputError
from syllabi.core.options import Option, Options

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Learner(Options, ABC):
    """The shape of a causal network."""

    layers: Annotated[int, Option("stacked layers", at_least=1, at_most=100)] = 3
    units: Annotated[int, Option("width of each layer", at_least=1, at_most=16_384)] = 256

    @abstractmethod
    def build(self, inputs: int, outputs: int) -> "nn.Module":
        """A new network, initialised from PyTorch's global generator."""


@dataclass(frozen=True)
class Lstm(Learner):
    """Stacked LSTM, initialised as Collier & Beel's was."""

    def build(self, inputs: int, outputs: int) -> "nn.Module":
        from syllabi.benchmarks.recurrent import StackedLstm

        return StackedLstm(inputs, outputs, self.layers, self.units)


@dataclass(frozen=True)
class Gru(Learner):
    """Stacked GRU."""

    def build(self, inputs: int, outputs: int) -> "nn.Module":
        from syllabi.benchmarks.recurrent import StackedGru

        return StackedGru(inputs, outputs, self.layers, self.units)


@dataclass(frozen=True)
class Transformer(Learner):
    """Small causal Transformer with rotary positions, so it takes sequences of any length."""

    layers: Annotated[int, Option("blocks", at_least=1, at_most=100)] = 2
    units: Annotated[int, Option("width of each block", at_least=2, at_most=16_384)] = 64
    heads: Annotated[int, Option("attention heads", at_least=1)] = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.units % (2 * self.heads):
            nearest = max(1, round(self.units / (2 * self.heads))) * 2 * self.heads
            raise InputError(
                f"learner: units must give each of {self.heads} heads an even number, "
                f"as {nearest} would; got {self.units}."
            )

    def build(self, inputs: int, outputs: int) -> "nn.Module":
        from syllabi.benchmarks.transformer import CausalTransformer

        return CausalTransformer(inputs, outputs, self.layers, self.units, self.heads)


LEARNERS: dict[str, type[Learner]] = {"lstm": Lstm, "gru": Gru, "transformer": Transformer}
