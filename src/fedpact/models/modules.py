"""What is done to a user's module: copy it, switch its mode, call it, and tell which of its weights are frozen."""

import copy
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

_FROZEN = "_fedpact_frozen"
_TOKENS_APART = 16  # rows of tokens are cut to a multiple of this


def copy_of(module: nn.Module, *, share_trainable: bool = False) -> nn.Module:
    """A copy whose frozen weights share their memory with `module`'s until either is written to."""
    known: dict[int, Any] = {}
    for value in module.parameters():
        if value.requires_grad or nn.parameter.is_lazy(value):
            known |= {id(value): value} if share_trainable else {}
            continue
        try:
            shared = torch._lazy_clone(value.detach())
        except RuntimeError:  # it lies in a mapped file
            shared = value.detach().clone()
        known[id(value)] = nn.Parameter(shared, requires_grad=False)
    return copy.deepcopy(module, known)


def batch_norms(module: nn.Module) -> Iterator[tuple[str, nn.modules.batchnorm._BatchNorm]]:
    """The module's batch normalisations, each with its name."""
    return ((name, part) for name, part in module.named_modules() if isinstance(part, nn.modules.batchnorm._BatchNorm))


def mark_frozen_batch_norms(module: nn.Module) -> None:
    """A BatchNorm that was built in evaluation mode, or with frozen weights, keeps its statistics in training."""
    for _, layer in batch_norms(module):
        frozen = not layer.training or (layer.affine and not any(p.requires_grad for p in layer.parameters()))
        vars(layer).setdefault(_FROZEN, frozen and layer.track_running_stats)


def in_training_mode(module: nn.Module) -> nn.Module:
    """`module`, switched to the mode that it trains in."""
    module.train()
    for _, layer in batch_norms(module):
        if vars(layer).get(_FROZEN):
            layer.eval()
    return module


def padding_token(module: nn.Module) -> int | None:
    """The padding token of a Hugging Face model, which then gets an attention mask. None for any other model."""
    token = getattr(getattr(module, "config", None), "pad_token_id", None)
    return token if token is not None and "attention_mask" in inspect.signature(module.forward).parameters else None


def call(module: nn.Module, named: Mapping[str, Tensor], features: Tensor, padding: int | None) -> Any:
    """The module's output with `named` in place of its parameters. Of an output object, that is the logits."""
    masks = {} if padding is None else {"attention_mask": (features != padding).long()}
    result = torch.func.functional_call(module, dict(named), (features,), masks)
    return result.get("logits", result) if isinstance(result, Mapping) else getattr(result, "logits", result)


def by_length(features: Tensor, padding: int | None) -> Iterator[tuple[Tensor | slice, Tensor]]:
    """Groups of rows, with the padding at their ends cut off. Where a row is cut depends on it alone."""
    if padding is None:
        yield slice(None), features
        return
    places = torch.arange(1, features.shape[1] + 1, device=features.device)
    blocks = (((features != padding) * places).amax(dim=1) // _TOKENS_APART) + 1
    for count in blocks.unique().tolist():
        rows = (blocks == count).nonzero()[:, 0]
        yield rows, features[rows, : count * _TOKENS_APART]


def takes_tokens(module: nn.Module) -> bool:
    """Whether the module has an embedding to look integers up in."""
    return any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules())


def frozen_weights(module: nn.Module) -> dict[str, Tensor]:
    """The parameters that do not train, by their keys in the module's state."""
    state = module.state_dict(keep_vars=True)
    return {
        key: value.detach()
        for key, value in state.items()
        if isinstance(value, nn.Parameter) and not value.requires_grad
    }


def weights_hash(weights: Mapping[str, Tensor]) -> str:
    """A SHA-256 of the weights' names and values."""
    digest = hashlib.sha256()
    for key, value in sorted(weights.items()):
        digest.update(key.encode())
        digest.update(value.cpu().clone().contiguous().numpy().data)
    return digest.hexdigest()
