"""Every example's gradient from one forward and one backward pass, for any module.

The module runs under `torch.vmap`, so it sees one example at a time and none can affect another. Layers with a rule
note their inputs and the gradients at their outputs. Any other parameter gets a copy for each example.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode, redispatch_function

from fedpact.models import recurrent
from fedpact.models.layer_gradients import ExampleGradients, WholeGradients, joined
from fedpact.models.layer_rules import RULES, LayerRules

_TO_PYTHON = {Tensor.__bool__, Tensor.__int__, Tensor.__index__, Tensor.__float__, Tensor.item}


class ExamplesDifferError(Exception):
    """The model branches on a value in which examples differ. Those `alike` the first can go on together."""

    def __init__(self, alike: Tensor) -> None:
        self.alike = alike


class _Interception(TorchFunctionMode):
    """Applies the rules. `unruled` collects the measured parameters that went into any other function."""

    def __init__(self, rules: LayerRules, names: Mapping[int, str], unruled: set[str] | None) -> None:
        super().__init__()
        self._rules, self._names, self._unruled = rules, names, unruled

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in RULES and (outputs := RULES[function](self._rules, *args, **kwargs)) is not None:
            return outputs
        if function in _TO_PYTHON and (values := torch.func.debug_unwrap(args[0])) is not args[0]:
            values = values.detach().flatten()
            if args[0].numel() == 1 and len(values) > 1 and not (alike := values == values[0]).all():
                raise ExamplesDifferError(alike)
            return function(values[0] if args[0].numel() == 1 else args[0])
        if function in recurrent.STEPS:
            with self:
                return recurrent.unrolled(recurrent.STEPS[function], *args)
        if function is functional.multi_head_attention_forward:  # its linear layers are inside it
            with self:
                return redispatch_function(function, types, args, kwargs)
        outputs = function(*args, **kwargs)
        if self._unruled is not None and next(_tensors_in(outputs), None) is not None:
            self._unruled.update(filter(None, (self._names.get(id(t)) for t in _tensors_in((args, kwargs)))))
        return outputs


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(inner)


def example_gradients(
    loss: Callable[[dict[str, Tensor], Tensor, Tensor], Tensor],
    named: Mapping[str, Tensor],
    copied: Collection[str],
    features: Tensor,
    labels: Tensor,
    unruled: set[str] | None = None,
) -> dict[str, ExampleGradients]:
    """Each example's gradient, by parameter's name. `loss` takes the parameters and one example.

    The `copied` parameters go by no rule. A use of another parameter outside the rules adds nothing to its gradient.
    So a trial pass collects those in `unruled`, and they are then `copied`.
    """
    shared = {name: value for name, value in named.items() if name not in copied}
    names = {id(value): name for name, value in shared.items()}
    copies = {name: named[name].expand(len(labels), *named[name].shape).requires_grad_() for name in copied}
    anchors = torch.zeros(len(labels), device=features.device, requires_grad=True)
    uses = defaultdict[str, list[ExampleGradients]](list)

    def one(example_copies: dict[str, Tensor], anchor: Tensor, example: Tensor, label: Tensor) -> Tensor:
        with _Interception(LayerRules(names, anchor, uses), names, unruled):
            return loss(shared | example_copies, example, label) + anchor

    total = torch.vmap(one, randomness="different")(copies, anchors, features, labels).sum()
    _, *found = torch.autograd.grad(total, [anchors, *copies.values()], allow_unused=True)
    whole = {name: WholeGradients(values) for name, values in zip(copies, found, strict=True) if values is not None}
    return whole | {name: joined(used, named[name].shape) for name, used in uses.items()}
