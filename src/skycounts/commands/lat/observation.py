"""From the `data` and `selection` sections to photons and an instrument that belong together."""

from dataclasses import asdict
from typing import Any

from skycounts.commands.settings.lat import FileSelection, InstrumentData
from skycounts.core.errors import InputError
from skycounts.lat.observation import Observation
from skycounts.lat.pointing.filters import STANDARD_FILTER
from skycounts.lat.pointing.livetime import read_livetime
from skycounts.lat.pointing.spacecraft import Spacecraft
from skycounts.lat.response.energy_psf import read_psf
from skycounts.sky.maps.cubes import read_cube
from skycounts.sky.photons.coverage import Coverage
from skycounts.sky.photons.event_bits import ALL_TYPES
from skycounts.sky.photons.ft1 import PhotonFiles
from skycounts.sky.photons.gti import read_good_times


def open_observation(data: InstrumentData, selection: FileSelection) -> Observation:
    """Open the files. Photons and spacecraft rows are read only when a field is taken."""
    if selection.filter not in (STANDARD_FILTER, "T") and not data.spacecraft:
        raise InputError("selection.filter acts on spacecraft files. Name them in data.spacecraft.")
    frame = data.exposure_frame
    return Observation(
        events=PhotonFiles(data.events) if data.events else None,
        cuts=selection.cuts(),
        spacecraft=Spacecraft(data.spacecraft) if data.spacecraft else None,
        condition=selection.filter,
        roi_cut=selection.roi_cut,
        good_times=read_good_times(selection.good_times) if selection.good_times else None,
        livetime=read_livetime(data.livetime) if data.livetime else None,
        nominal_exposure=f"{data.nominal_exposure!r} cm2 s" if data.nominal_exposure else None,
        caldb=data.caldb,
        irfs=data.irfs,
        exposure=read_cube(data.exposure, frame, must_agree=True) if data.exposure else None,
        psf=read_psf(data.psf) if data.psf else None,
        allow_zenith_mismatch=data.allow_zenith_mismatch,
    )


def describe(coverage: Coverage) -> dict[str, Any]:
    """The cuts and times of some photons, for `result.json`."""
    cuts = coverage.cuts
    return {
        "cone_deg": asdict(cuts.cone) if cuts.cone else None,
        "energy_gev": [limit / 1e3 for limit in cuts.energy],
        "time_s": coverage.times.span,
        "good_time_s": coverage.times.duration,
        "max_zenith_deg": cuts.zenith[1],
        "event_class": cuts.event_class,
        "event_types": cuts.event_type or ALL_TYPES,
    }
