import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy import special

import fedpact
from fedpact.data.columns import Column
from fedpact.data.encoder import Encoder
from fedpact.features.extractor import Extractor
from fedpact.models.builtin import Builtin
from fedpact.models.metadata import ModelMetadata
from fedpact.models.trees.bins import BinnedColumn
from fedpact.models.trees.ensemble import Ensemble, Term
from fedpact.models.trees.links import link_for
from fedpact.models.trees.partitions import Grid

COLUMNS = (Column(name="age"), Column(name="town", categories=("Bath", "York")))
ENCODER = Encoder(shape=(3,), columns=COLUMNS, centre=(40, 0, 0), classes=("no", "yes"), class_shares=(0.5, 0.5))
METADATA = ModelMetadata(encoder=ENCODER, metric="accuracy", builtin=Builtin("trees", 1, (1, 1)), is_ensemble=True)
# The log odds are 0.1 for each year over 40, and 2 more in York.
MODEL = Ensemble(
    ENCODER,
    link_for(ENCODER.target),
    (BinnedColumn(0), BinnedColumn(1, 2)),
    np.zeros(1),
    np.array([[0.1, 0, 0]]),
    (Term(Grid.of([1], [np.array([0, 0, 1])]), np.array([[0.0, 2.0]])),),
)
ROWS = pd.DataFrame({"town": ["York", "Bath", "Bath"], "age": [35, 35, 43]})


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "model.safetensors").write_bytes(MODEL.file(METADATA))
    return path


def test_a_saved_ensemble_answers_for_raw_rows(file):
    model = fedpact.load_model(file.parent)
    assert (model.classes, list(model.predict(ROWS))) == (("no", "yes"), ["yes", "no", "yes"])
    assert model.probabilities(ROWS)[:, 1] == pytest.approx(special.expit([1.5, -0.5, 0.3]))
    with pytest.raises(fedpact.InputError, match="town"):
        model.predict(ROWS[["age"]])


@pytest.mark.parametrize("name", MODEL.arrays())
@pytest.mark.parametrize("damage", [lambda a: None, lambda a: np.append(a, 1), lambda a: a.astype(np.float16)])
def test_a_damaged_ensemble_is_named(file, name, damage):
    with np.errstate(over="ignore"):
        arrays = MODEL.arrays() | {name: damage(MODEL.arrays()[name])}
    kept = {key: array for key, array in arrays.items() if array is not None}
    safetensors.numpy.save_file(kept, file, {"fedpact": METADATA.model_dump_json()})
    with pytest.raises(fedpact.InputError, match=r"model\.safetensors is damaged: .* Restore it"):
        fedpact.load_model(file)


def test_a_file_that_is_cut_short_is_named(file):
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(fedpact.InputError, match="is not a model that fedpact saved"):
        fedpact.load_model(file)


@pytest.mark.parametrize(
    ("metadata", "encoder", "number"),
    [
        ({}, {}, 1),
        ({}, {"extractor": Extractor(kind="words")}, 2),
        ({"is_ensemble": True}, {}, 3),
        ({}, {"extractor": Extractor(kind="words", any_script=True)}, 3),
        ({}, {"columns": (Column(name="age", duration="h:mm"), COLUMNS[1])}, 3),
    ],
)
def test_metadata_keeps_out_just_the_releases_that_would_misread_it(metadata, encoder, number):
    made = ModelMetadata(encoder=ENCODER.model_copy(update=encoder), metric="auc", builtin=None, **metadata)
    assert json.loads(made.model_dump_json())["format"] == number
