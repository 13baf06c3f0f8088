"""Hold an owner's file against an offer, and its account against each tier. Nothing is spent or sent."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import get_args

from fedpact.algorithms import algorithm_named
from fedpact.data.owner_file import OwnerRows
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.extras import require_torch
from fedpact.offers.records import OfferTerms
from fedpact.offers.soundness import refuse_unsound
from fedpact.owner.account import Use
from fedpact.owner.bid_file import change_findings
from fedpact.owner.budget import prospect, refuse_unless_it_fits
from fedpact.owner.dealing import Dealing
from fedpact.owner.exact import exact_findings
from fedpact.owner.file_check import check_file
from fedpact.owner.findings import FileCheck, FileFinding, Setting


def check_and_confirm(dealing: Dealing, rows: int | None, given: Collection[str], *, confirm: bool) -> FileCheck:
    """Check the file as it seems to be written. To `confirm` keeps that in the home, and the `given` choices first."""
    checked, found = check_offer(dealing, rows, as_proposed=True)
    if confirm and checked.proposed:
        taken = {key: value for key, value in checked.proposed.items() if key not in given}
        for key in sorted(checked.proposed.keys() - taken):
            warn(f"`{key}=` stays as you gave it. Leave it out to take what is proposed.")
        dealing = replace(dealing, choices=dealing.choices.changed(taken))
        checked, found = check_offer(dealing, rows)
    if confirm and found:
        dealing.keep()
    elif confirm:
        warn("Nothing is confirmed, as the file cannot be read yet.")
    return checked


def check_offer(
    dealing: Dealing, rows: int | None, contract: Use | None = None, *, as_proposed: bool = False
) -> tuple[FileCheck, OwnerRows | None]:
    """The file is read as training will read it. Once there is a `contract`, only that must fit the account."""
    terms, invitation, bid = dealing.terms, dealing.kept.invitation, dealing.kept.bid()
    refuse_unless_installed(terms)
    declared = rows or (bid[1].rows if bid else None) or invitation.rows
    refuse_unsound(terms, invitation, declared)
    tier = next(iter(terms.tiers.values()), None)
    encoder = terms.pins.to_check(dealing.home, terms.dictionary.encoder)
    found, findings = check_file(
        dealing.data,
        terms.dictionary.model_copy(update={"encoder": encoder}),
        declared,
        dealing.file_keys,
        private=bool(terms.tiers),
        person_column=dealing.person_column,
        ignore_columns=dealing.choices.ignore_columns,
        rows_per_person=tier.rows_per_person if tier and terms.training.person_column else None,
        trends=terms.trends,
        as_proposed=as_proposed,
    )
    usable = len(found.examples) if found else 0
    findings += change_findings(dealing, usable) if found else ()
    if found and terms.training.is_exact and terms.training.study:
        most = max(samples for samples, _ in invitation.on_offer)
        findings += exact_findings(terms.training.study, encoder, found.examples, most)
    tiers, lacking = _room(dealing)
    findings += _room_for(dealing, contract) if contract else lacking
    if terms.delta and terms.delta * usable >= 1:
        words = (
            f"The offer's δ = {terms.delta:g} is not small beside one over your rows, so its guarantee allows that a "
            "row is shown. Ask the publisher for a smaller one."
        )
        findings.append(FileFinding(severity="doubt", kind="terms", message=words))
    ok = all(finding.severity == "note" for finding in findings)
    proposed = {finding.setting: finding.value for finding in findings if finding.value}
    settings = dealing.choices.model_dump(include=set(get_args(Setting)), exclude_none=True)
    return FileCheck(ok=ok, rows=usable, findings=findings, tiers=tiers, proposed=proposed, settings=settings), found


def check_terms_alone(dealing: Dealing) -> tuple[FileCheck, OwnerRows]:
    """For an answer that no person gives. The rows are read as in training, and nothing in them is a finding."""
    terms = dealing.terms
    refuse_unless_installed(terms)
    tiers, findings = _room(dealing)
    found = dealing.read_rows(terms.pins.accepted(dealing.home).encoder(terms.dictionary.encoder))
    ok = all(finding.severity == "note" for finding in findings)
    return FileCheck(ok=ok, rows=len(found.examples), findings=findings, tiers=tiers, proposed={}, settings={}), found


def refuse_unless_installed(terms: OfferTerms) -> None:
    """An owner who could not train must spend nothing on an appraisal."""
    algorithm, extractor = algorithm_named(terms.training.algorithm), terms.dictionary.encoder.extractor
    if algorithm.is_gradient_descent or (extractor and extractor.kind not in ("words", "pixels")):
        require_torch()


def _room(dealing: Dealing) -> tuple[dict[str, float], list[FileFinding]]:
    """The tiers that a bid may take, and findings about the others."""
    (tiers, findings), most = _lifetime_room(dealing), dealing.choices.max_epsilon or math.inf
    above = [f"“{tier}” has ε = {epsilon:.3g}" for tier, epsilon in tiers.items() if epsilon > most]
    # Fixed terms pay for any part of the rounds, but a price list may pay nothing for a tier that is not finished.
    if not above or dealing.kept.invitation.agreed or dealing.received.award():
        return tiers, findings
    within = {tier: epsilon for tier, epsilon in tiers.items() if epsilon <= most}
    mend = "A bid refuses those tiers, unless you raise" if within else "Stay out, or raise"
    words = f"Your limit for this offer is ε = {most:g}, and {', '.join(above)}. {mend} `max_epsilon=`."
    return within, [*findings, FileFinding(severity="note" if within else "error", kind="account", message=words)]


def _lifetime_room(dealing: Dealing) -> tuple[dict[str, float], list[FileFinding]]:
    """The tiers that fit the account's lifetime limit, and a finding about the others."""
    terms, account = dealing.terms, dealing.account
    offered = dict.fromkeys(tier for _, tier in dealing.kept.invitation.on_offer)
    fitting, limit = {tier: terms.epsilon(tier) for tier in terms.tiers if tier in offered}, account.limit()[0]
    if limit is not None and terms.training.is_exact:
        words = (
            f"Your lifetime limit is ε = {limit:g}, and exact sums would take your account past any limit. Stay out."
        )
        return fitting, [FileFinding(severity="error", kind="account", message=words)]
    if limit is None or account.rounds(dealing.kept.contract_id):  # once it trains, its tier is settled
        return fitting, []
    appraisal = [dealing.appraisal] if dealing.appraisal and not account.holds(dealing.kept.contract_id) else []
    past = {}
    for tier in offered:
        if (reached := account.epsilon_with(*appraisal, dealing.training_with(terms.tiers.get(tier or "")))) > limit:
            past[tier] = f"“{tier}” would take it to ε = {reached:.3g}" if tier else "no noise is on offer"
    if not past:
        return fitting, []
    none_left = len(past) == len(offered)
    mend = "Stay out, or raise the limit" if none_left else "A bid refuses those tiers, unless you raise the limit"
    words = f"Your lifetime limit is ε = {limit:g}, and {', '.join(past.values())}. {mend} with `account()`."
    finding = FileFinding(severity="error" if none_left else "note", kind="account", message=words)
    return {tier: epsilon for tier, epsilon in fitting.items() if tier not in past}, [finding]


def _room_for(dealing: Dealing, contract: Use) -> Iterator[FileFinding]:
    """An owner may make its contract fit by a lower `max_epsilon`, and give fewer rounds."""
    try:
        if not prospect(dealing.account, contract).fits:
            refuse_unless_it_fits(dealing.account, contract)
    except InputError as error:
        yield FileFinding(severity="error", kind="account", message=str(error))
