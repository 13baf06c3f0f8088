"""The publisher's side of boosting: ask for sums at the model so far, and step by what they say."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.algorithms.boosting import posterior
from fedpact.algorithms.boosting.cell_curvatures import CellCurvatures, trust_at, unlikeness_of
from fedpact.algorithms.boosting.guide import Guide
from fedpact.algorithms.boosting.linear_steps import LinearState, LinearSteps
from fedpact.algorithms.boosting.proposals import KINDS, ProposedPartition, Proposer
from fedpact.algorithms.boosting.residuals import Response, response_of
from fedpact.algorithms.boosting.sums import Parts, Question, Shares
from fedpact.arrays import Floats
from fedpact.federation.statistic import Arrays
from fedpact.models.trees.ensemble import Ensemble, Term
from fedpact.models.trees.links import IdentityLink, Logarithm

_PARTITIONS = 4  # in a round
_RATE, _SAFE_RATE = 0.6, 0.3
_AVERAGED, _LINEAR_AT_FIRST = 0.35, 0.15  # of the rounds
_FOR_CURVATURES = 0.05, 0.2  # of a partition's share, with and without trust
_FOR_THE_LINEAR_TERM = 0.7  # of a partition's share
_MEAN_WITHIN = 0.007  # of the mean label: the noise that is aimed at
_CHEAP, _MOST_FOR_THE_MEAN = 0.05, 0.4  # shares of a round


@dataclass(frozen=True, eq=False)
class Asked:
    """A round's question, with what is needed to read its answer."""

    question: Question
    proposals: list[ProposedPartition]
    response: Response


@dataclass(frozen=True, eq=False)
class BoostingStep:
    """What one answer changes."""

    terms: list[Term]
    linear: LinearState
    guide_scores: Floats
    gains: list[float]
    beliefs: Floats
    excess: Floats


class Booster:
    """For owners who together have so many effective `samples`, with noise of about `error` on a round's mean."""

    def __init__(self, guide: Guide, rounds: int, samples: float, error: float, *, trees: bool) -> None:
        self.guide, self.current = guide, guide.start
        self._rounds, self._samples, self._error = rounds, samples, error
        self._averaged = max(1, round(_AVERAGED * rounds))
        self._proposer = Proposer(guide.start.columns, guide.bins, guide.rows.persons, guide.start.link.width)
        self._partitions = _PARTITIONS if trees and len(self._proposer.varying) else 0
        self._linear = LinearSteps.of(guide.start, guide.rows.features)
        self._last = self._linear.first_state(guide.start.link.width)
        self._state: dict[str, NDArray[Any]] = {
            "guide_scores": guide.scores.astype(np.float64),
            "beliefs": np.tile(posterior.flat_belief(), (len(KINDS), 1)),
            "excess": np.zeros(3),
            "misses": np.zeros(0),
            "linear_sum": np.zeros((len(guide.scores), guide.start.slopes.shape[1] + 1)),
            "models": np.zeros(()),
            "mean_residual": np.zeros(2),
            "spread": np.ones(()),
        }

    def ask(self, number: int, rng: np.random.Generator) -> Asked:
        """All of a round's partitions are chosen before any is answered."""
        scores, link = self._state["guide_scores"], self.current.link
        truths = self._truths()
        response = response_of(link, scores, truths, noised=self._error > 0)
        # From a constant, the linear term gains most at first.
        count = 0 if self.guide.imagined and number <= _LINEAR_AT_FIRST * self._rounds else self._partitions
        proposals = [self._proposer.proposed(scores, response.curvatures, rng) for _ in range(count)]
        wide_clip, for_mean, for_square = 1.0, 0.0, 0.0
        if isinstance(link, IdentityLink):
            wide_clip, for_mean = self._for_the_mean(float(np.abs(truths - link.means(scores)).max()) + 1e-4)
            for_mean *= self._is_averaged(number)
            for_square = 0.02 * self.guide.imagined
        each = (1 - for_mean - for_square) / (count + _FOR_THE_LINEAR_TERM) * (1 - 1e-12)
        doubt = 0.3 if self.guide.imagined else 1 - trust_at(self.unlikeness)
        curving = each * float(np.interp(doubt, (0, 1), _FOR_CURVATURES))
        shares = Shares(each - curving, curving, each * _FOR_THE_LINEAR_TERM, for_mean, for_square)
        partitions = tuple(proposal.partition for proposal in proposals)
        question = Question(self.current, partitions, response.rule, shares, self._linear.radius, wide_clip)
        return Asked(question, proposals, response)

    def _truths(self) -> Floats:
        """Imagined numbers have nothing to do with their rows, so they only give the shape of the residuals."""
        guide, link = self.guide, self.current.link
        if not (guide.imagined and isinstance(link, IdentityLink)):
            return guide.truths
        means = link.means(self._state["guide_scores"])
        sizes = means**0.75 if isinstance(link, Logarithm) else 1
        return means + self._state["spread"] * sizes * (guide.truths - guide.truths.mean())

    def _is_averaged(self, number: int) -> bool:
        return number > self._rounds - self._averaged

    def _for_the_mean(self, largest: float) -> tuple[float, float]:
        """The wide clip and its share. It reaches as far beyond the guide's `largest` residual as is cheap."""
        noise = self._error / (_MEAN_WITHIN * self._label_size * math.sqrt(self._averaged)) + 1e-12
        clip = float(f"{np.clip(math.sqrt(_CHEAP) / noise, 1.5 * largest, 10 * largest):.1g}")
        return clip, float(np.clip((noise * clip) ** 2, 0.01, _MOST_FOR_THE_MEAN))

    @property
    def _label_size(self) -> float:
        """The mean label, or its deviation if that is more, in the unit of the link's means."""
        link = self.current.link
        return 1.0 if isinstance(link, Logarithm) else max(1.0, abs(float(link.truths(np.zeros(1))[0, 0])))

    def step_for(self, asked: Asked, mean: NDArray[Any], error: float) -> BoostingStep:
        """For an answer with noise of deviation `error`. It changes nothing here."""
        parts, response, shares = asked.question.parts(mean), asked.response, asked.question.shares
        cells = [proposal.partition.cells(self.guide.bins).astype(np.intp) for proposal in asked.proposals]
        found = [self._curvatures(asked, *pair, error) for pair in zip(cells, parts.curvatures, strict=True)]
        excess = sum((curvatures.excess() for curvatures in found), self._state["excess"])
        unlikeness, beliefs = unlikeness_of(excess), self._state["beliefs"].copy()
        noise, trust = error / math.sqrt(shares.linear), trust_at(unlikeness)
        linear = self._linear.after(
            self._last, parts.linear, noise, response, self._samples, 0 if self.guide.imagined else unlikeness
        )
        moved, rate = linear.step @ self._linear.inputs.T, _SAFE_RATE + trust * (_RATE - _SAFE_RATE)
        terms, gains, level = [], [], trust * _weighted_mean(moved, response.curvatures)
        for proposal, places, pulls, known in zip(asked.proposals, cells, parts.pulls, found, strict=True):
            curvatures = known.estimate(unlikeness)
            # This round's earlier steps have taken a part of the pull. The guide's rows show where.
            uneven = response.curvatures * (moved - _weighted_mean(moved, response.curvatures))
            uneven = _by_cell(uneven, places, pulls.shape[1]) / len(places) / (known.guides + known.one_row)
            left = pulls - curvatures * (level + trust * uneven)
            deviations = np.sqrt(response.dispersion * curvatures / self._samples + error**2 / shares.pulls)
            steps, beliefs[proposal.kind] = posterior.cell_steps(
                left, curvatures, deviations, proposal.likeness, response.error_size, beliefs[proposal.kind]
            )
            steps = steps.clip(-math.sqrt(response.error_size), math.sqrt(response.error_size))
            terms.append(Term(proposal.partition, rate * steps))
            terms[-1].add_to(moved, places)
            level = level + rate * _weighted_mean(steps, curvatures)
            gains.append(float((curvatures * steps**2).sum()) * self._samples / response.dispersion)
        return BoostingStep(terms, linear, moved, gains, beliefs, excess)

    def _curvatures(self, asked: Asked, cells: NDArray[np.intp], seen: Floats, error: float) -> CellCurvatures:
        response, rows = asked.response, len(cells)
        guides = _by_cell(response.curvatures, cells, seen.shape[1]) / rows
        one_row = response.curvatures.mean(axis=1, keepdims=True) / rows
        luck = (guides + one_row) * one_row * (1 + rows / self._samples)
        noise = error * response.unit / math.sqrt(asked.question.shares.curvatures)
        return CellCurvatures(response.unit * seen, noise, guides, one_row, luck)

    @property
    def unlikeness(self) -> float:
        """How far the owners' rows have filled the cells otherwise than the guide's. Near 0 if they are alike."""
        return unlikeness_of(self._state["excess"])

    def take(self, number: int, asked: Asked, mean: NDArray[Any], error: float) -> None:
        """Step by the answer to round `number`."""
        step, state, model = self.step_for(asked, mean, error), self._state, self.current
        for proposal, gain in zip(asked.proposals, step.gains, strict=True):
            self._proposer.reward(proposal, gain)
        self.current = replace(
            model,
            slopes=model.slopes + step.linear.step[:, :-1],
            intercept=model.intercept + step.linear.step[:, -1],
            terms=(*model.terms, *step.terms),
        )
        self._last, state["guide_scores"] = step.linear, state["guide_scores"] + step.guide_scores
        state["beliefs"], state["excess"] = step.beliefs, step.excess
        state["misses"] = np.append(state["misses"], np.full(len(step.terms), state["models"]))
        if self._is_averaged(number):
            state["models"] = state["models"] + 1
            state["linear_sum"] = state["linear_sum"] + np.column_stack([self.current.slopes, self.current.intercept])
        self._take_totals(asked, asked.question.parts(mean), error)

    def _take_totals(self, asked: Asked, parts: Parts, error: float) -> None:
        question, state = asked.question, self._state
        if question.shares.residual:
            precision = question.shares.residual / (question.wide_clip * max(error, 1e-9)) ** 2
            state["mean_residual"] = state["mean_residual"] + precision * np.array(
                [parts.residual * question.wide_clip, 1]
            )
        if question.shares.square:
            expected, variance = asked.response.pull_square, error**2 / question.shares.square
            trust = 0.7 * expected**2 / (expected**2 + 25 * variance + 1e-300)
            state["spread"] = state["spread"] * np.clip(parts.square / max(expected, 1e-9), 0.3, 3) ** trust

    def model(self) -> Ensemble:
        """The mean of the last models. A number's is moved by what clipping has left of the mean residual.

        Steps follow the owners' rows alone, so the start is then given the weight of the rows that it was fitted to.
        """
        state, model, start = self._state, self.current, self.guide.start
        if not (count := float(state["models"])):
            return model
        first, weight = len(model.terms) - len(state["misses"]), self._samples / (self._samples + self.guide.persons)
        pairs = zip(model.terms[first:], state["misses"].tolist(), strict=True)
        terms = (*model.terms[:first], *(term.times(weight * (1 - missed / count)) for term, missed in pairs))
        linear = state["linear_sum"] / count
        slopes = start.slopes + weight * (linear[:, :-1] - start.slopes)
        intercept = start.intercept + weight * (linear[:, -1] + self._missed_mean() - start.intercept)
        return replace(model, terms=terms, slopes=slopes, intercept=intercept)

    def _missed_mean(self) -> float:
        total, precision = self._state["mean_residual"].tolist()
        link, guide = self.current.link, self.guide
        if not (precision and isinstance(link, IdentityLink)):
            return 0.0
        means = link.means(self._state["guide_scores"])
        residuals = self._truths() - means
        # The offset has made up for the clip already, as far as the guide's few rows show what that cuts off.
        cut_off = residuals - residuals.clip(*np.quantile(residuals, [0.075, 0.925]))
        doubt = 8 * cut_off.var() / len(guide.rows) + (cut_off.mean() / (1 if guide.imagined else 3)) ** 2 + 1e-12
        doubt += (link.limited(self._state["guide_scores"]) - means).mean() ** 2
        return link.shift_for(self._state["guide_scores"], total / (precision + 1 / doubt))

    def state(self) -> dict[str, NDArray[Any]]:
        """All that later rounds depend on."""
        return self.current.arrays() | self._state | self._proposer.gains | self._last._asdict()

    def restore(self, state: Arrays) -> None:
        """Go back to what `state` gave."""
        self.current = Ensemble.of(state, self.current.encoder)
        self._state = {name: state[name].copy() for name in self._state}
        self._last = LinearState(*(state[name] for name in LinearState._fields))
        self._proposer.gains = {name: state[name].copy() for name in self._proposer.gains}


def _weighted_mean(values: Floats, weights: Floats) -> Floats:
    return (values * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)


def _by_cell(values: Floats, cells: NDArray[np.intp], size: int) -> Floats:
    return np.array([np.bincount(cells, output, size) for output in values])
