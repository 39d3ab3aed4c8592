"""The coordinates in which the sampler works. They have no bounds, and follow the posterior."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from skycounts.core.arrays import Floats
from skycounts.inference.parameters import Parameters
from skycounts.inference.priors import LogUniform, Prior

_FARTHEST = 1e4  # in sigmas, for a Gaussian prior without bounds
_EDGE = 1e-12  # keeps a point on a bound at a finite coordinate


def log_standard_normal(normal: Floats) -> Floats:
    return np.asarray(-0.5 * np.sum(normal**2 + math.log(2 * math.pi), axis=1))


def _softplus(values: Floats) -> Floats:
    return np.asarray(np.logaddexp(0, values))


def _inverse_softplus(values: Floats) -> Floats:
    return np.asarray(values + np.log(-np.expm1(-values)))


class Stage(NamedTuple):
    """Parameters that give way to signals: a parameter's value times a unit, plus an offset.

    `lines` gives the units and the offsets at points, each of shape (points, names). They may
    depend on any parameter but those of this and later stages. Signals are in standard errors.
    """

    names: Sequence[str]
    lines: Callable[[Floats], tuple[Floats, Floats]]


class Coordinates:
    """Each parameter's prior becomes a standard normal, unless one of `stages` names it.

    Data often fix a sum of brightnesses far better than its terms, and that ridge is straight only
    in linear coordinates. Within about 1 of a bound of the prior, a signal stretches out to
    infinity. Under a log-uniform prior it turns into a logarithm where it is below 1.
    """

    def __init__(self, parameters: Parameters, stages: Sequence[Stage] = ()) -> None:
        self.parameters, self._stages = parameters, stages
        self._columns = [[parameters.index(name) for name in stage.names] for stage in stages]
        self._linear = [column for columns in self._columns for column in columns]
        self._ends = parameters.from_normal(np.outer([-1, 1], np.full(len(parameters), _FARTHEST)))

    def _ranges(
        self, points: Floats
    ) -> Iterator[tuple[int, Prior, Floats, Floats, Floats, Floats]]:
        """Each signal's column, prior, unit and offset, and the start and span of its range."""
        known = points.copy()
        known[:, self._linear] = 1
        for stage, columns in zip(self._stages, self._columns, strict=True):
            units, offsets = stage.lines(known)
            for name, column, unit, offset in zip(
                stage.names, columns, units.clip(1e-100, 1e100).T, offsets.T, strict=True
            ):
                prior, ends = self.parameters.priors[name], self._ends[:, column, None] * unit
                low, high = _inverse_softplus(ends) if isinstance(prior, LogUniform) else ends
                yield column, prior, unit, offset, low, high - low
                known[:, column] = points[:, column]  # the caller may just have filled it in

    def to_points(self, places: Floats) -> tuple[Floats, Floats]:
        """The parameters' values at `places`, and the log of the prior's density in these."""
        points = self.parameters.from_normal(places)
        log_prior = log_standard_normal(np.delete(places, self._linear, axis=1))
        for column, prior, unit, offset, low, span in self._ranges(points):
            above = places[:, column] - offset - low
            signal = low + _softplus(_inverse_softplus(span) - _softplus(span - above))
            log_slope = np.log(-np.expm1(-span)) - _softplus(-above) - _softplus(above - span)
            if isinstance(prior, LogUniform):
                signal, log_slope = _softplus(signal), log_slope - _softplus(-signal)
            points[:, column] = np.clip(signal / unit, prior.low, prior.high)
            log_prior += prior.log_density(points[:, column]) + log_slope - np.log(unit)
        return points, log_prior

    def of(self, points: Floats) -> Floats:
        """The inverse of `to_points`."""
        places = np.asarray(ndtri(self.parameters.to_unit_cube(points).clip(_EDGE, 1 - _EDGE)))
        for column, prior, unit, offset, low, span in self._ranges(points):
            signal = points[:, column] * unit
            rise = (_inverse_softplus(signal) if isinstance(prior, LogUniform) else signal) - low
            rise = rise.clip(_EDGE * np.minimum(span, 1), span * (1 - _EDGE))
            above = _inverse_softplus(rise) - np.log(-np.expm1(rise - span))
            places[:, column] = offset + low + above
        return places
