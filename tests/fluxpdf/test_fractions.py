import numpy as np
import pytest
from scipy import integrate
from scipy.special import ndtr

from skycounts import sky
from skycounts.core.errors import InputError
from skycounts.emission import SourceCounts
from skycounts.fluxpdf import FluxFractions, flux_fractions, source_rates
from skycounts.sky.maps.flat import FlatGrid


@pytest.mark.parametrize("sigma", [0.003, 0.1, 0.4, 4.0])
@pytest.mark.parametrize("order", [2, 3, 6])
def test_gaussian_on_square_pixels_factorises(sigma, order):
    def share(x):
        return (ndtr((0.5 - x) / sigma) - ndtr((-0.5 - x) / sigma)) ** order

    along_one_axis = 2 * integrate.quad(share, 0, 0.5 + 10 * sigma, points=[0.5], limit=200)[0]
    found = flux_fractions(sky.GaussianPSF(sigma), FlatGrid((9, 9), 1.0))
    assert found.moment(1) == pytest.approx(1)
    assert found.moment(order) == pytest.approx(along_one_axis**2, rel=1e-3)


@pytest.mark.parametrize("psf", [sky.GaussianPSF(0.18), sky.KingPSF([0.1, 0.25], [6, 2.2], 0.7)])
def test_healpix_moments_are_the_chance_that_photons_share_a_pixel(psf):
    healpy = pytest.importorskip("healpy")
    rng, size = np.random.default_rng(0), 400_000
    source = rng.normal(size=(3, size))
    source /= np.linalg.norm(source, axis=0)

    def pixel_of_a_photon():
        sideways = np.cross(source.T, rng.normal(size=(size, 3))).T
        angle = np.radians(psf.containment_radius(rng.random(size)))
        photon = source * np.cos(angle) + sideways / np.linalg.norm(sideways, axis=0) * np.sin(
            angle
        )
        return healpy.vec2pix(128, *photon)

    a, b, c = (pixel_of_a_photon() for _ in range(3))
    found = flux_fractions(psf, sky.HealpixGrid(128))
    assert found.moment(2) == pytest.approx(np.mean(a == b), abs=0.003)
    assert found.moment(3) == pytest.approx(np.mean((a == b) & (b == c)), abs=0.002)


def test_rule_is_converged_and_repeatable():
    psf, grid = sky.KingPSF(0.12, 3), sky.HealpixGrid(128)
    sources = SourceCounts.of(1, 100, [10, 1.8])
    usual, again, dense = (flux_fractions(psf, grid, points=n) for n in (2**15, 2**15, 2**18))
    assert np.array_equal(usual.f, again.f)
    np.testing.assert_allclose(
        *(source_rates(sources, r, 120).log_x[1:] for r in (usual, dense)), atol=4e-3
    )


def test_a_table_gives_what_its_formula_gives():
    radius = np.r_[0, np.geomspace(0.005, 30, 120)]
    table = sky.TabulatedPSF(radius, 7 * (1 + radius**2 / (2 * 3 * 0.15**2)) ** -3.0)
    found, exact = (flux_fractions(p, sky.HealpixGrid(64)) for p in (table, sky.KingPSF(0.15, 3)))
    assert found.moment(2) == pytest.approx(exact.moment(2), rel=2e-4)


def test_a_rule_that_loses_photons_is_refused():
    with pytest.raises(InputError, match="must be 1"):
        FluxFractions.of([0.5], [1.0])
