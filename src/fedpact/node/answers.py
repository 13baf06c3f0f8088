"""An owner's answers to a job: its bid, its pick, its acceptance, or its no. The node only carries them."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fedpact.errors import InputError
from fedpact.home import Home
from fedpact.identity.signatures import read_signed
from fedpact.node.bell import ring
from fedpact.node.hubs import JoinedHub
from fedpact.node.inbox import Approval, NodeJob, job_named, node_jobs
from fedpact.node.limits import refuse_unless_limited
from fedpact.node.matching import chosen_set
from fedpact.node.policy import policy_in
from fedpact.node.room import priced
from fedpact.offers.folders import AWARD, LIST
from fedpact.offers.records import AwardNotice, SignedBid
from fedpact.offers.soundness import NO_PROTECTION
from fedpact.owner import acceptance
from fedpact.owner.account import Account
from fedpact.owner.bids import BidResult, Declaration, make_bid, make_pick
from fedpact.owner.choices import Choices, Consent
from fedpact.owner.data_sets import DataSet
from fedpact.owner.dealing import Dealing
from fedpact.owner.snapshots import snapshot
from fedpact.owner.tier_room import tier_rooms
from fedpact.standing.jobs import Step

LEFT = "You have left this hub."


@dataclass(frozen=True)
class Yes:
    """What an owner says in one approval. The fields are the arguments of `approve`."""

    said: Declaration
    data_set: str | None = None
    pick: int | None = None
    accept: bool = False
    run_code: bool = False
    no_noise: bool = False
    anyway: bool = False
    step: Step | None = None


def approve_job(home: Home, name: str, yes: Yes) -> tuple[str, ...]:
    """Take the job's next step, and return the notes on it."""
    job = job_named(home, name)
    with job.locked():
        if job.answer.stopped or job.heard.is_over:
            raise InputError(f"The job {name} is over for you. Ask the publisher for a new offer.")
        try:
            return _next_step(job, yes)
        finally:
            ring(home)


def _next_step(job: NodeJob, yes: Yes) -> tuple[str, ...]:
    has_award, has_list = ((job.folder / name).exists() for name in (AWARD, LIST))
    if yes.step not in (None, step := "accept" if has_award else "pick" if has_list else "bid"):
        raise InputError(f"The next step is to {step}, and not to {yes.step}. Nothing was done. Read the job again.")
    if (has_award or has_list) and (yes.said != Declaration() or yes.data_set):
        raise InputError(f"The bids have closed, and nothing was changed. See what came of yours: `jobs()` {job.id}.")
    if has_award:
        if yes.pick is not None:
            raise InputError("Your award has come, so there is nothing to pick. Leave `pick=` out.")
        dealing = with_award(job)
        if acceptance.kept_award(dealing)[1].contract:
            _refuse_new_code(job, dealing, yes)
        accept_award(job, dealing, no_noise=yes.no_noise)
    elif has_list or yes.pick is not None:
        _pick(job, yes)
    else:
        return _bid(job, yes).notes
    return ()


def _pick(job: NodeJob, yes: Yes) -> None:
    if yes.pick is None:
        raise InputError(f"Your price list has come. Read it with `jobs()` {job.id}, and give `pick=` a line.")
    dealing = job.dealing()
    if yes.accept:
        _refuse_new_code(job, dealing, yes)
    make_pick(dealing, yes.pick)
    if approval := job.answer.approval:
        _consent_to_code(dealing, yes)
        more = {"accepts": approval.accepts or yes.accept, "no_noise": approval.no_noise or yes.no_noise}
        job.note(approval=approval.model_copy(update=more), waits=None)


def _bid(job: NodeJob, yes: Yes) -> BidResult:
    heard, earlier, terms = job.heard, job.answer.approval, job.received.terms
    if heard.stage != "bidding" or (heard.until and heard.until < datetime.now(UTC)):
        raise InputError("The bids for this job have closed, and nothing was sent. Ask the publisher for a new offer.")
    has_bid = job.kept.bid() is not None
    data_set = chosen_set(job.home, terms, yes.data_set or (earlier.data_set if earlier else None))
    if has_bid and earlier and data_set.name != earlier.data_set:
        raise InputError(f"You have bid with the data set {earlier.data_set}, so that stays. Leave `data_set=` out.")
    refuse_unless_limited(job.home, data_set)
    dealing = job.dealing(**data_set.choices)
    rooms = [room for room in tier_rooms(dealing) if room.fits]
    said = replace(yes.said, rows=yes.said.rows or (None if has_bid else data_set.rows))
    states_costs = said.unit_cost is not None or said.fixed_cost or said.leak_price or said.tier_costs
    if not states_costs and (policy := policy_in(job.home)) and policy.prices.currency == terms.currency:
        usual = priced(policy.prices, dealing, rooms, said.rows)
        said = replace(usual, refuses=[*usual.refuses, *said.refuses], capacity=said.capacity)
    taken = [room for room in rooms if room.tier not in said.refuses]
    if yes.accept or (dealing.appraisal and terms.pins.pretrained):
        _refuse_new_code(job, dealing, yes)
    is_bare = any(room.epsilon > NO_PROTECTION for room in taken)
    if is_bare and (yes.accept or not terms.tiers) and not yes.no_noise:
        raise InputError(
            "This job may add no noise, or too little to hide a row. Nothing was sent. If you would take part with no "
            f"guarantee of privacy, read the page that `jobs()` {job.id} writes, and give `no_noise=True`."
        )
    approval = Approval(
        by="owner",
        time=datetime.now(UTC),
        data_set=data_set.name,
        tier=taken[-1].tier if taken else None,
        accepts=yes.accept,
        no_noise=yes.no_noise,
    )
    _consent_to_code(dealing, yes)
    return place_bid(job, data_set, said, Consent(yes.run_code, yes.anyway, yes.no_noise), approval)


def _refuse_new_code(job: NodeJob, dealing: Dealing, yes: Yes) -> None:
    if (waiting := dealing.terms.pins.waiting(job.home)) and not yes.run_code:
        mend = f"Nothing was sent. The files are in {job.folder}. To agree, also give `run_code=True`."
        raise InputError("\n".join([*(pin.words for pin in waiting), mend]))


def _consent_to_code(dealing: Dealing, yes: Yes) -> None:
    if yes.run_code:
        dealing.terms.pins.accept(dealing.home, dealing.received.path)


def place_bid(
    job: NodeJob, data_set: DataSet, said: Declaration, consent: Consent, approval: Approval, hold: float = 0
) -> BidResult:
    """Bid with a snapshot of the `data_set`. It leaves a whole number of `hold` seconds after the `approval`."""
    if earlier := job.kept.bid():
        earlier[0].write(_earlier_bid(job, earlier[0].sha256))
    else:
        job.drop_snapshot()  # the owner may have mended its rows since
    try:
        made = make_bid(job.dealing(**data_set.choices, data=rows_for(job, data_set)), said, consent, approval.time)
    except BaseException:
        if not earlier:
            job.drop_snapshot()
        raise
    taken = (datetime.now(UTC) - approval.time).total_seconds()
    leaves = approval.time + timedelta(seconds=hold * max(1, math.ceil(taken / hold))) if hold else None
    signed = read_signed(job.kept.file_for("bid"), SignedBid)[0]
    job.note(approval=approval.model_copy(update={"bid": signed.sha256, "leaves": leaves}), waits=None)
    return made


def rows_for(job: NodeJob, data_set: DataSet, folder: Path | None = None) -> Path:
    """The job's snapshot, which is taken unless it is there."""
    return snapshot(data_set, folder or job.snapshots, job.received.terms.dictionary.label_column)


def with_award(job: NodeJob) -> Dealing:
    """Take the award into the home. It raises if that is unsound."""
    dealing, approval = job.dealing(), job.answer.approval
    found, bid = dealing.received.award(), dealing.kept.bid()
    if found and bid and approval and found[1].bid != bid[0].sha256 and (path := _answered(job, found[1])):
        # The new bid came too late. The owner had thought better of the old one, so it is asked again.
        job.note(approval=approval.model_copy(update={"by": "owner", "accepts": False, "bid": found[1].bid}))
        dealing.send("bid", read_signed(path, SignedBid, bid[0].key)[0])
    acceptance.take_award(dealing)
    return dealing


def _answered(job: NodeJob, award: AwardNotice) -> Path | None:
    return next((path for path in job.path.glob("bid-*.json") if path == _earlier_bid(job, award.bid or "")), None)


def _earlier_bid(job: NodeJob, sha256: str) -> Path:
    return job.path / f"bid-{sha256}.json"


def accept_award(job: NodeJob, dealing: Dealing, *, no_noise: bool) -> None:
    """Reserve the contract's ε, and sign it. The rows were checked with the bid, and are not read."""
    own = acceptance.engagement_in(dealing)
    acceptance.refuse_unless_acceptable(own, no_noise=no_noise)
    acceptance.accept(own)
    job.note(waits=None)


def leave_hub(hub: JoinedHub) -> None:
    """Stop all of its jobs, and take no more offers. Statements that are due still come."""
    hub.change(has_left=True)
    for job in node_jobs(hub.home):
        with job.locked():
            if (heard := job.heard).hub == hub.fingerprint and not (job.answer.stopped or heard.is_over):
                stop(job, LEFT)
    ring(hub.home)


def stop_job(home: Home, name: str) -> None:
    """Decline a job, or give no more of its rounds."""
    job = job_named(home, name)
    with job.locked():
        if not (job.answer.stopped or job.heard.is_over):
            stop(job, "You have stopped." if job.is_accepted else "You have declined.")
    ring(home)


def stop(job: NodeJob, why: str) -> None:
    """The hub is told that the owner is out, and not `why`."""
    job.note(stopped=why, waits=None)
    let_go(job)


def let_go(job: NodeJob) -> None:
    """Delete the job's snapshot, and free the ε that it has not spent."""
    job.drop_snapshot()
    if (kept := job.kept).path.exists():
        Account(job.home, Choices.kept_at(kept.path).account).free(kept.contract_id)
