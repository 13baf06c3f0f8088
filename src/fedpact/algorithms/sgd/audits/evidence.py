"""Reduce each update to the few numbers that audits judge."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedpact.algorithms.claims import ClaimMeter
from fedpact.algorithms.sgd.audits.claims import claim_meter, is_mean_of_gradients
from fedpact.algorithms.sgd.local_steps import local_updates
from fedpact.algorithms.sgd.server import Updates
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.contract import AuditTerms, LocalTraining, OwnerContract, TrainingSettings, UpdateBounds
from fedpact.data.partition import shuffled
from fedpact.federation.randomness import RandomSource
from fedpact.ledger.flags import SKETCH, WINDOW
from fedpact.ledger.records import Evidence, stored
from fedpact.models.learner import Batch

_GROUPS, _ROWS, _FEWEST_ROWS = 16, 128, 20
_MORE_ROWS_EACH = 3  # an honest owner's persons may have so many times the usual rows, which shortens its update


def _rounded(values: Tensor) -> tuple[float, ...]:
    return stored(values.tolist())


class EvidenceMeter:
    """Measures each update's length, its energy where no gradient points, and its energy where data does."""

    def __init__(self, task: LearningTask, settings: TrainingSettings, owners: Sequence[OwnerContract]) -> None:
        self._task, self._settings, self._owners = task, settings, owners
        self._rules = [settings.local(owner.noise) for owner in owners]
        self._learner = task.learner
        self._rows = task.public(3 * _ROWS) if len(task.data.publisher) else task.probe
        if settings.warm_start:  # signal is then measured at the untrained model, which has seen no row
            rows = task.data.publisher
            self._rows = task.encoded(rows.take(shuffled(rows, np.random.default_rng(0))[: 3 * _ROWS]))
        first, rng = self._learner.initial(), np.random.default_rng(0)
        self._signs = torch.from_numpy(rng.choice([-1.0, 1.0], len(first))).to(first)
        self._quiet = self._quiet_layer(first + torch.from_numpy(rng.normal(0, 0.01, len(first))).to(first))
        self._basis: Tensor | None = None
        self._expected: dict[int, float] = {}
        self._claims: ClaimMeter | None = None
        encoder = task.encoder
        # An honest site may never measure the very columns that tell the label.
        self._has_columns = encoder.columns is not None or (len(encoder.shape) == 1 and not encoder.extractor)

    def terms(self) -> AuditTerms:
        """What the flags will hold this evidence against."""
        kinds = [(owner.noise, owner.samples, owner.rows) for owner in self._owners]
        bounds = {kind: UpdateBounds.of(*kind) for kind in set(kinds)}
        quiet = self._class_sums(self._learner.initial()[None]).shape[1]
        return AuditTerms(
            parameters=self._learner.size, quiet_directions=quiet, bounds=[bounds[kind] for kind in kinds]
        )

    def _gradients(self, at: Tensor, groups: Tensor, clip: float | None) -> Tensor:
        """The gradient of each group of the first few public rows. `groups` has a row for each."""
        gradients = at.new_zeros(len(groups), len(at))
        with self._learner.training(0):
            for gradient, group in zip(gradients, groups, strict=True):
                part = self._rows.take(np.flatnonzero(group.cpu().numpy()).repeat(2 if group.sum() == 1 else 1))
                batch = Batch(part.features[None], part.labels[None], at.new_ones(1, len(part.labels)))
                self._learner.add_gradients(gradient[None], at[None], batch, clip)
        gradients[:, self._learner.trainable :] = 0
        return gradients.nan_to_num_(0, 0, 0)

    def _quiet_layer(self, at: Tensor) -> list[str]:
        """The last layer, unless a bound on the logits, which large ones would meet, comes after it."""
        names = self._last_layer(at)
        for shift in (-1000, 1000):
            shifted = at.clone()
            for name in names:
                self._learner.named(shifted)[name].add_(shift)
            if self._last_layer(shifted) != names:
                return []
        return names

    def _last_layer(self, at: Tensor) -> list[str]:
        """Softmax ignores what all classes share, so the last layer's gradient sums to zero over the classes."""
        gradient = self._gradients(at, torch.ones(1, min(8, len(self._rows.labels)), dtype=torch.bool), None)[0]
        named = [(name, value) for name, value in self._learner.named(gradient).items() if value.any()]
        return [
            name
            for name, value in named[-2:]
            if value.shape[:1] == (self._learner.width,) and value.sum(dim=0).norm() < 1e-5 * value.norm()
        ]

    def _class_sums(self, updates: Tensor) -> Tensor:
        named = self._learner.named(updates)
        sums = [named[name].sum(dim=1).reshape(len(updates), -1) for name in self._quiet]
        return torch.cat([updates[:, :0], *sums], dim=1).double() / math.sqrt(self._learner.width)

    def sketch(self, updates: Tensor) -> list[tuple[float, ...]]:
        """Each update along a few fixed, orthonormal directions."""
        signed = (updates * self._signs).double().tensor_split(min(SKETCH, updates.shape[1]), dim=1)
        sums = torch.stack([part.sum(dim=1) / math.sqrt(part.shape[1]) for part in signed], dim=1)
        return list(map(_rounded, sums))

    def begin(self, number: int, start: Tensor) -> int:
        """Find the directions in which data moves the model from `start`, and return their number.

        That is done in the first rounds alone. Later, an honest update is itself mostly noise.
        """
        self._basis, self._expected, third = None, {}, len(self._rows.labels) // 3
        self._claims = self._claim_meter(start) if number == 1 else None
        settings = self._settings
        early = settings.is_audit_round(number) if settings.warm_start else number <= WINDOW / settings.participation
        if third < _FEWEST_ROWS or not early or self._has_columns:
            return 0
        labels, noise = self._rows.labels[:third], self._rules[0].noise
        strata = torch.from_numpy(self._task.encoder.target.groups(labels.cpu().numpy(), 4) % _GROUPS)
        clip = noise.mechanism.example_clip if noise else None
        gradients = self._gradients(start, strata == strata.unique()[:, None], clip)
        self._basis = torch.linalg.qr(gradients.T).Q
        # Two trial updates on other rows: their product has the common signal, and none of their own rows' luck.
        rows = [np.arange(third, 2 * third), np.arange(2 * third, 3 * third)]
        for rule in {rule.local_steps: rule for rule in self._rules}.values():
            if rule.noise:
                rule = replace(rule, noise=replace(rule.noise, sigma=0.0, sample_rate=0.5))
            sources = [RandomSource(0, number, part) for part in range(2)]
            one, other = local_updates(self._learner, start, self._rows, rows, sources, rule) @ self._basis
            self._expected[rule.local_steps] = max(0.0, float((one.double() @ other.double()).nan_to_num(0, 0, 0)))
        return self._basis.shape[1]

    def _claim_meter(self, start: Tensor) -> ClaimMeter | None:
        untrained = self._settings.is_audit_round(1) or not self._settings.warm_start
        measurable = all(map(is_mean_of_gradients, self._rules))
        appraised = any(owner.appraisal for owner in self._owners)
        return claim_meter(self._task, start, self._rules[0]) if untrained and measurable and appraised else None

    def _against_claim(self, owner: int, update: Tensor, rule: LocalTraining) -> dict[str, Any]:
        """An owner who said that its data is poor or different is not expected to show the publisher's signal."""
        terms, expected = self._owners[owner], self._expected.get(rule.local_steps, 0)
        expected /= _MORE_ROWS_EACH**2 if self._settings.person_column else 1
        if not (claim := terms.appraisal):
            return {"expected": expected}
        deviation, read = rule.deviation(terms.samples), rule.batch(terms.samples)
        shown = self._claims and self._claims.agreement(update.cpu().numpy(), claim, deviation, read)
        expected *= (max(0, claim.least_agreement) * (1 - claim.shift)) ** 4
        return {"expected": expected, "agreement": stored(shown) if shown else None}

    def measure(self, sent: Updates, corrections: Tensor | None) -> dict[int, Evidence]:
        """The evidence for each sender, by its place in the contract."""
        rules, updates = [self._rules[owner] for owner in sent.owners], sent.values
        quiet, own = self._class_sums(updates), updates
        if corrections is not None:
            # SCAFFOLD's correction is known, but a clip may have shortened it, so its direction is left out.
            known = torch.nn.functional.normalize(self._class_sums(corrections), dim=1, eps=1e-300)
            quiet = quiet - known * (known * quiet).sum(dim=1, keepdim=True)
            distances = [rule.learning_rate * rule.local_steps * bool(rule.sample_rate) for rule in rules]
            own = updates + corrections * updates.new_tensor(distances)[:, None]
        signal = updates[:, :0] if self._basis is None else updates @ self._basis
        norms, quiets, signals = (torch.linalg.vector_norm(part, dim=1).double() for part in (own, quiet, signal))
        columns = zip(_rounded(norms), _rounded(quiets**2), _rounded(signals**2), self.sketch(updates), strict=True)
        return {
            owner: Evidence(
                norm=norm, quiet=energy, signal=found, sketch=sketch, **self._against_claim(owner, update, rule)
            )
            for owner, rule, update, (norm, energy, found, sketch) in zip(
                sent.owners.tolist(), rules, own, columns, strict=True
            )
        }
