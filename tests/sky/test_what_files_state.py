"""A unit, frame or layout that a FITS file states is honoured or refused."""

import gzip

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from synthetic_lat import SOURCE, photon_rows, write_events

from skycounts import emission, lat, sky
from skycounts.core.errors import InputError, OutputError

GRID = sky.HealpixGrid(1)
PLACE = SkyCoord(40, 10, unit="deg")
ROWS = photon_rows(200)


def write_table(path, columns, name="SKYMAP", others=(), **keywords):
    header = fits.Header({"NSIDE": 1, "ORDERING": "RING", "COORDSYS": "GAL"} | keywords)
    table = fits.BinTableHDU(Table(columns), header, name=name)
    fits.HDUList([fits.PrimaryHDU(), table, *others]).writeto(path)
    return path


def change(path, hdu, **keywords):
    with fits.open(path, mode="update") as hdus:
        hdus[hdu].header.update(keywords)
    return path


def test_sparse_bands_stay_apart(tmp_path):
    rows = {"PIX": [*range(12), *range(6)], "CHANNEL": [0] * 12 + [1] * 6}
    rows["VALUE"] = [5.0] * 12 + [1.0] * 6
    bands = Table({"E_MIN": [1, 10, 50] * u.GeV, "E_MAX": [10, 50, 99] * u.GeV})
    keywords = {"INDXSCHM": "SPARSE", "BANDSHDU": "BANDS"}
    others = [fits.BinTableHDU(bands, name="BANDS")]
    path = write_table(tmp_path / "a.fits", rows, others=others, **keywords)
    assert sky.read_cube(path).values.tolist() == [[5] * 12, [1] * 6 + [0] * 6, [0] * 12]
    with pytest.raises(InputError, match="VALUE holds 3 maps"):
        sky.read_healpix(path, column="VALUE")
    with pytest.raises(InputError, match="sparse=False"):
        sky.read_cube(change(path, 1, HPX_REG="DISK(0,0,10)"))


@pytest.mark.parametrize(
    ("columns", "keywords", "message"),
    [
        ({"PIXEL": [3, 3], "A": [1, 2]}, {}, "more than once"),
        ({"A": [1, 2]}, {"HPX_REG": "DISK(0,0,10)"}, "column PIXEL"),
        ({"PIX": [0, 1], "A": [1, 2]}, {"INDXSCHM": "LOCAL"}, "column PIXEL"),
        ({"A": np.ones(12)}, {"COORDSYS": "ECL"}, "unknown frame"),
    ],
)
def test_pixels_that_cannot_be_placed_are_refused(tmp_path, columns, keywords, message):
    with pytest.raises(InputError, match=message):
        sky.read_healpix(write_table(tmp_path / "a.fits", columns, **keywords))


def test_a_header_that_contradicts_the_caller(tmp_path):
    path = write_table(tmp_path / "a.fits", {"A": np.arange(12)})
    assert sky.read_healpix(path, frame="icrs").grid.frame == "galactic"
    with pytest.raises(InputError, match="ordering as ring, but nested"):
        sky.read_healpix(path, ordering="nested", must_agree=True)
    sky.write_cube(tmp_path / "b.fits", sky.Cube(GRID, np.ones((1, 12)), [1, 2] * u.GeV))
    with pytest.raises(InputError, match="frame as galactic, but icrs"):
        sky.read_cube(tmp_path / "b.fits", "icrs", must_agree=True)


def test_maps_keep_their_unit_and_are_written_whole(tmp_path):
    path = tmp_path / "a.fits.gz"
    sky.write_healpix(path, GRID, {"A": np.ones(12) * u.m**2 * u.s})
    assert u.Unit(sky.read_healpix(path).unit) == "m2 s"
    assert gzip.decompress(path.read_bytes()).startswith(b"SIMPLE")
    with pytest.raises(OutputError, match="exists"):
        sky.write_healpix(path, GRID, {"A": np.ones(12)})


@pytest.mark.parametrize(
    ("stated", "frame"), [("EQ", "icrs"), ("GAL", "galactic"), ("", "galactic")]
)
def test_galprop_skymap2_in_either_frame(tmp_path, stated, frame):
    grid, nodes = sky.HealpixGrid(16, frame), np.array([1.0, 10, 100])
    north = 2 + grid.directions_in(np.arange(grid.size), frame="galactic")[2]
    nested = grid.ring_index(np.arange(grid.size), "nested")
    columns = {f"Bin{i}": north[nested] * (1e3 * node) ** -2 for i, node in enumerate(nodes)}
    energies = fits.BinTableHDU(Table({"Energy": nodes * u.GeV}), name="ENERGIES")
    keywords = {"NSIDE": 16, "ORDERING": "NESTED", "COORDSYS": stated}
    path = write_table(tmp_path / "a.fits", columns, "SKYMAP2", [energies], **keywords)
    found = emission.DiffuseBand(path, ["2 GeV", "4 GeV"]).intensity(np.eye(3))
    assert found == pytest.approx(np.array([2, 2, 3]) * (1 / 2e3 - 1 / 4e3), rel=2e-3)


def test_only_galprop_may_leave_out_the_frame_of_a_diffuse_cube(tmp_path):
    energies = fits.BinTableHDU(Table({"Energy": [1e3, 1e4]}), name="ENERGIES")
    columns = {"CHANNEL1": np.ones(12), "CHANNEL2": np.ones(12)}
    path = write_table(tmp_path / "a.fits", columns, "SKYMAP", [energies])
    fits.delval(path, "COORDSYS", ext=1)
    with pytest.raises(InputError, match="Set COORDSYS"):
        emission.read_map_cube(path)


def test_units_and_equinox_of_an_image():
    keywords = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 1, "CRPIX2": 1}
    keywords |= {"CUNIT1": "arcmin", "CRVAL1": 2400, "CDELT1": -6, "CRVAL2": 10, "CDELT2": 0.1}
    grid = sky.WcsGrid(keywords, (3, 3))
    assert (grid.pixel_size, *grid.position_of(PLACE)) == pytest.approx((0.1, 0, 0), abs=1e-9)
    for old in {"EQUINOX": 1950.0}, {"RADESYS": "FK4"}:
        with pytest.raises(InputError, match="Reproject it to J2000"):
            sky.WcsGrid(keywords | old, (3, 3))


def test_the_unit_of_an_exposure_cube(tmp_path):
    def exposure(unit):
        cube = sky.Cube(GRID, np.full((2, 12), 4e6), [1, 9] * u.GeV)
        sky.write_cube(tmp_path / "a.fits", cube, unit=unit, overwrite=True)
        return lat.Instrument(exposure_cube=sky.read_cube(tmp_path / "a.fits")).exposure(PLACE, 2e3)

    assert [*exposure("m2 s"), *exposure("")] == pytest.approx([4e10, 4e6])
    with pytest.raises(InputError, match="exposure file: its unit is 'cm2 s sr'"):
        exposure("cm2 s sr")


def test_the_units_of_a_psf_file(tmp_path):
    arcmin = np.linspace(0, 120, 200)
    density = np.exp(-0.5 * (arcmin / 12) ** 2)
    table = Table({"Energy": [1] * u.GeV, "Exposure": [2] * u.m**2 * u.s, "Psf": [density]})
    tables = ("PSF", table), ("THETA", Table({"Theta": arcmin * u.arcmin}))
    hdus = [fits.PrimaryHDU(), *(fits.BinTableHDU(table, name=name) for name, table in tables)]
    fits.HDUList(hdus).writeto(tmp_path / "a.fits")
    psf = lat.read_psf(tmp_path / "a.fits")
    assert (*psf.energy, *psf.exposure) == (1e3, 2e4)
    assert psf.outside(0.2) == pytest.approx([np.exp(-0.5)], rel=1e-3)


def test_the_energies_of_a_cube_must_fit_its_maps(tmp_path):
    maps = {"A1": np.ones(12), "A2": np.ones(12)}
    for name, table, message in (
        ("EBOUNDS", {"E_MIN": [1, 5], "E_MAX": [2, 9]}, "gaps"),
        ("ENERGIES", {"Energy": [1, 2, 3]}, "2 maps, but 3 rows"),
    ):
        others = [fits.BinTableHDU(Table(table), name=name)]
        with pytest.raises(InputError, match=message):
            sky.read_cube(write_table(tmp_path / name, maps, others=others))


def test_the_units_of_a_photon_file(tmp_path):
    path = write_events(tmp_path / "a.fits", ROWS, cuts=[SOURCE, ("ENERGY", "0.1:300")])
    assert sky.read_photons(change(path, 1, DSUNI2="GeV")).coverage[0].cuts.energy == (100, 3e5)
    with pytest.raises(InputError, match="column ENERGY is in 'GeV'"):
        sky.read_photons(change(path, 1, TUNIT1="GeV"))


@pytest.mark.parametrize(
    "keywords", [{"DIFRSP0": "P6_V3_DIFFUSE__GAL_v02"}, {"TTYPE13": "CTBCLASSLEVEL"}]
)
def test_pass_6_is_refused_by_name(tmp_path, keywords):
    path = write_events(tmp_path / "a.fits", ROWS, cuts=[], version="NONE")
    with pytest.raises(InputError, match=r"these are Pass 6 .*Only Pass 8"):
        sky.read_photons(change(path, 1, **keywords))


def test_two_processings_of_a_week_are_not_both_used(tmp_path):
    newer = ROWS.copy()
    newer["ENERGY"] *= 1.01
    for names in ("lat_photon_weekly_w009_p303_v002", "lat_photon_weekly_w009_p305_v001"), "ab":
        for name, rows in zip(names, (ROWS, newer), strict=True):
            write_events(tmp_path / f"{name}.fits", rows)
    assert sky.read_photons(tmp_path / "lat_*").energy.tolist() == newer["ENERGY"].tolist()
    with pytest.raises(InputError, match="two processings"):
        sky.read_photons(tmp_path / "?.fits")
    with pytest.raises(InputError, match="two processings"):
        sky.write_store(tmp_path / "store", sky.PhotonFiles(tmp_path / "?.fits"), sky.Cuts())


def test_another_missions_caldb_is_named(tmp_path, monkeypatch):
    (tmp_path / "data/swift").mkdir(parents=True)
    monkeypatch.setenv("CALDB", str(tmp_path))
    with pytest.raises(InputError, match=r"another mission's\?.*data:caldb"):
        lat.read_responses("P8R3_SOURCE_V3")


@pytest.mark.parametrize("date", ["2008-12-31T23:59:59", "2009-01-01T00:00:00", "2021-06-12T06:00"])
def test_mission_time_counts_leap_seconds(date):
    leaps = {"2008": 1, "2009": 2, "2021": 5}[date[:4]]
    seconds = (np.datetime64(date, "s") - np.datetime64("2001-01-01")).astype(float)
    assert sky.mission_time(date) == seconds + leaps
    assert sky.mission_mjd(seconds + leaps) == pytest.approx(51910 + seconds / 86400, abs=1e-9)
    assert sky.mission_time("MJD 51911.5") == 129_600


def test_photons_that_astropy_saved_keep_their_classes_and_types(tmp_path):
    original = write_events(tmp_path / "original.fits", photon_rows(500))
    with fits.open(original) as hdus:
        hdus["EVENTS"] = fits.table_to_hdu(Table.read(original, hdu="EVENTS"))
        hdus.writeto(saved := tmp_path / "saved.fits")
    assert "32L" in fits.getheader(saved, "EVENTS")["TFORM*"].values()
    front = sky.read_photons(original, event_types="FRONT")
    assert 0 < len(front) < 500
    sky.write_store(tmp_path / "store.fits", sky.PhotonFiles(saved), sky.select_cuts())
    for files in saved, [saved, original], tmp_path / "store.fits":
        photons = sky.read_photons(files, event_types="FRONT")
        order = np.argsort(photons.time)
        assert photons.event_type[order].tolist() == front.event_type.tolist()
        assert photons.event_class[order].tolist() == front.event_class.tolist()
