"""A signed sale, opened. The publisher awards from this, and an auditor checks the award against it."""

from dataclasses import dataclass, field, replace

import numpy as np

from fedpact.contract import Appraisal
from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import SignatureError, Signed, sha256
from fedpact.ledger.records import SaleProof
from fedpact.mechanisms.lists.records import SaleRecord
from fedpact.offers.records import Commitment, Invitation, OfferTerms, Pick, PriceList, SignedBid, keys_of, line_costs


@dataclass
class SignedSale:
    """Mappings go by owners' names. Whatever is added is checked first, and a fault is a `SignatureError`."""

    commitment_text: str
    commitment: Commitment
    signed_terms: Signed
    terms: OfferTerms
    invitations: dict[str, tuple[Signed, Invitation]]
    bids: dict[str, tuple[Signed, SignedBid]] = field(default_factory=dict)
    picks: dict[str, tuple[Signed, Pick]] = field(default_factory=dict)

    @classmethod
    def of(cls, commitment: str, offer: Signed, invitations: tuple[Signed, ...]) -> "SignedSale":
        """Before any bid."""
        terms = offer.opened(OfferTerms)
        if sha256(commitment) != terms.commitment:
            raise SignatureError("has other guesses or another rule than the offer committed to")
        opened = [(signed, signed.opened(Invitation, offer.key)) for signed in invitations]
        by_name = {invitation.name: (signed, invitation) for signed, invitation in opened}
        if len(by_name) < len(opened) or any(invitation.offer != offer.sha256 for _, invitation in opened):
            raise SignatureError("invites an owner twice, or to other terms")
        return cls(commitment, Commitment.model_validate_json(commitment), offer, terms, by_name)

    def opened_bid(self, signed: Signed) -> SignedBid:
        """A bid, if it answers one of this sale's invitations in time."""
        bid = signed.opened(SignedBid)
        sent, invitation = self.invitations.get(bid.name, (None, None))
        if sent is None or invitation is None or bid.invitation != sent.sha256 or bid.keys.name != bid.name:
            raise SignatureError("is unknown: it answers no invitation of this offer")
        if self.terms.is_past(bid.time):
            raise SignatureError(f"is late: bids closed on {self.terms.closes or self.terms.closes_at}")
        appraisal = self.terms.appraisal
        asked = appraisal.query.size if appraisal and invitation.appraised else 0
        if len(bid.counts or ()) not in ((0, asked) if bid.declines else (asked,)) or (bid.counts and not bid.rows):
            raise SignatureError("does not answer the appraisal")
        if bid.unit_cost is None and self.terms.mechanism != "menu" and not (invitation.agreed or bid.declines):
            raise SignatureError("states no costs, which an auction needs")
        return bid

    def keys(self) -> dict[str, PublicKeys]:
        """Each bidder's public keys."""
        return {name: keys_of(signed, bid.keys) for name, (signed, bid) in self.bids.items()}

    def add_pick(self, signed: Signed) -> None:
        """A pick must be by the bidder, and from a list that answered its bid."""
        name = signed.opened(Pick).name
        if name not in self.bids:
            raise SignatureError("is unknown: its owner has no bid")
        bid = self.bids[name][0]
        pick = signed.opened(Pick, bid.key)
        offered = pick.price_list.opened(PriceList, self.signed_terms.key)
        if offered.bid != bid.sha256 or pick.line not in (None, *offered.lines):
            raise SignatureError("is not from its owner's list")
        if self.picks.setdefault(name, (signed, pick))[0] != signed:
            raise SignatureError("is doubled: its owner has picked already")

    def appraisals(self) -> dict[str, Appraisal]:
        """What the bids' answers say."""
        terms, appraiser = self.terms.appraisal, self.commitment.appraiser
        if not (terms and appraiser):
            return {}
        epsilon = self.commitment.scenario["market"]["appraisal"]
        return {
            name: appraiser.appraisal(np.array(bid.counts), terms.sigma, bid.rows, epsilon)
            for name in self.invitations  # in one order, whatever that of the files
            if name in self.bids and (bid := self.bids[name][1]).counts
        }

    def record(self, appraisals: dict[str, Appraisal]) -> SaleRecord | None:
        """The committed sale with the bids and their `appraisals` put in. None if no owner gets a price list."""
        sale = self.commitment.sale
        if sale is None:
            return None
        if unlike := sale.model.unlike:
            unlike = unlike.model_copy(update={"appraisals": appraisals | unlike.appraisals})
            sale = sale.model_copy(update={"model": replace(sale.model, unlike=unlike)})
        bids = {name: bid for name, (_, bid) in self.bids.items()}
        picks = {name: pick for name, (_, pick) in self.picks.items()}
        costs = [line_costs(self.invitations[o.name][1], bids.get(o.name), picks.get(o.name)) for o in sale.owners]
        return SaleRecord(terms=sale, rule=self.commitment.rule, bids=costs)

    def proof(self) -> SaleProof:
        """For the ledger."""
        return SaleProof(
            commitment=self.commitment_text,
            offer=self.signed_terms,
            invitations=[signed for signed, _ in self.invitations.values()],
            bids=[self.bids[name][0] for name in self.invitations if name in self.bids],
            picks=[self.picks[name][0] for name in self.invitations if name in self.picks],
        )


def sale_in(proof: SaleProof) -> SignedSale:
    """The sale that a ledger holds."""
    sale = SignedSale.of(proof.commitment, proof.offer, proof.invitations)
    for signed in proof.bids:
        bid = sale.opened_bid(signed)
        if sale.bids.setdefault(bid.name, (signed, bid))[0] != signed:
            raise SignatureError(f"has two bids of {bid.name}")
    for signed in proof.picks:
        sale.add_pick(signed)
    return sale
