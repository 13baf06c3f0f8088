"""Turn raw features into model inputs. Every statistic comes from the publisher's data, never an owner's."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedpact.batches import in_batches
from fedpact.data.columns import Column
from fedpact.data.whitening import Whitening
from fedpact.features.extractor import Extractor
from fedpact.records import Record, omitted_if
from fedpact.tables.gaps import Gaps
from fedpact.tables.wild import moments, wild
from fedpact.targets import Classes, Number, Survival, Tags, Target, Unlabelled
from fedpact.targets.survival import FollowUp
from fedpact.targets.tags import MOST_TAGS

_TEXT_WEIGHT = 10  # a text varies as much as so many columns of numbers
FARTHEST = 10.0  # deviations: beyond that a value is an outlier or a slip of the hand
_WILD_IN_AN_ARRAY = 100  # times as far out as all others. A pixel that is seldom lit is not wild.


class Encoder(Record):
    """The preprocessing that belongs to a model."""

    shape: tuple[int, ...]
    columns: tuple[Column, ...] | None = None
    centre: tuple[float, ...] | None = None
    """None leaves the features as they are."""
    scale: tuple[float, ...] = (1.0,)
    classes: tuple[str, ...] = ()
    """Empty for regression."""
    class_shares: tuple[float, ...] = ()
    label_centre: float = 0.0
    label_scale: float = 1.0
    whitening: Whitening | None = omitted_if(None)
    class_weights: tuple[Annotated[float, Field(gt=0, le=1)], ...] = omitted_if(())
    """What each class's clipped gradient is multiplied by. None is above 1, so the clip still bounds a record."""
    extractor: Extractor | None = omitted_if(None)
    """What turns text or images into the features that `shape` is of."""
    tokens: bool = omitted_if(False)
    """Whether the features are integers to look up."""
    tags: Annotated[tuple[str, ...], Field(max_length=MOST_TAGS)] = omitted_if(())
    """In place of `classes`, where a row can have several labels."""
    follow_up: FollowUp | None = omitted_if(None)
    """For survival. `label_scale` and `label_gaps` are then those of its times."""
    has_label: bool = omitted_if(True)
    """A study has none. All that it reads is among its `columns`, and `centre` ± `scale` is each number's range."""

    label_unit: str | None = omitted_if(None)
    """What stands beside a regression's labels in the publisher's rows."""
    label_gaps: Gaps | None = omitted_if(None)
    decimal: Literal[".", ","] | None = omitted_if(None)
    encoding: str | None = omitted_if(None)
    """With `decimal`, what the scenario stated of its files. They settle what a file to predict leaves open."""
    shown_marks: tuple[tuple[str, str], ...] = omitted_if(())
    """Separators, each with the decimal mark that the public rows show there, where its custom would not do."""

    @classmethod
    def fit(
        cls,
        features: NDArray[Any],
        labels: NDArray[Any],
        classes: Sequence[str],
        *,
        standardise: bool = True,
        scale: float | None = None,
        extractor: Extractor | None = None,
    ) -> "Encoder":
        """For public arrays. With no `classes`, the labels are numbers."""
        blank = cls(shape=(), classes=classes, extractor=extractor)
        return blank.fitted(features, labels, standardise=standardise, scale=scale)

    @np.errstate(over="ignore", invalid="ignore")
    def fitted(
        self,
        features: NDArray[Any],
        labels: NDArray[Any],
        *,
        standardise: bool = True,
        scale: float | None = None,
        as_numbers: bool = False,
        robust: bool = False,
    ) -> "Encoder":
        """This encoder with the shape and the scaling of these public rows.

        `scale` is one for all features. With `as_numbers`, tokens are scaled too. If it is `robust`, a few wild
        values do not count.
        """
        columns, extractor = self.columns, self.extractor
        tokens = extractor is not None and extractor.kind == "tokens" and not as_numbers
        facts: dict[str, Any] = {"shape": features.shape[1:], "tokens": tokens, **self.target.fitted(labels).stored()}
        if standardise and not tokens:
            flat = features.reshape(len(features), -1)
            known = np.ma.masked_invalid(flat) if flat.dtype.kind == "f" else flat
            # Centring matters under DP: a mean image would use up most of every clipped gradient.
            facts["centre"] = np.ma.filled(known.mean(axis=0, dtype=np.float64), 0.0).tolist()
            if scale is None and features.ndim > 2:
                scale = float(known.max()) - float(known.min()) or 1.0
            elif scale is None and extractor and not columns:
                scale = _spread_of_all(flat)
            spread = np.array([scale]) if scale else np.ma.filled(known.std(axis=0, dtype=np.float64), 1.0)
            if robust and not scale and features.dtype.kind == "f":
                self._pass_over_wild_values(flat, facts["centre"], spread)
            # A mark of 0 or 1 keeps its size: scaled up, a rare one would outweigh every other input.
            marks = np.isin(flat, (0, 1)).all(axis=0) if not scale else False
            facts["scale"] = np.where(
                marks | (spread <= 1e-12 * (np.abs(facts["centre"]) if not scale else 0)), 1.0, spread
            ).tolist()
            for column, end in zip(columns or (), np.cumsum([c.width for c in columns or ()]).tolist(), strict=True):
                if column.text:  # one scale for all of a text's features, or rare words would outweigh the rest
                    words = slice(end - column.text, end)
                    facts["scale"][words] = [
                        _spread_of_all(flat[:, words]) * math.sqrt(column.text / _TEXT_WEIGHT)
                    ] * column.text
        return Encoder(**dict(self) | facts)

    def _pass_over_wild_values(self, flat: NDArray[Any], centre: list[float], spread: NDArray[Any]) -> None:
        """Overwrite the `centre` and the `spread` of each column of numbers that has some, or that overflowed."""
        columns, places = self.columns or (), list(range(flat.shape[1]))
        if columns:
            starts = np.cumsum([0, *(column.width for column in columns)]).tolist()
            places = [at for at, c in zip(starts, columns, strict=False) if c.categories is None and not c.text]
        for place in places:
            numbers = flat[np.isfinite(flat[:, place]), place].astype(np.float64)
            far = wild(numbers) if columns else wild(numbers, _WILD_IN_AN_ARRAY)
            if far.any() or np.abs(numbers).max(initial=0) > 1e100:
                centre[place], spread[place] = moments(numbers[~far])

    @property
    def target(self) -> Target:
        """What the model predicts."""
        if not self.has_label:
            return Unlabelled()
        if self.follow_up:
            return Survival(follow_up=self.follow_up, scale=self.label_scale, gaps=self.label_gaps)
        if self.tags:
            return Tags(self.tags, self.class_shares)
        if self.classes:
            return Classes(self.classes, self.class_shares)
        return Number(centre=self.label_centre, scale=self.label_scale, unit=self.label_unit, gaps=self.label_gaps)

    def with_target(self, target: Target) -> "Encoder":
        """This encoder with other shares or another scaling of its label."""
        return self.model_copy(update=target.stored())

    @property
    def outputs(self) -> int:
        """How many numbers the model gives for an example."""
        return self.target.width

    def refitted(self, features: NDArray[Any], labels: NDArray[Any]) -> "Encoder":
        """For the same columns and classes, centred and scaled by these rows."""
        blank = Encoder(shape=(), columns=self.columns, extractor=self.extractor, **self.target.stored())
        return blank.fitted(features, labels, as_numbers=True, robust=bool(self.columns))

    def reads_like(self, other: "Encoder") -> bool:
        """Whether both take the same parts of a file, however they scale them."""
        return self._parts_taken() == other._parts_taken()

    def _parts_taken(self) -> tuple[Any, ...]:
        """Without what only widens the ways in which a value may be written."""
        columns = self.columns and [(c.model_dump(exclude={"truths", "date"}), bool(c.date)) for c in self.columns]
        extractor = self.extractor and self.extractor.model_dump(exclude={"any_script"})
        follow_up = self.follow_up and self.follow_up.model_dump(exclude={"share"})
        return self.shape, columns, self.has_label, self.classes, self.tags, extractor, self.label_gaps, follow_up

    def inputs(self, features: NDArray[Any], *, row_by_row: bool = False) -> NDArray[Any]:
        """What the model takes. With `row_by_row`, not even a row's last bit depends on the others."""
        return in_batches(lambda rows: self._inputs(rows, row_by_row), features)

    def _inputs(self, features: NDArray[Any], row_by_row: bool) -> NDArray[Any]:
        if self.centre is None:
            whole = self.tokens or features.dtype.kind == "i"
            features = (
                np.nan_to_num(features, nan=-1).clip(-1, 2**31)
                if self.tokens and features.dtype.kind == "f"
                else features
            )
            return np.ascontiguousarray(features, dtype=np.int64 if whole else np.float32)
        flat = self.standardised(features).astype(np.float32, copy=False)
        flat = self.whitening.apply(flat, row_by_row=row_by_row) if self.whitening else flat
        return flat.reshape(len(features), *self.shape)

    @np.errstate(over="ignore")  # what overflows is held within `FARTHEST` like any far value
    def standardised(self, features: NDArray[Any]) -> NDArray[Any]:
        """Centred and scaled, but not yet rounded or whitened, as (rows, inputs)."""
        flat = features.reshape(len(features), math.prod(self.shape))
        if self.centre is None:
            return flat
        precise = np.float32 if flat.dtype.itemsize == 1 else np.float64
        flat = np.subtract(flat, np.array(self.centre, dtype=precise), dtype=precise, order="C")
        flat /= np.array(self.scale, dtype=precise)
        if features.dtype.kind == "f":
            flat[np.isnan(flat.clip(-FARTHEST, FARTHEST, out=flat))] = 0
        return flat

    def whitened(self, features: NDArray[Any]) -> "Encoder":
        """This encoder, followed by whitening that is fitted to the publisher's `features`."""
        return self.model_copy(update={"whitening": Whitening.fit(self.inputs(features).reshape(len(features), -1))})

    def balanced(self) -> "Encoder":
        """This encoder with weights that make every class count as much as the rarest."""
        weights = tuple(min(self.class_shares) / share for share in self.class_shares)
        return self.model_copy(update={"class_weights": weights})


def _spread_of_all(flat: NDArray[Any]) -> float:
    return float(np.sqrt(flat.var(axis=0, dtype=np.float64).mean())) or 1.0
