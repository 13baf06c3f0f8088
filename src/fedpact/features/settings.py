"""A pretrained model's settings, as a library may see them: with sizes and switches, and no way to another file."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedpact.features.model_files import Files

_OF_THE_NETWORK = ("config.json", "preprocessor_config.json", "processor_config.json")
_OF_THE_TOKENIZER = ("tokenizer_config.json", "special_tokens_map.json")
_NAMES_A_PLACE = re.compile(r"^_|file|path|url|hub|cache|source|auto_map|_implementation$|_weights$|overlay")
_NEEDS_MORE = ("quantization_config", "backbone", "use_pretrained_backbone", "use_timm_backbone")
_WORDS_OF_A_TOKENIZER = re.compile(r"(_tokens?|_tokens_decoder|_class|_type|_side|_lang|_input_names)$")


def settings_in(files: Files, name: str) -> dict[str, Any]:
    """What the JSON file of that `name` says. Nothing, if it is not among the `files`."""
    try:
        found = json.loads(files.get(name, b"{}"))
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise ValueError(f"its {name} is damaged")
    return found


@contextmanager
def folder_for_a_library(files: Files, *, weights: bool) -> Iterator[Path]:
    """A new folder that holds nothing but these files, and whose settings name nothing outside it."""
    if "adapter_config.json" in files:
        raise ValueError("it is an adapter, which loads another model")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            if name in _OF_THE_NETWORK:
                content = json.dumps(_self_contained(settings_in(files, name))).encode()
            elif name in _OF_THE_TOKENIZER:
                content = json.dumps(_of_a_tokenizer(settings_in(files, name))).encode()
            if "/" not in name and (weights or not name.endswith(".safetensors")):
                Path(folder, name).write_bytes(content)
        yield Path(folder)


def _self_contained(value: Any) -> Any:
    """A path, an address or a repository's name is text, so numbers and switches are always kept."""
    if isinstance(value, list):
        return [_self_contained(part) for part in value]
    if not isinstance(value, dict):
        return value
    if needed := [key for key in _NEEDS_MORE if value.get(key)]:
        raise ValueError(f"its setting {needed[0]} asks for code or weights that are not pinned")
    if str(value.get("model_type")).startswith("timm") or not re.fullmatch(r"[\w.]*", value.get("architecture") or ""):
        raise ValueError("its settings name another model, which is not pinned")
    return {key: _self_contained(part) for key, part in value.items() if not _could_be_a_place(key, part)}


def _could_be_a_place(key: str, value: Any) -> bool:
    looks_like_one = isinstance(value, str) and any(mark in value for mark in "/\\:")
    return looks_like_one or (not _is_plain(value) and bool(_NAMES_A_PLACE.search(key)))


def _of_a_tokenizer(settings: dict[str, Any]) -> dict[str, Any]:
    """A tokenizer takes many of its arguments for paths, so text is kept only where it is a token or a kind."""
    return {key: value for key, value in settings.items() if _is_plain(value) or _WORDS_OF_A_TOKENIZER.search(key)}


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, int | float)
