"""A scenario as the objects that the layers below it take. Nothing here imports PyTorch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from fedpact.basics import Progress, silent
from fedpact.contract import PrivacyTier, TrainingSettings
from fedpact.data.dataset import Dataset
from fedpact.errors import SettingError, suggest
from fedpact.forecast.design import FederationDesign
from fedpact.importing import import_object
from fedpact.mechanisms import DirectMechanism
from fedpact.mechanisms.registry import MECHANISMS, adapted, name_of
from fedpact.models.builtin import MODELS, Builtin
from fedpact.scenario.datasets import load_dataset
from fedpact.scenario.market import Owner
from fedpact.scenario.schema import Scenario
from fedpact.scenario.tiers import resolve_tiers
from fedpact.training.spec import TaskSpec


class Job:
    """One use of a scenario. Its data and its code are loaded when they are first needed, and only once.

    A run that began in ledger format 1 reads its rows as it did then, with `rows_apart` off.
    """

    def __init__(self, scenario: Scenario, progress: Progress = silent, *, rows_apart: bool = True) -> None:
        self.scenario, self.progress, self._rows_apart = scenario, progress, rows_apart
        self.owners: tuple[Owner, ...] = scenario.market.owners if scenario.market else ()

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put the scenario's file before what lower layers find wrong with its keys."""
        try:
            yield
        except SettingError as error:
            raise self.scenario.problem(str(error)) from None

    @cached_property
    def dataset(self) -> Dataset:
        """It is an error if the scenario names none."""
        return load_dataset(self.scenario, self.progress, rows_apart=self._rows_apart)

    @cached_property
    def model(self) -> Any:
        """A `Builtin`, the user's module, or the function that builds it."""
        training = self.scenario.training
        if not isinstance(training.model, str):
            return training.model
        if training.model in MODELS:
            return Builtin(training.model, training.hidden, training.channels)
        return import_object(training.model, self.scenario.folder)

    @cached_property
    def mechanism(self) -> DirectMechanism:
        """What `market.solver` names."""
        solver = self.scenario.market.solver if self.scenario.market else "exact"
        if isinstance(solver, str):
            solver = MECHANISMS.get(solver) or import_object(solver, self.scenario.folder)
        return adapted(solver, self.mechanism_name)

    @property
    def mechanism_name(self) -> str:
        """As plans and messages give it."""
        return name_of(self.scenario.market.solver if self.scenario.market else "exact")

    @cached_property
    def tiers(self) -> tuple[PrivacyTier, ...]:
        """Each with its σ, ε and cost."""
        return resolve_tiers(self.scenario)

    @cached_property
    def training(self) -> TrainingSettings:
        """The settings that go into the contract."""
        scenario = self.scenario
        aggregation = scenario.privacy.aggregation if scenario.privacy else "local"
        return scenario.training.settings(seed=scenario.seed, aggregation=aggregation)

    @cached_property
    def design(self) -> FederationDesign:
        """The federations that this scenario's forecasts are for."""
        scenario = self.scenario
        return FederationDesign(
            training=self.training,
            noise=scenario.noise(1.0) if scenario.privacy else None,
            tiers=self.tiers,
            owners=len(self.owners) or (scenario.privacy and scenario.privacy.clients) or 2,
            metric=scenario.training.chosen_metric,
        )

    @cached_property
    def task(self) -> TaskSpec:
        """The data and the model."""
        scenario, training = self.scenario, self.scenario.training
        return TaskSpec(
            dataset=self.dataset,
            model=self.model,
            metric=training.chosen_metric,
            device=training.device,
            concentration=training.concentration if training.partition == "dirichlet" else None,
            private=scenario.privacy is not None,
            seed=scenario.seed,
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
        if source is None or isinstance(source, str) or not (owner_rows := self.dataset.owner_rows):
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
        """The public size of each owner's file: as it states it, or else as it is found now."""
        return self.rows_held | {owner.name: owner.rows for owner in self.owners if owner.rows is not None}

    @cached_property
    def capacities(self) -> list[float]:
        """What each owner states, or its declared rows if those are fewer."""
        return [
            min(math.inf if owner.capacity is None else owner.capacity, self.declared_rows.get(owner.name, math.inf))
            for owner in self.owners
        ]

    def portable(self) -> Scenario:
        """The scenario with its data and its own code inside it, for a worker that shares no disk."""
        scenario, changes = self.scenario, dict[str, Any]()
        if scenario.market and ":" in str(scenario.market.solver):
            changes["market"] = scenario.market.model_copy(update={"solver": self.mechanism})
        if scenario.training.dataset is not None:
            model = scenario.training.model if isinstance(self.model, Builtin) else self.model
            changes["training"] = scenario.training.model_copy(update={"dataset": self.dataset, "model": model})
        return scenario.model_copy(update=changes)
