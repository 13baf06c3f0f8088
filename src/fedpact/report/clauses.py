"""The terms in words, as an offer's page and a contract's both give them."""

from collections.abc import Iterator

from fedpact.algorithms import trains_a_model
from fedpact.contract import Pay, SecureTerms
from fedpact.data.persons import protected
from fedpact.offers.records import Invitation, OfferTerms
from fedpact.report.document import Block, ReportTable
from fedpact.report.exact import MISSING_OWNER
from fedpact.report.formatting import amount

UNPROTECTED = "What exact sums do not protect"


def purpose_words(terms: OfferTerms) -> str:
    """The publisher's own, which need be no sentence."""
    purpose = terms.purpose.strip()
    return f"The publisher states its purpose as “{purpose}”" + "." * (not purpose.endswith((".", "!", "?")))


def sharing_words(secure: SecureTerms | None) -> str:
    """What must follow an owner's ε under secure aggregation, with a space before it."""
    if secure is None or secure.exact_tier:
        return ""
    peers = "one of the peers that you confirm helps"
    if secure.colluders != 1:
        peers = f"{secure.colluders:,} of the peers that you confirm help"
    return f" Owners share the noise, so your ε holds only if no more than {peers} the publisher."


def protection_words(terms: OfferTerms, person_column: str | None) -> str:
    """Whom an ε of this offer is for, with the `person_column` that is in force."""
    unit = next((noise.unit for noise in terms.tiers.values()), "record")
    words = f"ε protects {protected(person_column, terms.training.owners_per_person, unit)}."
    return words + " A person with several rows is protected less." * (unit == "record" and not person_column)


def code_words(terms: OfferTerms) -> list[str]:
    """All that runs on an owner's rows, beside fedpact itself."""
    pinned = [pin.words for pin in terms.pins.listed]
    absent = "No code comes" if terms.training.study else "No code or pretrained weights come"
    return pinned or [f"Your machine runs only the fedpact that you have installed. {absent} with this offer."]


def ceiling_words(terms: OfferTerms) -> Iterator[str]:
    """The limit on a list's prices, if the offer has one."""
    if terms.ceiling:
        yield (
            f"Each price has a ceiling: {terms.ceiling:.3g} times the publisher's own estimate of what that line costs "
            "you. The estimates were fixed before the bids, and are not shown. Where your rows are worth more than "
            "that to the publisher, the ceiling sets your prices."
        )


def pay_parts(terms: OfferTerms, pay: Pay) -> Iterator[Block]:
    """What a computed price is made of, unless all of it is for data and is guaranteed."""
    at_stake = pay.data - pay.guaranteed if terms.by_contribution else 0
    parts = {
        "For your data": pay.data - at_stake,
        "For your data, by contribution: it may be more or less": at_stake,
        "For your tier, from the publisher's pool": pay.pool,
        "For taking part": pay.base,
    }
    if at_stake or pay.pool or pay.base:
        rows = [[part, amount(terms.major(minor), terms.currency)] for part, minor in parts.items() if minor]
        yield ReportTable(["Part of the pay", terms.currency], rows)


def _span(seconds: int) -> str:
    sizes = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
    count, unit = next((seconds // size, unit) for unit, size in sizes.items() if seconds % size == 0)
    return f"{count:,} {unit}{'s' * (count > 1)}"


def _turnout_words(terms: OfferTerms) -> Iterator[str]:
    if terms.accept_within_seconds:
        yield (
            f"The publisher waits {_span(terms.accept_within_seconds)} for those with a contract to accept it. If you "
            "accept later, you miss the rounds until then."
        )
    if (fewest := terms.fewest_owners) and not terms.training.is_exact:
        yield (
            f"The work starts only if at least {'one owner accepts' if fewest == 1 else f'{fewest:,} owners accept'}. "
            "If not, nothing is trained and nothing is paid. Owners who decline change nobody else's terms. If too "
            "few are left later on, the publisher may end the run, and pays for what was given."
        )


def withholding_words(terms: OfferTerms, invitation: Invitation) -> Iterator[str]:
    """All that can make the pay less than the price."""
    yield from _turnout_words(terms)
    share = "You are paid for the share of the rounds asked that you give."
    yield f"{MISSING_OWNER if terms.training.is_exact else share} A late or unusable answer is a missed round."
    if terms.answer_within_seconds:
        yield (
            "An answer is late if it has not arrived when the publisher stops waiting. It waits at least "
            f"{terms.answer_within_seconds:,} seconds after each request."
        )
    else:
        yield (
            "An answer is late if it has not arrived when the publisher stops waiting. That is five minutes after "
            "the request, unless it sets another time. It has promised none, so ask before you accept."
        )
    if terms.rules > 1 and terms.tiers and not invitation.agreed:
        yield (
            "If you stop at your own limit of ε, or miss more than a tenth of the rounds, you get no more than the "
            "best line of your list that your part covers: one with no more rows, and no more ε than you gave. A part "
            "of the strictest tier covers none, and earns nothing. So refuse a tier that you cannot finish."
        )
    if terms.by_contribution and not invitation.was_agreed:
        yield (
            f"{terms.by_contribution:.0%} of the pay for data is shared among the owners who take part, by each one's "
            "measured contribution. Your share of that may be nothing."
        )
    noise = "noise beyond what your tier requires" if terms.tiers else "noise, of which this offer asks for none"
    findings = f"{noise}, empty or repeated answers, far fewer rows than you promised, or a false appraisal"
    required = " The noise that your machine adds by itself is required, and never counts against you." * bool(
        terms.tiers
    )
    if terms.audit_policy == "withhold":
        proof = "must be such as no honest owner could give, and is" if terms.rules > 1 else "is"
        yield (
            f"All pay is withheld if an audit finds {findings}. The evidence {proof} shown in your statement. Data "
            f"that is just unlike the publisher's withholds nothing.{required}"
        )
    elif terms.audit_policy == "report":
        yield f"An audit may flag you for {findings}.{required} A flag withholds no pay."


def due_words(terms: OfferTerms) -> str:
    """When the pay is due, and who makes it."""
    if (days := terms.pay_within_days) is None:
        return f"{terms.publisher} makes the payment itself, after the run. The offer names no day by which it is due."
    when = {0: "on the day that", 1: "within one day after"}.get(days, f"within {days:,} days after")
    return f"{terms.publisher} makes the payment itself. It is due {when} the run ends."


def reward_words(terms: OfferTerms) -> Iterator[str]:
    """What an owner has at the end."""
    yield f"You get a signed statement of your pay in {terms.currency}{' and of your ε' * bool(terms.tiers)}."
    yield due_words(terms) + " Agree on one before you accept." * (terms.pay_within_days is None)
    if not terms.shares_model:
        final = f"The final {product_words(terms).split()[-1]} is not sent to you."
        if is_for_a_model(terms) and terms.training.secure and terms.training.secure.private_statistics:
            final = "You get no file of the final model, though your machine is sent it to score, if you give a round."
        yield (
            f"{final} While you take part you are sent what each "
            "round needs, which near the end is almost as good. You are sent nothing more after you refuse a first "
            "request or two in a row, reach your limit, or miss three rounds in a row."
        )
        return
    compared = " Your page compares it with a model of your rows alone." * is_for_a_model(terms)
    if terms.training.study and terms.training.study.describe:
        compared = " Your page has your own exact table beside the joint one. That stays on your machine."
    rounds = "three quarters of the rounds asked" if terms.rules > 1 else "a round"
    flagged = "no audit proves a fault" if terms.rules > 1 else "are not flagged"
    yield f"You get the {product_words(terms)} if you give {rounds} and {flagged}.{compared}"


def is_for_a_model(terms: OfferTerms) -> bool:
    """As against a study, or another joint result."""
    return trains_a_model(terms.training.algorithm)


def work_verb(terms: OfferTerms) -> str:
    """What an owner does in the rounds."""
    return "take part" if terms.training.study else "train"


def product_words(terms: OfferTerms) -> str:
    """What the rounds make."""
    return "trained model" if is_for_a_model(terms) else "joint result"
