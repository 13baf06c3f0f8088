"""A figure's data and its claims."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fedpact.records import Record, Tabular

Verdict = Literal["reproduced", "reproduced after a correction", "not reproduced"]


class Claim(Record):
    """What a paper says of a figure, what fedpact computes for it, and whether the two agree."""

    figure: str
    claim: str
    result: str
    verdict: Verdict
    correction: str | None = None


class Choice(Record):
    """A parameter that the paper does not give."""

    figure: str
    parameter: str
    value: str


class Reproduction(Tabular):
    """What `reproduce` found: the verdicts, the parameters that had to be chosen, and the files written."""

    format: int = 1
    quick: bool
    claims: tuple[Claim, ...]
    choices: tuple[Choice, ...]
    files: tuple[Path, ...]
    notes: tuple[str, ...]

    def _rows(self) -> Sequence[Record]:
        return self.claims


@dataclass(frozen=True)
class Panel:
    """Columns of a figure's rows. Each value of `series` is a line, and `error` gives half an interval."""

    x: str
    y: str
    series: str | None = None
    error: str | None = None
    log: bool = False
    only: tuple[str, str] | None = None
    """A column and a value: the rows that are shown."""
    claimed_ends: Sequence[float] = ()
    """Where the paper says that each line ends."""
    claimed_step: int | None = None
    """The step by which the paper says that the lines have settled."""


@dataclass(frozen=True)
class Check:
    """Whether a claim holds as printed, or else after the `correction`."""

    claim: str
    result: str
    as_printed: bool
    corrected: bool = False
    correction: str | None = None

    @classmethod
    def of_cases(cls, claim: str, cases: Mapping[str, tuple[bool, str]], correction: str, remark: str = "") -> "Check":
        """From the printed and then the corrected case, each with whether the claim holds there and what was found."""
        (as_printed, _), (corrected, _) = cases.values()
        words = [f"{case.capitalize()}, {found}." for case, (_, found) in cases.items()]
        return cls(claim, " ".join([*words, remark]).strip(), bool(as_printed), bool(corrected), correction)

    def judged(self, figure: str) -> Claim:
        """The claim with its verdict. The correction is kept only if the claim fails as printed."""
        verdict: Verdict = "reproduced after a correction" if self.corrected else "not reproduced"
        if self.as_printed:
            return Claim(figure=figure, claim=self.claim, result=self.result, verdict="reproduced")
        return Claim(figure=figure, claim=self.claim, result=self.result, verdict=verdict, correction=self.correction)


@dataclass(frozen=True)
class Finding:
    """One figure made again: its data as `rows`, how to plot them, its checks, and the parameters chosen for it."""

    title: str
    rows: Sequence[Mapping[str, Any]]
    panels: Sequence[Panel]
    checks: Sequence[Check]
    choices: Mapping[str, object]
    notes: Sequence[str] = ()
