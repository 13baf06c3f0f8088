"""LSTM and GRU layers step by step, as `torch.vmap` cannot run PyTorch's fused ones."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_State = tuple[Tensor, ...]


def _lstm_step(from_input: Tensor, from_hidden: Tensor, state: _State) -> _State:
    input_gate, forget_gate, candidate, output_gate = (from_input + from_hidden).chunk(4, dim=-1)
    cell = forget_gate.sigmoid() * state[1] + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * cell.tanh(), cell


def _gru_step(from_input: Tensor, from_hidden: Tensor, state: _State) -> _State:
    now, past = from_input.chunk(3, dim=-1), from_hidden.chunk(3, dim=-1)
    reset, keep = (now[0] + past[0]).sigmoid(), (now[1] + past[1]).sigmoid()
    return (torch.lerp((now[2] + reset * past[2]).tanh(), state[0], keep),)


STEPS: dict[Any, Callable[[Tensor, Tensor, _State], _State]] = {torch.lstm: _lstm_step, torch.gru: _gru_step}


def unrolled(
    step: Callable[[Tensor, Tensor, _State], _State],
    inputs: Tensor,
    first: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor],
    *settings: Any,
) -> tuple[Tensor, ...]:
    """After `step`, it takes and gives what `torch.lstm` and `torch.gru` do.

    A model that it refuses still trains, one example at a time, and the user is told the reason.
    """
    if not isinstance(settings[0], bool):
        raise NotImplementedError("packed sequences")
    has_biases, layers, dropout, training, bidirectional, batch_first = settings
    starts, directions, each = [first] if isinstance(first, Tensor) else first, 1 + bidirectional, 2 + 2 * has_biases
    if len(parameters) != layers * directions * each:
        raise NotImplementedError("an LSTM with projections")
    sequence, ends = inputs.transpose(0, 1) if batch_first else inputs, []
    for layer in range(layers):
        sequence, sides = functional.dropout(sequence, dropout, training and layer > 0), []
        for place in range(layer * directions, (layer + 1) * directions):
            input_weight, hidden_weight, *biases = parameters[place * each : (place + 1) * each]
            order = -1 if place % directions else 1
            state, outputs = tuple(start[place] for start in starts), []
            for from_input in functional.linear(sequence, input_weight, *biases[:1]).unbind()[::order]:
                state = step(from_input, functional.linear(state[0], hidden_weight, *biases[1:]), state)
                outputs.append(state[0])
            sides.append(torch.stack(outputs[::order]))
            ends.append(state)
        sequence = torch.cat(sides, dim=-1)
    return sequence.transpose(0, 1) if batch_first else sequence, *map(torch.stack, zip(*ends, strict=True))
