"""What a node does about a job with nobody at the keyboard.

Whether and when it answers follows from the offer, the policy, the names of columns and the account. The rows are
read only once it has decided to bid, and the bid is then held back for a fixed time.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from filelock import FileLock

from fedpact.data.schema import MOST_INPUTS
from fedpact.errors import FedpactError, InputError
from fedpact.node.answers import LEFT, accept_award, let_go, place_bid, stop, with_award
from fedpact.node.bell import NODE
from fedpact.node.hubs import JoinedHub
from fedpact.node.inbox import Approval, NodeJob
from fedpact.node.limits import refuse_unless_limited
from fedpact.node.matching import fitting_sets
from fedpact.node.policy import Policy, policy_in
from fedpact.node.room import open_bids, priced
from fedpact.offers.folders import AWARD
from fedpact.offers.soundness import refuse_unsound
from fedpact.owner import acceptance
from fedpact.owner.account import Account, Use
from fedpact.owner.bids import Declaration
from fedpact.owner.budget import prospect
from fedpact.owner.choices import Consent
from fedpact.owner.data_sets import DataSet, data_sets
from fedpact.owner.dealing import Dealing
from fedpact.owner.engagement import Engagement
from fedpact.owner.freeze import freeze_of, refuse_if_frozen
from fedpact.owner.offer_check import refuse_unless_installed
from fedpact.owner.results import take_results
from fedpact.owner.tier_room import TierRoom, account_of, planned_uses, tier_rooms
from fedpact.privacy import Noise

_ROWS_ALLOWED_FOR, _SPARE = 200_000, 10  # where none are declared; and so many times as many may be there


class _UncoveredError(Exception):
    """Why the policy does not say yes. It follows "Your policy"."""


@dataclass(frozen=True)
class _Plan:
    data_set: DataSet
    said: Declaration
    approval: Approval


def step(job: NodeJob) -> None:
    """Do whatever is due. It may be called at any time, and again after a kill."""
    with job.locked():
        answer, heard = job.answer, job.heard
        if answer.is_settled:
            return
        if heard.is_over:
            _settle(job)
        elif answer.stopped:
            let_go(job)
        elif JoinedHub(job.home, heard.hub).seat.has_left:
            stop(job, LEFT)
        elif not (job.is_accepted or job.is_forgotten):
            try:
                _answer(job)
            except FedpactError as error:  # what reads rows raises no words of its own
                job.note(waits=str(error))


def _settle(job: NodeJob) -> None:
    let_go(job)
    with suppress(InputError):  # `verify` tells what is wrong with an award
        dealing = with_award(job)
        if job.is_accepted or job.is_forgotten:
            take_results(dealing)
    job.note(is_settled=True, waits=None)


def _answer(job: NodeJob) -> None:
    approval = job.answer.approval
    if (job.folder / AWARD).exists():
        _on_award(job)
    elif job.heard.stage == "bidding" and not (approval and approval.bid and not _is_taken_back(job, approval)):
        _on_offer(job)


def _is_taken_back(job: NodeJob, approval: Approval) -> bool:
    """Whether a policy's bid is still held, and the owner has since removed or narrowed that policy."""
    if approval.leaves is None or approval.leaves <= datetime.now(UTC):
        return False
    return (policy := policy_in(job.home)) is None or any(policy.objections(job.received, job.home))


def _on_offer(job: NodeJob) -> None:
    policy = policy_in(job.home)
    with _deciding(job):
        job.note(approval=None)  # a kill may have cut one short
        job.drop_snapshot()
        try:
            if spent := _spent_out(job):
                return stop(job, spent)
            if policy is None:
                return job.note(waits=None)
            plan = _plan(job, policy)
        except _UncoveredError as reason:
            return _not_covered(job, policy, str(reason))
        job.dealing(**plan.data_set.choices).keep()
        job.note(approval=plan.approval, waits=None)
    try:
        with reading_rows(job):
            place_bid(
                job, plan.data_set, plan.said, Consent(by_policy=True), plan.approval, policy.answer_after_seconds
            )
    except FedpactError:
        job.note(approval=None)
        raise
    return None


def _not_covered(job: NodeJob, policy: Policy | None, reason: str) -> None:
    if policy and policy.otherwise == "decline":
        stop(job, f"Your policy {reason}")
    else:
        job.note(waits=f"Your policy {reason}")


def _spent_out(job: NodeJob) -> str | None:
    """Why no approval could help, if each data set that may be meant has no room for any tier with noise."""
    terms, known = job.received.terms, list(data_sets(job.home).values())
    try:
        dealings = [job.dealing(**each.choices) for each in known if terms.tiers]
    except InputError:
        return None
    if len({account_of(dealing).name for dealing in dealings}) > 1:
        dealings = [job.dealing(**each.choices) for each in _fitting(job)] or dealings
    if not dealings or freeze_of(job.home):
        return None
    rooms = [room for dealing in dealings for room in tier_rooms(dealing)]
    if any(room.fits for room in rooms):
        return None
    least = min(rooms, key=lambda room: room.after)
    return (
        f"You have run out of ε. The least that is on offer would take your account from {least.before:.3g} to "
        f"{least.after:.3g}, past its limit of {least.limit:g}."
    )


def _plan(job: NodeJob, policy: Policy) -> _Plan:
    """It raises `FedpactError` for what the owner can mend, which is no reason to decline."""
    folder, now = job.received, datetime.now(UTC)
    _refuse_if_uncovered(job, policy)
    if (until := job.heard.until) and until < now + timedelta(seconds=policy.answer_after_seconds):
        raise _UncoveredError(f"answers after {policy.answer_after_seconds:g} seconds, and the bids close before that.")
    if len(found := _fitting(job)) != 1:
        raise _UncoveredError(f"needs just one data set with the offer's columns, and finds {len(found)}.")
    (data_set,) = found
    if (rows := data_set.rows or folder.invitation.rows) is None:
        raise InputError(f"Neither the offer nor the data set {data_set.name} says about how many rows you have.")
    # Rows times inputs have a limit. A publisher who could reach that would learn the rows' number from a silence.
    width = sum(column.width for column in folder.terms.dictionary.encoder.columns or ())
    if width * _SPARE * (data_set.rows or _ROWS_ALLOWED_FOR) > MOST_INPUTS:
        raise _UncoveredError(f"takes no model with as many as {width:,} inputs for this data set.")
    try:
        refuse_unsound(folder.terms, folder.invitation, rows)
        refuse_unless_installed(folder.terms)
    except InputError as error:
        raise _UncoveredError(f"cannot take this offer. {error}") from None
    refuse_unless_limited(job.home, data_set)
    dealing = job.dealing(**data_set.choices)
    account_of(dealing).limit()  # which notices a home that is an older copy
    refuse_if_frozen(job.home)
    rooms = _allowed_rooms(job, dealing, policy)
    said = priced(policy.prices, dealing, rooms, rows)
    _refuse_if_no_line_serves(dealing, said, rows)
    return _Plan(
        data_set, said, Approval(by="policy", time=now, data_set=data_set.name, tier=rooms[-1].tier, accepts=True)
    )


def _fitting(job: NodeJob) -> list[DataSet]:
    with reading_rows(job):
        return fitting_sets(job.home, job.received.terms)


def _refuse_if_uncovered(job: NodeJob, policy: Policy) -> None:
    if reason := next(policy.objections(job.received, job.home), None):
        raise _UncoveredError(reason)


def _allowed_rooms(job: NodeJob, dealing: Dealing, policy: Policy) -> list[TierRoom]:
    """Those that it could still accept if all of its open bids won."""
    account, terms = account_of(dealing), dealing.terms
    epsilons = {room.tier: _own_epsilon(dealing, terms.tiers.get(room.tier or "")) for room in tier_rooms(dealing)}

    def allowed(beside: list[Use]) -> list[TierRoom]:
        fitting = (room for room in tier_rooms(dealing, beside) if room.fits)
        rooms = [room for room in fitting if _is_within(epsilons[room.tier], policy.max_epsilon)]
        return [room for room in rooms if _fits_the_year(account, policy, *beside, *planned_uses(dealing, room.tier))]

    beside = list(open_bids(job, dealing))
    if rooms := allowed(beside):
        return rooms
    if beside and allowed([]):
        raise InputError("Your other bids may use all the ε that is left. Your policy answers once they are decided.")
    if not _is_within(least := min(epsilons.values()), policy.max_epsilon):
        raise _UncoveredError(f"allows ε = {policy.max_epsilon:g} for a job, and the least on offer is {least:.3g}.")
    raise _UncoveredError(f"allows ε = {policy.max_epsilon_a_year:g} in a year, and has no room left for this job.")


def _own_epsilon(dealing: Dealing, noise: Noise | None) -> float:
    """At no greater δ than the account's. By a greater one, a publisher could call less noise the same ε."""
    if noise is None:
        return math.inf
    delta = min(noise.delta, account_of(dealing).limit()[1])
    return replace(noise, delta=delta).epsilon(dealing.terms.training.planned_releases)


def _is_within(epsilon: float, most: float) -> bool:
    """A tier that was made for just that ε may miss it by rounding."""
    return epsilon <= most or math.isclose(epsilon, most, rel_tol=1e-6)


def _fits_the_year(account: Account, policy: Policy, *uses: Use) -> bool:
    return account.year_with(*uses) <= policy.max_epsilon_a_year


def _refuse_if_no_line_serves(dealing: Dealing, said: Declaration, rows: int) -> None:
    invitation = dealing.kept.invitation
    if not any(samples <= rows and tier in said.tier_costs for samples, tier in invitation.on_offer):
        raise _UncoveredError(f"finds no line on offer for as few as your {rows:,} rows.")
    if line := invitation.agreed:
        cost = said.fixed_cost + (said.unit_cost or 0) * line.samples + said.tier_costs[line.tier or ""]
        if cost > line.price:
            raise _UncoveredError(f"asks {cost:,.2f} for these terms, and the offer pays {line.price:,.2f}.")


def _on_award(job: NodeJob) -> None:
    if (award := job.received.award()) and award[1].contract is None:
        let_go(job)
        with suppress(InputError):  # its bid came too late
            with_award(job)
        return job.note(waits=None)
    dealing, approval = with_award(job), job.answer.approval
    if not (approval and approval.accepts):
        return job.note(waits=None)
    with _deciding(job):
        own = acceptance.engagement_in(dealing)
        refuse_if_frozen(job.home)
        if not prospect(own.account, own.use).fits:
            return stop(job, "You have run out of ε. Since your bid, other jobs have taken what this one needs.")
        if approval.by == "policy" and not _still_covers(job, dealing, own):
            return None
        if dealing.terms.pins.waiting(job.home):
            raise InputError("Its code or weights are not accepted.")
        return accept_award(job, dealing, no_noise=approval.no_noise)


def _still_covers(job: NodeJob, dealing: Dealing, own: Engagement) -> bool:
    """The owner may have changed the policy since the bid, or have spent from the year by hand."""
    if (policy := policy_in(job.home)) is None:
        raise InputError("Your policy made the bid, and you have removed that policy.")
    try:
        _refuse_if_uncovered(job, policy)
        if not _is_within(_own_epsilon(dealing, own.contract.noise), policy.max_epsilon):
            raise _UncoveredError(f"allows ε = {policy.max_epsilon:g} for a job, and the contract has more.")
        if not _fits_the_year(own.account, policy, own.use):
            raise _UncoveredError(
                f"allows ε = {policy.max_epsilon_a_year:g} in a year, and has no room left for this job."
            )
    except _UncoveredError as reason:
        _not_covered(job, policy, str(reason))
        return False
    return True


@contextmanager
def _deciding(job: NodeJob) -> Iterator[None]:
    """One job at a time looks at the year and the open bids. No row is read meanwhile."""
    with FileLock(job.home.folder(NODE) / "deciding.lock"):
        yield


@contextmanager
def reading_rows(job: NodeJob) -> Iterator[None]:
    """An error's own words may quote a cell, so they are neither kept nor logged."""
    try:
        yield
    except Exception as error:
        kind = "" if isinstance(error, FedpactError) else f" ({type(error).__name__})"
        raise FedpactError(f"Your data set cannot be used{kind}. To see why, give `jobs()` {job.id}.") from None
