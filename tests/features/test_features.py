"""Text and images, with and without pretrained models."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from clipping import clipped, clipped_by_a_loop
from cohorts import accepted, at_home, client_of
from kymatio.scattering2d.frontend.torch_frontend import ScatteringTorch2D
from networks import classes
from PIL import Image
from safetensors.numpy import load_file
from sklearn.datasets import load_digits

import fedpact
from fedpact import batches
from fedpact.data.owner_file import read_owner_file
from fedpact.data.selection import chosen_rows
from fedpact.features import extracting, pretrained
from fedpact.features.scattering import scattering
from fedpact.models.vetting import learner_for
from fedpact.scenario.datasets import load_dataset
from fedpact.user_code import import_torchvision

MINILM, RESNET = "sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"


def scenario(dataset, rows=60, **training):
    return fedpact.Scenario(
        publisher={"name": "P", "purpose": "To try."},
        market={"solver": "agreed", "owners": [{"name": name, "rows": rows, "agreed_pay": 5} for name in "AB"]},
        privacy={"tiers": [{"name": "open", "epsilon": 8}]},
        training={"dataset": dataset, "rounds": 3, **training},
    )


def reviews(count=200):
    rng = np.random.default_rng(0)
    label = rng.choice(["good", "bad"], count)
    words = {"good": ["lovely", "tasty", "superb"], "bad": ["stale", "awful", "rancid"]}
    texts = [
        f"The {rng.choice(['tea', 'jam', 'pie'])} number {row} was {rng.choice(words[kind])}" + " indeed" * (row % 25)
        for row, kind in enumerate(label)
    ]
    return pd.DataFrame(
        {"review": texts, "label": label, "owner": np.resize([*"AAABBB", *["publisher", "test"] * 2], count)}
    )


def write_images(folder, count=200):
    digits, owners = load_digits(n_class=3), np.resize([*"AAABBB", *["publisher", "test"] * 2], count)
    for row, owner in enumerate(owners):
        (place := folder / owner / f"digit {digits.target[row]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray((digits.images[row] * 15).astype(np.uint8)).save(place / f"{row}.png")
    return folder


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 9, 14)])
def test_scattering_is_kymatios(shape):
    images = torch.rand(3, *shape, generator=torch.Generator().manual_seed(0))
    assert (scattering(images) - ScatteringTorch2D(2, shape[1:])(images).flatten(1, 2)).abs().max() < 1e-4


@pytest.mark.slow
def test_sentences_need_no_download_and_go_beside_other_columns(tmp_path):
    table = reviews().assign(stars=np.arange(200) % 5)
    assert fedpact.run(scenario(table), tmp_path).accuracy > 0.9
    assert (fedpact.load_model(tmp_path).predict(table) == table.label).mean() > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("features", ["raw", "scattering"])
def test_a_real_owner_trains_on_a_folder_of_images(tmp_path, features, caplog):
    photos = write_images(tmp_path / "photos")
    run = fedpact.run(scenario(photos, features=features), tmp_path / "run")
    files = sorted(photos.glob("A/*/*.png"))
    assert run.accuracy > 0.9
    assert (fedpact.load_model(tmp_path / "run").predict(files) == [file.parent.name for file in files]).mean() > 0.9
    (photos / "A/digit 0/cut.png").write_bytes(files[0].read_bytes()[:40])
    shutil.move(photos / "A", tmp_path / "A")
    sale = scenario(photos, features=features)
    path = accepted(tmp_path, sale, lambda _, file: shutil.copytree(tmp_path / "A", file.with_name("data")))["A"]
    with at_home(path):
        assert fedpact.check(path.parent, data=tmp_path / "A").rows == 60
    assert len(client_of(path, data=tmp_path / "A").respondent.holdings.examples) == 60 and "cut.png" in caplog.text


@pytest.mark.slow
def test_features_are_those_by_hand_are_kept_and_do_not_sway_the_choice_of_rows(tmp_path, monkeypatch):
    import_torchvision()
    from transformers import AutoModel, AutoTokenizer

    table = reviews()
    encoder = load_dataset(scenario(table, features=MINILM)).encoder
    table[:50].to_csv(tmp_path / "all.csv")
    table[1:50].to_csv(tmp_path / "fewer.csv")
    whole, fewer = (
        read_owner_file(tmp_path / f"{name}.csv", encoder, "label", private=True).examples for name in ("all", "fewer")
    )
    tokens = AutoTokenizer.from_pretrained(MINILM)(table.review[7], return_tensors="pt")
    by_hand = AutoModel.from_pretrained(MINILM)(**tokens).last_hidden_state[0].mean(0).detach().numpy()
    assert whole.features[7] == pytest.approx(by_hand / np.linalg.norm(by_hand), abs=1e-5)
    assert set(chosen_rows(whole, "A", 20, 50)) - {0} == set(chosen_rows(fewer, "A", 20, 50) + 1)

    monkeypatch.setattr(extracting, "network_of", lambda _: pytest.fail("The features were not kept."))
    assert (
        read_owner_file(tmp_path / "all.csv", encoder, "label", private=True).examples.features == whole.features
    ).all()
    with pytest.raises(fedpact.InputError, match="pins"):
        pretrained.network_of(encoder.extractor.model_copy(update={"sha256": "0" * 64}))
    with pytest.raises(fedpact.InputError, match="hf download"):
        pretrained.network_of(encoder.extractor.model_copy(update={"source": "nobody/nothing"}))


def lora(outputs):
    import_torchvision()
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForSequenceClassification

    quiet = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0, "num_hidden_layers": 2}
    base = AutoModelForSequenceClassification.from_pretrained(MINILM, num_labels=outputs, **quiet)
    return get_peft_model(base, LoraConfig(task_type="SEQ_CLS", r=4, init_lora_weights=False))


@pytest.mark.slow
def test_lora_with_attention_masks_gives_what_a_loop_does():
    torch.manual_seed(0)
    module, labels = lora(2).train(), torch.randint(2, (6,))
    tokens = torch.randint(1000, 2000, (6, 32)) * (torch.arange(32) < torch.tensor([[3], [9], [16], [20], [32], [32]]))
    expected = clipped_by_a_loop(module, tokens, labels, 0.01, attention_mask=tokens > 0)
    path = learner_for(module, tokens, labels, classes(2), private=True)
    assert path.vectorised and not path.copied
    assert (clipped(path, tokens, labels, 0.01) - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.slow
def test_a_lora_run_saves_no_frozen_weight_and_takes_raw_text(tmp_path):
    table, plain = reviews(100), {"tune": False, "warm_start": False, "rounds": 1, "local_steps": 1}
    own = scenario(table, 30, model=lora, tokenizer=MINILM, max_tokens=16, **plain)
    own = fedpact.load(
        own,
        {
            "publisher.baseline": "none",
            "training.dataset": table.drop(table.index[table.owner == "publisher"][8:]),
        },
    )
    run = fedpact.run(own, tmp_path)
    assert sum(value.size for value in load_file(tmp_path / "model.safetensors").values()) < 20_000
    test = table[table.owner == "test"]
    assert (fedpact.load_model(tmp_path, lora).predict(list(test.review)) == test.label).mean() == run.accuracy
    other = lora(2)
    other.get_input_embeddings().weight.data += 1
    with pytest.raises(fedpact.InputError, match="frozen weights"):
        fedpact.load_model(tmp_path, other)


@pytest.mark.slow
def test_resnet_with_frozen_batch_norm_gives_what_a_loop_does():
    import_torchvision()
    import timm

    module = timm.create_model(f"hf-hub:{RESNET}", pretrained=True, num_classes=3).eval()
    images, labels = torch.randn(3, 3, 32, 32), torch.tensor([0, 1, 2])
    expected = clipped_by_a_loop(module, images, labels, 0.1)
    path = learner_for(module, images, labels, classes(3), private=True)
    assert not path.copied and (clipped(path, images, labels, 0.1) - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.slow
def test_arrays_on_the_disk_and_batches_in_parts_give_the_same_run(tmp_path, monkeypatch):
    digits = load_digits()
    owners = np.resize([*"AAAABBBB", "publisher", "test"], 1500)
    np.savez_compressed(
        tmp_path / "d.npz", features=np.asfortranarray(digits.images[:1500]), label=digits.target[:1500], owner=owners
    )
    shutil.copy(tmp_path / "d.npz", tmp_path / "e.npz")
    fedpact.run(scenario(tmp_path / "d.npz", 600), tmp_path / "memory")
    monkeypatch.setattr(batches, "MOST_IN_MEMORY", 10_000)
    monkeypatch.setattr(batches, "_BATCH_VALUES", 3000)
    monkeypatch.setattr("fedpact.algorithms.sgd.local_steps._VALUES_AT_ONCE", 9000)
    fedpact.run(scenario(tmp_path / "e.npz", 600), tmp_path / "disk")
    assert isinstance(load_dataset(scenario(tmp_path / "e.npz", 600)).owners.features.base, np.memmap)
    first, second = (load_file(tmp_path / name / "model.safetensors") for name in ("memory", "disk"))
    assert first["1.weight"] == pytest.approx(second["1.weight"], abs=1e-4)
