"""onnxruntime gives the scores that Python gives, from raw columns."""

import json
import unicodedata
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import cli, python
from saved_models import TARGETS, ensemble_of, loans, metadata_of, saved

import fedpact
from fedpact.data.columns import Column
from fedpact.data.encoder import Encoder
from fedpact.features.extractor import Extractor
from fedpact.models.blend import OWN_PREFIX, Blend
from fedpact.models.building import build_model
from fedpact.models.builtin import Builtin
from fedpact.models.metadata import ModelMetadata
from fedpact.models.network_predictor import model_file
from fedpact.models.scaling import KNOTS, OutputScaling
from fedpact.models.trees.ensemble import Ensemble
from fedpact.models.trees.links import link_for
from fedpact.tables.gaps import Gaps


def exported(path):
    result = fedpact.export(path, path.with_suffix(".onnx"))
    onnx.checker.check_model(result.file, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(result.file, options)

    def run(rows):
        if isinstance(rows, np.ndarray):
            return session.run(None, {"features": rows})
        types = {"string": object, "double": float}
        return session.run(None, {one.name: rows[one.name].to_numpy(types[one.type]) for one in result.inputs})

    return run


def assert_agree(path, rows, tolerance=1e-5):
    model, (prediction, *chances) = fedpact.load_model(path), exported(path)(rows)
    if model.classes:
        assert prediction.tolist() == model.predict(rows, anyway=True).tolist()
        assert chances[0] == pytest.approx(model.probabilities(rows, anyway=True), abs=tolerance, rel=0)
    else:
        assert prediction == pytest.approx(model.predict(rows, anyway=True), abs=tolerance, rel=0)


def odd_loans():
    rows = loans(600, 5)
    rows.loc[:3, "town"] = ["Paris", " BATH", "NA", "st  ives."]
    rows.loc[4:6, "debt_ratio"] = [9999, 1e35, 500]
    rows.loc[7:9, "opened"] = ["", "2020-02-29 13:45:10", "31/12/9999"]
    return rows


@pytest.mark.parametrize("kind", TARGETS)
def test_an_ensemble_agrees(tmp_path, kind):
    path, rows = saved(tmp_path, kind, metric="balanced_accuracy" if kind == "two classes" else "auc"), odd_loans()
    assert_agree(path, rows)
    model = fedpact.load_model(path)
    features = model.features_of(rows)
    assert model.outputs_of(features) == pytest.approx(ensemble_of(kind).outputs(features), abs=1e-5)


def test_one_row_and_a_whole_number_of_parts_are_scored_alike(tmp_path):
    run, rows = exported(saved(tmp_path)), loans(512)
    assert run(rows[-1:])[1] == pytest.approx(run(rows)[1][-1:], abs=1e-12)


def network(folder, metadata, own=None):
    torch.manual_seed(0)
    state = build_model(metadata.builtin, metadata.encoder, 0).state_dict()
    state = {key: value + 0.1 * torch.randn(value.shape) for key, value in state.items()}
    state |= {
        OWN_PREFIX + key: torch.tensor(array).contiguous() for key, array in (own.arrays() if own else {}).items()
    }
    (path := folder / "model.safetensors").write_bytes(model_file(metadata, state))
    return path


@pytest.mark.parametrize(
    ("kind", "model", "keys"),
    [
        ("three classes", "linear", {"scaling": OutputScaling(factor=1.3, offsets=(0.1, 0, -0.2))}),
        ("an amount", "mlp", {"power": 1.5, "scaling": OutputScaling.along(np.tanh(KNOTS))}),
        ("two classes", "mlp", {"blend": Blend(share=0.6, factor=1.2, own_factor=0.9, shifts=(0.1, 0))}),
        ("a number", "mlp", {"blend": Blend(share=0.3, factor=1.1, shifts=(0.2,), lowest=0.1)}),
    ],
)
def test_a_network_agrees(tmp_path, kind, model, keys):
    own = ensemble_of(kind) if "blend" in keys else None
    metadata = metadata_of(
        kind, builtin=Builtin(model, 8, (2, 3)), is_ensemble=False, own=own and metadata_of(kind), **keys
    )
    assert_agree(network(tmp_path, metadata, own), odd_loans(), 1e-5 * metadata.encoder.label_scale)


@pytest.mark.parametrize("shape", [(9, 8), (3, 8, 8)])
def test_a_convolutional_network_agrees(tmp_path, shape):
    images = np.random.default_rng(0).random((20, *shape))
    encoder = Encoder.fit(images, np.arange(20) % 2, ("0", "1"))
    metadata = ModelMetadata(encoder=encoder, metric="accuracy", builtin=Builtin("cnn", 8, (2, 3)))
    assert_agree(network(tmp_path, metadata), images)


def of_one_column(folder, column, scale=1.0, **keys):
    """A regression that gives a number itself, and a category's place."""
    encoder = Encoder(shape=(column.width,), columns=(column,), centre=(0,) * column.width, scale=(scale,), **keys)
    blank = Ensemble.constant(encoder, link_for(encoder.target), (), np.zeros(1))
    model = replace(blank, slopes=scale * np.arange(1.0, column.width + 1)[None])
    metadata = ModelMetadata(encoder=encoder, metric="r2", builtin=None, is_ensemble=True)
    (path := folder / "model.safetensors").write_bytes(model.file(metadata))
    return path


@pytest.mark.parametrize(
    "names",
    [
        ("Gießen", "Zürich", "St Ives", "a+b (c)", "東京", "None", "b'old'"),
        ("no", "yes"),
        ("", "-", "-3", "007", "12", "6"),
        ("AA", "Aa", "aa", "01", "001", "NA", "None"),
    ],
)
def test_each_spelling_of_a_category_is_read_alike(tmp_path, names):
    texts = [
        *names,
        "TRUE",
        "0",
        "1.0",
        "n",
        "old",
        "Ｓｔ\u00a0Ives",
        "1.200000000e+01",
        "7",
        "n/a",
        "?",
        "refused",
        "x",
    ]
    changes = [str.upper, str.lower, " {} ".format, "{}.".format, "{}.0".format, "0{}".format, "{}x".format]
    texts += [change(text) for text in texts for change in changes]
    texts += [unicodedata.normalize("NFD", text) for text in names]
    path = of_one_column(tmp_path, Column(name="prediction", categories=names, gaps=Gaps(words=("refused",))))
    rows = pd.DataFrame({"prediction": texts})
    wanted = fedpact.load_model(path).predict(rows, anyway=True)
    assert dict(zip(texts, exported(path)(rows)[0], strict=True)) == dict(zip(texts, wanted, strict=True))


@pytest.mark.parametrize(
    ("keys", "decimal", "read", "unread"),
    [
        ({"unit": "$"}, None, {"$1,234": 1234, "-$5.50": -5.5, "$ 1,234,567.5": 1234567.5, "7": 7}, ["($5)", "€5"]),
        ({"unit": "€"}, None, {"1.234,5 €": 1234.5, "12,5€": 12.5, "€0.125": 0.125, "NA": 0}, ["1.234 €", "1,234"]),
        ({"unit": "€"}, ",", {"1.234 €": 1234, "1,234": 1.234, "5": 5}, ["five"]),
        ({"unit": "%"}, None, {"45%": 0.45, "12,5 %": 0.125, "150%": 1.5, "0.3": 0.3, "1.234%": 0.01234}, ["45"]),
        ({"unit": "days"}, None, {"1 day": 1, "3 days": 3}, ["3 weeks"]),
        (
            {"date": "%m/%d/%Y"},
            None,
            {"1/2/1970": 1, "2000-03-01T12:00": 11017.5},
            ["2/29/1900", "13/1/2000", "1/2/70"],
        ),
        ({"date": "%d.%m.%Y"}, None, {"1.2.1970": 31, "31.12.1969 18:00:00": -0.25}, ["2020-01-01T00:00+01:00"]),
        ({}, None, {2.5: 2.5}, [np.inf]),
    ],
)
def test_a_cell_is_read_rightly_or_stops_the_runtime(tmp_path, keys, decimal, read, unread):
    run = exported(of_one_column(tmp_path, Column(name="x", **keys), 1e6, decimal=decimal))
    assert run(pd.DataFrame({"x": list(read)}))[0] == pytest.approx(list(read.values()))
    for cell in unread:
        with pytest.raises(Exception, match="The column x has a cell that is not read"):
            run(pd.DataFrame({"x": [*read, cell]}))


@pytest.mark.parametrize(
    ("encoder", "words"),
    [
        ({"columns": (Column(name="remark", text=2),), "extractor": Extractor(kind="words")}, "column remark"),
        ({"extractor": Extractor(kind="words")}, "extractor 'words'"),
        ({}, "network of your own"),
    ],
)
def test_what_cannot_be_exported_is_named(tmp_path, encoder, words):
    metadata = ModelMetadata(encoder=Encoder(shape=(2,), **encoder), metric="r2", builtin=None)
    (tmp_path / "model.safetensors").write_bytes(model_file(metadata, {}))
    with pytest.raises(fedpact.InputError, match=f"{words} cannot be exported"):
        fedpact.export(tmp_path, tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


@pytest.mark.slow
def test_the_command_writes_what_needs_no_fedpact(tmp_path):
    path, row = saved(tmp_path), loans(1)
    (tmp_path / "model-card.html").write_text("its metadata")
    assert "A percentage" in cli("export", tmp_path, tmp_path / "risk.onnx").stdout
    assert (tmp_path / "risk-card.html").read_text() == "its metadata"
    code = (
        "import sys; sys.modules['fedpact'] = sys.modules['onnx'] = None; import onnxruntime;"
        f"from numpy import array, nan; row = {row.astype({'age': float}).to_dict('list')};"
        "row = {name: array(cells) for name, cells in row.items()};"
        "print(onnxruntime.InferenceSession('risk.onnx').run(None, row)[1].tolist())"
    )
    found = json.loads(python(code, cwd=tmp_path, check=True).stdout)
    assert np.array(found) == pytest.approx(fedpact.load_model(path).probabilities(row), abs=1e-5)
    assert cli("export", tmp_path, path).exit_code == 2
