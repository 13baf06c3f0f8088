"""Read a home's past sales from the signed records that it keeps. An owner's home has none of another's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fedpact.contract import OwnerContract
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.history.game import Seller, predicted_shares
from fedpact.history.next_sale import closed_bids
from fedpact.history.results import PastContract, PastJob, PastTier, SalesHistory
from fedpact.ledger.database import Ledger
from fedpact.offers.awards import profit
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import OfferTerms, SignedBid
from fedpact.planning.results import Plan
from fedpact.publisher.bids import read_sale


def past_jobs(published: Mapping[Path, Path], answered: Sequence[Path]) -> SalesHistory:
    """`published` has the run's folder for each offer's, and `answered` are the folders that an owner keeps."""
    found = [*_sound(published, lambda offer: _published(offer, published[offer])), *_sound(answered, _answered)]
    return SalesHistory(jobs=sorted(found, key=lambda job: job.time))


def _sound(folders: Sequence[Path] | Mapping[Path, Path], read: Callable[[Path], PastJob | None]) -> Iterator[PastJob]:
    for folder in folders:
        try:
            if job := read(folder):
                yield job
        except InputError as error:
            warn(f"The job in {folder} is left out. {error}")


def _published(offer: Path, run: Path) -> PastJob | None:
    if not (bids := {bid.name: bid for bid in closed_bids(offer)}):
        return None
    terms, ledger = read_sale(offer).terms, Ledger(run).read()
    if ledger.fault:
        raise InputError(ledger.fault)
    if ledger.terms is None:
        return _job(terms, bids, [], {}, {}, side="publisher", folder=offer, gain=0.0)
    plan = Plan.model_validate(ledger.terms.plan)
    paid = {row["name"]: terms.major(row["amount"]) for row in ledger.payments}
    played = {}
    if plan.privacy and plan.privacy.outcome:  # the game itself has set the tiers
        played = dict(zip((tier.name for tier in plan.privacy.tiers), plan.privacy.outcome, strict=True))
    owners = ledger.terms.contract.owners
    return _job(terms, bids, owners, paid, played, side="publisher", folder=run, gain=plan.publisher_net)


def _answered(path: Path) -> PastJob | None:
    folder = OwnerFolder.at(path)
    if not ((sent := folder.bid()) and (told := folder.award())):
        return None
    bid, contract, terms = sent[1], told[1].contract, folder.terms
    ended = next((signed.statement for signed in folder.statements()), None)
    if contract is None or not (ended or folder.acceptance(told[0])):
        return _job(terms, {bid.name: bid}, [], {}, {}, side="owner", folder=path, gain=0.0)
    line, paid = terms.line_of(contract), {bid.name: float(ended.amount)} if ended else {}
    gain = profit(bid, line)
    if gain is not None and ended:  # a part of the rounds may cost less, so this is the least that it gained
        gain = gain + paid[bid.name] - line.price if ended.rounds else 0.0
    return _job(terms, {bid.name: bid}, [contract], paid, {}, side="owner", folder=path, gain=gain)


def _job(
    terms: OfferTerms,
    bids: Mapping[str, SignedBid],
    owners: Sequence[OwnerContract],
    paid: Mapping[str, float],
    played: Mapping[str, float],
    **more: Any,
) -> PastJob:
    epsilons = {name: terms.tier_epsilon(name) for name in terms.tier_names}
    contracts = [
        PastContract(
            name=owner.name,
            epsilon=epsilons.get(owner.tier or ""),
            paid=paid.get(owner.name),
            **dict(terms.line_of(owner)),
        )
        for owner in owners
    ]
    predicted = played or predicted_shares(terms, [Seller(bids[c.name], c.samples, c.price) for c in contracts])
    samples, taken = sum(one.samples for one in contracts), [one.tier for one in contracts]
    return PastJob(
        time=max(bid.time for bid in bids.values()),
        publisher=terms.publisher,
        purpose=terms.purpose,
        currency=terms.currency,
        samples=samples,
        pay=round(sum(one.price if one.paid is None else one.paid for one in contracts), 9),
        sample_price=sum(one.price for one in contracts) / samples if samples else None,
        contracts=contracts,
        tiers=[
            PastTier(
                name=name,
                epsilon=epsilon,
                share=taken.count(name) / len(taken) if taken else None,
                predicted=predicted.get(name),
            )
            for name, epsilon in epsilons.items()
        ],
        **more,
    )
