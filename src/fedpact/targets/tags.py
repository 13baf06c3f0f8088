"""A label that is any number of tags: several labels for one row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from fedpact.arrays import Floats
from fedpact.errors import InputError, SettingError
from fedpact.tables import Cell, as_text, category_places, natural_order
from fedpact.tables.categories import usual_spellings
from fedpact.targets.base import Array, LabelCells, PublicLabels, Target, refuse_strangers
from fedpact.targets.classes import Classes

MOST_TAGS = 52  # the bits that a float holds exactly


@dataclass(frozen=True)
class Tags(Target):
    """A label is one number, with a bit for each of `names`. It is encoded as a row of zeros and ones."""

    task = "multilabel"
    loss = "sigmoid"
    metrics = Classes.metrics
    dtype = np.int64
    wording = "any of"
    one_per_row = False

    @classmethod
    def infer(cls, public: PublicLabels) -> Self:
        parts = [_tag_counts(cells) for cells in (public.publisher, public.test)]
        usual = usual_spellings((parts[0] + parts[1]).elements())
        known, tested = ({usual[tag] for tag in part} for part in parts)
        names = public.names or tuple(sorted(known | tested, key=natural_order))
        if not 2 <= len(names) <= MOST_TAGS:
            raise InputError(f"The publisher's rows have {len(names):,} different labels. Give 2 to {MOST_TAGS}.")
        if public.test_is_stated and not public.names:
            refuse_strangers(tested, known)
        return cls(names)

    @classmethod
    def stated(cls, column: str, values: Sequence[Any] | None, names: tuple[str, ...] | None) -> Self:
        raise SettingError("training.columns is for one label in a row. Give the publisher some rows instead.")

    def read(self, labels: LabelCells) -> Array:
        written = list(_tag_counts(labels.cells))
        places = category_places(written, self.names, gaps=False).tolist()
        bits = {tag: 1 << place for tag, place in zip(written, places, strict=True) if place >= 0}
        found = np.zeros(len(labels.cells), dtype=self.dtype)
        for row, tags in enumerate(map(_tags_in, labels.cells)):
            if strangers := tags - bits.keys():
                labels.unknown(row, min(strangers), self.names)
            found[row] = sum({bits.get(tag, 0) for tag in tags})
        return found

    def stored(self) -> dict[str, Any]:
        return {"tags": self.names, "class_shares": self.shares}

    def fitted(self, labels: Array) -> Self:
        return replace(self, shares=tuple(((self.encode(labels).sum(axis=0) + 1) / (len(labels) + 2)).tolist()))

    def encode(self, labels: Array) -> Array:
        return (labels.astype(np.int64)[:, None] >> np.arange(self.width) & 1).astype(np.float32)

    def made_up(self, count: int, rng: np.random.Generator) -> Array:
        return rng.integers(2**self.width, size=count)

    def flipped(self, encoded: Array) -> Array:
        return 1 - encoded

    def expected(self, outputs: Array) -> Array:
        return np.asarray(special.expit(outputs))

    def decide(self, outputs: Array, metric: str) -> Array:
        return outputs > 0

    def score(self, metric: str, outputs: Array, encoded: Array) -> Floats:
        """The mean over the tags, each taken as two classes."""
        pair, scores = np.zeros((2, *outputs.shape[:-1]), outputs.dtype), []
        for tag, share in enumerate(self.shares):
            pair[1] = outputs[..., tag]
            classes = Classes(("no", "yes"), (1 - share, share))
            scores.append(classes.score(metric, np.moveaxis(pair, 0, -1), encoded[:, tag].astype(np.int64)))
        return np.asarray(np.mean(scores, axis=0))

    def all_scores(self, metric: str, outputs: Array, encoded: Array) -> dict[str, float]:
        return {name: float(self.score(name, outputs, encoded)) for name in self.metrics}

    def constant_outputs(self) -> Array:
        return np.asarray(special.logit(np.array(self.shares, np.float32)))

    def chance(self, metric: str) -> float:
        shares = np.array(self.shares)
        rarer = float(np.minimum(shares, 1 - shares).mean())
        return {"accuracy": 1 - rarer, "average_precision": rarer}.get(metric, 0.5)

    def centred(self, means: Floats, error: float) -> Self:
        least = min(max(error, 1e-4), 0.5)
        return replace(self, shares=tuple(means.clip(least, 1 - least).tolist()))


def _tag_counts(cells: Sequence[Cell]) -> Counter[str]:
    counts = Counter[str]()
    for cell, count in Counter(cells).items():
        counts.update(dict.fromkeys(_tags_in(cell), count))
    return counts


def _tags_in(cell: Cell) -> set[str]:
    """They have semicolons or bars between them."""
    return {tag for part in re.split("[;|]", as_text(cell)) if (tag := part.strip())}
