"""The standard analyses of the real sky, against other samplers and a published fit."""

import json

import numpy as np
import pytest
from plain_examples import models_of, plain_example
from shared_data import SHARED, needs_data, reference_cases

from skycounts.fluxpdf import Pixels, compare_models
from skycounts.fluxpdf.summaries import component_draws

pytestmark = pytest.mark.slow
SHARES = [0.16, 0.5, 0.84]


def flux_fractions(fit):
    [model] = fit.model.bins.values()
    return {name: own["flux_fraction"] for name, own in component_draws(model, fit.draws).items()}


@pytest.mark.parametrize("case", reference_cases("inner_galaxy", "cases"))
def test_evidences_and_flux_fractions(case):
    result = compare_models(
        models_of(plain_example(case["example"])), Pixels(plain=True), error=0.04
    )
    for name, expected in case["log_evidence"].items():
        assert result[name].log_evidence == pytest.approx(expected, abs=0.15)
        fractions = flux_fractions(result[name])
        for component, quantiles in case["flux_fraction"][name].items():
            found = np.quantile(fractions[component], SHARES)
            assert found == pytest.approx(quantiles, abs=0.15 * np.ptp(quantiles))


@needs_data
def test_the_published_fit_of_18_parameters():
    published = json.loads((SHARED / "reference/inner_galaxy.json").read_text())["published_fit"]
    fit = compare_models(models_of(plain_example(published["example"])), Pixels(plain=True))["full"]
    fractions = flux_fractions(fit)
    excess = fractions["halo"] + fractions["bulge-sources"]
    for key, found in (
        ("excess_flux_fraction", np.median(excess)),
        ("source_share_of_excess", np.quantile(fractions["bulge-sources"] / excess, SHARES)),
    ):
        print(key, found)
        assert found == pytest.approx(published[key]["published"], abs=published[key]["tolerance"])
