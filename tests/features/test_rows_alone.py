"""One row changes no other's features by a single bit, and one that fails stops nothing."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from tiny_models import image_model, sentences, text_model, timm_model

import fedpact
from fedpact.data.columns import Column
from fedpact.data.encoder import Encoder
from fedpact.data.owner_file import read_owner_file
from fedpact.features.extracting import extract
from fedpact.features.extractor import Extractor
from fedpact.features.pretrained import describe
from fedpact.features.scattering import normalised, scattering

slow = pytest.mark.slow
EXTRACTORS = [
    pytest.param(lambda _: Extractor(kind="words"), id="words", marks=slow),
    pytest.param(lambda _: Extractor(kind="pixels", image_shape=(1, 9, 9)), id="pixels"),
    pytest.param(lambda _: Extractor(kind="scattering", image_shape=(3, 12, 12)), id="scattering"),
    pytest.param(lambda at: describe(str(text_model(at))), id="text", marks=slow),
    pytest.param(lambda at: describe(str(text_model(at, mask=False))), id="text with no mask", marks=slow),
    pytest.param(lambda at: describe(str(text_model(at)), tokens=12), id="tokens", marks=slow),
    pytest.param(lambda at: describe(str(image_model(at))), id="image", marks=slow),
    pytest.param(lambda at: describe(str(timm_model(at))), id="timm", marks=slow),
]


@pytest.mark.parametrize("make", EXTRACTORS)
def test_a_rows_features_do_not_depend_on_the_others(tmp_path, make):
    extractor, rng = make(tmp_path), np.random.default_rng(0)
    if extractor.reads_text:
        rows = np.array([*sentences(rng, 24, 60), "tea", "", "jam " * 100], dtype=object)
    else:
        rows = rng.normal(100, 50, (27, 3, 12, 12)).astype(np.float32)
        rows[-1], rows[-2], rows[-3] = np.nan, 1e30, 0
    first_alone = extract(extractor, rows[:1])
    with np.errstate(all="ignore"):
        whole = extract(extractor, rows)
        assert len(np.unique(whole[:24], axis=0)) > 3
        for count in (1, 7, 26):
            some = rng.permutation(len(rows))[:count]
            np.testing.assert_array_equal(extract(extractor, rows[some]), whole[some])
        np.testing.assert_array_equal(extract(extractor, rows), whole)  # from the cache
    np.testing.assert_array_equal(first_alone, whole[:1])


@slow
def test_a_network_that_rebuilds_itself_for_a_short_text_is_put_back(tmp_path):
    text_model(tmp_path, kind="BigBird", block_size=2, num_random_blocks=1, initializer_range=1.0)
    from transformers import AutoModel, AutoTokenizer

    long = " ".join(sentences(np.random.default_rng(0), 5))
    tokens = AutoTokenizer.from_pretrained(tmp_path)(long, return_tensors="pt")
    mean = AutoModel.from_pretrained(tmp_path)(**tokens).last_hidden_state[0].mean(0).detach()
    assert extract(describe(str(tmp_path)), ["tea", long])[1] == pytest.approx((mean / mean.norm()).numpy(), abs=1e-5)


def test_scattered_images_come_back_in_their_order():
    images = np.random.default_rng(0).integers(256, size=(300, 1, 8, 8), dtype=np.uint8)
    images[50:80] = images[50]
    expected = normalised(scattering(torch.from_numpy(images / 255))).flatten(1).numpy()
    found = extract(Extractor(kind="scattering", image_shape=(1, 8, 8)), images, keep=False)
    assert found == pytest.approx(expected, abs=1e-3)


@slow
def test_a_word_that_the_table_lacks_costs_its_own_row_alone(tmp_path):
    extractor = describe(str(text_model(tmp_path / "model", missing=1)))
    encoder = Encoder(shape=(16,), columns=[Column(name="text", text=16)], classes=("a", "b"), extractor=extractor)
    table = pd.DataFrame({"text": sentences(np.random.default_rng(0), 30), "label": "a"})
    table.drop(4).to_csv(tmp_path / "without.csv", index=False)
    table.loc[4, "text"] = "tea was rare"
    table.to_csv(tmp_path / "with.csv", index=False)
    without = read_owner_file(tmp_path / "without.csv", encoder, "label", private=True)
    for _ in ("computed", "from the cache"):
        found = read_owner_file(tmp_path / "with.csv", encoder, "label", private=True)
        assert ["row 6, column text gives no features" in fault for fault in found.faults] == [True]
        np.testing.assert_array_equal(found.examples.features, without.examples.features)
    with pytest.raises(fedpact.InputError, match="row 6, column text gives no features"):
        read_owner_file(tmp_path / "with.csv", encoder, "label", private=False)


@slow
def test_an_image_that_a_network_cannot_take_costs_its_own_row_alone(tmp_path):
    extractor = describe(str(timm_model(tmp_path / "model")))
    (folder := tmp_path / "photos/a").mkdir(parents=True)
    for name, size in {"0": (8, 8), "2 long": (1, 5000), "3": (9, 7)}.items():
        Image.new("L", size, 20 * size[0]).save(folder / f"{name}.png")
    (folder / "1 cut.png").write_bytes(b"\x89PNG")
    good = extract(extractor, [folder / "0.png", folder / "3.png"])
    encoder = Encoder(shape=good.shape[1:], classes=("a", "b"), extractor=extractor)
    found = read_owner_file(folder.parent, encoder, "label", private=True)
    assert ["1 cut.png" in found.faults[0], "2 long.png" in found.faults[1], len(found.faults)] == [True, True, 2]
    np.testing.assert_array_equal(found.examples.features, good)
