"""What the histogram and the pixel likelihood have in common."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Floats
from skycounts.core.threads import pieces, thread_map
from skycounts.inference.parameters import Parameters


class Likelihood(ABC):
    """ln L as a pure function of the free parameters, for our sampler or any other."""

    parameters: Parameters
    rows_per_piece: int

    @abstractmethod
    def evaluate(self, rows: Floats) -> Floats:
        """ln L at each row, on the calling thread."""

    def __call__(self, points: ArrayLike) -> Any:
        """ln L: a number for one point, or an array for an array of points."""
        rows = self.parameters.rows(points)
        parts = pieces(len(rows), self.rows_per_piece)
        values = np.concatenate([[], *thread_map(lambda part: self.evaluate(rows[part]), parts)])
        return float(values[0]) if np.ndim(points) == 1 else values

    def prior_transform(self, cube: ArrayLike) -> Floats:
        """From the unit cube to the parameters, as nested samplers expect."""
        return self.parameters.from_unit_cube(cube)
