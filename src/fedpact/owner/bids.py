"""An owner's answer to an offer: its appraisal, its bid and its pick."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from fedpact.data.dataset import Examples
from fedpact.errors import InputError, suggest
from fedpact.identity import Identity
from fedpact.identity.signatures import Signed, read_signed
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.offers import folders
from fedpact.offers.awards import profit
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import Pick, PriceList, SignedBid
from fedpact.offers.soundness import refuse_unsound
from fedpact.owner.account import APPRAISAL, LimitError
from fedpact.owner.bid_file import remember_file
from fedpact.owner.choices import Consent
from fedpact.owner.dealing import Dealing
from fedpact.owner.freeze import refuse_if_frozen
from fedpact.owner.offer_check import check_offer, check_terms_alone
from fedpact.owner.tier_room import tier_rooms
from fedpact.records import Result


@dataclass(frozen=True)
class Declaration:
    """What an owner says of its costs and its file. The fields are the arguments of `bid`."""

    unit_cost: float | None = None
    fixed_cost: float = 0.0
    leak_price: float = 0.0
    tier_costs: Mapping[str, float] = field(default_factory=dict)
    refuses: Sequence[str] = ()
    capacity: int | None = None
    rows: int | None = None


class BidResult(Result):
    """A signed answer to an offer."""

    format: int = 1
    name: str
    file: Path
    """The one file to send to the publisher."""
    number: int
    """How many bids the owner has made."""
    fingerprint: str
    """Of the owner's keys."""
    tiers: dict[str, float]
    """The ε of each tier with noise that it accepts."""
    appraisal_epsilon: float | None
    """What its appraisal has spent, whether or not it wins."""
    picked: PriceLine | None = None
    """The line that it takes: from its list, or the fixed terms."""
    declines: bool = False
    """Whether it says no to the offer."""
    notes: tuple[str, ...] = ()


def make_bid(dealing: Dealing, said: Declaration, consent: Consent, decided: datetime | None = None) -> BidResult:
    """Bid, or say yes to fixed terms. All that can be refused is refused before the appraisal spends anything.

    A caller who has touched the rows already, as for a snapshot, gives the time at which it `decided` to.
    """
    refuse_if_frozen(dealing.home)
    folder, earlier = dealing.kept, _earlier_bid(dealing)
    terms, invitation = folder.terms, folder.invitation
    declared = earlier.rows if earlier and earlier.rows else invitation.rows
    if (rows := declared if said.rows is None else said.rows) is None:
        mend = "about how many, such as 500. That becomes public, so never give the exact number."
        if terms.training.is_exact:
            mend = "their number. That becomes public."
        raise InputError(f"The offer does not say how many rows you have. Give `rows=` {mend}")
    if earlier and earlier.counts and rows != earlier.rows:
        raise InputError(f"Your appraisal was for {earlier.rows:,} rows, and is answered once. Leave `rows=` out.")
    refuse_unsound(terms, invitation, rows)
    if terms.training.is_exact and not consent.no_noise:
        raise InputError(
            "This offer is for exact sums, which add no noise and give no guarantee of privacy. Nothing was sent. If "
            f"you would take part all the same, read {dealing.received.path / folders.OFFER_PAGE}, and give "
            "`no_noise=True`. To say no, give `decline=True`."
        )
    answers = dealing.appraisal is not None and not (earlier and earlier.counts)
    if answers:
        _refuse_without_consent(dealing, consent)
    begun = decided or datetime.now(UTC)  # a later time would tell how long the rows took to read
    checked, found = check_terms_alone(dealing) if consent.by_policy else check_offer(dealing, rows)
    checked.refuse_unless_fit(anyway=consent.anyway)
    assert found
    owner = Identity.of(dealing.home)
    try:
        bid = _next_bid(
            folder,
            owner,
            earlier,
            begun,
            rows=rows,
            capacity=rows if said.capacity is None else said.capacity,
            unit_cost=_unit_cost(folder, said),
            fixed_cost=said.fixed_cost,
            tier_costs=_tier_costs(dealing, said, list(checked.tiers)),
        )
    except ValidationError as error:
        argument = str(error.errors()[0]["loc"][0]).replace("tier_costs", "leak_price=` or `tier_costs")
        raise InputError(f"`{argument}=` must be a finite number, and not below zero. Mend it.") from None
    if not bid.takes(invitation):
        raise InputError(
            "This bid refuses all that is on offer, which begins at "
            f"{min(samples for samples, _ in invitation.on_offer):,} samples. Accept a tier and so many, or say no "
            "with `decline=True`."
        )
    dealing.keep()
    if answers:
        bid = bid.model_copy(update={"counts": _answer(dealing, found.examples)})
    notes = [finding.message for finding in checked.findings if bid.counts or finding.kind != "changed"]
    if invitation.agreed and (profit(bid, invitation.agreed) or 0) < 0:
        notes.append("This says yes, though the pay is below the costs that you state. To say no, give `decline=True`.")
    file = dealing.send("bid", owner.sign(bid))
    if answers or not bid.counts:  # a later bid carries the first one's appraisal
        remember_file(dealing, checked.rows)
    return _result(folder, bid, owner, file, notes=notes, picked=invitation.agreed)


def _refuse_without_consent(dealing: Dealing, consent: Consent) -> None:
    """An appraisal is the first thing that is worked out from the rows, and leaves."""
    pins, page = dealing.terms.pins, dealing.received.path / folders.OFFER_PAGE
    if not (dealing.terms.tiers or consent.no_noise):
        raise InputError(
            "This offer adds no noise in training, and a bid already answers its appraisal. Nothing was sent. If you "
            f"would take part with no guarantee of privacy, read {page}, and give `no_noise=True`."
        )
    if pins.pretrained and pins.waiting(dealing.home):
        if not consent.accept:
            words = " ".join(pin.words for pin in pins.listed)
            raise InputError(f"{words} The appraisal needs that now. Nothing was sent. To agree, give `accept=True`.")
        pins.accept(dealing.home, dealing.received.path)


def make_refusal(dealing: Dealing) -> BidResult:
    """Say no to the offer, which also takes back an earlier bid. It reads no data, and spends nothing."""
    folder, earlier = dealing.kept, _earlier_bid(dealing)
    owner, rows = Identity.of(dealing.home), earlier.rows if earlier else 0
    nothing: dict[str, object] = {"capacity": 0, "unit_cost": None, "fixed_cost": 0, "tier_costs": {}}
    bid = _next_bid(folder, owner, earlier, datetime.now(UTC), rows=rows, **nothing)
    dealing.keep()
    return _result(folder, bid, owner, dealing.send("bid", owner.sign(bid)))


def _earlier_bid(dealing: Dealing) -> SignedBid | None:
    """The one that a new bid replaces. It is an error if no new one can be made."""
    earlier, has_list = dealing.kept.bid(), price_list_in(dealing) is not None
    if has_list or dealing.received.award() or dealing.kept.award() or dealing.terms.is_past(datetime.now(UTC)):
        mend = "Answer your list with `pick=`." if has_list else "Ask for a new offer."
        raise InputError(f"The bids for this offer have closed. {mend}")
    return earlier[1] if earlier else None


def _next_bid(
    folder: OwnerFolder, owner: Identity, earlier: SignedBid | None, time: datetime, **stated: object
) -> SignedBid:
    return SignedBid(
        invitation=folder.signed_invitation.sha256,
        name=folder.invitation.name,
        number=earlier.number + 1 if earlier else 1,
        time=time.replace(microsecond=0),
        counts=earlier.counts if earlier else None,
        keys=owner.public_as(folder.invitation.name),
        **stated,
    )


def _unit_cost(folder: OwnerFolder, said: Declaration) -> float | None:
    if said.unit_cost is None and (said.fixed_cost or said.leak_price or said.tier_costs):
        return 0.0
    if said.unit_cost is None and folder.terms.mechanism in ("auction", "vcg") and not folder.invitation.agreed:
        raise InputError(
            "An auction needs your costs. Give `unit_cost=`, and if you have them `fixed_cost=` and `leak_price=`."
        )
    return said.unit_cost


def _tier_costs(dealing: Dealing, said: Declaration, fitting: list[str]) -> dict[str, float]:
    terms = dealing.terms
    for name in (*said.tier_costs, *said.refuses):
        if name not in (names := terms.tier_names):
            raise InputError(f"There is no tier {name!r}. {suggest(name, names) if names else 'Leave it out.'}")
    if terms.training.is_exact:
        (name,) = terms.tier_names
        if said.leak_price and name not in said.tier_costs:
            raise InputError(f"Exact sums have no ε for `leak_price=` to price. Give `tier_costs=` one for {name!r}.")
        return {} if name in said.refuses else {name: said.tier_costs.get(name, 0.0)}
    releases = terms.training.planned_releases
    costs = {name: said.leak_price * terms.tiers[name].leakage(releases) for name in fitting}
    if 0 < said.leak_price < math.inf and dealing.account.limit()[0] is not None:
        for room in tier_rooms(dealing):
            if room.tier in costs:  # on top of the leak, the later jobs that the tier gives up
                costs[room.tier] += room.cost(said.leak_price) - room.cost(said.leak_price, 0)
    return {name: said.tier_costs.get(name, costs[name]) for name in fitting if name not in said.refuses}


def _answer(dealing: Dealing, examples: Examples) -> tuple[float, ...]:
    appraisal, use = dealing.terms.appraisal, dealing.appraisal
    assert appraisal
    assert use

    def noised() -> bytes:
        from fedpact.federation.randomness import SystemRandomSource

        with np.errstate(all="ignore"):
            counts = appraisal.query.counts(examples)
        return (counts + appraisal.sigma * SystemRandomSource().normal(len(counts))).round(2).tobytes()

    try:
        return tuple(np.frombuffer(dealing.account.release(use, APPRAISAL, noised)).tolist())
    except LimitError as limit:
        raise InputError(f"The appraisal would pass {limit}. Stay out, or raise that.") from None


def price_list_in(dealing: Dealing) -> tuple[Signed, PriceList] | None:
    """The price list that the publisher has sent under a menu."""
    if not (path := dealing.received.path / folders.LIST).is_file():
        return None
    (signed, offered), bid = read_signed(path, PriceList, dealing.kept.publisher_key), dealing.kept.bid()
    if bid is None or offered.bid != bid[0].sha256:
        raise InputError(
            f"{path} does not answer the last bid from {dealing.home.path}. Set FEDPACT_HOME to the home from which "
            "you bid, or ask the publisher for your own list."
        )
    if any((line.samples, line.tier) not in dealing.kept.invitation.lines for line in offered.lines):
        raise InputError(f"{path} has a line that was not on offer. Take this up with the publisher.")
    return signed, offered


def make_pick(dealing: Dealing, number: int) -> BidResult:
    """Take line `number` of the owner's list, counted from 1, or stay out with 0."""
    found, bid = price_list_in(dealing), dealing.kept.bid()
    if found is None or bid is None:
        where = dealing.received.path
        raise InputError(f"{where} holds no {folders.LIST}. Bid first, and put the publisher's list there.")
    (signed, offered), owner = found, Identity.of(dealing.home)
    if not 0 <= number <= len(offered.lines):
        raise InputError(f"The list has no line {number}. Pick 1 to {len(offered.lines)}, or 0 to stay out.")
    pick = Pick(name=bid[1].name, price_list=signed, line=offered.lines[number - 1] if number else None)
    return _result(dealing.kept, bid[1], owner, dealing.send("pick", owner.sign(pick)), picked=pick.line)


def _result(folder: OwnerFolder, bid: SignedBid, owner: Identity, file: Path, **more: object) -> BidResult:
    return BidResult(
        name=bid.name,
        file=file,
        number=bid.number,
        fingerprint=owner.fingerprint,
        tiers={name: folder.terms.epsilon(name) for name in bid.tier_costs if name in folder.terms.tiers},
        appraisal_epsilon=folder.terms.appraisal_epsilon if bid.counts else None,
        declines=bid.declines,
        **more,
    )
