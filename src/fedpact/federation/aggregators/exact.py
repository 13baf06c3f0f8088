"""Sums with no noise. Two sums over different cohorts would show their difference, so there is only ever one."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from fedpact.arrays import Ints
from fedpact.contract import ROUNDING
from fedpact.errors import FedpactError, SettingError
from fedpact.federation.aggregators.base import Aggregator, Answer
from fedpact.federation.allowance import Allowance
from fedpact.federation.masks import exact_grid
from fedpact.federation.owners import Absence, AbsentError, Call, Owners, Replies, SumRequest

_MOST_NAMED = 5
_CLOSE = "`close()` pays for the finished rounds, and gives their result."


class ExactAggregator(Aggregator):
    """Asks all owners, or nobody. If that gives no sum the run pauses, and to resume it is to retry."""

    def __init__(self, allowance: Allowance) -> None:
        super().__init__(allowance)
        assert allowance.settings.secure
        self._terms, count = allowance.settings.secure, len(allowance.owners)
        if count < self._terms.fewest_owners:
            raise SettingError(
                f"exact sums need {self._terms.fewest_owners} owners, and only {count} would take part. Add owners, "
                "or give the tier an epsilon."
            )
        self._cohort, self._samples = tuple(range(count)), sum(owner.samples for owner in allowance.owners)

    def ask(self, call: Call, asked: Ints, owners: Owners, seen: Callable[[Replies], None] | None) -> Answer:
        if not self._has_room(call):
            raise FedpactError(
                f"The study stops in round {call.number}, as the {self._terms.spare_attempts} retries that its owners "
                f"accepted are used up. {_CLOSE} A new study can have more privacy.spare_attempts."
            )
        if absent := owners.roll_call():  # so the others spend no retry
            self._pause(call, owners, absent)
        grid = exact_grid(self._samples)
        request = SumRequest(len(self.attempts), self._cohort, self._terms.colluders, self._samples, grid)
        (answer,) = owners.sums(call, [request])
        if answer.values is None:
            self.record(call, self._cohort, "incomplete", answer.absent)
            self._pause(call, owners, answer.absent)
        if not np.linalg.norm(answer.values) <= self._samples * (1 + ROUNDING):
            self.record(call, self._cohort, "impossible")
            raise FedpactError(
                f"The study pauses in round {call.number}, as a sum was longer than its rows allow. An owner's message "
                "was faulty, and exact sums cannot tell whose. Have each check its installation, and the same command "
                f"retries. {_CLOSE}"
            )
        self.record(call, self._cohort, "summed")
        return Answer(answer.values / self._samples, [], 0.0, 1.0, senders=self._cohort)

    def _has_room(self, call: Call) -> bool:
        """By the owners' own rule, so that none has to refuse and be taken for missing."""
        earlier = [attempt for round_ in self.allowance.rounds for attempt in round_.attempts]
        made = Counter(attempt.query for attempt in (*earlier, *self.attempts) if attempt.senders)
        return self.allowance.settings.exact_limits.allow(made + Counter([call.query.statistic]))

    def _pause(self, call: Call, owners: Owners, absent: Sequence[Absence]) -> NoReturn:
        owners.note_absences(call.number, absent)
        names = [owner.name for owner in self.allowance.owners]
        reasons = " ".join(f"{names[absence.owner]}: {absence.reason}." for absence in absent[:_MOST_NAMED])
        raise AbsentError(
            f"The study pauses in round {call.number}, as exact sums need every owner. {reasons} The same command "
            f"resumes once all are there. Or {_CLOSE}"
        )
