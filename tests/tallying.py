"""Plays one part of a study on a table, with no owners: each total gets its noise here."""

import numpy as np

from fedpact.algorithms.study.part import StudySetting, Total
from fedpact.data.columns import Column
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.federation.statistic import Query
from fedpact.models.metadata import ModelMetadata
from fedpact.studies.results import StudyResult


def encoded(table, stated, person=None, dates=()):
    """`stated` has each column's range, or its categories."""
    columns, blocks, centre, scale = [], [], [], []
    for name, values in stated.items():
        has_categories, cells = isinstance(values[0], str), table[name].to_numpy()[:, None]
        date = "%Y-%m-%d" if name in dates else None
        columns.append(Column(name=name, categories=values if has_categories else None, date=date))
        blocks.append(cells == np.array(values) if has_categories else cells)
        centre += [0] * len(values) if has_categories else [sum(values) / 2]
        scale += [1] * len(values) if has_categories else [(values[1] - values[0]) / 2]
    encoder = Encoder(shape=(len(centre),), columns=columns, centre=centre, scale=scale)
    persons = table[person].to_numpy(np.uint64) if person else None
    rows = Examples(np.hstack(blocks).astype(float), np.zeros(len(table)), persons=persons)
    return ModelMetadata(encoder=encoder, metric="r2", builtin=None), rows


def played(kind, terms, metadata, rows, noise=0.0, rng=None, rounds=None, resume=False, queries=None):
    """`noise` is that of one release. With `resume`, each round is played by a new part."""
    ((_, statistic),) = kind.STATISTICS.items()
    statistic, planned, last = statistic(metadata, terms), kind.rounds_needed(terms), {}
    setting = StudySetting(terms, statistic.variables, {"all": len(rows)}, planned, 1 if rows.persons is None else 10)

    def ask(name, arrays):
        if (key := (query := Query(name, arrays)).sha256()) not in last:
            last[key] = statistic.total(rows, query, "")
            if queries is not None:
                queries.append((statistic, query))
        return Total(last[key] + noise * rng.normal(size=len(last[key])) if noise else last[key], noise)

    part = kind(setting)
    for number in range(1, (planned if rounds is None else rounds) + 1):
        part.play(number, ask)
        if resume:
            state, part = part.state(), kind(setting)
            part.restore(state)
    return StudyResult(**part.result())
