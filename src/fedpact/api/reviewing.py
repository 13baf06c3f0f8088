"""What an owner reads about one job. It is made when it is asked for, and never by the standing process."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedpact.api import joining
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.node.answers import rows_for, with_award
from fedpact.node.inbox import SNAPSHOTS, NodeJob, job_named
from fedpact.node.listing import with_spending
from fedpact.node.matching import chosen_set
from fedpact.node.policy import policy_in
from fedpact.node.room import priced
from fedpact.node.status import sound_award
from fedpact.owner import acceptance
from fedpact.owner.bids import price_list_in
from fedpact.owner.data_sets import DataSet
from fedpact.owner.offer_check import check_offer
from fedpact.owner.tier_room import tier_rooms
from fedpact.publisher.run_folder import REPORT
from fedpact.report.document import Document
from fedpact.report.html import render
from fedpact.report.inbox import (
    NodesCommands,
    award_document,
    check_words,
    earning_words,
    inbox_document,
    list_words,
    of_data_set,
    room_words,
)
from fedpact.report.owner import membership_document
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


def reviewed(home: Home, name: str) -> JobStatus:
    """An owner's job, with its page and notes. What goes wrong on the way is a note too."""
    status = with_spending(job := job_named(home, name))
    try:
        page, notes = _review(job, status)
    except InputError as error:
        page, notes = None, [str(error)]
    return status.model_copy(update={"page": page, "notes": tuple(notes)})


def _review(job: NodeJob, status: JobStatus) -> tuple[Path | None, list[str]]:
    if job.kept.statements():
        return _result_page(job), []
    if (award := sound_award(job.received)) is None:
        return _offer_page(job, status)
    with job.locked():
        dealing = with_award(job)
    if award.contract is None:
        return joining.with_page(dealing.kept, dealing.received, joining.left_out(dealing.kept, award)).report, []
    rooms = [room for room in tier_rooms(dealing) if room.tier == award.contract.tier and not status.is_over]
    waits = not (status.is_over or job.is_accepted)
    document = award_document(acceptance.engagement_in(dealing), room_words(rooms), job.id if waits else None, _STEPS)
    if job.is_accepted and job.answer.waits:  # its rows could not be read
        check = check_offer(dealing, None)[0]
        notes = [of_data_set(words, job.snapshots) for words in check_words(check, status.data_set or "")]
        return _written(job, document), notes
    return _written(job, document), list(document.answer)


def _offer_page(job: NodeJob, status: JobStatus) -> tuple[Path, list[str]]:
    dealing, notes, checks = job.dealing(), list[str](), list[str]()
    if (listed := price_list_in(dealing)) and (bid := dealing.kept.bid()):
        notes += list_words(dealing.terms, listed[1].lines, bid[1])
    elif not status.is_over:
        try:
            data_set = chosen_set(job.home, dealing.terms, status.data_set)
            dealing, policy = job.dealing(**data_set.choices), policy_in(job.home)
            rooms = tier_rooms(dealing)
            has_prices = policy and policy.prices.currency == dealing.terms.currency
            usual = (
                priced(policy.prices, dealing, [r for r in rooms if r.fits], None) if policy and has_prices else None
            )
            notes += [*earning_words(dealing.kept, usual), *room_words(rooms)]
            with _rows_now(job, data_set) as rows:
                rows_said = None if dealing.kept.bid() else data_set.rows
                check = check_offer(job.dealing(**data_set.choices, data=rows), rows_said, as_proposed=True)[0]
            checks = [of_data_set(words, rows.parent.parent) for words in check_words(check, data_set.name)]
        except InputError as error:
            checks = [str(error)]
    document = inbox_document(
        dealing.kept,
        notes,
        list(map(_with_options, checks)),
        None if status.is_over else job.id,
        _STEPS,
        has_list=bool(listed),
    )
    return _written(job, document), [*notes, *checks]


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
