"""The section that describes training."""

import datetime
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, WithJsonSchema, model_validator

from fedpact.algorithms import ALGORITHMS, BOOSTING, algorithm_named, trains_a_model
from fedpact.contract import TrainingSettings
from fedpact.contract.settings import LocalOptimizer
from fedpact.data.named import NAMES
from fedpact.errors import suggest
from fedpact.features.extractor import MOST_PIXELS_A_SIDE
from fedpact.models.builtin import BOOSTED_KINDS, KINDS
from fedpact.names import tidy_name
from fedpact.scenario.fields import (
    AS_TEXT,
    IN_PYTHON,
    LARGEST,
    TEXT_SCHEMA,
    Count,
    Fraction,
    Location,
    Positive,
    Whole,
    beside_scenario,
    code_or,
)
from fedpact.scenario.table_keys import TableKeys
from fedpact.tables import Cell, FileKeys, as_cell, column_key
from fedpact.tables.gaps import MOST_CODES
from fedpact.targets import TARGETS, Target

MOST_ROWS_PER_PERSON = 10_000
_BOOSTING_ROUNDS = 50
_POWERS = {"poisson": 1.0, "tweedie": 1.5}
NO_ROWS = "(no rows)"
"""Stands for the data set of a publisher who states its columns, and has no file at all."""


def _column(value: Any) -> tuple[Any, ...]:
    cells = tuple(value) if isinstance(value, list | tuple) else ()
    if len(cells) == 2 and all(type(cell) in (int, float) for cell in cells):
        if not -LARGEST <= cells[0] < cells[1] <= LARGEST:
            raise ValueError(f"is {value!r}. Give the least value and then the greatest.")
        return tuple(map(float, cells))
    if len(set(cells)) == len(cells) > 1 and all(isinstance(cell, str) for cell in cells):
        return tuple(map(tidy_name, cells))
    raise ValueError(f'is {value!r}. Give a range such as [0, 120], or categories in quotes such as ["yes", "no"].')


_Column = Annotated[Any, PlainValidator(_column), WithJsonSchema({"type": "array", "minItems": 2})]


def _codes(value: Any) -> tuple[Cell, ...]:
    codes = value if isinstance(value, list | tuple) else [value]
    if len(codes) > MOST_CODES or not all(
        isinstance(code, str | datetime.date) or (type(code) in (int, float) and abs(code) < math.inf) for code in codes
    ):
        raise ValueError(f'is {value!r:.80}. Give a list of up to {MOST_CODES} codes, such as [-999, "unknown"].')
    return tuple(map(as_cell, codes))


def _missing(value: Any) -> Any:
    if value is None:
        return None
    return {str(name): _codes(codes) for name, codes in value.items()} if isinstance(value, dict) else _codes(value)


_CODES = {"type": "array", "items": {"type": ["number", "string"]}}
_Missing = Annotated[
    Any,
    PlainValidator(_missing),
    WithJsonSchema({"anyOf": [_CODES, {"type": "object", "additionalProperties": _CODES}]}),
]


def _dataset(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, int | float):
        raise ValueError(f"is {value!r}. Give a data set's name, or a path in quotes.")
    if isinstance(value, dict):  # each owner's rows, by its name
        return {
            name: beside_scenario(Path(part), info) if isinstance(part, str | os.PathLike) else part
            for name, part in value.items()
        }
    if not isinstance(value, str | os.PathLike) or value in (*NAMES, IN_PYTHON, NO_ROWS):
        return value
    path = beside_scenario(Path(value), info)
    if Path(value).name == value and not path.suffix and not path.exists():
        raise ValueError(f"is {value!r}, which is neither a known data set nor a folder. {suggest(str(value), NAMES)}")
    return path


def _folder_or_name(value: str, info: ValidationInfo) -> str:
    folder = beside_scenario(Path(value), info)
    return str(folder) if value not in ("raw", "scattering") and folder.is_dir() else value


def _algorithm(name: str) -> str:
    if name not in ALGORITHMS:
        raise ValueError(f"is {name!r}. {suggest(name, ALGORITHMS)}")
    return name


_BelowOne = Annotated[float, Field(ge=0, lt=1)]


class Training(TableKeys):
    """The data, the model and the rounds."""

    dataset: Annotated[Any, PlainValidator(_dataset), AS_TEXT, TEXT_SCHEMA] = None
    """Your own file or folder, or "census", "digits", "breast-cancer", "mnist", "fashion-mnist", "emnist[-SPLIT]"."""
    data_dir: Location | None = None
    """A folder that holds a named data set's files, so that nothing is downloaded."""
    publisher_rows: Annotated[Whole, Field(ge=10)] | None = None
    """How many rows of a named data set the publisher has. Owners have the rest, but for the test's."""
    label_column: str = "label"
    """Your own data: the column to predict."""
    time_column: str | None = None
    """For survival: the column with each row's length of follow-up, until its event or until it was last seen."""
    owner_column: str = "owner"
    """Your own data: the column that names each row's owner, or "publisher" or "test"."""
    person_column: str | None = None
    """Your own data: the column that tells whose row each is. The rows of one value are one person, whom ε protects."""
    rows_per_person: Annotated[float, Field(ge=1, le=MOST_ROWS_PER_PERSON)] | None = None
    """About how many rows a person has. It changes no ε. By default as in the publisher's rows, or else 1."""
    classes: Annotated[tuple[str, ...], Field(min_length=2)] | None = None
    """Your own data: the classes. By default, those in the publisher's and the test rows."""
    columns: Annotated[dict[str, _Column], Field(min_length=1)] | None = None
    """For a study or no public rows: each column's range or categories, as `{ age = [0, 120], sex = ["f", "m"] }`."""
    holdout: Annotated[float, Field(gt=0, le=1)] | None = None
    """Your own data, if no row is the publisher's: the share made public. With 1, rows with no owner are yours."""
    standardise: bool | None = None
    """Your own data: centre and scale it by the publisher's rows. By default, all but PyTorch data sets."""
    read_as: dict[str, Literal["number", "category", "date", "text"]] = Field(default_factory=dict)
    """Your own data: how to read a column, by its name, where the plan shows that it was read otherwise."""
    find_text: bool = True
    """Your own data: whether a column of free text is an input beside the others, even if `read_as` lacks it."""
    date_order: Literal["day", "month"] | None = None
    """Your own data: which comes first in a date such as 03/04/2021."""
    missing: _Missing = None
    """Your own data: codes for a gap, as `[-999, "n.a."]` for all columns, or as `{ age = [-999] }` for just those."""
    mark_gaps: bool = False
    """Your own data: give every number an input that marks its gaps, even if the publisher's rows have none."""
    screen: bool = True
    """Your own data: leave out IDs and copies of the label, and allow for gaps, their usual codes and wild values."""
    features: Annotated[str, AfterValidator(_folder_or_name)] = "raw"
    """What is learned from: "raw", "scattering", or a pretrained model's name on the Hugging Face Hub or its folder."""
    tokenizer: Annotated[str, AfterValidator(_folder_or_name)] | None = None
    """For a model of your own that takes tokens: the pretrained model whose tokenizer reads the text column."""
    max_tokens: Annotated[Count, Field(le=8192)] = 128
    """The tokenizer cuts a text to so many."""
    image_size: Annotated[Count, Field(le=MOST_PIXELS_A_SIDE)] | None = None
    """The side that image files get under "raw" and "scattering". By default the publisher's, up to 64."""
    task: Literal[tuple(TARGETS)] = "classification"  # type: ignore[valid-type]
    """Whether the label is a class, a number, several classes with semicolons between them, or an event with a time."""
    metric: Literal["accuracy", "balanced_accuracy", "auc", "average_precision", "r2", "c_index"] | None = None
    """What "accuracy" means in plans and results. By default "accuracy", or else the task's one metric."""
    model: Annotated[Any, code_or(*KINDS), AS_TEXT, TEXT_SCHEMA] = "mlp"
    """"trees", "linear", "mlp", "cnn", or "my_module:build", which runs that code. Tables get "trees"."""
    loss: Annotated[Any, code_or(*_POWERS, optional=True), AS_TEXT, TEXT_SCHEMA] = None
    """"poisson" for counts, "tweedie" for amounts, or "my_module:loss", a function that gives each example's loss."""
    tweedie_power: Annotated[float, Field(gt=1, le=2)] | None = None
    """For the loss "tweedie": the power of its mean that a label's variance goes with. By default 1.5."""
    hidden: Count = 32
    """The width of the hidden dense layer."""
    channels: tuple[Count, Count] = (16, 32)
    """The widths of the CNN's two convolutions."""
    tune: bool | None = None
    """Gradient descent: choose all settings that are not stated, with `clip` and `sample_rate`. On by default."""
    warm_start: bool | None = None
    """Start from the model of the publisher's rows, and keep training on them. On by default, if there are any."""
    start_from: Location | None = None
    """An earlier run's folder. Its model is the one to beat, and boosting goes on from it."""
    correct_mean: bool = True
    """Gradient descent on a number: undo the bias of clipping, and keep amounts from being negative."""
    whiten: bool | None = None
    """Whiten inputs by the publisher's rows. By default, for "linear" and "mlp" under `tune` or `warm_start`."""
    class_weights: bool = False
    """Weigh examples so that every class counts as much as the rarest."""
    algorithm: Annotated[str, AfterValidator(_algorithm), WithJsonSchema({"enum": [*ALGORITHMS]})] = "fedavg"
    """By default "boosting" on a table. "fedavg", "fedprox" and "scaffold" are kinds of gradient descent."""
    proximal: Positive = 0.01
    """FedProx's μ: the pull towards the round's global model."""
    weighting: Literal["noise", "size"] = "noise"
    """An update's weight: its owner's samples over σ², or its samples alone."""
    participation: Fraction = 1
    """The share of owners that is asked in each round."""
    partition: Literal["iid", "dirichlet"] = "iid"
    """How data without owners is dealt to them: at random, or each with its own mix of classes."""
    concentration: Positive = 0.5
    """The Dirichlet partition's α. Smaller is more skewed."""
    samples_per_owner: Count | None = None
    """Each owner's samples, in a scenario without a market."""
    rounds: Count = 30
    """Rounds of training. Boosting has 50 by default."""
    learning_rate: Positive = 0.3
    """η: the size of a local step."""
    local_steps: Count = 10
    """Steps in each round, where no tier gives them."""
    batch_size: Count = 32
    """Records in a step, except under unit "record", which samples at `privacy.sample_rate`."""
    local_optimizer: LocalOptimizer = "sgd"
    """How an owner takes its local steps. "momentum" and "adam" start anew in every round."""
    server_optimizer: Literal["sgd", "adam"] = "sgd"
    """How the publisher moves the model by a round's joined update."""
    server_learning_rate: Positive = 1
    """The size of that move. Under "sgd" it multiplies the update."""
    momentum: _BelowOne = 0
    """The share of its last move that the publisher adds to the next. Under "adam" it is β₁."""
    weight_decay: _BelowOne = 0
    """The share of each weight that the publisher takes off in every round."""
    average: Annotated[float, Field(ge=0, le=1)] = 0
    """The result is the mean of the models of this last share of the rounds."""
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] = "cpu"
    """"cpu", "cuda" or such as "cuda:1"."""

    @model_validator(mode="before")
    @classmethod
    def _columns_stand_for_data(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("columns") and data.get("dataset") is None:
            return data | {"dataset": NO_ROWS}
        return data

    @model_validator(mode="after")
    def _with_boostings_defaults(self) -> Self:
        is_implied = self.model == "trees" and "algorithm" not in self.model_fields_set
        return self._taking_boostings_defaults() if is_implied or self.is_boosting else self

    def _taking_boostings_defaults(self) -> Self:
        """They do not count as stated, so that a copy with another model is rid of them."""
        object.__setattr__(self, "algorithm", BOOSTING)
        if "rounds" not in self.model_fields_set:
            object.__setattr__(self, "rounds", _BOOSTING_ROUNDS)
        return self

    @model_validator(mode="after")
    def _model_fits(self) -> Self:
        if self.model == "trees" and not self.is_boosting:
            raise ValueError(f'has the model "trees", which {self.algorithm} cannot train. Leave the algorithm out.')
        if self.is_boosting and not self.can_be_boosted:
            raise ValueError('has the algorithm "boosting", which trains "trees" or "linear". Change one of the two.')
        if self.power and self.task != "regression":
            raise ValueError(f'has the loss "{self.loss}", which is for numbers. Set task = "regression".')
        if self.tweedie_power and self.loss != "tweedie":
            raise ValueError('has a tweedie_power without its loss. Set loss = "tweedie", or leave the power out.')
        return self

    @model_validator(mode="after")
    def _time_fits(self) -> Self:
        if self.task != "survival" or self.time_column is None:
            return self
        others = ("", self.label_column, self.owner_column, self.person_column or "", *self.read_as)
        if column_key(self.time_column) in map(column_key, others):
            raise ValueError(
                "has a time_column that is empty, or also the label, the owner, the person or an input. Give it a "
                "column to itself."
            )
        return self

    @model_validator(mode="after")
    def _metric_fits(self) -> Self:
        if self.chosen_metric not in self.target.metrics:
            raise ValueError(f"has the metric {self.metric}, which is not for {self.task}. Change metric or task.")
        if self.class_weights and self.target.loss != "softmax":
            raise ValueError(f"has class_weights, which are not for {self.task}. Leave them out.")
        if self.columns and (not self.target.one_per_row or self.features != "raw" or self.tokenizer):
            raise ValueError("has columns, which take neither features nor several labels. Give the publisher rows.")
        if self.person_column is not None:
            others = ("", self.label_column, self.owner_column, *self.read_as, *(self.columns or ()))
            if column_key(self.person_column) in map(column_key, others):
                raise ValueError(
                    "has a person_column that is empty, or also the label, the owner or an input. Give it a column to "
                    "itself."
                )
        if self.rows_per_person and self.person_column is None:
            raise ValueError("has rows_per_person, but no person_column. Name that column, or leave the number out.")
        if self.tokenizer and (self.features != "raw" or self.model in KINDS):
            raise ValueError("has a tokenizer, which is for a model of your own. Give that, or name features instead.")
        if self.local_optimizer != "sgd" and not {"local_steps", "learning_rate"} <= self.model_fields_set:
            raise ValueError("has a local_optimizer, which is not tuned. State local_steps and learning_rate.")
        if self.local_optimizer != "sgd" and self.algorithm == "scaffold":
            raise ValueError(
                "has a local_optimizer, but SCAFFOLD's corrections hold for plain steps alone. Remove one."
            )
        return self

    def file_keys(self, section: str) -> FileKeys:
        return replace(super().file_keys(section), date_order=self.date_order)

    @property
    def is_gradient_descent(self) -> bool:
        """Whether local steps, tuning and pilots apply to the `algorithm`."""
        return algorithm_named(self.algorithm).is_gradient_descent

    @property
    def is_boosting(self) -> bool:
        """A default that depends on the data shows only in `Job.scenario`."""
        return self.algorithm == BOOSTING

    @property
    def trains_a_model(self) -> bool:
        """Whether a warm start, a baseline, stated columns, appraisals and audits apply to the `algorithm`."""
        return trains_a_model(self.algorithm)

    @property
    def can_be_boosted(self) -> bool:
        """Whether the model is one that boosting trains, or is left open."""
        return "model" not in self.model_fields_set or self.model in BOOSTED_KINDS

    def boosted(self) -> Self:
        """A copy with boosting as its default."""
        return self.model_copy()._taking_boostings_defaults()

    @property
    def power(self) -> float | None:
        """That of a stated Tweedie loss, where 1 is Poisson's."""
        return self.tweedie_power or _POWERS[self.loss] if self.loss in tuple(_POWERS) else None

    @property
    def own_loss(self) -> Any:
        """The user's function, or the reference to it. None for a loss that is built in."""
        return None if self.power else self.loss

    @property
    def target(self) -> type[Target]:
        """The kind of label that `task` names."""
        return TARGETS[self.task]

    @property
    def chosen_metric(self) -> str:
        """`metric`, or the task's default."""
        return self.metric or self.target.metrics[0]

    @property
    def model_reference(self) -> str:
        """The name under which an owner finds the code of a model that is not built in."""
        return self.model if isinstance(self.model, str) else "my_module:build"

    @property
    def loss_reference(self) -> str | None:
        """The name under which an owner finds the code of the user's loss, if there is one."""
        return self.own_loss if self.own_loss is None or isinstance(self.own_loss, str) else "my_module:loss"

    @property
    def planned_rounds(self) -> int:
        """The most rounds that an owner is asked for."""
        return TrainingSettings(**dict(self) | {"warm_start": None}).planned_rounds

    def settings(self, **more: Any) -> TrainingSettings:
        """The keys that go into a contract, with `more` from other sections and the algorithm's statistics."""
        corrects = (
            self.correct_mean and self.is_gradient_descent and self.task == "regression" and self.own_loss is None
        )
        keys = dict(self) | {"warm_start": None, "correct_mean": corrects} | more
        quotas = algorithm_named(self.algorithm).quotas(TrainingSettings(**keys))
        return TrainingSettings(**keys, statistics=tuple(quotas))
