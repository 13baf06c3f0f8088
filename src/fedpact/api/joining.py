"""An owner's steps around the training: check, read, accept, and at the end its page."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from fedpact.algorithms.study.own import own_study
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.identity.signatures import sha256
from fedpact.ledger.statements import Statement
from fedpact.models.loading import read_model
from fedpact.offers.folders import ACCEPTANCE, MODEL, OFFER_PAGE, OwnerFolder, hand_out, result_name
from fedpact.offers.records import AwardNotice, SignedStatement
from fedpact.owner import acceptance
from fedpact.owner.dealing import Dealing
from fedpact.owner.engagement import Engagement
from fedpact.owner.membership import Membership, estimates_in, study_in
from fedpact.owner.offer_check import check_offer
from fedpact.owner.results import take_results
from fedpact.publisher.run_folder import MODEL_CARD, REPORT
from fedpact.report.html import render
from fedpact.report.model_card import owners_card
from fedpact.report.offer import offer_page
from fedpact.report.owner import contract_document, membership_document
from fedpact.report.owners_steps import OwnersCommands
from fedpact.report.study_files import study_files
from fedpact.studies.results import StudyResult
from fedpact.tables import read_bytes

CONTRACT_PAGE = "contract.html"
OWNERS_STEPS = OwnersCommands(
    check="fedpact check FOLDER --data FILE",
    bid="fedpact bid FOLDER --data FILE",
    decline="fedpact bid FOLDER --decline",
    join="fedpact join FOLDER --data FILE",
    verify="fedpact verify FOLDER",
    confirm_peer='fedpact peers FOLDER --confirm "NAME=FINGERPRINT"',
    show_list="fedpact bid FOLDER",
    pick="--pick 1",
    costs="--unit-cost 0.5 --fixed-cost 100",
    leak_price="--leak-price 10",
    rows="--rows 500",
    no_noise="--no-noise",
    accept="--accept",
)


def write_offer_page(dealing: Dealing) -> None:
    """Put the signed offer into words on this machine, in place of the page that came with it."""
    kept = dealing.kept
    page = offer_page(kept.terms, kept.invitation, kept.publisher_fingerprint, OWNERS_STEPS)
    dealing.home.folder("offers")
    write_whole(kept.path / OFFER_PAGE, page)
    hand_out(dealing.received.path / OFFER_PAGE, page)


def join(
    path: Path, home: Home, choices: dict[str, Any], accept: bool | Callable[[], bool], anyway: bool, no_noise: bool
) -> Membership:
    """Accept and train. A folder that has no contract, or has its statement already, needs no connection."""
    if (sent := OwnerFolder.at(path)).terms.predates_homes and (told := sent.statements()):
        return with_page(sent, sent, as_stated(sent, told[-1]))
    dealing = Dealing.at(path, home, **choices)
    acceptance.take_award(dealing)
    if (award := acceptance.kept_award(dealing)[1]).contract is None:
        return with_page(dealing.kept, dealing.received, left_out(dealing.kept, award))
    own = acceptance.engagement_in(dealing)
    if (dealing.kept.path / ACCEPTANCE).exists():
        take_results(dealing)
    if not dealing.kept.statements():
        from fedpact.flower import node

        _ask(own, dealing, accept, anyway, no_noise)
        node.join(own)
    return with_page(dealing.kept, dealing.received, finished(own, dealing))


def own_copy(path: Path) -> OwnerFolder:
    """What the home keeps of the folder at `path`. An offer of release 0.2 has only that folder."""
    sent = OwnerFolder.at(path)
    return sent if sent.terms.predates_homes else sent.kept_in(Home.current())


def _ask(own: Engagement, dealing: Dealing, accept: bool | Callable[[], bool], anyway: bool, no_noise: bool) -> None:
    checked = check_offer(dealing, None, own.use)[0]
    checked.refuse_unless_fit(anyway=anyway)
    for finding in checked.findings:
        if finding.kind == "changed":
            warn(finding.message)
    dealing.keep()
    page = hand_out(dealing.received.path / CONTRACT_PAGE, render(contract_document(own, OWNERS_STEPS)).encode())
    if not (accept() if callable(accept) else accept):
        raise InputError(f"You have not accepted, and nothing was sent. Read {page}, and give `accept=True`.")
    acceptance.refuse_unless_acceptable(own, no_noise=no_noise)
    acceptance.accept(own)


def left_out(folder: OwnerFolder, award: AwardNotice) -> Membership:
    """For an owner with no contract."""
    bid = folder.bid()
    spent = folder.terms.appraisal_epsilon if bid and bid[1].counts else 0.0
    statement = Statement(
        name=award.name,
        samples=0,
        rounds=0,
        tier=None,
        epsilon=spent,
        contribution=None,
        currency=folder.terms.currency,
        amount=0,
        withheld=0,
        why=[award.why_out or ""],
        flags=(),
        head=award.ledger or "",
    )
    return Membership(rounds=0, epsilon=spent, statement=statement)


def as_stated(folder: OwnerFolder, told: SignedStatement) -> Membership:
    """The statement's own figures, and the `folder`'s model if that is the one that it names. Nothing is loaded."""
    model = folder.path / result_name(folder.terms.training)
    is_named = model.is_file() and sha256(read_bytes(model)) == told.model
    rounds, epsilon = told.statement.rounds, told.statement.epsilon
    return Membership(rounds=rounds, epsilon=epsilon, statement=told.statement, model=model if is_named else None)


def finished(own: Engagement, dealing: Dealing) -> Membership:
    """The model is read from the home, where nobody can swap it once it is hashed."""
    told = dealing.kept.statements()[-1]
    result = as_stated(dealing.kept, told).model_copy(update={"epsilon": own.spent})
    if (model := result.model) is None:
        return result
    result = result.model_copy(update={"model": as_stated(dealing.received, told).model or model})
    if dealing.terms.training.study:
        return result.model_copy(update={"study": study_in(model), "own_study": _own_study(own, dealing)})
    if (estimates := estimates_in(model)) is not None:
        return result.model_copy(update={"estimates": estimates})
    from fedpact.owner.lead import lead_over_own, on_own_rows

    code = dealing.terms.pins.accepted(own.home)
    joint = read_model(model, code.model(), partial(acceptance.refuse_unfit_metadata, dealing, MODEL))
    rows = dealing.read_rows(code.encoder(joint.metadata.encoder)).examples
    alone, lead = lead_over_own(joint, rows) or (None, None)
    facts = {"metric": joint.metadata.metric, "alone": alone, "lead": lead, "performance": on_own_rows(joint, rows)}
    result = result.model_copy(update=facts)
    page = owners_card(result, dealing.terms, dealing.person_column, joint.metadata, read_bytes(model))
    hand_out(dealing.received.path / MODEL_CARD, render(page).encode())
    return result


def _own_study(own: Engagement, dealing: Dealing) -> StudyResult | None:
    """It goes into the owner's page and result, and nowhere else."""
    if not (terms := own.training.study) or not terms.describe:
        return None
    return own_study(terms, own.metadata, dealing.read_rows(own.metadata.encoder).examples)


def with_page(kept: OwnerFolder, received: OwnerFolder, result: Membership) -> Membership:
    """Write the owner's page, and a study's files."""
    page = hand_out(received.path / REPORT, render(membership_document(result, kept)).encode())
    if result.study and (terms := kept.terms.training.study):
        for name, content in study_files(result.study, terms).items():
            hand_out(received.path / name, content)
    return result.model_copy(update={"report": page})
