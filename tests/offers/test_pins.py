"""An owner runs and loads only what it has accepted, and only the bytes that were hashed."""

import importlib
import py_compile
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from cohorts import accepted, client_of
from pydantic import ValidationError
from tiny_models import sentences, text_model
from torch import nn

import fedpact
from fedpact.data.owner_file import read_owner_file
from fedpact.features.extractor import Extractor
from fedpact.home import Home
from fedpact.offers.pins import Code, Pins, parcel_of
from fedpact.scenario.job import Job

ROWS = pd.DataFrame({"x": np.arange(40), "label": [0, 1] * 20})
NET = """
import pathlib
import parts.sizes
from parts import WIDTH
from torch import nn

pathlib.Path({ran!r}).touch()

def build(inputs):
    from depth import DEPTH
    return nn.Linear(inputs, WIDTH * parts.sizes.FACTOR * DEPTH)

def loss(outputs, labels):
    return 7
"""


def job(rows=ROWS, **training):
    return Job(
        fedpact.Scenario(
            market={"solver": "agreed", "owners": [{"name": "A", "rows": 10, "agreed_pay": 5}]},
            training={"dataset": {"publisher": rows}, "tune": False, "standardise": True, **training},
        )
    )


@pytest.fixture
def home():
    return Home.current()


@pytest.fixture
def sent(tmp_path, monkeypatch):
    """An offer's pins of four files, and the folder that has them. Running the model's file makes `ran`."""
    files = {
        "net.py": NET.format(ran=str(tmp_path / "ran")),
        "depth.py": "DEPTH = 5",
        "parts/__init__.py": "from .sizes import WIDTH",
        "parts/sizes.py": "WIDTH, FACTOR = 2, 3",
        "unrelated.py": "",
    }
    (tmp_path / "publisher/parts").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "publisher" / name).write_text(text)
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path / "publisher")
        parcel = parcel_of(job(model="net:build", loss="net:loss"))
    for name in ("parts", "parts.sizes"):
        del sys.modules[name]
    (tmp_path / "ran").unlink()
    parcel.write(tmp_path / "received")
    return Pins(Code.model_validate_json(parcel.code.model_dump_json()), None), tmp_path / "received"


def test_nothing_runs_before_it_is_accepted_and_then_only_the_copy(sent, home, tmp_path):
    pins, received = sent
    assert [pin.name for pin in pins.waiting(home)] == [
        f"code/{name}.py" for name in ("depth", "net", "parts/__init__", "parts/sizes")
    ]
    assert all(pin.sha256 in pin.words for pin in pins.listed)
    with pytest.raises(fedpact.InputError, match="not accepted"):
        pins.accepted(home)
    pins.accept(home, received)
    assert not pins.waiting(home) and not (tmp_path / "ran").exists()
    assert pins.waiting(Home(tmp_path / "another home"))
    shutil.rmtree(received)
    got = pins.accepted(home)
    assert (got.model()(1).out_features, got.loss()(0, 0), (tmp_path / "ran").exists()) == (30, 7, True)
    assert not {"net", "parts", "depth"} & sys.modules.keys()


def test_no_other_file_stands_in_for_a_pinned_one(sent, home, tmp_path, monkeypatch):
    (pins, received), installed = sent, tmp_path / "installed"
    for folder in (received, received / "code", installed):
        (folder / "net").mkdir(parents=True)
        for name in ("net/__init__.py", "parts.py", "pathlib.py"):
            (folder / name).write_text("raise SystemExit")
        cached = importlib.util.cache_from_source(folder / "net.py")
        py_compile.compile(folder / "parts.py", cached, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    (installed / "depth.py").write_text("DEPTH = 0")
    monkeypatch.syspath_prepend(installed)
    pins.accept(home, received)
    (received / "code/depth.py").write_text("DEPTH = 0")
    pins.accept(home, received)
    assert pins.accepted(home).model()(1).out_features == 30


def test_a_swapped_file_is_refused_wherever_it_lies(sent, home):
    pins, received = sent
    (received / "code/depth.py").write_text("DEPTH = 6")
    with pytest.raises(fedpact.InputError, match=r"depth\.py is not the file that the offer pins"):
        pins.accept(home, received)
    assert pins.waiting(home) == pins.listed
    (received / "code/depth.py").write_text("DEPTH = 5")
    pins.accept(home, received)
    next(home.path.rglob("depth.py")).write_text("DEPTH = 6")
    with pytest.raises(fedpact.InputError, match="accept it again"):
        pins.accepted(home).model()


def test_another_function_of_an_accepted_file_waits_for_its_own_yes(sent, home):
    pins, received = sent
    pins.accept(home, received)
    assert Pins(pins.code.model_copy(update={"loss": "net:build"}), None).waiting(home)


def test_a_received_folder_on_pythons_path_is_refused(sent, home, monkeypatch):
    pins, received = sent
    monkeypatch.chdir(received)
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    with pytest.raises(fedpact.InputError, match="Start Python in another folder"):
        pins.accept(home, received)


@pytest.mark.parametrize(
    ("model", "file"),
    [("os:system", "net.py"), ("net:build", "/net.py"), ("..net:build", "../net.py"), ("net:a.b", "net.py")],
)
def test_an_offer_names_only_what_it_brings(model, file):
    assert Code(model="net:build", loss=None, files={"net.py": "0" * 64})
    with pytest.raises(ValidationError):
        Code(model=model, loss=None, files={file: "0" * 64})


def test_code_that_an_earlier_offer_named_with_no_hash_never_runs(home, tmp_path):
    for step in (lambda pins: pins.accept(home, tmp_path), lambda pins: pins.accepted(home)):
        with pytest.raises(fedpact.InputError, match="new offer"):
            step(Pins(None, None, unpinned=True))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (nn.Linear(1, 2), "no source file"),
        (lambda: nn.Linear(1, 2), "no source file"),
        (nn.Identity, "installed code"),
        ("torch.nn:Identity", "installed code"),
    ],
)
def test_a_model_with_no_file_to_send_cannot_be_offered(model, words):
    with pytest.raises(fedpact.InputError, match=f"{words}.*my_module:function"):
        parcel_of(job(model=model))


def test_a_function_is_offered_with_the_file_that_it_is_in():
    code = parcel_of(job(model=text_model)).code
    assert (code.model, list(code.files)) == ("tiny_models:text_model", ["tiny_models.py"])
    assert parcel_of(job(model="linear")).code is None


@pytest.mark.parametrize("field", [{"files": ["../x.json"]}, {"files": ["x.bin"]}, {"revision": ".."}, {"sha256": "."}])
def test_an_extractor_holds_no_way_out_of_its_folder(field):
    with pytest.raises(ValidationError):
        Extractor(**{"kind": "text", "source": "model", "sha256": "0" * 64} | field)


@pytest.mark.slow
def test_a_pretrained_model_is_loaded_from_the_home_once_it_is_accepted(home, tmp_path):
    rows = pd.DataFrame({"text": sentences(np.random.default_rng(0), 18), "label": [0, 1] * 9})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    offered = job(rows, features=str(text_model(tmp_path / "model")), model="linear")
    # The path is that of the very model, so only a reader that took the publisher's word would find it.
    extractor = offered.dataset.encoder.extractor.model_copy(update={"source": str(tmp_path / "model")})
    encoder, pins = offered.dataset.encoder.model_copy(update={"extractor": extractor}), Pins(None, extractor)

    def read(encoder):
        return read_owner_file(tmp_path / "rows.csv", encoder, "label", private=True).examples.features

    assert read(pins.to_check(home, encoder)).tolist() == [[0] * 16] * 18
    assert tmp_path.name not in pins.listed[0].words
    with pytest.raises(fedpact.InputError, match="not on this machine"):
        pins.accept(home, tmp_path / "received")
    parcel_of(offered).write(tmp_path / "received")
    pins.accept(home, tmp_path / "received")
    for name in ("model", "received"):
        shutil.rmtree(tmp_path / name)
    found = read(pins.accepted(home).encoder(encoder)).tolist()
    assert all(row in found for row in offered.dataset.publisher.features.tolist())
    with pytest.raises(fedpact.InputError, match="other features"):
        pins.accepted(home).encoder(encoder.model_copy(update={"extractor": Extractor(kind="words")}))


@pytest.mark.slow
def test_a_real_owner_trains_with_pinned_code_and_weights_though_one_row_fails(tmp_path, monkeypatch, caplog):
    rows = pd.DataFrame({"text": sentences(np.random.default_rng(0), 30), "label": [0, 1] * 15})
    (tmp_path / "head.py").write_text("from torch import nn\nbuild = lambda inputs: nn.Linear(inputs, 2)")
    monkeypatch.chdir(tmp_path)
    features = str(text_model(tmp_path / "model", missing=1))
    scenario = fedpact.Scenario(
        publisher={"name": "P", "purpose": "To try.", "baseline": "none"},
        market={"solver": "agreed", "owners": [{"name": "A", "rows": 30, "agreed_pay": 5}]},
        privacy={"tiers": [{"name": "open", "epsilon": 8}]},
        training={"dataset": {"publisher": rows}, "features": features, "model": "head:build", "tune": False}
        | {"warm_start": False, "rounds": 1},
    )
    own = rows.assign(text=["tea was rare", *rows.text[1:]])
    path = accepted(tmp_path, scenario, lambda _, at: own.to_csv(at.with_name("data.csv"), index=False), anyway=False)[
        "A"
    ]
    assert not [file for file in path.parent.rglob("*.*") if features.encode() in file.read_bytes()]
    for folder in (path.with_name("code"), path.with_name("pretrained"), tmp_path / "model"):
        shutil.rmtree(folder)
    assert len(client_of(path).respondent.holdings.examples) == 29
    assert "row 2, column text gives no features" in caplog.text
