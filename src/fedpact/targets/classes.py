"""A label that is one of several classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import special

from fedpact.arrays import Floats, Ints
from fedpact.errors import InputError, SettingError
from fedpact.tables import (
    Cell,
    as_text,
    category_places,
    is_missing,
    mostly_numbers,
    natural_order,
    plain_name,
    readings_of,
)
from fedpact.tables.categories import usual_spellings
from fedpact.tables.cells import is_spreadsheet_error
from fedpact.targets.base import Array, Cuts, LabelCells, PublicLabels, Target, refuse_strangers
from fedpact.targets.metrics import area_under_curve, average_precision, first_largest

MOST_CLASSES = 1000


@dataclass(frozen=True)
class Classes(Target):
    """A label is its class's place among `names`."""

    task = "classification"
    loss = "softmax"
    metrics = ("accuracy", "balanced_accuracy", "auc", "average_precision")
    dtype = np.int64
    wording = "one of"

    @property
    def rarest(self) -> int:
        """The place of the class that the fewest public rows have."""
        return int(np.argmin(self.shares))

    @classmethod
    def class_of(cls, cell: Cell) -> str:
        return as_text(cell)

    @classmethod
    def refuse_unfit(cls, cells: Sequence[Cell], column: str) -> None:
        """Labels that nearly all differ are no classes."""
        distinct = sorted(set(map(as_text, set(cells))))
        if len(distinct) > MOST_CLASSES or (len(distinct) > max(20, len(cells) / 5) and mostly_numbers(distinct)):
            raise InputError(
                f"{column} has {len(distinct):,} different values, too many for classes. Set training.task = "
                '"regression", or name another training.label_column.'
            )

    @classmethod
    def infer(cls, public: PublicLabels) -> Self:
        names = public.names or _class_names([*public.publisher, *public.test])
        if len(names) > MOST_CLASSES:
            raise InputError(f"training.classes has {len(names):,}, and the limit is {MOST_CLASSES:,}. Merge some.")
        if not names:
            raise InputError(f"None of the publisher's rows has a {public.column}. Give each one.")
        if len(names) == 1:
            raise InputError(f"The publisher's rows have the one class {names[0]!r}. Add rows of another.")
        if public.names:
            return cls(names)
        for one, other in pairwise(sorted(names, key=str.casefold)):
            if one.casefold() == other.casefold() and len(one) == 1:
                raise InputError(
                    f"{public.column} has both {one!r} and {other!r}. Spell them alike, or state training.classes if "
                    "they differ."
                )
        if public.test_is_stated:
            places = category_places([as_text(cell) for cell in set(public.publisher)], names, gaps=False)
            refuse_strangers(set(names), {names[place] for place in places[places >= 0]})
        return cls(names)

    @classmethod
    def stated(cls, column: str, values: Sequence[Any] | None, names: tuple[str, ...] | None) -> Self:
        if not (names := names or tuple(value for value in values or () if isinstance(value, str))):
            raise SettingError('training.classes is missing. With no public rows, state them, such as ["0", "1"].')
        return cls(names, (1 / len(names),) * len(names))

    def read(self, labels: LabelCells) -> Array:
        spelled = {cell: as_text(cell) for cell in set(labels.cells)}
        texts = [spelled[cell] for cell in labels.cells]
        places = category_places(texts, self.names, gaps=False)
        for row in np.flatnonzero(places < 0).tolist():
            if is_missing(texts[row]) or is_spreadsheet_error(texts[row]):
                labels.lacking(row)
            else:
                labels.unknown(row, texts[row], self.names)
        return places

    def stored(self) -> dict[str, Any]:
        return {"classes": self.names, "class_shares": self.shares}

    def fitted(self, labels: Array) -> Self:
        counts = np.bincount(labels, minlength=self.width) + 1
        return replace(self, shares=tuple((counts / counts.sum()).tolist()))

    def encode(self, labels: Array) -> Array:
        return labels

    def made_up(self, count: int, rng: np.random.Generator) -> Array:
        return np.arange(count) % self.width

    def flipped(self, encoded: Array) -> Array:
        return (encoded + 1) % self.width

    def expected(self, outputs: Array) -> Array:
        return np.asarray(special.softmax(outputs, axis=-1))

    def decide(self, outputs: Array, metric: str) -> Array:
        return self._decided(outputs, metric).astype(np.int64)

    def _decided(self, outputs: Array, metric: str) -> Array:
        """To be right on each class equally often, a rare one needs less evidence."""
        balanced = metric == "balanced_accuracy"
        return first_largest(outputs - np.log(np.array(self.shares, outputs.dtype)) if balanced else outputs)

    def predict(self, outputs: Array, metric: str, names: Array) -> Array:
        return np.asarray(names[self.decide(outputs, metric)])

    @np.errstate(all="ignore")  # a model that has diverged has outputs that are not finite
    def score(self, metric: str, outputs: Array, encoded: Array) -> Floats:
        if metric == "auc":
            return self._auc(outputs, encoded)
        if metric == "average_precision":
            return self._average_precision(outputs, encoded)
        return _share_right(metric, self._decided(outputs, metric), encoded)

    def _evidence(self, outputs: Array, places: list[int]) -> list[Array]:
        """What ranks the examples for each of these classes."""
        if self.width == 2:
            return [outputs[..., place] - outputs[..., 1 - place] for place in places]
        chances = special.log_softmax(outputs.astype(np.float64), axis=-1)
        return [chances[..., place] for place in places]

    def _auc(self, outputs: Array, encoded: Array) -> Floats:
        """Each class against the rest, averaged over the classes that are there."""
        present = np.unique(encoded).tolist()
        if len(present) < 2:
            return np.full(outputs.shape[:-2], 0.5)
        scored = present[1:] if self.width == 2 else present  # with two classes, both have the same area
        pairs = zip(self._evidence(outputs, scored), scored, strict=True)
        return np.asarray(np.mean([area_under_curve(values, encoded == place) for values, place in pairs], axis=0))

    def _average_precision(self, outputs: Array, encoded: Array) -> Floats:
        """For the rarer of two classes, or else averaged over the classes that are there."""
        scored = [self.rarest] if self.width == 2 else np.unique(encoded).tolist()
        pairs = zip(self._evidence(outputs, scored), scored, strict=True)
        return np.asarray(np.mean([average_precision(values, encoded == place) for values, place in pairs], axis=0))

    def all_scores(self, metric: str, outputs: Array, encoded: Array) -> dict[str, float]:
        """Recall is the rarest class's."""
        decided = self.decide(outputs, metric)
        scores = {name: float(_share_right(name, decided, encoded)) for name in self.metrics[:2]}
        scores |= {name: float(self.score(name, outputs, encoded)) for name in self.metrics[2:]}
        if (rare := encoded == self.rarest).any():
            scores["recall"] = float((decided[rare] == self.rarest).mean())
        return scores

    def constant_outputs(self) -> Array:
        return np.log(np.array(self.shares, np.float32))

    def chance(self, metric: str) -> float:
        if metric == "average_precision" and self.width == 2:
            return min(self.shares)
        return 0.5 if metric == "auc" else 1 / self.width

    def class_counts(self, labels: Array) -> dict[str, int]:
        return dict(zip(self.names, np.bincount(labels, minlength=self.width).tolist(), strict=True))

    def never_predicted(self, metric: str, outputs: Array, encoded: Array) -> list[str]:
        return [self.names[place] for place in np.setdiff1d(encoded, self.decide(outputs, metric))]

    @property
    def stratum_shares(self) -> Floats:
        return np.array(self.shares)

    def strata(self, labels: Array, cuts: Cuts) -> Ints:
        return labels

    def predicted_strata(self, outputs: Array, cuts: Cuts) -> Ints:
        return np.asarray(outputs.argmax(axis=1))

    def balancing_weights(self, labels: Array) -> Floats:
        return np.asarray(1 / self.stratum_shares[labels])

    def groups(self, labels: Array, count: int) -> Ints:
        return labels

    def moments(self, encoded: Array) -> Array:
        return np.asarray(encoded[:, None] == np.arange(self.width), dtype=np.float32)

    def centred(self, means: Floats, error: float) -> Self:
        shares = means.clip(min=max(error, 1e-4))
        return replace(self, shares=tuple((shares / shares.sum()).tolist()))


def _class_names(cells: Sequence[Cell]) -> tuple[str, ...]:
    """As they are most often written. But 1.0 is 1 if all are whole numbers.

    Among words, `NA` and `none` may be classes. Among numbers they are gaps.
    """
    spelled = {cell: as_text(cell) for cell in set(cells)}
    texts = {text for text in spelled.values() if text and not is_spreadsheet_error(text)}
    if all(is_missing(text) or readings_of(text) for text in texts):
        texts = {text for text in texts if not is_missing(text)}
    whole = all(re.fullmatch(r"-?\d+", plain_name(text)) for text in texts)
    usual = usual_spellings(text for cell in cells if (text := spelled[cell]) in texts)
    names = {plain_name(text) if whole else text for text in usual.values()}
    return tuple(sorted(names, key=natural_order))


def _share_right(metric: str, decided: Array, encoded: Array) -> Floats:
    """Accuracy, or balanced accuracy."""
    right = decided == encoded.astype(decided.dtype)
    if metric == "accuracy":
        return np.asarray(right.sum(axis=-1, dtype=np.int32) / len(encoded))
    counts = np.bincount(encoded)
    return np.asarray(right.astype(np.float64) @ (1 / counts[encoded]) / np.count_nonzero(counts))
