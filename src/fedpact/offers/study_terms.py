"""What an offer of a study must be, for its page to tell all that an owner is asked."""

from collections.abc import Iterator

from fedpact.algorithms import STUDY
from fedpact.data.encoder import Encoder
from fedpact.errors import SettingError
from fedpact.offers.records import OfferTerms
from fedpact.scenario.fields import LARGEST
from fedpact.studies.columns import check_columns
from fedpact.studies.variables import Variables


def study_problems(terms: OfferTerms) -> Iterator[str]:
    """For an offer whose encoder fits together. None depends on a row."""
    study, encoder = terms.training.study, terms.dictionary.encoder
    if len({study is None, terms.training.algorithm != STUDY, encoder.has_label}) > 1:
        yield "The offer is partly for a study, and partly for a model."
    if study is None:
        return
    if terms.appraisal or terms.code or encoder.extractor:
        yield "The offer has an appraisal, code or an extractor, and a study takes none."
    if any(
        noise.unit != "record" or noise.sample_rate != 1 or noise.local_steps != 1 for noise in terms.tiers.values()
    ):
        yield "A study takes each record once in a sum, and a tier of the offer does not."
    if not _has_ranges(encoder):
        yield "The offer lacks a range or the categories for a column of its study."
        return
    names = [column.name for column in encoder.columns or ()]
    if [entry.name for entry in terms.dictionary.entries] != names:
        yield "The offer describes other columns than its study reads."
    try:
        check_columns(study, encoder)
        Variables(encoder)[terms.dictionary.label_column]
    except SettingError as error:
        yield f"The offer's study cannot be answered: {error}"


def _has_ranges(encoder: Encoder) -> bool:
    columns, centre = encoder.columns, encoder.centre
    if not (columns and centre and (len(centre),) == (len(encoder.scale),) == encoder.shape):
        return False
    if any(column.text or column.categories == () for column in columns):
        return False
    variables = Variables(encoder)
    return all(-LARGEST <= one.low < one.high <= LARGEST for one in (variables[column.name] for column in columns))
