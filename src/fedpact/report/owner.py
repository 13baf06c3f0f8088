"""An owner's own documents: its check, its price list, its contract and its result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fedpact.identity.keys import Peers
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import AwardNotice, OfferTerms, SignedBid
from fedpact.owner.acceptance import contracted_line, profit
from fedpact.owner.bids import BidResult
from fedpact.owner.file_check import FileCheck
from fedpact.owner.membership import Membership
from fedpact.report.document import Document, ReportSection, ReportTable, amount, epsilon, listing, measure, money
from fedpact.report.offer import reward_words, withholding_words
from fedpact.report.verdict import with_interval

_HEADINGS = {"error": "Must be mended", "doubt": "Mend, or overrule with --anyway", "note": "Good to know"}


def check_document(check: FileCheck) -> Document:
    """Whether the file is fit, and each mend."""
    answer = [f"The file is fit, with {check.rows:,} usable rows." if check.ok else "The file is not fit yet."]
    if check.tiers:
        answer.append(f"Its privacy account has room for {_tier_words(check.tiers)}.")
    groups = {title: [f.message for f in check.findings if f.severity == level] for level, title in _HEADINGS.items()}
    return Document("", [*answer, "Nothing was sent."], [ReportSection(*group) for group in groups.items() if group[1]])


def _tier_words(tiers: dict[str, float]) -> str:
    return listing([f"“{name}” (ε = {epsilon(value)})" for name, value in tiers.items()])


def bid_document(result: BidResult, *, is_pick: bool) -> Document:
    """What to send, and what that has spent."""
    answer = [f"Send {result.file} to the publisher, and nothing else."]
    if is_pick:
        return Document(
            "", [*answer, f"It takes {result.picked.samples:,} rows." if result.picked else "It stays out."], []
        )
    answer += [f"It accepts {_tier_words(result.tiers)}."] if result.tiers else []
    if result.appraisal_epsilon:
        answer.append(f"Its appraisal has spent ε = {epsilon(result.appraisal_epsilon)}. A new bid spends no more.")
    return Document(
        "", [*answer, f"Your fingerprint, for the publisher to confirm: {result.fingerprint}"], [], result.notes
    )


def price_table(terms: OfferTerms, lines: Sequence[PriceLine], bid: SignedBid, taken: PriceLine | None) -> ReportTable:
    """A numbered list, with what each line leaves the owner if it stated its costs."""
    rows = []
    for number, line in enumerate(lines, 1):
        left = "refused" if not bid.allows(line.samples, line.tier) else amount(profit(bid, line), terms.currency)
        rows.append(
            [
                f"{number}" + " (yours)" * (line == taken),
                line.tier or "no noise",
                epsilon(terms.epsilon(line.tier) if line.tier else None),
                f"{line.samples:,}",
                amount(line.price, terms.currency),
                left,
            ]
        )
    columns = 5 if bid.unit_cost is None else 6
    headers = ["Line", "Tier", "ε", "Rows", f"Price ({terms.currency})", "After your costs"]
    return ReportTable(headers[:columns], [row[:columns] for row in rows], 2)


def _list_section(folder: OwnerFolder, award: AwardNotice) -> Iterator[ReportSection]:
    if award.price_list and (bid := folder.bid()):
        table = price_table(folder.terms, award.price_list, bid[1], contracted_line(folder.terms, award))
        yield ReportSection("Your price list", [table])


def contract_document(folder: OwnerFolder, award: AwardNotice, address: str, peers: Peers | None) -> Document:
    """What the owner is asked to accept."""
    terms, own, line, bid = folder.terms, award.contract, contracted_line(folder.terms, award), folder.bid()
    assert own
    assert line
    assert bid
    protection = "No noise is added."
    if own.noise:
        protection = (
            f"In the tier “{own.tier}”, you spend at most ε = "
            f"{epsilon(own.noise.epsilon(terms.training.planned_releases))} in all."
        )
    answer = [
        f"{terms.publisher} pays {own.name} {money(line.price, terms.currency)} to train on {own.samples:,} rows, for "
        f"up to {terms.training.planned_rounds:,} rounds, at {address}.",
        protection,
        f"The purpose: {terms.purpose}",
    ]
    if (left := profit(bid[1], line)) is not None:
        answer.insert(1, f"After the costs that you bid, that leaves {money(left, terms.currency)}.")
    sections = [
        *_list_section(folder, award),
        ReportSection("The terms", [*withholding_words(terms), *reward_words(terms)]),
    ]
    if peers:
        table = ReportTable(["Owner", "Fingerprint"], [[peer.name, peer.fingerprint] for peer in peers.peers], 2)
        sections.append(ReportSection("Your noise is shared with these. Confirm them first.", [table]))
    return Document(f"Contract of {own.name}", answer, sections)


def membership_document(result: Membership, folder: OwnerFolder | None) -> Document:
    """The owner's pay, its ε, and whether the joint model beats its own."""
    told, award = result.statement, folder.award() if folder else None
    if folder and award and not told.samples:
        spent = f"Your appraisal spent ε = {epsilon(result.epsilon)}." if result.epsilon else "You spent no privacy."
        answer = ["You have no contract, and nothing to train.", *told.why, spent]
        return Document(f"Result for {told.name}", answer, list(_list_section(folder, award[1])))
    spent = "with no privacy noise" if result.epsilon is None else f"and spent ε = {epsilon(result.epsilon)}"
    paid = money(float(told.amount), told.currency)
    answer = [f"You trained in {result.rounds:,} rounds, {spent}. You are paid {paid}."]
    statement = [*told.why, *(flag.evidence for flag in told.flags), f"The publisher's ledger ends in {told.head}."]
    sections = [ReportSection("The publisher's statement", statement)]
    if result.lead and result.alone is not None and result.metric:
        lead = result.lead
        verdict = "beats" if lead.low > 0 else "is worse than" if lead.high < 0 else "is about as good as"
        answer.append(f"The joint model {verdict} one trained on your rows alone.")
        words = [
            f"On your rows, it has {measure(result.metric, result.alone + lead.accuracy)}, and your own has "
            f"{measure(result.metric, result.alone)}. It is {'ahead' if lead.accuracy >= 0 else 'behind'} by "
            f"{with_interval(result.metric, lead)}.",
            "Your own is a tuned regression, scored on rows that it was not fitted to. The joint model has trained on "
            "some of the same rows, which flatters it a little. This comparison has not left your machine.",
        ]
        sections.append(ReportSection("Beside your own model", words))
    if folder and award:
        sections += [replace(section, in_terminal=False) for section in _list_section(folder, award[1])]
    answer += [f"The model is in {result.model.name}. Load it with fedpact.load_model."] if result.model else []
    return Document(f"Result for {told.name}", answer, sections)
