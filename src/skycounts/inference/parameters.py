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
    """A point in parameter space is an array of the free values, in the order of `names`."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        self.priors = {name: value for name, value in values.items() if isinstance(value, Prior)}
        self.fixed = {name: float(v) for name, v in values.items() if not isinstance(v, Prior)}
        self.names = tuple(self.priors)

    def __len__(self) -> int:
        return len(self.names)

    def from_unit_cube(self, cube: ArrayLike) -> Floats:
        """The prior transform that nested samplers call, along the last axis."""
        shares = np.asarray(cube, dtype=float)
        points = np.empty(shares.shape)
        for index, prior in enumerate(self.priors.values()):
            points[..., index] = prior.quantile(shares[..., index])
        return points

    def point(self, values: Mapping[str, float]) -> Floats:
        """The point with these values, one for each free parameter."""
        for name in values:
            if name not in self.priors:
                raise unknown("free parameter", name, self.names)
        if missing := [name for name in self.names if name not in values]:
            raise InputError(f"give a value for {', '.join(missing)}.")
        return np.array([values[name] for name in self.names], dtype=float)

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
