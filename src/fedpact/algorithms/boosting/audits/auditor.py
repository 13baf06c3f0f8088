"""What the publisher measures in a round of boosting, from replies that are already noised."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fedpact.algorithms.boosting.audits.trial import TrialRound
from fedpact.algorithms.boosting.sums import QUIET, Question, Shares, Sums
from fedpact.algorithms.shapley import contributions, refuse_too_many
from fedpact.arrays import Floats
from fedpact.contract import AuditTerms, OwnerContract, TrainingSettings, Valuation
from fedpact.errors import SettingError
from fedpact.federation.owners import Replies
from fedpact.ledger.flags import SKETCH, holds_to
from fedpact.ledger.records import Evidence, stored

_COUNTING = 0.5  # of one round's budget, over the whole run
_MOST_COUNTING = 0.15  # of a round
_TRIALS = 0.08  # of the rounds, where contributions are measured
_FEWEST_ROUNDS_TO_SPARE_ONE = 10  # for claims alone


class SumsAuditor:
    """Sees the single replies of a run. It gathers evidence with `audits`, and contributions with a `valuation`."""

    def __init__(
        self,
        statistic: Sums,
        settings: TrainingSettings,
        owners: Sequence[OwnerContract],
        valuation: Valuation | None,
        *,
        audits: bool,
    ) -> None:
        refuse_too_many(valuation, len(owners))
        if valuation and (settings.participation < 1 or settings.rounds < 2):
            raise SettingError(
                "boosting measures contribution in rounds that ask every owner and train nothing. Set "
                'training.participation = 1 and at least 2 training.rounds, or payments.rule = "papers".'
            )
        self._settings, self._owners, self._valuation, self._audits = settings, owners, valuation, audits
        kinds = [(owner.noise, owner.samples, owner.rows) for owner in owners]
        bounds = {kind: statistic.bounds(*kind) for kind in set(kinds)}
        self._bounds = tuple(bounds[kind] for kind in kinds)
        self._open = settings.secure.open_rounds if settings.secure else range(1, settings.rounds + 1)
        self._has_claims = audits and any(holds_to(owner.appraisal) for owner in owners)
        count = math.ceil(_TRIALS * settings.rounds) if valuation else 0
        count = count or int(self._has_claims and settings.rounds >= _FEWEST_ROUNDS_TO_SPARE_ONE)
        count = min(count, len(self._open))
        self.trials = [self._open[place * len(self._open) // count] for place in range(count)]
        """The rounds that ask at the untrained model, and do not train."""

    def terms(self) -> AuditTerms | None:
        """What the flags will hold the evidence against."""
        return AuditTerms(parameters=None, quiet_directions=QUIET, bounds=self._bounds) if self._audits else None

    def counting(self, number: int, question: Question) -> Question:
        """With a small share for the count of each owner's persons, in a round whose single replies are seen."""
        if not (self._audits and number in self._open):
            return question
        share = min(_MOST_COUNTING, _COUNTING / len(self._open) / self._settings.participation)
        share = _MOST_COUNTING if number in self.trials else share
        shares = Shares(*(part * (1 - share) for part in question.shares))._replace(persons=share)
        return replace(question, shares=shares)

    def begin(self, number: int, question: Question, trial: TrialRound | None) -> None:
        """Forget the last round."""
        self._number, self._question, self._trial = number, question, trial
        self._evidence: dict[int, Evidence] = {}
        self._moves: dict[int, Floats] = {}

    def see(self, sent: Replies) -> None:
        """Measure some replies."""
        for owner, reply in zip(sent.owners.tolist(), sent.values, strict=True):
            if self._audits:
                self._evidence[owner] = self._measured(owner, reply)
            if self._trial and self._valuation:
                self._moves[owner] = self._trial.move(reply, self._bounds[owner].deviation, self._valuation)

    def _measured(self, owner: int, reply: Floats) -> Evidence:
        terms, deviation, share = self._owners[owner], self._bounds[owner].deviation, self._question.shares.persons
        parts, count, shown = self._question.parts(reply), None, None
        if share:
            noise = deviation or float(np.sqrt(np.square(parts.quiet).mean()))
            count = stored([parts.persons, noise / math.sqrt(share)])
        if self._trial and self._number == self.trials[0] and terms.appraisal and holds_to(terms.appraisal):
            # Fewer persons than were expected give a shorter reply, with labels that are just as good.
            size = max(parts.persons - 2 * deviation / math.sqrt(share), 0.1)
            read = terms.samples * (terms.noise.sample_rate if terms.noise else 1)
            shown = self._trial.agreement(reply / size, terms.appraisal, deviation / size, read)
        norm, quiet = stored([float(np.linalg.norm(reply)), float(parts.quiet @ parts.quiet)])
        sketch, agreement = stored(parts.quiet[:SKETCH]), stored(shown) if shown else None
        return Evidence(norm=norm, quiet=quiet, signal=0, expected=0, sketch=sketch, agreement=agreement, count=count)

    def findings(self) -> dict[str, Any]:
        """The fields of the round's record."""
        found: dict[str, Any] = {}
        if self._evidence:
            found |= {"evidence": dict(sorted(self._evidence.items())), "reply_size": len(self._question.factors)}
        if self._trial and self._valuation and self._moves:
            seen = sorted(self._moves)
            weights = self._settings.owner_weights([(self._owners[o].samples, self._owners[o].noise) for o in seen])
            moves = np.array([self._moves[owner] for owner in seen]) * weights[:, None, None]
            worth = self._trial.worth(moves, 1 / len(self.trials))
            found["contributions"] = contributions(worth, seen, self._valuation, self._settings.seed, self._number)
        return found
