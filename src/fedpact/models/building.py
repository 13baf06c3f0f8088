"""Build a model, and describe the user's own without running it."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from fedpact.data.encoder import Encoder
from fedpact.errors import InputError
from fedpact.models.builtin import Builtin
from fedpact.models.modules import copy_of, frozen_weights

_MOST_BUILT_IN, _MOST_PARAMETERS = 50_000_000, 200_000_000
_FEWEST_LEFT_OUT = 250_000  # numbers. Fewer are saved, so that such a file needs nothing but the layers.


def layer_names(module: nn.Module) -> tuple[str, ...]:
    """The class of each layer. A lazy layer has the plain one's name, which it takes as it first runs."""
    return tuple(type(part).__name__.removeprefix("Lazy") for part in module.modules())


def user_forwards(module: nn.Module) -> list[str]:
    """The source of each `forward` that is not PyTorch's own."""
    sources = []
    for part in module.modules():
        with suppress(OSError, TypeError):  # code typed at a prompt has no source
            sources += [] if part.forward.__module__.startswith("torch.") else [inspect.getsource(part.forward)]
    return sources


def build_model(model: nn.Module | Callable[..., Any], encoder: Encoder, seed: int) -> nn.Module:
    """A copy of a module, or what a function builds. The function may take `inputs`, `shape` and `outputs`."""
    if isinstance(model, nn.Module):
        return _within_limit(copy_of(model).float(), _MOST_PARAMETERS)
    if isinstance(model, Builtin):
        with torch.device("meta"):  # it takes no memory there
            _within_limit(model(encoder.shape, encoder.outputs), _MOST_BUILT_IN)
    known = {"inputs": math.prod(encoder.shape), "shape": encoder.shape, "outputs": encoder.outputs}
    wanted = inspect.signature(model).parameters
    for name, parameter in wanted.items():
        if name not in known and parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL:
            raise InputError(f"training.model needs the argument {name!r}. It may take inputs, shape and outputs.")
    with torch.random.fork_rng(devices=[]):  # layers draw their first weights from the global generator
        torch.manual_seed(seed)
        try:
            module = model(**{name: value for name, value in known.items() if name in wanted})
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"training.model failed as it was built: {error!r}. Mend its code.") from error
    if not isinstance(module, nn.Module):
        raise InputError(f"training.model gave a {type(module).__name__}. Return a torch.nn.Module.")
    return _within_limit(module.float(), _MOST_PARAMETERS)


def _within_limit(module: nn.Module, most: int) -> nn.Module:
    count = sum(p.numel() for p in module.parameters() if p.requires_grad and not nn.parameter.is_lazy(p))
    if count > most:
        raise InputError(
            f"training.model has {count:,} trainable parameters, and the limit is {most:,}. Lower training.hidden or "
            "training.channels, or freeze a part of your own model."
        )
    return module


def rebuilt_weights(module: nn.Module, model: Any, encoder: Encoder, seed: int) -> dict[str, torch.Tensor]:
    """The frozen weights that building `model` again gives back, with any seed. None count if they are few."""
    frozen = frozen_weights(module)
    if sum(value.numel() for value in frozen.values()) < _FEWEST_LEFT_OUT:
        return {}
    again = frozen_weights(build_model(model, encoder, seed + 1))
    return {key: value for key, value in frozen.items() if key in again and value.cpu().equal(again[key].cpu())}
