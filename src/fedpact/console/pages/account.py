"""An owner's privacy accounts, each against its limit."""

from dataclasses import replace

from fedpact.api.account import account
from fedpact.console.forms import Answers, Control, Form
from fedpact.console.visits import Notice, Page, Visit
from fedpact.errors import InputError
from fedpact.home import Home
from fedpact.owner.account import Account
from fedpact.owner.data_sets import data_sets
from fedpact.report.account import account_document
from fedpact.report.document import Document, ReportSection


def _names(home: Home) -> list[str]:
    return sorted({Account(home, one.account).name for one in data_sets(home).values()} or {Account(home, None).name})


def account_page(visit: Visit) -> Page:
    """Those that the data sets spend from."""
    answer, sections, names = list[str](), list[ReportSection](), _names(visit.home)
    for name in names:
        document = account_document(found := account(account=name))
        spends = ["A higher limit lets later jobs spend more. What is spent never comes back."]
        form = Form(
            f"/account/{name}/limit",
            "Set the limit",
            [Control("limit", "number", found.limit, required=True)],
            spends,
            is_main=False,
        )
        own = [*document.sections, ReportSection("Change the limit", [visit.form(form)], folded=True)]
        answer += document.answer
        sections += [replace(one, title=f"{name}: {one.title}") for one in own] if len(names) > 1 else own
    return Page(Document("Privacy account", answer, sections))


def set_limit(visit: Visit, answers: Answers) -> Notice:
    """Of an account that is there."""
    if (name := visit.named["account"]) not in _names(visit.home) or (limit := answers.number("limit")) is None:
        raise InputError("Give `limit=` a number.")
    return Notice("/account", [f"The limit is now ε = {account(account=name, limit=limit).limit:g}."])
