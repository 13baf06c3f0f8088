"""A deployment's address, and the publisher's file of settings."""

import re
from pathlib import Path
from typing import Annotated, Self, TypeVar

from pydantic import AfterValidator, Field, ValidationError, model_validator

from fedpact.errors import InputError
from fedpact.scenario.fields import Name, Section
from fedpact.scenario.problems import describe
from fedpact.tables import read_toml

PUBLISHER_FORMAT = 1
PUBLISHER = "publisher.toml"
_HOST = r"\w[\w.-]*|\[?[0-9A-Fa-f]*:[\w:.%]*\]?"  # a name, or an address of either version
File = TypeVar("File", bound=Section)


def split_address(address: str) -> tuple[str, int]:
    """The host and the port."""
    host, _, port = address.rpartition(":")
    if not (re.fullmatch(_HOST, host) and re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 2**16):
        raise InputError(f"{address!r} is no address. Write it as host:port, such as fl.example.org:9092.")
    return host.strip("[]"), int(port)


def _address(text: str) -> str:
    split_address(text)
    return text


Address = Annotated[str, AfterValidator(_address)]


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
    data = read_toml(path)
    if isinstance(data.get("format"), int) and data["format"] > kind.model_fields["format"].default:
        raise InputError(f"{path} has format {data['format']}, from a newer fedpact. Upgrade fedpact.")
    try:
        return kind.model_validate(data, context={"folder": path.parent})
    except ValidationError as error:
        raise InputError(describe(error, kind, data, str(path))) from None
