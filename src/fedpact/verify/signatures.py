"""Check all that is signed in a ledger: the sale that led to its contract, and the awards."""

from collections.abc import Iterator

from fedpact.identity.signatures import SignatureError, Signed
from fedpact.ledger.database import History
from fedpact.offers.sale import sale_in
from fedpact.planning.results import MarketPlan
from fedpact.verify.awards import acceptance_problems, kept_problems
from fedpact.verify.signed_sale import contract_problems, pricing_problems


def signature_problems(history: History, kept: Signed | None) -> Iterator[str]:
    """A simulation has nothing signed, and so has none. `kept` is an award or a statement that an owner holds."""
    assert history.terms
    if history.terms.proof is None:
        if kept:
            yield "The owner holds the publisher's signature, but the ledger has no signed sale. It was rewritten."
        return
    try:
        sale, planned = sale_in(history.terms.proof), history.terms.plan["market"]
        market = MarketPlan.model_validate(planned) if planned else None
        yield from pricing_problems(sale, market)
        yield from contract_problems(sale, history.terms.contract, market)
        yield from acceptance_problems(sale, history, market)
        yield from kept_problems(sale, history, market, kept) if kept else ()
    except SignatureError as error:
        yield f"The ledger's signed sale does not hold: a part of it {error}."
    except (ValueError, LookupError, TypeError):
        yield "The ledger's signed sale cannot be read."


def bidder_notes(history: History) -> list[str]:
    """The publisher could have made a bid up, and only its owner can say so."""
    if not (history.terms and history.terms.proof):
        return []
    try:
        bidders = [f"{name}: {keys.fingerprint}" for name, keys in sale_in(history.terms.proof).keys().items()]
    except ValueError:  # `signature_problems` names that
        return []
    return ["\n".join(["Have each owner confirm that it bid, with this fingerprint.", *bidders])]
