"""The publisher's side of what a federation computes. It sees only noised sums, so it is not trusted with privacy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from fedpact.contract import AloneSettings, AuditTerms, OwnerContract, Quota, TrainingSettings, Valuation
from fedpact.data.dataset import Examples
from fedpact.errors import SettingError
from fedpact.federation.aggregators.base import Answer
from fedpact.federation.owners import Owners, Replies
from fedpact.federation.simulation import Simulation
from fedpact.federation.statistic import Arrays, Query, Statistic
from fedpact.federation.task import TaskSpec
from fedpact.ledger.records import Round
from fedpact.models.builtin import Builtin
from fedpact.models.metadata import ModelMetadata
from fedpact.scores import ScoreInterval
from fedpact.studies.results import StudyResult

Saved = Literal["federated", "alone"]
Findings = Mapping[str, Any]
"""Fields for a round's record in the ledger, such as a private score or the audits' evidence."""


class OpenRound(Protocol):
    """The round that is being played."""

    number: int

    def ask(self, query: Query, seen: Callable[[Replies], None] | None = None) -> Answer:
        """Put `query` to the owners. Each single reply that the publisher may look at goes to `seen`."""


@dataclass(frozen=True)
class OwnerSetup:
    """What a real owner makes its statistics from, beside the metadata and the contract's settings."""

    examples: Examples
    private: bool
    """Whether it adds noise. Nothing may then be learned from `examples` before a query."""
    model: Any = None
    loss: Any = None
    """These two are the code that it has accepted, unless the model is built in."""
    seed: int = 0
    device: str = "cpu"


@dataclass(frozen=True)
class Baseline:
    """What the publisher could have with no federation."""

    must_be_beaten: bool = False
    stated_score: float | None = None
    """That of a model which the publisher has, and fedpact does not."""
    fit: AloneSettings | None = None
    """How its best model is fitted to its rows. None if it has too few."""
    is_regression: bool = False
    """Whether that model is a plain regression, and not of the kind that the federation trains."""
    is_ensemble: bool = False
    """Whether the blend of trees and a regression is better still, and so is the rival."""
    least_score: float | None = None
    """The low end of that model's cross-validated score."""
    tuned: bool = False
    """Whether the run's settings were chosen from the same rows."""


@dataclass(frozen=True)
class AlgorithmResult:
    """What a run hands over. The fields from `accuracy` to `scores` are those of `Run`, for a model."""

    estimates: Mapping[str, float | None] = field(default_factory=dict)
    study: StudyResult | None = None
    model_file: bytes | None = None
    other_models: Mapping[str, bytes] = field(default_factory=dict)
    """The files of those that the saved model lies between: the publisher's "own", and the "joint" one."""
    accuracy: float | None = None
    interval: ScoreInterval | None = None
    alone: float | None = None
    lead: ScoreInterval | None = None
    saved: Saved = "federated"
    joint: float | None = None
    share: float | None = None
    brought: float | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    notes: Iterable[str] = ()


class Algorithm(ABC):
    """Write `STATISTICS`, `quotas`, `play`, `state`, `restore` and `result`, and register it in `ALGORITHMS`."""

    STATISTICS: ClassVar[Mapping[str, type[Statistic]]] = {}
    """All that it may ask, by name."""
    is_gradient_descent: ClassVar[bool] = False
    """Whether local steps, tuning and pilots apply to it."""

    def __init__(self, spec: TaskSpec, settings: TrainingSettings, owners: Sequence[OwnerContract]) -> None:
        self.spec, self.settings, self.owners = spec, settings, owners

    @classmethod
    @abstractmethod
    def quotas(cls, settings: TrainingSettings) -> Sequence[Quota]:
        """How often it asks for each statistic, and at what share of ε. The contract lists these."""

    @abstractmethod
    def play(self, round_: OpenRound) -> Findings | None:
        """Ask this round's queries, and change the state by their answers."""

    @abstractmethod
    def state(self) -> Arrays:
        """All that later rounds depend on. The ledger keeps it after each round."""

    @abstractmethod
    def restore(self, state: Arrays) -> None:
        """Go back to what `state` gave."""

    @abstractmethod
    def result(self, rounds: Sequence[Round], baseline: Baseline) -> AlgorithmResult:
        """What the finished `rounds` have come to."""

    @property
    def metadata(self) -> ModelMetadata:
        """What owners are told of the columns, the label and the model."""
        builtin = self.spec.model if isinstance(self.spec.model, Builtin) else None
        return ModelMetadata(encoder=self.spec.dataset.encoder, metric=self.spec.metric, builtin=builtin)

    def statistics(self) -> Mapping[str, Statistic]:
        """Those of the publisher, and of simulated owners."""
        return {name: kind(self.metadata) for name, kind in self.STATISTICS.items()}

    @classmethod
    def owners_statistics(
        cls, metadata: ModelMetadata, settings: TrainingSettings, setup: OwnerSetup
    ) -> Mapping[str, Statistic]:
        """Those of a real owner, from its own installation."""
        return {name: kind(metadata) for name, kind in cls.STATISTICS.items()}

    def fingerprints(self) -> dict[str, str]:
        """Hashes of all that must not change while a run is unfinished."""
        return self.spec.dataset.fingerprints()

    def working(self) -> AbstractContextManager[object]:
        """It is entered for as long as a run's rounds are played."""
        return nullcontext()

    def test_score(self) -> float | None:
        """The score of the state so far on the publisher's test rows, if it has one."""
        return None

    def watch(self, valuation: Valuation | None, *, audits: bool) -> AuditTerms | None:
        """From now on, measure contributions and gather evidence. Returns what that will be held against."""
        if valuation:
            raise SettingError(
                f'{self.settings.algorithm} measures no contributions. Set payments.rule = "papers", and leave '
                "payments.valuation out."
            )
        return None

    def with_cheats(self, honest: Simulation, cheats: Mapping[int, str]) -> Owners:
        """Simulated owners, of whom those in `cheats` do not keep their word."""
        raise SettingError(f"{self.settings.algorithm} cannot play [cheats]. Remove them.")
