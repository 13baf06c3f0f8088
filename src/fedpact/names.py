"""Names of owners, tiers and categories, as people type them and as they are shown."""

import re
import unicodedata
from collections.abc import Callable

_UNUSUAL = re.compile(r"[^\n -~\u200c\u200d]")  # Persian, Indic scripts and emoji need the two joiners
_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp")


def tidy_name(text: str) -> str:
    """One spelling for names that look the same."""
    return unicodedata.normalize("NFC", text.strip().replace("\xa0", " "))


def visible(text: str, spell: Callable[[str], str] = lambda character: ascii(character)[1:-1]) -> str:
    """With each control character spelled out, so that none can hide or reorder what stands beside it."""
    return _UNUSUAL.sub(lambda found: spell(found[0]) if unicodedata.category(found[0]) in _UNSEEN else found[0], text)
