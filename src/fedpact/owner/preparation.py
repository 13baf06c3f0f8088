"""Make an owner ready to answer: its rows, the code that it has accepted, and its contract's statistics."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fedpact.algorithms import algorithm_named
from fedpact.data.dataset import Examples
from fedpact.data.owner_file import OwnerRows
from fedpact.data.selection import chosen_rows, shuffled_rows
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.federation.algorithm import OwnerSetup
from fedpact.federation.statistic import Statistic
from fedpact.owner.engagement import Engagement
from fedpact.owner.respondent import Respondent


def prepared(own: Engagement) -> Respondent:
    """With the owner's data file, and the code and weights that its home has accepted."""
    assert own.dealing
    code = own.dealing.terms.pins.accepted(own.home)
    rows = _chosen_rows(own, own.dealing.read_rows(code.encoder(own.metadata.encoder)))
    statistics = _statistics(own, rows.examples, None if own.metadata.builtin else code.model(), code.loss())
    failed: dict[int, str] = {}
    for statistic in statistics.values() if own.contract.noise else ():
        failed |= statistic.failures(rows.examples)
    if faults := [*rows.faults, *(f"{rows.places[row]} {why}" for row, why in failed.items())]:
        warn("\n".join([f"{len(faults)} rows are left out. The publisher is not told.", *faults[:10]]))
    usable = rows.examples.without(np.array(list(failed))) if failed else rows.examples
    return Respondent(own.training, own.contract, statistics, usable, own.account, own.use)


def respondent_of(own: Engagement, examples: Examples, model: Any, loss: Any) -> Respondent:
    """With rows that are chosen already, and code that is at hand."""
    statistics = _statistics(own, examples, model, loss)
    return Respondent(own.training, own.contract, statistics, examples, own.account, own.use)


def _statistics(own: Engagement, examples: Examples, model: Any, loss: Any) -> Mapping[str, Statistic]:
    private, training = own.contract.noise is not None, own.training
    setup = OwnerSetup(examples, private, model, loss, training.seed, own.choices.device or "cpu")
    return algorithm_named(training.algorithm).owners_statistics(own.metadata, training, setup)


def _chosen_rows(own: Engagement, found: OwnerRows) -> OwnerRows:
    """Under privacy, nothing about the rows can stop the owner here."""
    examples = found.examples
    if not own.contract.noise:
        if len(examples) < own.samples:
            raise InputError(f"{own.data} has {len(examples):,} rows, but {own.samples:,} are promised. Add rows.")
        return OwnerRows(examples.take(shuffled_rows(len(examples), own.samples)), [], [])
    chosen = chosen_rows(examples, own.name, own.samples, own.contract.rows or own.samples)
    return OwnerRows(examples.take(chosen), [found.places[row] for row in chosen], found.faults)
