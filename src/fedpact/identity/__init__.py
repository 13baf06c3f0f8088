"""A party's keys, and the records that it signs."""

from fedpact.identity.party import Identity

__all__ = ["Identity"]
