"""How others learn that a party has new keys: the old ones say so."""

from collections.abc import Iterable
from typing import Literal

from pydantic import AwareDatetime

from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import Signed
from fedpact.records import Record


class Succession(Record):
    """Signed with the keys that it ends."""

    kind: Literal["succession"] = "succession"
    time: AwareDatetime
    keys: PublicKeys | None
    """None revokes the old keys. A thief could sign too, so they then vouch for no others."""


def followed(keys: PublicKeys, successions: Iterable[Signed]) -> PublicKeys | None:
    """The present keys of the party that had `keys`, by its `successions`, oldest first. None if revoked."""
    for signed in successions:
        if signed.key == keys.signing:
            if (new := signed.opened(Succession).keys) is None:
                return None
            keys = new.model_copy(update={"name": keys.name})
    return keys
