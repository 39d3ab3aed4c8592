import numpy as np
import pytest
from paper_models import paper_likelihoods
from plain_examples import plain_example
from shared_data import needs_data, reference_cases

from skycounts.emission import SourceCounts
from skycounts.fluxpdf import FluxFractions, log_flux_pdf, source_rates
from skycounts.inference import compute_evidence


@pytest.mark.parametrize("case", reference_cases("fluxpdf", "probabilities"))
def test_probabilities(case):
    sources = SourceCounts.of(case["A"], [case["S_b"]], [case["n_1"], case["n_2"]])
    fractions = FluxFractions.of(case["f"], case["weight"])
    rates = source_rates(sources.scaled(1 / case["n_pixels"]), fractions, 5)
    assert rates.total == pytest.approx(case["sum_x_m"], rel=1e-9)
    np.testing.assert_allclose(np.exp(rates.log_x[1:]), case["x_1_to_5"], rtol=1e-9)
    log_p = log_flux_pdf(
        max(case["k"]),
        diffuse=case["diffuse_means"],
        sources=sources,
        fractions=fractions,
        n_pixels=case["n_pixels"],
    )
    assert log_p[case["k"]] == pytest.approx(case["ln_p_k"], rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("case", reference_cases("fluxpdf", "evidences"))
def test_evidences(case):
    for name, likelihood in paper_likelihoods(case).items():
        evidence = compute_evidence(likelihood, likelihood.parameters)
        assert evidence.converged
        assert evidence.log_evidence == pytest.approx(case["ln_evidence"][name], abs=0.03)


@needs_data
def test_the_example_has_the_published_methods_evidences(cli):
    result = cli.result("fit", plain_example("histogram.yaml"))
    assert (result["n_pixels"], result["n_pixels_above_max_count"]) == (808, 19)
    smooth, sources = result["models"]["dark-matter"], result["models"]["point-sources"]
    assert smooth["log_evidence"] == pytest.approx(-148.55, abs=0.1)
    assert sources["log_evidence"] == pytest.approx(-143.26, abs=0.1)
    assert sources["log_bayes_factor"] == sources["log_evidence"] - smooth["log_evidence"]
