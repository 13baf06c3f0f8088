"""What an owner reads about one job. It is made when it is asked for, and never by the standing process."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fedpact.api import joining
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import write_whole
from fedpact.home import SNAPSHOTS, Home
from fedpact.node.answers import rows_for, with_award
from fedpact.node.inbox import NodeJob, job_named
from fedpact.node.listing import with_spending
from fedpact.node.matching import chosen_set
from fedpact.node.policy import policy_in
from fedpact.node.room import priced
from fedpact.node.status import sound_award, status_of
from fedpact.offers.soundness import NO_PROTECTION
from fedpact.owner import acceptance
from fedpact.owner.bids import price_list_in
from fedpact.owner.data_sets import DataSet
from fedpact.owner.dealing import Dealing
from fedpact.owner.offer_check import check_offer
from fedpact.owner.tier_room import tier_rooms
from fedpact.publisher.run_folder import REPORT
from fedpact.report.document import Document, ReportSection
from fedpact.report.html import render
from fedpact.report.inbox import (
    NodesCommands,
    Turn,
    check_words,
    earning_words,
    inbox_document,
    list_words,
    of_data_set,
    room_words,
    steps_section,
)
from fedpact.report.owner import contract_document, membership_document
from fedpact.standing.jobs import JobStatus

_PAGE = "job.html"  # not in the owner's folder, which an auditor may get: a check quotes cells
_STEPS = NodesCommands(
    check="fedpact jobs JOB",
    bid="fedpact approve JOB",
    decline="fedpact cancel JOB",
    join="fedpact approve JOB",
    verify="fedpact verify FOLDER",
    confirm_peer='fedpact peers --confirm NAME --code "CODE"',
    show_list="fedpact jobs JOB",
    pick="--pick 1",
    costs="--unit-cost 0.5 --fixed-cost 100",
    leak_price="--leak-price 10",
    rows="--rows 500",
    no_noise="--no-noise",
    accept="--run-code",
    in_advance="--accept",
)


@dataclass(frozen=True)
class Review:
    """An open offer or a contract as a `document`, or else the `page` of what came of the job."""

    document: Document | None = None
    notes: Sequence[str] = ()
    turn: Turn | None = None
    page: Path | None = None


def reviewed(home: Home, name: str) -> JobStatus:
    """An owner's job, with its page and notes. What goes wrong on the way is a note too."""
    job = job_named(home, name)
    try:
        found = review(job, commands=_STEPS)
    except InputError as error:
        found = Review(notes=[str(error)])
    page = found.page
    if document := found.document:
        own, rest = document.sections[: document.leading], document.sections[document.leading :]
        own = [replace(section, blocks=[_with_options(str(words)) for words in section.blocks]) for section in own]
        steps = [steps_section(found.turn, job.id, _STEPS)] if found.turn else []
        page = _written(job, replace(document, sections=[*own, *steps, *rest]))
    return with_spending(job).model_copy(update={"page": page, "notes": tuple(found.notes)})


def review(job: NodeJob, data_set: str | None = None, commands: NodesCommands | None = None) -> Review:
    """An offer is held against the `data_set`, or else against the one that can be meant."""
    status = status_of(job)
    if job.kept.statements():
        return Review(page=_result_page(job))
    if (award := sound_award(job.received)) is None:
        return _of_offer(job, status, status.data_set or data_set)
    with job.locked():
        dealing = with_award(job)
    if award.contract is None:
        left_out = joining.left_out(dealing.kept, award)
        return Review(page=joining.with_page(dealing.kept, dealing.received, left_out).report)
    rooms = [room for room in tier_rooms(dealing) if room.tier == award.contract.tier and not status.is_over]
    own = acceptance.engagement_in(dealing)
    document = contract_document(own, commands)
    document = replace(document, answer=[*document.answer, *room_words(rooms)])
    if job.is_accepted and job.answer.waits:  # its rows could not be read
        checks = check_words(check_offer(dealing, None)[0], status.data_set or "")
        notes = [of_data_set(words, job.snapshots) for words in checks]
        return Review(
            replace(document, sections=[ReportSection("Your data", notes), *document.sections], leading=1), notes
        )
    if status.is_over or job.is_accepted:
        return Review(document, document.answer)
    bare = acceptance.lacks_protection(own)
    turn = Turn("accept", status.currency, status.amount, _new_code(dealing), bare, rooms=rooms)
    return Review(document, document.answer, turn)


def _of_offer(job: NodeJob, status: JobStatus, named: str | None) -> Review:
    dealing = job.dealing()
    terms, invitation, bid = dealing.terms, dealing.kept.invitation, dealing.kept.bid()
    if (listed := price_list_in(dealing)) and bid:
        lines = list(list_words(terms, listed[1].lines, bid[1]))
        pick = None if status.is_over else Turn("pick", terms.currency, lines=lines)
        return Review(inbox_document(dealing.kept, lines, []), lines, pick)
    if status.is_over:
        return Review(inbox_document(dealing.kept, [], []))
    turn = Turn(
        "bid",
        terms.currency,
        invitation.agreed.price if invitation.agreed else None,
        _new_code(dealing),
        needs_no_noise=not terms.tiers or min(map(terms.epsilon, terms.tiers)) > NO_PROTECTION,
        has_tiers=bool(terms.tiers),
        asks_rows=invitation.rows is None,
        appraisal=terms.appraisal_epsilon if invitation.appraised and not bid else None,
    )
    notes = list[str]()
    try:
        data_set = chosen_set(job.home, terms, named)
        dealing, policy = job.dealing(**data_set.choices), policy_in(job.home)
        turn = replace(turn, rooms=(rooms := tier_rooms(dealing)), data_set=data_set.name)
        has_prices = policy and policy.prices.currency == terms.currency
        usual = priced(policy.prices, dealing, [r for r in rooms if r.fits], None) if policy and has_prices else None
        notes += [*earning_words(dealing.kept, usual), *room_words(rooms)]
        with _rows_now(job, data_set) as rows:
            rows_said = None if bid else data_set.rows
            check = check_offer(job.dealing(**data_set.choices, data=rows), rows_said, as_proposed=True)[0]
        checks = [of_data_set(words, rows.parent.parent) for words in check_words(check, data_set.name)]
        turn = replace(turn, check=check)
    except InputError as error:
        checks = [str(error)]
    return Review(inbox_document(dealing.kept, notes, checks), [*notes, *checks], turn)


def _new_code(dealing: Dealing) -> list[str]:
    return [pin.words for pin in dealing.terms.pins.waiting(dealing.home)]


def _with_options(words: str) -> str:
    """The page shows commands, so it names their options and not the arguments of functions."""
    return re.sub(r"`([a-z_]+)=(?:True)?`", lambda found: f"--{found[1].replace('_', '-')}", words)


def _result_page(job: NodeJob) -> Path | None:
    if (page := job.folder / REPORT).exists():
        return page
    dealing, approval = job.dealing(), job.answer.approval
    result = joining.as_stated(dealing.kept, dealing.kept.statements()[-1])
    try:
        data_set = chosen_set(job.home, dealing.terms, approval.data_set if approval else None)
        with _rows_now(job, data_set) as rows:
            dealing = job.dealing(data=rows)
            result = joining.finished(acceptance.engagement_in(dealing), dealing)
    except InputError as error:
        warn(f"The result is not compared with your own rows. {error}")
        return _written(job, membership_document(result, dealing.kept))
    return joining.with_page(dealing.kept, dealing.received, result).report


@contextmanager
def _rows_now(job: NodeJob, data_set: DataSet) -> Iterator[Path]:
    """The job's own snapshot if it has bid with one, and else one for this look alone."""
    approval = job.answer.approval
    if approval and approval.bid and job.snapshots.exists():
        yield rows_for(job, data_set)
    else:
        with tempfile.TemporaryDirectory(dir=job.home.folder(SNAPSHOTS), prefix="look-") as folder:
            yield rows_for(job, data_set, Path(folder))


def _written(job: NodeJob, document: Document) -> Path:
    write_whole(job.path / _PAGE, render(document).encode())
    return job.path / _PAGE
