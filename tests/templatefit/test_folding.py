"""Folded counts against direct integrals and against photons that were placed one by one."""

import numpy as np
import pytest
from astropy import units as u
from scipy import stats
from scipy.integrate import dblquad, quad
from toy_lat import (
    BINS,
    TIMES,
    ToyInstrument,
    clouds,
    diffuse_sources,
    empty_field,
    grid_at,
    power_law,
    simulate,
    simulated_field,
    write_cube,
)

from skycounts import sky
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import use_threads
from skycounts.emission.diffuse.cubes import read_map_cube
from skycounts.emission.sources.source import galactic_source
from skycounts.emission.sources.spatial_forms import Disk, RadialGaussian
from skycounts.lat.simulate import files as mock_files
from skycounts.lat.simulate.photons import PhotonSimulator
from skycounts.sky.sphere import Cone, lon_lat, separation
from skycounts.templatefit import TemplateFit

TOY = ToyInstrument()
FEW_BINS = sky.EnergyBins([1, 1.4, 30, 42] * u.GeV)


def over_energy(function, low, high):
    return quad(lambda x: function(np.exp(x)) * np.exp(x), np.log(low), np.log(high))[0]


def measured(energy, low, high):
    return TOY.dispersion(None, np.array([energy]), np.array([low, high]))[0, 0]


@pytest.mark.parametrize("radius", [0.1, 0.5, 2.0])
def test_point_source_in_an_aperture_with_dispersion(radius):
    grid, source = grid_at(), power_law("a", (40, 20), 1e-11, -2.6)
    model = TemplateFit.as_given(empty_field(grid, bins=FEW_BINS), [source])

    def seen(energy, low, high):
        scaled = np.radians(radius) ** 2 / (2 * TOY.gamma * TOY.sigma(energy) ** 2)
        inside = 1 - (1 + scaled) ** (1 - TOY.gamma)
        return TOY.size * 1e-11 * (energy / 1e3) ** -2.6 * inside * measured(energy, low, high)

    pairs = zip(FEW_BINS.edges[:-1], FEW_BINS.edges[1:], strict=True)
    expected = [over_energy(lambda e, p=p: seen(e, *p), p[0] / 2, p[1] * 2) for p in pairs]
    np.testing.assert_allclose(model.expected_counts(grid.center, radius)[0], expected, rtol=2e-3)


@pytest.mark.parametrize("pixel", [0.05, 0.5])
def test_point_source_is_integrated_over_pixels(pixel):
    grid, bins = grid_at(width=21 * pixel, pixel=pixel), sky.EnergyBins([50, 50.1] * u.GeV)
    source = power_law("a", tuple(lon_lat(grid.directions_at(10.3, 9.8))))
    cube = TemplateFit.as_given(empty_field(grid, bins=bins, dispersion=False), [source]).model_cube
    total, step = TOY.size * source.spectrum.flux(bins.range), np.radians(pixel)
    for column, row in (10, 10), (11, 10), (9, 8), (15, 10):
        x, y = column - 10.3, row - 9.8
        share = dblquad(
            lambda a, b: TOY.king(5.005e4, step * np.hypot(a, b)),
            x - 0.5,
            x + 0.5,
            y - 0.5,
            y + 0.5,
        )[0]
        assert cube[0, row, column] == pytest.approx(total * share * step**2, rel=5e-3)


@pytest.mark.parametrize(
    "shape", [Disk(40.3, 20.2, 0.7), RadialGaussian(40.3, 20.2, 0.05), Disk(46, 20, 1)]
)
def test_extended_source_is_the_sum_of_its_points(shape):
    grid, bins = grid_at(), sky.EnergyBins([1, 1.01, 50, 50.1] * u.GeV)
    source = power_law("a", shape)
    model = TemplateFit.as_given(empty_field(grid, bins=bins, dispersion=False), [source])
    for offset in (0, 0.15, 0.7, 1.2, -2.5):
        place = sky.Cone(40.3 + offset, 20.2, 1).center
        angles = np.radians(separation(shape.cloud.directions, place))
        for index in (0, 2):
            energy = tuple(bins.edges[index : index + 2])
            brightness = shape.cloud.shares @ TOY.king(np.mean(energy), angles)
            expected = (
                TOY.size * source.spectrum.flux(energy) * brightness * np.pi * np.radians(1e-3) ** 2
            )
            assert model.expected_counts(place, 1e-3)[0, index] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(("dec", "options"), [(20, {}), (90, {}), (-29, {"frame": "galactic"})])
def test_isotropic_counts_follow_exposure_and_solid_angle(tmp_path, dec, options):
    grid, toy = grid_at(266.4, dec, 10, 0.25, **options), ToyInstrument(gradient=0.5, growth=0.2)
    cube = TemplateFit.as_given(empty_field(grid, toy), diffuse_sources(tmp_path)[1:]).model_cube
    spectrum = -np.diff((BINS.edges / 1e3) ** -1.1) * 7e-10 * 1e3 / 1.1
    exposure = toy.size * (1 + 0.5 * grid.directions[2]) * grid.solid_angle
    np.testing.assert_allclose(cube, spectrum[:, None, None] * exposure, rtol=1e-3)


def test_map_cube_is_convolved_with_the_whole_psf(tmp_path):
    """A ripple on the sky is damped by the PSF's Hankel transform."""
    from scipy.special import j0

    def ripple(lon, lat, energy):
        return 1e-9 * (1 + 0.5 * np.cos(2 * np.pi * lat / 3)) * (energy / 1e3) ** -2

    cube = read_map_cube(write_cube(tmp_path / "c.fits", ripple, 0.125, (15, -15, -15, 15)))
    grid = grid_at(266.405, -28.9362, 4, 0.05, frame="galactic", projection="CAR")
    bins = sky.EnergyBins([1, 1.001] * u.GeV)
    model = TemplateFit.as_given(
        empty_field(grid, bins=bins, dispersion=False), [galactic_source(cube)]
    )
    wave = 360 / 3 * 1.0  # radians of phase in a radian of sky
    damping = quad(lambda r: 2 * np.pi * r * TOY.king(1e3, r) * j0(wave * r), 0, 0.5, limit=500)[0]
    damping *= np.sinc(0.125 / 3) ** 2 * np.sinc(0.05 / 3)  # the cube's bilinear pixels, and ours
    latitude = (np.arange(80)[:, None] - 39.5) * 0.05
    expected = 1e-9 / 1.001 * TOY.size * (1 + 0.5 * damping * np.cos(2 * np.pi * latitude / 3))
    np.testing.assert_allclose(model.model_cube[0], expected * grid.solid_angle, rtol=2e-3)


@pytest.mark.parametrize(("ra", "dec"), [(0.2, 5), (10, -90), (192.86, 27.13)])
def test_simulated_photons_follow_the_folded_model(tmp_path, ra, dec):
    grid, toy = grid_at(ra, dec, 5, 0.125), ToyInstrument(4e12, gradient=0.4, growth=0.15)
    first, second = (tuple(map(float, lon_lat(grid.directions_at(x, 15.2)))) for x in (8.4, 30))
    sources = [power_law("a", first, 5e-12), power_law("b", Disk(*second, 0.4), 5e-12, -1.8)]
    sources += diffuse_sources(tmp_path)
    field = simulated_field(sources, grid, toy)
    expected = TemplateFit.as_given(field, sources).model_cube.astype(float)
    for axes in (0, (1, 2)):
        seen, wanted = field.counts.sum(axis=axes), expected.sum(axis=axes)
        assert 1e-3 < stats.chi2.sf(np.sum((seen - wanted) ** 2 / wanted), seen.size) < 0.999
    assert abs(field.counts.sum() - expected.sum()) < 3.3 * np.sqrt(expected.sum())


def test_simulation_depends_on_the_seed_alone(tmp_path):
    sources = [power_law("a", (40, 20)), *diffuse_sources(tmp_path)]
    with use_threads(1):
        first = simulate(sources, grid_at(), TOY, 3)
    np.testing.assert_array_equal(first.directions, simulate(sources, grid_at(), TOY, 3).directions)
    assert len(first) != len(simulate(sources, grid_at(), TOY, 4))
    assert first.simulated and TIMES.contains(first.time).all()


@pytest.mark.slow
def test_whole_sky_in_several_files(tmp_path, monkeypatch):
    monkeypatch.setattr(mock_files, "PHOTONS_PER_FILE", 20_000)
    toy, isotropic = ToyInstrument(1e10, gradient=0.6), diffuse_sources(tmp_path)[1:]
    simulator = PhotonSimulator(isotropic, toy, Cone(0, 0, 180), BINS.range * u.MeV, TIMES)
    written = mock_files.write_simulated_photons(simulator, tmp_path.joinpath)
    photons = sky.read_photons(list(written))
    expected = 4 * np.pi * 1e10 * 7e-7 / 1.3 * (1 - 100**-1.3)
    assert len(written) == 4 and len(photons) == sum(written.values())
    assert abs(len(photons) - expected) < 3.3 * np.sqrt(expected)
    assert photons.directions[2].mean() == pytest.approx(0.2, abs=0.008)
    assert photons.simulated and photons.cone is None
    assert photons.times.duration == pytest.approx(TIMES.duration)


def test_a_simulation_refuses_a_flood_and_a_cut_out(tmp_path):
    with pytest.raises(InputError, match=r"source 'a' would give .* photons"):
        simulate([power_law("a", (40, 20), 1.0)], grid_at(), TOY, 0)
    cube = read_map_cube(write_cube(tmp_path / "c.fits", clouds, box=(10, -10, -5, 5)))
    with pytest.raises(InputError, match="does not cover the field"):
        simulate([galactic_source(cube)], grid_at(), TOY, 0)
