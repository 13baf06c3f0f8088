"""The log-rank test. If the groups are alike, their excesses of events vary by the usual amount and the noise's."""

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtrc

from fedpact.algorithms.study.curves.estimates import usable_pieces
from fedpact.algorithms.study.curves.statistic import PieceCounts, cell_slopes
from fedpact.studies.results import LogRank

_FEWEST = 3.0  # deviations of the noise on the number at risk in all groups


def log_rank(groups: Mapping[str, PieceCounts], noise: float) -> LogRank:
    """Each cell of each group has this `noise`, independently."""
    kept = {name: counts for name, counts in groups.items() if usable_pieces(counts, noise)}
    if len(kept) < 2:
        return LogRank(note="Fewer than two groups have enough rows.")
    events, risk = np.array([one.events for one in kept.values()]), np.array([one.at_risk for one in kept.values()])
    least = _FEWEST * noise * np.sqrt(len(kept) * next(iter(kept.values())).risk_cells) + 1e-6
    used = np.logical_and.accumulate(risk.sum(axis=0) > least)
    all_risk, all_events = np.where(used, risk.sum(axis=0), np.inf), events.sum(axis=0) * used
    shares, hazards = risk / all_risk, all_events / all_risk
    excess = (events * used - all_events * shares).sum(axis=1)
    plain = shares.clip(0) / shares.clip(0).sum(axis=0).clip(1e-12)
    weights = all_events.clip(0) * (1 - hazards.clip(0, 1)) / (1 - 1 / all_risk.clip(2))
    sampling = np.diag(plain @ weights) - (plain * weights) @ plain.T
    by_events = np.eye(len(kept))[:, :, None] * used - shares[:, None, :]
    slopes = cell_slopes(by_events, -hazards * by_events).reshape(len(kept), -1)
    noises = noise**2 * slopes @ slopes.T
    sizes, directions = np.linalg.eigh(sampling + noises)
    if not (counted := sizes > 1e-9 * max(sizes.max(), 1)).any():
        return LogRank(note="There are no events while two groups are followed.")
    chi_square, degrees = float(((excess @ directions[:, counted]) ** 2 / sizes[counted]).sum()), int(counted.sum())
    left_out = ", ".join(name for name in groups if name not in kept)
    return LogRank(
        chi_square=chi_square,
        degrees=degrees,
        p_value=float(chdtrc(degrees, chi_square)),
        noise_share=float(np.trace(noises) / np.trace(sampling + noises)),
        note=f"It leaves out the groups with too few rows: {left_out}." if left_out else None,
    )
