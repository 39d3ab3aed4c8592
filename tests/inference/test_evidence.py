import numpy as np
import pytest
from scipy import stats

from skycounts.core.parallel.replay import remembered
from skycounts.inference import Gaussian, LogUniform, Parameters, Uniform, compute_evidence
from skycounts.inference.criteria import aic, bic, criterion_strength, jeffreys_strength


def box(dimensions, half=10):
    return Parameters({f"x{i}": Uniform(-half, half) for i in range(dimensions)})


def banana(x):
    """A normalised density, narrow and curved."""
    return stats.norm.logpdf(x[:, 0], 0, 1) + stats.norm.logpdf(x[:, 1], x[:, 0] ** 2 / 2 - 4, 0.1)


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


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("dimensions", "widths", "effort"),
    [(6, (0.3, 0.3), 1), (4, (0.4, 0.25), 1), (3, (0.5, 0.1), 3)],
)
def test_two_distant_modes_keep_their_weights(dimensions, widths, effort, seed):
    def two_modes(x):
        wide, narrow = (
            stats.norm.logpdf(x, *mode).sum(axis=1) for mode in zip((-4, 4), widths, strict=True)
        )
        return np.logaddexp(np.log(0.7) + wide, np.log(0.3) + narrow)

    found = compute_evidence(two_modes, box(dimensions), error=0.02, effort=effort, seed=seed)
    assert found.log_evidence == pytest.approx(-dimensions * np.log(20), abs=0.07)
    share = np.average(found.posterior["x0"] > 0, weights=found.posterior.weights)
    assert share == pytest.approx(0.3, abs=0.03)


def test_impossible_regions_and_plateaus():
    found = compute_evidence(lambda x: np.where(x[:, 0] > 9, 0.0, -np.inf), box(2))
    assert found.converged
    assert found.log_evidence == pytest.approx(np.log(0.05), abs=0.04)


def test_a_run_that_is_cut_short_says_so():
    assert not compute_evidence(banana, box(2), max_calls=1500).converged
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
    assert sum(calls) - calls[3] == resumed.n_calls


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
