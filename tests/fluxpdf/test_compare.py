import numpy as np
import pytest

from skycounts.fluxpdf import Observation, SkyModel, Template, compare_models
from skycounts.inference import Uniform


def flat_model(counts, prior=Uniform(0, 20)):  # noqa: B008
    return SkyModel(Observation(counts, psf=None), {"flat": Template(None, prior)})


def test_the_posterior_goes_to_arviz():
    pytest.importorskip("arviz")
    fit = compare_models({"a": flat_model([5] * 20)}, "pixels")["a"]
    exported = fit.to_arviz()
    assert exported.attrs["log_evidence"] == fit.log_evidence
    assert np.mean(exported.posterior["flat.norm"].values) == pytest.approx(101 / 20, abs=0.06)
