"""The section that describes a study, and what follows from it for the other sections."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, model_validator

from fedpact.algorithms import STUDY
from fedpact.algorithms.study.algorithm import rounds_needed
from fedpact.algorithms.study.regression.part import Regression
from fedpact.contract.study import LONGEST_FORMULA, MOST_DESCRIBED, Family, StudyTerms
from fedpact.data.study_rows import ask_for_columns
from fedpact.errors import SettingError
from fedpact.scenario.fields import Name, Positive, Section, refuse_repeats
from fedpact.scenario.payments import Payments
from fedpact.scenario.training import Training
from fedpact.studies.columns import named_columns
from fedpact.studies.formula import parse_formula
from fedpact.tables import column_key

_S = TypeVar("_S", bound=Section)
_FEWEST_ROUNDS = 8  # with fewer, a regression gives no estimate
_FOR_MODELS = {
    "training": (
        *("publisher_rows", "data_dir", "classes", "holdout", "standardise", "mark_gaps", "features", "tokenizer"),
        *("max_tokens", "image_size", "metric", "model", "loss", "tweedie_power", "hidden", "channels", "tune"),
        *("warm_start", "start_from", "whiten", "class_weights", "proximal", "participation", "partition"),
        *("concentration", "learning_rate", "batch_size", "local_optimizer", "server_optimizer", "momentum"),
        *("server_learning_rate", "weight_decay", "average", "device"),
    ),
    "privacy": ("clip",),
    "payments": ("rule", "valuation"),
    "market": ("appraisal",),
    "publisher": ("target_accuracy",),
}
_FIXED: dict[str, dict[str, object]] = {
    "training": {"algorithm": STUDY, "weighting": "size", "local_steps": 1},
    "privacy": {"unit": "record", "sample_rate": 1},
    "payments": {"audit": "off"},
    "publisher": {"baseline": "none"},
}


class StudySection(Section):
    """A table, a regression or survival curves, with intervals, in place of a model."""

    describe: Annotated[tuple[Name, ...], Field(max_length=MOST_DESCRIBED)] = ()
    """The columns to summarise."""
    by: Name | None = None
    """A column whose categories split the summary, and the survival curves."""
    formula: Annotated[str, Field(max_length=LONGEST_FORMULA)] | None = None
    """A regression, such as "died ~ age + sex" or "Surv(days, died) ~ age + sex". It is never run as code."""
    family: Family | None = None
    """"gaussian" for a number, "binomial" for an event, "poisson" for a count, "hazards" for the time to an event."""
    event: Name | None = None
    """The outcome's value that is the event, unless its two values are such as 0 and 1, or "no" and "yes"."""
    gaps: Literal["drop", "category"] = "drop"
    """Whether a row with a gap in a formula's input is left out and counted, or the gap is a category."""
    site_term: bool = False
    """Whether the regression has a term for the owner of each row."""
    term: Name | None = None
    """The term or described column whose interval the plan buys rows for. By default, the first."""
    effect: float | None = None
    """The plan gives the power to find this in `term`: a ratio of odds, rates or hazards, or else a difference."""
    target_width: Positive | None = None
    """Ask for the cheapest plan in which that term's 95% interval is no wider. For a ratio, it is ln(high / low)."""
    target_power: Annotated[float, Field(ge=0.1, le=0.999)] | None = None
    """Ask for the cheapest plan that finds `effect` with this chance."""
    guesses: dict[str, float | dict[str, float]] = Field(default_factory=dict)
    """For the plan, by column: an event's rate, a mean, `{ mean = 60, deviation = 12 }`, or categories' shares."""

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.describe and self.formula is None:
            raise ValueError("asks nothing. Give the columns to describe, or a formula.")
        refuse_repeats(map(column_key, self.describe))
        if self.target_power and (self.target_width or self.effect is None):
            mend = "target_width too. Keep one" if self.target_width else "no effect. Say what effect it is to find"
            raise ValueError(f"has target_power, but {mend}.")
        for_formulas = {"family": self.family, "event": self.event, "site_term": self.site_term}
        if self.formula is None and (key := next((key for key, stated in for_formulas.items() if stated), None)):
            raise ValueError(f"has {key}, but no formula. Add one, or leave {key} out.")
        return self

    def terms(self, training: Training) -> StudyTerms:
        """What goes into the contract. It raises `SettingError` if the family is in doubt."""
        keys = {key: value for key, value in self if key in StudyTerms.model_fields}
        return StudyTerms(**keys | {"family": self._family(training), "time_column": training.time_column})

    def _family(self, training: Training) -> Family | None:
        """A number may be an amount, a count or an event, so nothing is guessed from a range."""
        if self.family or self.formula is None:
            return self.family
        formula = parse_formula(self.formula)
        if formula.time or training.time_column:
            return "hazards"
        stated = {column_key(name): values for name, values in (training.columns or {}).items()}
        if self.event or isinstance(stated.get(column_key(formula.outcome.column), [0])[0], str):
            return "binomial"
        raise SettingError(
            f'study.family is missing. Set it to "binomial" if {formula.outcome.column} tells of an event, "gaussian" '
            'if it is a number, or "poisson" if it is a count.'
        )


def implied_sections(study: StudySection, sections: Mapping[str, Any]) -> tuple[Training, Payments]:
    """These two as a study has them. For a validator: it raises `ValueError` for what a study cannot do."""
    training = sections["training"]
    try:
        terms = study.terms(training)
        problem = next(_problems(terms, sections), None)
    except SettingError as error:
        problem = f"has a study that cannot be done: {error}"
    if problem:
        raise ValueError(problem)
    rounds = {} if "rounds" in training.model_fields_set else {"rounds": max(1, rounds_needed(terms))}
    return _with_defaults(training, _FIXED["training"] | rounds), _with_defaults(sections["payments"], {"audit": "off"})


def _with_defaults(section: _S, keys: Mapping[str, object]) -> _S:
    """They do not count as stated, so that a copy with no study is rid of them."""
    section = section.model_copy()
    for key, value in keys.items():
        object.__setattr__(section, key, value)
    return section


def _problems(terms: StudyTerms, sections: Mapping[str, Any]) -> Iterator[str]:
    training, privacy = sections["training"], sections["privacy"]
    if privacy is None:
        yield "has a study, but no [privacy] section. Add one with a tier that has an epsilon, or sigma = 0."
    for key in _keys_for_models(sections):
        yield f"has {key}, which is for a model and not for a study. Remove it."
    if Regression.rounds_needed(terms) and "rounds" in training.model_fields_set and training.rounds < _FEWEST_ROUNDS:
        yield f"has too few training.rounds for a regression. Give {_FEWEST_ROUNDS} or more, or leave that out."
    if training.dataset is None:
        yield f"has a study, but says nothing of its columns. {ask_for_columns(named_columns(terms))}"
    if terms.time_column and terms.family != "hazards":
        yield 'has training.time_column, which is for survival. Give study.formula, with study.family = "hazards".'
    time = parse_formula(terms.formula).time if terms.formula else None
    if time and terms.time_column and column_key(time) != column_key(terms.time_column):
        yield f"has the time {time!r} in Surv(), and another in training.time_column. Leave that key out."
    named = set(map(column_key, named_columns(terms)))
    if column_key(training.owner_column) in named:
        yield (
            f"has a study of {training.owner_column!r}, which names each row's owner. For a term for the site, take it "
            "out and set study.site_term = true. If it is a column like the others, change training.owner_column."
        )
    for key, columns in (("person_column", [training.person_column]), ("ignore_columns", training.ignore_columns)):
        for name in (name for name in columns if name and column_key(name) in named):
            yield f"has {name!r} both in its study and in training.{key}. Take it out of one."
    if "text" in training.read_as.values():
        yield 'has "text" in training.read_as, and a study reads no free text. Remove it.'


def _keys_for_models(sections: Mapping[str, Any]) -> Iterator[str]:
    """A ledger's scenario spells out every default, so a key counts only if it would change something."""
    for name, section in sections.items():
        stated = (
            {key: getattr(section, key) for key in section.model_fields_set} if isinstance(section, Section) else {}
        )
        for key in _FOR_MODELS.get(name, ()):
            if stated.get(key) and stated[key] != type(section).model_fields[key].default:
                yield f"{name}.{key}"
        yield from (f"{name}.{key}" for key, only in _FIXED.get(name, {}).items() if stated.get(key, only) != only)
    if any((tier.local_steps or 1) > 1 for tier in sections["privacy"].tiers):
        yield "a tier's local_steps"
