"""An owner's steps around the training: check, read, accept, and at the end its page."""

from collections.abc import Callable
from pathlib import Path

from fedpact.data.owner_file import read_owner_file
from fedpact.errors import InputError
from fedpact.ledger.statements import Statement
from fedpact.offers.folders import MODEL, OwnerFolder
from fedpact.offers.records import AwardNotice
from fedpact.owner import acceptance, files
from fedpact.owner.account import contract_epsilon
from fedpact.owner.bids import check_offer
from fedpact.owner.budget import open_account
from fedpact.owner.file_check import FileCheck
from fedpact.owner.membership import Membership, estimates_in
from fedpact.publisher.run_folder import REPORT
from fedpact.report.document import Document
from fedpact.report.html import save_page
from fedpact.report.owner import contract_document, membership_document
from fedpact.user_code import import_object

CONTRACT_PAGE = "contract.html"


def check(path: Path, data: Path, rows: int | None, encoding: str | None) -> FileCheck:
    """Hold `data` against the offer at `path`. Once the owner has its settings, the file is read by them."""
    folder = OwnerFolder.at(path)
    owner_file = folder.path / files.OWNER
    settings = files.read_file(owner_file, files.OwnerFile) if owner_file.exists() else None
    return check_offer(folder, data.absolute(), rows, settings, encoding)[0]


def join(
    path: Path,
    data: Path | None,
    keys: Path | None,
    accept: bool | Callable[[], bool],
    anyway: bool,
) -> Membership:
    """Accept and train. A folder that has no contract, or has its statement already, needs no connection."""
    owner_file = path / files.OWNER if path.is_dir() else path
    if owner_file.suffix == ".toml" and owner_file.is_file():
        files.read_file(owner_file, files.OwnerFile)  # a later release's folder is named as that, whatever it holds
    folder = OwnerFolder.at(path)
    signed, award = acceptance.sound_award(folder, None)
    if award.contract is None:
        return _with_page(folder, _left_out(folder, award))
    settings = files.read_owner(owner_file, data, keys)
    acceptance.sound_award(folder, settings)
    if not folder.statements():
        from fedpact.flower import node

        folder.bidder(settings.keys)
        check_offer(folder, settings.data, None, settings)[0].refuse_unless_fit(anyway=anyway)
        # It asks every time, since a file that says yes could have come with the publisher's.
        save_page(contract_in_words(folder, owner_file), page := folder.path / CONTRACT_PAGE)
        if not (accept() if callable(accept) else accept):
            raise InputError(f"You have not accepted, and nothing was sent. Read {page}, and give `accept=True`.")
        acceptance.accept(folder, signed, settings.keys)
        node.join(owner_file, data=data, key_folder=keys)
    return _with_page(folder, _finished(folder, settings))


def contract_in_words(folder: OwnerFolder, owner_file: Path) -> Document:
    """The contract in an owner's folder, as the owner is asked to accept it."""
    settings = files.read_file(owner_file, files.OwnerFile)
    award = acceptance.sound_award(folder, settings)[1]
    return contract_document(folder, award, settings.publisher, files.peers_of(owner_file) if settings.secure else None)


def _left_out(folder: OwnerFolder, award: AwardNotice) -> Membership:
    bid, appraisal = folder.bid(), folder.terms.appraisal
    spent = appraisal.noise.epsilon(1) if appraisal and bid and bid[1].counts else 0.0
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


def _finished(folder: OwnerFolder, settings: files.OwnerFile) -> Membership:
    told, (account, use) = folder.statements()[-1], open_account(settings)
    spent = contract_epsilon(account.entries(), use) if use.noise else None
    result = Membership(rounds=told.statement.rounds, epsilon=spent, statement=told.statement)
    if not (model := folder.path / MODEL).exists():
        return result
    if (estimates := estimates_in(model)) is not None:
        return result.model_copy(update={"model": model, "estimates": estimates})
    from fedpact.models.predictor import read_model  # imports PyTorch
    from fedpact.owner.lead import lead_over_own

    joint = read_model(model, import_object(settings.training.model, folder.path) if settings.training.model else None)
    rows = read_owner_file(
        settings.data,
        joint.card.encoder,
        settings.label_column,
        settings.file_keys,
        private=settings.privacy is not None,
    ).examples
    alone, lead = lead_over_own(joint, rows) or (None, None)
    return result.model_copy(update={"model": model, "metric": joint.card.metric, "alone": alone, "lead": lead})


def _with_page(folder: OwnerFolder, result: Membership) -> Membership:
    save_page(membership_document(result, folder), folder.path / REPORT)
    return result.model_copy(update={"report": folder.path / REPORT})
