"""A study's rounds. It turns the owners' answers into totals for its parts."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from fedpact.algorithms.study.curves.part import Curves
from fedpact.algorithms.study.part import Part, StudySetting, Total
from fedpact.algorithms.study.regression.part import Regression
from fedpact.algorithms.study.statistic import STRICTEST, StudyStatistic
from fedpact.algorithms.study.summary.part import Summary
from fedpact.contract import Quota, StudyTerms, TrainingSettings
from fedpact.data.dataset import Examples, joined
from fedpact.data.splitting import PUBLISHER
from fedpact.errors import InputError
from fedpact.federation.algorithm import Algorithm, AlgorithmResult, Baseline, OpenRound, OwnerSetup
from fedpact.federation.statistic import Arrays, Query, Statistic
from fedpact.ledger.records import Round
from fedpact.models.metadata import ModelMetadata
from fedpact.studies.results import StudyResult
from fedpact.studies.variables import Variables

_FEWEST_ROWS_COUNTED, _ALL_ROWS_COUNTED = 10, 100_000
PARTS: dict[str, type[Part]] = {"regression": Regression, "summary": Summary, "curves": Curves}


def rounds_needed(terms: StudyTerms) -> int:
    """What `training.rounds` is for this study."""
    return max(part.rounds_needed(terms) for part in PARTS.values())


class Study(Algorithm):
    """The publisher's own rows, if it has any, are in every total, with no noise."""

    STATISTICS: ClassVar = {name: kind for part in PARTS.values() for name, kind in part.STATISTICS.items()}

    @classmethod
    def quotas(cls, settings: TrainingSettings) -> Sequence[Quota]:
        terms = _terms_of(settings)
        return [quota for part in _parts_of(terms).values() for quota in part.quotas(terms, settings.rounds)]

    def statistics(self) -> Mapping[str, Statistic]:
        return self._statistics

    @classmethod
    def owners_statistics(
        cls, metadata: ModelMetadata, settings: TrainingSettings, setup: OwnerSetup
    ) -> Mapping[str, Statistic]:
        return _statistics_of(_terms_of(settings), metadata)

    @property
    def metadata(self) -> ModelMetadata:
        return ModelMetadata(encoder=self.spec.dataset.encoder, metric=self.spec.metric, builtin=None)

    @cached_property
    def _public(self) -> Examples:
        return joined([self.spec.dataset.publisher, self.spec.dataset.test])

    @cached_property
    def _statistics(self) -> dict[str, StudyStatistic]:
        return _statistics_of(_terms_of(self.settings), self.metadata)

    @cached_property
    def _sites(self) -> dict[str, int]:
        sites = {owner.name: owner.samples for owner in self.owners}
        return sites | ({PUBLISHER: len(self._public)} if len(self._public) else {})

    @cached_property
    def _parts(self) -> dict[str, Part]:
        settings, terms, variables = self.settings, _terms_of(self.settings), Variables(self.metadata.encoder)
        noise, most_rows = self.owners[0].noise, 1.0
        if settings.person_column:
            most_rows = max(_FEWEST_ROWS_COUNTED, 4 * noise.rows_per_person) if noise else _ALL_ROWS_COUNTED
        setting = StudySetting(terms, variables, self._sites, settings.rounds, most_rows, settings.seed)
        return {name: part(setting) for name, part in _parts_of(terms).items()}

    def play(self, round_: OpenRound) -> None:
        for part in self._parts.values():
            part.play(round_.number, partial(self._total, round_))

    def _total(self, round_: OpenRound, name: str, arrays: Arrays) -> Total | None:
        samples, share = np.array([owner.samples for owner in self.owners]), self.settings.quota(name).share
        noises = [owner.noise.for_share(share) for owner in self.owners if owner.noise]
        per_person = noises[0].rows_per_person if noises else 1.0
        # An answer's weight is the share of the samples that answered, or in a secure sum their 1/deviation.
        unit = samples.sum() / per_person
        if noises and self.settings.secure:
            unit = max(noise.sigma for noise in noises)
            arrays = {**arrays, STRICTEST: np.array(unit)}
        answer = round_.ask(query := Query(name, arrays))
        if answer.mean is None:
            return None
        public = self._statistics[name].total(self._public, query, PUBLISHER)
        answered = (samples[list(answer.senders)].sum() + len(self._public)) / sum(self._sites.values())
        scale = float(answer.weight * unit)
        return Total(answer.mean * scale + public, (answer.error or 0.0) * scale, float(answered))

    def state(self) -> Arrays:
        return {f"{name}/{key}": array for name, part in self._parts.items() for key, array in part.state().items()}

    def restore(self, state: Arrays) -> None:
        for name, part in self._parts.items():
            part.restore({key.partition("/")[2]: array for key, array in state.items() if key.startswith(f"{name}/")})

    def result(self, rounds: Sequence[Round], baseline: Baseline) -> AlgorithmResult:
        fields = {key: value for part in self._parts.values() for key, value in part.result().items()}
        exact = not any(owner.noise for owner in self.owners)
        return AlgorithmResult(study=StudyResult(**fields, public_rows=len(self._public), exact=exact))


def _terms_of(settings: TrainingSettings) -> StudyTerms:
    if settings.study is None:
        raise InputError("The algorithm is a study, but nothing says what it asks. Add a [study] section.")
    return settings.study


def _parts_of(terms: StudyTerms) -> dict[str, type[Part]]:
    return {name: part for name, part in PARTS.items() if part.rounds_needed(terms)}


def _statistics_of(terms: StudyTerms, metadata: ModelMetadata) -> dict[str, StudyStatistic]:
    kinds = {name: kind for part in _parts_of(terms).values() for name, kind in part.STATISTICS.items()}
    return {name: kind(metadata, terms) for name, kind in kinds.items()}
