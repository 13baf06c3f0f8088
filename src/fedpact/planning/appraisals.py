"""Each owner's appraisal, in a simulation that holds the owners' rows."""

import hashlib
import math

import numpy as np

from fedpact.contract import Appraisal
from fedpact.data.strata import stratum_shares
from fedpact.forecast.appraising import Appraiser
from fedpact.forecast.unlike import OwnersData
from fedpact.scenario.job import Job


def owners_data(job: Job) -> OwnersData | None:
    """What is known of how the owners' data differs. None if nothing is."""
    stated = {o.name: Appraisal(agreement=math.sqrt(o.quality)) for o in job.owners if o.quality is not None}
    if not (appraisals := _answers(job) | stated):
        return None
    if len(appraisals) == len(stated):
        return OwnersData(appraisals=appraisals, shares=(1.0,), guessing=0.5 * (job.design.metric == "auc"))
    assert job.own_rows
    shares = stratum_shares(job.dataset).tolist()
    return OwnersData(appraisals=appraisals, shares=shares, guessing=job.own_rows.guessing)


def _answers(job: Job) -> dict[str, Appraisal]:
    """An owner is asked unless its quality is stated, or the query alone would pass its own limit."""
    scenario, sigma = job.scenario, job.scenario.appraisal_sigma
    if not (scenario.market and sigma and job.rows_held and job.own_rows):
        return {}
    epsilon, limits = scenario.market.appraisal, {o.name: o.max_epsilon for o in job.owners if o.max_epsilon}
    data = job.task.as_regression().dataset
    appraiser, found = Appraiser(data, job.own_rows.regression.settings.penalty or 1.0), {}
    for owner in job.owners:
        rows, declared = (data.owner_rows or {}).get(owner.name), job.declared_rows.get(owner.name)
        if rows is None or not declared or owner.quality is not None or limits.get(owner.name, math.inf) < epsilon:
            continue
        # Each owner and ε has one stream of its own, so that its answer stays the same in every what-if.
        stream = int.from_bytes(hashlib.sha256(f"{epsilon!r} {owner.name}".encode()).digest()[:8])
        counts = appraiser.counts(data.owners.take(rows))
        noised = counts + np.random.default_rng([scenario.seed, stream]).normal(0, sigma, len(counts))
        found[owner.name] = appraiser.appraisal(noised, sigma, declared, epsilon)
        if scenario.cheats.get(owner.name) == "false-appraisal":
            found[owner.name] = Appraisal(agreement=1, epsilon=epsilon)
    return found
