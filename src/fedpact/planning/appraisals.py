"""Each owner's appraisal: as a real owner answered it, or from the rows that a simulation holds."""

import hashlib
import math
from collections.abc import Mapping

import numpy as np

from fedpact.contract import Appraisal
from fedpact.federation.randomness import SecretRandomSource, secret_for
from fedpact.forecast.appraisal import AppraisalQuery, Appraiser, appraisal_query
from fedpact.forecast.versioned.unlike import OwnersData
from fedpact.scenario.job import Job
from fedpact.scenario.market import Owner


def owners_data(job: Job, answers: Mapping[str, Appraisal] | None = None) -> OwnersData | None:
    """What is known of how the owners' data differs. None if nothing is.

    `answers` are those of real owners, so far. Without them, the owners whose rows the scenario holds are asked.
    """
    stated = {o.name: Appraisal(agreement=math.sqrt(o.quality)) for o in job.owners if o.quality is not None}
    found = _simulated_answers(job) if answers is None else dict(answers)
    if found or (answers is not None and job.scenario.appraisal_sigma and job.own_rows):
        assert job.own_rows
        shares = job.dataset.encoder.target.stratum_shares.tolist()
        return OwnersData(appraisals=found | stated, shares=shares, guessing=job.own_rows.guessing)
    return OwnersData(appraisals=stated, shares=(1.0,), guessing=0.5 * (job.design.metric == "auc")) if stated else None


def query_of(job: Job) -> tuple[AppraisalQuery, Appraiser] | None:
    """The query that owners answer, and what reads their answers. None if the scenario appraises nobody."""
    if not (job.scenario.appraisal_sigma and job.own_rows):
        return None
    settings = job.own_rows.regression.settings
    penalty = settings.penalty if settings else None
    with_cells = job.scenario.training.is_boosting or job.dataset.encoder.columns is not None
    return appraisal_query(job.task.as_regression().dataset, penalty, job.rows_per_person, with_cells=with_cells)


def is_asked(job: Job, owner: Owner) -> bool:
    """An owner is appraised unless its quality is stated, or the query alone would pass the owner's limit."""
    assert job.scenario.market
    return owner.quality is None and (owner.max_epsilon or math.inf) >= job.scenario.market.appraisal


def _simulated_answers(job: Job) -> dict[str, Appraisal]:
    scenario, sigma = job.scenario, job.scenario.appraisal_sigma
    if not (scenario.market and sigma and job.rows_held and (asked := query_of(job))):
        return {}
    query, appraiser = asked
    epsilon, data, found = scenario.market.appraisal, job.dataset, {}
    for owner in job.owners:
        rows, declared = (data.owner_rows or {}).get(owner.name), job.declared_rows.get(owner.name)
        if rows is None or not declared or not is_asked(job, owner):
            continue
        # Each owner and ε has a stream to itself, so that its answer stays the same in every what-if.
        stream = int.from_bytes(hashlib.sha256(f"{epsilon!r} {owner.name}".encode()).digest()[:8])
        examples = data.owners.take(rows)
        counts = query.counts(examples)
        if job.secret:
            # Not by the counts: two queries would then share their noise just when their answers are equal.
            facts = ("appraisal", query.model_dump_json(), examples.fingerprint(), repr(sigma))
            secret = secret_for(job.secret, *map(str.encode, facts))
            noise = SecretRandomSource(secret, stream).normal(len(counts))
        else:
            noise = np.random.default_rng([scenario.seed, stream]).standard_normal(len(counts))
        found[owner.name] = appraiser.appraisal(counts + sigma * noise, sigma, declared, epsilon)
        if scenario.cheats.get(owner.name) == "false-appraisal":
            found[owner.name] = Appraisal(agreement=1, epsilon=epsilon)
    return found
