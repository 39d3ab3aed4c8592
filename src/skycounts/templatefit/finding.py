"""Find point sources that the model lacks, and place them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from skycounts.core.arrays import Floats, Ints
from skycounts.core.progress import progress
from skycounts.emission.sources.source import Source
from skycounts.emission.sources.spatial_forms import Point
from skycounts.lat.folding.local_response import RING_AREAS, containment_radius
from skycounts.lat.folding.point_images import PointImage
from skycounts.sky.sphere import local_axes, lon_lat, separation
from skycounts.templatefit.field import BinnedField
from skycounts.templatefit.fit_state import FitState
from skycounts.templatefit.tsmap import MAX_KERNEL_RADIUS, trial_source, ts_map

if TYPE_CHECKING:
    from skycounts.templatefit.procedure import SourceSearch

_NODES = np.linspace(-1, 1, 11)  # of the grid of trial positions
_FINE = np.linspace(-1, 1, 81)
_PASSES = 6
_TRIAL = "\0trial"  # a name that no model holds
_WIDTH_IN_RADII = 2.0  # the grid's half-width, in 95% radii


@dataclass(frozen=True)
class Location:
    """Where the search has placed a new source.

    Attributes
    ----------
    ra, dec
        The mean of the position's posterior, in deg (ICRS).
    radius_95
        Of the circle about it that holds 95%, in deg. NaN if the photons do not confine the source.
    """

    ra: float
    dec: float
    radius_95: float


def locate(state: FitState, name: str) -> Location:
    """Map the likelihood of a point source's position, with all spectra held fixed."""
    field, term = state.field, state.term(name)
    image, voxels, counts = term.folded.image, field.voxels, term.counts
    assert isinstance(image, PointImage)
    mean_psf = np.average(image.density * RING_AREAS, 0, counts + 1e-300)
    psf_radius, pixels = float(containment_radius(mean_psf, 0.68)), field.fitted_cells
    # Only this patch of the field is asked, its empty pixels included.
    patch = np.cos(np.radians(np.clip(3 * psf_radius, 1, 4)) + 2 * pixels.size)
    pixels = pixels.take(np.flatnonzero(image.center @ pixels.centers > patch))
    near = np.flatnonzero(image.center @ voxels.cells.centers > patch)
    cells, planes, photons = voxels.cells.take(near), voxels.planes[near], voxels.counts[near]
    rest, scale = state.without(name)[near] + 1e-300, counts[planes]

    def log_likelihood(direction: Floats) -> float:
        moved = image.moved(direction)
        logs = np.log(rest + scale * moved.at(cells, planes))
        return float(np.einsum("v,v", photons, logs) - counts @ moved.total(pixels))

    center, widest = image.center, np.radians(np.clip(2 * psf_radius, 0.5, 2))
    width = min(max(np.radians(psf_radius) / 3, field.fitted_cells.size), widest)
    for _ in range(_PASSES):
        axes = local_axes(center)
        trials = [_offset(axes, x * width, y * width) for x in _NODES for y in _NODES]
        values = np.reshape([log_likelihood(trial) for trial in trials], (len(_NODES), -1))
        x, y, radius = _posterior(values)
        center = _offset(axes, x * width, y * width)
        wanted = _WIDTH_IN_RADII * radius
        if 0.55 < wanted < 1.1 and np.hypot(x, y) < 0.25:
            return Location(*map(float, lon_lat(center)), float(np.degrees(radius * width)))  # type: ignore[call-arg]
        width = min(width * np.clip(1.15 * wanted, 0.15, 2), widest)
    ra, dec = lon_lat(center)
    return Location(float(ra), float(dec), np.nan)


def _offset(axes: Floats, east: float, north: float) -> Floats:
    return np.asarray(np.array([east, north, np.sqrt(1 - east**2 - north**2)]) @ axes)


def _posterior(log_likelihood: Floats) -> tuple[float, float, float]:
    """The mean, and the radius about it that holds 95%, in half-widths of the grid."""
    fine = ndimage.zoom(log_likelihood, len(_FINE) / len(_NODES), mode="nearest")
    weights = np.exp(fine - fine.max())
    weights /= weights.sum()
    x, y = weights.sum(axis=1) @ _FINE, weights.sum(axis=0) @ _FINE
    distances = np.hypot(_FINE[:, None] - x, _FINE - y).ravel()
    order = np.argsort(distances)
    return x, y, float(np.interp(0.95, weights.ravel()[order].cumsum(), distances[order]))


def _peaks(field: BinnedField, ts: Floats, search: "SourceSearch") -> Ints:
    """The pixels that pass the threshold and top their surroundings, from the highest down."""
    ts = np.nan_to_num(ts)
    peaks = np.flatnonzero((ts >= search.min_ts) & (ts == ndimage.maximum_filter(ts, 5)))
    peaks = peaks[np.argsort(-ts.ravel()[peaks], kind="stable")]
    places = field.pixels.centers[:, peaks]
    gaps = [separation(places[:, :n], places[:, n]).min(initial=np.inf) for n in range(len(peaks))]
    return np.asarray(peaks[np.array(gaps) >= search.min_separation])


def _name(location: Location, state: FitState) -> str:
    """As fermipy names a source: its position, truncated."""
    hours, tenths = divmod(int(location.ra * 40), 600)
    dec, minutes = divmod(int(abs(location.dec) * 60), 60)
    sign = "-" if location.dec < 0 else "+"
    name = f"PS J{hours:02}{tenths / 10:04.1f}{sign}{dec:02}{minutes:02}"
    while name in state.terms:
        name += "+"
    return name


def find_sources(state: FitState, search: "SourceSearch") -> dict[str, Location]:
    """Add a power law at each peak of the TS map, until a new map yields none.

    New sources lie `min_separation` deg or more apart. A peak near a source that was added after
    the map was made must still reach `min_ts` with that source in the model.
    """
    field, places, index = state.field, np.empty((3, 0)), search.index
    found: dict[str, Location] = {}
    with progress("Finding sources") as advance:
        while True:
            scan, before = ts_map(state, index), len(found)
            for peak in _peaks(field, scan.ts, search):
                direction = field.pixels.centers[:, peak]
                doubtful = (separation(places[:, before:], direction) < MAX_KERNEL_RADIUS).any()
                trial = trial_source(field, _TRIAL, direction, scan.prefactor.flat[peak], index)
                trial = _add_fitted(state, trial)
                real = not doubtful or state.ts(_TRIAL) >= search.min_ts
                location = locate(state, _TRIAL) if real else None
                state.remove(_TRIAL)
                if location is None:
                    continue
                point = Point(location.ra, location.dec)
                if (separation(places, point.center) >= search.min_separation).all():
                    name = _name(location, state)
                    _add_fitted(state, replace(trial, name=name, spatial=point))
                    found[name], places = location, np.c_[places, point.center]
                    advance(1)
            if len(found) == before:
                return found


def _add_fitted(state: FitState, source: Source) -> Source:
    state.add(source)
    state.fit({source.name: source.spectrum.norm_and_shape})
    return state.term(source.name).source
