"""Stacked recurrent networks on PyTorch's kernels, with TensorFlow's initialisation."""

import math

import torch
from torch import Tensor, nn


class _Stacked(nn.Module):
    def __init__(self, core: nn.RNNBase, outputs: int, kinds_of_state: int) -> None:
        super().__init__()
        self.core = core
        units = core.hidden_size
        self.first_state = nn.Parameter(torch.empty(kinds_of_state, core.num_layers, 1, units))
        self.read_out = nn.Linear(units, outputs)
        _glorot(self.first_state, 1 + units)
        _glorot(self.read_out.weight, units + outputs)
        nn.init.zeros_(self.read_out.bias)
        for layer in range(core.num_layers):
            from_input, from_state = (getattr(core, f"weight_{k}_l{layer}") for k in ("ih", "hh"))
            # TensorFlow keeps these two as one matrix, so its fan-in spans both.
            fans = from_input.shape[1] + units + from_input.shape[0]
            _glorot(from_input, fans)
            _glorot(from_state, fans)
            bias, second_bias = (getattr(core, f"bias_{k}_l{layer}") for k in ("ih", "hh"))
            nn.init.zeros_(bias)
            nn.init.ones_(bias[units : 2 * units])  # the LSTM's forget gate, the GRU's update gate
            # Training PyTorch's second bias too would double the biases' learning rate.
            nn.init.zeros_(second_bias).requires_grad_(False)

    def _first_states(self, sequences: int) -> Tensor:
        return self.first_state.tanh().repeat(1, 1, sequences, 1)


class StackedLstm(_Stacked):
    """Maps inputs (time, sequences, channels) to logits for the time steps from `start` on."""

    def __init__(self, inputs: int, outputs: int, layers: int, units: int) -> None:
        super().__init__(nn.LSTM(inputs, units, layers), outputs, kinds_of_state=2)

    def forward(self, inputs: Tensor, start: int = 0) -> Tensor:
        states, _ = self.core(inputs, self._first_states(inputs.shape[1]).unbind())
        return self.read_out(states[start:])


class StackedGru(_Stacked):
    """Maps inputs (time, sequences, channels) to logits for the time steps from `start` on."""

    def __init__(self, inputs: int, outputs: int, layers: int, units: int) -> None:
        super().__init__(nn.GRU(inputs, units, layers), outputs, kinds_of_state=1)

    def forward(self, inputs: Tensor, start: int = 0) -> Tensor:
        states, _ = self.core(inputs, self._first_states(inputs.shape[1])[0])
        return self.read_out(states[start:])


def _glorot(weights: Tensor, fan_in_plus_out: int) -> None:
    limit = math.sqrt(6 / fan_in_plus_out)
    nn.init.uniform_(weights, -limit, limit)
