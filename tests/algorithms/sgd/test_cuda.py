"""Rounds pass through NumPy, and a model on a GPU must come out as it does on the CPU."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import digit_owners, own_digits, small, stop_after

import fedpact

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]


def without_public_rows():
    x = np.random.default_rng(0).normal(size=(4, 100))
    tables = {
        name: pd.DataFrame({"x": own, "label": np.where(own > 0, "b", "a")})
        for name, own in zip("ABCD", x, strict=True)
    }
    return digit_owners(**{"training.dataset": tables, "training.columns": {"x": [-5, 5], "label": ["a", "b"]}})


CASES = {
    "scaffold": lambda: small({"training.algorithm": "scaffold", "training.momentum": 0.5, "training.average": 0.5}),
    "cheats": lambda: small({"cheats": {"A": "flipped-labels", "B": "pure-noise"}, "payments.rule": "blend"}),
    "secure": lambda: digit_owners(**{"cheats.D": "extra-noise", "payments.valuation": "shapley"}),
    "tuned and appraised": lambda: own_digits(**{"market.appraisal": 1, "training.class_weights": True}),
    "no public rows": without_public_rows,
}


@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_on_a_gpu_ends_as_one_on_the_cpu_does(case, tmp_path):
    on_cpu = fedpact.run(CASES[case](), tmp_path / "cpu")
    scenario = fedpact.load(CASES[case](), {"training.device": "cuda"})
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path / "gpu", progress=stop_after(2))
    on_gpu = fedpact.run(scenario, tmp_path / "gpu")
    assert on_gpu.accuracy == pytest.approx(on_cpu.accuracy, abs=0.02)
    assert [(flag.name, flag.kind) for flag in on_gpu.flags] == [(flag.name, flag.kind) for flag in on_cpu.flags]
    assert [owner.epsilon for owner in on_gpu.owners] == [owner.epsilon for owner in on_cpu.owners]
    assert fedpact.verify(tmp_path / "gpu").ok
