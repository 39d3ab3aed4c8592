import mpmath as mp
import numpy as np
import oracles
import pytest
from nptfit_cases import case_model, load, scan_model
from scipy import optimize
from shared_data import needs_data, reference_cases

from skycounts.fluxpdf import (
    FluxFractions,
    Observation,
    PixelLikelihood,
    Pixels,
    Population,
    SkyModel,
    Template,
    compare_models,
)

CASES = reference_cases("nptfit", "cases") + reference_cases(
    "nptfit", "cases_nptfit_gets_wrong", "cases"
)


@pytest.mark.parametrize("case", CASES)
def test_likelihood(case):
    model = case_model(case)
    assert len(model.observation) == case["mask"]["n_pixels"]
    assert PixelLikelihood(model)([]) == pytest.approx(case["lnL_independent"], abs=1e-5)


@needs_data
@pytest.mark.slow
def test_whole_sky_is_finite_and_vela_is_exact():
    counts, exposure, diffuse = (
        load("573w", f) for f in ("fermidata_counts", "fermidata_exposure", "template_dif")
    )
    f, weight = [0.1, 0.6], [4.0, 1.0]
    seen = Observation(counts, exposure=exposure, psf=FluxFractions.of(f, weight))
    sources = Population(amplitude=300.0, breaks=[15.0], slopes=[2.5, 1.0])
    found = PixelLikelihood(SkyModel(seen, {"a": Template(diffuse, 15.0), "b": sources})).per_pixel(
        []
    )
    assert np.isfinite(found).all()

    vela = counts.argmax()
    k, e = int(counts[vela]), exposure[vela] / exposure.mean()
    shape = 300 / len(counts) / e, [15 * e], [2.5, 1.0], f, weight
    assert k > 30_000
    x = [0, *(oracles.x_m(m, *shape) for m in range(1, 201))]
    while len(x) <= k:  # far above the break, x_m is Gamma(m - 1.5) / m! times a constant
        x.append(x[-1] * (len(x) - mp.mpf(2.5)) / len(x))
    weighted = np.array([np.longdouble(mp.nstr(m * x[m], 25)) for m in range(k + 1)])
    weighted[1] += 15 * diffuse[vela]
    p = np.zeros(k + 1, np.longdouble)
    p[0] = 1
    for n in range(1, k + 1):
        p[n] = np.dot(weighted[n:0:-1], p[:n]) / n
    exact = float(np.log(p[k])) - 15 * diffuse[vela] - float(oracles.sum_of_x_m(*shape))
    assert found[vela] == pytest.approx(exact, abs=1e-8)


@pytest.fixture(
    scope="module",
    params=[c for c in reference_cases("nptfit", "scans") if c.id in (None, "example8_nlive500")],
)
def scanned(request):
    model, to_reference = scan_model(request.param)
    return request.param, compare_models({"scan": model}, Pixels(plain=True))["scan"], to_reference


@pytest.mark.slow
def test_scan_has_multinests_likelihood_and_medians(scanned):
    scan, fit, to_reference = scanned
    assert fit.evidence.converged
    medians = to_reference({name: s["median"] for name, s in fit.posterior.summary().items()})
    for name, (_, low, median, high, _) in scan["posterior_quantiles"].items():
        assert medians[name] == pytest.approx(median, abs=0.3 * (high - low) / 2), name
    parameters = fit.model.parameters
    best = optimize.fsolve(
        lambda x: [
            v - scan["best_sample"][k]
            for k, v in to_reference(dict(zip(parameters.names, x, strict=True))).items()
        ],
        np.median(fit.draws, axis=0) / 4,
    )
    assert fit.likelihood(best) == pytest.approx(scan["best_sample_lnL_nptfit"], abs=1e-4)


@pytest.mark.slow
def test_scan_has_the_evidence_of_nautilus(scanned):
    """nautilus, with 3,000 live points. MultiNest's is 1.8 too high: see docs/validation.md."""
    assert scanned[1].log_evidence == pytest.approx(-30958.49, abs=0.1)
