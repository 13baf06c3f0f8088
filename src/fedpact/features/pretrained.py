"""Pretrained networks from the Hugging Face Hub or a folder. No code of theirs is run, and no pickle is read."""

import hashlib
import importlib.util
import json
import os
import shlex
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.errors import InputError, missing_extra
from fedpact.features.extractor import Extractor
from fedpact.features.images import opened
from fedpact.user_code import import_torchvision

Network = Callable[[Sequence[Any]], NDArray[Any]]
"""From a batch of texts or images to a row for each."""

_SETTINGS = ["*.json", "*.txt", "*.model"]
_WEIGHTS = "*.safetensors"
_MOST_TOKENS = 512


def describe(source: str, *, tokens: int | None = None) -> Extractor:
    """The model that a scenario names, pinned by its hash. It is downloaded unless it is there.

    With a number of `tokens`, only its tokenizer is used.
    """
    is_folder = Path(source).is_dir()
    folder = Path(source) if is_folder else _cached(source, None, weights=not tokens) or _downloaded(source, not tokens)
    if not tokens and not any(folder.glob(_WEIGHTS)):
        raise InputError(f"{source} has no weights in the safetensors format, and pickles are not read. Name another.")
    reads_images = "pretrained_cfg" in _json(folder / "config.json") or (folder / "preprocessor_config.json").exists()
    return Extractor(
        kind="tokens" if tokens else "image" if reads_images else "text",
        source=source,
        revision=None if is_folder else folder.name,
        sha256=_hash(folder, weights=not tokens),
        length=tokens,
    )


def _hub() -> Any:
    if importlib.util.find_spec("transformers") is None:
        raise missing_extra("A pretrained model", "pretrained")
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")  # read as it is imported
    import huggingface_hub

    return huggingface_hub


def _cached(name: str, revision: str | None, *, weights: bool) -> Path | None:
    hub, files = _hub(), [*_SETTINGS, *[_WEIGHTS] * weights]
    try:
        folder = Path(hub.snapshot_download(name, revision=revision, allow_patterns=files, local_files_only=True))
    except (OSError, ValueError):
        return None
    return folder if not weights or any(folder.glob(_WEIGHTS)) else None


def _downloaded(name: str, weights: bool) -> Path:
    hub = _hub()
    try:
        return Path(hub.snapshot_download(name, allow_patterns=[*_SETTINGS, *[_WEIGHTS] * weights]))
    except Exception as error:
        raise InputError(
            f"{name!r} is no folder, and cannot be had from the Hugging Face Hub ({str(error).splitlines()[0][:200]}). "
            'Check the name, or give "raw", "scattering" or a folder that holds the model.'
        ) from error


def _hash(folder: Path, *, weights: bool) -> str:
    patterns = [*_SETTINGS, "1_Pooling/config.json", *[_WEIGHTS] * weights]
    digest = hashlib.sha256()
    for file in sorted(file for pattern in patterns for file in folder.glob(pattern)):
        with file.open("rb") as content:
            digest.update(
                file.relative_to(folder).as_posix().encode() + hashlib.file_digest(content, "sha256").digest()
            )
    return digest.hexdigest()


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path} is damaged. Get the model again.") from error


def _pinned_folder(extractor: Extractor) -> Path:
    """Whoever did not name the model has not asked for its download, so this only looks for it."""
    source, weights = extractor.source or "", extractor.kind != "tokens"
    if extractor.revision:
        places = [_cached(source, extractor.revision, weights=weights)]
        files = " ".join(f"--include '{pattern}'" for pattern in (*_SETTINGS, *[_WEIGHTS] * weights))
        mend = f"Fetch it with: hf download {shlex.quote(source)} --revision {shlex.quote(extractor.revision)} {files}"
    else:
        places, mend = [Path(source)], "Get its folder from the publisher, and put that in the current one."
    found = [place for place in (*places, Path(Path(source).name)) if place and place.is_dir()]
    if not found:
        raise InputError(f"The pretrained model {source} is not on this machine. {mend}")
    for place in found:
        if _hash(place, weights=weights) == extractor.sha256:
            return place
    raise InputError(f"{found[0]} does not hold the weights that the contract or the saved model pins. {mend}")


@lru_cache(maxsize=2)
def network_of(extractor: Extractor) -> Network:
    """Loaded from this machine, and only if its files have the pinned hash."""
    _hub()
    folder = _pinned_folder(extractor)
    import_torchvision()
    try:
        if "pretrained_cfg" in _json(folder / "config.json"):
            return _timm(folder)
        return _images(folder) if extractor.kind == "image" else _texts(folder, extractor.length)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{extractor.source} cannot be used for features: {error}. Name another model.") from error


def _transformer(folder: Path) -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    return transformers.AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False).float().eval()


def _texts(folder: Path, length: int | None) -> Network:
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False, padding_side="right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    if length:
        options = {"truncation": True, "max_length": length, "padding": "max_length", "return_tensors": "np"}
        return lambda texts: tokenizer(list(texts), **options)["input_ids"].astype(np.int32)
    model = _transformer(folder)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    most = _json(folder / "sentence_bert_config.json").get(
        "max_seq_length", min(tokenizer.model_max_length, _MOST_TOKENS)
    )
    by_first = _json(folder / "1_Pooling/config.json").get("pooling_mode_cls_token")

    @torch.inference_mode()
    def embed(texts: Sequence[str]) -> NDArray[Any]:
        batch = tokenizer(
            [text or " " for text in texts], truncation=True, max_length=most, padding=True, return_tensors="pt"
        )
        states = model(**batch).last_hidden_state
        pooled = states[:, 0] if by_first else (states * batch["attention_mask"][..., None]).sum(dim=1)
        return torch.nn.functional.normalize(pooled, dim=1).numpy()

    return embed


def _images(folder: Path) -> Network:
    import torch
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    model = _transformer(folder)
    model = getattr(model, "vision_model", model)

    @torch.inference_mode()
    def embed(images: Sequence[Any]) -> NDArray[Any]:
        batch = processor([opened(image).convert("RGB") for image in images], return_tensors="pt")
        # A checkpoint may lack its pooling layer, which is then random. Its last states never are.
        states = model(pixel_values=batch["pixel_values"]).last_hidden_state
        return (states.mean(dim=(2, 3)) if states.ndim == 4 else states.mean(dim=1)).numpy()

    return embed


def _timm(folder: Path) -> Network:
    if importlib.util.find_spec("timm") is None:
        raise missing_extra("A model of timm", "timm")
    import timm
    import torch
    from timm.data.config import resolve_model_data_config
    from timm.data.transforms_factory import create_transform

    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    transform = create_transform(**resolve_model_data_config(model))

    @torch.inference_mode()
    def embed(images: Sequence[Any]) -> NDArray[Any]:
        return model(torch.stack([transform(opened(image).convert("RGB")) for image in images])).numpy()

    return embed
