"""A data set in its three parts, which never overlap."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools, Ints
from fedpact.batches import batches, stack_rows, take_rows
from fedpact.data.encoder import Encoder
from fedpact.data.persons import Persons
from fedpact.data.public_rows import PublicRows

FEWEST_WITH_AN_INPUT = 5
PRIVATE_PARTS = ("owners", "holdings")
"""The keys of `Dataset.fingerprints` that must not leave the machine."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Labels are class numbers, or floats for regression. Several labels for a row are the bits of one number."""

    features: NDArray[Any]
    labels: NDArray[Any]
    keys: NDArray[np.uint64] | None = None
    """For computed features: a hash of what each row came from. Their last digits vary with the rest of a batch."""
    persons: Persons | None = None
    """None if each row stands for itself."""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Ints | slice) -> "Examples":
        """Those `rows` alone."""
        return self._with_features(take_rows(self.features, rows), rows)

    def shrink_to(self, rows: Ints) -> "Examples":
        """`take` for rising `rows`, with no second copy of the features. These examples are overwritten."""
        features = self.features[: len(rows)]
        for part in batches(len(rows), features[:1].size):
            features[part] = self.features[rows[part]]
        return self._with_features(features, rows)

    def _with_features(self, features: NDArray[Any], rows: Ints | slice) -> "Examples":
        keys, persons = (None if hashes is None else hashes[rows] for hashes in (self.keys, self.persons))
        return Examples(features, self.labels[rows], keys, persons)

    @property
    def person_count(self) -> int:
        """How many persons these rows are of."""
        return len(self) if self.persons is None else len(np.unique(self.persons))

    def as_rows(self) -> "Examples":
        """With each row for itself, as public rows are trained on."""
        return self if self.persons is None else replace(self, persons=None)

    def without(self, rows: Ints) -> "Examples":
        """All but those `rows`."""
        return self.take(np.setdiff1d(np.arange(len(self)), rows))

    def fingerprint(self) -> str:
        """A plain hash of all rows."""
        digest = hashlib.sha256(np.ascontiguousarray(self.features if self.keys is None else self.keys).data)
        digest.update(np.ascontiguousarray(self.labels).data)
        digest.update(b"" if self.persons is None else self.persons.tobytes())
        return digest.hexdigest()


def common_inputs(rows: Examples) -> Bools:
    """Marks the inputs that enough persons have other than 0. A slope or a correlation of any other would show them."""
    flat = rows.features.reshape(len(rows), -1)
    having = (flat != 0) & (flat == flat)
    if rows.persons is not None:
        order = np.argsort(rows.persons, kind="stable")
        having = np.logical_or.reduceat(having[order], np.unique(rows.persons[order], return_index=True)[1])
    return np.asarray(having.sum(axis=0) >= FEWEST_WITH_AN_INPUT)


def joined(parts: Sequence[Examples]) -> Examples:
    """The rows of all `parts`, one after the other."""
    if len(parts) == 1:
        return parts[0]
    features, labels = stack_rows([part.features for part in parts]), np.concatenate([part.labels for part in parts])
    keys, persons = joined_hashes([part.keys for part in parts]), joined_hashes([part.persons for part in parts])
    return Examples(features, labels, keys, persons)


def joined_hashes(parts: Sequence[NDArray[np.uint64] | None]) -> NDArray[np.uint64] | None:
    """None unless all `parts` have theirs."""
    given = [part for part in parts if part is not None]
    return np.concatenate(given) if len(given) == len(parts) else None


def row_keys(contents: Iterable[bytes]) -> NDArray[np.uint64]:
    """64 bits of a hash of each."""
    return np.array([int.from_bytes(hashlib.sha256(content).digest()[:8]) for content in contents], dtype=np.uint64)


@dataclass(frozen=True, eq=False)
class Dataset:
    """`publisher` is for validation and pilots, and `test` for the reported result alone.

    `owner_rows` gives each owner's rows of `owners`. Without it, `owners` is one pool to deal from.
    """

    owners: Examples
    publisher: Examples
    test: Examples
    encoder: Encoder
    owner_rows: Mapping[str, Ints] | None = None
    held_out: int = 0
    """How many of the owners' rows were made public, to serve as the other two parts."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The columns of its tables that are no input, each with the reason."""
    notes: tuple[str, ...] = ()
    """What had to be assumed to read its files."""
    dealt: bool = False
    """Whether the owners of `owner_rows` are imagined."""
    repeated_ids: tuple[str, ...] = ()
    """What was seen of each column that looks like a person's ID, and that the scenario does not explain."""
    findings: tuple[str, ...] = ()
    """What the public rows showed of IDs, copies of the label, codes for gaps and wild values."""
    screened_out: tuple[str, ...] = ()
    """The columns of `left_out` that those name."""
    public_rows: PublicRows | None = None
    """Of a table, where the publisher brings a model."""

    def public_part(self) -> "Dataset":
        """The publisher's rows alone."""
        none = self.publisher.take(slice(0))
        return Dataset(none, self.publisher, none, self.encoder)

    def strata(self, labels: NDArray[Any]) -> Ints:
        """Each label's class, or its third among the publisher's labels."""
        target = self.encoder.target
        return target.strata(labels, target.cuts(self.publisher.labels))

    def fingerprints(self) -> dict[str, str]:
        """A hash of each part, and of who owns what."""
        prints = {part: getattr(self, part).fingerprint() for part in ("owners", "publisher", "test")}
        if extractor := self.encoder.extractor:
            prints["features"] = extractor.sha256 or extractor.kind
        if self.owner_rows:
            row_owners = repr(sorted((name, rows.tolist()) for name, rows in self.owner_rows.items()))
            prints["holdings"] = hashlib.sha256(row_owners.encode()).hexdigest()
        return prints
