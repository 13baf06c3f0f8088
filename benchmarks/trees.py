"""The saved model against what a publisher would build alone, on real tables.

    python benchmarks/trees.py tables|sites|no-rows|speed [development]

Each model's predictions are kept in the folder RESULTS_DIR, so a run can be stopped. Empty it after a change of code.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from real_tables import DEVELOPMENT, REPORTED, TABLES, rows_of, split, split_by_site
from sklearn import metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fedpact

RESULTS = Path(os.environ.get("RESULTS_DIR", "tree-results"))
SIZES, SEEDS, OWNERS = (300, 1000, 3000), range(3), 10
SITES = {
    "health insurance": ("northcentral", "other", "south", "west"),
    "taxi tips": ("Taxi Affiliation Services", "Flash Cab", "Sun Taxi", "City Service"),
    "food budgets": (1, 2, 3, 5),
    "flights": ("AA", "B6", "DL", "MQ"),  # no constant was set on these carriers
}
SKEWED = ("check times", "incomes")


def kept(name, predict):
    """What `predict` gives for the test rows, once."""
    path = RESULTS / f"{name}.npy"
    if not path.exists():
        RESULTS.mkdir(exist_ok=True)
        np.save(path, predict())
    return np.load(path)


def truths(table, rows):
    classes = sorted(rows_of(table).label.unique())
    return rows.label.to_numpy(float) if table.metric == "r2" else rows.label.map(classes.index).to_numpy(int)


def score(table, truth, predicted):
    if table.metric == "r2":
        return metrics.r2_score(truth, predicted)
    if table.metric == "auc":
        return metrics.roc_auc_score(truth, predicted[:, 1])
    return np.mean(predicted.argmax(axis=1) == truth)


def inputs_of(table, *parts):
    rows = pd.concat(parts).drop(columns=["label", *[table.person] * bool(table.person)])
    rows = rows.apply(
        lambda column: column * 1.0 if pd.api.types.is_numeric_dtype(column) else column.astype("category")
    )
    rows.columns = [f"column{place}" for place in range(rows.shape[1])]
    return rows[: len(parts[0])], rows[len(parts[0]) :]


def by_lightgbm(table, train, test):
    """Its size and its number of trees are chosen on held-out rows, and it is then fitted to all."""
    (inputs, new), labels = inputs_of(table, train, test), truths(table, train)
    options = {"objective": {"auc": "binary", "r2": "l2", "accuracy": "multiclass"}[table.metric], "verbose": -1}
    options |= {"learning_rate": 0.08, "feature_fraction": 0.7, "min_data_in_leaf": 8, "min_data_per_group": 10}
    options |= {"num_threads": 1, "num_class": rows_of(table).label.nunique() if table.metric == "accuracy" else 1}
    many, groups = len(train) > 5000, train[table.person] if table.person else np.arange(len(train))
    folds = list(GroupKFold(6 if many else 4, shuffle=True, random_state=0).split(inputs, groups=groups))
    tried = []
    for leaves in (8, 31) if many else (4, 12):
        stop = [lightgbm.early_stopping(20, verbose=False)]
        data, sized = lightgbm.Dataset(inputs, labels), options | {"num_leaves": leaves}
        losses = next(iter(lightgbm.cv(sized, data, 800, folds=folds[:1] if many else folds, callbacks=stop).values()))
        tried.append((losses[-1], len(losses), leaves))
    _, trees, leaves = min(tried)
    found = lightgbm.train(options | {"num_leaves": leaves}, lightgbm.Dataset(inputs, labels), trees).predict(new)
    return np.column_stack([1 - found, found]) if table.metric == "auc" else found


def by_regression(table, train, test):
    inputs, new = inputs_of(table, train, test)
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    if table.metric == "r2":
        return make_pipeline(columns, RidgeCV(np.logspace(-1, 4, 11))).fit(inputs, truths(table, train)).predict(new)
    logistic = LogisticRegressionCV(Cs=np.logspace(-2.5, 1, 6), cv=3, scoring="neg_log_loss", max_iter=200)
    return make_pipeline(columns, logistic).fit(inputs, truths(table, train)).predict_proba(new)


def scenario_of(data, samples, epsilon, seed, **training):
    """Agreed terms, and secure aggregation. All else is left to the defaults."""
    return fedpact.Scenario(
        format=2,
        seed=seed,
        market={"solver": "agreed", "owners": [{"name": name, "agreed_samples": n} for name, n in samples.items()]},
        privacy={"aggregation": "secure", "tiers": [{"name": "standard", "epsilon": epsilon}]},
        training={"dataset": data, **training},
    )


def dealt(rows, person=None):
    turn = pd.factorize(rows[person])[0] if person else np.arange(len(rows))
    return {f"owner {place}": rows[turn % OWNERS == place] for place in range(OWNERS)}


def predicted_by_run(scenario, table, rows):
    with tempfile.TemporaryDirectory() as folder:
        fedpact.run(scenario, folder)
        model = fedpact.load_model(folder)
    if table.metric == "r2":
        return model.predict(rows, anyway=True)
    return model.probabilities(rows, anyway=True)[:, np.argsort(list(map(str, model.classes)))]


def by_federation(table, parts, epsilon, seed):
    """For the test rows, and then for the owners' if the label is a number."""
    publisher, test, rest = parts
    owners = dealt(rest, table.person)
    keys = {"metric": table.metric, "task": "regression" if table.metric == "r2" else "classification"}
    if table.person:
        keys["person_column"] = table.person
    samples = {name: len(rows) for name, rows in owners.items()}
    scenario = scenario_of({"publisher": publisher, "test": test, **owners}, samples, epsilon, seed, **keys)
    return predicted_by_run(scenario, table, pd.concat([test, rest]) if table.metric == "r2" else test)


def lead(table, test, ours, theirs):
    """With its variance, by the jackknife over 20 groups of persons."""
    truth, ours, theirs = truths(table, test), ours[: len(test)], theirs[: len(test)]
    groups = (pd.factorize(test[table.person])[0] if table.person else np.arange(len(test))) % 20
    masks = [groups != group for group in range(-1, 20)]
    whole, *others = (score(table, truth[m], ours[m]) - score(table, truth[m], theirs[m]) for m in masks)
    return whole, 19 * np.var(others)


def cases(tables):
    for size in (1000, 300, 3000):
        for name, table in tables.items():
            for seed in SEEDS:
                yield f"{name} {size} {seed}", name, table, size, seed, split(table, size, seed)


def rivals(tables):
    for key, _, table, size, _, (publisher, test, owners) in cases(tables):
        kept(f"{key} LightGBM", partial(by_lightgbm, table, publisher, test))
        if size == 1000:
            kept(f"{key} regression", partial(by_regression, table, publisher, test))
            kept(f"{key} pooled", partial(by_lightgbm, table, pd.concat([publisher, owners]), test))


def on_tables(tables):
    rivals(tables)
    scores, leads = [], []
    for key, name, table, size, seed, parts in cases(tables):
        test, found = parts[1], {}
        for epsilon in (3, 1) if size == 1000 else (3,):
            found[f"ε = {epsilon}"] = kept(f"{key} ours {epsilon}", partial(by_federation, table, parts, epsilon, seed))
        for rival in ("LightGBM", "regression", "pooled"):
            if (path := RESULTS / f"{key} {rival}.npy").exists():
                found[rival] = np.load(path)
        row = {model: score(table, truths(table, test), values[: len(test)]) for model, values in found.items()}
        if name in SKEWED:
            row["mean"] = found["ε = 3"].mean() / pd.concat(parts[1:]).label.mean()
            row["negative"] = (found["ε = 3"] < 0).sum()
        scores.append({"table": name, "size": size} | row)
        leads.append((name, size, *lead(table, test, found["ε = 3"], found["LightGBM"])))
    report(pd.DataFrame(scores), pd.DataFrame(leads, columns=["table", "size", "lead", "variance"]))


def report(scores, leads):
    means = scores.groupby(["size", "table"], sort=False).mean()
    middle = means.loc[1000].copy()
    alone = middle[["LightGBM", "regression"]].max(axis=1)
    for epsilon in (3, 1):
        middle[f"gap at {epsilon}"] = (middle[f"ε = {epsilon}"] - alone) / (middle.pooled - alone).where(
            middle.pooled > alone
        )
    print(middle.round(3).to_string(), middle.filter(like="gap").median().round(3).to_string(), sep="\n")
    print(means.drop(1000).dropna(axis=1, how="all").round(3).to_string())
    leads = leads.groupby(["size", "table"]).mean()
    leads["errors"] = leads.lead / np.sqrt(leads.variance / len(SEEDS))
    print("Ahead of LightGBM by over two standard errors:", (leads.errors > 2).groupby("size").sum().to_dict())
    print("Behind at all:", leads[leads.lead < 0].drop(columns="variance").round(4).to_string(), sep="\n")
    print(scores.dropna(subset="mean").groupby(["table", "size"])["mean"].agg(["min", "max"]).round(3).to_string())


def on_sites(_):
    for name, sites in SITES.items():
        for site in sites:
            table, key = TABLES[name], f"{name} at {site}"
            publisher, test, _ = parts = split_by_site(table, site, 1000, 0)
            ours = kept(f"{key} ours", partial(by_federation, table, parts, 3, 0))
            alone = [
                kept(f"{key} {fit.__name__}", partial(fit, table, publisher, test))
                for fit in (by_lightgbm, by_regression)
            ]
            ahead, variance = min(lead(table, test, ours, theirs) for theirs in alone)
            print(f"{key:45} {len(publisher):5} rows: {ahead:+.4f} ± {variance**0.5:.4f} over the better rival")


def without_rows(_):
    """Both learn from the same 80% of Adult, with the same stated ranges, at δ = 10⁻⁵."""
    from interpret.privacy import DPExplainableBoostingClassifier

    table, found = TABLES["Adult"], []
    rows = rows_of(table)
    numbers = rows.select_dtypes("number")
    ranges = {name: [float(column.min()), float(column.max())] for name, column in numbers.items()}
    columns = ranges | {name: sorted(rows[name].unique()) for name in rows.columns.difference(numbers.columns)}
    for seed in SEEDS:
        shuffled = rows.sample(frac=1, random_state=seed)
        test, train = shuffled[: len(rows) // 5], shuffled[len(rows) // 5 :]
        owners = dealt(train)
        samples = {name: len(part) for name, part in owners.items()}
        ours = predicted_by_run(scenario_of(owners, samples, 1, seed, columns=columns, metric="auc"), table, test)
        inputs = rows.columns.drop("label")
        kinds = ["continuous" if name in ranges else "nominal" for name in inputs]
        rival = DPExplainableBoostingClassifier(
            feature_types=kinds, privacy_bounds=ranges, epsilon=1, delta=1e-5, random_state=seed, n_jobs=1
        ).fit(train[inputs], train.label)
        found.append([score(table, truths(table, test), p) for p in (ours, rival.predict_proba(test[inputs]))])
    print(pd.DataFrame(found, columns=["fedpact", "DP-EBM"]).describe().loc[["mean", "min", "max"]].round(4))


def timed(kind, rows):
    """In a process of its own. The table is a Parquet file, which both must read."""
    path, start = RESULTS / f"made-up {rows}.parquet", time.process_time()
    if kind == "LightGBM":
        table = pd.read_parquet(path).drop(columns="owner")
        options = {"objective": "binary", "num_threads": 1, "verbose": -1}
        lightgbm.train(options, lightgbm.Dataset(table.drop(columns="label"), table.label), 200)
    else:
        samples = {f"owner {place}": (int(rows) - 6000) // OWNERS for place in range(OWNERS)}
        with tempfile.TemporaryDirectory() as folder:
            fedpact.run(scenario_of(path, samples, 3, 0, metric="auc"), folder)
    print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def speed(_):
    RESULTS.mkdir(exist_ok=True)
    rng, found = np.random.default_rng(0), {}
    for rows in (10_000, 100_000, 1_000_000):
        x = rng.normal(size=(rows, 30))
        odds = np.sin(2 * x[:, :10]).sum(axis=1) / 2 + x[:, 10] * x[:, 11] + x[:, 12:20].sum(axis=1) / 3
        table = pd.DataFrame(x).add_prefix("x").assign(label=(rng.logistic(size=rows) < odds).astype(int))
        owners = ["publisher"] * 1000 + ["test"] * 5000 + [f"owner {row % OWNERS}" for row in range(rows - 6000)]
        table.assign(owner=owners).to_parquet(RESULTS / f"made-up {rows}.parquet")
        for kind in ("fedpact", "LightGBM") if rows == 1_000_000 else ("fedpact",):
            with tempfile.TemporaryDirectory() as cache:
                settings = os.environ | {"OMP_NUM_THREADS": "1", "FEDPACT_CACHE": cache}
                printed = subprocess.check_output([sys.executable, __file__, "timed", kind, str(rows)], env=settings)
            found[kind, rows] = list(map(float, printed.split()[-2:]))
    print(pd.DataFrame(found, ["CPU seconds", "MiB"]).T.round(1))
    seconds, memory = found["fedpact", 1_000_000]
    print(f"{seconds / found['LightGBM', 1_000_000][0]:.2f} times LightGBM's time")
    print(f"{seconds / found['fedpact', 100_000][0]:.1f} times the time for a tenth of the rows")
    print(f"{(memory - found['fedpact', 10_000][1]) * 2**20 / (8 * 30 * 990_000):.1f} times the numbers' memory")


if __name__ == "__main__":
    if sys.argv[1] == "timed":
        timed(*sys.argv[2:])
    else:
        parts = {"tables": on_tables, "sites": on_sites, "no-rows": without_rows, "speed": speed}
        (parts | {"rivals": rivals})[sys.argv[1]](DEVELOPMENT if sys.argv[2:] else REPORTED)
