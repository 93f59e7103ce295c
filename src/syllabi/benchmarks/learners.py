"""The built-in networks' options. PyTorch is imported only when one is built."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from pydantic import Field, ValidationInfo, field_validator

from syllabi.core.options import Options

if TYPE_CHECKING:
    from torch import nn


class Learner(Options):
    """The shape of a causal network."""

    layers: int = Field(3, ge=1, le=100, description="stacked layers")
    units: int = Field(256, ge=1, le=16_384, description="width of each layer")

    @abstractmethod
    def build(self, inputs: int, outputs: int) -> "nn.Module":
        """A new network, initialised from PyTorch's global generator."""


class Lstm(Learner):
    """Stacked LSTM, initialised as Collier & Beel's was."""

    def build(self, inputs: int, outputs: int) -> "nn.Module":
        from syllabi.benchmarks.recurrent import StackedLstm

        return StackedLstm(inputs, outputs, self.layers, self.units)


class Gru(Learner):
    """Stacked GRU."""

    def build(self, inputs: int, outputs: int) -> "nn.Module":
        from syllabi.benchmarks.recurrent import StackedGru

        return StackedGru(inputs, outputs, self.layers, self.units)


class Transformer(Learner):
    """Small causal Transformer with rotary positions, so it takes sequences of any length."""

    layers: int = Field(2, ge=1, le=100, description="blocks")
    units: int = Field(64, ge=2, le=16_384, description="width of each block")
    heads: int = Field(4, ge=1, validate_default=True, description="attention heads")

    @field_validator("heads")
    @classmethod
    def _heads_divide_units(cls, heads: int, info: ValidationInfo) -> int:
        units = info.data.get("units", 2 * heads)
        if units % (2 * heads):
            nearest = max(1, round(units / (2 * heads))) * 2 * heads
            raise ValueError(f"should give each head an even number of units, as {nearest} would")
        return heads

    def build(self, inputs: int, outputs: int) -> "nn.Module":
        from syllabi.benchmarks.transformer import CausalTransformer

        return CausalTransformer(inputs, outputs, self.layers, self.units, self.heads)


LEARNERS: dict[str, type[Learner]] = {"lstm": Lstm, "gru": Gru, "transformer": Transformer}
