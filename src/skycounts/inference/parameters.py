"""The named parameters of a model: some fixed, some with priors."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError, unknown
from skycounts.inference.priors import Prior

Value = float | Prior
"""A number is fixed; a prior is free."""


class Parameters:
    """The named parameters of a model. A point is an array of the free values.

    Parameters
    ----------
    values
        A prior for each free parameter, and a number for each fixed one.

    Attributes
    ----------
    names
        Of the free parameters, in the order in which they stand in a point.

    Examples
    --------
    >>> from skycounts.inference import Parameters, Uniform
    >>> Parameters({"norm": Uniform(0, 4), "slope": 2}).from_unit_cube([0.25])
    array([1.])
    """

    def __init__(self, values: Mapping[str, Value]) -> None:
        self.priors = {name: value for name, value in values.items() if isinstance(value, Prior)}
        self.fixed = {name: float(v) for name, v in values.items() if not isinstance(v, Prior)}
        self.names = tuple(self.priors)

    def __len__(self) -> int:
        return len(self.names)

    def index(self, name: str) -> int:
        """Where a free parameter stands in a point."""
        if name not in self.priors:
            raise unknown("free parameter", name, self.names)
        return self.names.index(name)

    def _by_prior(self, method: str, points: ArrayLike) -> Floats:
        values = np.array(points, dtype=float)
        for index, prior in enumerate(self.priors.values()):
            values[..., index] = getattr(prior, method)(values[..., index])
        return values

    def from_unit_cube(self, cube: ArrayLike) -> Floats:
        """The prior transform that nested samplers call, along the last axis."""
        return self._by_prior("quantile", cube)

    def from_normal(self, sigmas: ArrayLike) -> Floats:
        """As `from_unit_cube`, from coordinates in which the prior is a standard normal."""
        return self._by_prior("_at_sigmas", sigmas)

    def to_unit_cube(self, points: ArrayLike) -> Floats:
        """The inverse of `from_unit_cube`."""
        return self._by_prior("cdf", points)

    def log_prior(self, points: ArrayLike) -> Floats:
        """The log of the prior's density at each point."""
        return np.asarray(self._by_prior("log_density", points).sum(axis=-1))

    def point(self, values: Mapping[str, float]) -> Floats:
        """The point with these values, one for each free parameter."""
        order = np.argsort([self.index(name) for name in values])
        if missing := [name for name in self.names if name not in values]:
            raise InputError(f"give a value for {', '.join(missing)}.")
        return np.array(list(values.values()), dtype=float)[order]

    def rows(self, points: ArrayLike) -> Floats:
        """One point or many, as an array of shape (points, parameters)."""
        values = np.asarray(points, dtype=float)
        if values.ndim not in (1, 2) or values.shape[-1] != len(self):
            raise InputError(
                f"a point has {len(self)} values ({', '.join(self.names)}), "
                f"but the array has shape {values.shape}."
            )
        return np.atleast_2d(values)

    def columns(self, rows: Floats) -> dict[str, Floats]:
        """The values of every parameter, fixed ones too, at each row."""
        fixed = {name: np.full(len(rows), value) for name, value in self.fixed.items()}
        return fixed | dict(zip(self.names, rows.T, strict=True))
