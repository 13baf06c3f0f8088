"""What an offer must be, for the ε that an owner works out from it to hold. The publisher may have written anything."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field, ValidationError

from fedpact.errors import InputError
from fedpact.offers.records import Invitation, OfferTerms
from fedpact.offers.sizes import appraisal_problems, encoder_problems
from fedpact.offers.study_terms import study_problems
from fedpact.privacy import Noise
from fedpact.records import Record
from fedpact.scenario.fields import Count, NonNegative, Positive, Whole

LARGEST_APPRAISAL = 10
"""The most ε that a bid spends, whatever the account's limit."""
NO_PROTECTION = 100
"""Past this ε, noise counts as none."""
_USUAL_DELTA, _LARGEST_DELTA = 1e-5, 1e-3
_SMALLEST_STEP, _LARGEST_STEP = 1e-8, 1e8
_MOST_RELEASES = 1_000_000


class _Steps(Record):
    rounds: Count
    learning_rate: Positive
    local_steps: Count
    batch_size: Count
    proximal: NonNegative
    seed: Whole


class _Tier(Record):
    sigma: Positive
    clip: Positive
    delta: Annotated[float, Field(ge=1e-12, lt=1)]
    sample_rate: Annotated[float, Field(ge=_SMALLEST_STEP, le=1)]
    local_steps: Count


def largest_delta(rows: int | None) -> float:
    """A guarantee at δ allows that each row is shown with that chance, so δ must be well below one over the rows."""
    return min(_LARGEST_DELTA, max(_USUAL_DELTA, 0.1 / (rows or 1)))


def refuse_unsound(terms: OfferTerms, invitation: Invitation, rows: int | None) -> None:
    """Raise if the offer has any problem, for an owner who declares so many `rows`."""
    if problems := list(dict.fromkeys(offer_problems(terms, invitation, rows))):
        raise InputError(" ".join([*problems, "Nothing was sent. Ask the publisher for another offer."]))


def offer_problems(terms: OfferTerms, invitation: Invitation, rows: int | None) -> Iterator[str]:
    """No ε is worked out from numbers that are out of range."""
    try:
        _Steps.model_validate(terms.training, from_attributes=True)
        for noise in filter(None, (*terms.tiers.values(), terms.appraisal_noise)):
            _Tier.model_validate(noise, from_attributes=True)
    except ValidationError as error:
        fault = error.errors()[0]
        yield f"The offer has {fault['loc'][0]} = {fault['input']!r:.40}, which is out of range."
        return
    if terms.training.most_releases > _MOST_RELEASES:
        yield f"The offer plans more than {_MOST_RELEASES:,} messages from each owner."
        return
    yield from list(encoder_problems(terms.dictionary.encoder, "The offer's model")) or study_problems(terms)
    yield from appraisal_problems(terms.appraisal.query) if terms.appraisal else ()
    tiers = set(filter(None, terms.tier_names)) if terms.tier_names else {None}
    if not invitation.on_offer or any(samples < 1 or tier not in tiers for samples, tier in invitation.on_offer):
        yield "The offer has no line, or one with no rows or in none of its tiers."
    if terms.mechanism in ("agreed", "computed") and not invitation.agreed:
        yield "The offer says that your terms are fixed, and does not state them."
    yield from terms.exact_problems()
    if terms.training.secure and not terms.tier_names:
        yield "The offer has secure aggregation, but no noise to share."
    for noise in terms.tiers.values():
        yield from _tier_problems(terms, noise)
    if terms.delta and terms.delta > largest_delta(rows):
        yield (
            f"The offer has δ = {terms.delta:g}, the chance that its ε does not hold. That is too large for your "
            f"rows, which need {largest_delta(rows):.2g} or less."
        )
    if terms.appraisal and not terms.dictionary.encoder.target.one_per_row:
        yield "The offer has several labels for a row, which an appraisal cannot count."
    if terms.appraisal and terms.dictionary.encoder.follow_up:
        yield "The offer is for survival, which an appraisal cannot count."
    if (spent := terms.appraisal_epsilon) and not spent <= LARGEST_APPRAISAL * (1 + 1e-6):
        yield f"The appraisal would spend ε = {spent:,.4g} before any contract, and the most is {LARGEST_APPRAISAL}."


def _tier_problems(terms: OfferTerms, noise: Noise) -> Iterator[str]:
    """A tier repeats some of the offer's terms, and its ε holds only if they are the same."""
    training, first = terms.training, next(iter(terms.tiers.values()))
    due = {
        "learning_rate": training.learning_rate,
        "owners_per_person": training.owners_per_person,
        "appraisal_sigma": terms.appraisal.sigma if terms.appraisal else None,
        "delta": terms.appraisal.delta if terms.appraisal else first.delta,
        "unit": "record" if terms.appraisal else first.unit,
    }
    for key, value in due.items():
        if getattr(noise, key) != value:
            yield f"A tier has {key} = {getattr(noise, key)!r}, where the rest of the offer has {value!r}."
    if min(noise.clip, training.learning_rate) < _SMALLEST_STEP:
        yield f"The offer has a clip or a learning_rate below {_SMALLEST_STEP:g}, where rounding can undo clipping."
    if max(noise.clip, training.learning_rate) > _LARGEST_STEP:
        yield f"The offer has a clip or a learning_rate above {_LARGEST_STEP:g}, where a sum can overflow its noise."
    if training.secure and noise.unit == "record" and noise.local_steps > 1:
        yield "The offer has secure aggregation with several local_steps, which shared noise does not cover."
