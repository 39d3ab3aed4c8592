"""Smooth emission as single photons see it: through their own PSF, and inside the pixels.

Templates have one PSF and one value for each pixel. Where they curve sharply, as on the Galactic
plane, enough photons show what that leaves out, and it would pass for sources.
"""

import numpy as np
from scipy import sparse

from skycounts.core.arrays import Floats, Ints
from skycounts.sky.maps.healpix import HealpixGrid

_BLURS = 1, 2, 6, 24  # steps, of which each adds a variance of a quarter of a pixel squared


class Differences:
    """Derivatives of maps (..., pixels) along the two sides of the pixels, across tiles too.

    At the edge of a mask they are carried on from inside, so that they have no step there.
    """

    def __init__(self, grid: HealpixGrid, pixels: Ints) -> None:
        from astropy_healpix import neighbours

        with np.errstate(invalid="ignore"):  # a few pixels lack a neighbour at a corner
            around = neighbours(pixels, grid.nside, order="ring")[[2, 6, 4, 0]]
        known, size = np.isin(around, pixels), len(pixels)
        places = np.where(known, np.searchsorted(pixels, around), np.arange(size))
        shifts = [sparse.eye_array(size, format="csr")[at] for at in places]
        same, rows = sparse.eye_array(size), sparse.diags_array
        self._slopes, self._curves = [], []
        for side in 0, 2:
            (ahead, behind), (has_ahead, has_behind) = shifts[side : side + 2], known[side:][:2] * 1
            inner = has_ahead * has_behind * 1.0
            curve = (same + rows(1 - inner) @ (ahead + behind)) @ rows(inner)
            self._curves.append(curve := curve @ (ahead + behind - 2 * same))
            slope = rows(1 - inner / 2) @ (ahead - behind)
            self._slopes.append(slope + rows((has_behind - has_ahead) / 2) @ curve)
        self._blur = sparse.csr_array(same + sum(self._curves) / 8)

    def terms(self, maps: Floats) -> Floats:
        """The value, two slopes, two curvatures and the twist: shape (6, ..., pixels)."""
        columns = maps.reshape(-1, maps.shape[-1]).T
        terms = [columns, *(x @ columns for x in (*self._slopes, *self._curves))]
        terms.append(self._slopes[0] @ terms[2])
        return np.array([term.T.reshape(maps.shape) for term in terms])

    def roughness(self, values: Floats) -> Floats:
        """The square of what the parabolas of its neighbours miss in each pixel of a map."""
        return np.asarray(sum((curve @ (curve @ values) / 6) ** 2 for curve in self._curves))

    def refocused(self, maps: Floats, mean: Floats, counts: Floats) -> Floats:
        """`mean`, a fit of `maps`, made sharper or more blurred as far as `counts` demand."""
        if not mean.any():
            return mean
        blurs = [mean]
        for _ in range(_BLURS[-1]):
            blurs.append(self._blur @ blurs[-1])
        scale = np.sqrt(mean + 1e-3 * mean.mean())
        terms = np.array([*maps, *(blurs[steps] - mean for steps in _BLURS)]) / scale
        terms[: len(maps)] *= mean.sum()
        change = np.linalg.lstsq(terms.T, (counts - mean) / scale, rcond=1e-7)[0] @ terms
        # Noise alone lowers chi^2 by about 1 for each term. Following it would take from the pairs.
        gain = change @ change
        return np.asarray(mean + change * scale * (1 - len(terms) / max(gain, len(terms))))


def in_cells(terms: Floats, cells: int) -> Floats:
    """Each pixel shared out among `cells` x `cells`, from images of its `Differences.terms`."""
    offsets = (np.arange(cells) + 0.5) / cells - 0.5
    up, across = np.meshgrid(offsets, offsets, indexing="ij")
    bowls = [(x**2 - np.mean(x**2)) / 2 for x in (up, across)]
    shapes = np.array([np.ones_like(up), up, across, *bowls, up * across], np.float32) / cells**2
    fine = np.tensordot(terms.astype(np.float32), shapes[: len(terms)], (0, 0)).swapaxes(-3, -2)
    return np.asarray(fine.reshape(*terms.shape[1:-2], *[cells * terms.shape[-1]] * 2))
