"""What an offer pins by hash, and what of that an owner has accepted.

To accept is to copy the hashed bytes into the home. Code is run and weights are loaded from that copy alone, so what
has not been accepted is not there to be used, and nothing that happens to the received folder later has any effect.
"""

import hashlib
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fedpact.data.encoder import Encoder
from fedpact.errors import InputError
from fedpact.features import model_files
from fedpact.features.extractor import BlankExtractor, Extractor, PlacedExtractor
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.models.builtin import Builtin
from fedpact.offers.code import Code, function_from, gathered
from fedpact.records import Record
from fedpact.scenario.job import Job
from fedpact.user_code import refuse_if_importable

__all__ = ["Accepted", "Code", "Parcel", "Pin", "Pins", "parcel_of"]

CODE = "code"
_ACCEPTED = "pins"


@dataclass(frozen=True)
class Parcel:
    """The publisher's side: the `code` for the offer's terms, and the `files` that go into each owner's folder."""

    code: Code | None
    files: Mapping[str, bytes]

    def write(self, folder: Path) -> None:
        """Put the files into an owner's `folder`."""
        for name, content in self.files.items():
            write_whole(folder / name, content)


def parcel_of(job: Job) -> Parcel:
    """What owners need beside fedpact. A model from the Hub is not in it, since they fetch that themselves."""
    training, references, sources = job.scenario.training, dict[str, str](), dict[str, bytes]()
    given = {"model": None if isinstance(job.model, Builtin) else training.model, "loss": training.own_loss}
    for role, function in given.items():
        if function is not None:
            references[role], found = gathered(function, f"training.{role}", job.scenario.folder)
            if clashes := [name for name in found if sources.get(name, found[name]) != found[name]]:
                raise InputError(f"The model and the loss each have a {clashes[0]} of their own. Rename one.")
            sources |= found
    hashes = {name: hashlib.sha256(sources[name]).hexdigest() for name in sorted(sources)}
    try:
        code = Code(model=references.get("model"), loss=references.get("loss"), files=hashes) if references else None
    except ValidationError:
        raise InputError(
            f"{' and '.join(references.values())} cannot be offered. Keep the code in at most 200 files in the "
            "scenario's folder, with names of letters, digits and underscores."
        ) from None
    files = {f"{CODE}/{name}": source for name, source in sources.items()}
    if (extractor := job.dataset.encoder.extractor) and extractor.is_pretrained and not extractor.revision:
        pinned = model_files.pinned_files(extractor)
        files |= {f"{model_files.FOLDER}/{name}": content for name, content in pinned.items()}
    return Parcel(code, files)


class Pin(Record):
    """A file of code, or a pretrained model. `words` tell an owner of it, in whole sentences and with its hash."""

    name: str
    sha256: str
    words: str


@dataclass(frozen=True)
class Pins:
    """The owner's side: an offer's `code`, and the `extractor` of its dictionary."""

    code: Code | None
    extractor: Extractor | None
    unpinned: bool = False
    """Whether it names code with no hash, as the offers of release 0.2 did."""

    @property
    def pretrained(self) -> bool:
        """Whether rows cannot be turned into features before the owner has accepted."""
        return self.extractor is not None and self.extractor.is_pretrained

    @property
    def listed(self) -> tuple[Pin, ...]:
        """All that it pins."""
        return (*self._of_code(), *self._of_pretrained())

    def waiting(self, home: Home) -> tuple[Pin, ...]:
        """What the owner of `home` has not accepted."""
        code = () if self.code and _copy_in(home, self.code.sha256).is_dir() else self._of_code()
        return (*code, *(pin for pin in self._of_pretrained() if not _copy_in(home, pin.sha256).is_dir()))

    def accept(self, home: Home, received: Path) -> None:
        """After the owner's yes: keep the pinned files in its `home`. Nothing is run, loaded or downloaded."""
        self._refuse_if_unpinned()
        if self.listed:
            refuse_if_importable(received)
        if self.code and not _copy_in(home, self.code.sha256).is_dir():
            _keep(home, self.code.sha256, self.code.read_from(received / CODE, "Have the offer sent again."))
        for pin in self._of_pretrained():
            if self.extractor and not _copy_in(home, pin.sha256).is_dir():
                _keep(home, pin.sha256, model_files.offered_files(self.extractor, received))

    def accepted(self, home: Home) -> "Accepted":
        """The only way to the code and the weights. It is an error while anything waits for the owner's yes."""
        self._refuse_if_unpinned()
        if waiting := self.waiting(home):
            words = [pin.words for pin in waiting]
            raise InputError("\n".join(["You have not accepted this.", *words, "To accept it, give `accept=True`."]))
        return Accepted(self, home)

    def to_check(self, home: Home, encoder: Encoder) -> Encoder:
        """`encoder`, for a check of a file. Until its pretrained model is accepted, it gives zeros for features."""
        if encoder.extractor != self.extractor:
            raise InputError("The model takes other features than the offer pins. Take this up with the publisher.")
        if not (self.extractor and self.pretrained):
            return encoder
        placed: Extractor
        if (copy := _copy_in(home, self.extractor.sha256 or "")).is_dir():
            placed = PlacedExtractor(**dict(self.extractor), folder=copy)
        else:
            placed = BlankExtractor(**dict(self.extractor), shape=(1,) if encoder.columns else encoder.shape)
        return encoder.model_copy(update={"extractor": placed})

    def _refuse_if_unpinned(self) -> None:
        if self.unpinned:
            raise InputError("This offer names code without its hash, so that code is not run. Ask for a new offer.")

    def _of_code(self) -> tuple[Pin, ...]:
        if self.code is None:
            return ()
        given = {"model": self.code.model, "loss": self.code.loss}
        roles = " and ".join(f"the {role} {reference}" for role, reference in given.items() if reference)
        return tuple(
            Pin(
                name=f"{CODE}/{name}",
                sha256=sha256,
                words=f"The publisher's code in {CODE}/{name} runs on your machine, for {roles}. It can do all that "
                f"you can, and no ε holds against it, so have it read first. Its SHA-256 is {sha256}.",
            )
            for name, sha256 in self.code.files.items()
        )

    def _of_pretrained(self) -> tuple[Pin, ...]:
        if not ((extractor := self.extractor) and self.pretrained):
            return ()
        name, kind = model_files.name_of(extractor), "tokenizer" if extractor.kind == "tokens" else "model"
        place = "you fetch from the Hugging Face Hub" if extractor.revision else f"is in {model_files.FOLDER}/"
        words = (
            f"Your machine turns your data into numbers with the pretrained {kind} {name!r}, which {place}. It brings "
            f"no code. The SHA-256 of its files is {extractor.sha256}."
        )
        return (Pin(name=name, sha256=extractor.sha256, words=words),)


@dataclass(frozen=True)
class Accepted:
    """Pins that the owner of `home` has accepted."""

    pins: Pins
    home: Home

    def model(self) -> Any:
        """The function that builds the model, or None if the offer brings none. This runs its module."""
        return self._function(self.pins.code.model if self.pins.code else None)

    def loss(self) -> Any:
        """The loss, or None if the offer brings none. This runs its module."""
        return self._function(self.pins.code.loss if self.pins.code else None)

    def encoder(self, encoder: Encoder) -> Encoder:
        """A received `encoder`, made fit to read rows with. It is an error unless its extractor is the pinned one."""
        found = self.pins.to_check(self.home, encoder)
        if isinstance(found.extractor, BlankExtractor):
            raise InputError(f"The pretrained model has gone from {self.home.path}. Accept it again.")
        return found

    def _function(self, reference: str | None) -> Any:
        if not (reference and (code := self.pins.code)):
            return None
        copy = _copy_in(self.home, code.sha256)
        return function_from(code, code.read_from(copy, f"Remove {copy}, and accept it again."), reference, copy)


def _copy_in(home: Home, sha256: str) -> Path:
    return home.path / _ACCEPTED / sha256


def _keep(home: Home, sha256: str, files: Mapping[str, bytes]) -> None:
    """The copy appears whole or not at all."""
    copy = _copy_in(home, sha256)
    try:
        with tempfile.TemporaryDirectory(dir=home.folder(_ACCEPTED), prefix=".") as partial:
            Parcel(None, files).write(Path(partial, sha256))
            Path(partial, sha256).rename(copy)
    except OSError as error:
        if not copy.is_dir():  # or else another process has just kept the same
            raise InputError(f"{copy} cannot be written ({error.strerror}). Make room there.") from error
