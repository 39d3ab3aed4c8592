"""Priors, optimisers and profiles, against SciPy's distributions and closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats

from skycounts.core.errors import InputError
from skycounts.inference import Gaussian, LogUniform, Parameters, Uniform, maximize, profile
from skycounts.inference.newton import minimize
from skycounts.inference.profiles import profile_cost

MEAN, COVARIANCE = np.array([1.0, 3.0]), np.array([[0.04, 0.09], [0.09, 0.25]])
HESSIAN = np.linalg.inv(COVARIANCE)


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (Uniform(-1, 3), stats.uniform(-1, 4)),
        (LogUniform(0.1, 3), stats.loguniform(0.1, 3)),
        (Gaussian(1, 2), stats.norm(1, 2)),
        (Gaussian(1, 2, 0, 3), stats.truncnorm(-0.5, 1, 1, 2)),
    ],
)
def test_densities_and_cdfs_are_scipys(prior, reference):
    values = np.linspace(-2.01, 4, 41)
    assert prior.density(values) == pytest.approx(reference.pdf(values))
    assert prior.cdf(values) == pytest.approx(reference.cdf(values))
    assert prior.cdf(prior.quantile(0.3)) == pytest.approx(0.3)


class Bowl:
    def __init__(self, **priors):
        self.parameters = Parameters({"a": Uniform(-5, 5), "b": LogUniform(0.1, 100)} | priors)

    def __call__(self, points):
        return -0.5 * np.sum((points - MEAN) @ HESSIAN * (points - MEAN), axis=-1)

    def value_and_gradient(self, point):
        return self(point), HESSIAN @ (MEAN - point)

    def cost(self, point):
        return -self(point), lambda: (HESSIAN @ (point - MEAN), HESSIAN)


def test_both_optimisers_profile_a_gaussian_to_its_marginal_error():
    bowl, low, high = Bowl(), np.full(2, -np.inf), np.full(2, np.inf)
    best = minimize(bowl.cost, np.zeros(2), low, high)
    assert maximize(bowl).values == pytest.approx({"a": 1, "b": 3}, abs=1e-3)
    for found in profile(bowl, "b"), profile_cost(bowl.cost, best, low, high, 1):
        assert found.interval() == pytest.approx((2.5, 3.5), abs=1e-3)
        assert found.upper_limit() == pytest.approx(3 + 1.6449 * 0.5, abs=1e-3)
        assert found(4.0) == pytest.approx(2, abs=1e-3)
    assert profile(Bowl(b=Uniform(2.8, 9)), "b").interval()[0] == 2.8
    with pytest.raises(InputError, match="free parameter"):
        profile(bowl, "c")


@pytest.mark.parametrize("counts", [0, 2, 30])
def test_the_limit_on_a_poisson_signal_that_may_sit_on_its_bound(counts):
    def cost(signal):
        mean = signal + 5
        value = float((mean - counts * np.log(mean))[0])
        return value, lambda: (1 - counts / mean, counts / mean[:, None] ** 2)

    low, high = np.zeros(1), np.full(1, np.inf)
    best = minimize(cost, np.ones(1), low, high)
    found = profile_cost(cost, best, low, high, 0)
    top = max(counts - 5, 0)
    exact = optimize.brentq(
        lambda s: cost(np.array([s]))[0] - cost(np.array([top]))[0] - 2.70554 / 2, top, 99
    )
    assert found.upper_limit() == pytest.approx(exact, rel=1e-3)
    assert (found.interval()[0] == 0) == (counts < 5)
