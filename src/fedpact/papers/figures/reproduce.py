"""Make the figures, their data and the table of claims."""

from collections.abc import Callable, Sequence
from pathlib import Path

from fedpact.errors import InputError, suggest
from fedpact.events import Stage, advance
from fedpact.files import write_whole
from fedpact.papers.figures import asosa, data_market, learning, privacy_game
from fedpact.papers.figures.drawing import figure_files
from fedpact.papers.figures.findings import Choice, Finding, Reproduction
from fedpact.papers.figures.setting import Setting
from fedpact.spreadsheets import csv_bytes

_P2: dict[str, Callable[[Setting], Finding]] = {
    f"p2-{make.__name__}": make
    for make in (
        data_market.fig2,
        data_market.fig3,
        learning.fig4,
        asosa.fig5,
        asosa.fig6,
        asosa.fig7,
        learning.training,
    )
}
FIGURES = (*privacy_game.FIGURES, *_P2)


def reproduce(names: Sequence[str], out: Path, setting: Setting) -> Reproduction:
    """Write each named figure to `out` as CSV, PDF and PNG, with claims.csv and choices.csv. No names means all."""
    for name in names:
        if name not in FIGURES:
            raise InputError(f"There is no figure {name!r}. {suggest(name, FIGURES)}")
    setting.scenario()  # a bad override is refused before any work
    claims = []
    choices = []
    files: list[Path] = []
    notes: list[str] = []
    wanted = list(dict.fromkeys(names or FIGURES))
    for done, name in enumerate(wanted, 1):
        finding = _P2[name](setting) if name in _P2 else privacy_game.FIGURES[name]()
        claims += [check.judged(name) for check in finding.checks]
        choices += [Choice(figure=name, parameter=key, value=str(value)) for key, value in finding.choices.items()]
        notes += finding.notes
        for suffix, content in figure_files(finding) if finding.rows else ():
            files.append(out / f"{name}.{suffix}")
            write_whole(files[-1], content)
        advance(Stage.FIGURES, done, len(wanted))
    for name, records in (("claims", claims), ("choices", choices)):
        files.append(out / f"{name}.csv")
        write_whole(files[-1], csv_bytes([record.model_dump() for record in records]))
    if setting.quick:
        notes.append(
            "This is the quick mode. Its verdicts on learning, ASOSA and training show only that the code runs."
        )
    return Reproduction(quick=setting.quick, claims=claims, choices=choices, files=files, notes=notes)
