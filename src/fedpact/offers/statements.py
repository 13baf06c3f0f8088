"""The end of a signed run: each owner's statement and model, as the publisher signs them and the owner keeps them."""

from collections.abc import Iterator
from pathlib import Path

from fedpact.contract import Contract
from fedpact.contract.stopping import earns_model
from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.signatures import Signed
from fedpact.ledger.database import History, Ledger
from fedpact.ledger.payouts import settle
from fedpact.ledger.statements import Statement, statements
from fedpact.offers import folders
from fedpact.offers.folders import result_name
from fedpact.offers.records import OfferTerms, SignedStatement
from fedpact.tables import read_bytes


def gets_model(terms: OfferTerms, statement: Statement, asked: int) -> bool:
    """Whether the offer promises the model to the owner of this statement, who was `asked` for so many rounds."""
    gave_enough = earns_model(statement.rounds, asked) if terms.rules > 1 else statement.rounds > 0
    return terms.shares_model and gave_enough and not any(flag.is_conclusive for flag in statement.flags)


def due_statements(history: History) -> Iterator[SignedStatement]:
    """One for each owner with a contract, from a closed ledger."""
    assert history.terms
    assert history.terms.proof
    assert history.close
    contract, offer = history.terms.contract, history.terms.proof.offer
    terms, settled = offer.opened(OfferTerms), settle(contract, history.rounds, history.close.unfinished)
    for place, statement in enumerate(statements(contract, settled, history.head)):
        asked = statement.rounds + settled.missed[place]
        yield SignedStatement(
            offer=offer.sha256,
            ledger=history.hashes[0],
            statement=statement,
            asked=asked,
            model=history.close.model_sha256 if gets_model(terms, statement, asked) else None,
        )


def publisher_in(home: Home, offer: Signed) -> Identity:
    """The identity in `home`, if that has signed the `offer`, with the key that it had then."""
    if (publisher := Identity.of(home).signing_as(offer.key)) is None:
        raise InputError(f"The offer was not made from {home.path}. Set FEDPACT_HOME to the home that made it.")
    return publisher


def write_results(deployment: Path, run: Path, home: Home) -> list[tuple[Signed, bytes | None]]:
    """Write a folder for each owner with a contract, to send if it was offline. Returns its statement and model."""
    history, results = Ledger(run).read(), []
    assert history.terms
    assert history.terms.proof
    offer = history.terms.proof.offer
    is_old = offer.opened(OfferTerms).predates_homes
    publisher = Identity(deployment / folders.PUBLISHER) if is_old else publisher_in(home, offer)
    roster = {name: place for place, name in enumerate(roster_of(history.terms.contract))}
    every, file = list(due_statements(history)), result_name(history.terms.contract.training)
    model = read_bytes(run / file) if any(due.model for due in every) else b""
    for due in every:
        name, signed = due.statement.name, publisher.sign(due)
        folder = deployment / folders.RESULTS / folders.folder_name(roster[name], name)
        signed.write(folder / folders.statement_name(signed))
        if due.model:
            write_whole(folder / file, model)
        results.append((signed, model if due.model else None))
    return results


def roster_of(contract: Contract) -> list[str]:
    """All owners, with a contract or without, in the order that numbers their folders."""
    names = contract.names
    for place, name in sorted(contract.outsiders.items()):
        names.insert(place, name)
    return names
