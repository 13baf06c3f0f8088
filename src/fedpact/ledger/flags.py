"""Flag owners, as a pure function of the contract and the evidence in the rounds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from fedpact.arrays import Floats
from fedpact.contract import Appraisal, AuditTerms, Contract, Rules, UpdateBounds
from fedpact.contract.terms import ROUNDING
from fedpact.ledger.records import Evidence, Flag, Round

FALSE_ALARMS = {1: 1e-3, 2: 2e-4}
"""By `Contract.rules`: the chance that a run flags any honest owner, under the tests' assumptions."""
WINDOW = 5
SKETCH = 16  # numbers
MOST_INSPECTED = 1000  # owners
_TESTS = 5
_MEMORY = 100  # the earlier updates that a new one is compared with
_WEAKEST_SIGNAL = 1 / 3  # of the energy of the publisher's own update: skewed data can move the model less
_GOOD_LABELS, _FAMILIAR = 0.6, 0.3
_LIKE_NOISE = {1: 1e-4, 2: 0.01}  # by `Contract.rules`: the chance that noise is taken for signal
_FEWEST_PERSONS = 50  # of fewer, an honest owner's own sample may hold next to none
_LEAST_COUNT, _LEAST_COUNT_OF_PERSONS = 1 / 3, 1 / 10  # an owner's persons may have more rows each than was expected
_FAINTEST = 0.1  # of its energy: with no privacy noise, an update with that much in signal must be told from noise


@dataclass(frozen=True)
class _Updates:
    """All that is known of one owner's updates."""

    rules: Rules
    audit: AuditTerms
    bounds: UpdateBounds
    rounds: list[Round]
    evidence: list[Evidence]
    level: float
    """The chance of a false alarm that one test of one update may take."""

    def column(self, key: str) -> Floats:
        return np.array([getattr(entry, key) for entry in self.evidence], dtype=float)


def flags_of(contract: Contract, rounds: Sequence[Round]) -> list[Flag]:
    """The first flag of each kind, for each owner."""
    if (audit := contract.audit) is None:
        return []
    given = defaultdict(list)
    for round_ in rounds:
        for owner in round_.evidence:
            given[owner].append(round_)
    level, flags = FALSE_ALARMS[contract.rules] / (_TESTS * len(contract.owners) * contract.training.rounds), []
    once = level * contract.training.rounds  # for a test that is made in one round alone
    confirmed = {round_.number: _confirmed(audit, round_) for round_ in rounds if round_.signal_directions}
    for owner, own in sorted(given.items()):
        updates = _Updates(
            contract.rules, audit, audit.bounds[owner], own, [round_.evidence[owner] for round_ in own], level
        )
        found = {
            "extra-noise": [*_too_noisy(updates), *_too_long(updates)],
            "zeros": list(_zeros(updates)),
            "pure-noise": [*_no_signal(updates, confirmed), *_no_persons(updates, contract, owner)],
            "false-appraisal": list(_against_claim(updates, contract.owners[owner].appraisal, once)),
            "replay": list(_replayed(updates, rounds)),
        }
        for kind, cases in found.items():
            if cases:
                place, words = min(cases)
                # Rows that teach nothing give a gradient of noise alone, too.
                is_conclusive = contract.rules == 1 or kind != "pure-noise" or not confirmed
                words += "" if is_conclusive else " Honest data can look like that, so this withholds nothing."
                name, number = contract.owners[owner].name, own[place].number
                flags.append(Flag(name=name, kind=kind, round=number, evidence=words, is_conclusive=is_conclusive))
    return flags


def _sums(values: Floats, window: int) -> Floats:
    return np.convolve(values, np.ones(window))[: len(values)]


def _too_noisy(updates: _Updates) -> Iterator[tuple[int, str]]:
    """Along directions that no gradient has, an honest update is the tier's noise alone, so its energy is χ²."""
    directions, deviation = updates.audit.quiet_directions, updates.bounds.deviation
    if not directions:
        return
    quiet = updates.column("quiet")
    sizes = np.maximum(updates.column("norm"), [1 + round_.model_norm for round_ in updates.rounds])
    energy = quiet / (deviation**2 + (ROUNDING * sizes) ** 2)
    for window in (WINDOW, len(quiet)):
        counts = directions * _sums(np.ones(len(quiet)), window)
        for place in np.flatnonzero(special.chdtrc(counts, _sums(energy, window)) < updates.level)[:1]:
            seen = np.sqrt(_sums(quiet, window)[place] / counts[place])
            declared = f"{seen / deviation:.2f} times the {deviation:.3g} of its tier" if deviation else "not zero"
            yield (
                place,
                f"Its noise, in {counts[place]:,.0f} readings that no data can move, is {seen:.3g}: {declared}.",
            )


def _too_long(updates: _Updates) -> Iterator[tuple[int, str]]:
    sizes = [updates.audit.parameters or round_.reply_size for round_ in updates.rounds]
    longest = {size: updates.bounds.longest(size, updates.level) for size in set(sizes)}
    for place, (entry, size) in enumerate(zip(updates.evidence, sizes, strict=True)):
        if entry.norm > (most := longest[size]):
            yield place, f"Its update has a length of {entry.norm:.4g}. Its clip and its tier's noise allow {most:.4g}."


def _moved(round_: Round) -> bool:
    return bool(np.linalg.norm(round_.step) > ROUNDING * round_.model_norm)


def _zeros(updates: _Updates) -> Iterator[tuple[int, str]]:
    for place, (round_, entry) in enumerate(zip(updates.rounds, updates.evidence, strict=True)):
        if round_.reply_size:  # the sketch is of quiet numbers alone, and an honest count is never zero
            is_cheat = not entry.norm and bool(updates.bounds.deviation or entry.count)
        else:
            # Without noise, a model that has stopped learning gets honest zeros. So may one that fits an owner's rows.
            is_telling = _moved(round_) and (updates.rules == 1 or round_.number == 1)
            is_cheat = not any(entry.sketch) and bool(updates.bounds.deviation or is_telling)
        if is_cheat:
            yield place, "Its update is all zeros."


def _confirmed(audit: AuditTerms, round_: Round) -> float:
    """The part of the publisher's signal that the stronger updates show too. Its rows may be unlike all owners'."""
    shown = [
        (entry.signal - round_.signal_directions * audit.bounds[owner].deviation ** 2) / entry.expected
        for owner, entry in round_.evidence.items()
        if entry.expected
    ]
    return float(np.clip(np.quantile(shown or [0], 0.75, method="higher"), 0, 1))


def _no_signal(updates: _Updates, confirmed: Mapping[int, float]) -> Iterator[tuple[int, str]]:
    """Flagged only if it has always looked like noise, and a much weaker update than the others' would not have."""
    size, deviation, chance = updates.audit.parameters, updates.bounds.deviation, _LIKE_NOISE[updates.rules]
    places = np.flatnonzero((updates.column("expected") > 0) & (updates.column("norm") > 0))
    rounds = [updates.rounds[place] for place in places]
    directions = np.cumsum([round_.signal_directions for round_ in rounds])
    if not (rounds and size) or (not deviation and _FAINTEST * size < special.chdtri(directions[0], _LIKE_NOISE[1])):
        return
    floor = deviation**2 or updates.column("norm")[places] ** 2 / size
    seen = np.cumsum(updates.column("signal")[places] / floor)
    expected = np.cumsum(updates.column("expected")[places] * [confirmed[round_.number] for round_ in rounds] / floor)
    like_noise = np.logical_and.accumulate(special.chdtrc(directions, seen) > chance)
    if updates.rules > 1 and deviation:  # other data may move the model in other directions
        lengths = np.cumsum(updates.column("norm")[places] ** 2) / floor
        like_noise &= special.chdtrc(size * np.arange(1, len(places) + 1), lengths) > _LIKE_NOISE[1]
    unlike_data = special.chndtr(seen, directions, np.minimum(expected * _WEAKEST_SIGNAL, 1e6)) < updates.level
    for at in np.flatnonzero(like_noise & unlike_data)[:1]:
        noise = (
            f"about {directions[at]:,}"
            if updates.rules == 1
            else f"up to {special.chdtri(directions[at], chance):,.0f}"
        )
        yield (
            places[at],
            f"Its energy where data moves the model is {seen[at]:,.0f}. Noise alone gives {noise}, "
            f"and real data about {directions[at] + expected[at]:,.0f}.",
        )


def _no_persons(updates: _Updates, contract: Contract, owner: int) -> Iterator[tuple[int, str]]:
    """Each person adds 1 to the count, whatever its rows hold. The replies up to a round are tested, and from one."""
    terms = contract.owners[owner]
    places = [place for place, entry in enumerate(updates.evidence) if entry.count and entry.count[1] and entry.norm]
    persons = terms.samples / (terms.noise.rows_per_person if terms.noise else 1)
    if not places or persons < _FEWEST_PERSONS:
        return
    least = _LEAST_COUNT_OF_PERSONS if contract.training.person_column else _LEAST_COUNT
    counts, noises = np.array([updates.evidence[place].count for place in places]).T
    rate = terms.noise.sample_rate if terms.noise else 1
    weights = 1 / (noises**2 + least * (1 - rate) / (rate * persons))
    last = len(places) - 1
    for order in (slice(None), slice(None, None, -1)):
        totals = np.cumsum(weights[order])
        means, errors = np.cumsum((weights * counts)[order]) / totals, totals**-0.5
        is_absent = (means - special.ndtri(updates.level / 2) * errors < least) & (np.abs(means) < 3 * errors)
        for at in np.flatnonzero(is_absent)[:1]:
            first, end = (places[last - at], places[last]) if order.step else (places[0], places[at])
            numbers = sorted({updates.rounds[first].number, updates.rounds[end].number})
            yield (
                end,
                f"In {'rounds' if at else 'round'} {' to '.join(map(str, numbers))}, its replies count "
                f"{abs(means[at]):.1%} of the samples that it promised. Noise alone gives up to {3 * errors[at]:.1%}.",
            )


def holds_to(claim: Appraisal | None) -> bool:
    """Only a claim of good labels on familiar inputs is held to. Data that is just different shows less, honestly."""
    return claim is not None and claim.least_agreement >= _GOOD_LABELS and claim.shift <= _FAMILIAR


def _against_claim(updates: _Updates, claim: Appraisal | None, level: float) -> Iterator[tuple[int, str]]:
    if claim is None or not holds_to(claim):
        return
    claimed, least = (claim.agreement, "") if updates.rules == 1 else (claim.least_agreement, "at least ")
    for place, entry in enumerate(updates.evidence):
        if entry.agreement:
            shown, error = entry.agreement
            if shown < _WEAKEST_SIGNAL * claimed and shown - special.ndtri(level) * error < claimed:
                yield (
                    place,
                    f"Its appraisal claimed an agreement of {least}{claimed:.2f}, and its update shows {shown:.2f}.",
                )


def _replayed(updates: _Updates, rounds: Sequence[Round]) -> Iterator[tuple[int, str]]:
    """Fresh noise keeps an honest update apart from every multiple of an earlier one, or of the model's change."""
    sketches, steps = (
        updates.column("sketch"),
        np.array([round_.step or updates.evidence[0].sketch for round_ in rounds]),
    )
    if updates.rounds[0].reply_size and not updates.bounds.deviation:
        return  # only its noise tells one reply of sums from another
    fresh = (
        updates.bounds.fresh_deviation**2
        * 2
        * special.gammaincinv((len(steps[0]) - 1) / 2, updates.level / _MEMORY / 2)
    )
    for place, (round_, sketch) in enumerate(zip(updates.rounds, sketches, strict=True)):
        own, joint = (
            range(max(0, place - _MEMORY), place),
            range(0) if round_.reply_size else range(max(0, round_.number - 1 - _MEMORY), round_.number - 1),
        )
        earlier = np.concatenate([sketches[own], steps[joint]])
        if not len(earlier) or not sketch.any():
            continue
        if fresh:
            multiples = earlier @ sketch / np.maximum((earlier**2).sum(axis=1), 1e-300)
            same = ((sketch - multiples[:, None] * earlier) ** 2).sum(axis=1) < fresh
        else:  # a model at rest gets the same honest update again
            moving = _moved(rounds[joint[-1]]) and np.linalg.norm(steps[joint[-1]]) > np.linalg.norm(sketch) / 100
            same = (earlier == sketch).all(axis=1) & moving
        for match in np.flatnonzero(same)[:1]:
            if match < len(own):
                yield place, f"Its update repeats the one that it sent in round {updates.rounds[own[match]].number}."
            else:
                yield place, f"Its update repeats the model's change in round {joint[match - len(own)] + 1}."
            return
