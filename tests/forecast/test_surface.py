"""The fit to pilots."""

import numpy as np

from fedpact.forecast.profile import Profile
from fedpact.forecast.surface import fit_surface, surface_interval
from fedpact.forecast.versioned.versions import newest_forecaster


def test_few_rows_do_not_promise_a_perfect_model():
    sizes = np.repeat([12.0, 24, 49, 98], 4)
    scores = 0.11 * np.log(30 * sizes) + np.tile([-0.02, 0.01, 0, 0.01], 4)
    pilots = Profile(sizes, np.full(16, 3.0), np.zeros(16), np.full(16, 10.0))
    large = Profile(*np.array([600.0, 3, 0, 10]))
    formula = newest_forecaster().surface
    few, many = (fit_surface(pilots, scores, 0.5, "log", rows) for rows in (75, 5000))
    assert formula.score(many, large) == 1
    assert formula.score(few, large) < 0.95
    assert surface_interval(formula, few, large)[0] < 0.8
