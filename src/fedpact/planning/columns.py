"""How each column of the user's tables was read."""

from collections.abc import Iterator

from fedpact.data.columns import MOST_CATEGORIES, Column
from fedpact.data.dates import example_of
from fedpact.data.inference import COUNTS_ROWS, IGNORED, NAMES_PERSONS, TIMES_THE_LABEL
from fedpact.data.named import CENSUS
from fedpact.planning.results import ColumnReading
from fedpact.scenario.job import Job
from fedpact.studies.variables import Variables
from fedpact.tables import column_key
from fedpact.tables.gaps import written


def _may_be_a_table(job: Job) -> bool:
    training = job.scenario.training
    if job.scenario.study:
        return True
    return training.dataset == CENSUS if isinstance(training.dataset, str) else training.dataset is not None


def column_readings(job: Job) -> list[ColumnReading]:
    """None for arrays and images."""
    if not _may_be_a_table(job) or not (encoder := job.dataset.encoder).columns:
        return []
    if job.scenario.study:
        return [_study_reading(job, column) for column in encoder.columns]
    names = encoder.target.names
    label = ColumnReading(
        name=job.scenario.training.label_column,
        read_as="label",
        detail=_some(names) if names else encoder.target.wording,
    )
    left_out = [ColumnReading(name=name, read_as="left out", detail=why) for name, why in job.dataset.left_out.items()]
    return [*map(_reading, encoder.columns), label, *left_out]


def _study_reading(job: Job, column: Column) -> ColumnReading:
    reading, variable = _reading(column), Variables(job.dataset.encoder)[column.name]
    is_stated = column.name in map(column_key, job.scenario.training.columns or ())
    ends = (written([end], dates=variable.is_date) for end in (variable.low, variable.high))
    details = ["" if variable.categories else " to ".join(ends), reading.detail]
    details.append("as stated" if is_stated else "by the publisher's rows")
    return reading.model_copy(update={"detail": "; ".join(filter(None, details))})


def _reading(column: Column) -> ColumnReading:
    if column.text:
        return ColumnReading(name=column.name, read_as="text", detail=f"{column.text:,} features")
    if column.categories is not None:
        return ColumnReading(name=column.name, read_as="category", detail=_some(column.categories))
    details = [f"in {column.unit}" if column.unit else "", "some are missing" * column.marks_missing]
    if column.gaps and column.gaps.codes:
        details.append(f"{written(column.gaps.codes, dates=bool(column.date))} is a gap")
    if column.duration:
        details[0] = "a duration, in days"
    if column.date:
        details[0] = f"days since 1970, from dates like {example_of(column.date)}"
    return ColumnReading(
        name=column.name, read_as="date" if column.date else "number", detail="; ".join(filter(None, details))
    )


def _some(names: tuple[str, ...]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:6]) + f" and {len(names) - 6:,} more" * (len(names) > 6)


def reading_notes(job: Job) -> Iterator[str]:
    """What was assumed or left out as tables were read."""
    yield from job.scenario.market.table_notes if job.scenario.market else ()
    if not _may_be_a_table(job):
        return
    data = job.dataset
    yield from data.notes
    yield from data.findings
    tested = [name for name, count in data.encoder.target.class_counts(data.test.labels).items() if count]
    if len(tested) == 1:
        yield f"All test rows have the class {tested[0]!r}, so no score on them means much. Add test rows of others."
    asked = IGNORED, COUNTS_ROWS, NAMES_PERSONS, TIMES_THE_LABEL
    unnamed = {name: why for name, why in data.left_out.items() if name not in data.screened_out}
    if unasked := [f"{name}, as {why}" for name, why in unnamed.items() if why not in asked]:
        yield (
            f"These columns are not used: {'; '.join(unasked[:10])}. See training.read_as and training.ignore_columns."
        )
    for column in data.encoder.columns or ():
        if len(column.categories or ()) == MOST_CATEGORIES:
            yield (
                f"The column {column.name} has many categories, and only the {MOST_CATEGORIES} commonest are "
                "inputs. If it is an ID, list it in training.ignore_columns."
            )
