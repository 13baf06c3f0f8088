"""Which of an owner's rows are used. Each person is decided alone, so adding or removing one changes no other."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fedpact.arrays import Bools, Floats, Ints
from fedpact.data.dataset import Examples
from fedpact.data.persons import Persons

SCORING_SHARE = 0.2


def row_draws(rows: Iterable[bytes], key: str) -> Floats:
    """A number from 0 up to 1 for each row: a keyed hash of its content and of its number among identical rows."""
    secret, seen, draws = hashlib.sha256(key.encode()).digest(), Counter[bytes](), []
    for row in rows:
        content = hashlib.sha256(row).digest()
        seen[content] += 1
        digest = hashlib.blake2b(content + seen[content].to_bytes(8), key=secret, digest_size=6).digest()
        draws.append(int.from_bytes(digest) / 2**48)
    return np.array(draws)


def person_draws(persons: Persons, key: str) -> Floats:
    """`row_draws` by a keyed hash of the person alone, which all of its rows share."""
    distinct, place = np.unique(persons, return_inverse=True)
    return row_draws((person.to_bytes(8) for person in distinct.tolist()), key)[place]


def _draws(examples: Examples, key: str) -> Floats:
    return row_draws(_contents(examples), key) if examples.persons is None else person_draws(examples.persons, key)


def chosen_rows(examples: Examples, name: str, samples: int, declared_rows: int) -> Ints:
    """The rows that the owner `name` trains on. The rate samples/declared_rows is public, and the real count unused.

    The key need not be secret, since no ε takes credit for this sampling.
    """
    if samples >= declared_rows:
        return np.arange(len(examples))
    return np.flatnonzero(_draws(examples, f"training {name}") < samples / declared_rows)


def shuffled_rows(held: int, samples: int) -> Ints:
    """Exactly `samples` of `held` rows. One row more changes many, so it serves only owners who add no noise."""
    return np.sort(np.random.default_rng(0).permutation(held)[:samples])


def failing_rows(rows: Ints, attempt: Callable[[Ints], object]) -> Iterator[tuple[int, Exception]]:
    """Each of `rows` on which `attempt` raises when it is alone, with the error. They are found by halving."""
    try:
        attempt(rows)
    except Exception as error:
        if len(rows) == 1:
            yield int(rows[0]), error
        for half in np.array_split(rows, 2) if len(rows) > 1 else ():
            yield from failing_rows(half, attempt)


def scoring_rows(examples: Examples, name: str) -> Bools:
    """Where the publisher has no rows: those that an owner keeps out of training, each with the same chance."""
    return _draws(examples, f"scoring {name}") < SCORING_SHARE


def _contents(examples: Examples) -> Iterator[bytes]:
    if examples.keys is not None:
        yield from (f"{key} {float(label)}".encode() for key, label in zip(examples.keys, examples.labels, strict=True))
        return
    for features, label in zip(examples.features, examples.labels, strict=True):
        yield (np.append(features, label) + 0.0).astype("<f8").tobytes()
