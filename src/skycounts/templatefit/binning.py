"""From photons and an instrument to a field that can be fitted."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from skycounts.core.arrays import frozen
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import single_threaded_blas
from skycounts.emission.diffuse.cubes import SpectrumTable
from skycounts.lat.binning import bin_photons
from skycounts.lat.folding.local_response import Channel, LocalResponse
from skycounts.lat.response.instrument import Instrument
from skycounts.sky.energy import EnergyBins
from skycounts.sky.maps.wcs import WcsGrid
from skycounts.sky.photons.event_bits import type_label
from skycounts.sky.photons.photon_list import Photons
from skycounts.templatefit.field import BinnedField, require_size


@single_threaded_blas()
def bin_field(
    photons: Photons,
    instrument: Instrument,
    grid: WcsGrid,
    bins: EnergyBins,
    *,
    components: Mapping[int, SpectrumTable | None] | None = None,
    dispersion: bool = True,
) -> BinnedField:
    """Count `photons` on `grid`. Pixels that are not wholly inside their cone are masked.

    Parameters
    ----------
    photons, instrument
        Of the same events and times.
    grid, bins
        The pixels, and the bins of measured energy.
    components
        Splits the instrument's event types, by their masks, into sets that are fitted jointly.
        Each has an isotropic spectrum of its own, or None for the model's.
    dispersion
        Whether the model is folded through the energy dispersion.
    """
    require_size(grid.shape, len(bins) * len(components or [None]))
    selections = [(photons, Channel(instrument))]
    if components:
        union = np.bitwise_or.reduce(list(components))
        if not sum(components) == union == instrument.event_types:
            raise InputError(
                f"the components must share out the selected event types, "
                f"{type_label(instrument.event_types)}, each once. Change event_types to match."
            )
        selections = [
            (photons.of_types(mask), Channel(_of_types(instrument, mask), table))
            for mask, table in components.items()
        ]
    counts = np.concatenate([bin_photons(some, grid, bins).values for some, _ in selections])
    response = LocalResponse([channel for _, channel in selections], grid.center, bins, dispersion)
    cones = [cone for cone in (photons.cone, photons.within) if cone]
    return BinnedField.from_counts(grid, response, frozen(counts), *cones)


def _of_types(instrument: Instrument, mask: int) -> Instrument:
    if mask == instrument.event_types:
        return instrument
    if mask.bit_count() == 1 or not instrument.responses:
        return instrument.by_type()[mask]
    instrument.by_type()  # raises if stored products cannot be split
    types = tuple(kind for kind in instrument.responses.types if kind.mask & mask)
    return Instrument(replace(instrument.responses, types=types), instrument.livetime)
