import numpy as np
import pytest
from scipy import optimize, special, stats

from skycounts.core.errors import InputError
from skycounts.fluxpdf import Observation, Pixels, SkyModel, Template, compare_models
from skycounts.inference import Gaussian, LogUniform, Uniform

PLAIN, WIDE = Pixels(plain=True), Uniform(0, 20)


def flat_model(counts, prior=WIDE):
    return SkyModel(Observation(counts, psf=None), {"flat": Template(None, prior)})


def flat_evidence(counts):
    n, size = sum(counts), len(counts)
    factorials = special.gammaln(np.add(counts, 1)).sum()
    return special.gammaln(n + 1) - (n + 1) * np.log(size) - np.log(20) - factorials


def test_the_posterior_goes_to_arviz():
    pytest.importorskip("arviz")
    fit = compare_models({"a": flat_model([5] * 20)}, PLAIN)["a"]
    exported = fit.to_arviz()
    assert exported.attrs["log_evidence"] == fit.log_evidence
    assert np.mean(exported.posterior["flat.norm"].values) == pytest.approx(101 / 20, abs=0.06)


def test_checkpoints_of_other_data_are_never_used(tmp_path):
    for counts in [5] * 20, [5] * 19 + [9], [5] * 20:
        fit = compare_models({"a": flat_model(counts)}, PLAIN, checkpoints=tmp_path)["a"]
        assert fit.log_evidence == pytest.approx(flat_evidence(counts), abs=0.08)


def test_an_unconverged_fit_gives_no_numbers_but_a_remedy():
    models = {"fixed": flat_model([5] * 20, 5.0), "free": flat_model([5] * 20)}
    result = compare_models(models, PLAIN, max_calls=100)
    assert result.verdict.startswith("No answer")
    assert np.isnan([result["free"].log_evidence, *result.log_bayes_factor("free")]).all()
    written = result.to_dict()["models"]["free"]
    assert {key for key, value in written.items() if value is not None} == {
        "converged",
        "n_likelihood_calls",
        "remedy",
    }
    for ask in result["free"].components, lambda: result["free"].posterior, lambda: result.best:
        with pytest.raises(InputError, match="max_calls to 2,000,000"):
            ask()
    assert compare_models(models, PLAIN, max_calls=2_000_000).converged


def test_the_best_fit_takes_a_gaussian_prior_as_a_measurement():
    fit = compare_models({"a": flat_model([10] * 2000, Gaussian(8, 0.1))}, PLAIN)["a"]
    exact = optimize.brentq(lambda x: 2000 * (10 / x - 1) - (x - 8) / 0.01, 8, 10)
    assert fit.best.values["flat.norm"] == pytest.approx(exact, abs=1e-3)
    assert fit.best.log_likelihood == pytest.approx(2000 * stats.poisson.logpmf(10, exact), abs=0.1)
    assert fit.posterior.quantile("flat.norm", 0.5) == pytest.approx(exact, abs=0.01)


def test_oversubtraction_shows_as_a_negative_norm():
    halo = np.linspace(0, 1, 400)
    sky = Observation(np.random.default_rng(0).poisson(20 - 8 * halo), psf=None)
    components = {"flat": Template(None, Uniform(0, 50)), "halo": Template(halo, Uniform(-90, 90))}
    fit = compare_models({"a": SkyModel(sky, components)}, PLAIN)["a"]
    assert fit.posterior.quantile("halo.norm", 0.5) == pytest.approx(-8, abs=2)
    assert fit.best.converged


@pytest.mark.parametrize(
    ("level", "norm", "message"),
    [
        (4e10, Uniform(0, 2), "more than"),
        (4e10, Uniform(-2, 2), "more than"),
        (100, 1.0, "more than"),
        (1e-10, Uniform(0, 20), "at most"),
        (1e-10, LogUniform(0.1, 10), "at most"),
    ],
)
def test_a_template_in_the_wrong_units_is_refused(level, norm, message):
    components = {"flat": Template(None, WIDE), "gas": Template(level, norm)}
    with pytest.raises(InputError, match=f"gas: .*its prior gives {message}.*wrong units"):
        compare_models({"a": SkyModel(Observation([5] * 200, psf=None), components)})
