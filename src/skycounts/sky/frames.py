"""Turn unit vectors between the equatorial and the Galactic frame."""

from functools import cache
from typing import Literal

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.sky.sphere import vectors_of

Frame = Literal["galactic", "icrs"]


@cache
def _to_galactic() -> Floats:
    from astropy.coordinates import SkyCoord

    return vectors_of(SkyCoord([0, 90, 0], [0, 0, 90], unit="deg"), "galactic")


def rotate(vectors: Floats, source: str, target: str) -> Floats:
    """`vectors`, shape (3, ...), from one of the frames "icrs" and "galactic" to another."""
    if source == target:
        return vectors
    matrix = _to_galactic() if target == "galactic" else _to_galactic().T
    return np.asarray(np.einsum("ab,b...->a...", matrix, vectors))
