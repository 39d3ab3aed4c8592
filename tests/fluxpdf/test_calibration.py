import numpy as np
import pytest

from skycounts.emission import AnalyticDiffuse
from skycounts.fluxpdf import HistogramLikelihood, JointModel
from skycounts.fluxpdf.likelihoods.histogram import count_histogram
from skycounts.fluxpdf.mocks.evidence_table import EvidenceTable
from skycounts.inference import compute_evidence, error_rates
from skycounts.papers.flux_pdf.setup import PaperSky


@pytest.mark.slow
def test_tabulated_evidences_match_separate_ones_out_in_the_tails():
    sky, rng = PaperSky(AnalyticDiffuse()), np.random.default_rng(0)
    histograms = count_histogram(sky.truth(8e36).counts(1500), 25)
    strangers = count_histogram(sky.truth(None).counts(1) + 1, 25)  # far outside the pilots
    for model in sky.models([8e36]).values():
        table = EvidenceTable(JointModel.of(model), {"": 25}, histograms[:500], 1000, rng)
        tried = np.vstack([histograms[500:], strangers])
        logs, converged = table.log_evidences(tried, rng)
        assert converged.all()
        for row in [*np.argsort(logs[:-1])[[0, 500, -1]], -1]:
            likelihood = HistogramLikelihood(model, histogram=tried[row])
            separate = compute_evidence(likelihood, model.parameters, seed=1)
            assert logs[row] == pytest.approx(separate.log_evidence, abs=0.04)


def test_threshold_keeps_its_false_positive_rate():
    rng = np.random.default_rng(0)
    limits = [error_rates.threshold(rng.random(199), 0.05).value for _ in range(4000)]
    assert 1 - np.mean(limits) == pytest.approx(0.05, abs=0.001)
    assert error_rates.threshold(rng.random(50), 0.01).value == np.inf


def test_rates_and_p_values_have_their_closed_forms():
    assert error_rates.rate(np.zeros(100, bool)) == pytest.approx((0, 0, 1 - 0.158655**0.01))
    assert error_rates.p_value(np.arange(99.0), 89.5).value == pytest.approx(0.1)
    assert error_rates.p_value(np.arange(99.0), 1e3).value == pytest.approx(0.01)
