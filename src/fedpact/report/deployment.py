"""What the publisher is told of an offer and of a deployment."""

from pathlib import Path

from fedpact.publisher.deployment import Deployment
from fedpact.publisher.offer import OfferResult
from fedpact.report.document import Document, ReportSection, ReportTable, amount, money
from fedpact.report.verdict import verdict_words


def offer_summary(offer: OfferResult, scenario: Path) -> Document:
    """Whom to send what, and what to expect."""
    plan = offer.plan
    answer = [*verdict_words(plan), f"If all bid your guesses, you pay {money(plan.total_pay, plan.currency)}."]
    if plan.market and plan.market.outlook:
        spending = plan.market.outlook.spending
        answer.append(
            f"Nine times in ten it is {amount(spending.low, plan.currency)} to {money(spending.high, plan.currency)}. "
            "Once bids are in, the prices bind you."
        )
    table = ReportTable(["Owner", "Folder"], [[name, str(path)] for name, path in offer.owners.items()], 2)
    blocks = [
        f"Your fingerprint, for owners to confirm: {offer.fingerprint}",
        f"Keep {offer.folder / 'publisher'} to yourself. Put the bids that come back into {offer.bids}.",
        f"Next: fedpact deploy {scenario} --bids {offer.bids} --out DIR --address HOST:PORT",
    ]
    return Document("", answer, [ReportSection("Send each owner its folder, privately", [table, *blocks])])


def award_summary(result: Deployment, scenario: Path) -> Document:
    """Who is in, who is out, and the total that this commits."""
    if (plan := result.plan) is None:
        table = ReportTable(["Owner", "List"], [[name, str(path)] for name, path in result.waiting.items()], 2)
        words = (
            "Put the picks that come back with the bids, and run this again. For one who never answers, add --without."
        )
        answer = ["The bids have closed. Nothing is awarded until these owners have picked from their lists."]
        return Document("", answer, [ReportSection("Send each its list", [table, words])])
    assert plan.market
    tiers = {owner.name: owner.tier for owner in plan.privacy.owners} if plan.privacy else {}
    answer, sections = [f"No deal. {plan.market.no_deal}"], []
    if members := plan.market.members:
        answer = [
            f"This commits {money(plan.total_pay, plan.currency)} to {len(members):,} of "
            f"{len(plan.market.owners):,} owners."
        ]
        rows = [
            [
                o.name,
                tiers.get(o.name, "–"),
                str(result.owners[o.name].parent),
                f"{o.samples:,.0f}",
                amount(o.payment, plan.currency),
            ]
            for o in members
        ]
        sections.append(ReportSection("In", [ReportTable(["Owner", "Tier", "Folder", "Rows", "Pay"], rows, 3)]))
    if out := [f"{owner.name}: {owner.excluded}" for owner in plan.market.owners if owner.excluded]:
        sections.append(ReportSection("Out", out))
    steps = [f"Send every owner, in or out, its folder from {result.folder / 'owners'}."]
    steps += [f"Then: fedpact serve {scenario} {result.folder}"] * bool(members)
    return Document("", answer, [*sections, ReportSection("Next", steps)], plan.notes)
