"""One round, whoever the owners are: choose them, take their updates, and record what happened."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import safetensors.torch

from fedpact.audit.auditor import Auditor
from fedpact.basics import Ints
from fedpact.errors import FedpactError
from fedpact.settlement.records import Round
from fedpact.training.local import LocalTraining
from fedpact.training.server import NOT_FINITE, Absence, Server, Updates
from fedpact.training.task import LearningTask

AT_LIMIT = "it would have passed its max_epsilon"


class Owners(Protocol):
    def replies(self, number: int, asked: Ints, server: Server) -> Iterator[Updates | Absence]:
        """Round `number`'s answer from each of `asked`."""


@dataclass(frozen=True)
class Member:
    samples: int
    rule: LocalTraining
    own_limit: int | None = None
    """The rounds that fit within its own `max_epsilon`."""


class Federation:
    """The publisher's state between rounds."""

    def __init__(self, task: LearningTask, members: Sequence[Member], seed: int) -> None:
        self.task, self.members, self.seed = task, members, seed
        self.sizes, self.rules = [member.samples for member in members], [member.rule for member in members]
        self.server = task.server(self.sizes, self.rules)
        self.rounds: list[Round] = []
        self.spent = np.zeros(len(members), dtype=np.int64)
        """The rounds in which each owner may have let an update out. Its ε follows from that."""
        self._asked = np.zeros_like(self.spent)
        training = task.scenario.training
        # A tier's ε holds for the planned rounds, so nobody is asked more often.
        self._allowed = np.array([training.planned_rounds if rule.noise else training.rounds for rule in self.rules])
        self._own_limits = np.array([np.inf if m.own_limit is None else m.own_limit for m in members])

    def train(self, owners: Owners, auditor: Auditor | None = None) -> Round:
        """The next round, as far as the new model."""
        number, server = len(self.rounds) + 1, self.server
        asked = self._choose(number)
        willing = self.spent[asked] < self._own_limits[asked]
        declined = asked[~willing].tolist()
        dropped = dict.fromkeys(declined, AT_LIMIT)
        if auditor:
            auditor.begin(number, server.parameters)
        for reply in owners.replies(number, asked[willing], server):
            if isinstance(reply, Absence):
                dropped[reply.owner] = reply.reason
                declined += [reply.owner] if reply.declined else []
                continue
            kept, refused = server.screen(reply)
            dropped |= refused
            if kept:
                if auditor:
                    auditor.see(kept, server.corrections(kept.owners))
                server.receive(kept)
        server.finish_round()
        if (
            len(asked) and list(dropped.values()).count(NOT_FINITE) == len(asked)
        ) or not server.parameters.isfinite().all():
            raise diverged(number)
        round_ = Round(
            number=number,
            asked=asked.tolist(),
            dropped=dict(sorted(dropped.items())),
            declined=sorted(declined),
            **(auditor.findings(server) if auditor else {}),
        )
        self._count(round_)
        return round_

    def play(self, owners: Owners, auditor: Auditor | None = None) -> tuple[Round, bytes]:
        """The next round as the ledger records it, and the checkpoint after it."""
        round_ = self.train(owners, auditor)
        if np.isnan(accuracy := self.task.score(self.server.parameters, self.task.test)):
            raise diverged(round_.number)
        checkpoint = safetensors.torch.save(self.server.state())
        facts = {"accuracy": accuracy, "checkpoint_sha256": hashlib.sha256(checkpoint).hexdigest()}
        self.rounds[-1] = round_.model_copy(update=facts)
        return self.rounds[-1], checkpoint

    def resume(self, rounds: Sequence[Round], checkpoint: bytes | None) -> None:
        for round_ in rounds:
            self._count(round_)
        if checkpoint:
            self.server.restore(safetensors.torch.load(checkpoint))

    def epsilons(self) -> list[float | None]:
        pairs = zip(self.rules, self.spent.tolist(), strict=True)
        return [rule.noise.epsilon(rounds) if rule.noise else None for rule, rounds in pairs]

    def _count(self, round_: Round) -> None:
        self.rounds.append(round_)
        self._asked[list(round_.asked)] += 1
        self.spent[list(round_.asked)] += 1
        self.spent[list(round_.declined)] -= 1

    def _choose(self, number: int) -> Ints:
        able = np.flatnonzero(self._asked < self._allowed)
        count = max(1, round(self.task.scenario.training.participation * len(self.members)))
        if count >= len(able):
            return able
        return np.sort(np.random.default_rng([self.seed, number]).choice(able, count, replace=False))


def diverged(number: int) -> FedpactError:
    return FedpactError(f"Training diverged in round {number}. Lower training.learning_rate.")
