"""A party's keys, and the records that it signs."""
