"""What becomes of the rows that cannot be read. That is all in which the readers of a table differ."""

from dataclasses import dataclass, field

from fedpact.errors import InputError


@dataclass
class Faults:
    """If it `refuses`, the first bad row raises. Otherwise `by_row` has the first fault of each, by the row's index."""

    refuses: bool = True
    by_row: dict[int, str] = field(default_factory=dict)
    guesses: dict[str, str] = field(default_factory=dict)
    """By column: a number that could be two and was read as is usual, though no other in its file shows the mark."""
    misreads: dict[str, str] = field(default_factory=dict)
    """By column: a number that could be two, and was read with another mark than the rest of its file has."""
    codes: dict[str, str] = field(default_factory=dict)
    """By column: which codes for a gap it has, such as −999, and in how many rows."""
    lone: set[str] = field(default_factory=set)
    """The columns among `guesses` and `misreads` in which that is the doing of a single row."""

    def add(self, row: int, words: str) -> None:
        """Raise `InputError` for a bad row, or keep its fault."""
        if self.refuses:
            raise InputError(words)
        self.by_row.setdefault(row, words)
