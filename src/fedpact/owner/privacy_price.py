"""What a tier costs an owner whose ε runs out: its own dislike of the leak, and the later jobs that it gives up.

Gaussian releases do not add up in ε but in μ² = Σ 1/σ², so that is the room of an account: a limit of 8 holds
eleven jobs at ε = 2, and not four. An owner who expects N more jobs does best to give each the same part of the room R
that is left. If each leaves it m for a unit of ε, that room is worth

    V(R) = N · m · ε(R / N)

and a tier costs V(before it) − V(after it) more than it would with no limit. V is concave, so the same tier costs more
as the account fills. Once an account holds sampled releases it adds up Rényi divergences, of which μ² is an estimate.
"""

from functools import lru_cache

from fedpact.privacy.accounting import gaussian_epsilon, gaussian_sigma

JOBS_AHEAD = 5
_MARGIN = 0.5  # m over the base price: an auction pays up to half more than it guesses


def privacy_cost(
    leak_price: float,
    epsilon: float,
    before: float,
    after: float,
    limit: float | None,
    delta: float = 1e-5,
    jobs_ahead: int = JOBS_AHEAD,
) -> float:
    """For a tier with this `epsilon`, which takes an account from the ε `before` to the ε `after`.

    Both count what is reserved, and are at the account's `delta`. A tier that passes the `limit` gives up all the room.
    """
    if limit is None or not (leak_price and jobs_ahead):
        return leak_price * epsilon

    def later_epsilon(spent: float) -> float:
        each = (_room(limit, delta) - _room(min(spent, limit), delta)) / jobs_ahead
        return jobs_ahead * gaussian_epsilon(each**-0.5, delta) if each > 0 else 0.0

    return leak_price * (epsilon + _MARGIN * max(0.0, later_epsilon(before) - later_epsilon(after)))


@lru_cache(maxsize=1024)
def _room(epsilon: float, delta: float) -> float:
    return gaussian_sigma(epsilon, delta) ** -2 if epsilon > 0 else 0.0
