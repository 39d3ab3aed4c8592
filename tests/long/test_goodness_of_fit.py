"""The p-values of the flux PDF and of the map are uniform for a right model with fixed values."""

import numpy as np
import pytest
from scipy import stats

from skycounts import fluxpdf
from skycounts.fluxpdf.checks.predictive import goodness

Y, X = np.mgrid[-1:1:32j, -1:1:32j]


@pytest.mark.slow
@pytest.mark.parametrize("skies", [16, 100])
def test_right_models_pass_as_often_as_stated(skies):
    blob = np.exp(-4 * (X**2 + Y**2))
    sources = fluxpdf.Population(blob, total_counts=2000.0, breaks=[15.0], slopes=[2.3, 1.0])
    observation = fluxpdf.Observation(np.ones(X.shape), psf=None, pixel_size=0.5)
    parts = {"flat": fluxpdf.Template(1 + 0.5 * X, 5.0), "sources": sources}
    model, found = fluxpdf.SkyModel(observation, parts), []
    for seed, counts in enumerate(fluxpdf.simulate_counts(model, size=200)):
        fit = fluxpdf.compare_models({"m": model.with_counts(counts)}, plain=True)["m"]
        tests = goodness(fluxpdf.posterior_predictive(fit, skies, seed + 1))
        found.append([tests["predictive_p_value"], tests["spatial_fit"]["p_value"]])
    for p_values in np.transpose(found):
        for level in 0.01, 0.1, 0.5:
            assert stats.binomtest(int(np.sum(p_values <= level)), len(found), level).pvalue > 0.002
