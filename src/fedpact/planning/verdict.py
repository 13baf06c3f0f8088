"""Set a plan beside going alone."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedpact.arrays import Floats, Ints
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.forecast.versioned.boosted import BoostedCurve
from fedpact.forecast.versioned.lift import LiftCurve
from fedpact.mechanisms import Award, Tender
from fedpact.mechanisms.analysis import FrontierPoint
from fedpact.planning.results import Gain, Verdict
from fedpact.scores import ScoreInterval

_ENDLESS = 1e6  # times the samples
_NEGLIGIBLE = 0.001
_MOSTLY = 0.5
HIGHER_VALUE = "A higher publisher.value may change that."
"""A planner tries some, and puts its finding in the place of this."""


@dataclass(frozen=True)
class Proposal:
    """A federation, and all that it costs."""

    samples: Floats
    tiers: Ints | None
    pay: float
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, tender: Tender, awards: Mapping[str, Award], side_pay: float = 0.0) -> "Proposal":
        """`side_pay` is paid on top of the `awards`."""
        pay = math.fsum(award.pay for award in awards.values()) + side_pay
        return cls(*tender.arrays(awards.values()), pay, tuple(awards))

    def accuracy(self, model: AccuracyModel, factor: float = 1.0, *, noised: bool = True) -> float:
        """Its forecast with `factor` times the samples."""
        tiers = self.tiers if noised or model.settled_tiers else None
        return float(model.of(self.names).accuracy(factor * self.samples, tiers))


def judged(
    tender: Tender,
    deal: Proposal | None,
    frontier: Sequence[FrontierPoint] = (),
    declined: Proposal | None = None,
    *,
    by_costs: tuple[float, float] | None = None,
) -> dict[str, Any]:
    """A plan's fields about going alone. With no `deal`, the `frontier` and a `declined` one show what is lacking."""
    model, value = tender.model, tender.objective.value
    if model.alone is None:
        return {}
    if deal is None:
        nothing = ScoreInterval.around(0, 0)
        facts = {"lift": nothing, "gain": Gain(amount=0, low=0, high=0), "verdict": "go-alone"}
        return facts | {"alone": model.alone, "advice": tuple(_what_would_change(tender, frontier, declined))}
    if (lift := model.of(deal.names).lift(deal.samples, deal.tiers)) is None:
        return {"alone": model.alone}
    gain = _gain(value, lift, deal.pay, by_costs)
    # Agreed terms may come with no value. All that can then be judged is the model.
    expected, least = (gain.amount, gain.low) if value else (lift.accuracy, lift.low)
    # Dear bids alone leave no deal, which is no loss.
    is_safe = least > 0 or (by_costs is not None and expected > 0 and least >= 0)
    verdict: Verdict = "federate" if is_safe else "unclear" if expected > 0 else "go-alone"
    advice: Iterator[str] = iter(())
    if verdict == "unclear":
        advice = _what_would_settle(tender, deal, lift)
    elif verdict == "go-alone":
        advice = _what_would_change(tender, frontier, deal)
    return {
        "alone": model.alone,
        "lift": lift,
        "gain": gain if value else None,
        "verdict": verdict,
        "advice": tuple(advice),
    }


def judged_before_bids(
    tender: Tender, deal: Proposal | None, at_guesses: Proposal | None, by_costs: tuple[float, float]
) -> dict[str, Any]:
    """For a sale that is held and binds the publisher. Its verdict is that of the guesses, so no bid can move it.

    Nine times in ten, the owners' unknown costs alone would leave the gain `by_costs`. That doubt ends with the bids.
    """
    before = judged(tender, at_guesses, by_costs=by_costs)
    if before.get("verdict") == "go-alone" and tender.model.counts_from_alone:
        before |= {
            "verdict": "unclear",
            "advice": ("It gains only if some owners bid below the guesses. Ask for bids.",),
        }
    after = judged(tender, deal, by_costs=by_costs if tender.bids == tender.guesses else None)
    return after | {key: before[key] for key in ("verdict", "advice") if key in before}


def _gain(value: float, lift: ScoreInterval, pay: float, by_costs: tuple[float, float] | None) -> Gain:
    """The forecast's doubt and that of the costs have nothing to do with each other, so their squares add up."""
    amount = value * lift.accuracy - pay
    least, most = by_costs or (amount, amount)
    below = math.hypot(value * (lift.accuracy - lift.low), max(0, amount - least))
    above = math.hypot(value * (lift.high - lift.accuracy), max(0, most - amount))
    return Gain(amount=amount, low=amount - below, high=amount + above)


def _what_would_settle(tender: Tender, deal: Proposal, lift: ScoreInterval) -> Iterator[str]:
    is_unknown = tender.model.of(deal.names).unknown_share(deal.samples) > _MOSTLY
    if lift.low > 0:
        yield HIGHER_VALUE
    elif not is_unknown:
        yield from _more_from_owners(tender, deal)
    if is_unknown:
        yield (
            "Owners at other sites may add nothing, and the interval allows for that until they are appraised. If "
            "market.appraisal is above 0, each answers one private query when it bids."
        )
    yield "More rows of the publisher's own would narrow the interval, and a small first run would show its lead."


def break_even(tender: Tender, frontier: Sequence[FrontierPoint], deal: Proposal | None) -> float | None:
    """The least value at which some purchase is worth what it costs. None if none is forecast to add anything."""
    if not (tender.model.alone and (tender.model.stated or tender.model.calibration)):
        return None
    model, alone = tender.model, tender.model.alone.accuracy
    options = [(point.total_pay, point.accuracy) for point in frontier]
    options += [(deal.pay, deal.accuracy(model))] if deal else []
    if not frontier and (most := _everything(tender)):  # a part of it may pay before the whole does
        options += _parts(tender, most)
    return min((pay / (score - alone) for pay, score in options if score > alone), default=None)


def _what_would_change(tender: Tender, frontier: Sequence[FrontierPoint], deal: Proposal | None) -> Iterator[str]:
    model = tender.model
    if not (model.stated or model.calibration):
        return
    surface = model.calibration.surface if model.calibration else None
    if isinstance(surface, LiftCurve | BoostedCurve) and not model.arithmetic.lift.signal(surface):
        yield "The publisher's rows show nothing that can be learned by this model. More rows or columns may."
        if model.design.metric == "accuracy":
            yield 'If a class is rare, accuracy can hide what is learned. Set training.metric = "auc".'
        return
    needed, value = break_even(tender, frontier, deal), tender.objective.value
    if needed is not None and value:
        yield HIGHER_VALUE
    if (needed is None or needed <= value) and (base := deal or _everything(tender)):
        yield from _more_from_owners(tender, base)
    if needed is not None and needed <= value:  # a gain is expected, but it is lost in the forecast's doubt
        yield "More rows of the publisher's own would make the gain surer."


def _more_from_owners(tender: Tender, deal: Proposal) -> Iterator[str]:
    """Whether less noise or more data would give a better model than this federation's."""
    assert tender.model.alone
    model, alone = tender.model, tender.model.alone.accuracy
    now = max(alone, deal.accuracy(model))
    now += max(_NEGLIGIBLE, (now - alone) / 4)
    if deal.tiers is not None and (clean := deal.accuracy(model, noised=False)) > now:
        yield f"A tier with a larger ε would help: without noise, the lift would be {_lift(model, clean)}."
    for factor in (2, 5, 10, 100):
        if (more := min(1.0, deal.accuracy(model, factor))) > now:
            rows = factor * deal.samples.sum()
            yield f"More rows would help: with {rows:,.0f} from the owners, the lift would be {_lift(model, more)}."
            return
    if deal.accuracy(model, _ENDLESS) <= alone + _NEGLIGIBLE:
        yield "No amount of data is forecast to beat going alone, with this model and these training settings."


def _lift(model: AccuracyModel, score: float) -> str:
    assert model.alone
    lift = score - model.alone.accuracy
    return f"{100 * lift:.1f} points" if model.design.metric.endswith("accuracy") else f"{lift:.3f}"


def _everything(tender: Tender) -> Proposal | None:
    """All that owners can bring, each in the least noisy tier that it accepts, at their costs."""
    sigmas = {tier.name: tier.sigma for tier in tender.tiers}
    bids = [bid for bid in tender.guesses if bid.capacity and not math.isnan(bid.unit_cost)]
    if not bids:
        return None
    most = tender.most_samples if tender.most_samples < math.inf else 10_000 * len(bids)
    samples = np.array([bid.capacity if bid.capacity < math.inf else most / len(bids) for bid in bids], float)
    samples *= min(1, tender.most_samples / samples.sum())
    names = [min(bid.tier_costs, key=sigmas.__getitem__, default=None) for bid in bids]
    pay = math.fsum(bid.cost(size, name) for bid, size, name in zip(bids, samples, names, strict=True))
    return Proposal(
        samples,
        np.array([tender.tier_places[name] for name in names]) if sigmas else None,
        pay,
        tuple(bid.name for bid in bids),
    )


def _parts(tender: Tender, whole: Proposal) -> Iterator[tuple[float, float]]:
    """The cost and the score of the cheapest owners in `whole`, for a few numbers of them and shares of their rows."""
    guesses, count = {guess.name: guess for guess in tender.guesses}, len(whole.names)
    rates = [guesses[name].unit_cost / max(tender.model.usefulness(name), 1e-9) for name in whole.names]
    order = np.argsort(rates, kind="stable")
    for some in (order[:size] for size in np.unique(np.geomspace(1, count, 8).astype(int))):
        for share in (1, 0.5, 0.2, 0.05):
            part = Proposal(
                share * whole.samples[some],
                None if whole.tiers is None else whole.tiers[some],
                0,
                tuple(whole.names[i] for i in some),
            )
            tiers = [None] * len(some) if part.tiers is None else [tender.tiers[tier].name for tier in part.tiers]
            lines = zip(part.names, part.samples, tiers, strict=True)
            yield math.fsum(guesses[name].cost(size, tier) for name, size, tier in lines), part.accuracy(tender.model)
