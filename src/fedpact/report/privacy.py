"""The section of a report about privacy tiers, and who is in which."""

from collections.abc import Iterator

from fedpact.contract import SecureTerms
from fedpact.data.persons import protected
from fedpact.planning.results import PrivacyPlan
from fedpact.report.document import Block, ReportSection, ReportTable
from fedpact.report.exact import NO_GUARANTEE
from fedpact.report.formatting import amount, epsilon, listing, number


def tiers_section(privacy: PrivacyPlan, currency: str) -> ReportSection:
    """The tiers, and who is in which. The game's columns are there only if a pool sets the tiers."""
    if privacy.secure and privacy.secure.exact_tier:
        return ReportSection("How private owners are", [NO_GUARANTEE])
    if not privacy.clients:
        tiers = [[t.name, epsilon(t.epsilon), number(t.sigma), _count(t.owners)] for t in privacy.tiers]
        owners = [[o.name, o.tier, epsilon(o.epsilon), amount(o.net, currency)] for o in privacy.owners]
        columns = 4 if any(owner.net is not None for owner in privacy.owners) else 3
        by_owner = ReportTable(
            ["Owner", "Tier", "ε", "After all costs"][:columns], [row[:columns] for row in owners], 2
        )
        return ReportSection(
            "How private owners are",
            [ReportTable(["Tier", "ε", "Noise σ", "Owners"], tiers), "", by_owner, *_neighbours(privacy)],
        )
    tiers = [
        [t.name, epsilon(t.epsilon), number(t.sigma), number(t.cost), _count(t.owners), number(t.pool_pay)]
        for t in privacy.tiers
    ]
    blocks: list[Block] = [ReportTable(["Tier", "ε", "Noise σ", "Privacy cost", "Owners", "Pool pay each"], tiers)]
    if len(privacy.owners) > privacy.clients:
        blocks.append("Owners with agreed terms get nothing from the pool.")
    if privacy.owners:
        owners = [
            [o.name, o.tier, epsilon(o.epsilon), *(amount(v, currency) for v in (o.total_pay, o.net, o.regret))]
            for o in privacy.owners
        ]
        blocks += ["", ReportTable(["Owner", "Tier", "ε", "All pay", "After all costs", "Tier regret"], owners, 2)]
    return ReportSection("How private owners choose to be", [*blocks, *_neighbours(privacy)])


def sharing_condition(secure: SecureTerms | None) -> str:
    """What must follow any ε under secure aggregation, with a space before it."""
    if secure is None or secure.exact_tier:
        return ""
    helpers = "one owner helps" if secure.colluders == 1 else f"{secure.colluders:,} owners help"
    return f" Owners share the noise, so each ε holds only if no more than {helpers} the publisher."


def _count(owners: int | None) -> str:
    return "–" if owners is None else f"{owners:,}"


def _neighbours(privacy: PrivacyPlan) -> Iterator[str]:
    """What exactly the ε is about."""
    subject = protected(privacy.person_column, privacy.owners_per_person, privacy.unit)
    yield f"ε protects {subject}.{sharing_condition(privacy.secure)}"
    replaced = {o.tier: epsilon(o.epsilon_replaced) for o in privacy.owners if o.epsilon_replaced}
    if replaced:
        unit = "one person" if privacy.person_column else "one record"
        relation = f"{unit} added to an owner's file or removed from it"
        if privacy.unit == "client":
            relation, unit = "an owner's update against an empty one", "an owner's whole data"
        figures = listing([f"{value} in “{tier}”" for tier, value in replaced.items()])
        yield f"Each ε is for {relation}, at δ = {privacy.delta:g}. For {unit} replaced by another, it is {figures}."
