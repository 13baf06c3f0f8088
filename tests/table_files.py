"""Rosters and data tables, written for a test."""

import numpy as np
import openpyxl
import pandas as pd
from helpers import EXAMPLES, small

import fedpact


def market(path, **keys):
    changes = {f"market.{key}": value for key, value in keys.items() if key != "currency"}
    changes |= {"market.roster": str(path), "currency": keys.get("currency", "USD")}
    return fedpact.load(EXAMPLES / "market.toml", changes).market


def written(path, text, encoding="utf-8"):
    path.write_text(text, encoding=encoding)
    return path


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in [("name", "unit_cost", "capacity"), *rows]:
            sheet.append(row)
    return book


def rows(**columns):
    rng = np.random.default_rng(0)
    owner = ["publisher"] * 40 + ["test"] * 20 + list("ABCD") * 15
    return pd.DataFrame({"x": rng.normal(size=120).round(4), "label": ["no", "yes"] * 60, "owner": owner} | columns)


def scenario_of(table, path, **training):
    table.to_csv(path, index=False)
    return small({"training.dataset": path} | {f"training.{key}": value for key, value in training.items()})
