"""Catalogues, images, free shapes and source counts."""

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from scipy import integrate, stats
from shared_data import SHARED, needs_data

from skycounts import emission, fluxpdf, inference, sky
from skycounts.fluxpdf.summaries import component_draws

GRID, BAND = sky.HealpixGrid(128), ["2 GeV", "20 GeV"]


def observe(grid=GRID, sigma=0.3, radius=5, **options):
    psf = sky.GaussianPSF(sigma) if sigma else None
    return fluxpdf.Observation(grid, psf=psf, region=sky.Region(radius=radius), **options)


def mean_map(observation, component, point=()):
    return fluxpdf.SkyModel(observation, {"a": component}).mean_maps(point)["a"]


def positions(grid, pixels):
    return SkyCoord(*grid.directions_in(pixels), representation_type="cartesian")


def power_laws(where, densities):
    """A catalogue of sources with dN/dE = density (E / 1 GeV)^-2, so 450 MeV times that in BAND."""
    size, bare = len(densities), sky.Catalog.from_positions(where)
    columns = {
        "SPECTRUMTYPE": np.full(size, "PowerLaw"),
        "EXTENDED_SOURCE_NAME": np.full(size, ""),
        "PIVOT_ENERGY": np.full(size, 1e3),
        "PL_FLUX_DENSITY": np.array(densities),
        "PL_INDEX": np.full(size, 2.0),
    }
    return sky.Catalog(bare.names, bare.directions, bare.extent, columns)


SOURCES = SkyCoord([1, 358, 100], [1.3, -2, 0], unit="deg", frame="galactic")
CATALOG = power_laws(SOURCES, [1e-11, 1e-12, 1e-10])


@pytest.mark.parametrize("frame", ["galactic", "icrs"])
def test_a_mask_follows_the_psf(frame):
    grid = sky.HealpixGrid(64, frame)
    centers = positions(grid, np.arange(grid.size))
    nearest = np.min([source.separation(centers).deg for source in SOURCES], axis=0)
    mask = fluxpdf.catalog_mask(CATALOG, grid, sky.GaussianPSF(1.0), containment=0.9)
    np.testing.assert_array_equal(mask.values, nearest < np.sqrt(-2 * np.log(0.1)))


def test_known_sources_keep_their_flux_and_get_the_psf():
    observation = observe(exposure=1e11, sigma=0.5)
    counts = mean_map(observation, fluxpdf.catalog_template(CATALOG, observation, BAND))
    assert counts.sum() == pytest.approx(1.1e-11 * 450 * 1e11, rel=1e-3)
    offset = SOURCES[0].separation(positions(GRID, observation.pixels)).deg
    spread = np.average(offset**2, weights=counts * (offset < 2.4))
    assert spread == pytest.approx(2 * 0.5**2 + GRID.pixel_size**2 / 6, rel=0.03)


def test_catalogue_counts():
    region = sky.Region(radius=5, exclude=[fluxpdf.catalog_mask(CATALOG, GRID, None)])
    table = fluxpdf.catalog_count_table(CATALOG, region, GRID, BAND)
    assert list(table["number_above"]) == [2, 1]
    assert table["flux_low"][0] < 4.5e-10 < table["flux_high"][0]
    widths = table["flux_high"] - table["flux_low"]
    assert np.sum(table["dn_df"] * widths) * np.pi * 25 == pytest.approx(2, rel=0.02)


@needs_data
def test_the_4fgl_matches_the_published_mask_and_template():
    catalog = sky.read_catalog(SHARED / "data/lat/4fgl/gll_psc_v35.fit.gz")
    folder = SHARED / "data/inner-galaxy/573w"
    counts, exposure = (
        sky.read_healpix(folder / f"fermidata_{name}.npy", frame="galactic", ordering="ring")
        for name in ("counts", "exposure")
    )
    psf = sky.KingPSF([0.112128, 0.187282], [7.82363, 3.61884], [0.748988])
    region = sky.Region(radius=25, min_abs_latitude=5)
    observation = fluxpdf.Observation(counts, exposure=exposure, psf=psf, region=region)
    archive = SHARED / "data/lat/4fgl/Extended_14years"
    known = fluxpdf.catalog_template(catalog, observation, BAND, extended_sources=archive)
    gas, compton = (np.load(folder / f"template_O{name}.npy") for name in ("pi", "ic"))
    maps = [gas, compton, np.load(folder / "template_bub.npy"), None]
    free = inference.Uniform(0, 20)
    parts = {f"{i}": fluxpdf.Template(values, free) for i, values in enumerate(maps)}
    parts["known"] = fluxpdf.Template(known.map, free, units="flux")
    best = inference.maximize(fluxpdf.PixelLikelihood(fluxpdf.SkyModel(observation, parts)))
    assert best.values["known.norm"] == pytest.approx(1, abs=0.15)
    published = np.load(folder / "fermidata_pscmask_4fgl.npy")[observation.pixels] > 0
    mask = fluxpdf.catalog_mask(catalog, GRID, psf).values[observation.pixels] > 0
    assert mask[published].mean() > 0.85


def write_ball(path, sigma, step, frame, **keywords):
    """A Gaussian at l = 1, b = 0.5, whose brightness peaks at 1."""
    center = SkyCoord(1, 0.5, unit="deg", frame="galactic")
    grid = sky.WcsGrid.around(center, 10 * sigma, step, frame, "TAN")
    offset = center.separation(SkyCoord(*grid.directions, representation_type="cartesian")).deg
    header = grid.header()
    header.update(keywords)
    fits.writeto(path, np.exp(-0.5 * (offset / sigma) ** 2), header)
    return center


@pytest.mark.parametrize(
    ("sigma", "step", "frame"), [(0.03, 0.005, "galactic"), (1.5, 0.1, "icrs")]
)
def test_an_image_gets_the_exposure_and_the_psf(tmp_path, sigma, step, frame):
    center = write_ball(tmp_path / "ball.fits", sigma, step, frame, BUNIT="ph/m2/s/sr")
    exposure = 1e10 * (2 + GRID.vectors(np.arange(GRID.size))[1])
    observation = observe(exposure=exposure, sigma=0.4, radius=9)
    template = fluxpdf.image_template(tmp_path / "ball.fits", observation, units="flux")
    flux = mean_map(observation, template) / exposure[observation.pixels]
    assert flux.sum() == pytest.approx(1e-4 * 2 * np.pi * np.radians(sigma) ** 2, rel=0.003)
    offset = center.separation(positions(GRID, observation.pixels)).deg
    variance = 2 * (sigma**2 + 0.4**2) + GRID.pixel_size**2 / 6
    assert np.average(offset**2, weights=flux) == pytest.approx(variance, rel=0.02)
    with pytest.raises(ValueError, match="Set units to flux"):
        fluxpdf.image_template(tmp_path / "ball.fits", observation)


@pytest.mark.parametrize("exposure", [None, 4e10])
def test_the_norm_of_a_shape_is_its_mean_count(tmp_path, exposure):
    write_ball(tmp_path / "ball.fits", 2, 0.5, "galactic")
    observation = observe(sky.HealpixGrid(16), None, 10, exposure=exposure)
    template = fluxpdf.image_template(tmp_path / "ball.fits", observation, 3.0)
    assert mean_map(observation, template).mean() == pytest.approx(3)


@pytest.mark.parametrize("radius", [(2, 20), (0, 20)])
def test_a_free_slope_gives_the_map_of_each_slope(radius):
    def halo(slope):
        return emission.NFW(slope=slope).annihilation("35 GeV", "2e-26 cm3 / s", 1.7)

    observation = observe(sky.HealpixGrid(32), None, radius, exposure=4e10)
    free = fluxpdf.free_slope(halo, observation, inference.Uniform(0.6, 1.4), units="flux")
    model, inner = fluxpdf.SkyModel(observation, {"a": free}), sky.Region(radius=(2, 8))
    for slope in 0.63, 1.13, 1.37:
        fixed = fluxpdf.smooth_emission(halo(slope), observation)
        misses = np.abs(model.mean_maps([slope])["a"] / mean_map(observation, fixed) - 1)
        assert np.quantile(misses, 0.8) < 1e-3
        assert misses.max() < 1e-2  # at the cusp, each map has the noise of its own points
    where = observation.elsewhere(inner)
    photons = component_draws(model, np.array([[slope]]), where)["a"]["counts"]
    assert photons == pytest.approx(mean_map(where, fixed).sum(), rel=3e-3)


def test_the_evidence_of_a_mixture_is_the_mean_over_all_splits():
    rng = np.random.default_rng(0)
    maps = rng.gamma(3, 3, (3, 60))
    maps *= (maps[0].sum() / maps.sum(axis=1))[:, None]
    counts = rng.poisson([0.6, 0.3, 0.1] @ maps)
    observation = fluxpdf.Observation(counts, psf=None, exposure=100.0)
    models = {
        "A": fluxpdf.Template(maps[0] / 100, units="flux"),
        "B": fluxpdf.Template(7 * maps[1]),
        "C": fluxpdf.Template(maps[2]),
    }
    model = fluxpdf.SkyModel(observation, {"gas": fluxpdf.mixture(models, observation)})
    fit = fluxpdf.compare_models({"m": model}, fluxpdf.Pixels(plain=True))["m"]
    shares = rng.dirichlet(np.ones(3), 100_000)
    logs = stats.poisson.logpmf(counts, shares @ maps).sum(axis=1)
    weights = np.exp(logs - logs.max())
    assert fit.log_evidence == pytest.approx(logs.max() + np.log(weights.mean()), abs=0.1)
    for name, values in zip("ABC", shares.T, strict=True):
        median = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
        found = fit.components()["gas"][f"share_of_{name}"]["median"]
        assert found == pytest.approx(median, abs=0.015)


def test_source_counts_are_per_flux_and_square_degree():
    grid = sky.HealpixGrid(16)
    counts = sky.HealpixMap(np.ones(grid.size), frame="galactic", ordering="ring")
    observation = observe(counts, None, 30, exposure=5e10)
    sources = fluxpdf.Population(amplitude=2.0, breaks=[10.0], slopes=[3.0, 1.5])
    model = fluxpdf.SkyModel(observation, {"sources": sources})
    fit = fluxpdf.compare_models({"m": model}, fluxpdf.Pixels(plain=True))["m"]

    def dn_df(flux):
        return 2 * 5e10 * (flux / 2e-10) ** (-3 if flux > 2e-10 else -1.5)

    def above(order, flux):
        limits = np.log([flux, 1e-3])
        return integrate.quad(
            lambda x: dn_df(np.exp(x)) * np.exp((order + 1) * x), *limits, epsabs=0
        )[0]

    area = len(observation) * 41252.96 / grid.size
    for row in fluxpdf.source_count_table(fit, [5e-7, 7e-6] / u.m**2 / u.s):
        assert row["dn_df"] == pytest.approx(dn_df(row["flux"]) / area, rel=1e-5)
        assert row["number_above"] == pytest.approx(above(0, row["flux"]), rel=1e-5)
        assert row["flux_above"] == pytest.approx(above(1, row["flux"]), rel=1e-5, abs=0)
    [inner] = fluxpdf.source_count_table(fit, [7e-10], sky.Region(radius=15))
    assert inner["dn_df"] == pytest.approx(row["dn_df"])
    share = sky.Region(radius=15).mask(grid).sum() / len(observation)
    assert inner["number_above"] == pytest.approx(row["number_above"] * share)
