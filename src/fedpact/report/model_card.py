"""The page that goes with a model: its purpose, its sources, its ε, its scores and its limits."""

from collections.abc import Iterator

from fedpact.data.named import NAMES
from fedpact.data.persons import protected
from fedpact.identity.signatures import sha256
from fedpact.models.metadata import ModelMetadata, read_metadata
from fedpact.offers.records import OfferTerms
from fedpact.owner.membership import Membership
from fedpact.publisher.explained import ExplainedRun, explained_run
from fedpact.publisher.results import Run
from fedpact.publisher.run_folder import MODEL, MODEL_CARD
from fedpact.report.clauses import protection_words
from fedpact.report.document import Block, Document, ReportSection, ReportTable
from fedpact.report.explanation import calibration_words, scores_table
from fedpact.report.formatting import epsilon, listing, measure, number, scored
from fedpact.report.html import save_page
from fedpact.report.privacy import sharing_condition
from fedpact.scenario import Scenario

_NO_NOISE = "No noise was added, so the model has no privacy guarantee. It may give away rows that it was trained on."
_MEANING = (
    "ε bounds how much more can be learned of that from the model, and from all its answers, than if it had been left "
    "out. It does not hide what is true of many people, and other releases from the same rows add to it."
)
_PUBLISHERS_ROWS = (
    "No ε covers the publisher's rows. They are used without noise, and the model's file holds their categories, "
    "means and ranges."
)
_LIMITS = (
    "The scores hold for rows like those that they were measured on. Measure them again for other people or a later "
    "time.",
    "Nothing here shows that the model is fair, and noise tends to cost small groups most. Before it decides about "
    "people, look at its scores by group.",
    "It has learned what goes together, and not what causes what.",
)


def write_model_card(scenario: Scenario, run: Run) -> None:
    """Beside the run's model, if it has one."""
    if explained := explained_run(run.folder):
        save_page(run_card(scenario, run, explained, read_metadata(run.folder / MODEL)), run.folder / MODEL_CARD)


def run_card(scenario: Scenario, run: Run, explained: ExplainedRun, model: ModelMetadata) -> Document:
    """The publisher's. It tells nothing of pay."""
    publisher, privacy, metric = scenario.publisher, run.plan.privacy, run.plan.metric
    members = [owner for owner in run.owners if owner.samples and owner.rounds]
    spent = epsilon(max((owner.epsilon or 0 for owner in members), default=0))
    answer = [_what_it_does(model, explained.label_column)]
    if run.accuracy is not None:
        answer.append(f"It has {measure(metric, run.accuracy)}.")
    if not privacy:
        answer.append(_NO_NOISE)
    elif explained.seeded:
        answer.append(
            f"It is from a seeded simulation, so it guarantees no privacy. Real owners would spend ε ≤ {spent}."
        )
    else:
        answer.append(f"No owner spent more than ε = {spent} on it, at δ = {privacy.delta:g}.")
    sections = [
        _purpose(publisher.name if publisher else None, publisher.purpose if publisher else None),
        ReportSection("Where its data came from", list(_sources(scenario, run, explained))),
        ReportSection("What its ε protects", list(_protection(run, explained))),
        ReportSection("Its scores", list(_scores(run, explained))),
        *_inputs_and_limits(model),
        _file(explained.model, run.head),
    ]
    return Document("Model card", answer, sections)


def owners_card(
    result: Membership, terms: OfferTerms, person_column: str | None, model: ModelMetadata, file: bytes
) -> Document:
    """From the signed offer and the owner's own count, and so not the publisher's word."""
    told, answer = result.statement, [_what_it_does(model, terms.dictionary.label_column)]
    protection = [_NO_NOISE]
    if terms.tiers:
        tiers = listing([f"{epsilon(terms.epsilon(name))} in “{name}”" for name in terms.tiers], len(terms.tiers))
        answer.append(f"{told.name} spent ε = {epsilon(result.epsilon)} on it, at δ = {terms.delta:g}.")
        protection = [
            f"The offer's tiers allow an owner's training an ε of {tiers}.",
            protection_words(terms, person_column) + sharing_condition(terms.training.secure),
            _MEANING,
            _PUBLISHERS_ROWS,
        ]
    else:
        answer.append(_NO_NOISE)
    sources = (
        f"{told.name} took part with {told.samples:,} rows, in {result.rounds:,} rounds. The rest came from any rows "
        f"of {terms.publisher}'s own, and from the other owners. {terms.publisher} has the whole list."
    )
    scores: list[Block] = [f"{terms.publisher} has its scores on test rows."]
    if found := result.performance:
        words = (
            f"These are for {told.name}'s rows, on some of which it has trained. No ε covers these figures, so think "
            "before you pass this card on."
        )
        scores = [scores_table(found.scores), words, calibration_words(found), *scores]
    sections = [
        _purpose(terms.publisher, terms.purpose),
        ReportSection("Where its data came from", [sources]),
        ReportSection("What its ε protects", protection),
        ReportSection("Its scores", scores),
        *_inputs_and_limits(model),
        _file(sha256(file), told.head),
    ]
    return Document("Model card", answer, sections)


def _what_it_does(model: ModelMetadata, label: str) -> str:
    target, name = model.encoder.target, model.builtin.kind if model.builtin else None
    kinds = {"trees": "Boosted trees", "linear": "A regression", None: "A network of the publisher's design"}
    names = f" {listing([f'“{name}”' for name in target.names], 10)}" if target.names else ""
    kind = kinds.get(name, f"A network ({name})")
    if time := target.time_column:
        return (
            f"{kind} to order rows by their risk of the event “{label}”. It predicts a hazard that is constant in "
            f"time: events for each unit of “{time}”."
        )
    return f"{kind} to predict “{label}”, which is {target.wording}{names}."


def _purpose(publisher: str | None, purpose: str | None) -> ReportSection:
    words = [purpose or "None was stated. It goes in the scenario's publisher.purpose."]
    return ReportSection("Its purpose", [*words, *[f"It was made for {publisher}."] * bool(publisher)])


def _sources(scenario: Scenario, run: Run, explained: ExplainedRun) -> Iterator[Block]:
    rows = [["The publisher", f"{explained.publisher_rows:,}", "not protected"]] * bool(explained.publisher_rows)
    rows += [
        [owner.name, f"{owner.samples:,}", "not protected" if owner.epsilon is None else epsilon(owner.epsilon)]
        for owner in run.owners
        if owner.samples and owner.rounds
    ]
    yield ReportTable(["Source", "Rows", "ε"], rows)
    if isinstance(dataset := scenario.training.dataset, str) and dataset in NAMES:
        yield f"The rows are from the public data set “{dataset}”."
    if run.saved == "alone":
        yield "The joint model was declined, so this one is the publisher's own."
    if scenario.training.start_from:
        yield "The scenario starts from an earlier run. The sources and the ε on that model's card may count too."
    if flagged := list(dict.fromkeys(flag.name for flag in run.flags)):
        yield f"Audits flagged {listing(flagged)}."


def _protection(run: Run, explained: ExplainedRun) -> Iterator[str]:
    if not (privacy := run.plan.privacy):
        yield _NO_NOISE
        return
    if explained.seeded:
        yield "Nothing, in this run: whoever has its seed can draw the noise again. With real owners it would be so:"
    subject = protected(privacy.person_column, privacy.owners_per_person, privacy.unit)
    several = " A person with several rows is protected less." * (
        privacy.unit == "record" and not privacy.person_column
    )
    yield f"ε protects {subject}.{several}{sharing_condition(privacy.secure)}"
    yield _MEANING
    if explained.publisher_rows:
        yield _PUBLISHERS_ROWS
    if explained.held_out:
        yield f"{explained.held_out:,} of the owners' rows served as the publisher's and the test rows, with no ε."
    if run.simulated:
        yield "All owners were played on one machine, so no ε protects their rows from whoever ran that."


def _scores(run: Run, explained: ExplainedRun) -> Iterator[Block]:
    metric, found = run.plan.metric, explained.explanation
    if run.accuracy is None:
        yield "It has not been scored."
        return
    yield scores_table(run.scores or {metric: run.accuracy})
    words = f"These are for {explained.test_rows:,} test rows that it never saw."
    if not explained.test_rows:
        words = "There were no test rows. This is from the owners' noised answers."
    if run.interval:
        ends = f"{scored(metric, run.interval.low)} to {scored(metric, run.interval.high)}"
        words += f" It has {measure(metric, run.accuracy)}, with a 90% interval of {ends}."
    if run.alone is not None:
        words += f" Alone, the publisher has {scored(metric, run.alone)}."
    yield words
    if found and found.performance:
        yield calibration_words(found.performance)
    if found and (names := [column.name for column in found.columns[:5] if column.effect > 0]):
        yield f"What matters most to it is {listing(names)}."


def _inputs_and_limits(model: ModelMetadata) -> Iterator[ReportSection]:
    entries, rows = {entry.name: entry for entry in model.entries}, []
    for column in model.encoder.columns or ():
        usual = entries[column.name].usual if column.name in entries else None
        kind = "free text" if column.text else "dates" if column.date else "durations" if column.duration else "numbers"
        if column.categories is not None:
            kind = listing([name or "(blank)" for name in column.categories])
        elif usual and column.is_numeric:
            kind += f", nearly all from {number(usual[0])} to {number(usual[1])}"
        rows.append([column.name, kind])
    known: list[Block] = [
        "It takes these columns. It knows little of values outside them, and treats all other categories alike.",
        ReportTable(["Column", "Values"], rows, 2),
    ]
    yield ReportSection("Its limits", [*_LIMITS, *(known if rows else ())])


def _file(digest: str, head: str) -> ReportSection:
    words = f"This card is for the {MODEL} whose SHA-256 is {digest}. The run's ledger ends in {head}."
    return ReportSection("Its file", [words])
