"""Try a model on public examples: refuse what privacy cannot cover, and choose the fastest path that fits."""

import copy
import re
import warnings

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from fedpact.errors import InputError
from fedpact.models.layered import ConvolutionLearner, DenseLearner, layers_of
from fedpact.models.learner import Learner

# A letter for each kind of layer, so that a regular expression can tell whether a stack has a fast path.
_LETTERS = {nn.Linear: "L", nn.Conv2d: "C", nn.ReLU: "r", nn.Flatten: "f", nn.Unflatten: "u"}
_LETTERS |= dict.fromkeys((nn.MaxPool2d, nn.AvgPool2d, nn.Tanh), "p")


def learner_for(module: nn.Module, features: Tensor, labels: Tensor, outputs: int, *, private: bool) -> Learner:
    """The fastest `Learner` that can train `module`, found by trying it on a few examples that are not private.

    With `private`, a model that mixes the examples of a batch or keeps statistics of them is an `InputError`.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        built = {name: value.clone() for name, value in module.named_buffers() if not is_lazy(value)}
        width = _output_width(module, features, outputs)
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise InputError("training.model has no trainable parameter. Unfreeze some.")
        fast = _fast_path(module, features) if width == outputs else None
        if fast:
            return fast(module, outputs)
        changed = _changed_buffers(module, features)
        if private:
            first_seen = [name for name, now in module.named_buffers() if not now.equal(built.get(name, now))]
            _refuse_leaks(module, features, [*changed, *first_seen])
        statistics = [name for name in changed if module.get_buffer(name).is_floating_point()]
        learner = Learner(module, outputs, statistics, forgetful=private)
        if private:
            learner.vectorised = _vectorises(learner, features, labels)
            _refuse_failing_gradients(learner, features, labels)
    return learner


def _output_width(module: nn.Module, features: Tensor, outputs: int) -> int:
    shape = tuple(features.shape[1:])
    try:
        with torch.no_grad():
            result = module.eval()(features)
    except Exception as error:
        raise InputError(
            f"training.model fails on a batch of examples of shape {shape}: {error}. Make it take that shape. "
            "A function that builds it can take inputs, shape and outputs."
        ) from error
    widths = (outputs, 1) if outputs == 2 else (outputs,)
    if not isinstance(result, Tensor) or result.shape[:1] != features.shape[:1] or result[0].numel() not in widths:
        found = f"shape {tuple(result.shape[1:])}" if isinstance(result, Tensor) else f"a {type(result).__name__}"
        raise InputError(f"training.model gives {found} for an example. Make it give a tensor of {outputs} numbers.")
    return result[0].numel()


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
def _changed_buffers(module: nn.Module, features: Tensor) -> list[str]:
    trial = copy.deepcopy(module).train()
    trial(features)
    before = dict(module.named_buffers())
    return [name for name, value in trial.named_buffers() if name not in before or not value.equal(before[name])]


@torch.no_grad()
def _refuse_leaks(module: nn.Module, features: Tensor, changed: list[str]) -> None:
    for name, layer in module.named_modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            raise InputError(
                f"training.model has a {type(layer).__name__} ({name}). It mixes the records of a batch and keeps "
                "their statistics, which no noise covers. Use GroupNorm or LayerNorm in its place."
            )
    if changed:
        raise InputError(
            f"training.model changes its buffer {changed[0]} as it sees data, which no noise covers. Make it a "
            "constant or a parameter. For a norm layer, set track_running_stats=False."
        )
    together, alone = module.eval()(features)[0], module(features[:1])
    if not torch.allclose(together.flatten(), alone.flatten(), rtol=1e-2, atol=1e-3, equal_nan=True):
        raise InputError(
            "training.model gives an example another output when others are in its batch. DP-SGD needs each "
            "example's own gradient, so remove what mixes them."
        )


def _vectorises(learner: Learner, features: Tensor, labels: Tensor) -> bool:
    """Recurrent layers and branches on the data cannot pass through vmap. They go one example at a time."""
    with learner.training(0), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            learner.example_gradients(learner.initial(), features[:2], labels[:2])
        except RuntimeError:
            return False
    return True


def _refuse_failing_gradients(learner: Learner, features: Tensor, labels: Tensor) -> None:
    """Private training hides a model's errors, so one that fails on ordinary examples must be found now."""
    with learner.training(0):
        try:
            learner.example_gradients(learner.initial(), features[:2], labels[:2])
        except Exception as error:
            raise InputError(f"training.model fails as one example's gradient is taken: {error!r}. Mend it.") from error
