"""Regressions in a study, against statsmodels on the pooled rows.

python benchmarks/studies.py exact|coverage|shuffled [development] [a multiple of the usual number of samples]

To take thousands of samples, this plays a study's regression on totals with the noise that ten owners would share,
of whom one may collude. `tests/studies` holds whole runs to the same totals.
"""

import math
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from study_cases import DEVELOPMENT, REPORTED

from fedpact.algorithms.study.part import StudySetting, Total
from fedpact.algorithms.study.regression.part import ROUNDS, Regression
from fedpact.algorithms.study.regression.statistic import RegressionSums
from fedpact.contract import StudyTerms
from fedpact.data.columns import Column
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.federation.statistic import Query
from fedpact.models.metadata import ModelMetadata
from fedpact.privacy.accounting import gaussian_sigma
from fedpact.privacy.sharing import sum_variance
from fedpact.studies.formula import parse_formula

SPARE = 3
SAMPLES = {1000: 60, 3000: 60, 10_000: 15, 30_000: 8}
RESULTS = Path(os.environ.get("RESULTS_DIR", "."))


def encoded(case, table):
    columns, blocks, centre, scale = [], [], [], []
    for name, stated in case.columns.items():
        has_categories = isinstance(stated[0], str)
        columns.append(Column(name=name, categories=stated if has_categories else None))
        cells = table[name].to_numpy()[:, None]
        blocks.append(cells == np.array(stated) if has_categories else cells)
        centre += [0] * len(stated) if has_categories else [sum(stated) / 2]
        scale += [1] * len(stated) if has_categories else [(stated[1] - stated[0]) / 2]
    persons = table[case.person].to_numpy(np.uint64) if case.person else None
    encoder = Encoder(shape=(len(centre),), columns=columns, centre=centre, scale=scale)
    return encoder, Examples(np.hstack(blocks).astype(float), np.zeros(len(table)), persons=persons)


def studied(case, table, epsilon, rng):
    (encoder, rows), terms = encoded(case, table), StudyTerms(formula=case.formula, family=case.family)
    statistic = RegressionSums(ModelMetadata(encoder=encoder, metric="r2", builtin=None), terms)
    noise = gaussian_sigma(epsilon, 1e-5, ROUNDS + SPARE) * math.sqrt(sum_variance(10, 1)) if epsilon else 0.0

    def ask(name, arrays):
        total = statistic.total(rows, Query(name, arrays), "")
        return Total(total + noise * rng.normal(size=len(total)), noise)

    part = Regression(StudySetting(terms, statistic.variables, {"all": len(rows)}, ROUNDS, 20 if case.person else 1))
    for number in range(1, ROUNDS + 1):
        part.play(number, ask)
    found = pd.DataFrame(map(dict, part.result()["coefficients"])).set_index("term")
    return found.astype(dict.fromkeys(["estimate", "error", "low", "high", "p_value", "noise_share"], float))


def drawn(case, rows, rng):
    """With replacement. Persons are drawn whole, and each draw is a new person."""
    table = case.table
    if not case.person:
        return table.iloc[rng.integers(len(table), size=rows)]
    persons = list(table.groupby(case.person).indices.values())
    chosen = [persons[one] for one in rng.integers(len(persons), size=round(rows * len(persons) / len(table)))]
    numbers = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
    return table.iloc[np.concatenate(chosen)].assign(**{case.person: numbers})


def exact(cases, _):
    for name, case in cases.items():
        ours, theirs = studied(case, case.table, None, np.random.default_rng(0)), case.pooled(case.table)
        gap = (ours[["estimate", "error"]] - theirs).abs()
        in_errors = (gap.estimate / theirs.error).max(skipna=False)
        print(f"{name:16} {case.family:9} {gap.max(skipna=False).max():8.1e}, or {in_errors:7.1e} standard errors")


def coverage(cases, times):
    found, rng = [], np.random.default_rng(0)
    for name, case in cases.items():
        whole = case.pooled(case.table)
        for rows, count in SAMPLES.items():
            for _ in range(math.ceil(count * times)):
                table = drawn(case, rows, rng)
                for epsilon in (1, 3):
                    ours = studied(case, table, epsilon, rng).loc[whole.index]
                    plain_error = whole.error * math.sqrt(len(case.table) / rows)
                    ours["held"] = (ours.low <= whole.estimate) & (whole.estimate <= ours.high)
                    ours["held"] = ours.held.astype(float).where(ours.estimate.notna())
                    ours["wider"] = (ours.high - ours.low) / (2 * 1.96 * plain_error)
                    ours["z"] = (ours.estimate - whole.estimate) / ours.error
                    found.append(ours.assign(table=name, rows=rows, epsilon=epsilon, declined=ours.estimate.isna()))
    table = pd.concat(found).reset_index()
    table.to_csv(RESULTS / "studies.csv")
    summary = {"held": "mean", "declined": "mean", "wider": "median"}
    print(table.groupby(["rows", "epsilon"]).agg(summary).round(3))
    usual = table[(table.rows == 3000) & (table.epsilon == 3)].groupby("table")
    print(usual.agg(summary | {"term": "nunique"}).round(3))
    print(table.groupby("table").held.mean().round(3))
    by_term = table.groupby(["table", "term"]).held.agg(["mean", "count"])
    print(f"{table.held.mean():.1%} in the mean. The worst terms:\n{by_term.nsmallest(5, 'mean').round(3)}")


def shuffled(cases, times):
    """The outcome is shuffled, so every finding but the intercept's is false."""
    found, rng = [], np.random.default_rng(0)
    for name, case in cases.items():
        formula = parse_formula(case.formula)
        outcome = [formula.outcome.column, *filter(None, [formula.time])]
        for _ in range(math.ceil(20 * times)):
            table = drawn(case, 3000, rng)
            table = table.assign(**dict(zip(outcome, rng.permutation(table[outcome].to_numpy()).T, strict=True)))
            for epsilon in (1, 3):
                p_values = studied(case, table, epsilon, rng).p_value.drop("Intercept", errors="ignore").dropna()
                found += [(name, epsilon, p < 0.05) for p in p_values]
    table = pd.DataFrame(found, columns=["table", "epsilon", "false"])
    print(table.groupby("table").false.mean().round(3), table.groupby("epsilon").false.agg(["mean", "count"]).round(3))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    multiple = next((float(word) for word in sys.argv[2:] if word != "development"), 1)
    {"exact": exact, "coverage": coverage, "shuffled": shuffled}[sys.argv[1]](
        DEVELOPMENT if "development" in sys.argv else REPORTED, multiple
    )
