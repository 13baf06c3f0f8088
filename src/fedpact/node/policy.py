"""What an owner lets its node answer by itself."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from fedpact.algorithms import ALGORITHMS
from fedpact.errors import suggest
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.names import tidy_name
from fedpact.node.bell import NODE, ring
from fedpact.node.hubs import plain_code
from fedpact.node.matching import asked_columns
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.soundness import NO_PROTECTION
from fedpact.owner.files import read_file
from fedpact.owner.privacy_price import JOBS_AHEAD
from fedpact.records import Result
from fedpact.scenario.fields import NonNegative, Positive, Section
from fedpact.tables import column_key, read_bytes

FORMAT = 1


def _fingerprint(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{32}", plain_code(text)):
        raise ValueError(f"has {text!r:.60}, which is no fingerprint. Give the 32 characters, and not a name.")
    return bytes.fromhex(plain_code(text)).hex(" ", 2)


def _algorithm(name: str) -> str:
    if name not in ALGORITHMS:
        raise ValueError(f"has {name!r:.60}, which is no algorithm. {suggest(name, ALGORITHMS)}")
    return name


def _list_or_any(value: Any) -> Any:
    if isinstance(value, str) and value != "any":
        raise ValueError(f'is {value!r:.60}. Give a list in square brackets, or "any".')
    return None if value == "any" else value


_OR_ANY = BeforeValidator(_list_or_any)


class PolicyPrices(Section):
    """What taking part costs the owner. They mean what the arguments of `bid` do."""

    currency: Annotated[str, AfterValidator(str.upper)] = "USD"
    unit_cost: NonNegative
    fixed_cost: NonNegative = 0
    leak_price: NonNegative = 0
    """For each unit of ε while the account is empty. It rises as that fills."""
    jobs_ahead: Annotated[int, Field(ge=0, le=10_000)] = JOBS_AHEAD
    """How many more jobs the owner expects. With 0, the price of ε does not rise."""


class Policy(Section):
    """A node says yes to an offer that keeps to all of these. None, which a file writes as "any", allows all."""

    format: Annotated[int, Field(le=FORMAT)] = FORMAT
    publishers: tuple[Annotated[str, AfterValidator(_fingerprint)], ...]
    purposes: Annotated[tuple[str, ...] | None, _OR_ANY]
    columns: Annotated[tuple[str, ...] | None, _OR_ANY]
    algorithms: Annotated[tuple[Annotated[str, AfterValidator(_algorithm)], ...] | None, _OR_ANY]
    max_epsilon: Annotated[Positive, Field(le=NO_PROTECTION)]
    max_epsilon_a_year: Positive
    otherwise: Literal["ask", "decline"] = "ask"
    answer_after_seconds: Annotated[float, Field(ge=0.1, le=86_400)] = 60
    prices: PolicyPrices

    def objections(self, folder: OwnerFolder, home: Home) -> Iterator[str]:
        """Why it does not cover an offer, by the signed terms alone. Each follows "Your policy"."""
        terms = folder.terms
        if folder.publisher_fingerprint not in self.publishers:
            yield f"does not list this publisher, whose fingerprint is {folder.publisher_fingerprint}."
        if self.purposes is not None and tidy_name(terms.purpose) not in map(tidy_name, self.purposes):
            yield "does not list this purpose."
        if self.columns is not None:
            allowed = set(map(column_key, self.columns))
            if others := [name for name in asked_columns(terms) if column_key(name) not in allowed]:
                yield f"does not list the column {others[0]!r:.80}."
        if self.algorithms is not None and terms.training.algorithm not in self.algorithms:
            yield f"does not list the algorithm {terms.training.algorithm!r:.40}."
        if terms.currency != self.prices.currency:
            yield f"has prices in {self.prices.currency}, and the offer pays in {terms.currency!r:.20}."
        if not terms.tiers:
            yield "never accepts a job with no noise."
        if terms.pins.unpinned or terms.pins.waiting(home):
            yield "never accepts new code or weights."


class KeptPolicy(Result):
    """The policy of a home."""

    format: int = 1
    policy: Policy | None
    """With None, the owner is asked about every job."""
    file: Path | None
    """The home's copy, which is the one that counts."""


def policy_in(home: Home) -> Policy | None:
    """None if the owner has set none."""
    return read_file(_file(home), Policy) if _file(home).exists() else None


def keep_policy(home: Home, given: Path | None, *, remove: bool = False) -> KeptPolicy:
    """Put the `given` file in the place of the home's policy, if it is sound."""
    if given:
        read_file(given, Policy)
        home.folder(NODE)
        write_whole(_file(home), read_bytes(given))
    elif remove:
        _file(home).unlink(missing_ok=True)
    if given or remove:
        ring(home)
    policy = policy_in(home)
    return KeptPolicy(policy=policy, file=_file(home) if policy else None)


def _file(home: Home) -> Path:
    return home.path / NODE / "policy.toml"
