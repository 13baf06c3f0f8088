"""Where a node's job stands, by its files alone. No row is read."""

from contextlib import suppress

from fedpact.errors import InputError
from fedpact.node.inbox import Heard, NodeJob, OwnAnswer
from fedpact.offers.folders import LIST, OwnerFolder, result_name
from fedpact.offers.records import AwardNotice
from fedpact.standing.jobs import JobStatus, OwnersState, Stage

_FORGOTTEN = "You accepted it after this copy of your home was made, so the copy gives no rounds."


def status_of(job: NodeJob) -> JobStatus:
    """Without its ε, which takes the account."""
    heard, answer, received = job.heard, job.answer, job.received
    terms, kept, award = received.terms, received.kept_in(job.home), sound_award(received)
    state = _state(job, heard, answer, award)
    contract = award.contract if award and (job.is_accepted or job.is_forgotten or state == "accepting") else None
    amount = terms.line_of(contract).price if contract else None
    if told := kept.statements():
        amount = float(told[-1].statement.amount)
    elif answer.is_settled and amount:
        amount = 0  # no round was trained
    why = answer.stopped or (_FORGOTTEN if job.is_forgotten else answer.waits) or (award.why_out if award else None)
    result = job.folder / result_name(terms.training)
    status = JobStatus(
        id=job.id,
        side="owner",
        publisher=terms.publisher,
        purpose=terms.purpose,
        kind="study" if terms.training.study else "model",
        state=state,
        why=why or heard.why,
        submitted=heard.arrived,
        folder=job.folder,
        result=result if result.exists() and (kept.path / result.name).exists() else None,
        round=told[-1].statement.rounds if told else None,
        rounds=terms.training.rounds,
        currency=terms.currency,
        amount=amount,
        data_set=answer.approval.data_set if answer.approval else None,
    )
    if status.is_over:
        return status
    turn = received.invitation.name if _is_owners_turn(job, answer, award) else terms.publisher
    return status.model_copy(update={"waits_for": (turn,), "until": heard.until})


def sound_award(folder: OwnerFolder) -> AwardNotice | None:
    """The one that the publisher has signed for this owner, if it has come."""
    with suppress(InputError):
        return found[1] if (found := folder.award()) else None
    return None


def _state(job: NodeJob, heard: Heard, answer: OwnAnswer, award: AwardNotice | None) -> Stage | OwnersState:
    if answer.stopped:
        return "stopped" if job.is_accepted else "declined"
    if award and award.contract is None:
        return "left out"
    if job.is_accepted or job.is_forgotten:
        return "training" if heard.is_over and not answer.is_settled else heard.stage
    if heard.is_over:
        return "left out" if heard.stage == "done" else heard.stage
    return "accepting" if award else heard.stage


def _is_owners_turn(job: NodeJob, answer: OwnAnswer, award: AwardNotice | None) -> bool:
    approval = answer.approval
    if job.is_forgotten:
        return False
    if answer.waits or job.is_accepted:
        return bool(answer.waits)
    if award:
        return not (approval and approval.accepts)
    if (job.folder / LIST).exists():
        return not job.kept.file_for("pick").exists()
    return approval is None and job.heard.stage == "bidding"
