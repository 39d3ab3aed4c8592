"""Catch photon lists that were cut by a tool that left no trace in the header.

Real sky, and real exposure, fade gradually. A cut leaves a hole with well-filled cells right at
its edge. The test counts in cells of many shapes, since the hole may be a thin crescent.
"""

from collections.abc import Iterator

import numpy as np

from skycounts.core.arrays import Bools, Floats, Ints
from skycounts.core.errors import InputError
from skycounts.sky.maps.grid import Grid
from skycounts.sky.photons.cuts import Range
from skycounts.sky.sphere import Cone, local_axes

_CELLS = 256  # rings of equal area, and sectors, at the finest
_WIDEST_CELL = np.radians(4) ** 2  # the Galactic plane falls steeply across wider ones
_LEAST_SHARE = 0.01  # of the sky in question
_LEAST_CELLS = 12  # in a hole, and along its edge
_WELL_FILLED = 5  # photons in a cell
_STEEPEST = 2.1  # a cut halves the cells that it runs through; beyond that, the sky is fading
_FEW_CELLS = 5
_CROWDED = 30  # photons in a cell
_WIDEST_EVEN_CONE = 30.0  # deg: a short observation may leave parts of wider ones unseen
_MOST_POINTS = 500_000  # more are thinned

_ENERGY_STEP = 0.05  # in ln E
_ENERGY_STEPS = 500
_STEPS_AT_AN_EDGE = 4


def require_filled(directions: Floats, cone: Cone) -> None:
    """Raise if photons at these ICRS unit vectors leave a sharp-edged part of `cone` empty."""
    inside = np.flatnonzero(cone.contains(directions))
    if len(inside) >= _LEAST_CELLS * _WELL_FILLED:
        cells = _cells_of(directions[:, inside[:: 1 + len(inside) // _MOST_POINTS]], cone)
        _require_no_hole(_image(cells), np.ones((_CELLS, _CELLS)), cone)


def require_filled_map(counts: Floats | Ints, grid: Grid, filled: Cone) -> None:
    """The same for a map of counts, within the cone `filled` that its photons should fill."""
    if np.nansum(counts) >= _LEAST_CELLS * _WELL_FILLED:
        pixels = np.arange(0, grid.size, 1 + grid.size // _MOST_POINTS)
        centers, values = grid.directions_in(pixels), counts.ravel()[pixels]
        known = filled.contains(centers) & np.isfinite(centers[0] + values)
        cone = min(grid.cone, filled, key=lambda cone: cone.radius)
        cells = _cells_of(centers[:, known], cone)
        _require_no_hole(_image(cells, values[known]), _image(cells), cone)


def _cells_of(directions: Floats, cone: Cone) -> Ints:
    """The ring and sector of each direction, as one number. Rings go on beyond the cone."""
    east, north, up = np.einsum("ax,xn->an", local_axes(cone.center), directions)
    ring = np.clip((1 - up) * (2 * np.pi * _CELLS / cone.solid_angle), 0, _CELLS).astype(int)
    sector = (np.arctan2(north, east) * (_CELLS / (2 * np.pi)) + _CELLS).astype(int) % _CELLS
    return np.asarray(ring * _CELLS + sector)


def _image(cells: Ints, weights: Floats | Ints | None = None) -> Floats:
    counts = np.bincount(cells, weights, _CELLS**2)[: _CELLS**2]
    return counts.reshape(_CELLS, _CELLS).astype(float)


def _coarsened(images: Floats) -> Iterator[Floats]:
    """Images (n, rings, sectors), with both axes halved in every combination."""
    while images.shape[1] >= 2:
        coarse = images
        while coarse.shape[2] >= 4:
            yield coarse
            coarse = coarse[:, :, ::2] + coarse[:, :, 1::2]
        images = images[:, ::2] + images[:, 1::2]


def _require_no_hole(counts: Floats, sky: Floats, cone: Cone) -> None:
    """`sky` is how much of each cell should hold photons."""
    for photons, area in _coarsened(np.array([counts, sky], np.float32)):
        filled = np.count_nonzero(photons > 0)
        too_fine = np.count_nonzero(photons >= _WELL_FILLED) < max(_FEW_CELLS, filled / 3)
        if too_fine or filled == np.count_nonzero(area > 0):
            continue
        hole = _stark_hole(photons, area) if cone.radius <= _WIDEST_EVEN_CONE else None
        if hole is None and cone.solid_angle / photons.size <= _WIDEST_CELL:
            hole = _sharp_hole(photons, area)
        if hole is not None and (share := area[hole].sum() / area.sum()) >= _LEAST_SHARE:
            lit = counts.reshape(_CELLS, -1, 4).sum(axis=2) > 0
            last_rings = _CELLS - 1 - lit[::-1].argmax(axis=0)
            inner = min(hole.any(axis=1).argmax() / len(hole), last_rings.min() / _CELLS)
            raise _hole_error(cone, share, inner * lit.any(axis=0).all())


def _stark_hole(photons: Floats, area: Floats) -> Bools | None:
    """Whole cells without a photon, among crowded ones. This serves where photons are few."""
    whole = area >= area.max() / 2
    filled = photons[whole & (photons > 0)]
    usual = np.quantile(filled, 0.4) if len(filled) >= _FEW_CELLS else 0
    lone_source = filled.max(initial=0) > _CROWDED * usual
    return whole & (photons == 0) if usual >= _CROWDED and not lone_source else None


def _sharp_hole(photons: Floats, area: Floats) -> Bools | None:
    """The largest patch of empty cells, if the sky is at its full level right beside it."""
    if np.count_nonzero(empty := (photons == 0) & (area > 0)) < _LEAST_CELLS:
        return None
    from scipy import ndimage

    labels = ndimage.label(empty)[0]
    hole = labels == np.bincount(labels.ravel(), (area * empty).ravel()).argmax()
    wider = ndimage.binary_dilation(hole)
    edge = photons[wider & (photons > 0)]
    behind = photons[ndimage.binary_dilation(wider) & ~wider & (area > 0)]
    if min(int(hole.sum()), len(edge), len(behind)) < _LEAST_CELLS:
        return None
    low, high = np.sort([np.median(edge), np.median(behind)])
    return hole if low >= _WELL_FILLED and high < _STEEPEST * low else None


def _hole_error(cone: Cone, share: float, inner_share: float) -> InputError:
    inner = np.degrees(2 * np.arcsin(np.sqrt(inner_share * cone.solid_angle / (4 * np.pi))))
    remedy = f"A radius of {int(inner * 10) / 10:.1f} deg would fit" if inner > 0.1 else "Move it"
    return InputError(
        f"the field ({cone}) reaches sky without any photon, in at least {share:.0%} of it. The "
        f"photons were cut in a way that their header does not state. {remedy}, or get the whole "
        "field."
    )


def fine_spectrum(energy: Floats) -> Ints:
    """Counts in narrow bins of energy, for `require_filled_energies`. Spectra can be added."""
    return np.bincount(_energy_steps(energy), minlength=_ENERGY_STEPS)


def _energy_steps(energy: Floats) -> Ints:
    steps = np.log(np.maximum(energy, 1)) / _ENERGY_STEP
    return np.asarray(np.minimum(steps, _ENERGY_STEPS - 1).astype(int))


def require_filled_energies(spectrum: Ints, energy: Range) -> None:
    """Raise if a `fine_spectrum` stops abruptly, well short of an end of `energy` in MeV."""
    first, last = _energy_steps(np.array(energy))
    inside = spectrum[first : last + 1]
    for inward, side in (1, "below"), (-1, "above"):
        gap = int((inside[::inward] > 0).argmax())
        edge = inside[::inward][gap + 1 :][:_STEPS_AT_AN_EDGE]
        if gap >= _STEPS_AT_AN_EDGE == np.count_nonzero(edge >= 2 * _WELL_FILLED):
            end = np.exp(_ENERGY_STEP * (0.5 + (first + gap if inward == 1 else last - gap)))
            raise InputError(
                f"there is no photon {side} about {end / 1e3:.2g} GeV, and many right at that "
                "energy: they were cut there, though their header does not say so. Narrow the "
                "energy range, or get photons for all of it."
            )
