"""The words of a text in any script. Stored models depend on them, so a change needs a new field of `Extractor`."""

import re
import unicodedata
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

_SIGNS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}"  # each is a syllable or more
_LETTERS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"  # written without spaces too


class _Patterns(NamedTuple):
    optional: Any
    runs: Any
    clusters: Any
    words: Any


@cache
def _patterns() -> _Patterns:
    import regex  # slow to import

    spaced = rf"[\p{{L}}\p{{M}}\p{{N}}_--[{_SIGNS}{_LETTERS}]]"
    patterns = (
        r"[\p{Cf}\p{Variation_Selector}\u0640\u064b-\u065f\u0670[\p{Hebrew}&&\p{Mn}]--\u200b]",  # such as Arabic vowels
        rf"([{_SIGNS}]+)|([[{_LETTERS}]&&\w]+)|({spaced}{{2,}}|[\p{{L}}--\p{{Latin}}]|\p{{Extended_Pictographic}})",
        r"\X",
        r"(?:\p{L}\p{M}*){2,}|\p{L}\p{M}+",
    )
    return _Patterns(*(regex.compile(pattern, regex.VERSION1) for pattern in patterns))


def words_in(text: str) -> list[str]:
    """Its words and emoji in lower case. Where spaces do not part words, or endings cling to them, short pieces."""
    if text.isascii():  # the same words, and quicker
        return re.findall(r"\w\w+", text.lower())
    patterns, found = _patterns(), list[str]()
    text = patterns.optional.sub("", unicodedata.normalize("NFKC", text))
    for signs, letters, word in patterns.runs.findall(text.lower()):
        if word:
            found.append(word)
        elif signs:
            found += [*signs, *map("".join, pairwise(signs))]
        else:
            found += list(map("".join, pairwise(patterns.clusters.findall(letters)))) or [letters]
    return found


def word_count(text: str) -> float:
    """About how many words it has. A code such as `ab-cd-ef`, with no space, has none."""
    patterns, unspaced = _patterns(), 0.0
    for signs, letters, _ in () if text.isascii() else patterns.runs.findall(text):
        unspaced += len(signs) / 2 + len(letters) / 4
    return max(unspaced, len(patterns.words.findall(text)) if len(text.split()) > 1 else 0)
