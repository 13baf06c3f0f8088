"""An owner's answer to an offer: its check, its appraisal, its bid and its pick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from fedpact.data.dataset import Examples
from fedpact.data.private import OwnerRows
from fedpact.errors import InputError, suggest
from fedpact.identity.keys import make_keys, read_public
from fedpact.identity.signatures import Signer, key_fingerprint, read_signed
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.offers import folders
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import Pick, PriceList, SignedBid
from fedpact.owner.account import APPRAISAL, Account, LimitError, Use, beside, planned, total_epsilon
from fedpact.owner.budget import account_of, warn_of_copies
from fedpact.owner.file_check import FileCheck, FileFinding, check_file
from fedpact.owner.files import OwnerFile
from fedpact.records import Result


@dataclass(frozen=True)
class OwnCosts:
    """What an owner says of itself. The fields are the arguments of `bid`."""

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
    """Of the key that it signs with."""
    tiers: dict[str, float]
    """The ε of each tier that it accepts."""
    appraisal_epsilon: float | None
    """What its appraisal has spent, whether or not it wins."""
    picked: PriceLine | None = None
    notes: tuple[str, ...] = ()


def check_offer(
    folder: OwnerFolder, data: Path, rows: int | None = None, own: OwnerFile | None = None
) -> tuple[FileCheck, OwnerRows | None]:
    """The file against the dictionary, and the privacy account against each tier."""
    bid = folder.bid()
    declared = rows or (bid[1].rows if bid else folder.invitation.rows)
    found, findings = check_file(data, folder.terms.dictionary, declared, own)
    tiers, lacking = _room(folder, data)
    if found and found.faults and not folder.terms.tiers:
        words = "With no noise on offer, a bad row is not left out but refused. Mend those rows."
        findings.append(FileFinding(severity="error", kind="bad-rows", message=words))
    findings += lacking
    ok = all(finding.severity == "note" for finding in findings)
    return FileCheck(ok=ok, rows=len(found.examples) if found else 0, findings=findings, tiers=tiers), found


def _offered_tiers(folder: OwnerFolder) -> list[str | None]:
    invitation = folder.invitation
    return [invitation.agreed.tier] if invitation.agreed else list(dict.fromkeys(tier for _, tier in invitation.lines))


def _room(folder: OwnerFolder, data: Path) -> tuple[dict[str, float], list[FileFinding]]:
    """The tiers that fit the data's lifetime limit, and a finding about the others."""
    terms, offered = folder.terms, _offered_tiers(folder)
    fitting = {tier: terms.epsilon(tier) for tier in offered if tier}
    if not (data.exists() and (beside(data).exists() or (folder.path / folders.ACCOUNT).exists())):
        return fitting, []
    account, _ = account_of(data, folder.path / folders.ACCOUNT)
    limit, delta = account.limit()
    if limit is None or account.rounds(folder.contract_id):  # once it trains, each round is checked
        return fitting, []
    entries = account.entries()
    if terms.appraisal and folder.invitation.appraised and not any(e.contract == folder.contract_id for e in entries):
        entries += planned(_appraisal_use(folder), 1)
    past = {}
    for tier in offered:
        training = planned(Use("", "", terms.tiers[tier] if tier else None), terms.training.planned_releases)
        if (reached := total_epsilon(entries + training, delta)) > limit:
            past[tier] = f"“{tier}” would take it to ε = {reached:.3g}" if tier else "no noise is on offer"
    if not past:
        return fitting, []
    none_left = len(past) == len(offered)
    mend = "Stay out, or raise the limit" if none_left else "A bid refuses those tiers, unless you raise the limit"
    words = (
        f"The data's lifetime limit is ε = {limit:g}, and {', '.join(past.values())}. {mend} with `fedpact account`."
    )
    finding = FileFinding(severity="error" if none_left else "note", kind="account", message=words)
    return {tier: epsilon for tier, epsilon in fitting.items() if tier not in past}, [finding]


def _appraisal_use(folder: OwnerFolder) -> Use:
    assert folder.terms.appraisal
    return Use(folder.contract_id, f"{APPRAISAL} for {folder.terms.publisher}", folder.terms.appraisal.noise)


def make_bid(folder: OwnerFolder, data: Path, costs: OwnCosts, *, anyway: bool) -> BidResult:
    """All that can be refused is refused before the appraisal spends anything."""
    terms, invitation, earlier = folder.terms, folder.invitation, folder.bid()
    now = datetime.now(UTC).replace(microsecond=0)
    if terms.is_past(now) or any((folder.path / name).exists() for name in (folders.AWARD, folders.LIST)):
        mend = "Answer your list with --pick." if (folder.path / folders.LIST).exists() else "Ask for a new offer."
        raise InputError(f"The bids for this offer have closed. {mend}")
    rows = costs.rows if costs.rows is not None else earlier[1].rows if earlier else invitation.rows
    if rows is None:
        raise InputError("The offer does not say how many rows you have. Give --rows. That number becomes public.")
    if earlier and earlier[1].counts and rows != earlier[1].rows:
        raise InputError(f"Your appraisal was for {earlier[1].rows:,} rows, and is answered once. Leave --rows out.")
    checked, found = check_offer(folder, data, rows)
    checked.refuse_unless_fit(anyway=anyway)
    assert found
    keys = make_keys(invitation.name, folder.path / folders.KEYS)
    try:
        bid = SignedBid(
            invitation=folder.signed_invitation.sha256,
            name=invitation.name,
            number=earlier[1].number + 1 if earlier else 1,
            time=now,
            rows=rows,
            capacity=rows if costs.capacity is None else costs.capacity,
            unit_cost=_unit_cost(folder, costs),
            fixed_cost=costs.fixed_cost,
            tier_costs=_tier_costs(folder, costs, list(checked.tiers)),
            counts=None,
            keys=read_public(keys.public),
        )
    except ValidationError as error:
        option = str(error.errors()[0]["loc"][0]).replace("tier_costs", "leak_price or --tier_cost").replace("_", "-")
        raise InputError(f"--{option} must be a finite number, and not below zero. Mend it.") from None
    _refuse_hopeless(folder, bid)
    if terms.appraisal and invitation.appraised:
        account, _ = account_of(data, folder.path / folders.ACCOUNT)
        warn_of_copies(data, account)
        counts = earlier[1].counts if earlier else _answer(folder, account, found.examples)
        bid = bid.model_copy(update={"counts": counts})
    signer = Signer(folder.path / folders.KEYS, create=True)
    file = signer.sign(bid).write(folder.file_for("bid"))
    return _result(folder, bid, signer, file, notes=[finding.message for finding in checked.findings])


def _unit_cost(folder: OwnerFolder, costs: OwnCosts) -> float | None:
    if costs.unit_cost is None and (costs.fixed_cost or costs.leak_price or costs.tier_costs):
        return 0.0
    if costs.unit_cost is None and folder.terms.mechanism in ("auction", "vcg") and not folder.invitation.agreed:
        raise InputError(
            "An auction needs your costs. Give --unit-cost, and if you have them --fixed-cost and --leak-price."
        )
    return costs.unit_cost


def _tier_costs(folder: OwnerFolder, costs: OwnCosts, fitting: list[str]) -> dict[str, float]:
    terms = folder.terms
    for name in (*costs.tier_costs, *costs.refuses):
        if name not in terms.tiers:
            raise InputError(
                f"There is no tier {name!r}. {suggest(name, terms.tiers) if terms.tiers else 'Leave it out.'}"
            )
    releases = terms.training.planned_releases
    return {
        name: costs.tier_costs.get(name, costs.leak_price * terms.tiers[name].leakage(releases))
        for name in fitting
        if name not in costs.refuses
    }


def _refuse_hopeless(folder: OwnerFolder, bid: SignedBid) -> None:
    agreed = folder.invitation.agreed
    lines = [(agreed.samples, agreed.tier)] if agreed else folder.invitation.lines
    if not any(bid.allows(*line) for line in lines):
        raise InputError(
            f"This bid refuses all that is on offer, which begins at {min(samples for samples, _ in lines):,} samples. "
            "Accept a tier and so many, or send no bid."
        )


def _answer(folder: OwnerFolder, account: Account, examples: Examples) -> tuple[float, ...]:
    import torch

    from fedpact.federation.randomness import SystemRandomSource

    appraisal = folder.terms.appraisal
    assert appraisal

    def noised() -> bytes:
        with np.errstate(all="ignore"):
            counts = torch.from_numpy(appraisal.query.counts(examples))[None]
        SystemRandomSource.add_noise([SystemRandomSource()], counts, counts.new_tensor([appraisal.sigma]))
        return counts.numpy().round(2).tobytes()

    try:
        return tuple(np.frombuffer(account.release(_appraisal_use(folder), APPRAISAL, noised)).tolist())
    except LimitError as limit:
        raise InputError(f"The appraisal would pass {limit}. Stay out, or raise it with `fedpact account`.") from None


def own_list(folder: OwnerFolder) -> PriceList | None:
    """The price list that the publisher has sent under a menu."""
    if not (path := folder.path / folders.LIST).exists():
        return None
    offered, bid = read_signed(path, PriceList, folder.publisher_key)[1], folder.bid()
    if bid is None or offered.bid != bid[0].sha256:
        raise InputError(f"{path} does not answer your last bid. Ask the publisher for your own list.")
    return offered


def make_pick(folder: OwnerFolder, number: int) -> BidResult:
    """Take line `number` of the owner's list, counted from 1, or stay out with 0."""
    offered, bid = own_list(folder), folder.bid()
    if offered is None or bid is None:
        raise InputError(f"{folder.path} holds no {folders.LIST}. Bid first, and put the publisher's list there.")
    if not 0 <= number <= len(offered.lines):
        raise InputError(f"The list has no line {number}. Pick 1 to {len(offered.lines)}, or 0 to stay out.")
    signed = read_signed(folder.path / folders.LIST, PriceList)[0]
    pick = Pick(name=bid[1].name, price_list=signed, line=offered.lines[number - 1] if number else None)
    signer = Signer(folder.path / folders.KEYS)
    return _result(folder, bid[1], signer, signer.sign(pick).write(folder.file_for("pick")), picked=pick.line)


def _result(folder: OwnerFolder, bid: SignedBid, signer: Signer, file: Path, **more: object) -> BidResult:
    appraisal = folder.terms.appraisal
    return BidResult(
        name=bid.name,
        file=file,
        number=bid.number,
        fingerprint=key_fingerprint(signer.key),
        tiers={name: folder.terms.epsilon(name) for name in bid.tier_costs},
        appraisal_epsilon=appraisal.noise.epsilon(1) if appraisal and bid.counts else None,
        **more,
    )
