"""The one line of text with which an owner joins a hub."""

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from fedpact.errors import InputError
from fedpact.identity.signatures import sha256

SECRET_BYTES = 16
_LINE = re.compile(r"fedpact://(?P<address>[\w.:%\[\]-]+:[0-9]{1,5})/(?P<name>[\w.~%-]+)/(?P<token>[a-z2-7]{56})")
_CHECK_BYTES = 3


@dataclass(frozen=True)
class HubInvitation:
    """Where the hub is, the fingerprint of its publisher's keys, the owner's name there, and a secret for one use."""

    address: str
    fingerprint: str
    name: str
    secret: str = field(repr=False)

    @property
    def line(self) -> str:
        """It has no character that a shell or a mail program would change."""
        raw = bytes.fromhex(self.fingerprint + self.secret)
        check = bytes.fromhex(sha256(f"{self.address}/{self.name}/{raw.hex()}"))[:_CHECK_BYTES]
        return f"fedpact://{self.address}/{quote(self.name, safe='')}/{base64.b32encode(raw + check).decode().lower()}"

    @classmethod
    def read(cls, line: str) -> "HubInvitation":
        """Line breaks are passed over. A slip in copying is found before anyone is called."""
        if found := _LINE.fullmatch(line := "".join(line.split())):
            raw = base64.b32decode(found["token"].upper())[:-_CHECK_BYTES]
            fingerprint, secret = raw[:-SECRET_BYTES].hex(" ", 2), raw[-SECRET_BYTES:].hex()
            if (invitation := cls(found["address"], fingerprint, unquote(found["name"]), secret)).line == line:
                return invitation
        raise InputError("That is no invitation, or is not all of it. Copy the whole line, from fedpact:// to its end.")
