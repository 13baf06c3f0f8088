"""The content of a report, for HTML or the terminal. All text is plain, and each renderer keeps it so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 200


@dataclass(frozen=True)
class ReportTable:
    """The first `text_columns` columns are words, and the rest are numbers."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    total: Sequence[str] = ()
    """A last row, which is never left out."""
    is_result: bool = False
    """Whether it is what the reader came for. It is then never cut or folded. A name that begins with a space is
    indented, and a row with only a name is a heading."""

    @property
    def shown(self) -> Sequence[Sequence[str]]:
        """The rows that a renderer prints: at most `MOST_ROWS`, unless it `is_result`."""
        return self.rows if self.is_result else self.rows[:MOST_ROWS]

    @property
    def remark(self) -> str:
        """A sentence that counts the rows left out, or nothing if all are shown."""
        hidden = len(self.rows) - len(self.shown)
        return f"{hidden:,} more rows are in the JSON result." if hidden else ""


@dataclass(frozen=True)
class Chart:
    """A figure that is drawn only when a renderer calls `draw` with its axes. Its size is in inches."""

    caption: str
    draw: Callable[["Axes"], None]
    height: float = 3.0
    width: float = 5.2
    name: str = ""
    """Of its file, if it is also saved by itself."""


@dataclass(frozen=True)
class Panels:
    """Small pictures side by side. Each is its description and its SVG."""

    caption: str
    pictures: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Folded:
    """One line, which a reader can open to see the `details`."""

    summary: str
    details: Sequence[str]


@dataclass(frozen=True)
class Command:
    """A line for the reader to type."""

    text: str


@dataclass(frozen=True)
class Outcomes:
    """What a reader's two settings lead to: `sentences[i][j]` is for the i-th of `values` and the j-th of `caps`."""

    values: Sequence[str]
    caps: Sequence[str]
    sentences: Sequence[Sequence[str]]
    start: tuple[int, int]
    table: ReportTable
    """For print, and for a reader without scripts."""


@dataclass(frozen=True)
class Sliders:
    """Two settings for a reader to move. Their outcomes are worked out only when a renderer calls for them."""

    value_label: str
    outcomes: Callable[[], Outcomes]


Block = str | ReportTable | Chart | Panels | Folded | Command | Sliders


@dataclass(frozen=True)
class ReportSection:
    """Paragraphs, tables and charts under a heading. Without `in_terminal`, only the HTML report has it."""

    title: str
    blocks: Sequence[Block]
    in_terminal: bool = True
    folded: bool = False
    """Whether a page shows only the heading, until a reader opens or prints it."""


@dataclass(frozen=True)
class Document:
    """A whole report: the sentences that `answer` the question, the sections and the notes."""

    title: str
    answer: Sequence[str]
    sections: Sequence[ReportSection]
    notes: Sequence[str] = ()
    leading: int = 0
    """So many sections belong to the answer, and a page has them before the notes."""
