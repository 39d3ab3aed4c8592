import numpy as np
import pytest
from known_evidences import TWO_MODES, banana, box, two_modes
from scipy import stats

from skycounts.core.parallel.replay import remembered
from skycounts.inference import Gaussian, LogUniform, Parameters, Uniform, compute_evidence
from skycounts.inference.criteria import aic, bic, criterion_strength, jeffreys_strength
from skycounts.inference.sampler.coordinates import Coordinates, Stage


@pytest.mark.slow
def test_error_is_honest_over_seeds():
    runs = [compute_evidence(banana, box(2), error=0.03, seed=seed) for seed in range(60)]
    pulls = np.array([(run.log_evidence + np.log(400)) / run.error for run in runs])
    assert all(run.converged and run.error <= 0.03 for run in runs)
    assert abs(pulls.mean()) < 0.4
    assert 0.75 < pulls.std() < 1.3


def test_narrow_correlated_gaussian_in_eleven_dimensions():
    factor = np.random.default_rng(0).normal(size=(11, 11)) * 0.05
    density = stats.multivariate_normal(np.linspace(-5, 5, 11), factor @ factor.T)
    found = compute_evidence(density.logpdf, box(11), error=0.02)
    assert found.converged
    assert found.log_evidence == pytest.approx(-11 * np.log(20), abs=0.07)
    summary, sigma = found.posterior.summary()["x0"], np.sqrt(density.cov[0, 0])
    assert [summary["low_68"], summary["high_68"]] == pytest.approx(
        [-5 - sigma, -5 + sigma], abs=0.1 * sigma
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("dimensions", "ratio"), TWO_MODES)
def test_two_distant_modes_keep_their_weights(dimensions, ratio, seed):
    found = compute_evidence(two_modes(ratio), box(dimensions), error=0.015, seed=seed)
    assert found.log_evidence == pytest.approx(-dimensions * np.log(20), abs=0.07)
    share = np.average(found.posterior["x0"] > 0, weights=found.posterior.weights)
    assert share == pytest.approx(0.3, abs=0.03)


def test_data_far_out_in_a_gaussian_prior():
    """Twelve sigmas out, where the prior's CDF rounds to 1."""
    prior = Parameters({"x": Gaussian(8, 0.1, low=0)})
    found = compute_evidence(lambda x: stats.norm.logpdf(x[:, 0], 10, 0.08), prior)
    assert found.log_evidence == pytest.approx(
        stats.norm.logpdf(2, 0, np.hypot(0.1, 0.08)), abs=0.04
    )


@pytest.mark.parametrize("prior", [Uniform(-1, 30), LogUniform(1e-4, 50), Gaussian(2, 3, low=0)])
@pytest.mark.parametrize("unit", [1e-9, 1.0, 40.0])
def test_other_coordinates_keep_the_prior(prior, unit):
    parameters = Parameters({"size": prior, "shape": Uniform(1, 3)})
    stage = Stage(["size"], lambda points: (unit * points[:, 1:] ** 2, points[:, 1:]))
    coordinates = Coordinates(parameters, [stage])
    points = parameters.from_unit_cube(np.random.default_rng(0).uniform(0.01, 0.99, (9, 2)))
    places = coordinates.of(points)
    back, log_prior = coordinates.to_points(places)
    assert back == pytest.approx(points, rel=1e-6)
    slopes = [
        (coordinates.to_points(places + h)[0] - coordinates.to_points(places - h)[0]) / 2e-4
        for h in 1e-4 * np.eye(2)
    ]
    volume = np.linalg.det(np.stack(slopes, axis=1))
    assert log_prior == pytest.approx(parameters.log_prior(points) + np.log(volume), abs=1e-3)


def test_a_start_from_like_data_saves_calls():
    first = compute_evidence(banana, box(2), error=0.05)
    again = compute_evidence(lambda x: banana(x - 0.2), box(2), error=0.05, start=first)
    assert again.converged
    assert again.log_evidence == pytest.approx(-np.log(400), abs=0.2)
    assert again.n_calls < first.n_calls


def test_a_stall_is_noticed_early():
    def thin_shell(x):
        return -(((np.linalg.norm(x, axis=1) - 5) / 1e-7) ** 2)

    found = compute_evidence(thin_shell, box(3))
    assert not found.converged
    assert "stalled" in found.remedy
    assert found.n_calls < 20_000


def test_impossible_regions_and_plateaus():
    found = compute_evidence(lambda x: np.where(x[:, 0] > 9, 0.0, -np.inf), box(2))
    assert found.converged
    assert found.log_evidence == pytest.approx(np.log(0.05), abs=0.04)


def test_a_run_that_is_cut_short_says_so():
    short = compute_evidence(banana, box(2), max_calls=1500)
    assert not short.converged
    assert "max_calls to 2,000,000" in short.remedy
    assert not compute_evidence(
        lambda x: np.full(len(x), -np.inf), box(1), max_calls=5000
    ).converged


def test_a_killed_run_resumes_without_repeating_calls(tmp_path):
    calls = []

    def dying(points):
        calls.append(len(points))
        if len(calls) == 4:
            raise KeyboardInterrupt
        return banana(points)

    with pytest.raises(KeyboardInterrupt):
        compute_evidence(remembered(dying, tmp_path), box(2))
    resumed = compute_evidence(remembered(dying, tmp_path), box(2))
    assert resumed.log_evidence == compute_evidence(banana, box(2)).log_evidence
    assert sum(calls) - calls[3] - calls[0] == resumed.n_calls


@pytest.mark.parametrize(
    ("prior", "exact"),
    [
        (Uniform(-2, 5), stats.uniform(-2, 7)),
        (LogUniform(1e-2, 30), stats.loguniform(1e-2, 30)),
        (Gaussian(1, 2).within(0, 4), stats.truncnorm(-0.5, 1.5, 1, 2)),
    ],
)
def test_quantiles_of_priors(prior, exact):
    shares = np.array([0.1, 0.6, 1.0])
    assert prior.quantile(shares) == pytest.approx(exact.ppf(shares))
    assert prior.scaled(3).quantile(shares) == pytest.approx(3 * exact.ppf(shares))


def test_scales_of_evidence():
    assert (bic(-10, 3, 16), aic(-10, 3)) == pytest.approx((20 + 3 * np.log(16), 26))
    assert [criterion_strength(x) for x in (1.9, -2, 6, 10)] == [
        "weak",
        "positive",
        "strong",
        "very strong",
    ]
    words = [jeffreys_strength(np.log(b)) for b in (3, 1 / 4, 11, 40, 101)]
    assert words == ["barely worth mentioning", "substantial", "strong", "very strong", "decisive"]
