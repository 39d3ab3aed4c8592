import gzip

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

CENTER = SkyCoord(359.5, 10, unit="deg")


def write_events(path, start, stop):
    """The photons between two times of one fixed simulated list, as the data server sends them."""
    rng, size = np.random.default_rng(0), 20_000
    where = CENTER.directional_offset_by(
        rng.uniform(0, 360, size) * u.deg, 6 * np.sqrt(rng.random(size)) * u.deg
    )
    columns = {"ENERGY": 500 * 400 ** rng.random(size), "RA": where.ra.deg, "DEC": where.dec.deg}
    columns |= {
        "L": where.galactic.l.deg,
        "B": where.galactic.b.deg,
        "ZENITH_ANGLE": rng.uniform(0, 110, size),
    }
    table = Table({name: values.astype("f4") for name, values in columns.items()})
    table["TIME"] = np.sort(rng.uniform(1000, 2000, size))
    events = fits.BinTableHDU(
        table[(table["TIME"] > start) & (table["TIME"] <= stop)], name="EVENTS"
    )
    cuts = {"POS(RA,DEC)": "circle(359.5,10,6)", "ENERGY": "500:200000"}
    events.header.update(PASS_VER="P8R3", NDSKEYS=2)
    for index, (kind, value) in enumerate(cuts.items(), 1):
        events.header.update({f"DSTYP{index}": kind, f"DSVAL{index}": value})
    times = fits.BinTableHDU(Table({"START": [start * 1.0], "STOP": [stop * 1.0]}), name="GTI")
    fits.HDUList([fits.PrimaryHDU(), events, times]).writeto(path)
    return table


def write_catalog(path, ra, dec):
    table = Table({"Source_Name": [f"S{i}" for i in range(len(ra))], "RAJ2000": ra, "DEJ2000": dec})
    fits.BinTableHDU(table, name="LAT_Point_Source_Catalog").writeto(path, overwrite=True)


@pytest.fixture
def config(tmp_path):
    write_events(tmp_path / "all.fits", 1000, 2000)
    write_catalog(tmp_path / "catalog.fit", [2.0], [11.0])
    return {
        "data": {"events": "all.fits"},
        "energy_bins": 4,
        "catalog": "catalog.fit",
        "targets": [{"name": "<b>=1+1", "ra": "359.5 deg", "dec": 10}],
        "sampling": {"field_radius": 6, "draws": 20_000},
        "models": ["E1", "E2"],
    }


@pytest.mark.parametrize(
    "events",
    ["my photons/PH*", ["my photons/PH1.fits.gz", "my photons/PH0.fits", "all.fits"], "@list.txt"],
)
def test_overlapping_files_count_each_photon_once(cli, config, tmp_path, events):
    (tmp_path / "my photons").mkdir()
    write_events(tmp_path / "my photons/PH0.fits", 1000, 1700)
    table = write_events(tmp_path / "my photons/PH1.fits.gz", 1400, 2000)
    (tmp_path / "list.txt").write_bytes(
        b"\xef\xbb\xbfmy photons/PH1.fits.gz\r\n\r\nmy photons/PH0.fits \r\n"
    )
    [whole] = cli.result("background", config)["targets"]
    [parts] = cli.result("background", config | {"data": {"events": events}}, "--overwrite")[
        "targets"
    ]
    assert parts == whole
    near = SkyCoord(table["RA"], table["DEC"], unit="deg").separation(CENTER).deg < 0.5
    energies = table["ENERGY"][near & (table["ZENITH_ANGLE"] <= 90)]
    assert whole["observed"] == np.histogram(energies, np.geomspace(1e3, 1e5, 5))[0].tolist()
    assert whole["models"]["E1"]["bic"] == -2 * whole["models"]["E1"]["log_likelihood"]
    assert "<b>" not in (cli.out / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sampling": {"field_radius": 7}}, "A radius of 6 deg would fit"),
        ({"targets": [{"name": "a", "ra": 359.5, "dec": 11.5}]}, "deg would fit"),
        ({"selection": {"energy": ["100 MeV", "100 GeV"]}}, "which hold 0.5 to"),
        ({"selection": {"energy": [1, 100]}}, "not a number with a unit"),
        ({"sampling": {"field_radius": 1.2}}, "no room for samples"),
        ({"sampling": {"field_radius": 6, "source_mask_radius": 9}}, "no room for samples"),
        ({"sampling": {"draws": 10**12}}, "draws must be between"),
        ({"sampling": {"feild_radius": 5}}, "Did you mean 'field_radius'?"),
        ({"models": ["E3"]}, "'E3'"),
        ({"data": {"events": "none*.fits"}}, "no file matches"),
        ({"catalog": "all.fits"}, "no table LAT_Point_Source_Catalog"),
    ],
)
def test_bad_input_gets_a_clear_error(cli, config, change, message):
    assert message in cli.error("background", config | change)


@pytest.mark.parametrize("length", [0, 100, 2880 * 3, 100_001, -2880, -5760])
@pytest.mark.parametrize("zipped", [False, True])
def test_truncated_photons_are_never_read_in_part(cli, config, tmp_path, length, zipped):
    whole = (tmp_path / "all.fits").read_bytes()
    (tmp_path / "all.fits").write_bytes((gzip.compress(whole) if zipped else whole)[:length])
    message = cli.error("background", config)
    assert "all.fits" in message
    assert "truncated" in message
