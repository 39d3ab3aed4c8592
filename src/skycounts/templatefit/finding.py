"""Find point sources that the model lacks, and place them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from skycounts.core.arrays import Floats, Ints
from skycounts.core.progress import progress
from skycounts.emission.sources.source import Source
from skycounts.emission.sources.spatial_forms import Point
from skycounts.lat.folding.point_images import PointImage
from skycounts.sky.sphere import lon_lat, separation
from skycounts.templatefit.field import BinnedField
from skycounts.templatefit.fit_state import FitState
from skycounts.templatefit.profiles.position import map_position
from skycounts.templatefit.tsmap import MAX_KERNEL_RADIUS, trial_source, ts_map

if TYPE_CHECKING:
    from skycounts.templatefit.procedure import SourceSearch

_TRIAL = "\0trial"  # a name that no model holds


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


def _locate(state: FitState, name: str) -> Location:
    """Of a point source, with all spectra held fixed."""
    term = state.term(name)
    assert isinstance(term.folded.image, PointImage)
    scan = map_position(state.field, term.folded.image, term.counts, state.without(name))
    ra, dec = lon_lat(scan.direction(scan.mean))
    radius = np.degrees(scan.radius(scan.mean, 0.95) * scan.half_width)
    return Location(float(ra), float(dec), float(radius) if scan.fits_the_source else np.nan)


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
                location = _locate(state, _TRIAL) if real else None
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
