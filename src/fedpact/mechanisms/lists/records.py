"""A sale by price lists, as a plan and a ledger hold it."""

from contextlib import suppress
from typing import Any, Literal

from pydantic import AliasChoices, AliasPath, Field, SerializerFunctionWrapHandler, ValidationError, model_serializer

from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.forecast.versioned.versions import forecaster_of
from fedpact.records import Record, omitted_if

ListKind = Literal["auction", "vcg", "menu"]


class OwnerLines(Record):
    """The lines on offer to one owner. Each is a number of samples in a tier."""

    name: str
    samples: tuple[int, ...]
    tiers: tuple[int, ...] | None
    """Places among the tiers on offer. None without privacy."""
    guesses: tuple[float, ...]
    """What the publisher guesses that each costs the owner."""


class SaleTerms(Record):
    """What is on offer, and what it is worth. It is settled before the bids."""

    model: AccuracyModel
    value: float
    target_accuracy: float | None = Field(validation_alias=AliasChoices("target_accuracy", "target_halvings"))
    cap: float | None
    decimals: int
    owners: tuple[OwnerLines, ...]

    @model_serializer(mode="wrap")
    def _in_its_own_words(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        renamed = {"target_accuracy": "target_halvings"} if self.model.study else {}
        return {renamed.get(key, key): value for key, value in handler(self).items()}


class PriceRule(Record):
    """How prices follow from the others' bids. An owner's virtual cost is `weight`·bid − `credit`·guess."""

    kind: ListKind
    weight: float
    credit: float
    ceiling: float | None
    """The most that is paid for a line, as a multiple of its guess."""
    one_discount: bool = False
    """Whether all of a list's prices come down together to meet the ceiling, and not each by itself."""
    floor: float | None = None
    """That discount takes no price below this multiple of its guess, so an owner who refuses some lines still sells."""
    scale: float = 1.0
    """What the model's worth is multiplied by. Under a cap, less than 1 makes the money last."""
    at_once: bool = omitted_if(False)
    """Whether a menu counts on earlier owners taking what the guesses would, so that no list waits for an answer."""
    learned: dict[str, float] = omitted_if({})
    """By owner's name: what all guesses are multiplied by when its list is made. None of its own bids is in that."""


class SaleRecord(Record):
    """All that is needed to make every list again."""

    terms: SaleTerms
    rule: PriceRule
    bids: tuple[tuple[float | None, ...], ...]
    """Each owner's cost for each of its lines. None for one that it refuses."""


class _NamedForecaster(Record):
    version: int = Field(
        default=1,
        ge=1,
        validation_alias=AliasChoices(
            AliasPath("terms", "model", "forecaster"),
            AliasPath("sale", "model", "forecaster"),
            AliasPath("appraiser", "forecaster"),
        ),
    )


def refuse_newer_forecaster(stored: dict[str, Any] | str) -> None:
    """Raise `InputError` if a stored `SaleRecord`, or a commitment's JSON, names a version that this release lacks.

    It comes before they are read, since the rest of them may have a shape that only the newer release knows.
    """
    read = _NamedForecaster.model_validate_json if isinstance(stored, str) else _NamedForecaster.model_validate
    with suppress(ValidationError):  # whoever reads the whole record names that fault
        forecaster_of(read(stored).version)  # type: ignore[arg-type]


class PriceLine(Record):
    """One line of an owner's list."""

    samples: int
    tier: str | None
    price: float


class Spread(Record):
    """Over draws of the owners' costs: the mean, and what nine draws in ten lie between."""

    mean: float
    low: float
    high: float


class Outlook(Record):
    """What the publisher can expect before the bids, if each cost may be off by `uncertainty`."""

    uncertainty: float
    spending: Spread
    accuracy: Spread | None = omitted_if(None)
    """None for a study."""
    gain: Spread | None
    """None for a study with no value, as is `chance_of_loss`."""
    chance_of_deal: float
    chance_of_loss: float | None
    """It allows for the forecast's doubt, where that was measured."""
    gains: dict[ListKind, float]
    """The mean gain under each mechanism that this scenario allows."""
    width: Spread | None = omitted_if(None)
    """For a study: that of the interval which rows are bought for, over the draws in which it has one."""
    chance_of_target: float | None = omitted_if(None)
    """For a study with a target."""
