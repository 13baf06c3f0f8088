"""The algorithms that `training.algorithm` can name."""

import pkgutil

from fedpact.errors import InputError
from fedpact.federation.algorithm import Algorithm

# By reference, so that only the one in use is imported.
BOOSTING, STUDY = "boosting", "study"
ALGORITHMS = {
    BOOSTING: "fedpact.algorithms.boosting.algorithm:Boosting",
    "fedavg": "fedpact.algorithms.sgd.algorithm:GradientDescent",
    "fedprox": "fedpact.algorithms.sgd.algorithm:GradientDescent",
    "scaffold": "fedpact.algorithms.sgd.algorithm:GradientDescent",
    STUDY: "fedpact.algorithms.study.algorithm:Study",
}


def algorithm_named(name: str) -> type[Algorithm]:
    """Only an installed one is found, so a name in a contract never brings code with it."""
    if name not in ALGORITHMS:
        raise InputError(f"This fedpact has no algorithm {name!r}. Upgrade it to the publisher's release.")
    return pkgutil.resolve_name(ALGORITHMS[name])


def trains_a_model(name: str) -> bool:
    """Whether a warm start, a baseline, stated columns, appraisals and audits apply to the algorithm."""
    return name == BOOSTING or algorithm_named(name).is_gradient_descent
