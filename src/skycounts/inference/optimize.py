"""The point of highest likelihood within the priors' bounds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.inference.evidence import LogLikelihood
from skycounts.inference.parameters import Parameters

ValueAndGradient = Callable[[Floats], tuple[float, Floats]]

_STEP = 1e-6  # in the prior's unit cube
_TRIAL_POINTS = 256
_STARTS = 4


@dataclass(frozen=True)
class BestFit:
    values: dict[str, float]
    log_likelihood: float
    converged: bool


def maximize(
    log_likelihood: LogLikelihood,
    parameters: Parameters,
    *,
    start: Floats | None = None,
    gradient: ValueAndGradient | None = None,
    seed: int = 0,
) -> BestFit:
    """Climb from the point `start`, or else from the best few of many random points.

    Without `gradient`, central differences are taken in one batch.
    """
    from scipy.optimize import minimize

    size = len(parameters)
    if not size:
        return BestFit({}, float(log_likelihood(np.empty((1, 0)))[0]), True)

    def objective(cube: Floats) -> tuple[float, Floats]:
        shifted = cube + _STEP * np.r_[np.zeros((1, size)), np.eye(size), -np.eye(size)]
        points = parameters.from_unit_cube(shifted)
        if gradient is None:
            values = np.maximum(log_likelihood(points), -1e30)
            value, change = values[0], values[1 : size + 1] - values[size + 1 :]
        else:
            value, slopes = gradient(points[0])
            change = slopes * np.diag(points[1 : size + 1] - points[size + 1 :])
        return -max(value, -1e30), -change / (2 * _STEP)

    if start is None:
        cubes = np.random.default_rng(seed).random((_TRIAL_POINTS, size))
        cubes = cubes[np.argsort(-log_likelihood(parameters.from_unit_cube(cubes)))[:_STARTS]]
    else:
        cubes = _to_unit_cube(parameters, start)[None]
    bounds = [(2 * _STEP, 1 - 2 * _STEP)] * size
    options = {"ftol": 1e-12, "gtol": 1e-3, "maxcor": 30, "maxiter": 2000}
    climbs = [minimize(objective, cube, jac=True, bounds=bounds, options=options) for cube in cubes]
    best = min(climbs, key=lambda climb: climb.fun)
    again = minimize(objective, best.x, jac=True, bounds=bounds, options=options)
    values = dict(zip(parameters.names, parameters.from_unit_cube(again.x).tolist(), strict=True))
    return BestFit(values, -float(again.fun), bool(best.fun - again.fun < 0.01))


def _to_unit_cube(parameters: Parameters, point: Floats) -> Floats:
    low, high = np.zeros(len(point)), np.ones(len(point))
    for _ in range(40):
        middle = (low + high) / 2
        below = parameters.from_unit_cube(middle) < point
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low
