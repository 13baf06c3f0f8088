"""A finished run as a document."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from fedpact.data.persons import protected
from fedpact.files import write_whole
from fedpact.ledger.records import Flag
from fedpact.names import visible
from fedpact.publisher.explained import explained_run
from fedpact.publisher.results import Run
from fedpact.publisher.run_folder import MODEL, REPORT
from fedpact.publisher.summary import NO_GUARANTEE
from fedpact.report import charts, exact
from fedpact.report.document import MOST_ROWS, Block, Chart, Document, Folded, ReportSection, ReportTable
from fedpact.report.explanation import explanation_sections
from fedpact.report.formatting import METRICS, amount, epsilon, listing, measure, money, number, percent, points, scored
from fedpact.report.html import save_page
from fedpact.report.model_card import write_model_card
from fedpact.report.outcome import beside_the_plan, joint_score, outcome_chart
from fedpact.report.plan import assumptions, plan_sections
from fedpact.report.planned_study import beside_the_forecast
from fedpact.report.privacy import sharing_condition
from fedpact.report.study import study_answer, study_sections
from fedpact.report.study_files import METHODS, PREFIX, study_files
from fedpact.report.study_methods import methods
from fedpact.report.verdict import outcome_words, with_interval
from fedpact.scenario import Scenario
from fedpact.scenario.earlier_run import OTHER_MODELS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 5


def write_report(scenario: Scenario, run: Run) -> None:
    """Write the HTML report into the run's folder, with the model card or a study's tables and figures."""
    save_page(run_document(scenario, run), run.folder / REPORT)
    if run.study and (terms := scenario.study_terms):
        paragraph = methods(terms, scenario.training, run)
        for name, content in (study_files(run.study, terms) | {METHODS: f"{visible(paragraph)}\n".encode()}).items():
            write_whole(run.folder / name, content)
    else:
        write_model_card(scenario, run)


def run_document(scenario: Scenario, run: Run) -> Document:
    """Whether it paid, whom to pay and what that bought. Then the rest of what happened, and last the plan."""
    if run.study:
        return _study_document(scenario, run)
    plan = run.plan
    answer = [*outcome_words(scenario, run), *_whom_to_pay(run), *_what_came_of_it(run), *_who_trained(scenario, run)]
    if run.lead is None and run.accuracy is not None:
        answer.insert(0, "Whether federating paid is not known, as there is no score of going alone to compare with.")
    notes = [note for note in (*run.notes, *plan.notes) if note != NO_GUARANTEE]
    if NO_GUARANTEE in run.notes:  # it belongs beside the ε
        answer.append(NO_GUARANTEE)
    if not plan.privacy:
        answer.append("No noise was added, so this run gives no privacy guarantee.")
    first = [_payouts(run), *flag_sections(run.flags, run.withheld, plan.currency), *_what_was_bought(scenario, run)]
    learned = [_accuracy(run)] if run.scores and not scenario.training.columns else []
    explained = explained_run(run.folder)
    sections = [
        *first,
        *learned,
        *explanation_sections(explained.explanation if explained else None),
        *_contributions(scenario, run),
        beside_the_plan(scenario, run),
        *_planned(scenario, run),
        assumptions(scenario, simulated=run.simulated),
    ]
    return Document("Federation report", answer, sections, notes, leading=len(first))


def _study_document(scenario: Scenario, run: Run) -> Document:
    """What it found comes first, and then its methods, its pay and its plan."""
    study, terms = run.study, scenario.study_terms
    assert study
    assert terms
    answer = [*study_answer(study, terms), *_who_trained(scenario, run)]
    if NO_GUARANTEE in run.notes and not study.exact:
        answer.append(NO_GUARANTEE)
    elif run.simulated:
        answer.append("This is a simulation: one machine held all rows, and played every owner.")
    if study.exact:
        answer.append(exact.NO_GUARANTEE)
    paragraph = methods(terms, scenario.training, run)
    files = f"It is also in {METHODS}. The other files that begin “{PREFIX}” have the tables and the figures."
    sections = [
        *study_sections(study, terms),
        ReportSection("Methods, for a paper", [paragraph, files], in_terminal=False),
        replace(_payouts(run), in_terminal=bool(run.paid or run.withheld)),
        *flag_sections(run.flags, run.withheld, run.plan.currency),
        *beside_the_forecast(run.plan.study, study),
        *_planned(scenario, run),
        assumptions(scenario, simulated=run.simulated),
    ]
    notes = [note for note in (*run.notes, *run.plan.notes) if note != NO_GUARANTEE]
    return Document("Study report", [*answer, *_whom_to_pay(run)], sections, notes)


def _planned(scenario: Scenario, run: Run) -> Iterator[ReportSection]:
    for section in plan_sections(scenario, run.plan, has_run=True):
        title = f"Planned: {section.title[0].lower()}{section.title[1:]}"
        yield replace(section, title=title, in_terminal=False, folded=True)


def _whom_to_pay(run: Run) -> Iterator[str]:
    currency, paid = run.plan.currency, [owner for owner in run.owners if owner.amount]
    if not paid:
        yield "Nobody is paid."
    elif len(paid) == 1:
        yield f"Pay {money(run.paid, currency)} to {paid[0].name}."
    elif len(paid) <= _MOST_NAMED:
        parts = listing([f"{amount(owner.amount, currency)} to {owner.name}" for owner in paid])
        yield f"Pay {money(run.paid, currency)} in all: {parts}."
    else:
        yield f"Pay {money(run.paid, currency)} in all, to {len(paid):,} owners. The amounts are in payouts.csv."
    if run.flags:
        names = listing(list(dict.fromkeys(flag.name for flag in run.flags)))
        held = f"{money(run.withheld, currency)} is withheld, and not in that total." if run.withheld else ""
        yield f"Audits flagged {names}. {held or 'No pay is withheld.'}"


def _what_came_of_it(run: Run) -> Iterator[str]:
    metric, trained = run.plan.metric, joint_score(run) if run.saved == "alone" else run.accuracy
    if trained is None:
        result = f"estimated {listing(list(run.estimates))}" if run.estimates else "trained a model of unknown score"
        yield f"The federation {result}."
        return
    interval = ""
    if run.interval and run.saved == "federated":
        interval = f" (90% interval {scored(metric, run.interval.low)} to {scored(metric, run.interval.high)})"
    score = measure(metric, trained)
    yield f"The federation trained a model with {score} on test examples that it never saw{interval}."
    yield from _comparison(run)


def _comparison(run: Run) -> Iterator[str]:
    """With going alone, and which model was saved."""
    metric, lead = run.plan.metric, run.lead
    if run.alone is None or lead is None:
        return
    has_brought = run.brought is not None and run.brought == run.alone
    alone = "With the model that it brought, the publisher has" if has_brought else "Alone, the publisher has"
    subject = "The saved model" if has_brought else "The federation"
    words = f"{alone} {measure(metric, run.alone)}. {subject} is {'ahead of' if lead.accuracy >= 0 else 'behind'} "
    yield f"{words}that by {with_interval(metric, lead)}. {_what_was_saved(run)}"
    if run.brought is not None and not has_brought:
        yield f"The model that the publisher brought has {measure(metric, run.brought)}."


def _what_was_saved(run: Run) -> str:
    if run.saved == "alone":
        return (
            "The publisher's rows bear out nothing of the joint model, so the publisher's own model is the one saved."
        )
    if run.share in (None, 1) or run.joint is None:
        return "The federation's model is the one saved."
    return (
        f"The saved model goes {run.share:.0%} of the way from the publisher's own to the joint one, which has "
        f"{measure(run.plan.metric, run.joint)}."
    )


def _what_was_bought(scenario: Scenario, run: Run) -> Iterator[ReportSection]:
    """The estimates, or the models in the run's folder."""
    if rows := [[name, "unknown" if value is None else number(value)] for name, value in run.estimates.items()]:
        yield ReportSection("Estimates", [ReportTable(["Of", "Estimate"], rows)])
        return
    found, words = [("saved", MODEL, run.accuracy)], []
    if (run.folder / OTHER_MODELS["joint"]).is_file():
        found += [("the publisher's own", OTHER_MODELS["own"], run.own), ("joint", OTHER_MODELS["joint"], run.joint)]
        words = ["The publisher's other rows chose the saved one. The test rows had no say."]
    metric = run.plan.metric
    rows = [[name, file, "not scored" if score is None else scored(metric, score)] for name, file, score in found]
    table = ReportTable(["Model", "File", f"Test {METRICS[metric]}"], rows, 2)
    yield ReportSection("What the publisher gets", [*outcome_chart(scenario, run), table, *words])


def _who_trained(scenario: Scenario, run: Run) -> Iterator[str]:
    """What happened, which may fall short of the plan."""
    trained = [owner for owner in run.owners if owner.rounds]
    count = f"{len(trained):,} of {len(run.owners):,} owners"
    if len(trained) == len(run.owners):
        count = {1: "One owner", 2: "Both owners"}.get(len(trained), f"All {len(trained):,} owners")
    events = {
        "stayed out": [owner.name for owner in run.owners if not owner.samples],
        "gave no round": [owner.name for owner in run.owners if owner.samples and not owner.rounds],
        "missed some rounds": [owner.name for owner in trained if owner.missed_rounds],
    }
    remarks = "".join(f"; {listing(names, 4)} {event}" for event, names in events.items() if names)
    samples = sum(owner.samples for owner in trained)
    work = f"took part, with contracts for {samples:,} rows" if run.study else f"trained on {samples:,} samples"
    yield f"{count} {work}{remarks}."
    spent = Counter(
        epsilon(value) for value in sorted(filter(None, (o.epsilon for o in run.owners if o.samples)), reverse=True)
    )
    if spent and (privacy := scenario.privacy):
        parts = [f"{'each' if len(spent) == 1 else f'{owners:,}'} spent ε = {value}" for value, owners in spent.items()]
        subject = protected(scenario.training.person_column, privacy.owners_per_person, privacy.unit)
        condition = sharing_condition(run.plan.privacy.secure if run.plan.privacy else None)
        yield f"For privacy, {listing(parts)}. That protects {subject}.{condition} A smaller ε means stronger privacy."


def _accuracy(run: Run) -> ReportSection:
    metric = run.plan.metric

    def draw(axes: "Axes") -> None:
        scores = run.accuracy_by_round
        axes.plot(range(1, len(scores) + 1), scores, ".-", color=charts.ORANGE, label="joint model")
        if run.alone is not None:
            axes.axhline(run.alone, color=charts.GREY, linestyle="-.", label="going alone")
        axes.locator_params(axis="x", integer=True)
        charts.label_axes(axes, "Round", f"Test {METRICS[metric]}", percent="y" * metric.endswith("accuracy"))
        charts.legend(axes)

    caption = "The joint model after each round, on test data that nothing was trained or tuned on."
    scores = [
        f"{METRICS[name]} {scored(name, value)}" if name in METRICS else _other_score(name, value)
        for name, value in run.scores.items()
    ]
    return ReportSection(
        "How the model learned", [f"On the test set, the saved model has {listing(scores, 12)}.", Chart(caption, draw)]
    )


def _other_score(name: str, value: float) -> str:
    return f"recall of the rarest class {percent(value)}" if name == "recall" else f"{name.upper()} {number(value)}"


def _contributions(scenario: Scenario, run: Run) -> Iterator[ReportSection]:
    owners = [owner for owner in run.owners if owner.contribution is not None]
    if not owners:
        return
    samples, sampled = sum(owner.samples for owner in run.owners), any(owner.contribution_error for owner in owners)
    metric, is_boosted = run.plan.metric, scenario.training.is_boosting

    def added(value: float | None) -> str:
        return f"{value or 0:.2%}" if is_boosted else points(metric, value or 0, 1)

    merit = sum(max(0, owner.contribution or 0) for owner in owners) or 1
    rows = [
        [
            o.name,
            added(o.contribution) + f" ± {added(o.contribution_error)}" * sampled,
            percent(max(0, o.contribution or 0) / merit),
            percent(o.samples / samples),
        ]
        for o in owners
    ]
    method = "Shapley value" if scenario.payments.chosen_valuation == "shapley" else "leave-one-out value"
    words = (
        f"{'Points of' if metric.endswith('accuracy') else 'Added'} {METRICS[metric]} on the publisher's rows, as "
        f"each round's {method}, added up"
    )
    if is_boosted:
        words = f"The share of the untrained model's loss that it removes on the publisher's rows, as its {method}"
    words += f"{', with the standard error' * sampled}. "
    part = scenario.payments.by_contribution
    words += (
        f"It decides {part:.0%} of the data budget, and a value below zero counts as zero."
        if part
        else "It decides no pay."
    )
    yield ReportSection(
        "What each owner added", [ReportTable(["Owner", "Added", "Share of gain", "Share of samples"], rows), words]
    )


def flag_sections(flags: Sequence[Flag], withheld: float, currency: str) -> Iterator[ReportSection]:
    """The audits' flags, if there are any."""
    if flags:
        table = ReportTable(
            ["Owner", "Flag", "Evidence", "Round"], [[f.name, f.kind, f.evidence, str(f.round)] for f in flags], 3
        )
        words = f"{money(withheld, currency)} is withheld, for the publisher to review. Nobody else receives it."
        yield ReportSection("Flags", [table, words if withheld else "No pay is withheld."])


def _payouts(run: Run) -> ReportSection:
    currency = run.plan.currency
    spent = ["ε spent", "ε if replaced"] if run.plan.privacy and not (run.study and run.study.exact) else []
    keys = (
        {"Data": "data_pay", "Pool": "pool_pay", "Base": "base_pay"}
        if run.plan.privacy and run.plan.privacy.clients
        else {}
    )
    keys |= {"Withheld": "withheld"} if run.withheld else {}
    keys |= {"Owes workers": "worker_pay"} if any(owner.worker_pay for owner in run.owners) else {}
    members, sums = [owner for owner in run.owners if owner.samples], ("amount", *keys.values())
    rows = [
        [
            o.name,
            *(amount(getattr(o, key), currency) for key in sums),
            *([epsilon(o.epsilon), epsilon(o.epsilon_replaced)] if spent else []),
        ]
        for o in members
    ]
    totals = [amount(math.fsum(getattr(o, key) for o in members), currency) for key in sums]
    table = ReportTable(
        ["Owner", f"Paid ({currency})", *keys, *spent], rows, total=["Total", *totals, *[""] * len(spent)]
    )
    condition = sharing_condition(run.plan.privacy.secure if run.plan.privacy else None)
    out = [o for o in run.owners if not o.samples]
    spent_out = [
        f"{o.name} is paid nothing" + (f", and spent ε = {epsilon(o.epsilon)} on its appraisal." if o.epsilon else ".")
        for o in out
    ]
    folded = [Folded(f"{listing([o.name for o in out], 3)} stayed out.", spent_out[:MOST_ROWS])] if out else []
    proof = (
        "Amounts are rounded so that they add up exactly, which can move the last digit. They are in payouts.csv, and "
        f"anyone with the run's folder can verify them. The ledger ends in {run.head}."
    )
    words = f"A tier's ε is a limit, and what was spent can be less.{condition}"
    blocks: list[Block] = [table, *[words] * bool(spent), *folded, proof]
    return ReportSection("What each owner is paid", blocks)
