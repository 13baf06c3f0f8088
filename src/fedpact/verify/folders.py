"""`verify`, for a run's folder and for an owner's."""

from collections.abc import Iterator
from pathlib import Path

from fedpact.errors import InputError
from fedpact.files import Location
from fedpact.identity.signatures import SignatureError, Signed
from fedpact.ledger.database import History, Ledger
from fedpact.ledger.statements import Statement
from fedpact.offers import folders
from fedpact.offers.records import SignedStatement
from fedpact.tables import read_text
from fedpact.verify import run_folder
from fedpact.verify.awards import award_or_statement
from fedpact.verify.owner_folder import verify_owner_folder
from fedpact.verify.price_lists import sale_problems
from fedpact.verify.run_folder import Verification
from fedpact.verify.signatures import bidder_notes, signature_problems


def verify_folder(folder: Location, *, statement: Location | None = None) -> Verification:
    """Recompute every price list, payout and ε from the ledger, and compare `payouts.csv` and the statements.

    With an owner's `statement` or award, also check that the ledger is the one that it came from. In an owner's own
    folder, check what the publisher signed against the offer and the bid.
    """
    path = Path(folder)
    try:
        signed, kept = _kept(Path(statement)) if statement else (None, None)
    except SignatureError as error:
        return Verification(ok=False, problems=(f"{statement} {error}.",))
    if (path / folders.OFFER).exists():
        if statement and not signed:
            raise InputError(f"{statement} is not signed, so it proves nothing here. Name a signed statement or award.")
        return verify_owner_folder(path, signed)
    if (path / folders.OWNER).exists() and not Ledger(path).path.exists():
        raise InputError(
            f"{path} holds no offer, so nothing in it is signed. Ask the publisher for its run's folder, and verify "
            "that with your statement as `statement=`."
        )

    notes: list[str] = []

    def problems(history: History) -> Iterator[str]:
        assert history.terms
        yield from sale_problems(history.terms)
        yield from signature_problems(history, signed)
        notes.extend(bidder_notes(history))

    is_deployment = not Ledger(path).path.exists() and Ledger(path / "run").path.exists()
    found = run_folder.verify(path / "run" if is_deployment else path, kept, problems)
    return found.model_copy(update={"notes": tuple(notes)})


def _kept(path: Path) -> tuple[Signed | None, Statement | None]:
    try:
        signed = Signed.model_validate_json(read_text(path))
    except ValueError:
        return None, run_folder.read_statement(path)
    told = award_or_statement(signed)
    return signed, told.statement if isinstance(told, SignedStatement) else None
