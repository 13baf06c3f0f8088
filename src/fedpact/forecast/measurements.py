"""The user's measurements, in place of pilots."""

import difflib
from pathlib import Path

import numpy as np

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.forecast.design import FederationDesign
from fedpact.forecast.records import Pilot
from fedpact.tables import Table, is_scale, read_table

_DEMANDS = {
    "samples": (1, 1e15, "Give at least 1."),
    "accuracy": (0, 1, "Give a fraction such as 0.85, or write 85%."),
    "noise": (0, 1e15, "Give σ, or 0 for none."),
    "owners": (1, 1e6, "Give 1 to 1,000,000."),
}
_OTHER_NAMES = {"sigma": "noise", "σ": "noise", "noise_multiplier": "noise", "clients": "owners"}


def _check_headers(table: Table) -> None:
    absent, unused = set(_DEMANDS) - set(table.keys), [key for key in table.keys if key and key not in _DEMANDS]
    for key in unused:
        if meant := difflib.get_close_matches(_OTHER_NAMES.get(key, key), absent, 1, 0.77):
            raise InputError(f"{table.path}: unknown column {key!r}. Did you mean {meant[0]!r}?")
    if is_scale(unit := table.unit_in_header("samples")) or "per " in unit:
        raise InputError(f"{table.path} gives samples in {unit!r}. Give their total, and take that out of the header.")
    if unused:
        warn(f"These columns of {table.path.name} are not used: {', '.join(unused[:30])}.")
    for note in table.notes:
        warn(note)


def read_measurements(design: FederationDesign, path: Path) -> dict[int, Pilot]:
    """Each row is a federation of equal owners who all add the same σ."""
    table = read_table(path, ["samples", "accuracy"], ["noise", "owners"])
    _check_headers(table)
    columns = {"noise": [0.0] * len(table), "owners": [float(design.pilot_owners)] * len(table)}
    columns |= table.numbers((key for key in _DEMANDS if key in table.keys), blanks=())
    for key, (low, high, mend) in _DEMANDS.items():
        for row, value in enumerate(columns[key]):
            if not low <= value <= high:
                raise InputError(f"{table.where(row, key)} is {value:g}. {mend}")
    if design.noise is None and any(columns["noise"]):
        rows = [row for row, noise in enumerate(columns["noise"]) if not noise]
        if not rows:
            raise InputError(f"{path} has only noised runs, and the scenario has no [privacy]. Add runs with noise 0.")
        warn(f"The noised runs in {path.name} are not used, as the scenario has no [privacy].")
    else:
        rows = list(range(len(table)))
    if design.noise and not any(columns["noise"]):
        raise InputError(f"{path} cannot tell what privacy costs. Add a column noise, with rows at several σ.")
    pilots = {}
    for row in rows:
        owners = round(columns["owners"][row])
        profile = design.profile(np.full(owners, columns["samples"][row] / owners), columns["noise"][row])
        pilots[row] = Pilot(**profile._asdict(), accuracy=columns["accuracy"][row])
    sizes = {columns["samples"][row] for row in rows}
    if sum(size <= 0.6 * max(sizes) for size in sizes) < 3:
        raise InputError(f"{path} has too few sizes to test a curve on. Give four or more, each about twice the last.")
    return pilots
