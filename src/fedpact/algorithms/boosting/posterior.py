"""A step as the posterior mean of the scores' error, given one noised answer.

In coordinates where the answer's noise is white, the error has the prior variance s·λ/(1 + t·s·λ) along a direction
whose smoothness is λ. s is its size. t stands for earlier answers, which have taken most from the smoothest
directions. Both are averaged over by their evidence, so an answer with no signal moves nothing, whatever ε is.
"""

import numpy as np

from fedpact.arrays import Floats

_SIZES = 2.0 ** np.arange(-20, 3, 1.5)
_EARLIER = np.array([0, 0.3, 1, 3, 10])
_OPEN_MIND = 0.02  # the weight of a flat belief, beside the one from earlier answers
_FORGETTING = 0.15


def flat_belief() -> Floats:
    """Over all pairs of s and t."""
    return np.full(len(_SIZES) * len(_EARLIER), 1 / (len(_SIZES) * len(_EARLIER)))


def shrunk(seen: Floats, smoothness: Floats, error_size: float, belief: Floats) -> tuple[Floats, Floats]:
    """The posterior mean over `smoothness` along each direction of `seen`, and the `belief` for the next answer."""
    lam, sizes = smoothness.ravel().clip(min=0), np.tile(_SIZES * error_size, len(_EARLIER))[:, None]
    sizes = sizes / (1 + np.repeat(_EARLIER, len(_SIZES))[:, None] * sizes * lam)
    spreads = 1 + sizes * lam
    evidence = -(np.log(spreads) + np.square(seen.ravel()) / spreads).sum(axis=1) / 2
    found = np.exp(evidence - evidence.max()) * (belief + _OPEN_MIND / len(belief))
    found /= found.sum()
    return (found @ (sizes / spreads)).reshape(seen.shape) * seen, belief + _FORGETTING * (found - belief)


def cell_steps(
    pulls: Floats, curvatures: Floats, deviations: Floats, likeness: Floats, error_size: float, belief: Floats
) -> tuple[Floats, Floats]:
    """For pulls = curvatures·error + noise of these `deviations`, all (outputs, cells). Cells share by `likeness`."""
    precisions = curvatures / deviations
    smoothness, directions = np.linalg.eigh(precisions[:, :, None] * likeness * precisions[:, None])
    along, belief = shrunk(np.einsum("ocd,oc->od", directions, pulls / deviations), smoothness, error_size, belief)
    return (precisions * np.einsum("ocd,od->oc", directions, along)) @ likeness, belief
