"""Boosted trees on the publisher's rows, by LightGBM."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedpact.algorithms.boosting.growing import fewest_rows, pruned
from fedpact.arrays import Bools, Floats, Ints
from fedpact.data.persons import Persons
from fedpact.models.trees.bins import GAP, MOST_BINS, Binned, BinnedColumn
from fedpact.models.trees.ensemble import Ensemble, Term
from fedpact.models.trees.links import Binary, Hazard, IdentityLink, Link, Logarithm, Softmax

_MOST_STEPS = 400
_STRIDE = 10  # steps between two looks at the held-out rows
_PATIENCE = 2  # strides
_BINS = np.arange(MOST_BINS)


@dataclass(frozen=True)
class TreeSettings:
    """`steps` is settled by cross-validation."""

    leaves: int
    learning_rate: float
    random_splits: bool = False
    steps: int = _MOST_STEPS


@dataclass(frozen=True, eq=False)
class TreeRows:
    """The publisher's rows, as trees take them. Scores count from those of `blank`, which is constant."""

    blank: Ensemble
    bins: Binned
    truths: Floats
    persons: Persons | None
    power: float
    """Under a logarithmic link, a label's variance goes with this power of its mean."""

    def cross_validated(self, settings: TreeSettings, folds: Sequence[Ints]) -> tuple[TreeSettings, Floats]:
        """`settings` with the best number of steps, and the scores of the rows of `folds`, one fold after the other."""
        everyone = np.arange(self.bins.shape[1])
        fits = [_Fit(self, settings, np.setdiff1d(everyone, fold)) for fold in folds]
        held, truths = [self.matrix(fold) for fold in folds], self.truths[:, np.concatenate(folds)]
        scores = best = np.broadcast_to(self.blank.intercept[:, None], truths.shape)
        least, best_steps = self.blank.link.losses(scores, truths).mean(), 0
        for steps in range(_STRIDE, settings.steps + 1, _STRIDE):
            scores = scores + np.hstack([fit.grown(_STRIDE, rows) for fit, rows in zip(fits, held, strict=True)])
            if (loss := self.blank.link.losses(scores, truths).mean()) < least * (1 - 5e-4):
                least, best, best_steps = loss, scores, steps
            elif steps >= best_steps + _PATIENCE * _STRIDE:
                break
        return replace(settings, steps=best_steps), best

    def terms(self, settings: TreeSettings) -> list[Term]:
        """Fitted to all rows."""
        fit = _Fit(self, settings, np.arange(self.bins.shape[1]))
        fit.grown(settings.steps, self.matrix(np.zeros(1, np.int64)))
        terms = []
        for output, root in fit.trees():
            tree, leaves = pruned(root, _splitter(self.blank.columns), self.bins, self.persons)
            terms.append(
                Term(tree, np.array([[leaf.get("leaf_value", leaf.get("internal_value")) for leaf in leaves]]), output)
            )
        return terms

    def matrix(self, rows: Ints) -> Any:
        """LightGBM finds the better side for a gap if that is NaN."""
        bins = self.bins[:, rows].T
        is_number = np.array([not column.categories for column in self.blank.columns])
        return np.ascontiguousarray(np.where((bins == GAP) & is_number, np.float32("nan"), bins))


class _Fit:
    """One booster, or with several labels one for each."""

    def __init__(self, data: TreeRows, settings: TreeSettings, rows: Ints) -> None:
        import lightgbm  # slow to import

        link, truths, start = data.blank.link, data.truths[:, rows], data.blank.intercept
        fewest = fewest_rows(data.bins.shape[1], data.persons)
        options = _objective(link, data.power) | {
            "num_leaves": settings.leaves,
            "learning_rate": settings.learning_rate,
            "extra_trees": settings.random_splits,
            "min_data_in_leaf": fewest,
            "min_data_per_group": 2 * fewest,
            "min_data_in_bin": 1,
            "feature_fraction": 0.7,
            "feature_pre_filter": False,
            "lambda_l2": 1.0,
            "num_threads": 1,
            "force_col_wise": True,
            "deterministic": True,
            "verbose": -1,
        }
        categories = [place for place, column in enumerate(data.blank.columns) if column.categories]
        offsets = np.zeros(1)
        if isinstance(link, Hazard):  # its likelihood is Poisson's for 0 or 1 events, with the time as an offset
            truths, offsets = (truths > 0).astype(np.float64), np.log(np.abs(truths[0]))
        jobs = (
            [(truths.argmax(axis=0), start)] if isinstance(link, Softmax) else zip(truths, start[:, None], strict=True)
        )
        self._boosters = [
            lightgbm.Booster(
                options,
                lightgbm.Dataset(
                    data.matrix(rows),
                    labels,
                    init_score=np.repeat(first, len(rows)) + offsets,
                    categorical_feature=categories,
                    params=options,
                ),
            )
            for labels, first in jobs
        ]

    def grown(self, steps: int, matrix: Any) -> Floats:
        """Take more `steps`. Returns what they add to the scores of these rows."""
        added = []
        for booster in self._boosters:
            before = booster.current_iteration()
            for _ in range(steps):
                booster.update()
            scores = booster.predict(matrix, start_iteration=before, raw_score=True, num_threads=1)
            added.append(np.asarray(scores).reshape(len(matrix), -1).T * (booster.current_iteration() > before))
        return np.vstack(added)

    def trees(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each with its output."""
        for place, booster in enumerate(self._boosters):
            for tree in booster.dump_model()["tree_info"]:
                yield place + tree["tree_index"] % booster.num_model_per_iteration(), tree["tree_structure"]


def _objective(link: Link, power: float) -> dict[str, Any]:
    if isinstance(link, Logarithm):
        return {"objective": "tweedie", "tweedie_variance_power": power}
    if isinstance(link, Hazard):
        return {"objective": "poisson"}
    if isinstance(link, Softmax):
        return {"objective": "multiclass", "num_class": link.width}
    return {
        "objective": "l2" if isinstance(link, IdentityLink) else "binary" if isinstance(link, Binary) else "xentropy"
    }


def _splitter(columns: Sequence[BinnedColumn]) -> Callable[[dict[str, Any]], tuple[int, Bools, Any, Any] | None]:
    def split_of(node: dict[str, Any]) -> tuple[int, Bools, Any, Any] | None:
        if "split_feature" not in node:
            return None
        if columns[node["split_feature"]].categories:
            goes_left = np.zeros(MOST_BINS, bool)
            goes_left[list(map(int, node["threshold"].split("||")))] = True
        else:
            goes_left = node["threshold"] >= _BINS
            # Where these rows have no gap, an owner's gap goes with most of them.
            sizes = [
                side.get("internal_count", side.get("leaf_count")) for side in (node["left_child"], node["right_child"])
            ]
            goes_left[GAP] = node["default_left"] if node["missing_type"] == "NaN" else sizes[0] > sizes[1]
        return node["split_feature"], goes_left, node["left_child"], node["right_child"]

    return split_of
