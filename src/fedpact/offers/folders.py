"""The files of an offer and its award: the publisher's folder, and each owner's."""

from dataclasses import dataclass, replace
from pathlib import Path

from fedpact.contract import TrainingSettings
from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.home import Home
from fedpact.identity.keys import fingerprint_of
from fedpact.identity.signatures import SignatureError, Signed, read_signed
from fedpact.ledger.statements import file_name
from fedpact.offers.records import Acceptance, AwardNotice, Invitation, OfferTerms, SignedBid, SignedStatement, keys_of
from fedpact.records import Record
from fedpact.tables import read_text

FORMAT = 2
PUBLISHER, OWNERS, BIDS, RESULTS, RUN = "publisher", "owners", "bids", "results", "run"
COMMITMENT, SENT, CLOSED = "commitment.json", "sent.json", "closed.json"
OFFER, OFFER_PAGE, LIST, AWARD, ACCEPTANCE = "offer.json", "offer.html", "list.json", "award.json", "acceptance.json"
METADATA, CERTIFICATE, MODEL = "model.json", "publisher.crt", "model.safetensors"
STUDY = "study.json"
ACCOUNT, OWNER = "account.sqlite", "owner.toml"  # earlier releases kept these in an owner's folder
OLD_KEYS = "is from release 0.2, which kept keys in the folders that were sent, and cannot be trained any more"
UNSIGNED = "was deployed with no signed offer, and cannot be trained any more"


class OfferFile(Record):
    """The shared terms with one owner's invitation, or in the publisher's folder with all."""

    format: int = FORMAT
    terms: Signed
    invitations: tuple[Signed, ...]


def read_offer_file(path: Path) -> OfferFile:
    """Its signatures are not checked yet."""
    return read_format(path, OfferFile, read_text(path), FORMAT)


def result_name(training: TrainingSettings) -> str:
    """Of the file whose hash the ledger's close and each statement hold."""
    return STUDY if training.study else MODEL


def folder_name(place: int, name: str) -> str:
    """For the owner at `place` in the roster."""
    return Path(file_name(place, name)).stem


@dataclass(frozen=True)
class OwnerFolder:
    """An owner's folder, with its offer opened: the one that it was sent, or its own copy in its home."""

    path: Path
    signed_terms: Signed
    terms: OfferTerms
    signed_invitation: Signed
    invitation: Invitation

    @classmethod
    def at(cls, path: Path) -> "OwnerFolder":
        """`path` is the folder, any file in it, or the `owner.toml` that release 0.2 had there."""
        folder = path if path.is_dir() else path.parent
        if not (path.exists() or path.name == OWNER) or not (folder / OFFER).is_file():
            raise InputError(_without_offer(path, folder))
        file = read_offer_file(folder / OFFER)
        try:
            terms = file.terms.opened(OfferTerms)
            invitations = [signed.opened(Invitation, file.terms.key) for signed in file.invitations]
            if [invitation.offer for invitation in invitations] != [file.terms.sha256]:
                raise SignatureError("has no invitation to its own terms")
        except SignatureError as error:
            raise SignatureError(f"{folder / OFFER} {error}. Have it sent again.") from None
        return cls(folder, file.terms, terms, file.invitations[0], invitations[0])

    def kept_in(self, home: Home) -> "OwnerFolder":
        """Where `home` keeps this offer and all that follows from it, in files of the same names."""
        return replace(self, path=home.path / "offers" / self.signed_terms.sha256[:32])

    @property
    def publisher_key(self) -> str:
        """All that follows the offer must be signed with it."""
        return self.signed_terms.key

    @property
    def publisher_fingerprint(self) -> str:
        """Of the keys in the signed offer, and so not the page's word."""
        keys = self.terms.keys
        return keys_of(self.signed_terms, keys).fingerprint if keys else fingerprint_of(signing=self.publisher_key)

    @property
    def contract_id(self) -> str:
        """The name of this sale in the owner's privacy account."""
        return contract_id(self.signed_invitation)

    def file_for(self, kind: str) -> Path:
        """Where the owner's "bid" or "pick" is kept. Its name keeps it apart from the others' at the publisher."""
        return self.path / f"{kind}-{folder_name(0, self.invitation.name)[2:] or 'owner'}-{self.contract_id[:4]}.json"

    def bid(self) -> tuple[Signed, SignedBid] | None:
        """The last one that the owner made. One for another offer is an error."""
        if not (path := self.file_for("bid")).exists():
            return None
        signed, bid = read_signed(path, SignedBid)
        if bid.invitation != self.signed_invitation.sha256:
            raise SignatureError(f"{path} answers another offer than {OFFER}. Restore the one that you bid on.")
        return signed, bid

    def award(self) -> tuple[Signed, AwardNotice] | None:
        """None until the publisher has sent it."""
        if not (path := self.path / AWARD).exists():
            return None
        signed, award = read_signed(path, AwardNotice, self.publisher_key)
        if (award.offer, award.name) != (self.signed_terms.sha256, self.invitation.name):
            raise SignatureError(f"{path} is for {award.name}, or from another offer. Ask for your own.")
        return signed, award

    def acceptance(self, award: Signed) -> Signed | None:
        """The owner's consent to just this award, if it has given it."""
        bid, path = self.bid(), self.path / ACCEPTANCE
        if bid is None or not path.exists():
            return None
        signed, acceptance = read_signed(path, Acceptance, bid[0].key)
        if acceptance.award == award:
            return signed
        first, now = (notice.opened(AwardNotice, self.publisher_key) for notice in (acceptance.award, award))
        if (first.ledger, first.contract) == (now.ledger, now.contract):  # deployed again at another address
            return None
        raise InputError("You have accepted another award for this offer. Take this up with the publisher.")

    def statements(self) -> list[SignedStatement]:
        """All that the publisher has signed. An honest one signs just one."""
        paths = sorted(self.path.glob("statement-*.json"))
        return [read_signed(path, SignedStatement, self.publisher_key)[1] for path in paths]


def old_owner_file(path: Path) -> Path | None:
    """The `owner.toml` at `path`, if that is a folder of release 0.1 or 0.2, or a file in one."""
    folder = path if path.is_dir() else path.parent
    is_old = not (folder / OFFER).exists() or OwnerFolder.at(folder).terms.predates_homes
    return folder / OWNER if is_old and (folder / OWNER).is_file() else None


def hand_out(path: Path, content: bytes) -> Path:
    """Write into a folder that was received. Whatever has that name there is replaced, and never followed."""
    try:
        write_whole(path, content)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror}). Remove what has that name, or make room on the disk."
        ) from error
    return path


def _without_offer(path: Path, folder: Path) -> str:
    if path.exists() and (folder / AWARD).exists():
        return f"{path} holds no {OFFER}. Copy these files into the folder in which you bid."
    if (path.is_file() and path.suffix == ".toml") or (path.exists() and (folder / OWNER).exists()):
        return (
            f"{path} {UNSIGNED}. Ask the publisher to end that run with `close()`, which pays for the rounds that were "
            "given, and to send you an offer."
        )
    return f"{path} holds no {OFFER}. Name the folder that the publisher sent."


def contract_id(invitation: Signed) -> str:
    """The appraisal and the training go under one name, so that one limit covers both."""
    return invitation.sha256[:16]


def statement_name(signed: Signed) -> str:
    """Named by its content, a statement never replaces an earlier one."""
    return f"statement-{signed.sha256[:8]}.json"
