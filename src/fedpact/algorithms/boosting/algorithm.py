"""Boosting as an `Algorithm`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import ClassVar

import numpy as np

from fedpact.algorithms import private_score
from fedpact.algorithms.boosting.adapting import Adapted, adapted
from fedpact.algorithms.boosting.audits.auditor import SumsAuditor
from fedpact.algorithms.boosting.audits.trial import TrialRound
from fedpact.algorithms.boosting.booster import Asked, Booster
from fedpact.algorithms.boosting.cheats import SumsWithCheats
from fedpact.algorithms.boosting.guide import Guide
from fedpact.algorithms.boosting.histograms import STEPS, Histograms, Shapes
from fedpact.algorithms.boosting.kept_scores import KeptScores
from fedpact.algorithms.boosting.outcome import outcome
from fedpact.algorithms.boosting.score import EnsembleScore
from fedpact.algorithms.boosting.start_from import best_model_of
from fedpact.algorithms.boosting.sums import Sums
from fedpact.algorithms.scaling import scaling_arrays
from fedpact.contract import AuditTerms, OwnerContract, Quota, TrainingSettings, Valuation
from fedpact.errors import FedpactError, SettingError
from fedpact.federation.algorithm import Algorithm, AlgorithmResult, Baseline, Findings, OpenRound
from fedpact.federation.owners import Owners
from fedpact.federation.simulation import Simulation
from fedpact.federation.statistic import Arrays, Query, Statistic
from fedpact.federation.task import TaskSpec
from fedpact.ledger.records import Round
from fedpact.models.metadata import ModelMetadata
from fedpact.privacy.sharing import noise_share

_STREAM = 2**31 + 3  # of random numbers, apart from the owners'
_WITHOUT_PUBLIC_ROWS = (
    Quota(statistic="histograms", count=STEPS, when="once"),
    Quota(statistic="score", count=4, when="at the end"),
)


class Boosting(Algorithm):
    """Boosted trees with a linear term, or that term alone for `model = "linear"`."""

    STATISTICS: ClassVar[Mapping[str, type[Statistic]]] = {
        "sums": Sums,
        "histograms": Histograms,
        "score": EnsembleScore,
    }

    def __init__(self, spec: TaskSpec, settings: TrainingSettings, owners: Sequence[OwnerContract]) -> None:
        super().__init__(spec, settings, owners)
        self._trees, self._test = not spec.is_linear, KeptScores(spec.dataset.test.features)
        self._own = best_model_of(spec) if len(spec.dataset.publisher) else None
        self._shapes: Shapes | None = None
        self._booster: Booster | None = None
        self._auditor: SumsAuditor | None = None
        self._number = 0
        if self._own:
            guide = Guide.of(self._own, spec.dataset.publisher, trees=self._trees)
            self._booster = self._booster_for(guide if spec.warm_start else guide.untrained())

    @classmethod
    def quotas(cls, settings: TrainingSettings) -> Sequence[Quota]:
        lacks_rows = settings.secure and settings.secure.private_statistics
        return (Quota(statistic="sums"), *(_WITHOUT_PUBLIC_ROWS if lacks_rows else ()))

    @property
    def metadata(self) -> ModelMetadata:
        encoder = self._own.ensemble.encoder if self._own else self.spec.dataset.encoder
        return ModelMetadata(**dict(super().metadata) | {"encoder": encoder, "is_ensemble": True})

    def _booster_for(self, guide: Guide) -> Booster:
        """With the samples and the noise that a round is planned to have."""
        settings, owners, noise = self.settings, self.owners, self.owners[0].noise
        weights = settings.owner_weights([(owner.samples, owner.noise) for owner in owners])
        samples = settings.participation / (weights**2 @ (1 / np.array([owner.samples for owner in owners])))
        deviations = [Sums(self.metadata).deviation(owner.noise, owner.samples) for owner in owners[:1000]]
        variance = np.mean(np.square(weights[:1000] * deviations)) * len(owners) / settings.participation
        if settings.secure:
            variance *= noise_share(len(owners), settings.secure.colluders, settings.owners_per_person)
        persons = samples / (noise.rows_per_person if noise else 1)
        return Booster(guide, settings.rounds, float(persons), float(np.sqrt(variance)) / self._size, trees=self._trees)

    @property
    def _size(self) -> float:
        """What an answer is divided by. Where owners keep rows out, only the histograms tell how many are left."""
        return self._shapes.size if self._shapes else 1.0

    def _adopt(self, shapes: Shapes) -> Booster:
        self._shapes = shapes
        self._booster = self._booster_for(shapes.guide(self.spec.dataset.encoder, self.spec.power, trees=self._trees))
        return self._booster

    def watch(self, valuation: Valuation | None, *, audits: bool) -> AuditTerms | None:
        if valuation and not self._own:
            raise SettingError(
                'contribution is measured on the publisher\'s rows. Add some, or set payments.rule = "papers".'
            )
        self._auditor = SumsAuditor(Sums(self.metadata), self.settings, self.owners, valuation, audits=audits)
        return self._auditor.terms()

    def with_cheats(self, honest: Simulation, cheats: Mapping[int, str]) -> Owners:
        @cache
        def first_query() -> Query:
            assert self._booster
            return self._query("sums", self._asked(1, self._booster_for(self._booster.guide))[0].question.arrays())

        return SumsWithCheats(honest, cheats, self.settings.rounds, first_query)

    def _asked(self, number: int, booster: Booster) -> tuple[Asked, TrialRound | None]:
        """What round `number` asks, with its trial if it is one."""
        is_trial = bool(self._own and self._auditor and number in self._auditor.trials)
        booster = self._booster_for(booster.guide.untrained()) if is_trial else booster
        asked = booster.ask(number, np.random.default_rng([self.settings.seed, _STREAM, number]))
        if self._auditor:
            asked = replace(asked, question=self._auditor.counting(number, asked.question))
        return asked, TrialRound(self.spec.dataset, Sums(self.metadata), booster, asked) if is_trial else None

    def play(self, round_: OpenRound) -> Findings:
        number = self._number = round_.number
        booster = self._booster or self._adopt(Shapes.asked(round_, self.spec.dataset.encoder))
        (asked, trial), auditor = self._asked(number, booster), self._auditor
        if auditor:
            auditor.begin(number, asked.question, trial)
        answer = round_.ask(self._query("sums", asked.question.arrays()), auditor.see if auditor else None)
        if answer.mean is not None and answer.error is not None and not trial:
            booster.take(number, asked, answer.mean / self._size, answer.error / self._size)
        found = auditor.findings() if auditor else {}
        if self._shapes and number == self.settings.rounds:
            query = self._query("score", booster.model().arrays())
            found |= private_score.asked_score(round_, query, self.metadata, self.settings, self.owners)
        return found

    def _query(self, statistic: str, arrays: Arrays) -> Query:
        scaling = scaling_arrays(self._booster.current.encoder) if self._shapes and self._booster else {}
        return Query(statistic, {**arrays, **scaling})

    def test_score(self) -> float | None:
        """The joint model's."""
        if not (self._booster and len(test := self.spec.dataset.test)):
            return None
        model = self._booster.model() if self._number == self.settings.rounds else self._booster.current
        target = model.encoder.target
        return float(
            target.score(self.spec.metric, model.link.outputs(self._test.at(model)), target.encode(test.labels))
        )

    def state(self) -> Arrays:
        shapes = {"knots": self._shapes.knots, "counts": self._shapes.counts} if self._shapes else {}
        return {"number": np.array(self._number), **shapes, **(self._booster.state() if self._booster else {})}

    def restore(self, state: Arrays) -> None:
        self._number = int(state["number"])
        if "knots" in state:
            self._adopt(Shapes(state["knots"], state["counts"]))
        if self._booster:
            self._booster.restore(state)

    def result(self, rounds: Sequence[Round], baseline: Baseline) -> AlgorithmResult:
        if self._booster is None:
            raise FedpactError("No round has been played, so there is no model.")
        joint = self._booster.model()
        if self._own is None:
            metadata = self.metadata.model_copy(update={"encoder": joint.encoder})
            return private_score.outcome(metadata, joint.file(metadata), rounds[-1], baseline)
        chosen = Adapted(joint, 1.0)
        if baseline.must_be_beaten:
            start = self._booster.guide.start if self.spec.warm_start else None
            chosen = adapted(self._own, start, joint, self.spec.dataset.publisher, self._booster.unlikeness)
        return outcome(self.spec, self.metadata, self._own.ensemble, joint, chosen, baseline)
