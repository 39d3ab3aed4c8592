"""Template fits: see `test_public_api.py`."""

import numpy as np
from toy_lat import grid_at, power_law, simulated_field

from skycounts import templatefit
from skycounts.emission import Isotropic

SOURCES = [power_law("sky", Isotropic(), 1e-9), power_law("a", (40.3, 20.2), 2e-12)]
FIELD = simulated_field(SOURCES, grid_at(width=3))


def expected_counts(q, tmp_path):
    model = templatefit.TemplateFit.as_given(FIELD, SOURCES)
    return model.expected_counts(q.position(40.2, 20.1), q(0.5, "deg"))


def procedure(q, tmp_path):
    steps = templatefit.Procedure(None, None, free_radius=q(0.2, "deg"))
    return np.array(templatefit.fit_template_model(FIELD, SOURCES, steps).n_free(diffuse=True))


CASES = {
    "templatefit.TemplateFit.expected_counts": expected_counts,
    "templatefit.Procedure": procedure,
    "templatefit.SourceSearch": lambda q, _: (
        templatefit.SourceSearch(min_separation=q(0.3, "deg")).min_separation
    ),
}
UNITLESS = [
    f"templatefit.{name}"
    for name in (
        "Location",
        "Optimization",
        "ResidualMaps",
        "ResidualMaps.of",
        "ResidualMaps.smoothed",
        "SourceFit",
        "TSMap",
        "TemplateFit",
        "TemplateFit.as_given",
        "TemplateFit.counts_spectrum",
        "TemplateFit.n_free",
        "TemplateFit.ts_map",
        "fit_template_model",
    )
]
