"""The Bayesian evidence and the posterior, by adaptive importance sampling.

Sampling is done where the prior is a standard normal. While exploring, the likelihood is raised
to a power that climbs from 0 to 1, and each batch is drawn from a mixture fitted to all earlier
points. The answer then comes from fresh points of one fixed mixture. They are independent, so
the evidence is unbiased and its error is the standard error of a mean.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import single_threaded_blas
from skycounts.core.progress import progress
from skycounts.inference.parameters import Parameters
from skycounts.inference.posterior import Posterior, effective_size, resample
from skycounts.inference.sampler.mixture import Mixture, log_sum_exp
from skycounts.inference.sampler.scouts import scouts

LogLikelihood = Callable[[Floats], Floats]
"""From points of shape (n, parameters) to n values of ln L."""

MAX_CALLS, EFFORT = 2_000_000, 1.0  # the defaults
_MIN_EFFECTIVE = 400
_MAX_TAIL_INDEX = 0.7


@dataclass(frozen=True, eq=False)
class Evidence:
    """ln Z with its standard error, and the posterior. Do not use it unless `converged`."""

    log_evidence: float
    error: float
    posterior: Posterior
    n_calls: int
    converged: bool
    tail_index: float  # Pareto shape of the largest weights; above 0.7 the error is not reliable
    proposal: Mixture | None  # covers the posterior, where the prior is a standard normal


def to_points(parameters: Parameters, normal: Floats) -> Floats:
    """Parameter values from the coordinates in which the prior is a standard normal."""
    return parameters.from_unit_cube(ndtr(normal))


def log_standard_normal(normal: Floats) -> Floats:
    return np.asarray(-0.5 * np.sum(normal**2 + math.log(2 * math.pi), axis=1))


def compute_evidence(
    log_likelihood: LogLikelihood,
    parameters: Parameters,
    *,
    error: float = 0.01,
    max_calls: int = MAX_CALLS,
    effort: float = EFFORT,
    seed: int | np.random.Generator = 0,
) -> Evidence:
    """Integrate the likelihood over the prior.

    Parameters
    ----------
    error
        Sample until the standard error of ln Z is this small.
    max_calls
        Stop here, with `converged` false, if that has not happened.
    effort
        Scales the points spent on exploring. Raise it if the posterior may have narrow modes.
    """
    if not (error > 0 and effort > 0 and max_calls > 0):
        raise InputError("error, effort and max_calls must be positive.")
    if not parameters:
        nowhere = np.empty((1, 0))
        value = log_likelihood(nowhere)
        posterior = Posterior((), nowhere, np.ones(1), value)
        return Evidence(float(value[0]), 0.0, posterior, 1, True, 0.0, None)
    with single_threaded_blas(), progress("Sampling the posterior", 2) as advance:
        sampler = _Sampler(log_likelihood, parameters, effort, np.random.default_rng(seed))
        sampler.explore(max_calls, advance)
        while True:
            result, can_improve = sampler.measure(error, max_calls, advance)
            if result.converged or not can_improve:
                return result


class _Sampler:
    """Keeps every point, weighted as a draw from the blend of all proposals so far."""

    def __init__(
        self,
        function: LogLikelihood,
        parameters: Parameters,
        effort: float,
        rng: np.random.Generator,
    ) -> None:
        self.function, self.parameters, self.rng = function, parameters, rng
        dimensions = len(parameters)
        self.wanted = max(int(effort * (200 + 50 * dimensions + 6 * dimensions**2)), 50)
        self.batch = 2 * self.wanted
        self.proposals: list[Mixture] = []
        self.sizes: list[int] = []
        self.normal = np.empty((0, dimensions))
        self.log_like = self.log_drawn = np.empty(0)  # log_drawn: of the density of all draws
        self.power = 0.0

    def evaluate(self, proposal: Mixture, size: int) -> tuple[Floats, Floats]:
        normal = proposal.draw(size, self.rng)
        log_like = self.function(to_points(self.parameters, normal))
        if not (log_like < np.inf).all():
            raise FloatingPointError("the likelihood returned NaN or infinity")
        return normal, log_like

    def keep(self, proposal: Mixture, normal: Floats, log_like: Floats) -> None:
        if self.proposals:
            added = math.log(len(normal)) + proposal.log_density(self.normal)
            self.log_drawn = np.logaddexp(self.log_drawn, added)
        self.proposals.append(proposal)
        self.sizes.append(len(normal))
        blend = Mixture.blend(self.proposals, np.array(self.sizes, dtype=float))
        self.log_drawn = np.r_[
            self.log_drawn, math.log(sum(self.sizes)) + blend.log_density(normal)
        ]
        self.normal, self.log_like = np.r_[self.normal, normal], np.r_[self.log_like, log_like]
        self.log_base = log_standard_normal(self.normal) - self.log_drawn

    def weights(self, power: float) -> Floats:
        logs = self.log_base + max(power, 1e-300) * self.log_like
        return np.asarray(np.exp(logs - max(logs.max(), -1e300)))

    def fit(self, scouting: bool = True) -> Mixture:
        weights = self.weights(self.power)
        size, dimensions = effective_size(weights), len(self.parameters)
        if size < 2 * dimensions + 2:
            return Mixture.standard(dimensions)
        # Light points are kept more often than their weight asks, so that minor modes have enough.
        chances = np.sqrt(weights) * (weights > 1e-4 * weights.sum() / size)
        chosen, repeats = np.unique(
            resample(chances, 4 * self.wanted, self.rng), return_counts=True
        )
        components = int(np.clip(size / (40 + dimensions**2), 1, 4 + 2 * dimensions))
        kept = repeats * weights[chosen] / chances[chosen]
        mixture = Mixture.fit(self.normal[chosen], kept, components, self.rng)
        if not scouting:
            return mixture.evened(0.2)
        heights = max(self.power, 1e-300) * self.log_like
        near = np.flatnonzero(heights > heights.max() - 2 * dimensions - 16)
        near = self.rng.choice(near, min(len(near), self.batch, 1200), replace=False)
        found = scouts(self.normal[near], heights[near], mixture.typical_factor)
        if found is None:
            return mixture.evened(0.3)
        return Mixture.blend([mixture.evened(0.3), found], np.array([0.85, 0.15]))

    def explore(self, max_calls: int, advance: Callable[[float], None]) -> None:
        """Raise the power as fast as `wanted` effective points allow, and draw once more at 1."""
        proposal = Mixture.standard(len(self.parameters))
        while True:
            self.keep(proposal, *self.evaluate(proposal, self.batch))
            enough = effective_size(self.weights(1)) >= self.wanted
            if (self.power == 1 and enough) or len(self.normal) >= max_calls:
                return
            power = 1.0 if enough else self._next_power()
            advance(power - self.power)
            self.power = power
            proposal = self.fit()

    def _next_power(self) -> float:
        low, high = math.log(max(self.power, 1e-300)), 0.0
        while high - low > 0.01:
            middle = (low + high) / 2
            if effective_size(self.weights(math.exp(middle))) >= self.wanted:
                low = middle
            else:
                high = middle
        return math.exp(low)

    def measure(
        self, target: float, max_calls: int, advance: Callable[[float], None]
    ) -> tuple[Evidence, bool]:
        """Draw from one proposal until the error is met, or a better proposal would pay.

        The second value tells whether to try again, with these points added to the others.
        """
        # Earlier, wider proposals guard against a corner of the posterior that the fits missed.
        parts = [self.fit(), self.fit(scouting=False), *self.proposals]
        earlier = np.array(self.sizes, dtype=float)
        proposal = Mixture.blend(parts, np.r_[0.42, 0.42, 0.16 * earlier / earlier.sum()])
        normal, log_like, logs = self.normal[:0], np.empty(0), np.empty(0)
        size, spent = self.batch, len(self.normal)
        while True:
            new, values = self.evaluate(proposal, size)
            normal, log_like = np.r_[normal, new], np.r_[log_like, values]
            logs = np.r_[logs, values + log_standard_normal(new) - proposal.log_density(new)]
            weights = np.exp(logs - max(logs.max(), -1e300))
            effective, tail = effective_size(weights), _tail_index(weights)
            error = math.sqrt(max(1 / effective - 1 / len(logs), 0)) if effective else math.inf
            shortfall = max((error / target) ** 2, _MIN_EFFECTIVE / max(effective, 1))
            # A tail whose largest weight is a tiny share of the sum does no harm.
            steady = tail < _MAX_TAIL_INDEX or weights.max() < 0.2 * target * weights.sum()
            converged = self.power == 1 and shortfall <= 1 and steady
            advance(size / len(logs) / max(shortfall, 1) / 2)
            left = max_calls - spent - len(logs)
            if converged or left <= 0 or len(logs) * min(shortfall, 1e9) > 4 * (spent + len(logs)):
                break
            size = int(np.clip(len(logs) * (1.05 * shortfall - 1), self.batch / 2, 2 * len(logs)))
            size = min(size, left)
            if not steady and len(logs) > spent:
                break
        if not converged and left > 0:
            self.keep(proposal, normal, log_like)
        points = to_points(self.parameters, normal)
        posterior = Posterior(self.parameters.names, points, weights, log_like)
        log_evidence = float(log_sum_exp(logs)) - math.log(len(logs))
        calls = spent + len(logs)
        return Evidence(log_evidence, error, posterior, calls, converged, tail, proposal), left > 0


def _tail_index(weights: Floats) -> float:
    """Hill's estimate of the Pareto shape of the largest weights."""
    count = int(3 * math.sqrt(len(weights)))
    largest = np.sort(weights)[-count - 1 :]
    return float(np.mean(np.log(largest[1:] / largest[0]))) if largest[0] > 0 else math.inf
