"""A pretrained model is made of its hashed files, and of nothing that lies beside them or that they point at."""

import hashlib
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny_models import edit, text_model, timm_model

import fedpact
from fedpact.data.columns import Column
from fedpact.data.encoder import Encoder
from fedpact.features import model_files
from fedpact.features.extracting import extract
from fedpact.features.extractor import Extractor
from fedpact.features.pretrained import describe, network_of
from fedpact.models.builtin import Builtin
from fedpact.models.metadata import ModelMetadata
from fedpact.models.network_predictor import model_file

pytestmark = pytest.mark.slow
TEXTS, IMAGES = ["tea was very good", "jam"], np.random.default_rng(0).integers(256, size=(2, 3, 32, 32), dtype="uint8")


def features(extractor):
    network_of.cache_clear()
    return extract(extractor, TEXTS if extractor.reads_text else IMAGES)


def by_hand(folder):
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    means = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0).detach() for text in TEXTS]
    return np.array([(mean / mean.norm()).numpy() for mean in means])


@pytest.mark.parametrize("make", [text_model, timm_model])
def test_no_file_beside_the_hashed_ones_counts(tmp_path, make):
    extractor = describe(str(folder := make(tmp_path / "model")))
    expected = features(extractor)
    other = {key: value + 1 for key, value in load_file(folder / "model.safetensors").items()}
    for name in ("pytorch_model.bin", "model.pth", "adapter_model.bin"):
        torch.save(other, folder / name)
    for name in ("adapter_config.json", "added_tokens.json", "aaa.safetensors", "chat_template.jinja"):
        (folder / name).write_text("damaged")
    np.testing.assert_array_equal(features(extractor), expected)
    (folder / "config.json").write_text((folder / "config.json").read_text() + " ")
    with pytest.raises(fedpact.InputError, match="pins"):
        features(extractor)


def test_settings_of_transformers_lead_to_no_other_file(tmp_path):
    expected, folder = by_hand(text_model(tmp_path / "model")), tmp_path / "model"
    torch.save({}, folder / "adapter_model.bin")
    (elsewhere := tmp_path / "tokenizer.1.0.0.json").write_text("damaged")
    edit(folder / "config.json", transformers_weights="adapter_model.bin", configuration_files=["config.1.0.0.json"])
    edit(folder / "config.json", attn_implementation="none such")
    edit(folder / "tokenizer_config.json", fast_tokenizer_files=[str(elsewhere)], tokenizer_file=str(elsewhere))
    assert features(describe(str(folder))) == pytest.approx(expected, abs=1e-6)


def test_settings_of_timm_lead_to_no_other_file(tmp_path):
    import timm

    folder, other = timm_model(tmp_path / "model"), timm_model(tmp_path / "other", seed=1)
    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model(torch.stack([transform(torch.from_numpy(image) / 255) for image in IMAGES])).detach().numpy()
    weights = str(other / "model.safetensors")
    overlay = {"file": weights, "source": ""}
    edit(
        folder / "config.json",
        model_args={"img_size": 32, "checkpoint_path": weights, "pretrained_cfg_overlay": overlay},
    )
    found = features(describe(str(folder)))
    assert np.abs(found - expected).max() < 0.2 * np.abs(found - features(describe(str(other)))).max()
    edit(folder / "config.json", architecture=f"local-dir:{other}")
    with pytest.raises(fedpact.InputError, match="not pinned"):
        features(describe(str(folder)))


def test_shards_are_read_only_if_they_are_pinned(tmp_path):
    from transformers import AutoModel

    folder = text_model(tmp_path / "model")
    model = AutoModel.from_pretrained(shutil.copytree(folder, tmp_path / "whole"))
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size="5KB")
    assert features(describe(str(folder))) == pytest.approx(by_hand(tmp_path / "whole"), abs=1e-6)
    edit(folder / "model.safetensors.index.json", weight_map={"any": "../whole/model.safetensors"})
    with pytest.raises(fedpact.InputError, match="pinned shards"):
        features(describe(str(folder)))


def test_a_folder_is_found_again_though_its_path_is_not_stored(tmp_path, monkeypatch):
    stored = describe(str(text_model(tmp_path / "model"))).model_dump_json()
    monkeypatch.setattr(model_files, "_places", {})  # as in a later process
    assert tmp_path.name not in stored
    assert features(Extractor.model_validate_json(stored)) == pytest.approx(by_hand(tmp_path / "model"), abs=1e-6)


def test_an_extractor_of_release_0_2_has_a_path_and_no_list_of_files(tmp_path, monkeypatch):
    monkeypatch.setattr(model_files, "_remembered", lambda _: None)
    folder, digest = text_model(tmp_path / "model"), hashlib.sha256()
    for file in sorted(folder.iterdir()):
        digest.update(file.name.encode() + hashlib.sha256(file.read_bytes()).digest())
    old = Extractor(kind="text", source=str(folder), sha256=digest.hexdigest())
    assert features(old) == pytest.approx(by_hand(folder), abs=1e-6)


def test_a_saved_model_finds_its_network_beside_it(tmp_path):
    extractor, linear = describe(str(text_model(tmp_path / "model"))), Builtin("linear", 1, (1, 1))
    encoder = Encoder(shape=(16,), columns=[Column(name="text", text=16)], classes=("a", "b"), extractor=extractor)
    module, metadata = linear((16,), 2), ModelMetadata(encoder=encoder, metric="accuracy", builtin=linear)
    (tmp_path / "model.safetensors").write_bytes(model_file(metadata, module.state_dict()))
    expected = module(torch.from_numpy(by_hand(tmp_path / "model"))).softmax(1).detach().numpy()
    (tmp_path / "model").rename(tmp_path / "pretrained")
    network_of.cache_clear()
    assert fedpact.load_model(tmp_path).probabilities(TEXTS) == pytest.approx(expected, abs=1e-5)
