"""The built-in networks' options. PyTorch is imported only when one is built."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

from syllabi.core.errors import InputError
from syllabi.core.options import Option, Options

if TYPE_CHECKING:
    from torch import nn

_NUMBERS_KEPT_PER_UNIT = 16


@dataclass(frozen=True)
class Learner(Options, ABC):
    """The shape of a causal network."""

    layers: Annotated[int, Option("stacked layers", at_least=1, at_most=100)] = 3
    units: Annotated[int, Option("width of each layer", at_least=1, at_most=16_384)] = 256
    _: KW_ONLY
    variational: Annotated[bool, Option("learn a distribution over weights")] = False

    needs_fp32: ClassVar[bool] = False

    def numbers_kept(self) -> int:
        """Roughly how many the backward pass needs, for each time step of each sequence."""
        return self.layers * self.units * _NUMBERS_KEPT_PER_UNIT

    @abstractmethod
    def build(self, inputs: int, outputs: int) -> "nn.Module":
        """A new network, initialised from PyTorch's global generator."""


@dataclass(frozen=True)
class Lstm(Learner):
    """Stacked LSTM, initialised as Collier & Beel's was.

    Weights are Glorot-uniform over the joined input and recurrent matrix, and the forget gate's
    bias is 1. The first states are learned, through tanh. PyTorch's second bias stays at zero.
    """

    def build(self, inputs: int, outputs: int) -> "nn.Module":
        from syllabi.benchmarks.networks.recurrent import StackedLstm

        return StackedLstm(inputs, outputs, self.layers, self.units)


@dataclass(frozen=True)
class Gru(Learner):
    """Stacked GRU."""

    def build(self, inputs: int, outputs: int) -> "nn.Module":
        from syllabi.benchmarks.networks.recurrent import StackedGru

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
        from syllabi.benchmarks.networks.transformer import CausalTransformer

        return CausalTransformer(inputs, outputs, self.layers, self.units, self.heads)


@dataclass(frozen=True)
class _WithMemory(Learner):
    layers: Annotated[int, Option("LSTM layers of the controller", at_least=1, at_most=100)] = 1
    units: int = 100
    rows: Annotated[int, Option("rows of the memory", at_least=1, at_most=65_536)] = 128
    width: Annotated[int, Option("numbers in a row", at_least=1, at_most=4_096)] = 20
    read_heads: Annotated[int, Option("rows read at a time", at_least=1, at_most=64)] = 1

    needs_fp32 = True  # addressing takes small differences, and little time goes to large products

    def numbers_kept(self) -> int:
        return super().numbers_kept() + self.rows * (2 * self.width + 16 * (self.read_heads + 1))

    @property
    def _sizes(self) -> tuple[int, int, int, int, int]:
        return self.layers, self.units, self.rows, self.width, self.read_heads


@dataclass(frozen=True)
class Ntm(_WithMemory):
    """Neural Turing Machine: an LSTM with a memory that it addresses by content and position."""

    def build(self, inputs: int, outputs: int) -> "nn.Module":
        from syllabi.benchmarks.networks.ntm import NeuralTuringMachine

        return NeuralTuringMachine(inputs, outputs, *self._sizes)


@dataclass(frozen=True)
class Dnc(_WithMemory):
    """Differentiable Neural Computer: its memory also tracks free rows and the order of writes."""

    def numbers_kept(self) -> int:
        return super().numbers_kept() + self.rows**2

    def build(self, inputs: int, outputs: int) -> "nn.Module":
        from syllabi.benchmarks.networks.dnc import DifferentiableNeuralComputer

        return DifferentiableNeuralComputer(inputs, outputs, *self._sizes)


LEARNERS: dict[str, type[Learner]] = {
    "lstm": Lstm,
    "gru": Gru,
    "transformer": Transformer,
    "ntm": Ntm,
    "dnc": Dnc,
}
