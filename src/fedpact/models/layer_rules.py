"""The layers whose per-example gradients follow from their input and the gradient at their output.

Each function here stands in for one of PyTorch's while a model runs under `torch.vmap`, and has its arguments.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fedpact.models.layer_gradients import ExampleGradients, LookedUpRows, WholeGradients, of_convolution, of_linear

Backward = Callable[[Tensor], Tensor | None]
"""From the gradient at a layer's output: it notes the parameters' gradients, and gives that at the input."""


class _Unwrapped(torch.autograd.Function):
    """Calls a function on the tensors behind `vmap`'s, which have the examples on a first axis."""

    @staticmethod
    def forward(*_: Any) -> Any:
        raise RuntimeError("It runs under vmap alone.")

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], function: Callable[..., Tensor], *tensors: Tensor) -> Any:
        batches = (
            tensor.expand(info.batch_size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
            for tensor, axis in zip(tensors, axes[1:], strict=True)
        )
        return function(*batches), 0


class _Noted(torch.autograd.Function):
    """One layer. `anchor` makes the backward pass reach it even where its input needs no gradient."""

    @staticmethod
    def forward(context: Any, layer: Callable[..., Any], inputs: Tensor, anchor: Tensor) -> Tensor:
        outputs, context.rule = layer(inputs.detach(), context.needs_input_grad[1])
        context.save_for_backward(inputs)  # so that changing them in place is an error, as it usually is
        return outputs.detach()

    @staticmethod
    def backward(context: Any, *errors: Tensor) -> Any:
        assert context.saved_tensors
        rule, context.rule = context.rule, None
        return None, rule(errors[0]), None


class LayerRules:
    """For one pass. `names` gives each measured parameter's name by its `id`, and `anchor` is one number an example."""

    def __init__(self, names: dict[int, str], anchor: Tensor, uses: defaultdict[str, list[ExampleGradients]]) -> None:
        self._names, self._anchor, self._uses = names, anchor, uses

    def _through(self, layer: Callable[[Tensor, bool], tuple[Tensor, Backward]], inputs: Tensor) -> Tensor:
        return _Unwrapped.apply(lambda batch, anchor: _Noted.apply(layer, batch, anchor), inputs, self._anchor)

    def _note(self, parameter: Tensor | None, gradients: Callable[[], ExampleGradients]) -> None:
        if name := self._names.get(id(parameter)):
            self._uses[name].append(gradients())

    def fit(self, *parameters: Tensor | None) -> bool:
        """Whether any of a layer's `parameters` is measured, and none differs between examples."""
        return any(id(parameter) in self._names for parameter in parameters) and _are_shared(*parameters)

    def linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
        """The rule for a linear layer. Each rule gives None where it does not hold, and PyTorch's function runs."""
        if not self.fit(weight, bias) or weight.ndim != 2:
            return None

        def layer(inputs: Tensor, needs_gradient: bool) -> tuple[Tensor, Backward]:
            def backward(errors: Tensor) -> Tensor | None:
                rows = errors.reshape(len(errors), -1, errors.shape[-1])
                self._note(weight, lambda: of_linear(inputs.reshape(len(inputs), -1, inputs.shape[-1]), rows))
                self._note(bias, lambda: WholeGradients(rows.sum(dim=1)))
                return errors @ weight if needs_gradient else None

            return functional.linear(inputs, weight, bias), backward

        return self._through(layer, input)

    def convolution(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor | None:
        """The rule for a convolution in one, two or three dimensions."""
        axes = weight.ndim - 2
        if padding == "valid":
            padding = 0
        elif padding == "same" and all(size % 2 for size in weight.shape[2:]):
            padding = [gap * (size // 2) for gap, size in zip(_each(dilation, axes), weight.shape[2:], strict=True)]
        if not self.fit(weight, bias) or groups != 1 or isinstance(padding, str) or input.ndim != weight.ndim:
            return None
        settings = [_each(setting, axes) for setting in (stride, padding, dilation)]
        rest: Any = (*settings, False, [0] * axes, 1)

        def layer(inputs: Tensor, needs_gradient: bool) -> tuple[Tensor, Backward]:
            flat, kernel = inputs.flatten(0, 1), weight
            if axes == 2:  # with the channels last, convolving, pooling and copying patches are all faster
                flat, kernel = (part.to(memory_format=torch.channels_last) for part in (flat, weight))

            def backward(errors: Tensor) -> Tensor | None:
                rows = errors.flatten(0, 1)
                self._note(weight, lambda: of_convolution(flat, rows, weight.shape[2:], settings, len(inputs)))
                self._note(bias, lambda: WholeGradients(errors.sum(dim=[1, *range(3, errors.ndim)])))
                if not needs_gradient:
                    return None
                back = torch.ops.aten.convolution_backward(rows, flat, kernel, None, *rest, [True, False, False])[0]
                return back.unflatten(0, inputs.shape[:2])

            return torch.convolution(flat, kernel, bias, *rest).unflatten(0, inputs.shape[:2]), backward

        return self._through(layer, input)

    def embedding(
        self,
        input: Tensor,
        weight: Tensor,
        padding_idx: int | None = None,
        max_norm: Any = None,
        *rest: Any,
        **more: Any,
    ) -> Tensor | None:
        """Without renorming, and without scaling by frequency."""
        if not self.fit(weight) or max_norm is not None or any(rest[1:2]) or more.get("scale_grad_by_freq"):
            return None

        def layer(tokens: Tensor, _: bool) -> tuple[Tensor, Backward]:
            def backward(errors: Tensor) -> None:
                flat = tokens.reshape(len(tokens), -1).long()
                rows = errors.reshape(*flat.shape, -1)
                if padding_idx is not None:
                    rows = rows * (flat != padding_idx % len(weight))[..., None]
                self._note(weight, lambda: LookedUpRows(flat, rows))

            return functional.embedding(tokens, weight), backward

        return self._through(layer, input)

    def layer_norm(
        self,
        input: Tensor,
        normalized_shape: Any,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        eps: float = 1e-5,
    ) -> Tensor | None:
        """The plain normalisation, and then the rule for a scale and a shift."""
        if weight is None or not _are_shared(weight, bias):
            return None
        if not self.fit(weight, bias):  # vmap would take the fused function apart
            return self._for_all(lambda batch: functional.layer_norm(batch, normalized_shape, weight, bias, eps), input)
        plain = functional.layer_norm(input, normalized_shape, eps=eps)
        return self._scaled(plain, weight, bias, weight.shape)

    def group_norm(
        self,
        input: Tensor,
        num_groups: int,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        eps: float = 1e-5,
    ) -> Tensor | None:
        """The plain normalisation by groups, and then the rule for a scale and a shift."""
        if weight is None or not self.fit(weight, bias):
            return None

        def normalised(batch: Tensor) -> Tensor:
            return functional.group_norm(batch.flatten(0, 1), num_groups, eps=eps).unflatten(0, batch.shape[:2])

        return self._scaled(self._for_all(normalised, input), weight, bias, (-1, *[1] * (input.ndim - 2)))

    def batch_norm(
        self,
        input: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Tensor | None:
        """The rule for a batch normalisation with frozen statistics."""
        if training or weight is None or not self.fit(weight, bias):
            return None
        plain = functional.batch_norm(input, running_mean, running_var, eps=eps)
        return self._scaled(plain, weight, bias, (-1, *[1] * (input.ndim - 2)))

    def _scaled(self, plain: Tensor, weight: Tensor, bias: Tensor | None, shape: Sequence[int]) -> Tensor:
        scale = weight.view(*shape)

        def layer(inputs: Tensor, needs_gradient: bool) -> tuple[Tensor, Backward]:
            lead = inputs.ndim - scale.ndim
            summed = [axis for axis in range(1, inputs.ndim) if axis < lead or scale.shape[axis - lead] == 1]

            def backward(errors: Tensor) -> Tensor | None:
                self._note(weight, lambda: WholeGradients(_sum(errors * inputs, summed)))
                self._note(bias, lambda: WholeGradients(_sum(errors, summed)))
                return errors * scale if needs_gradient else None

            return inputs * scale if bias is None else torch.addcmul(bias.view(*shape), inputs, scale), backward

        return self._through(layer, plain)

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, *rest: Any, **more: Any
    ) -> Tensor | None:
        """Attention in plain steps, since vmap would run its fused form one example at a time."""
        if not query.ndim == key.ndim == value.ndim == 4:
            return None

        def attend(*batches: Tensor) -> Tensor:
            flat = [batch.expand(-1, len(query), -1, -1, -1).flatten(0, 1) for batch in batches]
            mask = flat[3] if flat[3:] else None
            return functional.scaled_dot_product_attention(flat[0], flat[1], flat[2], mask, *rest, **more).unflatten(
                0, (-1, len(query))
            )

        masks = [] if attn_mask is None else [attn_mask[(None,) * (4 - attn_mask.ndim)]]
        return self._for_all(attend, query, key, value, *masks)

    def _for_all(self, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        """`function` must treat each index of the first axis by itself."""
        return _Unwrapped.apply(lambda _, *batches: function(*batches), self._anchor, *tensors)


def _are_shared(*parameters: Tensor | None) -> bool:
    return all(p is None or torch.func.debug_unwrap(p) is p for p in parameters)


def _each(setting: int | Sequence[int], axes: int) -> list[int]:
    return [setting] * axes if isinstance(setting, int) else list(setting) * (axes // len(setting))


def _sum(values: Tensor, axes: list[int]) -> Tensor:
    return values.sum(dim=axes) if axes else values


RULES: dict[Callable[..., Any], Callable[..., Tensor | None]] = {
    functional.linear: LayerRules.linear,
    **dict.fromkeys((functional.conv1d, functional.conv2d, functional.conv3d), LayerRules.convolution),
    functional.embedding: LayerRules.embedding,
    functional.layer_norm: LayerRules.layer_norm,
    functional.group_norm: LayerRules.group_norm,
    functional.batch_norm: LayerRules.batch_norm,
    functional.scaled_dot_product_attention: LayerRules.attention,
}
