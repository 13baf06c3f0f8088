"""Settle all that prices will follow from, and write each owner's offer."""

import math
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from fedpact.contract import RULES, OwnerContract
from fedpact.data.dataset import Dataset
from fedpact.data.dictionary import dictionary_of
from fedpact.data.label_trends import trends_of
from fedpact.errors import FedpactError, InputError
from fedpact.events import warn
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.signatures import sha256
from fedpact.mechanisms import Award
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.mechanisms.price_lists import ListOffer, PriceLists
from fedpact.offers import folders
from fedpact.offers.pins import parcel_of
from fedpact.offers.records import AppraisalTerms, Commitment, Invitation, OfferTerms, named_lines
from fedpact.offers.sent import sent_words
from fedpact.offers.soundness import offer_problems
from fedpact.planning.appraisals import is_asked, query_of
from fedpact.planning.contract import contract_of
from fedpact.planning.description import market_plan
from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan
from fedpact.publisher.run_folder import as_stored, refuse_used_folder
from fedpact.records import Result
from fedpact.scenario import load
from fedpact.scenario.job import Job

Page = Callable[[OfferTerms, Invitation, str], bytes]
"""Puts an offer into words. The last argument is the publisher's fingerprint."""


class OfferResult(Result):
    """An offer, as `offer` wrote it."""

    format: int = 1
    folder: Path
    owners: dict[str, Path]
    """The folder to send to each owner."""
    bids: Path
    """Where to put what they send back."""
    commitment: str
    fingerprint: str
    """Of the publisher's keys."""
    plan: Plan
    """What would follow if all said yes, and bid the guesses."""
    sent: tuple[str, ...] = ()
    """What owners are sent that comes from the publisher's rows, in words."""


@dataclass(frozen=True)
class _Proposal:
    """The plan if all bid the guesses, and what is put to owners. Mappings go by their names."""

    plan: Plan
    agreed: Mapping[str, Award]
    lists: ListOffer | None = None
    computed: Mapping[str, OwnerContract] = field(default_factory=dict)


def make_offer(job: Job, folder: Path, closes: date | None, page: Page, home: Home) -> OfferResult:
    """Write the offer into `folder`, with each owner's `page`. Nothing is written unless the sale is worth holding."""
    _refuse_unfit(job, closes)
    refuse_used_folder(folder)
    job = _for_real_owners(job)
    job.refuse_unexplained_ids()
    parcel = parcel_of(job)
    proposal, asked = _proposal(job), query_of(job)
    lists = proposal.lists
    commitment = Commitment(
        salt=secrets.token_hex(32),
        scenario=as_stored(job.scenario),
        data=publisher_rows_hash(job),
        sale=lists.terms if lists else None,
        rule=lists.rule if lists else None,
        outlook=lists.outlook if lists else None,
        appraiser=asked[1] if asked else None,
        plan=proposal.plan.model_dump(mode="json") if proposal.computed else None,
    ).model_dump_json()
    appraisal = None
    if asked and (sigma := job.scenario.appraisal_sigma):
        delta = job.scenario.privacy.delta if job.scenario.privacy else 1e-5
        appraisal = AppraisalTerms(query=asked[0], sigma=sigma, delta=delta)
    terms = _terms(job, proposal, appraisal, closes, sha256(commitment))

    kept = folder / folders.PUBLISHER
    publisher = Identity.of(home)
    terms = terms.model_copy(update={"keys": publisher.public_as(terms.publisher), "code": parcel.code})
    signed_terms = publisher.sign(terms)
    paths, invitations = {}, []
    for place, invitation in _invitations(job, proposal, terms, signed_terms.sha256):
        for problem in offer_problems(terms, invitation, invitation.rows):
            warn(f"An owner's machine will refuse this offer. {problem}")
        words = page(terms, invitation, publisher.fingerprint)
        invitations.append(publisher.sign(invitation.model_copy(update={"page": sha256(words)})))
        paths[invitation.name] = path = folder / folders.OWNERS / folders.folder_name(place, invitation.name)
        write_whole(path / folders.OFFER_PAGE, words)
        parcel.write(path)
        file = folders.OfferFile(terms=signed_terms, invitations=invitations[-1:])
        write_whole(path / folders.OFFER, file.model_dump_json(indent=1).encode())
    write_whole(kept / folders.COMMITMENT, commitment.encode())
    sent = folders.OfferFile(terms=signed_terms, invitations=invitations)
    write_whole(kept / folders.SENT, sent.model_dump_json().encode())
    (folder / folders.BIDS).mkdir()
    return OfferResult(
        folder=folder,
        owners=paths,
        bids=folder / folders.BIDS,
        commitment=terms.commitment,
        fingerprint=publisher.fingerprint,
        plan=proposal.plan,
        sent=tuple(sent_words(terms)),
    )


def publisher_rows_hash(job: Job) -> str:
    """Of the publisher's rows, and of the kind of features that are taken of them."""
    extractor = job.dataset.encoder.extractor
    return job.dataset.publisher.fingerprint() + (f" {extractor.sha256 or extractor.kind}" if extractor else "")


def _for_real_owners(job: Job) -> Job:
    """A simulation deals rows with no owner out. Real owners have their own, so those are all the publisher's."""
    training = job.scenario.training
    is_yours = not (training.dataset is None or isinstance(training.dataset, str | Dataset))
    if not is_yours or training.holdout or training.columns or job.scenario.study or job.dataset.owner_rows is not None:
        return job
    warn("Your rows name no owner, so they all count as yours. For `plan()` to do the same, set training.holdout = 1.")
    return Job(load(job.stated, {"training.holdout": 1}))


def _refuse_unfit(job: Job, closes: date | None) -> None:
    scenario, publisher = job.scenario, job.scenario.publisher
    if not (publisher and publisher.name and publisher.purpose):
        raise scenario.problem("an offer says who asks, and for what. Add publisher.name and publisher.purpose.")
    if scenario.market and scenario.market.bids is not None and isinstance(job.mechanism, PriceLists):
        raise scenario.problem("an offer of price lists comes before the bids. Remove market.bids.")
    if scenario.cheats or any(owner.workers for owner in job.owners):
        raise scenario.problem("only a simulation can play workers and [cheats]. Remove them, and give unit costs.")
    if scenario.study and job.dataset.owner_rows is None:
        raise scenario.problem(
            "training.dataset has rows with no owner, which a study would not use. If they are yours, give them the "
            f'{scenario.training.owner_column} "publisher". If not, leave training.dataset out.'
        )
    if closes and publisher.bid_within_seconds:
        raise scenario.problem("publisher.bid_within_seconds says when bids close. Leave `closes=` out.")
    if job.owners and (publisher.fewest_owners or 0) > len(job.owners):
        raise scenario.problem(f"publisher.fewest_owners is more than the {len(job.owners):,} owners. Lower it.")
    if closes and closes < datetime.now(UTC).date():
        raise InputError(f"The closing date {closes} is past. Give a later one.")


def _proposal(job: Job) -> _Proposal:
    """Price lists wait for the bids. Any other mechanism is run now, on the scenario's costs."""
    planner = Planner(job, answers={})
    if isinstance(job.mechanism, PriceLists) and planner.sale.guesses:
        with job.naming_errors():
            lists = ListOffer(planner.sale, job.mechanism.kind, at_once=True)
            allocation = lists.preview()
            plan = market_plan(job, planner.tender, planner.agreed, allocation, {})
        if allocation.analysis.lists:
            return _Proposal(plan, planner.agreed, lists)
    else:
        plan = planner.plan()
    if plan.market and plan.market.no_deal:
        raise FedpactError(" ".join(["There is nothing to offer.", plan.market.no_deal, *plan.advice]))
    computed = {owner.name: owner for owner in contract_of(job, plan).owners if not owner.agreed}
    return _Proposal(plan, planner.agreed, computed=computed)


def _invitations(job: Job, proposal: _Proposal, terms: OfferTerms, offer: str) -> Iterator[tuple[int, Invitation]]:
    """One for each owner who is offered anything, with its place in the roster."""
    lines = {owner.name: owner for owner in proposal.lists.terms.owners} if proposal.lists else {}
    appraised = {owner.name for owner in job.owners if terms.appraisal and is_asked(job, owner)}
    sizes = dict(zip((owner.name for owner in job.owners), job.capacities, strict=True)) | job.declared_rows
    for place, name in enumerate([owner.name for owner in job.owners] or proposal.computed):
        offered: dict[str, Any] = {"lines": (), "agreed": None}
        if name in lines:
            offered["lines"] = named_lines(lines[name], terms.tier_names)
        elif award := proposal.agreed.get(name):
            offered["agreed"] = PriceLine(samples=round(award.samples), tier=award.tier, price=award.pay)
        elif contract := proposal.computed.get(name):
            offered |= {"agreed": terms.line_of(contract), "pay": contract.pay}
        else:
            continue
        rows = round(sizes[name]) if sizes.get(name, math.inf) < math.inf else None
        salt = secrets.token_hex(16)
        yield place, Invitation(offer=offer, name=name, salt=salt, rows=rows, appraised=name in appraised, **offered)


def _terms(
    job: Job, proposal: _Proposal, appraisal: AppraisalTerms | None, closes: date | None, commitment: str
) -> OfferTerms:
    scenario, section, lists = job.scenario, job.scenario.training, proposal.lists
    assert scenario.publisher
    now, open_for = datetime.now(UTC).replace(microsecond=0), scenario.publisher.bid_within_seconds
    noises = {tier.name: job.noise(tier.sigma, tier.local_steps) for tier in job.tiers if tier.sigma}
    return OfferTerms(
        publisher=scenario.publisher.name,
        purpose=scenario.publisher.purpose,
        closes=closes,
        currency=scenario.currency,
        mechanism=lists.rule.kind if lists else "computed" if proposal.computed else "agreed",
        in_turn=lists is not None and lists.terms.cap is not None,
        commitment=commitment,
        tiers=noises if appraisal else {name: replace(noise, appraisal_sigma=None) for name, noise in noises.items()},
        training=job.training,
        dictionary=dictionary_of(job.dataset, section.label_column, section.decimal),
        trends=trends_of(job.dataset),
        appraisal=appraisal,
        audit_policy=scenario.payments.audit,
        by_contribution=scenario.payments.by_contribution,
        shares_model=scenario.publisher.shares_model,
        ceiling=lists.rule.ceiling if lists else None,
        answer_within_seconds=scenario.publisher.answer_within_seconds,
        pay_within_days=scenario.publisher.pay_within_days,
        rules=RULES,
        closes_at=now + timedelta(seconds=open_for) if open_for else None,
        accept_within_seconds=scenario.publisher.accept_within_seconds,
        fewest_owners=scenario.publisher.fewest_owners,
    )
