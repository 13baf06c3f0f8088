"""Play a study on stand-in rows, as if there were more or fewer of them. It allows for noise, and none is drawn."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from fedpact.algorithms.study.algorithm import PARTS
from fedpact.algorithms.study.part import Part, StudySetting, Total
from fedpact.algorithms.study.regression.part import Regression
from fedpact.contract import TrainingSettings
from fedpact.data.columns import Column
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.federation.statistic import Arrays, Query
from fedpact.models.metadata import ModelMetadata
from fedpact.studies.results import StudyResult
from fedpact.studies.variables import Variables

_SITE = "(site)"
_MOST_SITES = 60
_MOST_ROWS_COUNTED = 20
_FEWEST_EXACT_ROUNDS = 5
_EXACT_ROWS = 150
_LOUDER = 1.2  # noise that is drawn also spoils the coordinates and the clips that later rounds use


class Rehearsal:
    """Each of the `rows` stands for `rows_each` of an owner's. A term for the site has so many `sites`.

    A regression's widths are multiplied by the `allowance`.
    """

    def __init__(
        self,
        training: TrainingSettings,
        encoder: Encoder,
        rows: Examples,
        rows_each: float,
        sites: int,
        allowance: float,
    ) -> None:
        assert training.study
        self._training, self._allowance, terms = training, allowance, training.study
        if terms.site_term and sites > 1:  # as one more column, since who will sell is not known yet
            encoder, rows = _with_sites(encoder, rows, min(sites, _MOST_SITES))
            terms = terms.model_copy(update={"formula": f"{terms.formula} + `{_SITE}`", "site_term": False})
        self._terms, self._variables, self._rows, self._rows_each = terms, Variables(encoder), rows, rows_each
        self._parts = [part for part in PARTS.values() if part.rounds_needed(terms)]
        metadata = ModelMetadata(encoder=encoder, metric="r2", builtin=None)
        self._statistics = {
            name: kind(metadata, terms) for part in self._parts for name, kind in part.STATISTICS.items()
        }
        self._known: dict[str, tuple[bytes, np.ndarray]] = {}

    def widths(self, rows: float, noise: float) -> dict[str, float | None]:
        """Of each interval, with so many `rows` and that `noise` on a total."""
        found, count = dict[str, float | None](), rows / self._rows_each
        for kind in self._parts:
            if kind is not Regression:
                found |= self._played(kind, count, noise)
                continue
            # Exact widths go by the root of the rows. For few, time is cut into no more pieces than these can fill.
            tried = count if noise else _EXACT_ROWS
            widths, factor = self._played(kind, tried, _LOUDER * noise), self._allowance * math.sqrt(tried / count)
            found |= {name: width and factor * width for name, width in widths.items() if not name.startswith(_SITE)}
        return found

    @np.errstate(divide="ignore")  # with no noise drawn, eigenvalues can be just equal
    def _played(self, kind: type[Part], count: float, noise: float) -> dict[str, float | None]:
        rounds = self._training.rounds
        most_rows = 1 if self._rows.persons is None else _MOST_ROWS_COUNTED
        setting = StudySetting(self._terms, self._variables, {"": max(1, round(count))}, rounds, most_rows)
        part = kind(setting)
        for number in range(1, rounds + 1):
            part.play(number, partial(self._total, count / len(self._rows), noise))
            could_end = not noise and kind is Regression and number >= _FEWEST_EXACT_ROUNDS
            if could_end and all(widths_of(StudyResult(**part.result())).values()):
                break
        return widths_of(StudyResult(**part.result()))

    def _total(self, scale: float, noise: float, name: str, arrays: Arrays) -> Total:
        """With no noise drawn, a part soon asks the same again and again."""
        key = b"".join(np.asarray(array, dtype=np.float32).tobytes() for array in arrays.values()) if noise else b""
        if not key or self._known.get(name, (None,))[0] != key:
            self._known[name] = key, self._statistics[name].total(self._rows, Query(name, arrays), "")
        return Total(scale * self._known[name][1], noise / math.sqrt(self._training.quota(name).share))


def widths_of(result: StudyResult) -> dict[str, float | None]:
    """Those that a plan forecasts, by its names for them. Of a survival curve's band, it is the median width."""
    ends = {found.term: (found.low, found.high) for found in result.coefficients} | dict(_described(result))
    widths = {name: None if low is None or high is None else high - low for name, (low, high) in ends.items()}
    for group in dict.fromkeys(curve.group for curve in result.medians):
        band = [point.high - point.low for point in result.curves if point.group == group and point.time]
        widths["survival curve" + f" of {group}" * (group is not None)] = float(np.median(band)) if band else None
    return widths


def _described(result: StudyResult) -> Iterator[tuple[str, tuple[float | None, float | None]]]:
    for cell in result.summary:
        if cell.group is None and cell.measure in ("mean", "share"):
            yield (
                f"{cell.measure} of {cell.column}" + f"[{cell.level}]" * (cell.measure == "share"),
                (cell.low, cell.high),
            )


def _with_sites(encoder: Encoder, rows: Examples, count: int) -> tuple[Encoder, Examples]:
    """Persons are dealt out at random."""
    persons = np.arange(len(rows)) if rows.persons is None else np.unique(rows.persons, return_inverse=True)[1]
    marks = np.eye(count)[np.random.default_rng(0).permutation(len(rows))[persons] % count]
    centre, scale = (np.broadcast_to(part, encoder.shape).tolist() for part in (encoder.centre or 0.0, encoder.scale))
    more = {
        "columns": (*(encoder.columns or ()), Column(name=_SITE, categories=tuple(map(str, range(count))))),
        "shape": (encoder.shape[0] + count,),
        "centre": (*centre, *[0.0] * count),
        "scale": (*scale, *[1.0] * count),
    }
    return encoder.model_copy(update=more), Examples(np.hstack([rows.features, marks]), rows.labels, None, rows.persons)
