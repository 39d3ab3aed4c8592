"""Newton's method within bounds."""

from collections.abc import Callable

import numpy as np

from skycounts.core.arrays import Bools, Floats
from skycounts.inference.optimize import BestFit

# A point's cost, and a function that gives the gradient and the Hessian there.
Cost = Callable[[Floats], tuple[float, Callable[[], tuple[Floats, Floats]]]]

MAX_STEPS = 100
_TOLERANCE = 1e-5  # on the expected further fall of the cost: 0.005 sigma for a log-likelihood
_HALVINGS = 50


def minimize(cost: Cost, start: Floats, low: Floats, high: Floats) -> BestFit:
    """Descend from `start`. The cost never rises, so even a failure ends at the best point."""
    point = np.clip(start, low, high)
    value, derivatives = cost(point)
    for _ in range(MAX_STEPS):
        if not np.isfinite(value):
            break
        gradient, hessian = derivatives()
        step = _step(gradient, hessian, point <= low, point >= high)
        if -(gradient @ step) / 2 < _TOLERANCE:
            return BestFit(point, -value, True)
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.where(step == 0, np.inf, (np.where(step > 0, high, low) - point) / step)
        # Try the whole step, cut to the bounds; then the part up to the first bound, and less.
        first = min(0.5, room.min() * (1 + 1e-12))
        for length in (1.0, *(first / 2**n for n in range(_HALVINGS))):
            trial = np.clip(point + length * step, low, high)
            new_value, new_derivatives = cost(trial)
            if new_value < value or (new_value == value and length == first < 0.5):
                point, value, derivatives = trial, new_value, new_derivatives
                break
        else:
            break
    return BestFit(point, -value, False)


def _step(gradient: Floats, hessian: Floats, at_low: Bools, at_high: Bools) -> Floats:
    """The Newton step of the parameters that are not pressed against a bound."""
    moving = ~((at_low & (gradient >= 0)) | (at_high & (gradient <= 0)))
    while True:
        step = np.zeros(len(gradient))
        if moving.any():
            block = hessian[np.ix_(moving, moving)]
            # A parameter without curvature, such as a norm with no photons, runs to its bound.
            scale = np.maximum(np.sqrt(np.abs(block.diagonal())), 1e-3 * np.abs(gradient[moving]))
            scale[scale == 0] = 1
            curvatures, axes = np.linalg.eigh(block / scale / scale[:, None])
            slopes = (gradient[moving] / scale) @ axes
            step[moving] = -(axes @ (slopes / np.maximum(np.abs(curvatures), 1e-10))) / scale
        blocked = (at_low & (step < 0)) | (at_high & (step > 0))
        if not blocked.any():
            return step
        moving &= ~blocked
