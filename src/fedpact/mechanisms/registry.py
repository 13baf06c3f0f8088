"""The mechanisms that `market.solver` can name."""

from typing import Any

from fedpact.errors import InputError
from fedpact.market.baselines import BASELINES
from fedpact.mechanisms.agreed import AgreedTerms
from fedpact.mechanisms.base import DirectMechanism
from fedpact.mechanisms.price_lists import PriceLists
from fedpact.papers.mechanism.solvers import Asosa, DealAdapter, ExactPlan

MECHANISMS: dict[str, DirectMechanism] = {
    **{name: DealAdapter(function, name) for name, function in BASELINES.items()},
    "exact": ExactPlan(),
    "asosa": Asosa(),
    "asosa-printed": Asosa(as_printed=True),
    "agreed": AgreedTerms(),
    "auction": PriceLists("auction"),
    "vcg": PriceLists("vcg"),
    "menu": PriceLists("menu"),
}


def name_of(solver: Any) -> str:
    """What to call a mechanism that was given as text, as a function, as a class or as an object."""
    if isinstance(solver, PriceLists):
        return solver.kind
    if isinstance(solver, DealAdapter):
        return solver.name
    return solver if isinstance(solver, str) else getattr(solver, "__name__", type(solver).__name__)


def adapted(solver: Any, name: str) -> DirectMechanism:
    """A `DirectMechanism` or its class, or a function that returns a `Deal`, as a `DirectMechanism`."""
    if isinstance(solver, type) and issubclass(solver, DirectMechanism):
        try:
            return solver()
        except Exception as error:
            raise InputError(f"The mechanism {name} cannot be made: {error!r}. Mend its code.") from error
    if hasattr(solver, "allocate") and not isinstance(solver, DirectMechanism):
        raise InputError(f"The mechanism {name} must be a subclass of fedpact.mechanisms.DirectMechanism. Make it one.")
    return solver if isinstance(solver, DirectMechanism) else DealAdapter(solver, name)
