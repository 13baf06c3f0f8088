"""An offer or a contract as its owner reads it, and the form for a yes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast, get_args

from fedpact.api.node import approve
from fedpact.api.reviewing import Review, review
from fedpact.console.forms import Answers, Control, Form
from fedpact.console.pages.node import data_section, data_stamp
from fedpact.console.visits import Notice, Visit, Work
from fedpact.console.widgets import Shortcut, finished
from fedpact.console.wording import PROPOSAL
from fedpact.errors import InputError
from fedpact.home import Home
from fedpact.node.inbox import Approval, NodeJob, job_named
from fedpact.node.policy import policy_in
from fedpact.owner.data_sets import data_sets
from fedpact.report.document import Block, Document, ReportSection
from fedpact.report.formatting import epsilon, money
from fedpact.report.inbox import Turn, room_words
from fedpact.report.jobs import waiting_words
from fedpact.standing.jobs import JobStatus, Step

_KEEPS = 300  # seconds, since other jobs fill the account too


def phase_of(home: Home, job: JobStatus) -> str:
    """It changes when an owner has something new to read."""
    own = job_named(home, job.id)
    if own.is_accepted and not job.is_over:
        return "accepted"
    return f"{job.state} {job.waits_for == (job.publisher,)} {len(list(job.folder.glob('*.json')))}"


def owners_document(visit: Visit, job: JobStatus, state: Document) -> Document:
    """The signed terms, the check and the form. Once the job is over, its `state` is all that is shown."""
    own, named = job_named(visit.home, job.id), visit.named.get("data_set")
    stamp = (phase_of(visit.home, job), own.answer, data_stamp(visit.home))
    found, task = visit.worked_out("Reading the job", partial(_reviewed, own, named), stamp, _KEEPS)
    notes = list(dict.fromkeys(task.warnings))
    if (document := found.document) is None:
        return replace(state, notes=notes)
    first, rest = list(document.sections[: document.leading]), document.sections[document.leading :]
    if turn := found.turn:
        first = [replace(one, folded=turn.step == "pick") for one in first]  # the form has the lines too
        first += _mends(visit, job, turn)
        if turn.step != "bid" or turn.data_set:  # or what a yes leaves of the limit is not known yet
            first.append(_answering(visit, job, turn, own.answer.approval))
    if turn is None or job.waits_for == (job.publisher,):
        terms = ReportSection(document.title, document.answer)
        return replace(state, sections=[*first, terms, *rest], notes=notes, leading=len(first))
    answer = [*document.answer, *[waiting_words(job)] * (turn.step != "bid" or bool(job.why))]
    return replace(document, answer=answer, sections=[*first, *rest], notes=notes, leading=len(first))


def _reviewed(job: NodeJob, data_set: str | None) -> Review:
    found = review(job, data_set)
    return replace(found, document=finished(found.document) if found.document else None)


def _mends(visit: Visit, job: JobStatus, turn: Turn) -> Iterator[ReportSection]:
    blocks: list[Block] = []
    if turn.check is not None and turn.check.proposed:  # a check that is not passed is false
        fields = [Control(name, "hidden", value) for name, value in turn.check.proposed.items()]
        blocks.append(visit.form(Form(f"/node/data/{turn.data_set}", PROPOSAL, fields)))
    if turn.step == "bid" and not turn.check:
        blocks.append(visit.links(Shortcut("/node", "Give a mended file")))
    others = [name for name in data_sets(visit.home) if name != turn.data_set]
    if turn.step == "bid" and others and job.data_set is None:
        blocks.append(visit.links(*(Shortcut(f"/jobs/{job.id}/with/{name}", f"Answer with {name}") for name in others)))
    if blocks:
        yield ReportSection("", blocks)
    if turn.step == "bid" and turn.data_set and not turn.check:
        yield data_section(visit, data_sets(visit.home)[turn.data_set])


def _answering(visit: Visit, job: JobStatus, turn: Turn, approval: Approval | None) -> ReportSection:
    has_bid = approval is not None
    fields = [Control("step", "hidden", turn.step), Control("data_set", "hidden", turn.data_set)]
    if turn.step == "accept":
        title, spends = "Accept the contract", list(room_words(turn.rooms))
        spends.append(f"You are paid {money(turn.pay or 0, turn.currency)} if you give every round.")
    elif turn.step == "pick":
        lines = {"0": "None: I stay out"} | {str(number): words for number, words in enumerate(turn.lines, 1)}
        fields.append(Control("pick", "choice", choices={"": "Choose one"} | lines, required=True))
        title, spends = "Pick this line", ["This spends no ε. You are asked again when the contract comes."]
        if approval and approval.accepts:
            spends = ["You have accepted in advance. If you get this line, it spends its ε with no further question."]
    else:
        fields += _bid_fields(visit, turn)
        title = "Say yes" if turn.pay is not None else "Bid again" if has_bid else "Bid"
        now = (
            f"This spends ε = {epsilon(turn.appraisal)} now, on an appraisal of your rows, even if you get no contract."
        )
        spends = [now if turn.appraisal else "This spends no ε.", "If a contract comes, you are asked again."]
    if turn.code:
        fields.append(Control("run_code", "tick", hint=" ".join([*turn.code, f"The files are in {job.folder}."])))
    if turn.needs_no_noise:
        fields.append(Control("no_noise", "tick", hint="The publisher may work out your rows.", required=True))
    form = visit.form(Form(f"/jobs/{job.id}/approve", title, fields, spends))
    is_answered = has_bid and turn.step != "accept" and job.waits_for == (job.publisher,)
    return ReportSection("Change your answer" if is_answered else "Your answer", [form], folded=is_answered)


def _bid_fields(visit: Visit, turn: Turn) -> Iterator[Control]:
    if turn.pay is None:
        policy = policy_in(visit.home)
        usual = policy.prices.model_dump() if policy and policy.prices.currency == turn.currency else {}
        hint = f"In {turn.currency}, as are the others. State your true costs: you are paid at least those."
        yield Control("unit_cost", "number", usual.get("unit_cost"), hint, required=True)
        yield Control("fixed_cost", "number", usual.get("fixed_cost"), "Once for this job, such as for your time.")
        if turn.has_tiers:
            yield Control("leak_price", "number", usual.get("leak_price"), "It rises as your account fills.")
        if len(tiers := [room for room in turn.rooms if room.fits and room.tier]) > 1:
            yield Control(
                "refuses", "ticks", choices={str(one.tier): f"{one.tier}: ε = {epsilon(one.epsilon)}" for one in tiers}
            )
    findings = () if turn.check is None else turn.check.findings
    if turn.asks_rows or any("`rows=`" in finding.message for finding in findings):
        stated = data_sets(visit.home)[turn.data_set].rows if turn.data_set else None
        yield Control("rows", "number", stated, "The publisher sees this, so give a round number.")
    if any(finding.severity == "doubt" for finding in findings):
        yield Control("anyway", "tick", hint="Only if your file is right as it is. The publisher is not told.")


def approve_job(visit: Visit, answers: Answers) -> Work:
    """Only the step that the form was for. A tab may have been open for days."""
    job = job_named(visit.home, visit.named["job"]).id
    if (step := answers.text("step")) not in get_args(Step):
        raise InputError("This form names no step. Open the job again.")
    said: dict[str, Any] = {name: answers.ticked(name) for name in ("run_code", "no_noise", "anyway")}
    said |= {name: answers.number(name) or 0 for name in ("fixed_cost", "leak_price")}
    said |= {"unit_cost": answers.number("unit_cost"), "rows": answers.whole("rows"), "pick": answers.whole("pick")}
    call = partial(
        approve, job, step=cast(Step, step), data_set=answers.text("data_set"), refuses=answers.many("refuses"), **said
    )
    done = {
        "bid": "You have answered the offer.",
        "pick": "You have picked.",
        "accept": "You have accepted the contract.",
    }
    return Work("Signing your answer", call, lambda status: Notice(f"/jobs/{job}", [done[str(step)], *status.notes]))
