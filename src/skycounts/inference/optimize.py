"""The point of highest likelihood within the priors' bounds."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.inference.parameters import Parameters

_STEP = 1e-6  # in the prior's unit cube
_TRIAL_POINTS = 256
_STARTS = 4


class Differentiable(Protocol):
    parameters: Parameters

    def __call__(self, points: Floats) -> Any: ...

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]: ...


@dataclass(frozen=True)
class BestFit:
    values: dict[str, float]
    log_likelihood: float
    converged: bool


def maximize(
    log_likelihood: Differentiable, *, start: Floats | None = None, seed: int = 0
) -> BestFit:
    """Climb from the point `start`, or else from the best few of many random points."""
    from scipy.optimize import minimize

    parameters = log_likelihood.parameters
    size = len(parameters)
    if not size:
        return BestFit({}, float(log_likelihood(np.empty((1, 0)))[0]), True)

    def objective(cube: Floats) -> tuple[float, Floats]:
        point, up, down = parameters.from_unit_cube([cube, cube + _STEP, cube - _STEP])
        value, slopes = log_likelihood.value_and_gradient(point)
        return -max(value, -1e30), -slopes * (up - down) / (2 * _STEP)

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
