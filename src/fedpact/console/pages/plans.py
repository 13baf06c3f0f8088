"""A publisher's owners and value, the verdict on them, and the step from there to a job."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from fedpact.api.hub import submit
from fedpact.api.plans import planned
from fedpact.console.drafts import Draft, draft_named
from fedpact.console.forms import Answers, Control, Fieldset, Form
from fedpact.console.pages.tables import steps_of
from fedpact.console.visits import Download, Notice, NotReadyError, Page, Visit, Work
from fedpact.console.widgets import Shortcut, finished
from fedpact.errors import InputError
from fedpact.home import Home
from fedpact.hub.folders import job_folders
from fedpact.hub.listing import members_of
from fedpact.hub.submitting import Submitted, after_earlier_jobs
from fedpact.planning.results import Plan
from fedpact.report.document import Block, Document, Folded, ReportSection
from fedpact.report.formatting import METRICS, listing, money
from fedpact.scenario import Scenario, load
from fedpact.scenario.problems import describe

_TIERS: tuple[dict[str, Any], ...] = (
    {"name": "strict", "epsilon": 1},
    {"name": "guarded", "epsilon": 3},
    {"name": "open", "epsilon": 8},
)
_USUAL = {"currency": "USD", "market.appraisal": 0.5, "privacy.tiers": _TIERS[:2], "privacy.leak_price": 10}
_TEXTS = ("publisher.name", "publisher.purpose", "currency", "training.metric", "privacy.aggregation")
_NUMBERS = ("publisher.value", "publisher.max_spend", "market.appraisal", "privacy.leak_price")
_COSTS = ("rows", "unit_cost", "fixed_cost")
_NOISE = {"local": "local: each owner adds all of its own", "secure": "secure: owners share it, and you see only sums"}
_SPARE_ROWS, _FEWEST_SHOWN = 10, 3
_BEFORE_THE_OFFER = 2  # sections of a plan: going alone, and the what-ifs


def terms_page(visit: Visit) -> Page:
    """A new scenario begins with the hub's members."""
    draft = draft_named(visit.home, visit.named["scenario"])

    def field(key: str, hint: str = "", **more: Any) -> Control:
        kind = more.pop("kind", "number" if key in _NUMBERS else "text")
        return Control(key, kind, draft.get(key, _USUAL.get(key)), hint, **more)

    owners: list[dict[str, Any]] = draft.get("market.owners") or [{"name": name} for name in _reachable(visit.home)]
    rows = [
        Fieldset(
            f"Owner {place + 1}",
            [
                Control(f"{place} name", value=owner.get("name"), label="Name"),
                *(Control(f"{place} {key}", "number", owner.get(key), label=Control(key).words) for key in _COSTS),
            ],
            layout="row",
        )
        for place, owner in enumerate([*owners, *[{}] * _SPARE_ROWS])
    ]
    is_classes = draft.get("training.task", "classification") == "classification"
    scores = {key: METRICS[key] for key in ("accuracy", "balanced_accuracy", "auc", "average_precision")}
    worth = "A hundred times what 0.01 more of the score is worth to you. At 500000, that step is worth 5,000."
    you = [
        field("publisher.name", "As owners will see it.", required=True),
        field("publisher.purpose", "What the model is for. Owners decide by this.", kind="lines", required=True),
        *[field("training.metric", kind="choice", choices=scores)] * is_classes,
        field("publisher.value", worth, required=True),
        field("currency", "Three letters, such as EUR.", required=True),
        field(
            "publisher.max_spend", "If you have a cap. Owners are then offered prices that follow from your guesses."
        ),
    ]
    tiers = {name: f"{name}: ε = {tier.get('epsilon', '?')}" for name, tier in _tiers(draft).items()}
    taken = [tier["name"] for tier in draft.get("privacy.tiers", _USUAL["privacy.tiers"])]
    privacy = [
        Control("privacy.tiers", "ticks", taken, "Each owner ends in one. A smaller ε protects more.", tiers),
        field("privacy.leak_price", "Your guess of what an owner asks."),
        field("market.appraisal", "One noised question about each owner's rows. With 0, the verdict stays unclear."),
        field("privacy.aggregation", "Sharing takes at least three owners.", kind="choice", choices=_NOISE),
    ]
    guesses = "Costs are your guesses, and owners later bid their own. Empty a name to take it out."
    shown = max(len(owners), _FEWEST_SHOWN)
    fields = [
        Fieldset("You", you),
        Fieldset("Owners", [*rows[:shown], Fieldset("More owners", rows[shown:], layout="folded")], guesses),
        Fieldset("Privacy", privacy),
    ]
    form = visit.form(Form(visit.path, "Save, and get the verdict", fields))
    answer = ["Say whom you would ask, and what a better model is worth. No owner hears of it yet."]
    return Page(
        Document(f"{draft.name}: owners and value", answer, [steps_of(visit, draft), ReportSection("", [form])])
    )


def _reachable(home: Home) -> list[str]:
    return [member.name for member in members_of(home) if member.state in ("member", "invited")]


def _tiers(draft: Draft) -> dict[str, dict[str, Any]]:
    return {tier["name"]: tier for tier in (*_TIERS, *draft.get("privacy.tiers", ()))}


def set_terms(visit: Visit, answers: Answers) -> Notice:
    """Only a scenario that can be loaded is saved."""
    draft = draft_named(visit.home, visit.named["scenario"])
    before, owners = {owner["name"]: owner for owner in draft.get("market.owners", ())}, list[dict[str, Any]]()
    for place in (key.removesuffix(" name") for key in answers.typed if key.endswith(" name")):
        if name := answers.text(f"{place} name"):
            owner = before.get(name, {}) | {"name": name} | {key: answers.number(f"{place} {key}") for key in _COSTS}
            if not (owner["rows"] and (owner["unit_cost"] or "agreed_pay" in owner)):
                raise InputError(f"For {name!r}, give `rows=` and `unit_cost=`, each above 0. A guess will do.")
            owners.append({key: value for key, value in owner.items() if value is not None})
    tiers = [tier for name, tier in _tiers(draft).items() if name in answers.many("privacy.tiers")]
    if not (owners and tiers):
        raise InputError("Name at least one owner, and tick at least one tier.")
    changes: dict[str, Any] = {key: answers.text(key) for key in _TEXTS if key in answers.typed}
    changes |= {key: answers.number(key) for key in _NUMBERS} | {"market.owners": owners, "privacy.tiers": tiers}
    try:
        Scenario.model_validate(keys := draft.changed(changes), context={"folder": draft.file.parent})
    except ValidationError as error:
        raise InputError(describe(error, Scenario, keys, draft.name)) from None
    draft.change(changes)
    return Notice(f"/scenarios/{draft.name}/plan")


def plan_page(visit: Visit) -> Page:
    """The plan that a hub would make now, with its what-ifs."""
    draft = draft_named(visit.home, visit.named["scenario"])
    stamp = _stamp(visit.home, draft)
    try:
        (plan, document), task = visit.worked_out("Planning", partial(_planned, visit.home, draft), stamp)
    except NotReadyError as error:
        raise NotReadyError(error.task, steps_of(visit, draft)) from None
    blocks: list[Block] = []
    if plan.market and not plan.market.no_deal:
        reachable = _reachable(visit.home)
        if strangers := [one.name for one in plan.market.owners if one.name not in reachable]:
            blocks += [f"First invite {listing(strangers)} to your hub.", visit.links(Shortcut("/hub", "Hub"))]
        else:
            spends, sent = list(_spending(plan, draft)), _sending_stamp(visit.home, draft)
            if still := [folder.id for folder in job_folders(visit.home) if not folder.state().is_over]:
                spends.insert(0, f"This is one more job, beside {listing(still)}. You pay for each.")
            action = f"/scenarios/{draft.name}/submit"
            blocks.append(visit.form(Form(action, "Send the offer", [Control("stamp", "hidden", sent)], spends)))
    else:
        terms = Shortcut(f"/scenarios/{draft.name}/terms", "Change the owners, the value or the cap")
        blocks += ["This plan buys nothing, so there is no offer to send.", visit.links(terms)]
    file = visit.links(Shortcut(f"/scenarios/{draft.name}/file", "The scenario's file", [str(draft.file)]))
    first, rest = document.sections[:_BEFORE_THE_OFFER], document.sections[_BEFORE_THE_OFFER:]
    sections = [
        steps_of(visit, draft),
        *first,
        ReportSection("Ask the owners", blocks),
        *rest,
        ReportSection("Files", [file]),
    ]
    notes = list(dict.fromkeys([*document.notes, *task.warnings]))
    return Page(
        replace(
            document,
            title=f"{draft.name}: verdict",
            sections=[one for one in sections if one.blocks],
            notes=notes,
            leading=1,
        )
    )


def _stamp(home: Home, draft: Draft) -> str:
    """Earlier bids move a plan too."""
    return f"{draft.stamp} {sum(folder.state().stage != 'bidding' for folder in job_folders(home))}"


def _sending_stamp(home: Home, draft: Draft) -> str:
    """Two tabs with one plan make one job."""
    return f"{_stamp(home, draft)} {len(job_folders(home))}"


def _planned(home: Home, draft: Draft) -> tuple[Plan, Document]:
    plan, document = planned(after_earlier_jobs(home, load(draft.file)), with_what_ifs=True)
    return plan, finished(document)


def _spending(plan: Plan, draft: Draft) -> Iterator[str]:
    yield f"If all bid what you guess, you pay {money(plan.total_pay, plan.currency)}."
    if plan.market and (outlook := plan.market.outlook):
        low, high = (money(end, plan.currency) for end in (outlook.spending.low, outlook.spending.high))
        yield f"If your guesses are off by up to {outlook.uncertainty:.0%}, it is {low} to {high}, nine times in ten."
    cap = draft.get("publisher.max_spend")
    yield "You have set no cap." if cap is None else f"You never pay more than {money(cap, plan.currency)}."
    yield "You are not asked again: the job trains once the winners accept, and you then owe them their pay."
    yield "Owners are sent your columns' names, ranges and categories, and a model that is fitted to your rows."


def scenario_file(visit: Visit) -> Download:
    """For the command line, or to keep."""
    return Download(draft_named(visit.home, visit.named["scenario"]).file)


def submit_scenario(visit: Visit, answers: Answers) -> Work:
    """Only the scenario whose plan was shown."""
    draft = draft_named(visit.home, visit.named["scenario"])
    if answers.text("stamp") != _sending_stamp(visit.home, draft):
        raise InputError("The plan or your jobs have changed since you read it, so nothing was sent. Read it again.")

    def submitted(job: Submitted) -> Notice:
        return Notice(f"/jobs/{job.id}", ["The offer is with your hub.", Folded("What owners are sent", job.sent)])

    return Work("Making the offer", partial(submit, load(draft.file)), submitted)
