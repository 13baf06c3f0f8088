"""Tell which kind of folder is to be checked, and read what an owner has kept."""

from pathlib import Path

from fedpact.errors import InputError
from fedpact.files import Location
from fedpact.home import Home
from fedpact.identity.signatures import SignatureError, Signed
from fedpact.ledger.database import Ledger
from fedpact.ledger.statements import Statement
from fedpact.offers.folders import OFFER, OWNER, RUN
from fedpact.offers.records import SignedStatement
from fedpact.tables import read_text
from fedpact.verify.awards import award_or_statement
from fedpact.verify.owner_folder import verify_owner_folder
from fedpact.verify.result import Verification
from fedpact.verify.run_folder import verify_run_folder
from fedpact.verify.statements import read_statement


def verify_folder(folder: Location, home: Home, *, statement: Location | None = None) -> Verification:
    """Check the folder of a run, of a deployment or of an owner. `statement` is an owner's statement or award."""
    path = Path(folder)
    try:
        signed, told = _kept(Path(statement)) if statement else (None, None)
    except SignatureError as error:
        return Verification.failed(f"{statement} {error}.")
    if (path / OFFER).exists():
        if statement and not signed:
            raise InputError(f"{statement} is not signed, so it proves nothing here. Name a signed statement or award.")
        return verify_owner_folder(path, signed, home)
    is_run = Ledger(path).path.exists()
    if not is_run and (path / OWNER).exists():
        raise InputError(
            f"{path} holds no offer, so nothing in it is signed. Ask the publisher for its run's folder, and verify "
            "that with your statement as `statement=`."
        )
    is_deployment = not is_run and Ledger(path / RUN).path.exists()
    return verify_run_folder(path / RUN if is_deployment else path, told, signed)


def _kept(path: Path) -> tuple[Signed | None, Statement | None]:
    """The file if it is signed, and the statement in it unless it is an award."""
    try:
        signed = Signed.model_validate_json(read_text(path))
    except ValueError:
        return None, read_statement(path)
    told = award_or_statement(signed)
    return signed, told.statement if isinstance(told, SignedStatement) else None
