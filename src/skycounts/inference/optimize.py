"""The point of highest likelihood within the priors' bounds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.inference.parameters import Parameters

_STEP = 1e-6  # in the prior's unit cube
_TRIAL_POINTS = 256
_STARTS = 4


class Differentiable(Protocol):
    """ln L of one point or many, and its gradient at one."""

    parameters: Parameters

    def __call__(self, points: Floats) -> Any: ...

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]: ...


@dataclass(frozen=True, eq=False)
class BestFit:
    """Where an optimiser ended.

    Attributes
    ----------
    point
        The free parameters' values, shape (parameters,).
    log_likelihood
        ln L there. For `newton.minimize` it is minus the cost.
    converged
        False if the optimiser stopped short of the maximum.
    names
        Of the parameters, if they have names.
    """

    point: Floats
    log_likelihood: float
    converged: bool
    names: tuple[str, ...] = ()

    @property
    def values(self) -> dict[str, float]:
        """The point, by the parameters' names."""
        return dict(zip(self.names, self.point.tolist(), strict=True))


def maximize(
    log_likelihood: Differentiable,
    *,
    start: Floats | None = None,
    fixed: Mapping[str, float] | None = None,
    seed: int = 0,
) -> BestFit:
    """Find the best fit within the priors' bounds.

    Parameters
    ----------
    log_likelihood
        Such as a `fluxpdf.PixelLikelihood`.
    start
        The point to climb from. Default: the best few of many random points.
    fixed
        Free parameters to hold at these values.
    seed
        Of the random points.
    """
    from scipy.optimize import minimize

    parameters = log_likelihood.parameters
    if not parameters:
        return BestFit(np.empty(0), float(log_likelihood(np.empty((1, 0)))[0]), True)

    def objective(cube: Floats) -> tuple[float, Floats]:
        point, up, down = parameters.from_unit_cube([cube, cube + _STEP, cube - _STEP])
        value, slopes = log_likelihood.value_and_gradient(point)
        return -max(value, -1e30), -slopes * (up - down) / (2 * _STEP)

    bounds = np.tile([2 * _STEP, 1 - 2 * _STEP], (len(parameters), 1))
    for name, value in (fixed or {}).items():
        index = parameters.index(name)
        bounds[index] = np.clip(parameters.priors[name].cdf(value), *bounds[index])
    if start is None:
        cubes = np.random.default_rng(seed).random((_TRIAL_POINTS, len(bounds))).clip(*bounds.T)
        cubes = cubes[np.argsort(-log_likelihood(parameters.from_unit_cube(cubes)))[:_STARTS]]
    else:
        cubes = parameters.to_unit_cube([start])
    options = {"ftol": 1e-12, "gtol": 1e-3, "maxcor": 30, "maxiter": 2000}
    climbs = [minimize(objective, cube, jac=True, bounds=bounds, options=options) for cube in cubes]
    best = min(climbs, key=lambda climb: climb.fun)
    again = minimize(objective, best.x, jac=True, bounds=bounds, options=options)
    point = parameters.from_unit_cube(again.x)
    return BestFit(point, -float(again.fun), bool(best.fun - again.fun < 0.01), parameters.names)
