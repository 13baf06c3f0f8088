"""Settle all that prices will follow from, and write each owner's offer."""

import math
import secrets
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, get_args

from fedpact.data.dictionary import dictionary_of
from fedpact.errors import FedpactError, InputError
from fedpact.files import write_whole
from fedpact.identity.signatures import Signer, key_fingerprint, sha256
from fedpact.mechanisms import Award
from fedpact.mechanisms.lists.mechanism import ListOffer
from fedpact.mechanisms.lists.records import ListKind, OwnerLines, PriceLine
from fedpact.models.builtin import Builtin
from fedpact.offers import folders
from fedpact.offers.records import AppraisalTerms, Commitment, Invitation, OfferTerms
from fedpact.planning.appraisals import is_asked, query_of
from fedpact.planning.description import market_plan
from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan
from fedpact.publisher.run_folder import as_stored, refuse_used_folder
from fedpact.records import Result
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
    """Of the key that the publisher signs with."""
    plan: Plan
    """What would follow if all bid the guesses."""


def make_offer(job: Job, folder: Path, closes: date | None, page: Page) -> OfferResult:
    """Nothing is written unless the sale is worth holding."""
    _refuse_unfit(job, closes)
    refuse_used_folder(folder)
    planner = Planner(job, answers={})
    plan, lists = _plan_at_guesses(planner)
    asked = query_of(job)
    commitment = Commitment(
        salt=secrets.token_hex(32),
        scenario=as_stored(job.scenario),
        data=public_fingerprint(job),
        sale=lists.terms if lists else None,
        rule=lists.rule if lists else None,
        outlook=lists.outlook if lists else None,
        appraiser=asked[1] if asked else None,
    ).model_dump_json()
    appraisal = None
    if asked and (sigma := job.scenario.appraisal_sigma):
        delta = job.scenario.privacy.delta if job.scenario.privacy else 1e-5
        appraisal = AppraisalTerms(query=asked[0], sigma=sigma, delta=delta)
    terms = _terms(job, lists, appraisal, closes, sha256(commitment))

    own = folder / folders.PUBLISHER
    signer = Signer(own, create=True)
    signed_terms, fingerprint = signer.sign(terms), key_fingerprint(signer.key)
    lines = {owner.name: owner for owner in lists.terms.owners} if lists else {}
    paths, invitations = {}, []
    for place, owner in enumerate(job.owners):
        if owner.name not in lines and owner.name not in planner.agreed:
            continue
        rows = job.declared_rows.get(owner.name, job.capacities[place])
        invitation = Invitation(
            offer=signed_terms.sha256,
            name=owner.name,
            salt=secrets.token_hex(16),
            rows=round(rows) if rows < math.inf else None,
            lines=named_lines(lines[owner.name], list(terms.tiers)) if owner.name in lines else (),
            agreed=_as_line(planner.agreed.get(owner.name)),
            appraised=appraisal is not None and is_asked(job, owner),
        )
        words = page(terms, invitation, fingerprint)
        invitations.append(signer.sign(invitation.model_copy(update={"page": sha256(words)})))
        paths[owner.name] = path = folder / folders.OWNERS / folders.folder_name(place, owner.name)
        write_whole(path / folders.OFFER_PAGE, words)
        file = folders.OfferFile(terms=signed_terms, invitations=invitations[-1:])
        write_whole(path / folders.OFFER, file.model_dump_json(indent=1).encode())
    write_whole(own / folders.COMMITMENT, commitment.encode())
    sent = folders.OfferFile(terms=signed_terms, invitations=invitations)
    write_whole(own / folders.SENT, sent.model_dump_json().encode())
    (folder / folders.BIDS).mkdir()
    return OfferResult(
        folder=folder,
        owners=paths,
        bids=folder / folders.BIDS,
        commitment=terms.commitment,
        fingerprint=fingerprint,
        plan=plan,
    )


def public_fingerprint(job: Job) -> str:
    """Of the publisher's rows, and of the kind of features that are taken of them."""
    extractor = job.dataset.encoder.extractor
    return job.dataset.publisher.fingerprint() + (f" {extractor.sha256 or extractor.kind}" if extractor else "")


def named_lines(lines: OwnerLines, tiers: list[str]) -> tuple[tuple[int, str | None], ...]:
    """An owner's lines without the guesses."""
    names = [tiers[tier] for tier in lines.tiers] if lines.tiers else [None] * len(lines.samples)
    return tuple(zip(lines.samples, names, strict=True))


def _as_line(award: Award | None) -> PriceLine | None:
    return None if award is None else PriceLine(samples=round(award.samples), tier=award.tier, price=award.pay)


def _refuse_unfit(job: Job, closes: date | None) -> None:
    scenario, publisher = job.scenario, job.scenario.publisher
    if scenario.market is None or job.mechanism_name not in (*get_args(ListKind), "agreed"):
        raise scenario.problem('an offer needs price lists or agreed terms. Set market.solver = "auction".')
    if not (publisher and publisher.name and publisher.purpose):
        raise scenario.problem("an offer says who asks, and for what. Add publisher.name and publisher.purpose.")
    if scenario.market.bids is not None:
        raise scenario.problem("an offer comes before the bids. Remove market.bids.")
    if scenario.cheats or any(owner.workers for owner in job.owners):
        raise scenario.problem("only a simulation can play workers and [cheats]. Remove them, and give unit costs.")
    if closes and closes < datetime.now(UTC).date():
        raise InputError(f"The closing date {closes} is past. Give a later one.")


def _plan_at_guesses(planner: Planner) -> tuple[Plan, ListOffer | None]:
    job, lists = planner.job, None
    if not (job.mechanism.binding and planner.sale.guesses):
        plan = planner.plan()
    else:
        kind: Any = job.mechanism_name
        with job.naming_errors():
            lists = ListOffer(planner.sale, kind, at_once=True)
            allocation = lists.allocation(planner.sale.guesses)
            plan = market_plan(job, planner.tender, planner.agreed, allocation, {})
        lists = lists if allocation.analysis.lists else None
    if not (lists or planner.agreed):
        assert plan.market
        raise FedpactError(" ".join(["There is nothing to offer.", plan.market.no_deal or "", *plan.advice]))
    return plan, lists


def _terms(
    job: Job, lists: ListOffer | None, appraisal: AppraisalTerms | None, closes: date | None, commitment: str
) -> OfferTerms:
    scenario, section = job.scenario, job.scenario.training
    assert scenario.publisher
    noises = {tier.name: job.noise(tier.sigma, tier.local_steps) for tier in job.tiers}
    return OfferTerms(
        publisher=scenario.publisher.name,
        purpose=scenario.publisher.purpose,
        closes=closes,
        currency=scenario.currency,
        mechanism=lists.rule.kind if lists else "agreed",
        in_turn=lists is not None and lists.terms.cap is not None,
        commitment=commitment,
        tiers=noises if appraisal else {name: replace(noise, appraisal_sigma=None) for name, noise in noises.items()},
        training=job.training,
        own_model=None if isinstance(job.model, Builtin) else section.model_reference,
        own_loss=section.loss_reference,
        dictionary=dictionary_of(job.dataset, section.label_column, section.decimal),
        appraisal=appraisal,
        audit_policy=scenario.payments.audit,
        by_contribution=scenario.payments.by_contribution,
        shares_model=scenario.publisher.shares_model,
    )
