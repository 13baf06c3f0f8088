"""Every version of the forecaster that a stored sale may name. New plans take the newest.

A version is never edited. The next one is made from it, with other constants or with a subclass of a formula:

    4: replace(_VERSION_3, lift=replace(_VERSION_3.lift, exponent=0.45))
"""

from dataclasses import fields, replace

from fedpact.errors import InputError
from fedpact.forecast.versioned.appraisal import AppraisalFormula
from fedpact.forecast.versioned.boosted import BoostedFormula
from fedpact.forecast.versioned.cells import CellsFormula
from fedpact.forecast.versioned.forecaster import Forecaster
from fedpact.forecast.versioned.lift import LiftFormula
from fedpact.forecast.versioned.resold import RefreshForecaster
from fedpact.forecast.versioned.surface import SurfaceFormula
from fedpact.forecast.versioned.unlike import UnlikeFormula
from fedpact.forecast.versioned.widths import WidthFormula

# The constants were fitted on the development tasks of `benchmarks/tasks.py`.
_VERSION_1 = Forecaster(
    lift=LiftFormula(
        exponent=0.4,
        by_overfitting=0.5,
        by_learning_curve=0.2,
        largest_gap=0.8,
        typical_signal=0.4,
        least_signal=0.1,
        stable_step=1.5,
    ),
    surface=SurfaceFormula(few_rows=500, errors_kept=0.5),
    unlike=UnlikeFormula(
        by_noise=0.15,
        by_mostly_noise=1.25,
        by_wrong_labels=1.1,
        by_missing_classes=0.5,
        enough_of_a_class=0.6,
        lost_to_shift=0.5,
    ),
    appraisal=AppraisalFormula(doubt=1.5),
)
# It adds boosting and studies. The constants were fitted on the development tables of `benchmarks/real_tables.py`.
_VERSION_2 = replace(
    _VERSION_1,
    for_boosting=BoostedFormula(
        exponent=0.33,
        kept_rows=0.96,
        by_overfitting=0.35,
        by_learning_curve=0.085,
        by_few_persons=0.2,
        largest_gap=0.8,
        directions=12.4,
        finer_with_persons=0.75,
        by_drift=45,
        by_apart=0.5,
        by_shift=3,
        by_bad_labels=20,
    ),
    for_cells=CellsFormula(doubt=1.0, by_level=0.1, typical_apart=0.3, typical_drift=0.03),
    for_studies=WidthFormula(fewest_rows=30),
)
# A refresh no longer takes rows that were sold before for new ones.
_VERSION_3 = RefreshForecaster(**{field.name: getattr(_VERSION_2, field.name) for field in fields(_VERSION_2)})
FORECASTERS = {1: _VERSION_1, 2: _VERSION_2, 3: _VERSION_3}


def newest_version() -> int:
    """The version that new plans and offers name."""
    return max(FORECASTERS)


def forecaster_of(version: int) -> Forecaster:
    """The arithmetic of that version. One that this release lacks is an `InputError`."""
    if version not in FORECASTERS:
        raise InputError(f"The sale names version {version} of the forecast, from a newer fedpact. Upgrade fedpact.")
    return FORECASTERS[version]


def newest_forecaster() -> Forecaster:
    """For work that belongs to no stored sale, such as fitting and showing a calibration."""
    return FORECASTERS[newest_version()]
