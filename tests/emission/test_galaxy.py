import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from scipy import integrate, stats
from scipy.special import gamma
from shared_data import SHARED, needs_data

from skycounts import emission, sky
from skycounts.core.errors import InputError
from skycounts.emission.galaxy.sightlines import KPC, SphericalBrightness
from skycounts.fluxpdf import Observation, mean_source_counts
from skycounts.fluxpdf.model.projection import FluxMap

HALOS = [emission.NFW(slope=1.26), emission.Einasto(), emission.Burkert()]


@pytest.mark.parametrize("slope", [1.5, 2.5, 2.95])
def test_line_of_sight_at_the_cusp_has_the_closed_form(slope):
    brightness = SphericalBrightness(lambda r: r**-slope, 1e9, 8.5, 1)
    angle = np.array([1e-9, 1e-8])
    shape = np.sqrt(np.pi) * gamma((slope - 1) / 2) / gamma(slope / 2) * 8.5 ** (1 - slope)
    np.testing.assert_allclose(
        brightness.profile(angle), shape * np.radians(angle) ** (1 - slope), rtol=1e-4
    )
    within = 2 * np.pi * shape * np.radians(1e-7) ** (3 - slope) / (3 - slope)
    assert brightness.flux_within(1e-7) == pytest.approx(within, rel=1e-4)


@pytest.mark.parametrize("halo", HALOS)
@pytest.mark.parametrize("angle", [0.01, 10, 180])
def test_j_factor_is_the_volume_integral(halo, angle):
    """Shells about the centre, each weighted by its 1 / distance^2 inside the cone."""
    sun, cone = halo.distance, np.radians(angle)

    def shell(log_r):
        r = np.exp(log_r)
        whole = np.log((sun + r) / abs(sun - r))
        if angle < 90 and r > sun * np.sin(cone):
            root = np.sqrt(r**2 - (sun * np.sin(cone)) ** 2)
            far, near = sun * np.cos(cone) + root, sun * np.cos(cone) - root
            whole = np.log((sun + r) / far) + (np.log(near / (sun - r)) if r < sun else 0)
        return halo.density(r) ** 2 * 2 * np.pi * r**2 / sun * whole

    knots = np.log(sorted([1e-12, sun * np.sin(min(cone, 1)), sun, halo.radius]))
    exact = sum(
        integrate.quad(shell, *knots[i : i + 2], epsrel=1e-7, epsabs=0, limit=200)[0]
        for i in range(3)
    )
    assert halo.density(sun) == pytest.approx(0.3)
    assert halo.j_factor(angle) == pytest.approx(exact * KPC, rel=2e-4)


@pytest.mark.parametrize("frame", ["galactic", "icrs"])
def test_pixels_keep_the_flux_of_a_cusp(frame):
    grid, brightness = sky.HealpixGrid(16, frame), SphericalBrightness(lambda r: r**-2.8, 6, 8.5, 1)
    for psf in None, sky.GaussianPSF(2):
        flux = FluxMap(brightness, grid, psf).values_at(np.arange(grid.size))
        assert flux.sum() == pytest.approx(brightness.flux_within(180), rel=1e-3)


def test_the_psf_adds_its_variance():
    grid, width = sky.HealpixGrid(256), 0.3  # a Gaussian ball, in deg
    ball = SphericalBrightness(
        lambda r: np.exp(-0.5 * (r / 8.5 / np.radians(width)) ** 2), 1, 8.5, 1
    )
    pixels = np.flatnonzero(sky.Region(radius=3.5).mask(grid))
    height = np.degrees(grid.vectors(pixels)[2])
    sharp, blurred = (
        np.average(height**2, weights=FluxMap(ball, grid, psf).values_at(pixels))
        for psf in (None, sky.GaussianPSF(0.4))
    )
    assert blurred - sharp == pytest.approx(0.4**2, rel=0.01)


@pytest.mark.parametrize(
    "function",
    [
        *(emission.PowerLawLuminosity(i, 1e33, 1e37) for i in (-1, 1, 1.4, 2)),
        emission.LogNormalLuminosity(1e35, 0.4),
    ],
)
def test_luminosity_functions_match_scipy(function):
    if isinstance(function, emission.LogNormalLuminosity):
        density = stats.lognorm(0.4 * np.log(10), scale=1e35).pdf
    else:

        def density(value):
            return (value / 1e35) ** -function.index * (value >= 1e33) * (value <= 1e37)

    def integral(order, low):
        high = np.log(getattr(function, "maximum", 1e40))
        return integrate.quad(
            lambda x: density(np.exp(x)) * np.exp((order + 1) * x), np.log(low), high
        )[0]

    whole = integral(0, getattr(function, "minimum", 1e30))
    for order in 0, 1:
        assert function.moment_above(order, 3e34) == pytest.approx(integral(order, 3e34) / whole)
    assert function.brightest(function.moment_above(0, 3e34)) == pytest.approx(3e34)


def test_sources_at_one_distance_keep_their_luminosity_function():
    seen = Observation(sky.HealpixGrid(128), psf=None, exposure=4e10, region=sky.Region(radius=1))
    sources = emission.GalacticSources(
        emission.SphericalDensity(radius=0.2), emission.PowerLawLuminosity(1.4, 1e30, 5e36)
    )
    fitted = mean_source_counts(sources, seen, 100).broken_power_law()
    assert fitted.total_counts() == pytest.approx(100, rel=1e-3)
    assert fitted.slopes[1] == pytest.approx(1.4, abs=0.01)
    assert fitted.breaks[0] == pytest.approx(5e36 * 4e10 / (4 * np.pi * (8.5 * KPC) ** 2), rel=0.06)


@pytest.mark.parametrize("one_column", [True, False])
def test_galprop_output_is_integrated_over_energy(tmp_path, one_column):
    grid, energies = sky.HealpixGrid(32), np.geomspace(1e3, 1e5, 7)
    directions = grid.vectors(np.arange(grid.size))
    planes = (2 + directions[0])[:, None] * energies**-2.5
    columns = [fits.Column(f"Bin{i}", "D", array=planes[:, i]) for i in range(7)]
    columns = [fits.Column("Spectra", "7D", array=planes)] if one_column else columns
    table = fits.BinTableHDU.from_columns(columns, fits.Header({"NSIDE": 32}), name="SKYMAP")
    nodes = fits.BinTableHDU.from_columns(
        [fits.Column("MeV", "D", array=energies)], name="ENERGIES"
    )
    fits.HDUList([fits.PrimaryHDU(), table, nodes]).writeto(tmp_path / "galprop.gz")
    found = emission.DiffuseBand(tmp_path / "galprop.gz", ["2 GeV", "12 GeV"]).intensity(directions)
    np.testing.assert_allclose(
        found, (2 + directions[0]) * (2e3**-1.5 - 12e3**-1.5) / 1.5, rtol=1e-4
    )


@needs_data
def test_real_galprop_file_and_map_cube():
    path = SHARED / "data/lat/galprop/ics_isotropic_healpix_54_0780000f.gz"
    spectra, energies = (
        fits.getdata(path, "SKYMAP")["Spectra"],
        fits.getdata(path, "ENERGIES")["MeV"],
    )
    band = emission.DiffuseBand(path, [f"{energies[i]} MeV" for i in (20, 39)])
    rough = integrate.simpson((spectra * energies)[:, 20:], x=np.log(energies[20:]))
    np.testing.assert_allclose(
        band.intensity(sky.HealpixGrid(2).vectors(np.arange(48))), rough, rtol=0.01
    )
    with pytest.raises(InputError, match="covers"):
        emission.DiffuseBand(path, ["2 GeV", "12 GeV"]).intensity(np.eye(3))
    cube = emission.DiffuseBand(
        SHARED / "data/lat/diffuse/gll_iem_v07_coarse.fits.gz", ["2 GeV", "12 GeV"]
    )
    center, _, pole = cube.intensity(np.eye(3))
    assert center > 100 * pole > 0


@needs_data
def test_pppc_check_values():
    table = emission.read_pppc(SHARED / "data/spectra/AtProduction_gammas.dat.gz")
    found = [table.photons(channel, "100 GeV", ["1 GeV", "100 GeV"])[0] for channel in ("b", "tau")]
    assert found == pytest.approx([13.614, 2.2330], rel=1e-4)
    low, middle, high = (
        table.photons("b", f"{m} GeV", [f"{m / 20} GeV", "1 TeV"])[0] for m in (30, 1200**0.5, 40)
    )
    assert middle == pytest.approx((low + high) / 2)
    for channel, mass in ("b", "4 GeV"), ("b", "101 TeV"), ("W", "70 GeV"):
        with pytest.raises(InputError, match="outside the table"):
            table.photons(channel, mass, ["1 GeV", "2 GeV"])


@pytest.mark.parametrize("one_column", [True, False])
def test_galprop_maps_are_integrated_over_the_band(tmp_path, one_column):
    grid, energies = sky.HealpixGrid(32), np.geomspace(100, 1e5, 7)
    planes = (2 + grid.vectors(np.arange(grid.size))[0])[:, None] * energies**-2.5
    bins = [f"Bin{index}" for index in range(len(energies))]
    table = Table({"Spectra": planes}) if one_column else Table(planes, names=bins)
    maps = fits.BinTableHDU(table, fits.Header({"NSIDE": 32, "ORDERING": "RING"}), name="SKYMAP")
    nodes = fits.BinTableHDU(Table({"Energy": energies}), name="ENERGIES")
    fits.HDUList([fits.PrimaryHDU(), maps, nodes]).writeto(tmp_path / "galprop.fits")
    band = emission.DiffuseBand(tmp_path / "galprop.fits", ["2 GeV", "12 GeV"])
    exact = np.array([3, 2, 2]) * (2e3**-1.5 - 12e3**-1.5) / 1.5
    assert band.intensity(np.eye(3)) == pytest.approx(exact, rel=1e-3)
