"""One round, whatever the algorithm and wherever the owners: choose them, put the queries, and record it all."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import safetensors.numpy

from fedpact.arrays import Ints
from fedpact.data.dataset import Examples
from fedpact.errors import FedpactError
from fedpact.federation.aggregators import aggregator_for
from fedpact.federation.aggregators.base import Aggregator, Answer
from fedpact.federation.algorithm import Algorithm
from fedpact.federation.allowance import Allowance
from fedpact.federation.holdings import Holdings
from fedpact.federation.owners import Absence, Call, Owners, Replies
from fedpact.federation.simulation import Simulation
from fedpact.federation.statistic import Query, Statistic
from fedpact.ledger.records import AT_LIMIT, Round


class Federation:
    """An algorithm, held to its contract."""

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm, self.settings, self.owners = algorithm, algorithm.settings, algorithm.owners
        self._statistics = dict(algorithm.statistics())
        self._allowance = Allowance(self.settings, self.owners)
        self.rounds = self._allowance.rounds
        self._aggregator = aggregator_for(self._allowance)

    def simulation(self, examples: Examples, counts: Sequence[int], secret: bytes | None = None) -> Simulation:
        """The owners in this process. `examples` are theirs, owner after owner, and `counts` how many each has."""
        holdings = Holdings.of(examples, counts, self.settings, self.owners)
        return Simulation(holdings, self.settings.seed, self.settings.owners_per_person, secret)

    def play(self, owners: Owners) -> Round:
        """The next round."""
        number, allowance = len(self.rounds) + 1, self._allowance
        asked = self._choose(number)
        willing = allowance.willing()[asked]
        # Owners whose ε went on attempts have given all that they could, so they count towards the quorum.
        expected = int(willing.sum()) + allowance.exhausted()
        open_round = _OpenRound(number, asked[willing], expected, owners, self._aggregator, self._statistics)
        owners.follow(self.rounds)
        self._aggregator.begin(number, owners)
        findings = self.algorithm.play(open_round) or {}
        open_round.check_quorum()
        absent = [Absence(owner, AT_LIMIT, declined=True) for owner in asked[~willing].tolist()]
        absent += open_round.absent.values()
        unbound = owners.without_contract(self._never_drawn(asked)) if number == self.settings.rounds else []
        absent += unbound  # or they would be paid in full, as those are who stood by and were never drawn
        round_ = Round(
            number=number,
            asked=sorted([*asked.tolist(), *(absence.owner for absence in unbound)]),
            dropped=dict(sorted((absence.owner, absence.reason) for absence in absent)),
            declined=sorted(absence.owner for absence in absent if absence.declined),
            attempts=() if self.settings.has_one_release_a_round else self._aggregator.attempts,
            **findings,
        )
        allowance.end_round(round_)
        return round_

    def finish(self, owners: Owners) -> None:
        """Play all remaining rounds in memory."""
        while len(self.rounds) < self.settings.rounds:
            self.play(owners)

    def record(self, owners: Owners) -> tuple[Round, bytes]:
        """Play the next round. Returns it as the ledger holds it, and the checkpoint after it."""
        round_ = self.play(owners)
        accuracy = self.algorithm.test_score() if round_.accuracy is None else round_.accuracy
        # The file takes an array's memory as it lies.
        state = {name: np.array(array, order="C", copy=None) for name, array in self.algorithm.state().items()}
        checkpoint = safetensors.numpy.save(state)
        facts = {"accuracy": accuracy, "checkpoint_sha256": hashlib.sha256(checkpoint).hexdigest()}
        self.rounds[-1] = round_.model_copy(update=facts)
        return self.rounds[-1], checkpoint

    def resume(self, rounds: Sequence[Round], checkpoint: bytes | None) -> None:
        """Take up where a ledger's `rounds` end."""
        for round_ in rounds:
            for statistic, senders in round_.releases(self.settings):
                self._allowance.spend(statistic, senders)
            self._allowance.end_round(round_)
        if checkpoint:
            self.algorithm.restore(safetensors.numpy.load(checkpoint))

    def _never_drawn(self, now: Ints) -> list[int]:
        return sorted(set(range(len(self.owners))).difference(now.tolist(), *(one.asked for one in self.rounds)))

    def _choose(self, number: int) -> Ints:
        able = np.flatnonzero(self._allowance.may_be_asked())
        count = max(1, round(self.settings.participation * len(self.owners)))
        if count >= len(able):
            return able
        return np.sort(np.random.default_rng([self.settings.seed, number]).choice(able, count, replace=False))


@dataclass
class _OpenRound:
    """The only way from an algorithm to the owners. `expected` owners count for the quorum."""

    number: int
    asked: Ints
    expected: int
    owners: Owners
    aggregator: Aggregator
    statistics: dict[str, Statistic]
    absent: dict[int, Absence] = field(default_factory=dict)
    """Those who lose this round's pay."""
    counts: dict[str, int] = field(default_factory=dict)

    def ask(self, query: Query, seen: Callable[[Replies], None] | None = None) -> Answer:
        allowance, name = self.aggregator.allowance, query.statistic
        quota = allowance.settings.quota(name)
        self.counts[name] = self.counts.get(name, 0) + 1
        is_regular = quota.when == "each round"
        earlier = (attempt.query for round_ in allowance.rounds for attempt in round_.attempts)
        if self.counts[name] > quota.count or (not is_regular and name in earlier):
            raise FedpactError(f"{name} is asked more often than the contract allows. Mend the algorithm's quotas.")
        asked = self.asked if is_regular else np.arange(len(allowance.owners))
        answer = self.aggregator.ask(Call(self.number, query, self.statistics[name], quota), asked, self.owners, seen)
        if quota.when != "at the end":
            members = set(self.asked.tolist())
            self.absent |= {absence.owner: absence for absence in answer.absent if absence.owner in members}
        if is_regular:
            self.check_quorum()
        return answer

    def check_quorum(self) -> None:
        self.owners.check_quorum(self.number, self.expected, list(self.absent.values()))
