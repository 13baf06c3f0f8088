"""A scenario that goes on from a publisher's earlier jobs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.formats.reading import read_format
from fedpact.offers import folders
from fedpact.offers.records import FORMAT, OfferTerms, SignedBid
from fedpact.publisher.bids import ClosedSale, read_sale
from fedpact.scenario import Scenario
from fedpact.scenario.fields import LARGEST
from fedpact.scenario.market import OwnerBid
from fedpact.scenario.tuned import with_settings
from fedpact.tables import read_text

_NEXT_TO_NOTHING = 1e-9


def going_on(scenario: Scenario, offers: Sequence[Path], refresh: Path | None = None) -> Scenario:
    """`scenario` with what was bid in the earlier `offers`, the oldest first, and with the run to `refresh`.

    A scenario that states `market.earlier_bids` keeps them, so an empty list turns learning off.
    """
    if refresh:
        scenario = with_settings(scenario, {"training": {"start_from": refresh.absolute()}})
    market = scenario.market
    if market is None or market.earlier_bids is not None:
        return scenario
    found, names = dict[str, OwnerBid](), {owner.name for owner in market.owners}
    first: dict[str, float | None] = {}
    for terms, bid in (one for offer in offers for one in _stated_costs(offer)):
        # A later price of privacy follows from what its owner has won, and so from the others' bids.
        first.setdefault(bid.name, _leak_price(terms, bid) if terms.currency == scenario.currency else None)
        if bid.name in names and terms.currency == scenario.currency:
            found[bid.name] = OwnerBid(
                name=bid.name,
                unit_cost=max(bid.unit_cost or 0, _NEXT_TO_NOTHING),
                fixed_cost=bid.fixed_cost,
                capacity=bid.rows,
                leak_price=first[bid.name],
            )
    return with_settings(scenario, {"market": {"earlier_bids": tuple(found.values())}}) if found else scenario


def closed_bids(offer: Path) -> list[SignedBid]:
    """Those of the offer in a publisher's folder. There are none until its sale has closed."""
    if not (path := offer / folders.PUBLISHER / folders.CLOSED).is_file():
        return []
    return list(map(read_sale(offer).opened_bid, read_format(path, ClosedSale, read_text(path), FORMAT).bids))


def _stated_costs(offer: Path) -> Iterator[tuple[OfferTerms, SignedBid]]:
    """Only those for price lists, since no other owner has a reason to state its true costs."""
    try:
        bids, sale = closed_bids(offer), read_sale(offer)
    except InputError as error:
        warn(f"Nothing is learned from the bids in {offer}. {error}")
        return
    for bid in bids:
        if sale.invitations[bid.name][1].lines and bid.unit_cost is not None and not bid.declines:
            yield sale.terms, bid


def _leak_price(terms: OfferTerms, bid: SignedBid) -> float | None:
    releases = terms.training.planned_releases
    tiers = [(noise, bid.tier_costs[name]) for name, noise in terms.tiers.items() if name in bid.tier_costs]
    prices = [cost / noise.leakage(releases) for noise, cost in tiers if noise.unit == "record"]
    return min(median(prices), LARGEST) if prices else None
