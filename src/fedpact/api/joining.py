"""An owner's steps around the training: check, read, accept, and at the end its own page."""

import logging
from collections.abc import Callable
from pathlib import Path

from fedpact.data import dictionary
from fedpact.data.private import read_owner_file
from fedpact.errors import InputError
from fedpact.formats.reading import read_format
from fedpact.ledger.statements import Statement
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import AwardNotice
from fedpact.owner import acceptance, files
from fedpact.owner.account import contract_epsilon
from fedpact.owner.bids import check_offer
from fedpact.owner.budget import open_account, prospect
from fedpact.owner.file_check import FileCheck, FileFinding, check_file
from fedpact.owner.membership import Membership
from fedpact.publisher.run_folder import MODEL, REPORT
from fedpact.report.document import Document, save_page
from fedpact.report.owner import contract_document, membership_document
from fedpact.tables import read_text
from fedpact.user_code import import_object

CONTRACT_PAGE = "contract.html"
log = logging.getLogger("fedpact")


def check(path: Path, data: Path, rows: int | None) -> FileCheck:
    """For an offer, or for a deployment that was made without one."""
    folder = path if path.is_dir() else path.parent
    if acceptance.is_from_an_offer(folder) or not (folder / files.OWNER).exists():
        settings = files.read_file(folder / files.OWNER, files.OwnerFile) if (folder / files.OWNER).exists() else None
        return check_offer(OwnerFolder.at(path), data.absolute(), rows, settings)[0]
    own = files.read_owner(folder / files.OWNER, data)
    if not (folder / dictionary.DICTIONARY).exists():
        raise InputError(f"{folder} has no {dictionary.DICTIONARY} to check against. Ask the publisher for one.")
    usable, findings = _unsigned_findings(folder, own, rows)
    if not prospect(*open_account(own), own.releases).fits:
        words = "The contract would pass the data's lifetime limit. See `fedpact account` on owner.toml."
        findings.append(FileFinding(severity="error", kind="account", message=words))
    return FileCheck(ok=all(f.severity == "note" for f in findings), rows=usable, findings=findings, tiers={})


def _unsigned_findings(folder: Path, own: files.OwnerFile, rows: int | None) -> tuple[int, list[FileFinding]]:
    path = folder / dictionary.DICTIONARY
    known = read_format(path, dictionary.Dictionary, read_text(path), dictionary.FORMAT)
    found, findings = check_file(own.data, known, rows, own)
    return len(found.examples) if found else 0, findings


def join(
    path: Path,
    data: Path | None,
    keys: Path | None,
    accept: bool | Callable[[], bool],
    anyway: bool,
) -> Membership:
    """A folder that has its statement already needs no connection."""
    place = path if path.is_dir() else path.parent
    owner_file = path / files.OWNER if path.is_dir() else path
    if not acceptance.is_from_an_offer(place):
        from fedpact.flower import node

        if (place / dictionary.DICTIONARY).exists():
            for finding in _unsigned_findings(place, files.read_owner(owner_file, data), None)[1]:
                if finding.column and finding.severity == "doubt":  # `node.join` tells of the rest
                    log.warning("%s", finding.message)
        return node.join(owner_file, data=data, key_folder=keys)

    folder = OwnerFolder.at(place)
    signed, award = acceptance.sound_award(folder, None)
    if award.contract is None:
        return _with_page(folder, _left_out(folder, award))
    own = files.read_owner(owner_file, data, keys)
    acceptance.sound_award(folder, own)
    if not folder.statements():
        from fedpact.flower import node

        check_offer(folder, own.data, None, own)[0].refuse_unless_fit(anyway=anyway)
        # It asks every time, since a file that says yes could have come with the publisher's.
        save_page(contract_of(folder, owner_file), place / CONTRACT_PAGE)
        if not (accept() if callable(accept) else accept):
            raise InputError(
                f"You have not accepted, and nothing was sent. Read {place / CONTRACT_PAGE}, and add --accept."
            )
        if acceptance.acceptance_of(folder, signed) is None:
            acceptance.accept(folder, signed)
        node.join(owner_file, data=data, key_folder=keys)
    return _with_page(folder, _finished(folder, own))


def contract_of(folder: OwnerFolder, owner_file: Path) -> Document:
    """The contract in an owner's folder, in words."""
    own = files.read_file(owner_file, files.OwnerFile)
    award = acceptance.sound_award(folder, own)[1]
    return contract_document(folder, award, own.publisher, files.peers_of(owner_file) if own.secure else None)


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


def _finished(folder: OwnerFolder, own: files.OwnerFile) -> Membership:
    from fedpact.models.predictor import read_model  # imports PyTorch
    from fedpact.owner.lead import lead_over_own

    told, (account, use) = folder.statements()[-1], open_account(own)
    spent = contract_epsilon(account.entries(), use) if use.noise else None
    result = Membership(rounds=told.statement.rounds, epsilon=spent, statement=told.statement)
    if not (model := folder.path / MODEL).exists():
        return result
    joint = read_model(model, import_object(own.training.model, folder.path) if own.training.model else None)
    rows = read_owner_file(own.data, own.label_column, joint.card.encoder, own.decimal, own.file_keys).examples
    alone, lead = lead_over_own(joint, rows) or (None, None)
    return result.model_copy(update={"model": model, "metric": joint.card.metric, "alone": alone, "lead": lead})


def _with_page(folder: OwnerFolder, result: Membership) -> Membership:
    save_page(membership_document(result, folder), folder.path / REPORT)
    return result.model_copy(update={"report": folder.path / REPORT})
