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
    tender: Tender, deal: Proposal | None, frontier: Sequence[FrontierPoint] = (), declined: Proposal | None = None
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
    gain = Gain(
        amount=value * lift.accuracy - deal.pay, low=value * lift.low - deal.pay, high=value * lift.high - deal.pay
    )
    # Agreed terms may come with no value. All that can then be judged is the model.
    expected, least = (gain.amount, gain.low) if value else (lift.accuracy, lift.low)
    verdict: Verdict = "federate" if least > 0 else "unclear" if expected > 0 else "go-alone"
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


def judged_before_bids(tender: Tender, deal: Proposal | None, at_guesses: Proposal | None) -> dict[str, Any]:
    """For a sale that is held and binds the publisher. Its verdict is that of the guesses, so no bid can move it."""
    before = judged(tender, at_guesses)
    if before.get("verdict") == "go-alone" and tender.model.counts_from_alone:
        before |= {
            "verdict": "unclear",
            "advice": ("It gains only if some owners bid below the guesses. Ask for bids.",),
        }
    return judged(tender, deal) | {key: before[key] for key in ("verdict", "advice") if key in before}


def _what_would_settle(tender: Tender, deal: Proposal, lift: ScoreInterval) -> Iterator[str]:
    value = tender.objective.value
    if lift.low > 0:
        yield (
            f"It would be clear at a publisher.value of {_round_up(deal.pay / lift.low):,.0f}, or if this federation "
            f"cost less than {value * lift.low:,.0f}."
        )
    else:
        yield from _more_from_owners(tender, deal)
    yield "More rows of the publisher's own would narrow the interval, and a small first run would show its lead."


def _what_would_change(tender: Tender, frontier: Sequence[FrontierPoint], deal: Proposal | None) -> Iterator[str]:
    assert tender.model.alone
    model, alone = tender.model, tender.model.alone.accuracy
    options = [(point.total_pay, point.accuracy) for point in frontier]
    options += [(deal.pay, deal.accuracy(model))] if deal else []
    if not (model.stated or model.calibration):
        return
    surface = model.calibration.surface if model.calibration else None
    if isinstance(surface, LiftCurve | BoostedCurve) and not model.arithmetic.lift.signal(surface):
        yield "The publisher's rows show nothing that can be learned by this model. More rows or columns may."
        if model.design.metric == "accuracy":
            yield 'If a class is rare, accuracy can hide what is learned. Set training.metric = "auc".'
        return
    most = _everything(tender)
    if most:
        options.append((most.pay, most.accuracy(model)))
    if most and not frontier:  # a part of it may pay before the whole does
        options = [*options[:-1], *_parts(tender, most)]
    prices = [pay / (score - alone) for pay, score in options[: -1 if most and frontier else None] if score > alone]
    if prices and min(prices) > tender.objective.value:
        yield f"A federation would begin to pay at a publisher.value of about {_round_up(min(prices)):,.0f}."
    elif not any(score > alone + _NEGLIGIBLE for _, score in options) and (base := deal or most):
        yield from _more_from_owners(tender, base)
    elif prices:  # a gain is expected, but it is lost in the forecast's doubt
        yield from _more_from_owners(tender, most) if most else ()
        yield "A higher publisher.value would raise the gain, and more rows of the publisher's own would make it surer."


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
    samples = np.array([bid.capacity if bid.capacity < math.inf else most / len(bids) for bid in bids])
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


def _round_up(value: float) -> float:
    step = 10.0 ** max(0, math.floor(math.log10(max(value, 1))) - 1)
    return math.ceil(value / step) * step
