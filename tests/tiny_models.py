"""Pretrained models of a few thousand weights, made on the spot."""

import json

import torch
from safetensors.torch import save_file

from fedpact.user_code import import_torchvision

WORDS = ["[PAD]", "[UNK]", "tea", "jam", "pie", "was", "good", "bad", "very", "rare"]
_SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def text_model(folder, *, mask=True, missing=0, kind="Bert", **settings):
    """Its table lacks the last `missing` of `WORDS`."""
    import_torchvision()
    import tokenizers
    import transformers

    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: n for n, w in enumerate(WORDS)}, "[UNK]"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    inputs = ["input_ids", *["attention_mask"] * mask]
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=splitter, pad_token="[PAD]", unk_token="[UNK]", model_input_names=inputs
    ).save_pretrained(folder)
    config = getattr(transformers, f"{kind}Config")(vocab_size=len(WORDS) - missing, **_SIZES, **settings)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
    return folder


def image_model(folder):
    """It hides a random part of each image, even in evaluation mode."""
    import_torchvision()
    import transformers

    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.ViTMAEModel(transformers.ViTMAEConfig(image_size=16, patch_size=4, **_SIZES)).save_pretrained(
            folder
        )
    return folder


def timm_model(folder, seed=0):
    import_torchvision()
    import timm

    folder.mkdir(exist_ok=True)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        save_file(timm.create_model("test_vit", img_size=32).state_dict(), folder / "model.safetensors")
    usual = {"input_size": [3, 32, 32], "num_classes": 1000, "classifier": "head", "first_conv": "patch_embed.proj"}
    settings = {"architecture": "test_vit", "model_args": {"img_size": 32}, "pretrained_cfg": usual}
    (folder / "config.json").write_text(json.dumps(settings))
    return folder


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def sentences(rng, count, longest=30):
    """None has the last of `WORDS`."""
    return [" ".join(rng.choice(WORDS[2:-1], rng.integers(3, longest))) for _ in range(count)]
