"""Read the data that a scenario names, and hold it against the scenario's owners."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedpact.arrays import apportion
from fedpact.data.census import load_census
from fedpact.data.dataset import Dataset
from fedpact.data.encoder import Encoder
from fedpact.data.extractors import FeatureKeys, with_features
from fedpact.data.named import CENSUS, NAMES, load_named, with_publisher_rows
from fedpact.data.partition import partition
from fedpact.data.reading import Reading
from fedpact.data.splitting import PUBLISHER
from fedpact.data.stated import load_stated
from fedpact.data.study_rows import load_study
from fedpact.data.user_data import load_user_data
from fedpact.errors import SettingError, suggest
from fedpact.events import warn
from fedpact.scenario.schema import Scenario
from fedpact.studies.columns import check_columns, grouping_columns, named_columns
from fedpact.tables import plain_name
from fedpact.tables.stored import release_unused
from fedpact.targets import Classes

_DEALING_STREAM = 2**31 + 2  # of random numbers, apart from training's
_LAST_READ: dict[tuple[Any, ...], Dataset] = {}


def load_dataset(scenario: Scenario, earlier: Encoder | None = None) -> Dataset:
    """The scenario's data. The last files that were read are kept, for as long as they do not change.

    `earlier` is the encoder of a model that training goes on from.
    """
    training, source = scenario.training, scenario.training.dataset
    if source is None:
        raise scenario.problem('training.dataset is missing. Name the data to train on, such as "digits".')
    lacks_persons = (
        source.owners.persons is None if isinstance(source, Dataset) else isinstance(source, str) and source in NAMES
    )
    if training.person_column and lacks_persons and not training.columns:
        raise scenario.problem("training.person_column is for data of your own that has that column. Leave it out.")
    if isinstance(source, Dataset):
        return source
    brings_a_model = training.start_from is not None or scenario.estimator is not None
    reading = replace(_reading(scenario), keeps_public_rows=brings_a_model, earlier=earlier)
    if terms := scenario.study_terms:
        if isinstance(source, str) and source in NAMES:
            raise scenario.problem(f"a study is for tables of yours, and {source} is none. Change training.dataset.")
        rows = None if isinstance(source, str) else source
        studied = load_study(rows, named_columns(terms), grouping_columns(terms), training.columns or {}, reading)
        check_columns(terms, studied.encoder)
        return _with_its_owners(scenario, studied)
    if training.columns:
        if isinstance(source, str) and source in NAMES:
            raise scenario.problem(f"training.columns is for a table of yours, and {source} is none. Remove it.")
        try:
            return _with_its_owners(
                scenario, load_stated(None if isinstance(source, str) else source, training.columns, reading)
            )
        except SettingError as error:
            raise scenario.problem(str(error)) from None
    private, named = scenario.privacy is not None, isinstance(source, str) and source in NAMES
    if named and training.task != Classes.task:
        raise scenario.problem(f"{source} has classes. Leave training.task out.")
    # Planning and training ask several times, and reading is slow. An object in memory may have changed unseen.
    place = training.data_dir if named else source
    files = [place, *sorted(place.rglob("*"))] if isinstance(place, Path) and place.exists() else []
    key = (
        source,
        training.data_dir,
        source == CENSUS and training.publisher_rows if named else None,
        reading,
        private,
        *((file.stat().st_mtime_ns, file.stat().st_size) for file in files),
    )
    if not isinstance(source, str | Path):
        return _with_its_owners(scenario, load_user_data(source, reading, private=private))
    if (data := _LAST_READ.get(key)) is None:
        if not named:
            data = load_user_data(source, reading, private=private)
        elif source == CENSUS:
            data = load_census(reading, training.publisher_rows)
        else:
            data = with_features(load_named(str(source), training.data_dir), reading.features)
        release_unused()
        _LAST_READ.clear()
        _LAST_READ[key] = data
    if not named:
        return _with_its_owners(scenario, data)
    return with_publisher_rows(data, training.publisher_rows) if training.publisher_rows and source != CENSUS else data


def _reading(scenario: Scenario) -> Reading:
    training = scenario.training
    by_column = isinstance(training.missing, dict)
    return Reading(
        **{
            key: getattr(training, key)
            for key in ("label_column", "owner_column", "ignore_columns", "task", "classes", "holdout", "standardise")
        },
        person_column=training.person_column,
        time_column=None if scenario.study else training.time_column,
        file=training.file_keys("training"),
        read_as=tuple(training.read_as.items()),
        features=FeatureKeys(**{field.name: getattr(training, field.name) for field in fields(FeatureKeys)}),
        find_text=training.find_text,
        screen=training.screen,
        missing=() if by_column else training.missing or (),
        missing_by_column=tuple(training.missing.items()) if by_column else (),
        mark_gaps=training.mark_gaps,
    )


def _with_its_owners(scenario: Scenario, data: Dataset) -> Dataset:
    """Data without owners is dealt out, and partly made public. That must not follow from a slip in a name."""
    if data.owner_rows is None:
        training, columns = scenario.training, data.encoder.columns or ()
        if "owner_column" in training.model_fields_set:
            mend = suggest(training.owner_column, [column.name for column in columns]) if columns else "Leave it out."
            raise scenario.problem(f"training.owner_column is {training.owner_column!r}, which the data lacks. {mend}")
        names = {PUBLISHER, *(owner.name for owner in (scenario.market.owners if scenario.market else ()))}
        for column in columns:
            if len(names.intersection(column.categories or ())) > 1:
                raise scenario.problem(
                    f"the data's column {column.name!r} holds owners' names. Give it as training.owner_column, or "
                    "list it in training.ignore_columns."
                )
        return data
    spelled = {plain_name(owner.name): owner.name for owner in (scenario.market.owners if scenario.market else ())}
    return replace(data, owner_rows={spelled.get(name, name): rows for name, rows in data.owner_rows.items()})


def warn_of_shared_persons(scenario: Scenario, data: Dataset) -> None:
    """It depends on owners' rows, so it is told to whoever holds them all, and kept in no plan."""
    owned, ours, test = data.owners.persons, data.publisher.persons, data.test.persons
    if owned is None:
        return
    local = "If each numbers its own persons, so that these are different ones, nothing is wrong."
    if scenario.privacy and data.owner_rows:
        each = np.concatenate([np.unique(owned[rows]) for rows in data.owner_rows.values()])
        if (most := int(np.unique(each, return_counts=True)[1].max())) > scenario.privacy.owners_per_person:
            warn(f"One person's ID is at {most:,} owners. Set privacy.owners_per_person = {most}. {local}")
    if ours is None or test is None:
        return
    if shared := len(np.intersect1d(owned, np.append(ours, test))):
        warn(f"{shared:,} persons of the owners have public rows too, which no ε covers. {local}")
    if shared := len(np.intersect1d(ours, test)):
        warn(f"{shared:,} persons have rows of both the publisher and the test, which flatters the score. {local}")


def deals_before_the_sale(scenario: Scenario) -> bool:
    """Whether owners must hold their rows before the plan, to be appraised or to have their labels spoiled."""
    return bool(scenario.market and (scenario.appraisal_sigma or any(o.label_noise for o in scenario.market.owners)))


def dealt_if_needed(scenario: Scenario, data: Dataset) -> Dataset:
    """`data`, with a pool of rows dealt to the owners by their capacities if that cannot wait for the plan."""
    market, training = scenario.market, scenario.training
    if market is None or not deals_before_the_sale(scenario):
        return data
    if data.owner_rows is not None:
        return data
    pool, rng = data.owners, np.random.default_rng([scenario.seed, _DEALING_STREAM])
    stated = [next((n for n in (o.rows, o.capacity, o.agreed_samples) if n is not None), None) for o in market.owners]
    share = max(len(pool) - sum(filter(None, stated)), len(pool) / len(stated)) / max(1, stated.count(None))
    sizes = [int(share if size is None else size) for size in stated]
    sizes = sizes if sum(sizes) <= len(pool) else apportion(len(pool), sizes)
    concentration = training.concentration if training.partition == "dirichlet" else None
    held = partition(data.strata(pool.labels), sizes, rng, concentration, pool.persons)
    labels = pool.labels.copy()
    for owner, rows in zip(market.owners, held, strict=True):
        spoiled = rows[rng.random(len(rows)) < owner.label_noise]
        labels[spoiled] = rng.choice(pool.labels, len(spoiled))
    owner_rows = {owner.name: rows for owner, rows in zip(market.owners, held, strict=True)}
    return replace(data, owners=replace(pool, labels=labels), owner_rows=owner_rows, dealt=True)
