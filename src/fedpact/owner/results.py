"""Take an owner's statement and model into its home. A model counts only if a signed statement names its hash."""

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import write_whole
from fedpact.identity.signatures import SignatureError, Signed, read_signed, sha256
from fedpact.ledger.statements import Statement
from fedpact.offers.folders import hand_out, result_name, statement_name
from fedpact.offers.records import SignedStatement
from fedpact.owner.account import Account
from fedpact.owner.dealing import Dealing
from fedpact.tables import read_bytes


def keep_result(dealing: Dealing, signed: Signed, model: bytes | None) -> Statement:
    """Save what came from the publisher, if it is signed and is this owner's. The owner's folder gets a copy."""
    kept = dealing.kept
    told = signed.opened(SignedStatement, kept.publisher_key)
    if (told.offer, told.statement.name) != (kept.signed_terms.sha256, kept.invitation.name):
        raise SignatureError("is another owner's, or from another offer")
    files = {result_name(dealing.terms.training): model} if model is not None and sha256(model) == told.model else {}
    for name, content in (files | {statement_name(signed): signed.as_file}).items():
        write_whole(kept.path / name, content)
        try:
            hand_out(dealing.received.path / name, content)
        except InputError as error:
            warn(f"{error} It is in {kept.path}.")
    Account(dealing.home, dealing.choices.account).free(kept.contract_id)
    return told.statement


def take_results(dealing: Dealing) -> None:
    """Bring the home and the folder up to date with each other. Only an owner who has accepted has any results."""
    places, name = (dealing.received.path, dealing.kept.path), result_name(dealing.terms.training)
    paths = [path for place in places for path in sorted(place.glob("statement-*.json")) if path.is_file()]
    models = [read_bytes(place / name) for place in places if paths and (place / name).is_file()]
    for path in paths:
        try:
            signed, told = read_signed(path, SignedStatement)
            keep_result(dealing, signed, next((model for model in models if sha256(model) == told.model), None))
        except InputError:
            warn(f"{path} is not a statement that the publisher has signed for you, and is passed over.")
