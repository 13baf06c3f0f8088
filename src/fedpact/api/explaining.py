"""The public function that explains a model."""

from pathlib import Path
from typing import Any

import numpy as np

from fedpact.api.destinations import check_report
from fedpact.api.observed import observed
from fedpact.api.runs import model_file
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.explaining.explainer import Explainer
from fedpact.explaining.inputs import usual_values
from fedpact.explaining.performance import FEWEST_IN_A_GROUP
from fedpact.explaining.results import Explanation
from fedpact.explaining.rows import ExplainedRows
from fedpact.files import Location
from fedpact.ledger.database import Ledger
from fedpact.models.loading import read_model
from fedpact.models.predictor import Predictor
from fedpact.offers.folders import OFFER, RUN, OwnerFolder
from fedpact.publisher.explained import ExplainedRun, explained_run, other_models
from fedpact.publisher.run_folder import MODEL, history_for, scenario_for
from fedpact.report.explanation import explanation_document
from fedpact.report.html import save_page
from fedpact.scenario.job import Job
from fedpact.scenario.loading import Source, load

_GIVE_ROWS = "Give `data=`, or the run's `scenario=` for its test rows."


@observed
def explain(
    run: Location,
    data: Any = None,
    *,
    row: int | None = None,
    by: str | None = None,
    of: str | int | None = None,
    scenario: Source | None = None,
    label_column: str | None = None,
    model: Any = None,
    anyway: bool = False,
    report: Location | None = None,
) -> Explanation:
    """Say which columns matter to a model, what the federation changed, and why a row gets its score. It costs no ε.

    Args:
        run: A run's folder, an owner's, or a model's file.
        data: Rows of your own, as a path or a data frame. Without them, you get what the run found on its test rows.
        row: Give the reasons for this row's score. The first row is 1.
        by: Give scores for each value of this column, which need not be one that the model takes.
        of: The class to explain. By default it is the second of two, and among more the commonest, or the row's own.
        scenario: The run's scenario, to use its test rows in place of `data`.
        label_column: The label's name in `data`, if it is not that of the training.
        model: If the run trained your model and not a built-in one: that module, or the function that builds it.
        anyway: Go on also with rows that are clearly unlike those that the model was trained on.
        report: Also write an HTML page, with the curves, to this file.

    Example:
        why = fedpact.explain("run", "new-rows.csv", row=1)
        print([(reason.column, reason.adds) for reason in why.reasons.reasons])
    """
    check_report(report)
    path = Path(run)
    path = path / RUN if Ledger(path / RUN).path.exists() else path
    file = model_file(path)
    folder, job = file.parent, None
    if scenario is not None:
        if data is not None:
            raise InputError("Give either `data=` or `scenario=`, whose test rows are then used.")
        job = Job(scenario_for(load(scenario), folder))
        model = job.model if model is None else model
    predictor, stored = read_model(file, model), explained_run(folder)
    is_saved, kept = file.name == MODEL, stored.explanation if stored else None
    if data is None and job is None:
        if not (kept and is_saved):
            has_test_rows = stored.test_rows if stored else Ledger(folder).path.exists()
            raise InputError(f"No explanation is stored for {file}. {_GIVE_ROWS if has_test_rows else 'Give `data=`.'}")
        if (row, by, of) != (None, None, None):
            raise InputError(f"`row=`, `by=` and `of=` need rows, and a run's folder holds none. {_GIVE_ROWS}")
        result = kept
    else:
        label = label_column or _label_column(folder, stored)
        rows = _test_rows(job, predictor, folder) if job else ExplainedRows.read(predictor, data, label, anyway=anyway)
        if not rows.labelled and (by or label_column):
            raise InputError(f"Scores need labels, and there is no column {label!r}. Name it with `label_column=`.")
        others = other_models(folder, model) if is_saved else {}
        explainer = Explainer(predictor, others, None if of is None else str(of))
        result = _explained(explainer, rows, row, by, stored).model_copy(update={"given": job is None})
    save_page(explanation_document(result), report)
    return result


def _label_column(folder: Path, stored: ExplainedRun | None) -> str:
    if stored:
        return stored.label_column
    if (folder / OFFER).is_file():
        return OwnerFolder.at(folder).terms.dictionary.label_column
    terms = Ledger(folder).read().terms
    return str(terms.scenario["training"].get("label_column", "label")) if terms else "label"


def _test_rows(job: Job, predictor: Predictor, folder: Path) -> ExplainedRows:
    if not Ledger(folder).path.exists():
        raise InputError(f"{folder} holds no run, so it has no `scenario=`. Give `data=`.")
    history_for(job.scenario, folder)
    test = job.dataset.test
    if not len(test) or not job.dataset.encoder.reads_like(predictor.metadata.encoder):
        raise InputError("The scenario has no test rows with the columns that the model was trained on. Give `data=`.")
    return ExplainedRows(test.features, test)


def _explained(
    explainer: Explainer, rows: ExplainedRows, row: int | None, by: str | None, stored: ExplainedRun | None
) -> Explanation:
    count, rng, usual = len(rows.features), np.random.default_rng(0), stored.usual if stored else ()
    if row is not None and not explainer.columns:
        raise InputError("Reasons are a table's columns, and this model takes no table. Leave out `row=`.")
    if row is not None and not 1 <= row <= count:
        raise InputError(f"There is no row {row}. Give `row=` from 1 to {count:,}.")
    if count >= FEWEST_IN_A_GROUP:
        result = explainer.explain(rows, by, rng)
    elif row is not None and usual and not by:
        result = Explanation(metric=explainer.model.metadata.metric, of=None, rows=count)
    else:
        mend = ", or ask only for the reasons of one `row=`" * bool(usual)
        raise InputError(f"{count} rows are too few to tell what is usual. Give {FEWEST_IN_A_GROUP} or more{mend}.")
    if row is None:
        return result
    if not usual:
        warn("No usual rows are stored with this model, so the reasons are against the rows that you gave.")
        usual = usual_values(explainer.columns, rows.features, rng)
    reasons = explainer.reasons(rows.features[row - 1].astype(np.float64), usual, np.random.default_rng(0))
    return result.model_copy(update={"reasons": reasons.model_copy(update={"row": row})})
