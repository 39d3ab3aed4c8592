"""Photons that were cut without a trace in the header do not pass for empty sky."""

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from synthetic_lat import DAY, T0, photon_rows, write_events

from skycounts import lat, sky
from skycounts.commands.settings.lat import Selection
from skycounts.core.errors import InputError
from skycounts.sky.photons.footprint import require_filled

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


def test_a_sparse_cut_out_is_refused_unless_the_time_is_too_short_to_expose_all_sky():
    field = sky.Cone(155, 0, 10)
    sparse = photons(CUTS["cone"] & (np.arange(COUNT) % 30 == 0)).directions
    with pytest.raises(InputError, match="sky without any photon"):
        require_filled(sparse, field, 365 * DAY)
    require_filled(sparse, field, 3600)


@pytest.mark.parametrize("seconds", [1e3, 1e8])
@pytest.mark.parametrize("width", [0.1, 0.3, 1])
def test_a_bright_source_on_dark_sky_is_not_taken_for_a_cut(width, seconds):
    rng = np.random.default_rng(1)
    for count in 100, 500, 2500:
        offsets = np.minimum(width * np.sqrt(rng.random(count) ** (-1 / 1.5) - 1), 90)
        places = CENTER.directional_offset_by(rng.uniform(0, 360, count) * u.deg, offsets * u.deg)
        require_filled(places.cartesian.xyz.value, sky.Cone(150, 0, 10), seconds)


def test_the_user_can_vouch_for_the_files(tmp_path):
    rows = photon_rows(COUNT)
    rows["RA"], rows["DEC"], rows["ENERGY"] = PLACES.ra.deg, PLACES.dec.deg, 1e3 * ENERGY.value
    rows = rows[CUTS["cone"] & (ENERGY.value > 20)]
    files = sky.PhotonFiles(write_events(tmp_path / "cut.fits", rows, [(T0, T0 + DAY)]))
    doubted, vouched = (Selection(energy=["10 GeV", "1 TeV"], complete=c).cuts() for c in (0, 1))
    with pytest.raises(InputError, match=r"selection\.complete: true"):
        files.read(doubted).require_coverage(FIELD, BINS.range)
    files.read(vouched).require_coverage(FIELD, BINS.range)
    grid = sky.HealpixGrid(64)
    for cube in (
        lat.bin_photons(files.read(vouched), grid, BINS),
        lat.bin_files(files, vouched, grid, BINS),
    ):
        assert cube.values.sum() == (rows["ZENITH_ANGLE"] <= 90).sum()
