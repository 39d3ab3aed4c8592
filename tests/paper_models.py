"""The three models whose evidences the flux-PDF paper compares, with the priors of its Table 1."""

import numpy as np

from skycounts.fluxpdf import (
    FluxFractions,
    HistogramLikelihood,
    Observation,
    Population,
    SkyModel,
    Template,
)
from skycounts.inference import LogUniform, Uniform


def paper_likelihoods(case):
    """From a case of `reference/fluxpdf.json`."""
    fractions = FluxFractions.of(case["f"], case["weight"])
    observation = Observation(np.zeros(len(case["halo_means"])), psf=fractions)
    norm, shape = LogUniform(1e-4, 1e3), case["fixed_shape"]
    excesses = {
        "dark_matter": Template(case["halo_means"], norm),
        "sources_1": Population(
            amplitude=norm, breaks=[shape["S_b"]], slopes=[shape["n_1"], shape["n_2"]]
        ),
        "sources_4": Population(
            amplitude=norm,
            breaks=[Uniform(2, 100)],
            slopes=[Uniform(2.05, 10), Uniform(0.05, 1.85)],
        ),
    }
    background = Template(case["background_means"])
    return {
        name: HistogramLikelihood(
            SkyModel(observation, {"background": background, "excess": excess}),
            histogram=case["n_k"],
        )
        for name, excess in excesses.items()
    }
