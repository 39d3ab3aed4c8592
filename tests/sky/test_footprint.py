"""Photons that were cut without a trace in the header do not pass for empty sky."""

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from synthetic_lat import photon_rows, write_events

from skycounts import lat, sky
from skycounts.core.errors import InputError

RNG = np.random.default_rng(3)
CENTER = SkyCoord(150, 0, unit="deg")
COUNT = 18_500  # 30 in each square degree
OFFSET = np.degrees(np.arccos(RNG.uniform(np.cos(np.radians(14)), 1, COUNT)))
PLACES = CENTER.directional_offset_by(RNG.uniform(0, 360, COUNT) * u.deg, OFFSET * u.deg)
ENERGY = 10 / RNG.uniform(0.02, 1, COUNT) * u.GeV
BINS = sky.EnergyBins.logarithmic("10 GeV", "500 GeV", 4)
FIELD = sky.Cone(151.6, 0, 10)
CUTS = {
    "cone": OFFSET < 10,
    "box": (np.abs(PLACES.ra.deg - 150) < 9) & (np.abs(PLACES.dec.deg) < 9),
    "latitude": PLACES.galactic.b.deg > CENTER.galactic.b.deg - 5,
    "mask": PLACES.separation(SkyCoord(148, 3, unit="deg")).deg > 2.5,
}


def photons(keep, cone=None):
    return sky.Photons.from_arrays(PLACES[keep], ENERGY[keep], cone=cone)


@pytest.mark.parametrize("stated", [None, sky.Cone(150, 0, 14)])
@pytest.mark.parametrize("cut", CUTS)
def test_a_cut_out_is_refused(cut, stated):
    grid = sky.WcsGrid.around(FIELD.center, 17.5, 0.1)
    with pytest.raises(InputError, match="sky without any photon"):
        photons(CUTS[cut], stated).require_coverage(FIELD, BINS.range)
    with pytest.raises(InputError, match="sky without any photon"):
        lat.bin_photons(photons(CUTS[cut], stated), grid, BINS)


def test_the_part_that_is_filled_can_be_used():
    photons(OFFSET < 14).require_coverage(FIELD, BINS.range)
    photons(CUTS["cone"]).require_coverage(sky.Cone(150, 0, 10), BINS.range)
    stated = photons(CUTS["cone"], sky.Cone(150, 0, 10))
    for grid in sky.WcsGrid.around(CENTER, 30, 0.2), sky.HealpixGrid(64):
        assert lat.bin_photons(stated, grid, BINS).values.sum() == len(stated)
        with pytest.raises(InputError, match="sky without any photon"):
            lat.bin_photons(photons(CUTS["cone"]), grid, BINS)


def test_sky_that_fades_is_not_taken_for_a_cut():
    for scale in 0.7, 1.5, 3:
        keep = RNG.random(COUNT) < 0.02 + np.exp(-np.abs(PLACES.dec.deg) / scale)
        photons(keep).require_coverage(FIELD, BINS.range)


@pytest.mark.parametrize(
    ("low", "high", "message"), [(20, 500, "below about 2[01]"), (10, 50, "above")]
)
def test_a_cut_in_energy_is_refused(tmp_path, low, high, message):
    rows = photon_rows(COUNT)
    rows["RA"], rows["DEC"], rows["ENERGY"] = PLACES.ra.deg, PLACES.dec.deg, 1e3 * ENERGY.value
    rows = rows[(low < ENERGY.value) & (high > ENERGY.value)]
    cut = sky.read_photons(write_events(tmp_path / "cut.fits", rows))
    with pytest.raises(InputError, match=message):
        cut.require_coverage(FIELD, BINS.range)
    with pytest.raises(InputError, match=message):
        lat.bin_photons(cut, sky.WcsGrid.around(CENTER, 10, 0.5), BINS)
    cut.require_coverage(FIELD, [low, high] * u.GeV)
