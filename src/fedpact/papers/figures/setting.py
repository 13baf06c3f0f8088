"""The market in which P2's figures are made."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedpact.scenario import Scenario, load

PRINTED, CORRECTED = CASES = ("as printed", "corrected")
FATIGUE = "γ is +10, since the printed −10 makes fatigue fall with work."
_STEEPNESS = {PRINTED: -10, CORRECTED: 10}


@dataclass(frozen=True)
class Setting:
    """The options of one `reproduce` call.

    `quick` shrinks the experiments, `overrides` change the scenario's keys, and `download` allows fetching data.
    """

    quick: bool
    overrides: Mapping[str, Any]
    mnist_dir: Path | None
    download: bool

    def scenario(self, owners: int = 4, seed: int = 0, case: str = CORRECTED) -> Scenario:
        """P2 gives 5 to 20 workers an owner, a fixed cost of 4 and the printed case's γ. The rest is our choice."""
        crews = np.random.default_rng(seed).integers(5, 21, owners)
        scenario = Scenario(
            seed=seed,
            publisher={"value": 1000, "baseline": "none"},
            accuracy={"curve": "log", "alpha": 0.1, "beta": 0.5},
            market={
                "owners": [
                    {"name": f"LMO-{n}", "workers": int(size), "fixed_cost": 4} for n, size in enumerate(crews, 1)
                ],
                "solver": "asosa",
            },
            training={"tune": False, "warm_start": False},
            workers={"yield_mean": 1, "supply_episodes": 20, "updates": 40} if self.quick else {"yield_mean": 10},
        )
        return load(scenario, {"workers.fatigue_steepness": _STEEPNESS[case], **self.overrides})

    def choices(self, *sections: str) -> dict[str, object]:
        """The keys of these sections that P2 does not give."""
        stated = self.scenario().model_dump(exclude_none=True)
        unlisted = ("curve", "fatigue", "fatigue_midpoint", "fatigue_steepness", "actors", "policy_seed")
        chosen = {
            f"{name}.{key}": value for name in sections for key, value in stated[name].items() if key not in unlisted
        }
        return chosen | ({"the workers' budget": "released step by step"} if "workers" in sections else {})
