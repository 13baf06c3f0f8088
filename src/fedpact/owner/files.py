"""A deployment's files: one for each owner, and the publisher's."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, ValidationError, model_validator

from fedpact.contract import LocalTraining
from fedpact.contract.settings import LocalOptimizer
from fedpact.data.sources import data_files, image_files
from fedpact.errors import InputError
from fedpact.identity.keys import Fingerprint, Peers, PublicMaskKey, fingerprint_of
from fedpact.identity.signatures import sha256
from fedpact.offers.folders import OWNER as OWNER
from fedpact.privacy import Noise
from fedpact.scenario.fields import (
    Count,
    Fraction,
    Location,
    Name,
    NonNegative,
    Positive,
    Section,
    Whole,
    refuse_repeats,
)
from fedpact.scenario.problems import describe
from fedpact.scenario.table_keys import Encoding
from fedpact.tables import FileKeys, parse_toml, read_bytes, read_text

FORMAT = 2
PUBLISHER_FORMAT = 1
PUBLISHER, CARD = "publisher.toml", "model.json"
CERTIFICATE = "publisher.crt"
File = TypeVar("File", bound=Section)


def split_address(address: str) -> tuple[str, int]:
    """The host and the port."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise InputError(f"{address!r} is no address. Write it as host:port, such as fl.example.org:9092.")
    return host.strip("[]"), int(port)


def _address(text: str) -> str:
    split_address(text)
    return text


Address = Annotated[str, AfterValidator(_address)]


class OwnerPrivacy(Section):
    """An owner's noise, and its limit."""

    max_epsilon: Positive
    unit: Literal["record", "client"]
    sigma: Positive
    clip: Positive
    delta: Annotated[float, Field(ge=1e-12, lt=1)]
    sample_rate: Fraction


class OwnerTraining(Section):
    """An owner's local steps."""

    learning_rate: Positive
    local_steps: Count
    batch_size: Count
    proximal: NonNegative = 0
    model: str | None = None
    loss: str | None = None
    optimizer: LocalOptimizer = "sgd"
    seed: Whole = 0
    device: str = "cpu"


class Peer(Section):
    """An owner who may be in a cohort."""

    name: Name
    key: PublicMaskKey
    signing: str | None = None
    node: str | None = None
    """These two serve only its fingerprint. Release 0.2 left them out."""

    @property
    def fingerprint(self) -> str:
        """The one that the peer is shown when it bids."""
        return fingerprint_of(name=self.name, mask=self.key, signing=self.signing, node=self.node)


class OwnerSharing(Section):
    """With whom an owner shares its noise."""

    federation: Name
    colluders: Count
    extra_releases: Whole = 0
    private_statistics: bool = False
    peers: tuple[Peer, ...]

    @model_validator(mode="after")
    def _peers_differ(self) -> Self:
        refuse_repeats(peer.name for peer in self.peers)
        if len({peer.key for peer in self.peers}) < len(self.peers):
            raise ValueError("has one key for two peers. Check the list with them.")
        return self


class OwnerFile(Section):
    """`owner.toml`: all that decides what leaves an owner's machine."""

    format: Annotated[int, Field(le=FORMAT)] = FORMAT
    name: Name
    publisher: Address
    data: Location
    label_column: str = "label"
    samples: Annotated[Whole, Field(gt=0)]
    rounds: Count
    rows: Annotated[Whole, Field(gt=0)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Encoding | None = None
    sheet: str | None = None
    contract: Name | None = None
    account: Location = Field(default=Path("account.sqlite"), validate_default=True)
    privacy: OwnerPrivacy | None = None
    training: OwnerTraining
    keys: Location = Field(default=Path(), validate_default=True)
    secure: OwnerSharing | None = None

    @model_validator(mode="after")
    def _sharing_is_sound(self) -> Self:
        if self.secure and not self.privacy:
            raise ValueError("has [secure] but no [privacy], so there is no noise to share. Remove it.")
        if self.secure and self.privacy and self.privacy.unit == "record" and self.training.local_steps > 1:
            raise ValueError("has [secure] with several local_steps, which shared noise does not cover. Set 1.")
        return self

    @property
    def file_keys(self) -> FileKeys:
        """How its table is read."""
        return FileKeys(encoding=self.encoding, sheet=self.sheet, decimal=self.decimal)

    @property
    def releases(self) -> int:
        """The most messages that the contract plans for."""
        return self.rounds + (self.secure.extra_releases if self.secure else 0)

    @property
    def rule(self) -> LocalTraining:
        """How the owner trains."""
        steps, tier = self.training, self.privacy
        shared = steps.model_dump(include={"local_steps", "learning_rate"})
        noise = Noise(**tier.model_dump(exclude={"max_epsilon"}), **shared) if tier else None
        return LocalTraining(
            steps.learning_rate, steps.local_steps, steps.batch_size, steps.proximal, noise, steps.optimizer
        )


class PublisherFile(Section):
    """`publisher.toml`: the address, and each owner's public key."""

    format: Annotated[int, Field(le=PUBLISHER_FORMAT)] = PUBLISHER_FORMAT
    address: Address
    keys: dict[Name, str]

    @model_validator(mode="after")
    def _keys_differ(self) -> Self:
        if len({tuple(key.split()[:2]) for key in self.keys.values()}) < len(self.keys):
            raise ValueError("has one key for two owners. Give each its own.")
        return self


def read_file(path: Path, kind: type[File]) -> File:
    """A TOML file of this `kind`, with messages that name the key and the mend."""
    try:
        data: dict[str, Any] = parse_toml(read_text(path), path)
        if isinstance(data.get("format"), int) and data["format"] > kind.model_fields["format"].default:
            raise InputError(f"{path} has format {data['format']}, from a newer fedpact. Upgrade fedpact.")
        return kind.model_validate(data, context={"folder": path.parent})
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend that line.") from None
    except ValidationError as error:
        raise InputError(describe(error, kind, data, str(path))) from None


def read_owner(path: Path, data: Path | None = None, keys: Path | None = None, *, needs_data: bool = True) -> OwnerFile:
    """An owner's file, with `data` and `keys` in place of the data file and the folder that it names."""
    settings = read_file(path, OwnerFile)
    data = (data or settings.data).absolute()
    has_images = data.is_dir() and bool(image_files(data))
    if data.is_dir() and not has_images and len(found := data_files(data)) == 1:
        (data,) = found
    if needs_data and not (data.is_file() or has_images):
        raise InputError(
            f"{data} is not a file, nor a folder of images by class. Name your data file with `data=`, or in {path}."
        )
    return settings.model_copy(update={"data": data, "keys": (keys or settings.keys).absolute()})


def file_hashes(folder: Path, settings: OwnerFile) -> dict[str, str]:
    """Of what the publisher sends beside the award, but for what an owner may edit."""
    sharing = settings.secure
    peers = [sharing.federation, *(peer.model_dump(exclude_none=True) for peer in sharing.peers)] if sharing else []
    hashes = {name: sha256(read_bytes(folder / name)) for name in (CARD, CERTIFICATE)}
    return hashes | {"peers": sha256(json.dumps(peers))}


def peers_of(path: Path) -> Peers:
    """The peers that the owner's file at `path` lists."""
    if (sharing := read_file(path, OwnerFile).secure) is None:
        raise InputError(f"{path} has no peers: this owner adds all of its own noise.")
    peers = [Fingerprint(name=peer.name, fingerprint=peer.fingerprint) for peer in sharing.peers]
    return Peers(colluders=sharing.colluders, peers=peers)
