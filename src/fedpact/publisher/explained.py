"""What a run keeps to explain its model. Its folder holds no rows, so this is worked out while they are at hand."""

from pathlib import Path
from typing import Any

import numpy as np

from fedpact.contract import Contract
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.explaining.answers import UnusableModel
from fedpact.explaining.explainer import BRIEF, Explainer
from fedpact.explaining.inputs import UsualValues, usual_values
from fedpact.explaining.results import Explanation
from fedpact.explaining.rows import ExplainedRows
from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.identity.signatures import sha256
from fedpact.models.builtin import Builtin
from fedpact.models.loading import read_model
from fedpact.models.predictor import Predictor
from fedpact.publisher.run_folder import EXPLANATION, MODEL
from fedpact.records import Record
from fedpact.scenario.earlier_run import OTHER_MODELS
from fedpact.scenario.job import Job
from fedpact.tables import read_bytes

FORMAT = 1
_MOST_ROWS, _MOST_IMAGES = 20_000, 1000


class ExplainedRun(Record):
    """Only the publisher's and the test rows go into it."""

    format: int = FORMAT
    model: str
    """The SHA-256 of the file that it is about."""
    label_column: str
    publisher_rows: int
    test_rows: int
    held_out: int
    """How many of those were owners' rows."""
    seeded: bool
    """Whether anyone can draw the noise again."""
    explanation: Explanation | None = None
    """None without test rows, and for a model that has diverged."""
    usual: UsualValues = ()


def other_models(folder: Path, model: Any) -> dict[str, Predictor]:
    """The publisher's own and the joint one, as far as the run has them."""
    return {name: read_model(folder / file, model) for name, file in OTHER_MODELS.items() if (folder / file).is_file()}


def explain_run(job: Job, contract: Contract, folder: Path, *, simulated: bool) -> None:
    """Write `EXPLANATION` for the model in `folder`, unless that was lost."""
    if not (folder / MODEL).is_file():
        return
    data, found = job.dataset, {}
    try:
        found = _on_test_rows(job, folder) if len(data.test) else {}
    except UnusableModel:
        pass  # the run's notes say so
    except InputError as error:  # owners are paid by now, and the report must still be written
        warn(f"The model is not explained. {error}")
    run = ExplainedRun(
        model=sha256(read_bytes(folder / MODEL)),
        label_column=job.scenario.training.label_column,
        publisher_rows=len(data.publisher),
        test_rows=len(data.test),
        held_out=data.held_out,
        seeded=contract.repeatable or (simulated and not contract.nonce),
        **found,
    )
    write_whole(folder / EXPLANATION, run.model_dump_json().encode())


def _on_test_rows(job: Job, folder: Path) -> dict[str, Any]:
    code, test, rng = None if isinstance(job.model, Builtin) else job.model, job.dataset.test, np.random.default_rng(0)
    model = read_model(folder / MODEL, code)
    is_table = bool(Explainer(model).columns)
    if len(test) > (most := _MOST_ROWS if is_table else _MOST_IMAGES):
        test = test.take(np.sort(rng.choice(len(test), most, replace=False)))
    explainer = Explainer(model, other_models(folder, code) if is_table else {}, effort=BRIEF)
    explanation = explainer.explain(ExplainedRows(test.features, test), None, rng)
    usual = usual_values(explainer.columns, test.features, rng)
    reasons = explainer.reasons(None, usual, rng) if is_table else None
    return {"explanation": explanation.model_copy(update={"reasons": reasons}), "usual": usual}


def explained_run(folder: Path) -> ExplainedRun | None:
    """None unless `folder` has one for the model that it holds."""
    path, model = folder / EXPLANATION, folder / MODEL
    if not (path.is_file() and model.is_file()):
        return None
    run = read_format(path, ExplainedRun, read_bytes(path), FORMAT)
    return run if run.model == sha256(read_bytes(model)) else None
