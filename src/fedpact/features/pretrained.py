"""Pretrained networks from the Hugging Face Hub or a folder. No code of theirs is run, and no pickle is read.

A network takes one example at a time, and is put back as it was after each. In a batch, a row could change another
through padding or through a layer that mixes rows, and weights can be chosen to magnify even a difference in rounding.
"""

import importlib.util
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.errors import InputError, missing_extra
from fedpact.events import warn
from fedpact.features import model_files
from fedpact.features.extractor import MOST_TOKENS, Extractor
from fedpact.features.images import opened
from fedpact.features.model_files import Files
from fedpact.features.settings import folder_for_a_library, settings_in
from fedpact.user_code import import_torchvision

Network = Callable[[Any], NDArray[Any]]
"""From one text or image to its row."""

_USUAL_TOKENS = 512
_MOST_OBLONG = 1000  # a network scales the shorter side up, and a longer image would then fill the memory


def describe(source: str, *, tokens: int | None = None) -> Extractor:
    """The model that a scenario names, pinned by its hash. It is downloaded unless it is there.

    With a number of `tokens`, only its tokenizer is used.
    """
    is_folder, weights = Path(source).is_dir(), not tokens
    if is_folder:
        folder = Path(source).resolve()
    else:
        folder = model_files.fetched(source, None, weights=weights) or model_files.downloaded(source, weights=weights)
    names = model_files.names_in(folder, weights=weights)
    if weights and "adapter_config.json" in names:
        warn(f"The adapter in {source} is not used. To use it, merge it into the model's weights.")
    files = model_files.read_files(folder, [name for name in names if not name.startswith("adapter_")])
    if weights and not any(name.endswith(".safetensors") for name in files):
        raise InputError(f"{source} has no weights in the safetensors format, and pickles are not read. Name another.")
    try:
        reads_images = _is_of_timm(files) or "preprocessor_config.json" in files
    except ValueError as error:
        raise InputError(f"{source} cannot be used: {error}. Get the model again.") from error
    sha256 = model_files.hash_of(files)
    if is_folder:
        model_files.remember_place(sha256, folder)
    return Extractor(
        kind="tokens" if tokens else "image" if reads_images else "text",
        source=folder.name if is_folder else source,
        revision=None if is_folder else folder.name,
        sha256=sha256,
        files=tuple(files),
        length=tokens,
    )


def _is_of_timm(files: Files) -> bool:
    return "pretrained_cfg" in settings_in(files, "config.json")


@lru_cache(maxsize=2)
def network_of(extractor: Extractor) -> Network:
    """Made from the very bytes that have the pinned hash."""
    model_files.hub()
    files = model_files.pinned_files(extractor)
    import_torchvision()
    try:
        is_of_timm = _is_of_timm(files)
        with folder_for_a_library(files, weights=is_of_timm) as folder:
            if is_of_timm:
                return _timm(folder)
            if extractor.kind == "tokens":
                return _tokens(folder, extractor.length)
            return _images(folder, files) if extractor.kind == "image" else _texts(folder, files)
    except InputError:
        raise
    except Exception as error:
        name = model_files.name_of(extractor)
        raise InputError(f"{name} cannot be used for features: {error}. Name another model.") from error


def _transformer(folder: Path, files: Files) -> Any:
    """It is handed its weights, and so looks for none."""
    import safetensors.torch
    import transformers

    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    shards = settings_in(files, "model.safetensors.index.json").get("weight_map", {}).values()
    names = {"model.safetensors"} if "model.safetensors" in files else set(shards)
    if not names or not names <= files.keys():
        raise ValueError("its weights are neither in model.safetensors nor in pinned shards")
    weights = {key: value for name in sorted(names) for key, value in safetensors.torch.load(files[name]).items()}
    kinds = transformers.MODEL_MAPPING[type(config)]
    kind = kinds[0] if isinstance(kinds, tuple) else kinds
    return kind.from_pretrained(None, config=config, state_dict=weights, local_files_only=True).float().eval()


def _forgetful(model: Any, embed: Callable[[Any], Any]) -> Network:
    """Some networks change themselves to suit an input, or draw random numbers. No row may pass that on to the next."""
    import torch

    places = [place for part in model.modules() for place in (vars(part), part._modules, part._buffers)]
    as_built = [dict(place) for place in places]

    def alone(example: Any) -> NDArray[Any]:
        try:
            with torch.inference_mode(), torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                return np.asarray(embed(example)[0].numpy())
        finally:
            for place, content in zip(places, as_built, strict=True):
                place.clear()
                place.update(content)

    return alone


def _tokenizer(folder: Path) -> Any:
    import transformers

    return transformers.AutoTokenizer.from_pretrained(
        folder, trust_remote_code=False, local_files_only=True, padding_side="right"
    )


def _tokens(folder: Path, length: int | None) -> Network:
    tokenizer = _tokenizer(folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    options = {"truncation": True, "max_length": length, "padding": "max_length"}
    return lambda text: np.array(tokenizer(text, **options)["input_ids"], dtype=np.int32)


def _texts(folder: Path, files: Files) -> Network:
    import torch

    tokenizer, model = _tokenizer(folder), _transformer(folder, files)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    usual = min(tokenizer.model_max_length, _USUAL_TOKENS)
    most = min(settings_in(files, "sentence_bert_config.json").get("max_seq_length") or usual, MOST_TOKENS)
    by_first = settings_in(files, "1_Pooling/config.json").get("pooling_mode_cls_token")

    def embed(text: str) -> Any:
        tokens = tokenizer([text or " "], truncation=True, max_length=most, return_tensors="pt")
        if not tokens["input_ids"].numel():
            return torch.zeros(1, model.config.hidden_size)
        states = model(**tokens).last_hidden_state
        return torch.nn.functional.normalize(states[:, 0] if by_first else states.sum(dim=1), dim=1)

    return _forgetful(model, embed)


def _in_colour(image: Any) -> Any:
    found = opened(image)
    if max(found.size) > _MOST_OBLONG * min(found.size):
        raise ValueError(f"one side is over {_MOST_OBLONG:,} times as long as the other")
    return found.convert("RGB")


def _images(folder: Path, files: Files) -> Network:
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    model = _transformer(folder, files)
    model = getattr(model, "vision_model", model)

    def embed(image: Any) -> Any:
        pixels = processor([_in_colour(image)], return_tensors="pt")["pixel_values"]
        # A checkpoint may lack its pooling layer, which is then random. Its last states never are.
        states = model(pixel_values=pixels).last_hidden_state
        return states.mean(dim=(2, 3)) if states.ndim == 4 else states.mean(dim=1)

    return _forgetful(model, embed)


def _timm(folder: Path) -> Network:
    if importlib.util.find_spec("timm") is None:
        raise missing_extra("A model of timm", "timm")
    import timm
    from timm.data.config import resolve_model_data_config
    from timm.data.transforms_factory import create_transform

    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    transform = create_transform(**resolve_model_data_config(model))
    return _forgetful(model, lambda image: model(transform(_in_colour(image))[None]))
