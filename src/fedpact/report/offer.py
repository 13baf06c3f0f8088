"""An offer as a page that a lawyer can read and print."""

import math
from collections.abc import Iterator

from fedpact.contract import Quota
from fedpact.data.dictionary import DictionaryEntry
from fedpact.offers.records import Invitation, OfferTerms
from fedpact.offers.sent import sent_words
from fedpact.privacy import Noise
from fedpact.privacy.accounting import Shares
from fedpact.report.clauses import (
    UNPROTECTED,
    ceiling_words,
    code_words,
    is_for_a_model,
    pay_parts,
    product_words,
    protection_words,
    purpose_words,
    reward_words,
    sharing_words,
    withholding_words,
    work_verb,
)
from fedpact.report.document import Block, Document, ReportSection, ReportTable
from fedpact.report.exact import exact_words
from fedpact.report.formatting import epsilon, listing, moment, money, row_count
from fedpact.report.html import render
from fedpact.report.owners_steps import OwnersCommands, answering_steps
from fedpact.report.study_terms import asked_sections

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


def offer_page(terms: OfferTerms, invitation: Invitation, fingerprint: str, commands: OwnersCommands) -> bytes:
    """The offer as HTML. `fingerprint` is the publisher's."""
    return render(offer_document(terms, invitation, fingerprint, commands)).encode()


def offer_document(
    terms: OfferTerms, invitation: Invitation, fingerprint: str, commands: OwnersCommands | None = None
) -> Document:
    """All that is signed, in words. With `commands`, also how to answer it by hand."""
    fixed = invitation.agreed
    pay = f"and offers {money(fixed.price, terms.currency)} for {row_count(fixed.samples)}" if fixed else "for pay"
    work = "train a model" if is_for_a_model(terms) else f"compute a joint result by “{terms.training.algorithm}”"
    work, step = ("with a study", "the study") if terms.training.study else (work, "training")
    answer = [
        f"{terms.publisher} asks {invitation.name} to help {work}, {pay}. Your rows stay on your machine.",
        purpose_words(terms),
        *["It asks for exact sums, with no noise and no guarantee of privacy."] * terms.training.is_exact,
        f"A {'yes' if fixed else 'bid'} does not bind you to {work_verb(terms)}. You see your contract first, and "
        f"{step} starts only when you accept it.",
        *([f"Bids close at the end of {terms.closes}, in UTC."] if terms.closes else []),
        *([f"Bids close at {moment(terms.closes_at)}, or once all have answered."] if terms.closes_at else []),
    ]
    proof = [
        f"The publisher has signed this offer. Its fingerprint is {fingerprint}. Confirm that with it by telephone.",
        "If you say yes, your contract must have just these terms. Your machine refuses any other."
        if fixed
        else f"It has fixed its estimates of all owners' costs, the {product_words(terms).split()[-1]}'s worth to it, "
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
        *([ReportSection("What to do", list(answering_steps(terms, invitation, commands)))] if commands else []),
    ]
    return Document(f"An offer to {invitation.name}", answer, sections)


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
    role = "What the model predicts" if is_for_a_model(terms) else "The label"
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
            f"The {product_words(terms)}, which is made from your answers",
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
