"""The publisher's record of who has accepted its contract. Nobody is sent a query before that."""

import secrets
from pathlib import Path

from flwr.app import RecordDict

from fedpact.flower.messages import note, pack_note
from fedpact.identity.signatures import Signed
from fedpact.ledger.database import Ledger
from fedpact.offers.records import Acceptance, AwardNotice, OfferTerms
from fedpact.offers.sale import sale_in

ACCEPTANCE = "acceptance"


class Consents:
    """For the run in `folder`. A simulation with processes has no signed contracts, and needs none."""

    def __init__(self, folder: Path) -> None:
        history = Ledger(folder).read()
        self.given = {owner: signed for round_ in history.rounds for owner, signed in round_.acceptances.items()}
        self._keys: dict[int, str] = {}
        self.shares_model = True
        if history.terms and history.terms.proof:
            bids, self._owners = sale_in(history.terms.proof).bids, history.terms.contract.owners
            self._keys = {place: bids[owner.name][0].key for place, owner in enumerate(self._owners)}
            self._publisher, self._ledger = history.terms.proof.offer.key, history.hashes[0]
            self.shares_model = history.terms.proof.offer.opened(OfferTerms).shares_model

    @property
    def are_needed(self) -> bool:
        """Whether the contracts are signed ones."""
        return bool(self._keys)

    def request(self, owner: int) -> RecordDict | None:
        """What calls for the owner's acceptance, unless that is here."""
        return pack_note(ACCEPTANCE, secrets.token_hex()) if self.are_needed and owner not in self.given else None

    def take(self, owner: int, answer: RecordDict) -> bool:
        """Whether the `answer` to that request is the owner's acceptance."""
        try:
            signed = Signed.model_validate_json(note(answer, ACCEPTANCE) or "")
            award = signed.opened(Acceptance, self._keys[owner]).award.opened(AwardNotice, self._publisher)
        except ValueError:
            return False
        if (award.ledger, award.contract) == (self._ledger, self._owners[owner]):
            self.given[owner] = signed
        return owner in self.given
