"""What an account holds, and the ε that follows from it: for a row, for a person, and for one contract."""

import math
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate

from fedpact.contract import ExactLimits, Quota
from fedpact.privacy import Noise
from fedpact.privacy.accounting import Releases, Shares, composed_epsilon
from fedpact.privacy.filter import filter_epsilon

APPRAISAL = "appraisal"  # opens the purpose of a release that is no round
UNKNOWN_COLUMN = "\t"  # a restored home cannot know whether a forgotten release was for persons
_EXACT = "exact sums of "  # opens the purpose of such a release, before its statistic and a colon


@dataclass(frozen=True)
class Use:
    """What an owner releases under one contract."""

    contract: str
    purpose: str
    noise: Noise | None
    """That of a release with the share 1."""
    max_epsilon: float = math.inf
    """The limit for this contract alone."""
    person_column: str | None = None
    """The column whose values are the persons that the noise covers. With None, it covers rows."""
    planned: Shares | None = None
    """All the releases that the contract plans. None for a single one, such as an appraisal."""
    share: float = 1.0
    """That of the release which is being made."""
    exact: ExactLimits | None = None
    """What ends the releases of exact sums, in place of `max_epsilon`."""

    def for_quota(self, quota: Quota) -> "Use":
        """For one release of that statistic."""
        purpose = f"{_EXACT}{quota.statistic}: {self.purpose}" if self.exact else self.purpose
        return replace(self, share=quota.share, purpose=purpose)

    @property
    def limit_words(self) -> str:
        """What a release that is not `within_contract` would pass."""
        return "the rounds and retries of its contract" if self.exact else f"max_epsilon = {self.max_epsilon:g}"

    @property
    def shares(self) -> list[float]:
        """Of each planned release. The commonest come last, so a lower `max_epsilon` costs rounds first."""
        rarest_first = sorted((self.planned or {self.share: 1}).items(), key=lambda kind: (kind[1], kind[0]))
        return [share for share, count in rarest_first for _ in range(count)]

    def entries(self, shares: list[float]) -> list["Entry"]:
        """What releases with these `shares` would add to an account."""
        entries = []
        for share, count in Counter(shares).items():
            noise = self.noise and self.noise.for_share(share)
            releases = noise.mechanism.record_releases(count) if noise else None
            entries.append(Entry(self.contract, self.purpose, self.person_column, releases, noise, count))
        return entries


@dataclass(frozen=True)
class Entry:
    """Equal releases under one contract. `releases` is None if they had no noise."""

    contract: str
    purpose: str
    person_column: str | None
    releases: Releases | None
    noise: Noise | None
    count: int
    first: str | None = None
    last: str | None = None

    @property
    def is_appraisal(self) -> bool:
        """Whether it was made before the contract's rounds."""
        return self.purpose.startswith(APPRAISAL)

    @property
    def exact_statistic(self) -> str | None:
        """The statistic, if these were exact sums."""
        return self.purpose.removeprefix(_EXACT).partition(":")[0] if self.purpose.startswith(_EXACT) else None

    @property
    def contracts_purpose(self) -> str:
        """The same for each of its statistics."""
        return f"exact sums: {self.purpose.partition(': ')[2]}" if self.exact_statistic else self.purpose

    @property
    def covers_any_change(self) -> bool:
        """Under unit "client", `releases` allows for the most that any rows can do."""
        return self.noise is not None and self.noise.unit == "client"


def row_epsilon(entries: list[Entry], delta: float) -> float:
    """ε for one row added or removed, which an account's limit is held against. Infinite if any had no noise.

    A person's vector is the mean of its rows' clipped vectors. A row that joins n others moves that by at most
    2/(n + 1) of the bound, and a first row by the bound. So a release for persons covers a row as well.
    """
    if not all(entry.releases for entry in entries):
        return math.inf
    for_rows = [entry.releases for entry in entries if entry.releases and not entry.person_column]
    for_persons = [entry.releases for entry in entries if entry.releases and entry.person_column]
    return filter_epsilon(for_rows, delta, moved=for_persons)


def replaced_epsilon(entries: list[Entry], delta: float) -> float:
    """ε for one row replaced, had all releases been fixed beforehand. No limit is held against it."""
    # The two rows may be two persons', which are sampled apart. So those releases get no credit for sampling.
    releases = [e.releases._replace(rate=1.0) if e.person_column else e.releases for e in entries if e.releases]
    return max(row_epsilon(entries, delta), composed_epsilon(releases, delta, replaced=True))


def person_epsilon(entries: list[Entry], delta: float) -> float:
    """ε for one person with all its rows. Infinite unless every release was for persons, and by the same column."""
    columns = {entry.person_column for entry in entries if not entry.covers_any_change}
    if columns & {None, UNKNOWN_COLUMN} or len(columns) > 1 or not all(entry.releases for entry in entries):
        return math.inf
    return filter_epsilon([entry.releases for entry in entries if entry.releases], delta)


def fixed_epsilon(entries: list[Entry], delta: float) -> float:
    """ε of one contract's entries on the tight accountant: for a person if all are for one, and else for a row."""
    releases = [entry.releases for entry in entries if entry.releases]
    if len(releases) < len(entries) or len({entry.person_column for entry in entries}) > 1:
        return row_epsilon(entries, delta)
    return composed_epsilon(releases, delta)


def contract_epsilon(entries: list[Entry], use: Use) -> float:
    """ε of `use`'s contract, for the unit that it protects."""
    own = [entry for entry in entries if entry.contract == use.contract]
    if use.noise is None:
        return math.inf if own else 0.0
    if use.noise.unit == "client" and all(entry.covers_any_change for entry in own):
        return composed_epsilon([e.noise.mechanism.releases(e.count) for e in own if e.noise], use.noise.delta)
    return fixed_epsilon(own, use.noise.delta)


def shares_made(entries: list[Entry], use: Use) -> tuple[Counter[float], list[Entry]]:
    """How many of the planned releases of each share are among `entries`, and the contract's other entries."""
    share_of = {use.noise and use.noise.for_share(share): share for share in use.planned or ()}
    made, others = Counter[float](), []
    for entry in (entry for entry in entries if entry.contract == use.contract):
        if entry.noise in share_of and entry.person_column == use.person_column and not entry.is_appraisal:
            made[share_of[entry.noise]] += entry.count
        else:
            others.append(entry)
    return made, others


def shares_left(entries: list[Entry], use: Use) -> list[float]:
    """The share of each release that `use` plans, has not made, and may still make."""
    rest = list((Counter(use.shares) - shares_made(entries, use)[0]).elements())
    counts = range(1, len(rest) + 1)
    return rest[: bisect_right(counts, False, key=lambda n: not within_contract(entries + use.entries(rest[:n]), use))]


def within_contract(entries: list[Entry], use: Use) -> bool:
    """Whether the releases under `use`'s contract keep to its `max_epsilon`, or to its limits on exact sums.

    The tight accountant needs releases that are fixed beforehand, though they may be asked in any order (Vadhan and
    Zhang 2023), and need not all be. Where each takes all rows, any mix of shares is sound. Where rows are sampled,
    a publisher must not pick the mix by the results so far. So it is fixed: the first of `use.shares` that fit.
    Each release must have its own among those, of at least its share.
    """
    if use.exact:
        answers = Counter[str]()
        for entry in entries:
            if entry.contract == use.contract and (statistic := entry.exact_statistic):
                answers[statistic] += entry.count
        return use.exact.allow(answers)
    if use.max_epsilon == math.inf:
        return True
    if use.noise is None or use.noise.mechanism.releases(1).rate == 1 or not use.planned:
        return contract_epsilon(entries, use) <= use.max_epsilon
    (made, others), shares = shares_made(entries, use), use.shares

    def epsilon(count: int) -> float:
        return contract_epsilon(others + use.entries(shares[:count]), use)

    count = len(shares)
    if epsilon(count) > use.max_epsilon:
        count = bisect_right(range(count), use.max_epsilon, key=epsilon) - 1
    allowed = Counter(shares[:count])
    spare = accumulate(allowed[share] - made[share] for share in sorted(set(shares), reverse=True))
    return count >= 0 and min(spare) >= 0
