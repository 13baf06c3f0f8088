"""A scenario as the objects that the layers below it take. Nothing here imports PyTorch."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fedpact.contract import PrivacyTier, TrainingSettings
from fedpact.data.dataset import Dataset
from fedpact.data.named import CENSUS
from fedpact.data.persons import rough
from fedpact.errors import SettingError, suggest
from fedpact.events import warn
from fedpact.federation.task import TaskSpec
from fedpact.forecast.bought import Bought
from fedpact.forecast.design import FederationDesign
from fedpact.forecast.publisher_rows import FEWEST_OWN_ROWS, OwnRows
from fedpact.forecast.store import own_rows_of
from fedpact.forecast.tuning import TuningBasis, rounded
from fedpact.home import Home
from fedpact.mechanisms import DirectMechanism
from fedpact.mechanisms.registry import MECHANISMS, adapted, name_of
from fedpact.models.builtin import KINDS, Builtin
from fedpact.privacy import Noise
from fedpact.scenario.brought import Brought
from fedpact.scenario.datasets import deals_before_the_sale, dealt_if_needed, load_dataset, warn_of_shared_persons
from fedpact.scenario.earlier_run import EarlierRun
from fedpact.scenario.estimator import brought_estimator
from fedpact.scenario.market import Owner
from fedpact.scenario.model_choice import is_table, regression_does_better
from fedpact.scenario.schema import Scenario
from fedpact.scenario.tiers import resolve_tiers
from fedpact.scenario.training import MOST_ROWS_PER_PERSON
from fedpact.scenario.tuned import tuned_settings, with_settings
from fedpact.user_code import import_object

_TYPICAL_SAMPLES = 10_000  # tuned for, where nothing says how many there can be


class Job:
    """One use of a scenario. Its data and its code are loaded when they are first needed, and only once."""

    def __init__(self, scenario: Scenario) -> None:
        if scenario.market and scenario.market.members:
            raise scenario.problem("market.members is for `submit()`. For anything else, list market.owners instead.")
        self.stated = scenario
        self.owners: tuple[Owner, ...] = scenario.market.owners if scenario.market else ()

    @cached_property
    def scenario(self) -> Scenario:
        """With the algorithm that its data calls for, if it leaves that open."""
        stated, training = self.stated, self.stated.training
        could_be = training.dataset == CENSUS if isinstance(training.dataset, str) else training.dataset is not None
        if stated.boosts_a_table and (training.columns or (could_be and is_table(self._as_read.encoder))):
            return stated.model_copy(update={"training": training.boosted()})
        return stated

    @cached_property
    def _as_read(self) -> Dataset:
        stated, metadata = self.stated, self.earlier_run.saved.metadata if self.earlier_run else None
        goes_on = metadata and metadata.is_ensemble and (stated.boosts_a_table or stated.training.is_boosting)
        with self.naming_errors():
            return load_dataset(stated, metadata.encoder if metadata and goes_on else None)

    @cached_property
    def earlier_run(self) -> EarlierRun | None:
        """What `training.start_from` names."""
        if (folder := self.stated.training.start_from) is None:
            return None
        with self.naming_errors():
            return EarlierRun.read(folder, self._stated_model)

    @property
    def bought(self) -> Bought | None:
        """The earlier run, if training goes on from its model."""
        if not (self.earlier_run and self.task.start):
            return None
        capacities = {owner.name: owner.capacity for owner in self.owners if owner.capacity}
        return replace(self.earlier_run.bought, rows_now=capacities | self.declared_rows)

    @cached_property
    def brought(self) -> Brought | None:
        """The better of the publisher's models that are only to be beaten: an estimator, and an earlier run's."""
        scenario, found = self.scenario, []
        with self.naming_errors():
            if scenario.estimator is not None:
                found.append(brought_estimator(scenario.estimator, self.task, scenario.training))
            if self.earlier_run and not self.task.start:
                found.append(self.earlier_run.as_rival(self.task))
        return max(found, key=lambda one: one.expected.accuracy, default=None)

    @property
    def brought_is_best(self) -> bool:
        """Whether the publisher would use that alone, by its own rows. A stated score stands in any case."""
        if self.brought is None or isinstance(self.scenario.baseline, float):
            return False
        return self.own_rows is None or self.brought.expected.accuracy > self.own_rows.alone.accuracy

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put the scenario's file before what lower layers find wrong with its keys."""
        try:
            yield
        except SettingError as error:
            raise self.stated.problem(str(error)) from None

    @cached_property
    def dataset(self) -> Dataset:
        """It is an error if the scenario names none."""
        data = self._as_read
        counts = data.encoder.target.class_counts(np.append(data.publisher.labels, data.test.labels))
        lone = [name for name, count in counts.items() if count == 1]
        for name in lone[:5]:  # now, since a plan's notes come only after the pilots
            warn(f"The class {name!r} has a single public row. Check its spelling.")
        for finding in data.findings:
            warn(finding)
        warn_of_shared_persons(self.scenario, data)
        return dealt_if_needed(self.scenario, self._with_tokens_kept(data))

    def refuse_unexplained_ids(self) -> None:
        """A new plan must state no ε for rows that may be of one person. A stored run keeps its plan."""
        source = self.scenario.training.dataset
        if source is not None and not isinstance(source, str) and (found := self.dataset.repeated_ids):
            raise self.scenario.problem("\n".join(found[:3]))

    def _with_tokens_kept(self, data: Dataset) -> Dataset:
        """Integers that the model looks up in an embedding are not scaled."""
        features, training = data.publisher.features, self.scenario.training
        could_be = features.dtype.kind in "iu" and features.ndim == 2 and not data.encoder.tokens
        if not could_be or training.standardise or training.is_boosting or isinstance(self.model, Builtin):
            return data
        from fedpact.models.building import build_model  # imports PyTorch
        from fedpact.models.modules import takes_tokens

        if not takes_tokens(build_model(self.model, data.encoder, 0)):
            return data
        return replace(data, encoder=data.encoder.model_copy(update={"centre": None, "scale": (1.0,), "tokens": True}))

    @cached_property
    def model(self) -> Any:
        """A `Builtin`, the user's module, or the function that builds it."""
        training = self.scenario.training
        if self._chooses_model:
            is_linear = not training.is_boosting or regression_does_better(self._task_for(None))
            return Builtin("linear" if is_linear else "trees", training.hidden, training.channels)
        return self._stated_model

    @cached_property
    def _stated_model(self) -> Any:
        training = self.stated.training
        if not isinstance(training.model, str):
            return training.model
        if training.model in KINDS:
            return Builtin(training.model, training.hidden, training.channels)
        return import_object(training.model, self.stated.folder)

    @property
    def _chooses_model(self) -> bool:
        """Under gradient descent with noise or few rows, regression is seldom beaten. A width asks for a network."""
        training = self.scenario.training
        return (self.scenario.tunes or training.is_boosting) and not {"model", "hidden"} & training.model_fields_set

    @cached_property
    def own_rows(self) -> OwnRows | None:
        """What the publisher's rows tell. None if no model is trained on any, or too few are there and not needed."""
        scenario = self.scenario
        if scenario.training.dataset is None or scenario.training.columns or not scenario.training.trains_a_model:
            return None
        trains_on_them = scenario.tunes or scenario.starts_warm
        if (count := self.dataset.publisher.person_count) >= FEWEST_OWN_ROWS:
            with self.naming_errors():
                return own_rows_of(self.task, geometry=trains_on_them and scenario.training.is_gradient_descent)
        if trains_on_them or scenario.baseline == "own-rows":
            raise scenario.problem(
                f"the publisher has {count} {'persons' if scenario.training.person_column else 'rows'}, and needs "
                f"{FEWEST_OWN_ROWS} to train alone. Add rows, or set "
                'publisher.baseline = "none", training.tune = false and training.warm_start = false.'
            )
        return None

    @cached_property
    def rows_per_person(self) -> float:
        """As stated, or else as in the publisher's rows. It is public, so no owner's row has a say."""
        training = self.scenario.training
        if training.rows_per_person or not training.person_column or training.dataset is None:
            return training.rows_per_person or 1.0
        public = self.dataset.publisher
        return min(rounded(len(public) / public.person_count), MOST_ROWS_PER_PERSON) if len(public) else 1.0

    @cached_property
    def _before_tuning(self) -> Scenario:
        if self.rows_per_person == 1:
            return self.scenario
        return with_settings(self.scenario, {"training": {"rows_per_person": self.rows_per_person}})

    @property
    def _tuning_basis(self) -> TuningBasis | None:
        if not self.scenario.training.is_gradient_descent:
            return None
        if self.scenario.training.columns:
            return TuningBasis.assumed(self.dataset.encoder)
        return TuningBasis.measured(self.own_rows) if self.own_rows else None

    @cached_property
    def _tuned_keys(self) -> dict[str, dict[str, Any]]:
        scenario = self.scenario
        if not scenario.tunes or (basis := self._tuning_basis) is None:
            return {}
        each = scenario.training.samples_per_owner
        offered = sum(self.capacities) if self.owners else each * self._owner_count if each else math.inf
        samples = min(offered, self.most_samples, sum(self.declared_rows.values()) if self.rows_held else math.inf)
        samples = samples if 0 < samples < math.inf else _TYPICAL_SAMPLES
        return tuned_settings(self._before_tuning, basis, samples, self._owner_count)

    @property
    def tuned(self) -> dict[str, Any]:
        """What was chosen before the plan, by dotted key."""
        chosen = {f"{name}.{key}": value for name, keys in self._tuned_keys.items() for key, value in keys.items()}
        has_data = self.scenario.training.dataset is not None
        shows_model = self._chooses_model and (chosen or (self.scenario.training.is_boosting and has_data))
        return {"training.model": self.model.kind} | chosen if shows_model else chosen

    @cached_property
    def _settled(self) -> Scenario:
        return with_settings(self._before_tuning, self._tuned_keys)

    def noise(self, sigma: float, local_steps: int | None = None) -> Noise:
        """The privacy mechanism of a tier with this σ, under the stated and the tuned settings."""
        return self._settled.noise(sigma, local_steps)

    @property
    def _owner_count(self) -> int:
        return len(self.owners) or (self.scenario.privacy and self.scenario.privacy.clients) or 2

    @cached_property
    def mechanism(self) -> DirectMechanism:
        """What `market.solver` names."""
        solver = self.scenario.solver
        if isinstance(solver, str):
            solver = MECHANISMS.get(solver) or import_object(solver, self.scenario.folder)
        return adapted(solver, self.mechanism_name)

    @property
    def mechanism_name(self) -> str:
        """As plans and messages give it."""
        return name_of(self.scenario.solver)

    @cached_property
    def tiers(self) -> tuple[PrivacyTier, ...]:
        """Each with its σ, ε and cost."""
        return resolve_tiers(self._settled)

    @cached_property
    def training(self) -> TrainingSettings:
        """The settings that go into the contract, but for those that depend on the plan."""
        return self._settled.training_settings()

    @cached_property
    def design(self) -> FederationDesign:
        """The federations that this scenario's forecasts are for."""
        scenario = self.scenario
        noise = self.noise(1.0) if scenario.privacy else None
        basis = self._tuning_basis if scenario.tunes or scenario.starts_warm else None
        return FederationDesign(
            training=self.training,
            noise=noise,
            tiers=self.tiers,
            owners=self._owner_count,
            metric=scenario.training.chosen_metric,
            step_rule=basis.step_rule(self.training, noise) if basis else None,
            tunes_step=scenario.tunes
            and "server_learning_rate" not in scenario.training.model_fields_set
            and scenario.training.local_optimizer == "sgd",
            starts_warm=scenario.starts_warm,
        )

    @cached_property
    def task(self) -> TaskSpec:
        """The data and the model."""
        return self._task_for(self.model)

    def _task_for(self, model: Any) -> TaskSpec:
        scenario, training = self.scenario, self.scenario.training
        has_rows = not training.columns
        improved = has_rows and not training.is_boosting and (scenario.tunes or scenario.starts_warm)
        dense = isinstance(model, Builtin) and model.kind in ("linear", "mlp")
        centred = self.dataset.encoder.centre is not None
        if not has_rows and training.chosen_metric in ("auc", "average_precision") and self.dataset.encoder.outputs > 2:
            raise scenario.problem(f"a private {training.metric} needs two classes. Change training.metric.")
        if training.whiten and not centred:
            raise scenario.problem("training.whiten needs centred inputs. Set training.standardise = true.")
        labels, loss, earlier = self.dataset.publisher.labels, training.own_loss, self.earlier_run
        if training.power and len(labels) and (labels.min() < 0 or not labels.any()):
            found = f"include {labels.min():g}" if labels.any() else "are all 0"
            raise scenario.problem(
                f'training.loss = "{training.loss}" is for amounts from 0 up, and the publisher\'s labels {found}. '
                "Leave the loss out."
            )
        return TaskSpec(
            dataset=self.dataset,
            model=model,
            metric=training.chosen_metric,
            device=training.device,
            concentration=training.concentration if training.partition == "dirichlet" else None,
            private=scenario.privacy is not None,
            seed=scenario.seed,
            warm_start=scenario.starts_warm,
            whiten=improved and dense and centred if training.whiten is None else training.whiten,
            balance_classes=training.class_weights,
            scale_outputs=improved or (training.chosen_metric == "balanced_accuracy" and has_rows),
            loss=import_object(loss, scenario.folder) if isinstance(loss, str) else loss,
            power=training.power,
            is_boosted=training.is_boosting,
            start=earlier.start_for(self.dataset, training.power) if earlier and training.is_boosting else None,
        )

    @cached_property
    def most_samples(self) -> float:
        """The most samples that a simulation can deal out, or infinity where that is no limit."""
        if self.scenario.training.dataset is None or self.scenario.calibration.measurements:
            return math.inf
        return len(self.dataset.owners) if self.dataset.owner_rows is None else math.inf

    @cached_property
    def rows_held(self) -> dict[str, int]:
        """How many rows each owner has. It is empty unless the data says who owns what."""
        source = self.scenario.training.dataset
        unread = isinstance(source, str) and not deals_before_the_sale(self.scenario)
        if source is None or unread or not (owner_rows := self.dataset.owner_rows):
            return {}
        names = dict.fromkeys(owner.name for owner in self.owners) or owner_rows
        idle = [name for name in names if name not in owner_rows]
        for name in owner_rows:
            # A stranger's rows are left unused, unless an owner without rows suggests a slip in the name.
            if name not in names and idle:
                raise self.scenario.problem(
                    f"training.dataset has rows of {name!r}, who is not in the market. {suggest(name, idle)}"
                )
        return {name: len(owner_rows.get(name, ())) for name in names}

    @cached_property
    def declared_rows(self) -> dict[str, int]:
        """The public size of each owner's file: as it states it, or else as it is found now.

        Where an ε is claimed, a count is rounded, since the exact one tells whether one person is in.
        """
        found = self.rows_held
        if self._claims_privacy:
            agreed = {owner.name: math.ceil(owner.agreed_samples or 0) for owner in self.owners}
            found = {name: count and self._declared(rough(count), agreed.get(name, 0)) for name, count in found.items()}
        return found | {owner.name: owner.rows for owner in self.owners if owner.rows is not None}

    def _declared(self, rounded_count: int, agreed: int) -> int:
        """In a study, an owner who agrees to about all of its rows brings all, whichever way their count is rounded."""
        brings_all = self.scenario.study and agreed and rough(agreed) == rounded_count
        return agreed if brings_all else max(rounded_count, agreed)

    @cached_property
    def secret(self) -> bytes | None:
        """What a simulation draws its noise from. None if a seed is stated, or the owners are imagined."""
        return Home.current().simulation_secret() if self._claims_privacy else None

    @property
    def _claims_privacy(self) -> bool:
        scenario = self.scenario
        is_unseeded = scenario.adds_noise and "seed" not in scenario.model_fields_set
        return is_unseeded and bool(self.rows_held) and not self.dataset.dealt

    @cached_property
    def capacities(self) -> list[float]:
        """What each owner states, or its declared rows if those are fewer."""
        return [
            min(math.inf if owner.capacity is None else owner.capacity, self.declared_rows.get(owner.name, math.inf))
            for owner in self.owners
        ]

    def with_money(self, settings: Mapping[str, Any]) -> "Job":
        """With other keys of `[publisher]` or another `market.solver`, by dotted key. All that is loaded is shared."""
        sections: dict[str, dict[str, Any]] = {}
        for dotted, value in settings.items():
            section, key = dotted.split(".")
            sections.setdefault(section, {})[key] = value
        other = copy(self)
        other.scenario = with_settings(self.scenario, sections)
        if other.mechanism_name != self.mechanism_name:
            other.mechanism = MECHANISMS[other.mechanism_name]
        return other

    def portable(self) -> Scenario:
        """The scenario with its data and the user's code inside it, for a worker that shares no disk."""
        scenario, changes = self.scenario, dict[str, Any]()
        if scenario.market and ":" in str(scenario.market.solver):
            changes["market"] = scenario.market.model_copy(update={"solver": self.mechanism})
        if scenario.training.dataset is not None:
            inside = {"dataset": self.dataset} | ({} if isinstance(self.model, Builtin) else {"model": self.model})
            inside["loss"] = self.task.loss or scenario.training.loss
            changes["training"] = scenario.training.model_copy(update=inside)
        return scenario.model_copy(update=changes)
