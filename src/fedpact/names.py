"""Names of owners, tiers and categories, as people type them."""

import unicodedata


def tidy_name(text: str) -> str:
    """One spelling for names that look the same."""
    return unicodedata.normalize("NFC", text.strip().replace("\xa0", " "))
