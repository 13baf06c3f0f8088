"""What an owner has signed for one offer, as it comes back from a hub or a folder."""

from fedpact.identity.signatures import Signed
from fedpact.records import Record


class OwnRecords(Record):
    """The owner's last bid and its acceptance, with the two records that the bid names by their hashes."""

    terms: Signed
    invitation: Signed
    bid: Signed
    acceptance: Signed | None = None
