"""Make an owner ready to answer: its rows, the code that it has accepted, and its contract's statistics."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fedpact.algorithms import algorithm_named
from fedpact.contract import OwnerContract, TrainingSettings
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.data.owner_file import OwnerRows, read_owner_file
from fedpact.data.selection import chosen_rows, shuffled_rows
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.federation.algorithm import OwnerSetup
from fedpact.federation.statistic import Statistic
from fedpact.formats.reading import read_format
from fedpact.models.card import FORMAT, ModelCard
from fedpact.owner.budget import open_account
from fedpact.owner.files import CARD, OwnerFile
from fedpact.owner.respondent import Respondent
from fedpact.tables import read_text
from fedpact.user_code import import_object

_SMALLEST_STEP = 1e-8


def prepared_from_files(folder: Path, file: OwnerFile, settings: TrainingSettings) -> Respondent:
    """With the data file and the code that the owner's `file` names."""
    card = _card(folder)
    rows = _chosen_rows(file, card.encoder)
    model = None if card.builtin or not file.training.model else import_object(file.training.model, folder)
    loss = import_object(file.training.loss, folder) if file.training.loss else None
    statistics = _statistics(card, file, settings, rows.examples, model, loss)
    failed: dict[int, str] = {}
    for statistic in statistics.values() if file.privacy else ():
        failed |= statistic.failures(rows.examples)
    if faults := [*rows.faults, *(f"{rows.places[row]} {why}" for row, why in failed.items())]:
        warn("\n".join([f"{len(faults)} rows are left out. The publisher is not told.", *faults[:10]]))
    usable = rows.examples.without(np.array(list(failed))) if failed else rows.examples
    return _respondent(file, settings, statistics, usable)


def respondent_of(
    folder: Path, file: OwnerFile, settings: TrainingSettings, examples: Examples, model: Any, loss: Any
) -> Respondent:
    """With rows that are chosen already, and code that is at hand."""
    return _respondent(file, settings, _statistics(_card(folder), file, settings, examples, model, loss), examples)


def _card(folder: Path) -> ModelCard:
    return read_format(folder / CARD, ModelCard, read_text(folder / CARD), FORMAT)


def _statistics(
    card: ModelCard, file: OwnerFile, settings: TrainingSettings, examples: Examples, model: Any, loss: Any
) -> Mapping[str, Statistic]:
    if file.privacy and min(file.privacy.clip, file.training.learning_rate) < _SMALLEST_STEP:
        raise InputError(
            f"The contract has a clip or a learning_rate below {_SMALLEST_STEP:g}, where rounding can undo clipping. "
            "Ask the publisher for larger ones."
        )
    setup = OwnerSetup(examples, file.privacy is not None, model, loss, file.training.seed, file.training.device)
    return algorithm_named(settings.algorithm).owners_statistics(card, _narrowed(settings, file), setup)


def _respondent(
    file: OwnerFile, settings: TrainingSettings, statistics: Mapping[str, Statistic], examples: Examples
) -> Respondent:
    terms = OwnerContract(name=file.name, samples=file.samples, rows=file.rows, noise=file.rule.noise)
    return Respondent(_narrowed(settings, file), terms, statistics, examples, *open_account(file))


def _narrowed(settings: TrainingSettings, file: OwnerFile) -> TrainingSettings:
    """An owner may switch the private sums for scaling and the score off in its file."""
    secure = settings.secure
    if not (secure and secure.private_statistics) or (file.secure and file.secure.private_statistics):
        return settings
    kept = tuple(quota for quota in settings.statistics if quota.when == "each round")
    return settings.model_copy(
        update={"statistics": kept, "secure": secure.model_copy(update={"private_statistics": False})}
    )


def _chosen_rows(file: OwnerFile, encoder: Encoder) -> OwnerRows:
    """Under privacy, whatever the rows are like can only lead to a warning here."""
    found = read_owner_file(file.data, encoder, file.label_column, file.file_keys, private=file.privacy is not None)
    if not file.privacy:
        examples = found.examples
        if len(examples) < file.samples:
            raise InputError(f"{file.data} has {len(examples):,} rows, but {file.samples:,} are promised. Add rows.")
        return OwnerRows(examples.take(shuffled_rows(len(examples), file.samples)), [], [])
    count, declared = len(found.examples), file.rows or file.samples
    if count != declared:
        warn(
            f"{file.data} has {count} usable rows, and is taken to have {declared}. So about "
            f"{int(count * min(1, file.samples / declared))} are used, in place of {file.samples}. The publisher is "
            "not told."
        )
    chosen = chosen_rows(found.examples, file.name, file.samples, declared)
    return OwnerRows(found.examples.take(chosen), [found.places[row] for row in chosen], found.faults)
