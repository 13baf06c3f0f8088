"""A hub's jobs and members, read from the home. The hub need not be up."""

from collections.abc import Collection, Mapping
from typing import Any

from fedpact.errors import FedpactError
from fedpact.events import warn
from fedpact.home import Home
from fedpact.hub.folders import JobFolder, JobState, job_folders
from fedpact.hub.members import MemberEntry, Members
from fedpact.hub.office import Office
from fedpact.hub.turns import gone, opened_bid, waited_for
from fedpact.ledger.database import Ledger
from fedpact.money import decimals_of
from fedpact.offers.folders import MODEL, STUDY
from fedpact.standing.jobs import JobStatus, MemberStatus, OwnerInJob

_DOWN = "The hub is not up. Start it with `hub()`."


def members_of(home: Home) -> list[MemberStatus]:
    """All who were ever invited, in the order of their names."""
    online = Office(home).online()
    return [member.status(name, online=name in online) for name, member in sorted(Members(home).read().items())]


def publishers_jobs(home: Home, job: str | None = None) -> list[JobStatus]:
    """All that this home has submitted, or just that `job`."""
    office, members = Office(home), Members(home).read()
    online, is_up = office.online(), bool(office.is_up())
    if job is not None:
        return [_status(folder, members, online, is_up) for folder in job_folders(home) if folder.id == job]
    found = []
    for folder in job_folders(home):
        try:
            found.append(_status(folder, members, online, is_up))
        except (FedpactError, OSError) as error:
            warn(f"Job {folder.id} is not listed. {error}")
    return found


def _status(folder: JobFolder, members: Mapping[str, MemberEntry], online: Collection[str], is_up: bool) -> JobStatus:
    state, stated, out = folder.state(), folder.submission, gone(folder, members)
    owners, given = [], _rounds_given(folder, state)
    for name in stated.invited:
        part: dict[str, Any] = dict(state.parts[name]) if state.parts and name in state.parts else {}
        part |= {"rounds": given[name]} if name in given else {}
        owners.append(OwnerInJob(name=name, online=name in online, state=_stand(folder, state, name, out), **part))
    counted = [
        one for one in owners if one.amount is not None and (state.is_over or one.state != "withdrew" or one.rounds)
    ]
    amount = round(sum(one.amount or 0 for one in counted), decimals_of(stated.currency))
    result = folder.run / (STUDY if stated.kind == "study" else MODEL)
    why = " ".join(filter(None, [state.ending, state.detail, state.trouble, None if is_up or state.is_over else _DOWN]))
    waits = waited_for(folder, state, members)
    if state.trouble and state.stage == "training":
        waits = [one.name for one in owners if one.state == "accepted" and not one.online]
    return JobStatus(
        id=folder.id,
        side="publisher",
        publisher=stated.publisher,
        purpose=stated.purpose,
        kind=stated.kind,
        state=state.stage,
        why=why or None,
        waits_for=waits,
        until=state.until,
        submitted=stated.time,
        folder=folder.deployment if state.parts else folder.offer,
        result=result if state.is_over and result.exists() else None,
        round=state.round,
        rounds=stated.rounds,
        epsilon=max((one.epsilon for one in counted if one.epsilon is not None), default=None),
        currency=stated.currency,
        amount=amount if state.parts is not None or state.is_over else None,
        metric=stated.metric,
        score=state.score,
        alone=state.alone,
        owners=owners,
    )


def _rounds_given(folder: JobFolder, state: JobState) -> dict[str, int]:
    if state.stage != "training" or (history := Ledger(folder.run).read()).terms is None:
        return {}
    return {
        name: sum(place in one.asked and place not in one.dropped for one in history.rounds)
        for place, name in enumerate(history.terms.contract.names)
    }


def _stand(folder: JobFolder, state: JobState, name: str, out: Collection[str]) -> str:
    """What becomes of a member after a job is over does not change its part in it."""
    has_gone = folder.has("withdrawal", name) if state.is_over else name in out
    if name in (state.parts or ()):
        return "withdrew" if has_gone else "accepted" if folder.has("acceptance", name) else "awarded"
    bid = folder.answer("bid", name)
    if has_gone or (bid and opened_bid(bid).declines):
        return "declined"
    return "invited" if bid is None else "bid" if state.parts is None else "left out"
