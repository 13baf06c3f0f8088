"""An owner's answer to an offer: its check, its appraisal, its bid and its pick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from fedpact.algorithms import algorithm_named
from fedpact.data.dataset import Examples
from fedpact.data.owner_file import OwnerRows
from fedpact.errors import InputError, suggest
from fedpact.identity import Identity
from fedpact.identity.signatures import read_signed
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.offers import folders
from fedpact.offers.awards import profit
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import Pick, PriceList, SignedBid
from fedpact.owner.account import APPRAISAL, Account, LimitError, Use, beside, planned, total_epsilon
from fedpact.owner.budget import account_of, open_account, prospect, refuse_unless_it_fits, warn_of_copies
from fedpact.owner.file_check import FileCheck, FileFinding, check_file
from fedpact.owner.files import OwnerFile
from fedpact.records import Result
from fedpact.scenario.table_keys import Encoding
from fedpact.tables import FileKeys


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
    encoding: str | None = None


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
    """The ε of each tier that it accepts."""
    appraisal_epsilon: float | None
    """What its appraisal has spent, whether or not it wins."""
    picked: PriceLine | None = None
    """The line that it takes: from its list, or the fixed terms."""
    declines: bool = False
    """Whether it says no to the offer."""
    notes: tuple[str, ...] = ()


def check_offer(
    folder: OwnerFolder,
    data: Path,
    rows: int | None = None,
    settings: OwnerFile | None = None,
    encoding: str | None = None,
) -> tuple[FileCheck, OwnerRows | None]:
    """The file against the dictionary, and the privacy account against each tier.

    The file is read as training will read it: by the owner's `settings` once it has those, or in that `encoding`.
    """
    terms, bid = folder.terms, folder.bid()
    algorithm_named(terms.training.algorithm)  # an owner who lacks it must spend nothing on an appraisal
    declared = rows or (bid[1].rows if bid else None) or folder.invitation.rows
    dictionary, keys = terms.dictionary, FileKeys(decimal=terms.dictionary.decimal)
    if settings:
        dictionary, keys = dictionary.model_copy(update={"label_column": settings.label_column}), settings.file_keys
    keys = replace(keys, encoding=_known(encoding)) if encoding else keys
    found, findings = check_file(data, dictionary, declared, keys, private=bool(terms.tiers))
    tiers, lacking = _room(folder, data)
    findings += _room_for_contract(folder, data, settings) if settings and found else lacking
    ok = all(finding.severity == "note" for finding in findings)
    return FileCheck(ok=ok, rows=len(found.examples) if found else 0, findings=findings, tiers=tiers), found


def _known(encoding: str) -> str:
    try:
        return TypeAdapter(Encoding).validate_python(encoding)
    except ValidationError:
        raise InputError(f"{encoding!r} is no encoding of text. Give `encoding=` one such as cp1252.") from None


def _offered_tiers(folder: OwnerFolder) -> list[str | None]:
    return list(dict.fromkeys(tier for _, tier in folder.invitation.on_offer))


def _room(folder: OwnerFolder, data: Path) -> tuple[dict[str, float], list[FileFinding]]:
    """The tiers that fit the data's lifetime limit, and a finding about the others."""
    terms, offered = folder.terms, _offered_tiers(folder)
    fitting = {tier: terms.epsilon(tier) for tier in offered if tier}
    if not (data.exists() and (beside(data).exists() or (folder.path / folders.ACCOUNT).exists())):
        return fitting, []
    account, _ = account_of(data, folder.path / folders.ACCOUNT)
    limit, delta = account.limit()
    if limit is None or account.rounds(folder.contract_id):  # once it trains, its tier is settled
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
    words = f"The data's lifetime limit is ε = {limit:g}, and {', '.join(past.values())}. {mend} with `account()`."
    finding = FileFinding(severity="error" if none_left else "note", kind="account", message=words)
    return {tier: epsilon for tier, epsilon in fitting.items() if tier not in past}, [finding]


def _room_for_contract(folder: OwnerFolder, data: Path, settings: OwnerFile) -> list[FileFinding]:
    """Once it has a contract, an owner may make that fit by a lower `max_epsilon`, and give fewer rounds."""
    account, use = open_account(settings.model_copy(update={"data": data, "account": folder.path / folders.ACCOUNT}))
    releases = folder.terms.training.planned_releases
    try:
        if not prospect(account, use, releases).fits:
            refuse_unless_it_fits(account, use, releases)
    except InputError as error:
        return [FileFinding(severity="error", kind="account", message=str(error))]
    return []


def _appraisal_use(folder: OwnerFolder) -> Use:
    assert folder.terms.appraisal
    return Use(folder.contract_id, f"{APPRAISAL} for {folder.terms.publisher}", folder.terms.appraisal.noise)


def make_bid(folder: OwnerFolder, data: Path, said: Declaration, keys: Path, *, anyway: bool) -> BidResult:
    """Bid, or say yes to fixed terms. All that can be refused is refused before the appraisal spends anything."""
    terms, invitation, earlier = folder.terms, folder.invitation, _earlier_bid(folder)
    declared = earlier.rows if earlier and earlier.rows else invitation.rows
    if (rows := declared if said.rows is None else said.rows) is None:
        raise InputError("The offer does not say how many rows you have. Give `rows=`. That number becomes public.")
    if earlier and earlier.counts and rows != earlier.rows:
        raise InputError(f"Your appraisal was for {earlier.rows:,} rows, and is answered once. Leave `rows=` out.")
    checked, found = check_offer(folder, data, rows, encoding=said.encoding)
    checked.refuse_unless_fit(anyway=anyway)
    assert found
    owner = _owner(folder, keys)
    try:
        bid = _next_bid(
            folder,
            owner,
            earlier,
            rows=rows,
            capacity=rows if said.capacity is None else said.capacity,
            unit_cost=_unit_cost(folder, said),
            fixed_cost=said.fixed_cost,
            tier_costs=_tier_costs(folder, said, list(checked.tiers)),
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
    if terms.appraisal and invitation.appraised:
        account, _ = account_of(data, folder.path / folders.ACCOUNT)
        warn_of_copies(data, account)
        bid = bid.model_copy(update={"counts": bid.counts or _answer(folder, account, found.examples)})
    notes = [finding.message for finding in checked.findings]
    if invitation.agreed and (profit(bid, invitation.agreed) or 0) < 0:
        notes.append("This says yes, though the pay is below the costs that you state. To say no, give `decline=True`.")
    file = owner.sign(bid).write(folder.file_for("bid"))
    return _result(folder, bid, owner, file, notes=notes, picked=invitation.agreed)


def make_refusal(folder: OwnerFolder, keys: Path) -> BidResult:
    """Say no to the offer, which also takes back an earlier bid. It reads no data, and spends nothing."""
    earlier = _earlier_bid(folder)
    owner, rows = _owner(folder, keys), earlier.rows if earlier else 0
    bid = _next_bid(folder, owner, earlier, rows=rows, capacity=0, unit_cost=None, fixed_cost=0, tier_costs={})
    return _result(folder, bid, owner, owner.sign(bid).write(folder.file_for("bid")))


def _earlier_bid(folder: OwnerFolder) -> SignedBid | None:
    """The one that a new bid replaces. It is an error if no new one can be made."""
    earlier, has_list = folder.bid(), (folder.path / folders.LIST).exists()
    if has_list or (folder.path / folders.AWARD).exists() or folder.terms.is_past(datetime.now(UTC)):
        mend = "Answer your list with `pick=`." if has_list else "Ask for a new offer."
        raise InputError(f"The bids for this offer have closed. {mend}")
    return earlier[1] if earlier else None


def _owner(folder: OwnerFolder, keys: Path) -> Identity:
    """Its keys are made with its first bid, unless it has them already."""
    if folder.bid():
        return folder.bidder(keys)
    if (folder.path / folders.KEYS).exists() and keys.resolve() != (folder.path / folders.KEYS).resolve():
        raise InputError(f"{folder.path / folders.KEYS} holds other keys. Remove that folder, or leave `keys=` out.")
    return Identity.create(keys, folder.invitation.name)


def _next_bid(folder: OwnerFolder, owner: Identity, earlier: SignedBid | None, **stated: object) -> SignedBid:
    return SignedBid(
        invitation=folder.signed_invitation.sha256,
        name=folder.invitation.name,
        number=earlier.number + 1 if earlier else 1,
        time=datetime.now(UTC).replace(microsecond=0),
        counts=earlier.counts if earlier else None,
        keys=owner.public,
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


def _tier_costs(folder: OwnerFolder, said: Declaration, fitting: list[str]) -> dict[str, float]:
    terms = folder.terms
    for name in (*said.tier_costs, *said.refuses):
        if name not in terms.tiers:
            raise InputError(
                f"There is no tier {name!r}. {suggest(name, terms.tiers) if terms.tiers else 'Leave it out.'}"
            )
    releases = terms.training.planned_releases
    return {
        name: said.tier_costs.get(name, said.leak_price * terms.tiers[name].leakage(releases))
        for name in fitting
        if name not in said.refuses
    }


def _answer(folder: OwnerFolder, account: Account, examples: Examples) -> tuple[float, ...]:
    appraisal = folder.terms.appraisal
    assert appraisal

    def noised() -> bytes:
        from fedpact.federation.randomness import SystemRandomSource

        with np.errstate(all="ignore"):
            counts = appraisal.query.counts(examples)
        return (counts + appraisal.sigma * SystemRandomSource().normal(len(counts))).round(2).tobytes()

    try:
        return tuple(np.frombuffer(account.release(_appraisal_use(folder), APPRAISAL, noised)).tolist())
    except LimitError as limit:
        raise InputError(f"The appraisal would pass {limit}. Stay out, or raise it with `account()`.") from None


def price_list_in(folder: OwnerFolder) -> PriceList | None:
    """The price list that the publisher has sent under a menu."""
    if not (path := folder.path / folders.LIST).exists():
        return None
    offered, bid = read_signed(path, PriceList, folder.publisher_key)[1], folder.bid()
    if bid is None or offered.bid != bid[0].sha256:
        raise InputError(f"{path} does not answer your last bid. Ask the publisher for your own list.")
    return offered


def make_pick(folder: OwnerFolder, number: int, keys: Path) -> BidResult:
    """Take line `number` of the owner's list, counted from 1, or stay out with 0."""
    offered, bid = price_list_in(folder), folder.bid()
    if offered is None or bid is None:
        raise InputError(f"{folder.path} holds no {folders.LIST}. Bid first, and put the publisher's list there.")
    if not 0 <= number <= len(offered.lines):
        raise InputError(f"The list has no line {number}. Pick 1 to {len(offered.lines)}, or 0 to stay out.")
    signed = read_signed(folder.path / folders.LIST, PriceList)[0]
    pick = Pick(name=bid[1].name, price_list=signed, line=offered.lines[number - 1] if number else None)
    owner = folder.bidder(keys)
    return _result(folder, bid[1], owner, owner.sign(pick).write(folder.file_for("pick")), picked=pick.line)


def _result(folder: OwnerFolder, bid: SignedBid, owner: Identity, file: Path, **more: object) -> BidResult:
    appraisal = folder.terms.appraisal
    return BidResult(
        name=bid.name,
        file=file,
        number=bid.number,
        fingerprint=owner.fingerprint,
        tiers={name: folder.terms.epsilon(name) for name in bid.tier_costs},
        appraisal_epsilon=appraisal.noise.epsilon(1) if appraisal and bid.counts else None,
        declines=bid.declines,
        **more,
    )
