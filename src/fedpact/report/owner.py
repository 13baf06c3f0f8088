"""An owner's documents: its check, its price list, its contract and its result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from fedpact.contract import OwnerContract
from fedpact.data.persons import rough
from fedpact.forecast.ensemble_rows import suits_trees
from fedpact.identity.keys import Peers
from fedpact.identity.signatures import read_signed
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.offers.awards import profit
from fedpact.offers.folders import ACCEPTANCE, OwnerFolder
from fedpact.offers.records import Acceptance, AwardNotice, OfferTerms, SignedBid
from fedpact.owner.acceptance import lacks_protection
from fedpact.owner.bids import BidResult
from fedpact.owner.dealing import Dealing
from fedpact.owner.engagement import Engagement
from fedpact.owner.findings import FileCheck
from fedpact.owner.membership import Membership
from fedpact.report.clauses import (
    UNPROTECTED,
    ceiling_words,
    code_words,
    due_words,
    pay_parts,
    protection_words,
    purpose_words,
    reward_words,
    sharing_words,
    withholding_words,
)
from fedpact.report.document import Block, Command, Document, ReportSection, ReportTable
from fedpact.report.exact import NO_GUARANTEE, exact_peers_section, exact_words
from fedpact.report.explanation import own_rows_sections
from fedpact.report.formatting import amount, epsilon, listing, measure, money, percent, row_count
from fedpact.report.owners_steps import OwnersCommands
from fedpact.report.study import study_answer, study_sections
from fedpact.report.study_files import PREFIX
from fedpact.report.study_terms import asked_sections
from fedpact.report.verdict import with_interval

_A_PART = "If you give only a part"
_HEADINGS = {"error": "Must be mended", "doubt": "Mend, or overrule with `anyway=True`", "note": "Good to know"}


def check_document(check: FileCheck, dealing: Dealing) -> Document:
    """Whether the file is fit, each mend, and what a bid would mean."""
    answer = [f"The file is fit, with {check.rows:,} usable rows." if check.ok else "The file is not fit yet."]
    if check.settings:
        answer.append(f"It is read with {_setting_words(check.settings)}.")
    if check.proposed:
        answer.append(f"It seems to need {_setting_words(check.proposed)}. To keep that, give `confirm=True`.")
    if check.tiers:
        answer.append(f"Your privacy account has room for {_tier_words(check.tiers)}.")
    groups = {title: [f.message for f in check.findings if f.severity == level] for level, title in _HEADINGS.items()}
    sections = [ReportSection(*group) for group in groups.items() if group[1]]
    sections += [*asked_sections(dealing.terms.training.study), ReportSection("The offer", list(_gist(check, dealing)))]
    return Document("", [*answer, "Nothing was sent."], sections)


def _setting_words(settings: dict[str, str]) -> str:
    return listing([f"`{key}=` “{value}”" for key, value in settings.items()])


def _gist(check: FileCheck, dealing: Dealing) -> Iterator[str]:
    terms = dealing.terms
    if not terms.tiers:
        yield NO_GUARANTEE if terms.training.is_exact else "No noise is added in training."
    if dealing.appraisal:
        yield f"A bid spends ε = {epsilon(terms.appraisal_epsilon)} on an appraisal, even if you get no contract."
    if terms.delta:
        yield f"Each ε is at δ = {terms.delta:g}. {protection_words(terms, dealing.person_column)}"
    yield from (pin.words for pin in terms.pins.listed)
    if check.rows and not (dealing.kept.invitation.rows or dealing.kept.bid()):
        yield (
            f"Bid with `rows=` {check.rows}. That number becomes public."
            if terms.training.is_exact
            else f"Bid with `rows=` {rough(check.rows)}. That number becomes public, so never give the exact one."
        )
    yield f"The publisher's fingerprint, for you to confirm: {dealing.kept.publisher_fingerprint}"


def _tier_words(tiers: dict[str, float]) -> str:
    return listing([f"“{name}” (ε = {epsilon(value)})" for name, value in tiers.items()])


def bid_document(result: BidResult, folder: OwnerFolder, *, is_pick: bool) -> Document:
    """What to send, and what that has spent."""
    answer = [f"Send {result.file} to the publisher, and nothing else."]
    if line := result.picked:
        answer.append(f"It says yes to {money(line.price, folder.terms.currency)} for {row_count(line.samples)}.")
    elif is_pick or result.declines:
        answer.append("It says no.")
    if is_pick:
        return Document("", answer, [])
    answer += [f"It accepts {_tier_words(result.tiers)}."] if result.tiers else []
    if result.appraisal_epsilon:
        spent = f"ε = {epsilon(result.appraisal_epsilon)}, at δ = {folder.terms.delta:g}"
        answer.append(f"Its appraisal has spent {spent}. A new bid spends no more.")
    answer.append(f"Your fingerprint, for the publisher and the other owners to confirm: {result.fingerprint}")
    answer.append(f"The publisher's, for you to confirm: {folder.publisher_fingerprint}")
    return Document("", answer, [], result.notes)


def price_table(terms: OfferTerms, lines: Sequence[PriceLine], bid: SignedBid, taken: PriceLine | None) -> ReportTable:
    """A numbered list, with what each line leaves the owner if it stated its costs."""
    rows = []
    for number, line in enumerate(lines, 1):
        left = "refused" if not bid.allows(line.samples, line.tier) else amount(profit(bid, line), terms.currency)
        rows.append(
            [
                f"{number}" + " (yours)" * (line == taken),
                line.tier or "no noise",
                epsilon(terms.tier_epsilon(line.tier)),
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
        taken = folder.terms.line_of(award.contract) if award.contract else None
        table = price_table(folder.terms, award.price_list, bid[1], taken)
        yield ReportSection("Your price list", [*ceiling_words(folder.terms), table])


def contract_document(own: Engagement, commands: OwnersCommands | None = None) -> Document:
    """What the owner is asked to accept. Its client is held to the same figures. A page spells out the `commands`."""
    assert own.dealing
    assert own.award
    folder, contract = own.dealing.kept, own.contract
    terms, bid, line = folder.terms, folder.bid(), folder.terms.line_of(contract)
    assert bid
    answer = [
        f"{terms.publisher} pays {contract.name} {money(line.price, terms.currency)} to take part with "
        f"{row_count(line.samples)}, for up to {terms.training.planned_rounds:,} rounds.",
        *_guarantee(own, terms, commands.no_noise if commands else "`no_noise=True`"),
        purpose_words(terms),
        f"Your machine connects to {own.address}.",
    ]
    if (left := profit(bid[1], line)) is not None:
        answer.insert(1, f"After the costs that you bid, that leaves {money(left, terms.currency)}.")
    parts = pay_parts(terms, contract.pay) if folder.invitation.pay else ()
    sections = [
        *asked_sections(terms.training.study),
        *([ReportSection(UNPROTECTED, list(exact_words(own.training)))] if own.training.is_exact else []),
        *_list_section(folder, own.award.opened(AwardNotice)),
        ReportSection("What runs on your machine", code_words(terms)),
        ReportSection("The terms", [*parts, *withholding_words(terms, folder.invitation), *reward_words(terms)]),
        *_part_section(contract, terms),
        ReportSection("Who has signed", [_signed_words(folder, "contract")]),
    ]
    if own.training.secure:
        sections.append(peers_section(own.listed_peers(), commands))
    return Document(f"Contract of {contract.name}", answer, sections)


def _part_section(contract: OwnerContract, terms: OfferTerms) -> Iterator[ReportSection]:
    """The offer's rule for stopping early, in this contract's figures."""
    if contract.ceilings is None:
        return
    words = "If you stop at your own limit, or miss more than a tenth of the rounds, "
    rows = [[percent(most.share), amount(terms.major(most.pay), terms.currency)] for most in contract.ceilings]
    table = ReportTable(["If you give at least this share", f"You get at most ({terms.currency})"], rows)
    blocks: list[Block] = [f"{words}you get your share of the price, up to these limits. Less earns nothing.", table]
    yield ReportSection(_A_PART, blocks if rows else [f"{words}you are paid nothing."])


def _signed_words(folder: OwnerFolder, what: str) -> str:
    return f"{folder.terms.publisher} has signed this {what}. Its fingerprint is {folder.publisher_fingerprint}."


def _guarantee(own: Engagement, terms: OfferTerms, consent: str) -> Iterator[str]:
    if noise := own.contract.noise:
        yield (
            f"In the tier “{own.contract.tier}”, you spend at most ε = {epsilon(own.epsilon)} in all, at "
            f"δ = {noise.delta:g}. {protection_words(terms, own.training.person_column)}"
            + sharing_words(own.training.secure)
        )
        if own.epsilon == own.choices.max_epsilon:
            cut = "" if own.contract.ceilings is None else f" The others may earn nothing too: see “{_A_PART}”."
            yield f"That is your own limit. Rounds past it are refused, and not paid.{cut}"
    else:
        yield "No noise is added."
    if lacks_protection(own):
        yield f"The publisher may work out your rows from what you send. To accept that, give {consent}."


def peers_section(peers: Peers, commands: OwnersCommands | None = None) -> ReportSection:
    """Who is confirmed, and what the others cost."""
    if peers.noise_share == 0:
        return exact_peers_section(peers, commands.confirm_peer if commands else None)
    tables = [
        ReportTable([heading, "Fingerprint"], rows, 2)
        for heading, confirmed in (("Confirmed", True), ("Not confirmed", False))
        if (rows := [[peer.name, peer.fingerprint] for peer in peers.peers if peer.confirmed == confirmed])
    ]
    if peers.noise_share is None:
        return ReportSection("The peers that an earlier release listed", tables)
    words: list[Block] = [
        f"You add {peers.noise_share:.0%} of the variance of the noise that you would add alone. Your ε holds if no "
        f"more than {peers.colluders:,} of the peers that you have confirmed help the publisher."
    ]
    if not all(peer.confirmed for peer in peers.peers):
        where = "this command, with that peer's name" if commands else "`peers()` as `confirm=`"
        words.append(
            "A peer that you have not confirmed may be the publisher, so you add its noise too. That costs you no "
            f"privacy, but makes the result worse. With all confirmed you would add {peers.least_noise_share:.0%}. "
            "Have each read out its fingerprint by a route that does not pass the publisher, and give what you hear "
            f"to {where}."
        )
        words += [Command(commands.confirm_peer)] if commands else []
    return ReportSection("With whom you share your noise", [*tables, *words])


def membership_document(result: Membership, folder: OwnerFolder) -> Document:
    """The owner's pay, its ε, and a study's results or whether the joint model beats its own."""
    told, award, terms = result.statement, folder.award(), folder.terms
    title = f"Result for {told.name}, from {terms.publisher}"
    if award and not told.samples:
        spent = f"Your appraisal spent ε = {epsilon(result.epsilon)}." if result.epsilon else "You spent no privacy."
        work = "take no part" if terms.training.study else "train nothing"
        answer = [f"{terms.publisher} gives you no contract, so you {work} and are paid nothing."]
        stated, in_figures = f"Of {told.name}, the award says: “{' '.join(told.why)}”", list(_why_out(folder, award[1]))
        answer += [*(in_figures or [stated]), *_dates(folder), spent]
        reason = ReportSection("The publisher's award", [*[stated] * bool(in_figures), _signed_words(folder, "award")])
        return Document(title, answer, [reason, *_list_section(folder, award[1])])
    spent = "with no privacy noise." if result.epsilon is None else f"and spent ε = {epsilon(result.epsilon)}."
    answer = [f"You are paid {money(float(told.amount), told.currency)}."]
    if told.amount:
        answer[0] += f" {due_words(terms)}"
    if told.withheld:
        answer[0] += f" {money(float(told.withheld), told.currency)} is withheld, as an audit has flagged you."
    answer.append(f"You took part in {result.rounds:,} rounds, {spent}{sharing_words(terms.training.secure)}")
    answer += _dates(folder)
    statement = [*told.why, *(flag.evidence for flag in told.flags)]
    if told.epsilon is not None and epsilon(told.epsilon) != epsilon(result.epsilon):
        statement.append(f"It states ε = {epsilon(told.epsilon)}. The figure above is your own account's, and exact.")
    statement += [_signed_words(folder, "statement"), f"The publisher's ledger ends in {told.head}."]
    sections = [ReportSection("The publisher's statement", statement)]
    if result.lead and result.alone is not None and result.metric:
        lead = result.lead
        has_trees = terms.is_boosting or suits_trees(terms.dictionary.encoder)
        yours = "the best of tuned trees, a regression and their blend" if has_trees else "a tuned regression"
        verdict = "beats" if lead.low > 0 else "is worse than" if lead.high < 0 else "is about as good as"
        answer.append(f"The joint model {verdict} one trained on your rows alone.")
        words = [
            f"On your rows, it has {measure(result.metric, result.alone + lead.accuracy)}, and yours has "
            f"{measure(result.metric, result.alone)}. It is {'ahead' if lead.accuracy >= 0 else 'behind'} by "
            f"{with_interval(result.metric, lead)}.",
            f"Yours is {yours}, scored on rows that it was not fitted to. The joint model has trained on "
            "some of the same rows, which flatters it a little. This comparison has not left your machine.",
        ]
        sections.append(ReportSection("Beside a model of your rows alone", words))
    sections += own_rows_sections(result.performance)
    if award:
        sections += [replace(section, in_terminal=False, folded=True) for section in _list_section(folder, award[1])]
    if result.study and (asked := terms.training.study):
        files = f"The files here that begin “{PREFIX}” have the joint tables and figures."
        answer = [*study_answer(result.study, asked), *answer, *[NO_GUARANTEE] * terms.training.is_exact, files]
        sections = [*study_sections(result.study, asked, result.own_study), *sections]
    elif result.estimates:
        rows = [[name, f"{value:,.6g}"] for name, value in result.estimates.items()]
        sections.insert(0, ReportSection("The joint result", [ReportTable(["Estimate", "Value"], rows)]))
    elif result.model and result.metric:
        answer.append(f"The model is in {result.model.name}. Load it in Python with load_model.")
    return Document(title, answer, sections)


def _dates(folder: OwnerFolder) -> Iterator[str]:
    """Those that the owner has signed. A statement carries none."""
    if not (bid := folder.bid()):
        return
    words = f"You answered the offer on {_day(bid[1].time)}"
    if (path := folder.path / ACCEPTANCE).is_file():
        words += f", and accepted your contract on {_day(read_signed(path, Acceptance, bid[0].key)[1].time)}"
    yield f"{words} (UTC)."


def _day(time: datetime) -> str:
    return f"{time.day} {time:%B %Y}"


def _why_out(folder: OwnerFolder, award: AwardNotice) -> Iterator[str]:
    """In the owner's own figures, where its list shows the reason."""
    if not (bid := folder.bid()):
        return
    currency = folder.terms.currency
    left = [(found, line) for line in award.price_list if (found := profit(bid[1], line)) is not None]
    if not left:
        return
    best, line = max(left, key=lambda pair: pair[0])
    if best < 0:
        tier = f" in the tier “{line.tier}”" if line.tier else ""
        yield (
            f"The costs that you bid are above every price on your list. The nearest line is "
            f"{row_count(line.samples)}{tier}. It costs you {money(line.price - best, currency)} and would pay "
            f"{money(line.price, currency)}, so you would lose {money(-best, currency)}."
        )
