"""What secure aggregation asks of a scenario, and the terms that follow."""

import math

import numpy as np

from fedpact.contract import SecureTerms
from fedpact.scenario.payments import Payments
from fedpact.scenario.privacy import Privacy
from fedpact.scenario.training import Training

_FOR_AUDITS, _FOR_CONTRIBUTIONS = 0.05, 0.25  # shares of the rounds that are open
_FOR_TRIALS = 0.08  # the same for boosting, which measures contributions in its trials alone
_FEWEST_SPARE = 3  # enough to find one sender of garbage among eight owners


def check_secure(privacy: Privacy, training: Training, payments: Payments) -> None:
    """For a validator: raise `ValueError` for what shared noise cannot cover, or what needs single updates."""
    stated_steps = training.local_steps if "local_steps" in training.model_fields_set else 1
    if privacy.unit == "record" and max(stated_steps, *(tier.local_steps or 1 for tier in privacy.tiers)) > 1:
        raise ValueError(
            "has secure aggregation with several local_steps for unit record. After one step, a record has moved the "
            "model at which all other gradients are taken, and a share of noise does not cover that. Set local_steps "
            'to 1, or privacy.aggregation to "local".'
        )
    if training.algorithm == "scaffold":
        raise ValueError('has secure aggregation with SCAFFOLD, which needs every single update. Use "fedavg".')
    if payments.chosen_valuation and privacy.open_rounds == 0:
        raise ValueError("measures contributions, which only open rounds show. Raise privacy.open_rounds.")


def secure_terms(privacy: Privacy, training: Training, payments: Payments) -> SecureTerms:
    """Open rounds are spread evenly from the first, in which an owner's data shows most."""
    share, audited = privacy.open_rounds, payments.audit != "off" and training.trains_a_model
    if share is None:
        valued = _FOR_TRIALS if training.is_boosting else _FOR_CONTRIBUTIONS
        share = valued if payments.chosen_valuation else _FOR_AUDITS * audited
    count = math.ceil(round(share * training.rounds, 9))
    spare = max(_FEWEST_SPARE, math.ceil(training.planned_rounds / 10))
    return SecureTerms(
        colluders=privacy.colluders,
        spare_attempts=spare if privacy.spare_attempts is None else privacy.spare_attempts,
        open_rounds=(1 + np.arange(count) * training.rounds // max(count, 1)).tolist(),
        confirmed_peers=privacy.confirmed_peers,
        exact_tier=privacy.tiers[0].name if privacy.is_exact else None,
        private_statistics=training.columns is not None and training.trains_a_model,
    )
