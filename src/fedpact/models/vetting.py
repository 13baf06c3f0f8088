"""Try a model on public examples: refuse what privacy cannot cover, and choose the fastest path that fits."""

import copy
import re
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.models import modules
from fedpact.models.convolution import ConvolutionLearner
from fedpact.models.dense import DenseLearner
from fedpact.models.learner import Learner
from fedpact.models.losses import Loss
from fedpact.models.stacks import layers_of
from fedpact.targets import Target

_RESHAPING = ("View", "UnsafeView", "Reshape", "Squeeze", "Unsqueeze", "Select", "Slice", "Clone")
_VALUES_AT_ONCE = 48_000_000  # that a pass keeps for the backward one
_COPIED_VALUES = 8_000_000
_TRIED_ROWS, _TRIALS = 16, 4  # for a user's loss
_FOR_SURVIVAL = (
    'For times to an event, leave the loss out, and set training.task = "survival" and training.time_column.'
)

# A letter for each kind of layer, so that a regular expression can tell whether a stack has a fast path.
_LETTERS = {nn.Linear: "L", nn.Conv2d: "C", nn.ReLU: "r", nn.Flatten: "f", nn.Unflatten: "u"}
_LETTERS |= dict.fromkeys((nn.MaxPool2d, nn.AvgPool2d, nn.Tanh), "p")


def learner_for(
    module: nn.Module,
    features: Tensor,
    labels: Tensor,
    target: Target,
    *,
    private: bool,
    loss: Loss | None = None,
    power: float | None = None,
) -> Learner:
    """The fastest `Learner` that can train `module`, found by trying it on a few examples that are not private.

    With `private`, a model that mixes the examples of a batch or keeps statistics of them is an `InputError`. A
    `loss` that mixes them always is.
    """
    modules.mark_frozen_batch_norms(module)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        built = {name: value.clone() for name, value in module.named_buffers() if not is_lazy(value)}
        width = _output_width(module, features, target)
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise InputError("training.model has no trainable parameter. Unfreeze some.")
        if width == target.width and loss is None and (fast := _fast_path(module, features)):
            return fast(module, target, power=power)
        if loss:
            _refuse_coupled_loss(loss, labels, target)
        if target.names:
            _refuse_probabilities(module, features, width)
        changed = _changed_buffers(module, features, width)
        if private:
            first_seen = [name for name, now in module.named_buffers() if not now.equal(built.get(name, now))]
            _refuse_leaks(module, features, [*changed, *first_seen])
        statistics = [name for name in changed if module.get_buffer(name).is_floating_point()]
        learner = Learner(module, target, statistics, forgetful=private, loss=loss, power=power)
        _refuse_failing_gradients(learner, features, labels)
        if private:
            _choose_path(learner, features, labels)
    return learner


def _run(module: nn.Module, features: Tensor) -> Any:
    return modules.call(
        module, {}, features.clone(), None if features.is_floating_point() else modules.padding_token(module)
    )


def _output_width(module: nn.Module, features: Tensor, target: Target) -> int:
    outputs = target.width
    shape = tuple(features.shape[1:])
    try:
        with torch.no_grad():
            result = _run(module.eval(), features)
    except Exception as error:
        raise InputError(
            f"training.model fails on a batch of examples of shape {shape}: {error}. Make it take that shape. "
            "A function that builds it can take inputs, shape and outputs."
        ) from error
    widths = (2, 1) if (target.loss, outputs) == ("softmax", 2) else (outputs,)  # one logit can tell two classes apart
    if not isinstance(result, Tensor) or result.shape[:1] != features.shape[:1] or result[0].numel() not in widths:
        found = f"shape {tuple(result.shape[1:])}" if isinstance(result, Tensor) else f"a {type(result).__name__}"
        raise InputError(f"training.model gives {found} for an example. Make it give a tensor of {outputs} numbers.")
    return result[0].numel()


def _refuse_probabilities(module: nn.Module, features: Tensor, width: int) -> None:
    step = _run(module, features[:2]).grad_fn
    while step is not None and step.name().startswith(_RESHAPING):
        step = step.next_functions[0][0]
    if step is None or not step.name().startswith(("Sigmoid", "Softmax")):
        return
    words = "training.model ends in a sigmoid or a softmax, but its outputs are read as logits. Remove that last step."
    if width == 1:  # a probability is never below zero, so every row would get one class
        raise InputError(words)
    warn(words)


def _fast_path(module: nn.Module, features: Tensor) -> type[Learner] | None:
    layers = layers_of(module)
    weighted = [layer for layer in layers if isinstance(layer, nn.Linear | nn.Conv2d)]
    expected = [id(parameter) for layer in weighted for parameter in (layer.weight, layer.bias)]
    hooked = any(part._forward_hooks or part._forward_pre_hooks or part._backward_hooks for part in module.modules())
    # Frozen, tied, missing or extra parameters all make these lists differ.
    if hooked or expected != [id(parameter) for parameter in module.parameters() if parameter.requires_grad]:
        return None
    spelling = "".join(_letter(layer) for layer in layers)
    dense = "f?L(rL)*" if features.ndim == 2 else "fL(rL)*"  # only flat examples can do without Flatten
    if re.fullmatch(dense, spelling):
        return DenseLearner
    return ConvolutionLearner if re.fullmatch("u?C[Crp]*fL([rp]L)*", spelling) else None


def _letter(layer: nn.Module) -> str:
    if isinstance(layer, nn.Flatten) and (layer.start_dim, layer.end_dim) != (1, -1):
        return "?"
    if isinstance(layer, nn.Conv2d):
        plain = (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros")
        if not plain or isinstance(layer.padding, str):
            return "?"
    return _LETTERS.get(type(layer), "?")


@torch.no_grad()
def _changed_buffers(module: nn.Module, features: Tensor, width: int) -> list[str]:
    trial = modules.in_training_mode(modules.copy_of(module))
    try:
        result = _run(trial, features)
    except Exception as error:
        raise InputError(f"training.model fails in training mode: {error!r}. Mend it.") from error
    if not isinstance(result, Tensor) or result.shape[:1] != features.shape[:1] or result[0].numel() != width:
        found = f"shape {tuple(result.shape)}" if isinstance(result, Tensor) else f"a {type(result).__name__}"
        raise InputError(
            f"training.model gives {found} in training mode, and a tensor of {width} numbers for each example in "
            "evaluation mode. Only that one output is trained, so make it return the same in both."
        )
    before = dict(module.named_buffers())
    return [name for name, value in trial.named_buffers() if name not in before or not value.equal(before[name])]


@torch.no_grad()
def _refuse_leaks(module: nn.Module, features: Tensor, changed: list[str]) -> None:
    for name, layer in modules.batch_norms(modules.in_training_mode(modules.copy_of(module))):
        if layer.training or not layer.track_running_stats:
            raise InputError(
                f"training.model has a {type(layer).__name__} ({name}). It mixes the records of a batch, which no "
                "noise covers. Use GroupNorm or LayerNorm in its place, or freeze it by calling its eval()."
            )
    if changed and _same_whatever_the_data(module, features, changed[0]):
        raise InputError(
            f"training.model updates its buffer {changed[0]} in every pass, as a spectral norm does. That does not "
            "depend on the data, but private training starts each pass from a fresh copy, so the updates would be "
            "lost. Remove that layer's norm, or use weight_norm."
        )
    if changed:
        raise InputError(
            f"training.model changes its buffer {changed[0]} as it sees data, which no noise covers. Make it a "
            "constant or a parameter. For a norm layer, set track_running_stats=False."
        )
    # Both batches have one shape and get the same random numbers, so dropout cannot tell them apart.
    others = features.clone()
    others[1:] = features[0] if (features != features[0]).any() else features[0] + 1
    for mode in (nn.Module.eval, modules.in_training_mode):
        first, second = (_seeded_run(mode(modules.copy_of(module)), batch)[0] for batch in (features, others))
        if not torch.allclose(first, second, rtol=1e-2, atol=1e-3, equal_nan=True):
            raise InputError(
                "training.model gives an example another output when others are in its batch. DP-SGD needs each "
                "example's own gradient, so remove what mixes them."
            )


def _seeded_run(module: nn.Module, features: Tensor) -> Tensor:
    with torch.random.fork_rng(devices=[features.device] if features.is_cuda else []):
        torch.manual_seed(0)
        return _run(module, features)


def _same_whatever_the_data(module: nn.Module, features: Tensor, buffer: str) -> bool:
    trials = [modules.in_training_mode(modules.copy_of(module)) for _ in range(2)]
    if buffer not in dict(module.named_buffers()) or not features.is_floating_point():
        return False
    for trial, batch in zip(trials, (features, 3 * features[1:] - 1), strict=True):
        _seeded_run(trial, batch)
    return trials[0].get_buffer(buffer).equal(trials[1].get_buffer(buffer))


def _refuse_coupled_loss(loss: Loss, like: Tensor, target: Target) -> None:
    """A private step gives the loss one row at a time, where one that compares rows would learn nothing in silence.

    The rows are made up, as an owner's must not decide whether it joins.
    """
    rng, half = np.random.default_rng(0), _TRIED_ROWS // 2

    def drawn() -> list[Tensor]:
        is_number = like.is_floating_point() and like.ndim == 1
        pool = rng.normal(size=_TRIED_ROWS) if is_number else target.encode(target.made_up(_TRIED_ROWS, rng))
        outputs = torch.tensor(rng.normal(size=(_TRIED_ROWS, target.width)), dtype=torch.float32, device=like.device)
        return [outputs.requires_grad_(), torch.from_numpy(rng.choice(pool, _TRIED_ROWS)).to(like)]

    for trial in range(2 * _TRIALS):
        batch, others, kept = drawn(), drawn(), torch.from_numpy(rng.permutation(_TRIED_ROWS))[:half]
        if trial >= _TRIALS and like.is_floating_point():  # for a loss that takes no negative number
            batch, others = ([part.abs() for part in parts] for parts in (batch, others))
        others = [theirs.index_put((kept,), ours[kept]) for ours, theirs in zip(batch, others, strict=True)]
        try:
            first, second = (_seeded_loss(loss, *parts) for parts in (batch, others))
        except Exception:  # if it fails on a model's own outputs too, `_refuse_failing_gradients` says so
            continue
        if len(first) != _TRIED_ROWS:
            raise InputError(
                f"training.loss must give one number for each example, and not their mean or sum. {_FOR_SURVIVAL}"
            )
        if not torch.allclose(first[kept], second[kept], rtol=1e-4, atol=1e-6, equal_nan=True):
            raise InputError(
                "training.loss couples rows: an example's loss changes with the others in its batch, as Cox's does. "
                f"Each person needs a term of its own, which can be clipped, so remove what mixes them. {_FOR_SURVIVAL}"
            )


def _seeded_loss(loss: Loss, outputs: Tensor, labels: Tensor) -> Tensor:
    with torch.random.fork_rng(devices=[outputs.device] if outputs.is_cuda else []):
        torch.manual_seed(0)
        return copy.deepcopy(loss)(outputs.clone(), labels.clone()).detach().reshape(-1)


def _refuse_failing_gradients(learner: Learner, features: Tensor, labels: Tensor) -> None:
    """Private training hides a model's errors, so one that fails on ordinary examples must be found now."""
    with learner.training(0):
        try:
            learner.gradient(
                learner.initial(), features[:2], labels[:2], features.new_ones(2, dtype=torch.float32)[: len(labels)]
            )
        except Exception as error:
            raise InputError(f"training.model or its loss fails as a gradient is taken: {error!r}. Mend it.") from error


def _choose_path(learner: Learner, features: Tensor, labels: Tensor) -> None:
    """Find the parameters that need whole gradients, and how many examples fit a pass. Say so if it is slow."""
    at, kept = learner.initial(), list[int]()
    learner.copied = set[str]()

    def count(saved: Tensor) -> Tensor:
        kept.append(0 if saved.is_leaf and saved.is_floating_point() and not saved.requires_grad else saved.numel())
        return saved

    with learner.training(0), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            while True:  # a copied weight takes its layer's bias with it
                unruled: set[str] = set()
                kept.clear()
                with torch.autograd.graph.saved_tensors_hooks(count, lambda saved: saved):
                    learner.example_gradients(at, features[[0, 0]], labels[[0, 0]], unruled)
                if not unruled:
                    break
                learner.copied = {*learner.copied, *unruled}
        except Exception as error:
            learner.vectorised = False
            warn(f"training.model goes one example at a time, which is slow, as vmap cannot run it: {error!s:.200}")
            return
    learner.copied = sorted(learner.copied)
    copied = sum(learner.named(at)[name].numel() for name in learner.copied)
    learner.examples_at_once = max(
        1, min(2 * _VALUES_AT_ONCE // max(1, sum(kept)), _COPIED_VALUES // max(1, copied), 1024)
    )
    if copied > _COPIED_VALUES / 16:
        warn(f"training.model needs each example's whole gradient of {', '.join(learner.copied[:5])}, which is slow.")
