"""The profile likelihood of one parameter: the best fit of the others at each of its values."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from skycounts.core.arrays import Floats
from skycounts.inference.newton import Cost, minimize
from skycounts.inference.optimize import BestFit, Differentiable, maximize


class Profile:
    """Call it with a value of the parameter for the fall of ln L from its maximum, at least 0.

    Make one with `profile`. `best` is the fit with all parameters free.
    """

    def __init__(
        self,
        refit: Callable[[float, Floats], BestFit],
        best: BestFit,
        index: int,
        bounds: tuple[float, float],
        step: float,
    ) -> None:
        self.best, self.value = best, float(best.point[index])
        self._refit, self._bounds, self._step = refit, bounds, step
        self._fits = {self.value: best}

    def fit_at(self, value: float) -> BestFit:
        """The best fit with the parameter held at `value`. It starts from the nearest so far."""
        if value not in self._fits:
            nearest = min(self._fits, key=lambda known: abs(known - value))
            self._fits[value] = self._refit(value, self._fits[nearest].point)
        return self._fits[value]

    def __call__(self, value: float) -> float:
        return max(self.best.log_likelihood - self.fit_at(value).log_likelihood, 0.0)

    def crossing(self, sigmas: float) -> float:
        """Where ln L has fallen by sigmas^2 / 2: above the best value, or below if negative.

        It is the parameter's bound if ln L never falls that far.
        """
        from scipy.optimize import brentq

        def excess(value: float) -> float:  # a straight line where the profile is a parabola
            return math.sqrt(2 * min(self(value), 1e6)) - abs(sigmas)

        inner = self.value
        for doubling in range(100):
            outer = float(np.clip(self.value + sigmas * self._step * 2**doubling, *self._bounds))
            if excess(outer) >= 0:
                return float(brentq(excess, inner, outer, xtol=1e-4 * abs(outer - inner) + 1e-300))
            if outer in self._bounds:
                break
            inner = outer
        return self._bounds[sigmas > 0]

    def interval(self, level: float = 0.682689) -> tuple[float, float]:
        """The two-sided interval at this confidence level. The default is 1 sigma."""
        sigmas = float(ndtri((1 + level) / 2))
        return self.crossing(-sigmas), self.crossing(sigmas)

    def upper_limit(self, level: float = 0.95) -> float:
        """The one-sided limit at this confidence level. At 95%, ln L has fallen by 2.71 / 2."""
        return self.crossing(float(ndtri(level)))


def profile(log_likelihood: Differentiable, name: str, best: BestFit | None = None) -> Profile:
    """The profile likelihood of one parameter, within the priors' bounds.

    Parameters
    ----------
    log_likelihood
        Such as a `fluxpdf.PixelLikelihood`.
    name
        Of a free parameter.
    best
        The result of `maximize`, if you have it already.

    Examples
    --------
    >>> from skycounts import fluxpdf, inference
    >>> sky = fluxpdf.Observation([[25, 25], [25, 25]], pixel_size="1 deg", psf=None)
    >>> model = fluxpdf.SkyModel(sky, {"flat": fluxpdf.Template(None, inference.Uniform(0, 99))})
    >>> low, high = inference.profile(fluxpdf.PixelLikelihood(model), "flat.norm").interval()
    >>> round(low, 1), round(high, 1)
    (22.6, 27.6)
    """
    index, prior = log_likelihood.parameters.index(name), log_likelihood.parameters.priors[name]

    def refit(value: float, start: Floats) -> BestFit:
        return maximize(log_likelihood, start=start, fixed={name: value})

    best = best or maximize(log_likelihood)
    return Profile(refit, best, index, (prior.low, prior.high), prior.least_scale)


def profile_cost(cost: Cost, best: BestFit, low: Floats, high: Floats, index: int) -> Profile:
    """The profile of parameter `index` of a cost, -ln L, whose `newton.minimize` gave `best`."""
    chosen = np.arange(len(low)) == index

    def refit(value: float, start: Floats) -> BestFit:
        return minimize(cost, start, np.where(chosen, value, low), np.where(chosen, value, high))

    gradient, hessian = cost(best.point)[1]()
    steepness = max(math.sqrt(abs(hessian[index, index])), abs(gradient[index]))
    return Profile(refit, best, index, (low[index], high[index]), 1 / (steepness or 1))
