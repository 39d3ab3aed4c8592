"""What the files of a fit say about themselves, and the slips that their maps show."""

import astropy_healpix
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from shared_data import SHARED, needs_data
from small_sky import GRID, write_small_sky

from skycounts import InputError, fluxpdf, sky
from skycounts.commands.fluxpdf.settings.fit import FitConfig
from skycounts.commands.fluxpdf.settings.sky import changed
from skycounts.commands.fluxpdf.sky_models import SkyModels
from skycounts.sky.frames import rotate

PIXELS = np.arange(GRID.size)
NESTED = astropy_healpix.HEALPix(GRID.nside).nested_to_ring(PIXELS)
EQUATORIAL = GRID.pixels_at(rotate(GRID.vectors(PIXELS), "icrs", "galactic"))


@pytest.fixture
def config(tmp_path):
    return write_small_sky(tmp_path)


@pytest.fixture
def model(cli, config):
    def build(changes, names=("diffuse",)):
        [built] = (
            SkyModels(FitConfig.read(cli.write(changed(config, changes))))
            .model(names)
            .bins.values()
        )
        return built

    return build


def write_map(path, values, unit=None, **keywords):
    header = {"NSIDE": GRID.nside, "ORDERING": "RING", "COORDSYS": "G"} | keywords
    column = fits.Column("VALUE", "D", unit, array=values)
    fits.BinTableHDU.from_columns([column], fits.Header(header)).writeto(path, overwrite=True)


RADII = np.linspace(0, 2.5, 60)
PROFILE = np.exp(-0.5 * (RADII / 0.5) ** 2)


@pytest.mark.parametrize(
    ("titles", "columns"),
    [
        ("", [RADII, PROFILE]),
        ("radius_arcmin brightness", [60 * RADII, PROFILE]),
        ("# theta [rad]  dP/dOmega [1/sr]", [np.radians(RADII), PROFILE]),
        ("psf r_arcsec", [PROFILE, 3600 * RADII]),
    ],
)
def test_a_psf_table_is_read_in_its_own_units(model, tmp_path, titles, columns):
    np.savetxt(tmp_path / "psf.txt", np.transpose(columns), header=titles, comments="")
    psf = model({"psf": {"table": "psf.txt"}}).observation.psf
    assert psf.outside(0.5) == pytest.approx(np.exp(-0.5), rel=1e-3)


@pytest.mark.parametrize(
    ("titles", "values", "message"),
    [
        ("", 1 - PROFILE, "within each radius"),
        ("", RADII * PROFILE, "in each ring"),
        ("radius containment", PROFILE, "not clear"),
        ("energy_MeV psf", PROFILE, "not clear"),
        ("# the radius is in arcmin", PROFILE, "arcmin"),
    ],
)
def test_a_table_of_something_else_is_no_psf(model, tmp_path, titles, values, message):
    np.savetxt(tmp_path / "psf.txt", np.c_[RADII, values], header=titles, comments="")
    with pytest.raises(InputError, match=message):
        model({"psf": {"table": "psf.txt"}})


def test_maps_are_read_in_their_own_units(model, tmp_path):
    exposure, diffuse = (np.load(tmp_path / f"{name}.npy") for name in ("exposure", "diffuse"))
    write_map(tmp_path / "exposure.fits", exposure / 1e4, "m2 s")
    write_map(tmp_path / "sr.fits", diffuse / exposure * GRID.size / (4 * np.pi), "ph/cm2/s/sr")
    write_map(tmp_path / "m2.fits", diffuse / exposure * 1e4, "m-2 s-1")
    write_map(tmp_path / "counts.fits", diffuse, "counts/pixel")
    for name, units in ("sr", "flux"), ("m2", "flux"), ("counts", "counts"):
        changes = {"components": {"diffuse": {"template": f"{name}.fits", "units": units}}}
        built = model(changes | {"data": {"exposure": "exposure.fits"}})
        assert built.mean_maps([])["diffuse"] == pytest.approx(diffuse[built.observation.pixels])
    assert built.observation.mean_exposure == pytest.approx(5e10, rel=0.01)


@pytest.mark.parametrize(
    ("unit", "changes", "message"),
    [
        ("cm2", {"data": {"exposure": "map.fits"}}, "exposure: its unit is 'cm2'"),
        ("cm-2 s-1", {"data": {"counts": "map.fits"}}, "counts: its unit"),
        ("cm-2 s-1 sr-1", {"components": {"diffuse": {"template": "map.fits"}}}, "units to flux"),
        ("ct", {"components": {"diffuse": {"template": "map.fits", "units": "flux"}}}, "to counts"),
        (
            "cm-2 s-1 sr-1 MeV-1",
            {"components": {"diffuse": {"template": "map.fits", "units": "flux"}}},
            "cannot be converted",
        ),
    ],
)
def test_a_map_of_another_quantity_is_refused(model, tmp_path, unit, changes, message):
    write_map(tmp_path / "map.fits", np.ones(GRID.size), unit)
    with pytest.raises(InputError, match=message):
        model(changes)


def test_a_header_that_contradicts_the_configuration(cli, model, tmp_path):
    diffuse = np.load(tmp_path / "diffuse.npy")
    write_map(tmp_path / "nested.fits", diffuse[NESTED], ORDERING="NESTED")
    built = model({"components": {"diffuse": {"template": "nested.fits"}}})  # `ring` is for arrays
    assert built.mean_maps([])["diffuse"] == pytest.approx(diffuse[built.observation.pixels])
    alone = {
        "data": {"nside": 32, "ordering": "ring"},
        "psf": "none",
        "components": {"a": {"template": "nested.fits"}},
    }
    assert "its header gives the ordering as nested" in cli.error("fit", alone)


@pytest.mark.parametrize(
    ("name", "order", "changes", "message"),
    [
        ("halo", NESTED, {}, "halo: its ordering is likely wrong.*read as nested"),
        ("halo", PIXELS, {"ordering": "nested"}, "ordering is likely wrong.*read as ring"),
        ("diffuse", EQUATORIAL, {}, "diffuse: its frame is likely wrong.*read as icrs"),
    ],
)
def test_a_wrong_layout_is_named(model, tmp_path, name, order, changes, message):
    np.save(tmp_path / f"{name}.npy", np.load(tmp_path / f"{name}.npy")[order])
    with pytest.raises(InputError, match=message):
        model({"data": changes}, [name])
    assert model({"data": changes | {"check_maps": False}}, [name]).template_names == [name]


def test_a_mask_the_wrong_way_round_is_named():
    rng = np.random.default_rng(0)
    sources = rng.random(GRID.size) < 0.05
    counts, mask, inverse = (
        sky.HealpixMap(values, frame="galactic", ordering="ring")
        for values in (rng.poisson(5 + 10 * sources), sources, ~sources)
    )
    for masks in {"exclude": [mask]}, {"include": [inverse]}:
        right = fluxpdf.Observation(counts, psf=None, region=sky.Region(**masks))
        assert len(right) == np.sum(~sources)
    for masks in {"include": [mask]}, {"exclude": [inverse]}:
        with pytest.raises(InputError, match="its sense is likely wrong"):
            fluxpdf.Observation(counts, psf=None, region=sky.Region(**masks))


def test_sky_without_data_is_not_fitted_as_empty(cli, config, tmp_path):
    counts = np.random.default_rng(0).poisson(40, GRID.size) * sky.Region(radius=18).mask(GRID)
    np.save(tmp_path / "counts.npy", counts)
    assert "without any photon" in cli.error("fit", config)


def test_the_files_of_a_simulated_sky_say_so(cli, config, tmp_path):
    write_map(tmp_path / "mock.fits", np.load(tmp_path / "counts.npy"), SIMULATE=True)
    config["data"]["counts"], config["models"] = "mock.fits", {"m": ["diffuse", "sources"]}
    cli.result("fit", config | {"flux_thresholds": 1e-10})
    assert sky.read_healpix(cli.out / "maps-1.fits", column="COUNTS").simulated
    for name in "posterior-1", "source-counts-1":
        assert Table.read(cli.out / f"{name}.ecsv").meta["SIMULATE"]


LAT, CENTER = SHARED / "data/lat", {"ra": 94.3, "dec": -7.8}
FROM_PHOTONS = {
    "data": {
        "photons": {
            "events": str(LAT / "km3-field/PH*"),
            "nominal_exposure": "6e11 cm2 s",
            "caldb": str(LAT / "caldb"),
        },
        "nside": 128,
    },
    "energy_bins": ["2 GeV", "5 GeV", "20 GeV"],
    "catalog": str(LAT / "4fgl/gll_psc_v35.fit.gz"),
    "region": {"center": CENTER, "radius": 5, "mask_sources": True},
    "components": {
        "flat": {"template": "uniform", "norm": {"uniform": [0, 100]}},
        "known": {"template": "catalog"},
        "sources": {
            "population": "uniform",
            "total_counts": {"uniform": [0, 1000]},
            "breaks": [10],
            "slopes": [4, 1],
        },
    },
}


@needs_data
def test_energy_bins_in_one_line(cli):
    config = FitConfig.read(cli.write(FROM_PHOTONS))
    joint = SkyModels(config).model(config.component_names)
    assert set(joint.parameters.names) == {
        "flat.norm[2-5 GeV]",
        "flat.norm[5-20 GeV]",
        "sources.total_counts",
        "sources.brightness[5-20 GeV]",
    }
    low, high = (model.observation for model in joint.bins.values())
    assert set(low.pixels) < set(high.pixels)  # the masks follow each bin's PSF
    whole = {**FROM_PHOTONS, "energy_bins": ["2 GeV", "20 GeV"]}
    [one] = SkyModels(FitConfig.read(cli.write(whole))).bands.values()
    region = np.isin(np.arange(12 * 128**2), low.pixels)
    counts = low.counts + high.elsewhere(region).counts
    np.testing.assert_array_equal(one.observation.elsewhere(region).counts, counts)
    fixed = changed(FROM_PHOTONS, {"components": {"flat": {"norm": 3}}})
    assert "'flat' would be as bright in every bin" in cli.error("fit", fixed)


def test_free_shapes_are_shared_between_bins(cli, config):
    halo = {"dark_matter": {"halo": {"slope": {"uniform": [0.9, 1.1]}}}}
    config["components"] |= {
        "halo": halo,
        "diffuse": {"mixture": {"a": "diffuse.npy", "b": {"diffuse": "analytic"}}},
    }
    config |= {"energy_bins": {"low": {}, "high": {}}, "psf": "none"}
    models = SkyModels(FitConfig.read(cli.write(config)))
    whole, split = (models.model(["diffuse", "halo"], names) for names in ([], ["halo"]))
    assert whole.parameters.names == ("diffuse.mix.1", "halo.slope")
    assert split.parameters.names == ("diffuse.mix.1", "halo north.slope", "halo south.slope")
    halves = split.bins["low"].mean_maps([0.5, 1.03, 1.03])
    halo = whole.bins["low"].mean_maps([0.5, 1.03])["halo"]
    assert halves["halo north"] + halves["halo south"] == pytest.approx(halo)
    assert halo.mean() == pytest.approx(1)
