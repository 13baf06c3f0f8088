"""Rows that stand in for the owners': the publisher's, and some made up from ranges and guesses."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri

from fedpact.arrays import Floats
from fedpact.contract import StudyTerms
from fedpact.data.dataset import Examples, joined
from fedpact.data.encoder import Encoder
from fedpact.data.persons import PersonGroups
from fedpact.errors import SettingError, suggest
from fedpact.studies.columns import grouping_columns
from fedpact.studies.design import RegressionDesign
from fedpact.studies.outcome import level_among
from fedpact.studies.variables import Variable, Variables
from fedpact.tables import column_key

Guess = float | Mapping[str, float]
_FEWEST_ROWS, _MOST_ROWS = 1000, 3000
_MADE_UP_FOR_A_TERM = 2  # beside public rows. They keep a few rows from showing effects that are not there.
_FEWEST_VALUES = 10  # of a number, for its public values to count in place of a guess
_EVENT_RATE = 0.25
_SPREAD = 1 / 4  # of the largest deviation that a range allows
_LOPSIDED = 0.2  # of a range
_USUAL_COUNT = 0.1  # of its range
_FOR_RELATED_INPUTS = 1.25


@dataclass(frozen=True)
class _Margin:
    """What is taken of one column: the `shares` of its `levels`, or else a `mean` and a `deviation`."""

    variable: Variable
    levels: Sequence[int] = ()
    shares: Sequence[float] = ()
    mean: float = 0.0
    deviation: float = 0.0

    def drawn(self, public: Floats, count: int, worth: float, rng: np.random.Generator) -> Floats:
        """So many values, which together count as `worth` rows beside the `public` ones."""
        ranks, known = (rng.permutation(count) + 0.5) / count, public[np.isfinite(public)]
        if self.levels:  # evenly spaced draws miss no rare category
            seen = (known[:, None] == np.array(self.levels)).sum(axis=0) / max(1, len(known))
            shares = np.cumsum(worth * seen + len(self.levels) * np.array(self.shares))
            return np.array(self.levels, dtype=float)[np.searchsorted(shares / shares[-1], ranks)]
        if len(known) >= _FEWEST_VALUES:
            return np.asarray(np.quantile(known, ranks, method="nearest"))
        low, span = self.variable.low, self.variable.high - self.variable.low
        mean = (self.mean - low) / span
        if mean < _LOPSIDED:  # as amounts are: few lie next to nothing, and some far out
            spread = math.sqrt(math.log1p((self.deviation / span / mean) ** 2))
            return np.asarray(low + span * np.minimum(1, mean * np.exp(spread * ndtri(ranks) - spread**2 / 2)))
        weight = mean * (1 - mean) / (self.deviation / span) ** 2 - 1
        return np.asarray(low + span * betaincinv(mean * weight, (1 - mean) * weight, ranks))

    @property
    def words(self) -> str:
        """As a plan tells of it."""
        if not self.levels:
            return f"a mean of {self.mean:.4g} and a deviation of {self.deviation:.3g}"
        if len(set(self.shares)) == 1:
            return f"{len(self.levels)} values that are equally common"
        names = self.variable.categories or tuple(map(str, self.levels))
        shown = [f"{name[:40]} {100 * share:.3g}%" for name, share in zip(names, self.shares, strict=True)]
        return ", ".join(shown[:8]) + " and more" * (len(shown) > 8)


class StandIns:
    """Made-up columns have nothing to do with each other. `guesses` go by column, as in `study.guesses`."""

    def __init__(self, terms: StudyTerms, encoder: Encoder, public: Examples, guesses: Mapping[str, Guess]) -> None:
        self._encoder, self._public, variables = encoder, public, Variables(encoder)
        self._design = design = RegressionDesign(terms, variables) if terms.formula else None
        columns = {column_key(column.name): variables[column.name] for column in encoder.columns or ()}
        for name in (name for name in guesses if column_key(name) not in columns):
            raise SettingError(
                f"study.guesses has {name!r:.60}, which the study does not use. {suggest(name, columns)}"
            )
        stated, discrete = {column_key(name): guess for name, guess in guesses.items()}, grouping_columns(terms)
        if design and design.outcome.family == "poisson" and (count := design.outcome.variable).high > 1:
            usual = count.low + _USUAL_COUNT * (count.high - count.low)
            stated.setdefault(column_key(count.name), {"mean": usual, "deviation": usual - count.low})
        self._margins = [
            _margin(one, stated.get(key), key in map(column_key, discrete), self._event_of(one))
            for key, one in columns.items()
        ]
        self._terms = len(design.names) if design else 0

    def _event_of(self, variable: Variable) -> float | None:
        return self._design.outcome.event if self._design and self._design.outcome.variable == variable else None

    @property
    def guessed(self) -> Iterator[tuple[str, str]]:
        """Each column of which the public rows say too little, and what is taken for it."""
        for margin in self._margins:
            if np.isfinite(margin.variable.values(self._public.features)).sum() < _FEWEST_VALUES:
                yield margin.variable.name, margin.words

    @property
    def allowance(self) -> float:
        """Real inputs go together and bear on an event, and both widen its intervals. Made-up ones do neither."""
        design = self._design
        is_guessed = design and design.outcome.variable.name in dict(self.guessed)
        has_event = design and design.outcome.event is not None
        return _FOR_RELATED_INPUTS if design and is_guessed and has_event and len(design.formula.inputs) > 1 else 1.0

    def rows(self) -> Examples:
        """A few public rows are repeated, so that the made-up ones can be many and still count for few."""
        public, rng, worth = self._public, np.random.default_rng(0), max(5, _MADE_UP_FOR_A_TERM * self._terms)
        if not len(public):
            return self._made_up(max(_FEWEST_ROWS, 10 * self._terms), worth, rng)
        groups = PersonGroups.of(np.arange(len(public), dtype=np.uint64) if public.persons is None else public.persons)
        copies = math.ceil(_FEWEST_ROWS / (len(public) + worth))
        chosen = rng.permutation(len(groups.sizes))[: math.ceil(len(groups.sizes) * _MOST_ROWS / len(public))]
        kept = groups.rows_of(chosen)
        real = public.take(np.tile(kept, copies))
        made_up = self._made_up(math.ceil(worth * len(real) / len(public)), worth, rng)
        copied = (groups.place[kept] + len(public) * np.arange(copies)[:, None]).ravel()
        persons = np.append(copied, copies * len(public) + np.arange(len(made_up))).astype(np.uint64)
        both = joined([real, made_up])
        return Examples(both.features, both.labels, persons=None if public.persons is None else persons)

    def _made_up(self, count: int, worth: float, rng: np.random.Generator) -> Examples:
        features = np.zeros((count, *self._encoder.shape))
        for margin in self._margins:
            variable = margin.variable
            values = margin.drawn(variable.values(self._public.features), count, worth, rng)
            if variable.categories:
                features[np.arange(count), variable.place + values.astype(int)] = 1
            else:
                features[:, variable.place] = values
        if self._design and self._design.formula.offsets and self._design.outcome.family == "poisson":
            self._follow_the_offset(self._design, features, rng)
        return Examples(features, np.zeros(count))

    @staticmethod
    def _follow_the_offset(design: RegressionDesign, features: Floats, rng: np.random.Generator) -> None:
        """Longer exposures get the larger counts, or the counts would seem to scatter more than they do."""
        exposure = np.nan_to_num(np.exp(design.rows(design.values(features), np.zeros(len(features), int)).offset))
        counts = features[:, design.outcome.variable.place]
        expected = max(counts.mean(), 1e-9) * exposure / (exposure.mean() or 1)
        shape = (expected**2).mean() / max(counts.var() - expected.mean() - expected.var(), 1e-9)
        counts[:] = rng.poisson(expected * rng.gamma(shape, 1 / shape, len(counts))) if shape else counts


def _margin(variable: Variable, guess: Guess | None, is_discrete: bool, event: float | None) -> _Margin:
    key, is_binary = f"study.guesses.{variable.name}", variable.whole_values == range(2)
    has_deviation = isinstance(guess, Mapping) and "deviation" in guess
    if variable.categories:
        return _shares(variable, range(len(variable.categories)), guess, event, key)
    if variable.whole_values and (is_discrete or (is_binary and not has_deviation)):
        guess = guess["mean"] if is_binary and isinstance(guess, Mapping) and set(guess) == {"mean"} else guess
        return _shares(variable, variable.whole_values, guess, event, key)
    stated = guess if isinstance(guess, Mapping) else {} if guess is None else {"mean": guess}
    if unknown := sorted(set(stated) - {"mean", "deviation"}):
        raise SettingError(f"{key} has {unknown[0]!r:.40}, but that column has numbers. Give its mean and deviation.")
    low, high = variable.low, variable.high
    if not low < (mean := stated.get("mean", (low + high) / 2)) < high:
        raise SettingError(f"{key} has the mean {mean:g}. Give one inside the column's range, {low:g} to {high:g}.")
    most = math.sqrt((mean - low) * (high - mean))
    if not 0 < (deviation := stated.get("deviation", _SPREAD * most)) < most:
        raise SettingError(f"{key} has the deviation {deviation:g}. With that mean and range, give 0 to {most:.3g}.")
    return _Margin(variable, mean=mean, deviation=deviation)


def _shares(variable: Variable, levels: range, guess: Guess | None, event: float | None, key: str) -> _Margin:
    """Levels with no guess share equally what is left. A single number is the rate of the event, or of 1 among 0s."""
    names, shares = variable.categories or tuple(map(str, levels)), np.full(len(levels), np.nan)
    if isinstance(guess, Mapping):
        shares[[level_among(names, name, key) for name in guess]] = list(guess.values())
    elif event is not None:
        shares[levels.index(int(event))] = _EVENT_RATE if guess is None else guess
    elif guess is not None and variable.whole_values == range(2):
        shares[1] = guess
    elif guess is not None:
        raise SettingError(f'{key} is a number, but that column has categories. Write {{ "{names[0][:40]}" = 0.3 }}.')
    left, free = 1 - np.nansum(shares), np.isnan(shares)
    if (shares <= 0).any() or (left <= 0 if free.any() else abs(left) > 0.02):
        raise SettingError(f"{key} must leave each value a share above 0, and 1 in all. Write 10% as 0.1.")
    shares[free] = left / max(1, free.sum())
    return _Margin(variable, levels, (shares / shares.sum()).tolist())
