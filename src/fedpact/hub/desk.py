"""One job's side of the post: which files wait for an owner, and which of its answers are taken."""

import hashlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import get_args

from fedpact.errors import InputError
from fedpact.hub.folders import JobFolder, JobState
from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import SignatureError, Signed, read_signed
from fedpact.offers.folders import AWARD, OFFER_PAGE, OWNERS, RESULTS
from fedpact.offers.own_records import OwnRecords
from fedpact.offers.records import Acceptance, AwardNotice, Pick, PriceList, SignedBid, keys_of
from fedpact.offers.sale import SignedSale
from fedpact.publisher.bids import add_bid, read_sale
from fedpact.standing.post import AnswerKind, JobNews, PostedFile, RefusedError, Withdrawal

_KINDS: tuple[AnswerKind, ...] = get_args(AnswerKind)
_CLOSED = "is late: the sale has closed"


class Desk:
    """It answers only for the owner who is named, from that owner's own folders."""

    def __init__(self, folder: JobFolder) -> None:
        self.folder = folder
        self._posted: dict[tuple[Path, int], PostedFile] = {}
        self._news: dict[tuple[str, bool], JobNews] = {}

    def changed(self) -> None:
        """Call this after each change to the job."""
        self._news = {}

    def has_invited(self, name: str) -> bool:
        """A damaged job has invited nobody, and so keeps no other from its owners."""
        try:
            return name in self.folder.submission.invited
        except (InputError, OSError):
            return False

    def own_records(self, name: str) -> OwnRecords | None:
        """What an owner needs to count its ε again, if it has bid."""
        if (bid := self.folder.answer("bid", name)) is None:
            return None
        sale, acceptance = self._offered, self.folder.answer("acceptance", name)
        return OwnRecords(terms=sale.signed_terms, invitation=sale.invitations[name][0], bid=bid, acceptance=acceptance)

    def news(self, name: str, *, is_revoked: bool = False) -> JobNews:
        """Keys that were revoked may be in other hands, so they get only the statement."""
        if (name, is_revoked) not in (known := self._news):
            state = self.folder.state()
            files = {file: self._described(path) for file, path in self._files(state, name, is_revoked)}
            taken = {kind: signed.sha256 for kind in _KINDS if (signed := self.folder.answer(kind, name))}
            why = state.ending if state.is_over else None
            known[name, is_revoked] = JobNews(
                id=self.folder.id, stage=state.stage, why=why, until=state.until, files=files, taken=taken
            )
        return known[name, is_revoked]

    def file(self, name: str, sha256: str, *, is_revoked: bool = False) -> Path | None:
        """That of the owner's files which has this hash."""
        paths = (path for _, path in self._files(self.folder.state(), name, is_revoked))
        return next((path for path in paths if self._described(path).sha256 == sha256), None)

    def take(self, sender: PublicKeys, signed: Signed) -> None:
        """Keep an answer, if nothing later could find fault with it. So one owner cannot spoil a sale."""
        try:
            kind: AnswerKind = _KINDS[_KINDS.index(json.loads(signed.body)["kind"])]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise RefusedError("That is no bid, pick, acceptance or withdrawal.") from None
        checks = {"bid": self._bid, "pick": self._pick, "acceptance": self._acceptance, "withdrawal": self._withdrawal}
        with self.folder.intake():
            if self.folder.answer(kind, sender.name) == signed:
                return
            try:
                if signed.key != sender.signing:
                    raise SignatureError("is signed with another key")
                if self.folder.has("withdrawal", sender.name):
                    raise SignatureError("is late: you have withdrawn")
                checks[kind](self.folder.state(), sender, signed)
            except SignatureError as error:
                raise RefusedError(f"Your {kind} {error}.") from None
            signed.write(self.folder.answer_file(kind, sender.name))

    @cached_property
    def _offered(self) -> SignedSale:
        return read_sale(self.folder.offer)

    def _sale_with(self, name: str) -> SignedSale:
        """With only this owner's answers. No other can have its keys, as no other member has."""
        offered = self._offered
        sale = SignedSale(
            offered.commitment_text, offered.commitment, offered.signed_terms, offered.terms, offered.invitations
        )
        if bid := self.folder.answer("bid", name):
            sale.bids[name] = bid, bid.opened(SignedBid)
        if pick := self.folder.answer("pick", name):
            sale.picks[name] = pick, pick.opened(Pick)
        return sale

    def _bid(self, state: JobState, sender: PublicKeys, signed: Signed) -> None:
        sale = self._sale_with(sender.name)
        if keys_of(signed, sale.opened_bid(signed).keys) != sender:
            raise SignatureError("has another name or other keys than you have at this hub")
        add_bid(sale, signed, is_closed=state.is_over or state.bidders is not None or _is_late(state))
        if sale.bids[sender.name][0] != signed:
            raise SignatureError("is older than the one that the hub has")

    def _pick(self, state: JobState, sender: PublicKeys, signed: Signed) -> None:
        if (
            signed.opened(Pick).name != sender.name
            or signed.opened(Pick).price_list.opened(PriceList).name != sender.name
        ):
            raise SignatureError("is not from its owner's list")
        self._sale_with(sender.name).add_pick(signed)
        if state.stage != "picking" or sender.name not in state.picking:
            raise SignatureError(_CLOSED)

    def _acceptance(self, state: JobState, sender: PublicKeys, signed: Signed) -> None:
        if sender.name not in (state.parts or ()):
            raise SignatureError("is for no contract of yours")
        path = self.folder.deployment / OWNERS / self.folder.submission.invited[sender.name] / AWARD
        bid = self.folder.answer("bid", sender.name)
        if signed.opened(Acceptance, bid.key if bid else "").award != read_signed(path, AwardNotice)[0]:
            raise SignatureError("is for another award")

    def _withdrawal(self, state: JobState, sender: PublicKeys, signed: Signed) -> None:
        if signed.opened(Withdrawal) != Withdrawal(offer=self._offered.signed_terms.sha256, name=sender.name):
            raise SignatureError("is another owner's, or for another offer")

    def _files(self, state: JobState, name: str, is_revoked: bool) -> Iterator[tuple[str, Path]]:
        own, deployment = self.folder.submission.invited[name], self.folder.deployment
        places = [self.folder.offer / OWNERS / own]
        places += [deployment / OWNERS / own] * (state.parts is not None)
        places += [deployment / RESULTS / own] * state.is_over
        for place in places:
            for path in sorted(place.rglob("[!.]*")):
                file = path.relative_to(place).as_posix()
                # A node writes its own page, from what is signed.
                if path.is_file() and file != OFFER_PAGE and (not is_revoked or file.startswith("statement-")):
                    yield file, path

    def _described(self, path: Path) -> PostedFile:
        facts = path.stat()
        if (key := (path, facts.st_mtime_ns)) not in self._posted:
            with path.open("rb") as file:
                self._posted[key] = PostedFile(
                    sha256=hashlib.file_digest(file, "sha256").hexdigest(), size=facts.st_size
                )
        return self._posted[key]


def _is_late(state: JobState) -> bool:
    """By the hub's clock, as an owner dates its own bid."""
    return state.until is not None and datetime.now(UTC) > state.until
