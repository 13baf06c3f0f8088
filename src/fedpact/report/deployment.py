"""What the publisher is told of an offer and of a deployment."""

from fedpact.planning.results import Plan
from fedpact.publisher.deployment import Deployment
from fedpact.publisher.offer import OfferResult
from fedpact.report.document import Document, ReportSection, ReportTable
from fedpact.report.formatting import amount, listing, money
from fedpact.report.verdict import verdict_words


def offer_summary(offer: OfferResult, next_step: str) -> Document:
    """Whom to send what, and what to expect. `next_step` is the front end's."""
    plan = offer.plan
    all_do = "bid your guesses" if plan.market and plan.market.sale else "say yes"
    answer = [*verdict_words(plan), f"If all {all_do}, you pay {money(plan.total_pay, plan.currency)}."]
    if plan.market and plan.market.outlook:
        spending = plan.market.outlook.spending
        answer.append(
            f"Nine times in ten it is {amount(spending.low, plan.currency)} to {money(spending.high, plan.currency)}. "
            "Once bids are in, the prices bind you."
        )
    if left_out := [
        owner.name for owner in (plan.market.owners if plan.market else ()) if owner.name not in offer.owners
    ]:
        answer.append(f"These get no offer, as the plan leaves them out: {listing(left_out)}.")
    table = ReportTable(["Owner", "Folder"], [[name, str(path)] for name, path in offer.owners.items()], 2)
    blocks = [
        f"Your fingerprint, for owners to confirm: {offer.fingerprint}",
        f"Keep your home and {offer.folder / 'publisher'} to yourself. Put the bids that come back into {offer.bids}.",
        f"Next: {next_step}",
    ]
    sent = ReportSection("What owners are sent", list(offer.sent))
    return Document("", answer, [sent, ReportSection("Send each owner its folder, privately", [table, *blocks])])


def award_summary(result: Deployment, next_step: str) -> Document:
    """Who is in, who is out, and the total that this commits."""
    if (plan := result.plan) is None:
        table = ReportTable(["Owner", "List"], [[name, str(path)] for name, path in result.waiting.items()], 2)
        words = (
            "Put the picks that come back with the bids, and run this again. For one who never answers, add `without=`."
        )
        answer = ["The bids have closed. Nothing is awarded until these owners have picked from their lists."]
        return Document("", answer, [ReportSection("Send each its list", [table, words])])
    invited, sections = len(result.owners) + len(result.left_out), []
    if plan.market and plan.market.no_deal:
        outcome = f"No deal. {plan.market.no_deal}"
    else:
        outcome = (
            f"This commits {money(plan.total_pay, plan.currency)} to {len(result.owners):,} of {invited:,} owners."
        )
        sections.append(ReportSection("In", [_members(result, plan)]))
    why_out = {owner.name: owner.excluded for owner in plan.market.owners} if plan.market else {}
    if out := [f"{name}: {why_out.get(name) or 'It did not say yes.'}" for name in result.left_out]:
        sections.append(ReportSection("Out", out))
    steps = [f"Send every owner, in or out, its folder from {result.folder / 'owners'}."]
    steps += [f"Then: {next_step}"] * bool(result.owners)
    return Document("", [outcome], [*sections, ReportSection("Next", steps)], plan.notes)


def _members(result: Deployment, plan: Plan) -> ReportTable:
    rows = []
    for name, file in result.owners.items():
        line = result.terms[name]
        rows.append([name, line.tier or "–", str(file.parent), f"{line.samples:,}", amount(line.price, plan.currency)])
    total = ["Total", "", "", "", amount(plan.total_pay, plan.currency)]
    return ReportTable(["Owner", "Tier", "Folder", "Rows", "Pay"], rows, 3, total)
