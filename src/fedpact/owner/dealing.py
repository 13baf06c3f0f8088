"""One owner's dealing with one offer. This is the border between the folder that it received and its home.

From the folder come only the publisher's signed records, and files whose hashes those name. All that the owner has
chosen, bid or accepted is read from the home, and the folder gets copies, to send or to show to an auditor.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fedpact.data.encoder import Encoder
from fedpact.data.owner_file import OwnerRows, read_owner_file
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.identity.signatures import Signed
from fedpact.offers import folders
from fedpact.offers.folders import OfferFile, OwnerFolder, hand_out
from fedpact.offers.records import OfferTerms
from fedpact.offers.soundness import refuse_unsound
from fedpact.owner.account import APPRAISAL, Account, Use
from fedpact.owner.budget import account_for
from fedpact.owner.choices import Choices
from fedpact.privacy import Noise
from fedpact.tables import FileKeys
from fedpact.user_code import refuse_if_importable


@dataclass(frozen=True)
class Dealing:
    """A sound offer. `kept` is the home's folder for it, and is empty until the owner confirms or bids."""

    home: Home
    received: OwnerFolder
    kept: OwnerFolder
    choices: Choices

    @classmethod
    def at(cls, path: Path, home: Home, **given: Any) -> "Dealing":
        """For the folder at `path`. The `given` choices take the place of those that the home has kept."""
        received = OwnerFolder.at(path)
        refuse_if_importable(received.path)
        if received.terms.predates_homes:
            raise InputError(
                f"{received.path} {folders.OLD_KEYS}. Ask the publisher to end any run with `close()`, which pays for "
                "the rounds that were given, and to send you a new offer."
            )
        kept = received.kept_in(home)
        first = OwnerFolder.at(kept.path) if (kept.path / folders.OFFER).exists() else kept
        if first.signed_invitation != received.signed_invitation:
            raise InputError(
                f"{home.path} has answered this offer as {first.invitation.name}, and {received.path} holds another "
                "invitation. Each owner needs a home of its own: set FEDPACT_HOME to another folder."
            )
        refuse_unsound(received.terms, received.invitation, None)
        if (received.path / folders.OWNER).exists():
            warn(f"{received.path / folders.OWNER} is not read. Your own choices are arguments of `join()`.")
        before = cls(home, received, kept, Choices.kept_at(kept.path))
        dealing = replace(before, choices=before.choices.changed(given))
        if dealing.choices.max_epsilon and not dealing.terms.tiers:
            raise InputError("This offer adds no noise, so `max_epsilon=` cannot hold. Stay out, or leave that out.")
        for key in ("account", "person_column"):
            was = getattr(before.choices, key)
            if getattr(dealing.choices, key) != was and Account(home, before.choices.account).holds(kept.contract_id):
                raise InputError(
                    f"You have spent privacy on this offer with {'no' if was is None else repr(was) + ' as'} `{key}=`, "
                    "so that cannot change. Leave it out, or ask for a new offer."
                )
        return dealing

    @property
    def terms(self) -> OfferTerms:
        """What the publisher has signed."""
        return self.kept.terms

    @property
    def data(self) -> Path:
        """The owner's file."""
        if self.choices.data is None:
            raise InputError("This needs your data file. Name it with `data=`.")
        return self.choices.data

    @property
    def file_keys(self) -> FileKeys:
        """How that is read."""
        own = self.choices
        decimal = own.decimal or self.terms.dictionary.decimal
        return FileKeys(encoding=own.encoding, sheet=own.sheet, decimal=decimal, date_order=own.date_order)

    @property
    def person_column(self) -> str | None:
        """The owner may name one where the offer has none, or another, but cannot do without the offer's."""
        return self.choices.person_column or self.terms.training.person_column

    @cached_property
    def account(self) -> Account:
        """The one in the home that the owner's rows spend from."""
        return account_for(self.home, self.data, self.choices.account)

    @property
    def appraisal(self) -> Use | None:
        """What a bid spends. None if this owner is not appraised."""
        if not (self.terms.appraisal and self.kept.invitation.appraised):
            return None
        purpose, noise = f"{APPRAISAL} for {self.terms.publisher}", self.terms.appraisal_noise
        return Use(self.kept.contract_id, purpose, noise, self.choices.max_epsilon or math.inf, self.person_column)

    def training_with(self, noise: Noise | None) -> Use:
        """What all the planned rounds would spend."""
        purpose = f"training as {self.kept.invitation.name} for {self.terms.publisher}"
        planned = self.terms.training.planned_releases
        return Use(self.kept.contract_id, purpose, noise, person_column=self.person_column, planned=planned)

    def read_rows(self, encoder: Encoder) -> OwnerRows:
        """The owner's file, as examples."""
        label, private = self.terms.dictionary.label_column, bool(self.terms.tiers)
        return read_owner_file(
            self.data, encoder, label, self.file_keys, private=private, person_column=self.person_column
        )

    def keep(self) -> None:
        """Put the offer and the choices into the home."""
        self.home.folder("offers")
        offer = OfferFile(terms=self.kept.signed_terms, invitations=[self.kept.signed_invitation])
        write_whole(self.kept.path / folders.OFFER, offer.model_dump_json(indent=1).encode())
        self.choices.keep_at(self.kept.path)

    def send(self, kind: str, signed: Signed) -> Path:
        """Keep a "bid" or a "pick", and return its copy. On a full disk, the earlier one stays in both places."""
        own = self.kept.file_for(kind)
        waiting = signed.write(own.with_suffix(".new"))
        try:
            copy = hand_out(self.received.file_for(kind), signed.as_file)
            waiting.replace(own)
        finally:
            waiting.unlink(missing_ok=True)
        return copy
