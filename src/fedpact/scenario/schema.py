"""The scenario as a whole."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, PrivateAttr, TypeAdapter, ValidationError, ValidationInfo, model_validator

from fedpact.algorithms import STUDY
from fedpact.contract import StudyTerms, TrainingSettings
from fedpact.errors import InputError
from fedpact.formats.scenarios import FORMAT, from_format_1
from fedpact.money import Currency
from fedpact.privacy import Noise
from fedpact.privacy.accounting import gaussian_sigma
from fedpact.scenario.calibration import Calibrating
from fedpact.scenario.exact import check_exact, with_whole_retries
from fedpact.scenario.fields import Name, Section, Whole, stated_keys
from fedpact.scenario.gradient_keys import gradient_keys
from fedpact.scenario.market import Accuracy, Market, PublisherSection, with_roster
from fedpact.scenario.payments import Cheat, Payments
from fedpact.scenario.privacy import Privacy
from fedpact.scenario.problems import describe
from fedpact.scenario.secure import check_secure, secure_terms
from fedpact.scenario.study import StudySection, implied_sections
from fedpact.scenario.training import Training
from fedpact.scenario.workers import Workers

_WHOLE = TypeAdapter[int](Whole)


class Scenario(Section):
    """Everything that a plan and a run depend on. Sections are given as dictionaries of the TOML keys."""

    format: Whole = FORMAT
    """It may be left out. A scenario that says 1 is given the keys that state that format's defaults."""
    seed: Whole = 0
    """Fixes every random choice of a simulation. If it is not stated, the noise on named owners' rows is secret."""
    currency: Currency = "USD"
    """An ISO 4217 code. It sets the smallest amount that is paid."""
    custom_currency: bool = False
    """Whether `currency` is a unit that you made up, such as "PTS", and so no slip."""
    publisher: PublisherSection | None = None
    """Who pays."""
    accuracy: Accuracy | None = None
    """The assumed accuracy for a number of samples. Without it, that is measured."""
    market: Market | None = None
    """Who can bring data, and at what cost."""
    workers: Workers = Field(default_factory=Workers)
    """How workers collect data for the owners who have them."""
    privacy: Privacy | None = None
    """The tiers and the pool. Without it, training adds no noise."""
    training: Training = Field(default_factory=Training)
    """The data, the model and the rounds."""
    study: StudySection | None = None
    """What to find out from the owners' rows, in place of training a model."""
    calibration: Calibrating = Field(default_factory=Calibrating)
    """How what is not stated gets measured."""
    payments: Payments = Field(default_factory=Payments)
    """How a run's pay is shared and checked."""
    cheats: dict[Name, Cheat] = Field(default_factory=dict)
    """For trying a simulation out: owners by name, and how each of them cheats."""

    _source: Path | None = PrivateAttr(default=None)

    def __init__(self, /, **sections: Any) -> None:
        try:
            super().__init__(**sections)
        except ValidationError as error:
            raise InputError(describe(error, Scenario, sections, "scenario")) from None

    # Without this mark pydantic would validate through the method above, and drop the file's folder.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="before")
    @classmethod
    def _is_readable(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        data = _upgraded(data)
        if "market" in data:  # only here is the currency known that a roster must be in
            folder = (info.context or {}).get("folder", Path())
            return data | {"market": with_roster(data["market"], folder, data.get("currency", "USD"))}
        return data

    @model_validator(mode="after")
    def _follows_its_study(self) -> Self:
        if self.study:
            training, payments = implied_sections(self.study, dict(self))
            object.__setattr__(self, "training", training)
            object.__setattr__(self, "payments", payments)
        elif self.training.algorithm == STUDY:
            raise ValueError('has the algorithm "study", but nothing says what it asks. Add a [study] section.')
        elif self.training.time_column and self.training.task != "survival":
            raise ValueError('has training.time_column, which is for survival. Set training.task = "survival".')
        elif self.training.task == "survival" and self.training.time_column is None:
            raise ValueError('has the task "survival", but no training.time_column. Name the column with the times.')
        return self

    @model_validator(mode="after")
    def _has_a_job(self) -> Self:
        if not self.market and not self.privacy:
            raise ValueError("has nothing to plan. Add a [market] or a [privacy] section.")
        study, publisher = self.study, self.publisher
        has_goal = study and (study.target_width or study.target_power or (publisher and publisher.max_spend))
        if self.market and self.market.buys and not (has_goal or (publisher and publisher.value)):
            raise ValueError("has a market but no publisher.value. Add a [publisher] section with a value.")
        if not self.market and self.payments.by_contribution:
            raise ValueError("has a payments.rule for the data budget, but no market. Add a [market], or remove it.")
        if not self.market and self.privacy and not self.privacy.clients:
            raise ValueError("has neither a market nor privacy.clients. Give the number of owners.")
        if self.baseline == "own-rows" and self.training.dataset is None:
            raise ValueError("has the baseline own-rows, but no training.dataset. Name the data, or give a score.")
        if self.training.start_from and self.training.dataset is None:
            raise ValueError("has training.start_from, but no training.dataset to score its model on. Name the data.")
        return self

    @model_validator(mode="after")
    def _fits_its_algorithm(self) -> Self:
        training = self.training
        if training.is_gradient_descent:
            return self
        if training.is_boosting:
            if key := next((key for key, clashes in gradient_keys(training, self.privacy).items() if clashes), None):
                raise ValueError(
                    f"has {key}, which is for gradient descent and not for boosting. Remove it, or leave "
                    f"training.{'model' if training.model == 'trees' else 'algorithm'} out."
                )
            return self
        steps = [tier.local_steps or 1 for tier in (self.privacy.tiers if self.privacy else ())]
        steps.append(training.local_steps if "local_steps" in training.model_fields_set else 1)
        for_gradients = {
            "training.tune": training.tune,
            "training.warm_start": training.warm_start,
            "local_steps above 1": max(steps) > 1,
            'the baseline "own-rows"': self.baseline == "own-rows",
            "training.start_from": training.start_from,
            "market.appraisal": self.market and self.market.appraisal,
        }
        if key := next((key for key, stated in for_gradients.items() if stated), None):
            raise ValueError(f"has {key}, which is for gradient descent and not for {training.algorithm}. Remove it.")
        return self

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.privacy and self.privacy.is_exact:
            check_exact(self.training_settings(), self.market, self.solver)
        if self.privacy and self._is_secure:
            check_secure(self.privacy, self.training, self.payments)
        if not self.training.target.one_per_row and self.market and self.market.appraisal:
            raise ValueError("has several labels for a row, which an appraisal cannot count. Set market.appraisal = 0.")
        if self.training.task == "survival" and self.market and self.market.appraisal:
            raise ValueError('has the task "survival", which an appraisal cannot count. Set market.appraisal = 0.')
        if self.training.local_optimizer != "sgd":
            if self.privacy and self._is_secure and self.privacy.unit == "record":
                raise ValueError("has a local_optimizer, but shared noise allows one step. Use server_optimizer.")
            if self.payments.audit != "off":
                raise ValueError(
                    'has a local_optimizer, but the audits expect plain steps. Set payments.audit = "off".'
                )
        if self.training.columns is None or self.study:
            return self
        if not self._is_secure:
            raise ValueError('has training.columns, which need private sums. Set privacy.aggregation = "secure".')
        needs_rows = {
            "training.warm_start": self.starts_warm,
            "training.start_from": self.training.start_from,
            "training.whiten": self.training.whiten,
            "training.class_weights": self.training.class_weights,
            "training.holdout": self.training.holdout,
            "publisher.baseline": self.baseline == "own-rows",
            "payments.rule or payments.valuation": self.payments.chosen_valuation,
        }
        if key := next((key for key, needed in needs_rows.items() if needed), None):
            raise ValueError(f"has training.columns in place of public rows, which {key} needs. Leave that out.")
        return self

    @property
    def adds_noise(self) -> bool:
        """Whether its tiers have an ε. Exact sums have none."""
        return self.privacy is not None and not self.privacy.is_exact

    @property
    def _is_secure(self) -> bool:
        return self.privacy is not None and self.privacy.aggregation == "secure"

    @property
    def _local_steps(self) -> int:
        """Shared noise covers a record for one step only, and outside gradient descent there are no more."""
        shared = self.privacy is not None and self._is_secure and self.privacy.unit == "record"
        return 1 if shared or not self.training.is_gradient_descent else self.training.local_steps

    @property
    def study_terms(self) -> StudyTerms | None:
        """What its study asks of owners, if it has one."""
        return self.study.terms(self.training) if self.study else None

    def training_settings(self) -> TrainingSettings:
        """The keys of all sections that go into a contract."""
        more: dict[str, Any] = {"seed": self.seed, "local_steps": self._local_steps, "study": self.study_terms}
        if privacy := self.privacy:
            more |= {"aggregation": privacy.aggregation, "owners_per_person": privacy.owners_per_person}
            if self._is_secure:
                more["secure"] = secure_terms(privacy, self.training, self.payments)
        settings = self.training.settings(**more)
        by_default = privacy and privacy.is_exact and privacy.spare_attempts is None
        return with_whole_retries(settings) if by_default else settings

    @property
    def boosts_a_table(self) -> bool:
        """Whether the algorithm is left open, and so becomes boosting if the data proves to be a table."""
        training = self.training
        is_open = "algorithm" not in training.model_fields_set and not training.is_boosting
        return is_open and not self.study and training.can_be_boosted and not gradient_keys(training, self.privacy)

    @property
    def folder(self) -> Path:
        """Where its paths start from."""
        return self._source.parent if self._source else Path()

    @property
    def baseline(self) -> str | float:
        """`publisher.baseline`. By default the publisher's rows, if it has any. An estimator adds to those."""
        if self.estimator is not None:
            return "own-rows"
        stated = self.publisher.baseline if self.publisher else None
        if stated is not None:
            return stated
        return "own-rows" if self._can_train_alone else "none"

    @property
    def estimator(self) -> Any:
        """`publisher.baseline`, if that is a fitted model."""
        stated = self.publisher.baseline if self.publisher else None
        return stated if hasattr(stated, "predict") else None

    @property
    def solver(self) -> Any:
        """`market.solver`. By default it is the papers' plan if a key of theirs is stated, and else price lists."""
        if self.market is None:
            return "exact"
        if self.market.solver is not None:
            return self.market.solver
        if self.privacy and self.privacy.pool_keys:
            return "exact"
        capped = self.publisher and (self.publisher.max_budget, self.publisher.max_spend) != (None, None)
        return "menu" if capped else "auction"

    @property
    def appraisal_sigma(self) -> float | None:
        """The noise on each count of an appraisal, if there is data to appraise."""
        if not (self.market and self.market.appraisal) or self.training.dataset is None or self.training.columns:
            return None
        if self.privacy and self.privacy.unit == "client":  # one owner's counts would drown in their noise
            return None
        return gaussian_sigma(self.market.appraisal, self.privacy.delta if self.privacy else 1e-5)

    @property
    def tunes(self) -> bool:
        """`training.tune`. By default it is on wherever gradient descent trains a model."""
        descends = self._trains_a_model and self.training.is_gradient_descent
        return descends if self.training.tune is None else self.training.tune

    @property
    def starts_warm(self) -> bool:
        """`training.warm_start`. By default it is on if the publisher has rows."""
        return self._can_train_alone if self.training.warm_start is None else self.training.warm_start

    @property
    def _trains_a_model(self) -> bool:
        return self.training.dataset is not None and self.training.trains_a_model

    @property
    def _can_train_alone(self) -> bool:
        return self._trains_a_model and not self.training.columns

    @property
    def max_epsilons(self) -> dict[str, float]:
        """By name, for the owners who state one."""
        owners = [*self.market.owners, *filter(None, self.market.as_bid())] if self.market else []
        return {owner.name: owner.max_epsilon for owner in owners if owner.max_epsilon}

    def noise(self, sigma: float, local_steps: int | None = None) -> Noise:
        """The privacy mechanism of a tier with this σ."""
        section, training = self.privacy, self.training
        if section is None:
            raise self.problem("has no [privacy] section. Add one.")
        samples_rows = training.is_gradient_descent or "sample_rate" in section.model_fields_set
        return Noise(
            section.unit,
            sigma,
            local_steps or self._local_steps,
            section.clip,
            section.delta,
            section.sample_rate if samples_rows else 1.0,
            training.learning_rate,
            self.appraisal_sigma,
            section.owners_per_person,
            (training.rows_per_person or 1.0) if section.unit == "record" else 1.0,
        )

    def problem(self, message: str) -> InputError:
        """An error about this scenario that names its file."""
        return InputError(f"{self._source or 'scenario'}: {message}")

    def states(self, *training_keys: str) -> bool:
        """Whether the scenario gives these training keys, or trains and so takes their defaults."""
        return self.training.dataset is not None or set(training_keys) <= self.training.model_fields_set


def _upgraded(keys: dict[str, Any]) -> dict[str, Any]:
    try:
        stated = _WHOLE.validate_python(keys.get("format", FORMAT))
    except ValidationError:
        return keys  # the field's own check names the fault
    if stated > FORMAT:
        raise ValueError(f"has format {stated}, from a newer fedpact. Upgrade fedpact.")
    return from_format_1(stated_keys(keys)) if stated < FORMAT else keys


def json_schema() -> dict[str, Any]:
    """For files, in which a roster may stand for the owners."""
    schema = Scenario.model_json_schema()
    market = schema["$defs"]["Market"]
    market["properties"]["roster"] = {"type": "string", "description": "The path of a table with a row for each owner."}
    market["properties"]["bids"]["anyOf"].append({"type": "string"})
    market["anyOf"] = [{"required": [key]} for key in ("owners", "roster", "members")]
    market["not"] = {"required": ["owners", "roster"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
