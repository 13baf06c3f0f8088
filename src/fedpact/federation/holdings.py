"""The rows that owners hold in one process, and how a simulation comes by them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Ints
from fedpact.contract import OwnerContract, Quota, TrainingSettings
from fedpact.data.dataset import Examples
from fedpact.data.partition import partition
from fedpact.data.persons import is_roughly
from fedpact.data.selection import chosen_rows, scoring_rows, shuffled_rows
from fedpact.errors import SettingError
from fedpact.events import warn
from fedpact.federation.randomness import RandomSource
from fedpact.federation.statistic import Group, Statistic
from fedpact.federation.task import TaskSpec
from fedpact.privacy import Noise


@dataclass(frozen=True, eq=False)
class Holdings:
    """One real owner, or all simulated ones. Each sequence has an entry for each owner."""

    examples: Examples
    training: Sequence[Ints]
    kept_out: Sequence[Ints]
    """These two are its rows of `examples`. It keeps some out of training only for a private score."""
    samples: Sequence[int]
    noises: Sequence[Noise | None]
    names: Sequence[str]

    @classmethod
    def of(
        cls, examples: Examples, counts: Sequence[int], settings: TrainingSettings, owners: Sequence[OwnerContract]
    ) -> "Holdings":
        """`examples` are those of `owners`, one after the other, and `counts` how many each has."""
        training = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
        kept_out = [rows[:0] for rows in training]
        if settings.secure and settings.secure.private_statistics:
            pairs = zip(training, owners, strict=True)
            kept_out = [rows[scoring_rows(examples.take(rows), owner.name)] for rows, owner in pairs]
            training = [np.setdiff1d(rows, out) for rows, out in zip(training, kept_out, strict=True)]
        samples, noises, names = ([getattr(owner, key) for owner in owners] for key in ("samples", "noise", "name"))
        return cls(examples, training, kept_out, samples, noises, names)

    def group(self, owners: Ints, statistic: Statistic, quota: Quota, sources: Sequence[RandomSource]) -> Group:
        """These `owners`, who all have one noise, ready to answer with their `sources` of randomness."""
        places, noise = owners.tolist(), self.noises[owners[0]]
        if statistic.rows == "all":
            rows = [np.append(self.training[owner], self.kept_out[owner]) for owner in places]
        else:
            rows = [(self.training if statistic.rows == "training" else self.kept_out)[owner] for owner in places]
        samples, names = [self.samples[owner] for owner in places], [self.names[owner] for owner in places]
        return Group(self.examples, rows, samples, sources, noise and noise.for_share(quota.share), names)


def dealt(spec: TaskSpec, pool: Examples, sizes: Sequence[int], seed: int) -> Examples:
    """For a trial: exactly so many examples from one `pool` for each owner, one owner after the other."""
    return pool.take(np.concatenate(_dealt_rows(spec, pool.as_rows(), sizes, seed)))


def _dealt_rows(spec: TaskSpec, pool: Examples, sizes: Sequence[int], seed: int) -> list[Ints]:
    if sum(sizes) > len(pool):
        raise SettingError(
            f"the plan needs {sum(sizes):,} samples, but training.dataset has {len(pool):,} for owners. "
            "Lower publisher.max_budget or agreed_samples, give owners a capacity, or use a larger data set."
        )
    strata = spec.dataset.encoder.target.groups(pool.labels, 10)
    return partition(strata, sizes, np.random.default_rng(seed), spec.concentration, pool.persons)


def simulated_rows(spec: TaskSpec, owners: Sequence[OwnerContract], seed: int) -> tuple[Examples, list[int]]:
    """What these owners answer from, one after the other, and how many of those rows each has."""
    data, sizes = spec.dataset, [owner.samples for owner in owners]
    if data.owner_rows is None:
        picks = _dealt_rows(spec, data.owners, sizes, seed)
        return data.owners.take(np.concatenate(picks)), [len(rows) for rows in picks]
    picks = []
    for owner in owners:
        rows, declared = np.asarray(data.owner_rows.get(owner.name, ()), dtype=np.int64), owner.rows or owner.samples
        if len(rows) and owner.noise:
            picks.append(rows[chosen_rows(data.owners.take(rows), owner.name, owner.samples, declared)])
            if not is_roughly(len(rows), declared):
                warn(f"{owner.name} declares {declared} rows, and has {len(rows)}.")
        elif len(rows) >= owner.samples:
            picks.append(rows[shuffled_rows(len(rows), owner.samples)])
        else:
            raise SettingError(
                f"{owner.name} is to bring {owner.samples:,} samples, but training.dataset has {len(rows):,} for "
                "it. Add rows."
            )
    return data.owners.take(np.concatenate(picks)), [len(rows) for rows in picks]
