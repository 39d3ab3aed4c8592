"""Find the posterior's peaks and their widths, by quasi-Newton climbs on differences.

Each climb is a generator that yields the places it wants to know, and is sent their heights. So
several climbs share each batch of likelihood calls.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

from skycounts.core.arrays import Floats

_MOST_STEPS, _RESTARTS = 60, 6
_SETTLED = 0.02  # the gain in the log of the density over three steps at which a climb ends
_NUDGE, _STRIDE = 0.01, 0.2  # for first and second differences, in standard deviations


@dataclass(frozen=True, eq=False)
class Peak:
    place: Floats
    height: float  # the log of the density
    factor: Floats  # the Cholesky factor of the covariance

    @property
    def log_mass(self) -> float:
        """Up to a constant, if the peak is Gaussian."""
        return self.height + float(np.log(self.factor.diagonal()).sum())

    def holds(self, place: Floats, height: float) -> bool:
        """Whether a climb that has come to `place` would only find this peak again."""
        squared = np.sum(np.linalg.solve(self.factor, place - self.place) ** 2)
        return bool(squared < len(place) + 1 and height < self.height + 1)


def climb(
    log_density: Callable[[Floats], Floats], starts: Floats, scale: Floats, known: list[Peak]
) -> list[Peak]:
    """`known`, and the other peaks above `starts`. `scale` is the prior's width along each axis."""
    peaks = list(known)
    climbs = [_climb(start, scale, peaks) for start in starts]
    wanted = {climber: next(climber) for climber in climbs}
    while wanted:
        heights = log_density(np.concatenate(list(wanted.values())))
        ends = np.cumsum([len(places) for places in wanted.values()])
        for climber, answer in zip(list(wanted), np.split(heights, ends[:-1]), strict=True):
            try:
                wanted[climber] = climber.send(answer)
            except StopIteration:
                del wanted[climber]
    return peaks


def _climb(place: Floats, scale: Floats, peaks: list[Peak]) -> Generator[Floats, Floats, None]:
    """BFGS. It adds its peak to `peaks`, unless it runs into one of them."""
    steps = np.diag(1e-3 * scale)
    heights = yield np.vstack([place, place + steps, place - steps])
    height, (up, down) = heights[0], np.split(_rises(heights), 2)
    slope = (up - down) / (2e-3 * scale)
    factor = np.diag(scale / np.sqrt(np.maximum(np.abs(up + down) / 1e-6, 1)))
    for _ in range(_RESTARTS):
        history = [height]
        while len(history) < _MOST_STEPS and (len(history) < 4 or height - history[-4] > _SETTLED):
            step = factor @ (factor.T @ slope)
            step /= max(1, np.abs(step / scale).max())
            length, height = yield from _along(place, step, height, float(slope @ step))
            if not length:
                break
            place, step = place + length * step, length * step
            history.append(height)
            if any(peak.holds(place, height) for peak in peaks):
                return
            nudge = _NUDGE / np.clip(np.linalg.norm(factor.T @ slope), 1, 100)
            rises = _rises(np.r_[height, (yield place + nudge * factor.T)])
            new_slope = np.asarray(np.linalg.solve(factor.T, rises / nudge + nudge / 2), float)
            factor, slope = _updated(factor, step, slope - new_slope, scale), new_slope
        # A covariance that is far off spoils the differences, and can end a climb early.
        rough = factor
        factor, slope = yield from _measured(place, height, rough, scale)
        change = np.linalg.svd(np.linalg.solve(rough, factor), compute_uv=False)
        if np.sum((factor.T @ slope) ** 2) < 0.5 and np.abs(np.log(change)).max() < 1.5:
            break
    if not any(peak.holds(place, height) for peak in peaks):
        peaks.append(Peak(place, float(height), factor))


def _rises(heights: Floats) -> Floats:
    """The heights above the first. A step to an impossible place tells nothing."""
    return np.where(np.isfinite(heights[1:]), heights[1:] - heights[0], 0)


def _along(
    place: Floats, step: Floats, height: float, rate: float
) -> Generator[Floats, Floats, tuple[float, float]]:
    """A multiple of `step` that gains height, or 0, and the height there."""
    length = 1.0
    for _ in range(8):
        [found] = yield (place + length * step)[None]
        if found > height:
            break
        length *= max(0.1, rate * length / 2 / (rate * length + (height - found) + 1e-300))
    else:
        return 0.0, height
    while 1 <= length < 50 and found - height > 0.7 * rate * length:  # still nearly straight
        [further] = yield (place + 3 * length * step)[None]
        if not further > found:
            break
        length, found = 3 * length, further
    return length, found


def _updated(factor: Floats, step: Floats, change: Floats, scale: Floats) -> Floats:
    """The BFGS update of the covariance, for a `change` in the downhill slope over `step`."""
    if not (curvature := step @ change) > 1e-10 * np.sum((step / scale) ** 2):
        return factor
    kept = factor - np.outer(step, change @ factor) / curvature
    return triangular(np.column_stack([kept, step / np.sqrt(curvature)]), scale)


def triangular(root: Floats, scale: Floats) -> Floats:
    """The Cholesky factor of root root^T, made no wider than about the prior in any direction."""
    axes, widths, _ = np.linalg.svd(root / scale[:, None], full_matrices=False)
    upper = np.linalg.qr((axes * widths.clip(1e-12, 2)).T).R
    return np.asarray(scale[:, None] * upper.T * np.sign(upper.diagonal()))


def _measured(
    place: Floats, height: float, factor: Floats, scale: Floats
) -> Generator[Floats, Floats, tuple[Floats, Floats]]:
    """The covariance's factor and the slope, by central differences along a rough factor's axes."""
    size, steps = len(place), _STRIDE * factor.T
    first, second = np.triu_indices(size, 1)
    both = steps[first] + steps[second]
    heights = yield place + np.vstack([steps, both, -steps, -both])
    if not np.isfinite(heights).all():
        return factor, np.zeros(size)
    up, down = heights.reshape(2, -1)
    falls = (2 * height - up - down) / _STRIDE**2
    hessian = np.diag(falls[:size])
    hessian[second, first] = (falls[size:] - falls[first] - falls[second]) / 2
    curvatures, axes = np.linalg.eigh(hessian)
    slope = np.asarray(np.linalg.solve(factor.T, (up - down)[:size] / (2 * _STRIDE)), float)
    return triangular(factor @ axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-2)), scale), slope
