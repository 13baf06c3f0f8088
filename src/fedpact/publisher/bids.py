"""Take the bids in and close the sale. After that, no bid is added, dropped or changed."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fedpact.errors import InputError, suggest
from fedpact.files import json_files, write_whole
from fedpact.formats.reading import read_format
from fedpact.identity.signatures import FORMAT as SIGNED_FORMAT
from fedpact.identity.signatures import SignatureError, Signed
from fedpact.mechanisms.lists.records import refuse_newer_forecaster
from fedpact.offers import folders
from fedpact.offers.records import FORMAT, SignedBid
from fedpact.offers.sale import SignedSale
from fedpact.records import Record
from fedpact.tables import read_text


class ClosedSale(Record):
    """What the publisher has taken in. Prices that were made from it may have gone out."""

    format: int = FORMAT
    bids: tuple[Signed, ...]
    picks: tuple[Signed, ...] = ()
    without: tuple[str, ...] = ()
    """Owners who never answered their list."""


def read_sale(offer: Path) -> SignedSale:
    """The offer in the publisher's folder, before any bid."""
    kept = offer / folders.PUBLISHER
    if not (kept / folders.SENT).is_file():
        raise InputError(f"{offer} holds no offer. Give `offer=` the folder that `offer()` wrote.")
    sent, commitment = folders.read_offer_file(kept / folders.SENT), read_text(kept / folders.COMMITMENT)
    refuse_newer_forecaster(commitment)
    try:
        return SignedSale.of(commitment, sent.terms, sent.invitations)
    except SignatureError as error:
        raise InputError(f"{kept} {error}. Restore it from a copy.") from None


def take_bids(sale: SignedSale, offer: Path, paths: Sequence[Path], without: Sequence[str]) -> ClosedSale:
    """Add the bids and picks at `paths` to `sale`. If any is refused, all are named and nothing is closed."""
    record = offer / folders.PUBLISHER / folders.CLOSED
    closed = read_format(record, ClosedSale, read_text(record), FORMAT) if record.exists() else None
    for signed in closed.bids if closed else ():
        bid = sale.opened_bid(signed)
        sale.bids[bid.name] = signed, bid
    for signed in closed.picks if closed else ():
        sale.add_pick(signed)
    passed_over = dict.fromkeys([*(closed.without if closed else ()), *without])
    refusals: list[str] = []
    for path, signed, claims in _files(paths, refusals):
        try:
            if claims.get("kind") != "pick":
                add_bid(sale, signed, is_closed=closed is not None)
            elif claims.get("name") in passed_over and claims["name"] not in sale.picks:
                raise SignatureError("is late: the sale has gone on without it")
            else:
                sale.add_pick(signed)
        except SignatureError as error:
            kind = "pick" if claims.get("kind") == "pick" else "bid"
            refusals.append(f"{path}: the {kind} of {str(claims.get('name', 'an unnamed owner'))[:200]} {error}.")
    if refusals:
        mend = "Nothing was awarded. Have each sent again, or take it out, and try again."
        raise InputError("\n".join([*refusals, mend]))
    if not sale.bids:
        raise InputError(f"There are no bids in {', '.join(map(str, paths))}. Put the owners' files there.")
    for name in without:
        if name not in sale.bids:
            raise InputError(f"`without=` names {name!r}, who has no bid. {suggest(name, sale.bids)}")
        if sale.bids[name][1].unit_cost is not None or name in sale.picks or sale.invitations[name][1].agreed:
            raise InputError(f"{name} has answered, and its list binds you. `without=` is for one who never picks.")
    proof = sale.proof()
    return ClosedSale(bids=proof.bids, picks=proof.picks, without=list(passed_over))


def keep_closed(offer: Path, closed: ClosedSale) -> None:
    """It is on the disk before any price leaves."""
    write_whole(offer / folders.PUBLISHER / folders.CLOSED, closed.model_dump_json().encode())


def _files(paths: Sequence[Path], refusals: list[str]) -> Iterator[tuple[Path, Signed, dict[str, object]]]:
    """Each file with what it claims to be, before its signature is checked. Bids come before picks."""
    found = []
    for path in json_files(paths):
        try:
            signed = read_format(path, Signed, read_text(path), SIGNED_FORMAT)
        except InputError as error:
            refusals.append(str(error))
            continue
        claims: dict[str, object] = {}
        with suppress(ValueError, TypeError, RecursionError):
            claims = dict(json.loads(signed.body))
        found.append((path, signed, claims))
    return iter(sorted(found, key=lambda file: file[2].get("kind") == "pick"))


def add_bid(sale: SignedSale, signed: Signed, *, is_closed: bool) -> None:
    """An owner's last bid counts. A fault is a `SignatureError`."""
    bid = sale.opened_bid(signed)
    kept = sale.bids.get(bid.name)
    if kept and kept[0] == signed:
        return
    if kept:
        _refuse_double(signed, bid, *kept)
        if bid.number < kept[1].number:
            return
    if is_closed:
        raise SignatureError("is late: the sale has closed")
    for other, (_, theirs) in sale.bids.items():
        if other != bid.name and (theirs.keys.mask == bid.keys.mask or theirs.keys.node == bid.keys.node):
            raise SignatureError(f"is doubled: it has a key of {other}")
    sale.bids[bid.name] = signed, bid


def _refuse_double(signed: Signed, bid: SignedBid, other_signed: Signed, other: SignedBid) -> None:
    if signed.key != other_signed.key:
        raise SignatureError("is doubled: another file bids in its name with another key")
    unappraised = any(one.declines and not one.counts for one in (bid, other))
    if not unappraised and (bid.counts != other.counts or (bid.counts and bid.rows != other.rows)):
        raise SignatureError("is doubled: another of its bids has another appraisal")
    if bid.number == other.number:
        raise SignatureError("is doubled: another of its bids has the same number")
