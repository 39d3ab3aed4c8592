"""From the LAT's photons to groups by energy and event type, each with its own PSF."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from skycounts.commands.fluxpdf.band_inputs import BandInputs
from skycounts.commands.pairs.settings import SourceSpectrum
from skycounts.core.errors import InputError
from skycounts.emission.sources.spectral_forms import log_quadrature
from skycounts.fluxpdf.pairs.channels import PhotonGroup
from skycounts.lat.observation import Observation
from skycounts.lat.response.instrument import Instrument
from skycounts.lat.response.responses import read_responses
from skycounts.sky.photons.event_bits import ALL_TYPES, PARTITIONS
from skycounts.sky.photons.photon_list import Photons
from skycounts.sky.sphere import Cone, separation

_POINTS_PER_DECADE = 2  # of the measured spectrum, if the configuration has one energy bin
_GROUPS_PER_DECADE = 4
_MARGIN = 3.0  # deg around the region, from which bright sources may shine in
_PLACES = 256  # at which the exposure is averaged


def photon_groups(
    label: str, band: BandInputs, spectrum: SourceSpectrum, points: bool
) -> list[PhotonGroup]:
    """One bin's groups, with shares in counts for a source of that very spectrum.

    With `points`, the bin gives several points of the measured spectrum.
    """
    files: Observation = band.lat_observation
    centers = band.observation.healpix.directions_in(band.observation.pixels)
    middle = centers.sum(axis=1) + 1e-9
    reach = float(separation(centers, middle := middle / np.linalg.norm(middle)).max()) + 1e-3
    cone, wider = (Cone.around(middle, r if reach < 90 else 180) for r in (reach, reach + _MARGIN))
    photons, places = files.photons(wider), centers[:, :: -(-centers.shape[1] // _PLACES)]
    low, high = files.coverage(cone).cuts.energy
    decades = np.log10(high / low)
    n_points = max(round(decades * _POINTS_PER_DECADE), 1) if points else 1
    per_point = max(round(decades * _GROUPS_PER_DECADE / n_points), 1)
    edges = np.geomspace(low, high, n_points * per_point + 1)
    step = np.clip(np.searchsorted(edges, photons.energy) - 1, 0, len(edges) - 2)
    gev = edges[::per_point] / 1e3
    labels = [f"{a:.3g}-{b:.3g} GeV" for a, b in pairwise(gev)] if points else [label]

    instruments, groups = _by_type(files.instrument(cone), photons, files.caldb), []
    times = photons.time
    for bit, instrument in instruments.items():
        of_type = np.flatnonzero(photons.event_type & bit if len(instruments) > 1 else step + 1)
        for index in range(len(edges) - 1):
            energy, widths = log_quadrature(edges[index : index + 2])
            exposure = instrument.exposure(places, energy)
            counts = widths * spectrum.density(energy) * exposure.mean(axis=1)
            usual = np.argsort(exposure[-1])[exposure.shape[1] // 2]
            psf = instrument.psf(places[:, usual], energy).mean(counts + 1e-300)
            chosen = of_type[step[of_type] == index]
            groups.append(
                PhotonGroup(
                    photons.directions[:, chosen],
                    psf,
                    float(counts.sum()),
                    label=labels[index // per_point],
                    energy_bin=label,
                    times=times[chosen],
                )
            )
    return groups


def _by_type(
    instrument: Instrument, photons: Photons, caldb: str | Path | None
) -> dict[int, Instrument]:
    """By the quarters of the PSF if the photons and the responses have them."""
    if instrument.exposure_cube or instrument.psf_table or not instrument.responses:
        return {instrument.event_types: instrument}
    quarters = PARTITIONS["PSF"]
    if instrument.event_types == ALL_TYPES and (photons.event_type & quarters).all():
        with suppress(InputError):  # CALDB may hold front and back alone
            responses = read_responses(instrument.responses.name, caldb, quarters)
            instrument = Instrument(responses, instrument.livetime)
    if not (photons.event_type & instrument.event_types).all():
        return {instrument.event_types: instrument}
    return instrument.by_type()
