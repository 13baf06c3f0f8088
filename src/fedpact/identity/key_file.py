"""The one file that has a party's keys once they are under a passphrase or were replaced. It changes as a whole."""

from base64 import b64decode, b64encode
from io import BytesIO
from pathlib import Path

from pydantic import TypeAdapter

from fedpact.errors import InputError
from fedpact.files import writing_whole
from fedpact.formats.reading import read_format
from fedpact.identity import passphrases
from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import Signed
from fedpact.records import Record

FORMAT = 1
KEY_FILE = "keys.json"
_KIND = passphrases.first_line("keys", 1)
_PEMS = TypeAdapter(dict[str, str])


class KeyFile(Record):
    """All but `private` can be read with no passphrase."""

    format: int = FORMAT
    public: PublicKeys
    successions: tuple[Signed, ...]
    private: dict[str, str] | str
    """Each key as PEM, or all that encrypted. An earlier signing key goes by its public half."""

    @classmethod
    def at(cls, path: Path) -> "KeyFile":
        """The one at `path`."""
        return read_format(path, cls, path.read_bytes(), FORMAT)

    @classmethod
    def of(
        cls, public: PublicKeys, successions: tuple[Signed, ...], pems: dict[str, str], passphrase: str | None
    ) -> "KeyFile":
        """Encrypted if there is a `passphrase`."""
        if passphrase is None:
            return cls(public=public, successions=successions, private=pems)
        passphrases.encrypt(BytesIO(_PEMS.dump_json(pems)), out := BytesIO(), passphrase, _KIND)
        return cls(public=public, successions=successions, private=b64encode(out.getvalue()).decode())

    def pems(self, path: Path) -> dict[str, str]:
        """The private keys of the file at `path`. This may ask for the passphrase."""
        if isinstance(self.private, dict):
            return dict(self.private)
        try:
            encrypted = BytesIO(b64decode(self.private))
        except ValueError:
            raise InputError(f"{path} is damaged. Restore it from a copy.") from None
        try:
            passphrases.decrypt(encrypted, out := BytesIO(), passphrases.passphrase_for(path), _KIND, path)
        except passphrases.PassphraseError:
            passphrases.remember(path, None)
            raise
        return _PEMS.validate_json(out.getvalue())

    def write(self, path: Path) -> None:
        """So that only this user can read it."""
        with writing_whole(path) as file:
            Path(file.name).chmod(0o600)
            file.write(self.model_dump_json(indent=1).encode())
