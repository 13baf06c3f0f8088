"""An offer as a page that a lawyer can read and print."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from fedpact.algorithms import trains_a_model
from fedpact.contract import Pay, Quota, SecureTerms
from fedpact.data.dictionary import DictionaryEntry
from fedpact.data.persons import protected
from fedpact.offers.records import Invitation, OfferTerms
from fedpact.offers.sent import sent_words
from fedpact.offers.soundness import NO_PROTECTION
from fedpact.privacy import Noise
from fedpact.privacy.accounting import Shares
from fedpact.report.document import Block, Command, Document, ReportSection, ReportTable
from fedpact.report.exact import MISSING_OWNER, exact_words
from fedpact.report.formatting import amount, epsilon, listing, money
from fedpact.report.html import render
from fedpact.report.study_terms import asked_sections

UNPROTECTED = "What exact sums do not protect"
_RELEASES = {
    "sums": "sum of the model's errors on your rows, by group",
    "histograms": "count of your rows in each range of each column",
    "update": "update of the model",
    "means": "sum for your columns' centres",
    "spreads": "sum for your columns' scales",
    "levels": "sum of how far your labels lie from the model's numbers",
    "summary": "count of your rows in the described columns' bins and categories, with sums of their powers",
    "curves": "count of events and of ends of follow-up in each piece of time",
    "regression": "sum over your rows for the regression: at first counts by range, and then its errors and weights",
    "score": "count for the model's score",
}
_PRICES = {
    "auction": (
        "You state your costs. An auction then gives each of your lines a price, made from the other owners' bids."
    ),
    "vcg": "You state your costs. Each of your lines is then priced at what it adds beside the other owners' bids.",
    "menu": "Each of your lines gets a price from the publisher's own estimates. You may state your costs, or wait for "
    "your list and pick from it.",
}


@dataclass(frozen=True)
class OwnersCommands:
    """What an owner types for each step. The front end supplies these."""

    check: str
    bid: str
    decline: str
    join: str
    verify: str
    confirm_peer: str
    show_list: str
    pick: str
    """This and the rest are options, with examples of their values."""
    costs: str
    leak_price: str
    rows: str
    no_noise: str
    accept: str


def row_count(samples: int) -> str:
    """So many rows, in words."""
    return "one row" if samples == 1 else f"{samples:,} rows"


def offer_page(terms: OfferTerms, invitation: Invitation, fingerprint: str, commands: OwnersCommands) -> bytes:
    """The offer as HTML. `fingerprint` is the publisher's."""
    return render(offer_document(terms, invitation, fingerprint, commands)).encode()


def offer_document(
    terms: OfferTerms, invitation: Invitation, fingerprint: str, commands: OwnersCommands | None = None
) -> Document:
    """All that is signed, in words. With `commands`, also how to answer it by hand."""
    fixed = invitation.agreed
    pay = f"and offers {money(fixed.price, terms.currency)} for {row_count(fixed.samples)}" if fixed else "for pay"
    work = "train a model" if _trains_a_model(terms) else f"compute a joint result by “{terms.training.algorithm}”"
    work, step = ("with a study", "the study") if terms.training.study else (work, "training")
    answer = [
        f"{terms.publisher} asks {invitation.name} to help {work}, {pay}. Your rows stay on your machine.",
        purpose_words(terms),
        *["It asks for exact sums, with no noise and no guarantee of privacy."] * terms.training.is_exact,
        f"A {'yes' if fixed else 'bid'} does not bind you to {_verb(terms)}. You see your contract first, and "
        f"{step} starts only when you accept it.",
        *([f"Bids close at the end of {terms.closes}, in UTC."] if terms.closes else []),
        *([f"Bids close at {moment(terms.closes_at)}, or once all have answered."] if terms.closes_at else []),
    ]
    proof = [
        f"The publisher has signed this offer. Its fingerprint is {fingerprint}. Confirm that with it by telephone.",
        "If you say yes, your contract must have just these terms. Your machine refuses any other."
        if fixed
        else f"It has fixed its estimates of all owners' costs, the {_product(terms).split()[-1]}'s worth to it, "
        "and the rule that turns bids and appraisals into prices. This hash commits it to them, and an auditor can "
        f"check them: {terms.commitment}",
    ]
    sections = [
        *asked_sections(terms.training.study),
        ReportSection("Which data", list(_data(terms, invitation))),
        ReportSection(
            UNPROTECTED if terms.training.is_exact else "How your data is protected",
            list(_protection(terms, invitation)),
        ),
        ReportSection("What owners are sent", list(sent_words(terms))),
        ReportSection("What leaves your machine, and who sees it", list(_disclosures(terms, invitation))),
        ReportSection("What runs on your machine", code_words(terms)),
        ReportSection("How pay is set", list(_pricing(terms, invitation))),
        ReportSection("When pay is cut or withheld", list(withholding_words(terms, invitation))),
        ReportSection("What you get, and when", list(reward_words(terms))),
        ReportSection("What the publisher is bound to", proof),
        *([ReportSection("What to do", list(_steps(terms, invitation, commands)))] if commands else []),
    ]
    return Document(f"An offer to {invitation.name}", answer, sections)


def purpose_words(terms: OfferTerms) -> str:
    """The publisher's own, which need be no sentence."""
    purpose = terms.purpose.strip()
    return f"The publisher states its purpose as “{purpose}”" + "." * (not purpose.endswith((".", "!", "?")))


def _steps(terms: OfferTerms, invitation: Invitation, commands: OwnersCommands) -> Iterator[Block]:
    """Each command has all the options that this offer needs."""
    yield "In each command, FOLDER is the folder of this page, and FILE is your data file."
    yield "1. Check your file. This sends nothing, and writes this page anew from what is signed."
    yield Command(commands.check)
    is_appraised, options = terms.appraisal and invitation.appraised, []
    words = [f"2. {'Say yes' if invitation.agreed else 'Bid'}, and send back the one file that this writes."]
    if not invitation.agreed:
        options += [commands.costs, *[commands.leak_price] * bool(terms.tiers)]
        parts = listing(["one row", "taking part at all", *["each unit of ε"] * bool(terms.tiers)])
        words.append(f"The costs here are only examples. Put in your own, in {terms.currency}, for {parts}.")
    if invitation.rows is None:
        options.append(commands.rows)
        words.append(
            "Put in just how many rows you have. That number becomes public."
            if terms.training.is_exact
            else "Put in about how many rows you have. That number becomes public, so never give the exact one."
        )
    if terms.training.is_exact:
        options.append(commands.no_noise)
        words.append(f"With {commands.no_noise} you agree to exact sums.")
    elif is_appraised and not terms.tiers:
        options.append(commands.no_noise)
        words.append(f"With {commands.no_noise} you agree that training adds no noise.")
    if is_appraised and terms.pins.pretrained:
        options.append(commands.accept)
        words.append(f"With {commands.accept} you agree to run the pretrained weights, which the appraisal needs.")
    yield " ".join(words)
    yield Command(" ".join([commands.bid, *options]))
    if terms.mechanism == "menu" and not invitation.agreed:
        yield (
            "If you leave the costs out, the publisher sends you a price list. Copy it into this folder, read it, and "
            "pick a line by its number, or 0 for none."
        )
        yield Command(commands.show_list)
        yield Command(f"{commands.show_list} {commands.pick}")
    yield "To say no instead, send back the file that this writes."
    yield Command(commands.decline)
    is_bare = not terms.tiers or min(map(terms.epsilon, terms.tiers)) > NO_PROTECTION
    yield (
        "3. Copy what the publisher then sends into this folder. This shows your contract, and "
        f"{'starts' if terms.training.study else 'trains'} once you accept."
        + f" With {commands.no_noise} you agree to {_verb(terms)} with no guarantee of privacy."
        * is_bare
    )
    yield Command(commands.join + f" {commands.no_noise}" * is_bare)
    yield "4. At the end, check your statement."
    yield Command(commands.verify)


def _data(terms: OfferTerms, invitation: Invitation) -> Iterator[Block]:
    dictionary, encoder = terms.dictionary, terms.dictionary.encoder
    if encoder.columns:
        yield "These columns of your table are used, and no other."
    elif encoder.extractor:
        yield "Your images are used. Put them into a folder for each class."
    else:
        yield f"Your file is an .npz of arrays, in which each example has the shape {encoder.shape}."
    rows = [[entry.name, _contents(entry)] for entry in dictionary.entries]
    if (target := encoder.target).names and not terms.training.study:
        rows.append([dictionary.label_column, f"{target.wording} {listing(target.names, 30)}"])
    elif events := encoder.follow_up:
        seen = f"{events.seen} if the event was seen, and {events.not_seen} if not"
        when = f"“{events.time_column}” says when, or else how long the person was followed"
        rows.append([dictionary.label_column, f"{seen}. {when}"])
    yield ReportTable(["Column", "What it holds"], rows, 2)
    size = (
        f" Your file is taken to have {invitation.rows:,} rows, unless your bid gives another "
        f"{'rough ' * (not terms.training.is_exact)}number."
        if invitation.rows
        else ""
    )
    role = "What the model predicts" if _trains_a_model(terms) else "The label"
    yield size.strip() if terms.training.study else f"{role} is “{dictionary.label_column}”.{size}"


def _contents(entry: DictionaryEntry) -> str:
    if entry.categories is not None:
        return f"one of {listing([category or '(empty)' for category in entry.categories], 30)}"
    if entry.kind != "number":
        return {"text": "any text", "date": "a date"}[entry.kind]
    return "a number" + (f", usually from {entry.usual[0]:,.10g} to {entry.usual[1]:,.10g}" if entry.usual else "")


def _protection(terms: OfferTerms, invitation: Invitation) -> Iterator[Block]:
    if terms.training.is_exact:
        yield from exact_words(terms.training)
        return
    names = dict.fromkeys(tier for _, tier in invitation.on_offer)
    tiers = {name: terms.tiers[name] for name in names if name}
    if not tiers:
        yield (
            "No noise is added in training. The publisher may be able to work out some of your rows from what you "
            "send. Your machine asks you for a separate yes to that."
        )
        return
    first, releases = next(iter(tiers.values())), terms.training.planned_releases
    column = terms.training.person_column
    unit = "your whole file" if first.unit == "client" else "one person's data" if column else "one row"
    yield (
        "Your machine adds random noise to all that it works out from your rows. This is differential privacy. Its "
        "strength is a number, ε, and a smaller one protects more. A tier is one level of it."
    )
    rows = [
        [
            name,
            epsilon(terms.epsilon(name)),
            epsilon(noise.epsilon_replaced(releases)),
            _best_guess(noise, releases),
        ]
        for name, noise in tiers.items()
    ]
    yield ReportTable(["Tier", "ε", "ε if replaced", "Best guess is right"], rows)
    yield (
        f"Take someone who sees all that you send, and must guess whether {unit} was used, at even odds. The last "
        "column is the most often that it can be right, and 50% would be no better than a coin. “If replaced” is for "
        f"{unit} exchanged for another. Each ε covers the whole run and any appraisal, at δ = {first.delta:g}. That "
        "is the chance, at most, that it does not hold."
    )
    yield protection_words(terms, column) + sharing_words(terms.training.secure)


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


def _best_guess(noise: Noise, releases: Shares) -> str:
    return f"{min(100, math.ceil(100 * noise.best_guess(releases)))}%"


def _disclosures(terms: OfferTerms, invitation: Invitation) -> Iterator[Block]:
    training, secure = terms.training, terms.training.secure
    said = "answer: yes or no, any costs that you state" if invitation.agreed else "bid: costs, tiers"
    rows = [[f"Your {said}, declared rows and public keys", "The publisher and its auditor"]]
    if terms.appraisal and invitation.appraised:
        spent = f"{epsilon(terms.appraisal_epsilon)}, at δ = {terms.appraisal.delta:g},"
        what = f"An appraisal: {terms.appraisal.query.size} noised sums of how your rows fit the publisher's model"
        rows.append(
            [
                f"{what}. It spends ε = {spent} when you bid, even if you then get no contract. "
                + protection_words(terms, training.person_column),
                "The publisher and its auditor",
            ]
        )
    seen = "The publisher"
    if training.is_exact:
        seen = "The publisher sees only the sum over all owners"
    elif secure:
        count = len(secure.open_rounds)
        apart = f"in {count:,} open round{'s' * (count > 1)}, or " * bool(count)
        seen = (
            "The publisher sees only the sum over owners. It sees your answer by itself, with all of your noise, "
            f"{apart}if it asks you alone"
        )
    rows += [[_release_words(quota, terms), seen] for quota in training.statistics]
    if secure:
        rows.append(["Your name and public keys", "The other owners with a contract"])
    rows.append(["Your network address, and when you answer", "The publisher"])
    rows.append(
        [
            f"The {_product(terms)}, which is made from your answers",
            "All owners in a round, and whomever the publisher gives it",
        ]
    )
    yield ReportTable(["What", "Who sees it"], rows, 2)
    if terms.is_boosting:
        yield (
            "In a round the publisher names some groups, such as the leaves of a tree or the ranges of a column. For "
            "each, your machine adds up how far the model is off on your rows there, and how much weight those rows "
            "have. It also adds up those errors times each column, for the slopes, and may count your rows. "
            "It sends only these totals."
        )
    if secure and not training.is_exact:
        yield (
            "Owners share the noise. Your machine counts only on the peers whose fingerprints you have confirmed, and "
            f"adds the others' noise itself. Your ε holds unless more than {secure.colluders:,} of those you confirm "
            "help the publisher." + " You must confirm them all before you accept." * secure.confirmed_peers
        )


def _release_words(quota: Quota, terms: OfferTerms) -> str:
    what = _RELEASES.get(quota.statistic, f"sum over your rows, for the statistic “{quota.statistic}”")
    times = "once" if quota.count == 1 else f"{quota.count:,} times"
    if quota.when == "each round":
        times += f" in each of up to {terms.training.planned_rounds:,} rounds"
    return f"A {'noised ' * bool(terms.tiers)}{what}, planned {times}"


def _trains_a_model(terms: OfferTerms) -> bool:
    return trains_a_model(terms.training.algorithm)


def _verb(terms: OfferTerms) -> str:
    return "take part" if terms.training.study else "train"


def _product(terms: OfferTerms) -> str:
    return "trained model" if _trains_a_model(terms) else "joint result"


def _pricing(terms: OfferTerms, invitation: Invitation) -> Iterator[Block]:
    if fixed := invitation.agreed:
        tier = f", in the tier “{fixed.tier}”" if fixed.tier else ""
        source = "The terms are agreed" if invitation.was_agreed else "The publisher has set these terms"
        yield f"{source}: {money(fixed.price, terms.currency)} for {row_count(fixed.samples)}{tier}."
        yield from pay_parts(terms, invitation.pay) if invitation.pay else ()
        yield "You say yes or no, and need not state your costs. No other owner's answer changes these terms."
        return
    sizes = sorted({samples for samples, _ in invitation.lines})
    span = f"{sizes[0]:,} to {sizes[-1]:,} rows" if len(sizes) > 1 else f"{sizes[0]:,} rows"
    yield f"A line is a number of rows in a tier. You are offered {len(invitation.lines):,} lines, of {span}."
    yield _PRICES[terms.mechanism] + " Owners are served in turn, as the money is limited." * terms.in_turn
    yield from ceiling_words(terms)
    yield (
        "The costs that you bid move none of your prices. They only pick the line that leaves you most, or none if no "
        "price covers them. You may refuse any tier."
    )
    if terms.by_contribution:
        yield "But part of that price is not guaranteed, so you may be paid less than your costs."
    else:
        yield "So state your true costs: false ones cannot gain you anything."
    if terms.mechanism != "menu":
        yield (
            "A bid that the publisher makes up could lower your prices. Only an auditor who asks each bidder can tell."
        )
    if terms.appraisal and invitation.appraised:
        yield (
            "Your appraisal, with the rows that you declare, does move your prices: rows that fit poorly are "
            "worth less."
        )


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


def moment(time: datetime) -> str:
    """To the minute, with its zone."""
    return f"{time:%Y-%m-%d %H:%M} {time.tzname()}"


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
        final = f"The final {_product(terms).split()[-1]} is not sent to you."
        if _trains_a_model(terms) and terms.training.secure and terms.training.secure.private_statistics:
            final = "You get no file of the final model, though your machine is sent it to score, if you give a round."
        yield (
            f"{final} While you take part you are sent what each "
            "round needs, which near the end is almost as good. You are sent nothing more after you refuse a first "
            "request or two in a row, reach your limit, or miss three rounds in a row."
        )
        return
    compared = " Your page compares it with a model of your rows alone." * _trains_a_model(terms)
    if terms.training.study and terms.training.study.describe:
        compared = " Your page has your own exact table beside the joint one. That stays on your machine."
    rounds = "three quarters of the rounds asked" if terms.rules > 1 else "a round"
    flagged = "no audit proves a fault" if terms.rules > 1 else "are not flagged"
    yield f"You get the {_product(terms)} if you give {rounds} and {flagged}.{compared}"
