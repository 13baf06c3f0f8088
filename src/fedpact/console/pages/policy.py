"""What an owner lets its node answer by itself."""

import tempfile
from pathlib import Path
from typing import Any

import tomli_w

from fedpact.algorithms import ALGORITHMS
from fedpact.api.node import policy
from fedpact.console.forms import Answers, Control, Fieldset, Form
from fedpact.console.visits import Notice, Page, Visit
from fedpact.errors import InputError
from fedpact.node.documents import policy_words
from fedpact.node.settings import setup_of
from fedpact.report.document import Document, ReportSection

_ALGORITHMS = {"boosting": "trees and regressions", "study": "studies"}
_OTHERWISE = {"ask": "waits for me", "decline": "is declined"}
_PRICES = ("unit_cost", "fixed_cost", "leak_price")
_LISTS = ("purposes", "columns")


def policy_page(visit: Visit) -> Page:
    """A new one allows nothing until it is ticked or listed."""
    kept = policy()
    now: dict[str, Any] = kept.policy.model_dump() if kept.policy else {"prices": {"currency": "USD"}}
    publishers = {name: name for name in now.get("publishers", ())}
    publishers |= {hub.publisher: f"{hub.address} ({hub.publisher})" for hub in setup_of(visit.home).hubs}
    algorithms = {name: _ALGORITHMS.get(name, f"networks, by {name}") for name in ALGORITHMS}
    hints = {
        "purposes": "The offers' own words, one purpose on each line.",
        "columns": "With the label, one on each line.",
    }
    jobs = [Control("publishers", "ticks", now.get("publishers"), choices=publishers, label="Publishers")]
    for name, hint in hints.items():
        jobs.append(Control(name, "lines", now.get(name), hint, label=name.capitalize()))
        jobs.append(Control(f"any {name}", "tick", now.get(name, ()) is None, label=f"Any {name[:-1]}"))
    allowed = list(ALGORITHMS) if now.get("algorithms", ()) is None else now.get("algorithms")
    jobs += [
        Control("algorithms", "ticks", allowed, choices=algorithms, label="Kinds of job"),
        Control("max_epsilon", "number", now.get("max_epsilon"), required=True, label="Most ε for a job"),
        Control("max_epsilon_a_year", "number", now.get("max_epsilon_a_year"), required=True, label="Most ε in a year"),
        Control("otherwise", "choice", now.get("otherwise"), choices=_OTHERWISE, label="Any other job"),
    ]
    prices = [Control("currency", value=now["prices"]["currency"], required=True)]
    prices += [Control(name, "number", now["prices"].get(name), required=name == "unit_cost") for name in _PRICES]
    spends = [
        "Your node then bids for such jobs and accepts them without asking you. It spends ε up to those two limits.",
        "It does not check your data, so answer a publisher's first job yourself.",
    ]
    form = Form(
        "/policy", "Let my node answer by this", [Fieldset("Which jobs", jobs), Fieldset("Your prices", prices)], spends
    )
    sections = [
        ReportSection("Change it" if kept.policy else "Set a policy", [visit.form(form)], folded=bool(kept.policy))
    ]
    if kept.policy:
        remove = visit.form(Form("/policy/remove", "Ask me about every job again", is_main=False))
        sections.append(ReportSection("", [remove]))
    return Page(Document("Policy", list(policy_words(kept)), sections))


def set_policy(visit: Visit, answers: Answers) -> Notice:
    """Keys that the form lacks stay as they are."""
    before = policy().policy
    keys: dict[str, Any] = before.model_dump(exclude_unset=True) if before else {}
    keys |= {name: "any" if answers.ticked(f"any {name}") else answers.lines(name) for name in _LISTS}
    keys |= {name: answers.many(name) for name in ("publishers", "algorithms")}
    if empty := [name for name in ("publishers", *_LISTS, "algorithms") if not keys[name]]:
        raise InputError(f"With no {empty[0]}, this policy would cover no job. Tick or list some.")
    keys |= {name: answers.number(name) or 0 for name in ("max_epsilon", "max_epsilon_a_year")}
    keys["otherwise"] = answers.text("otherwise") or "ask"
    prices = {name: answers.number(name) or 0 for name in _PRICES}
    keys["prices"] = keys.get("prices", {}) | prices | {"currency": answers.text("currency") or ""}
    with tempfile.TemporaryDirectory(dir=visit.home.folder("unfinished")) as folder:
        (file := Path(folder) / "policy.toml").write_bytes(tomli_w.dumps(keys).encode())
        try:
            policy(file)
        except InputError as error:
            raise InputError(str(error).replace(str(file), "Your policy")) from None
    return Notice("/policy", ["Your policy holds from now on."])


def remove_policy(_: Visit, __: Answers) -> Notice:
    """Contracts that it has accepted go on."""
    policy(remove=True)
    return Notice("/policy", ["Your policy is removed. Contracts that it has accepted go on."])
