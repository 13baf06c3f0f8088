"""Bound the length of gradients and updates. Only tensors' own methods are used, so PyTorch is not imported."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def clip_factors(norms: "Tensor", bound: float) -> "Tensor":
    """What brings each norm within `bound`. A norm that is not finite gives zero, and a zero norm one."""
    return (bound / norms).clamp_(max=1).nan_to_num_(nan=0.0)


def clip_rows(vectors: "Tensor", bound: float) -> "Tensor":
    """Shorten each row to `bound`, in place. A row that is not finite becomes zero."""
    factors = clip_factors(vectors.norm(dim=1, keepdim=True), bound)
    vectors *= factors
    return vectors if factors.all() else vectors.nan_to_num_(nan=0.0)
