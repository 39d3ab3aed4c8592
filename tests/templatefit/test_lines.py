"""Lines, tables and dark matter: in fluxes, in folded counts and in simulated photons."""

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from scipy import stats
from scipy.integrate import quad
from toy_lat import BINS, ToyInstrument, empty_field, grid_at, simulate

from skycounts import emission
from skycounts.commands.lat.settings.sources import AddedSource
from skycounts.core.errors import InputError
from skycounts.emission.dark_matter.tables import SpectraTable
from skycounts.lat.folding.cells import Cells
from skycounts.lat.folding.fold import counts_in_cells
from skycounts.sky.sphere import separation

TOY, PLACE, FLUX = ToyInstrument(growth=0.5), SkyCoord(40, 20, unit="deg"), 1e-8
LOG_X = np.linspace(-6, 0, 121)
# dN/dlog10(x) = 10 for x below 1, at any mass: dN/dE = 10 / (E ln 10).
TABLE = SpectraTable("toy", np.array([5.0, 1e4]), LOG_X, {"b": np.full((2, 121), 10.0)}, {"b": 5})


def line(center, kind):
    sigma = 0.005 * center
    if kind == "Gaussian":
        return emission.Spectrum.of(kind, Prefactor=FLUX, Mean=center, Sigma=sigma)
    energies, values = center + sigma * np.array([-1, 0, 1]), np.array([0, FLUX / sigma, 0])
    if kind == "rows":
        energies = center + sigma * np.linspace(-6, 6, 121)
        values = np.r_[1e-40, 1e-40, FLUX * stats.norm.pdf(energies, center, sigma), 1e-40, 1e-40]
        energies = np.r_[10, energies[0] * 0.999, energies, energies[-1] * 1.001, 3e6]
    table = emission.SpectrumTable(None, energies, values)
    return emission.Spectrum.of("FileFunction", table, Normalization=1)


@pytest.mark.parametrize("kind", ["rows", "triangle", "Gaussian"])
@pytest.mark.parametrize("center", [2.9e3, 28e3, 31e3])
def test_a_narrow_line_keeps_its_photons(kind, center):
    source = emission.Source("line", emission.Point(40, 20), line(center, kind))
    assert source.spectrum.flux(BINS.range) == pytest.approx(FLUX, rel=1e-3)
    total = FLUX * TOY.size * (center / 1e3) ** TOY.growth
    expected = total * TOY.dispersion(None, np.array([center]), BINS.edges)[0]
    folded = empty_field(grid_at(width=2), TOY).folding.fold(source)
    np.testing.assert_allclose(folded.counts(source.spectrum), expected, atol=4e-3 * total)
    energy = simulate([source], grid_at(width=10), TOY, 1).energy
    assert len(energy) == pytest.approx(total, abs=4 * total**0.5)
    logs = np.log(energy / center)
    assert logs.mean() == pytest.approx(0, abs=4 * TOY.resolution / total**0.5)
    assert logs.std() == pytest.approx(TOY.resolution, rel=0.05)


def test_a_line_has_the_psf_of_its_energy():
    source = emission.Source("line", emission.Point(40, 20), line(3e3, "triangle"))
    folded = empty_field(grid_at(width=2), TOY).folding.fold(source)
    assert within(folded, source.spectrum, 0.2) == pytest.approx(king_within(3e3, 0.2), rel=0.01)


def within(folded, spectrum, radius):
    counts, cells = folded.counts(spectrum), Cells.of_apertures(grid_at().center[:, None], radius)
    return counts_in_cells([(folded.image, counts)], cells, len(BINS)).sum() / counts.sum()


def king_within(energy, radius):
    return quad(lambda r: 2 * np.pi * r * TOY.king(energy, r), 0, np.radians(radius))[0]


def matter(**keys):
    usual = {"channel": "b", "mass": "50 GeV", "log10_j": 19, "table": TABLE}
    return emission.dark_matter_source("halo", PLACE, **(usual | keys))


def test_the_flux_of_dark_matter():
    per_photon = 1e-26 * 1e19 / (8 * np.pi * 50**2)
    assert matter(sigma_v=1e-26).spectrum.flux(BINS.range) / per_photon == pytest.approx(
        10 * np.log10(50), rel=1e-4
    )
    two_photons = matter(sigma_v=1e-26, channel="line").spectrum
    assert two_photons.flux(BINS.range, 1) / per_photon == pytest.approx(2 * 5e4, rel=1e-3)
    per_photon = 1e19 / 1e27 / (4 * np.pi * 50)
    decay = matter(lifetime=1e27 * u.s).spectrum.flux(BINS.range)
    assert decay / per_photon == pytest.approx(10 * np.log10(25), rel=1e-4)


def nfw_within(angle, power):
    """Of a distant halo, within `angle` scale radii: each shell's share of the cylinder."""

    def shell(r):
        return r * r * (r * (1 + r) ** 2) ** -power * (1 - np.sqrt(max(1 - (angle / r) ** 2, 0)))

    return quad(shell, 0, angle)[0] + quad(shell, angle, 100)[0]


@pytest.mark.parametrize(("power", "strength"), [(2, {"sigma_v": 1e-26}), (1, {"lifetime": 1e27})])
def test_a_halo_has_its_j_within_its_angle(power, strength, tmp_path):
    point, halo = matter(**strength), matter(**strength, scale_angle=0.2)
    emission.write_model_xml([halo], tmp_path / "model.xml")
    for source in halo, *emission.read_model_xml(tmp_path / "model.xml"):
        cloud = source.spatial.cloud
        ratio = source.spectrum.flux(BINS.range) / point.spectrum.flux(BINS.range)
        for radius in 0.05, 0.5, 2:
            share = cloud.shares[separation(cloud.directions, source.spatial.center) < radius].sum()
            expected = nfw_within(radius / 0.2, power) / nfw_within(2.5, power)
            assert ratio * share == pytest.approx(expected, rel=0.01)


def test_a_wide_halo_keeps_its_cusp():
    source = matter(sigma_v=6e-23, channel="line", scale_angle=1.5)
    folded = empty_field(grid_at(width=8, pixel=0.5), TOY).folding.fold(source)
    photons = simulate([source], grid_at(width=4), TOY, 2)
    total, offsets = (
        folded.counts(source.spectrum).sum(),
        separation(photons.directions, grid_at().center),
    )
    for radius in 0.1, 0.5, 2:
        expected = total * within(folded, source.spectrum, radius)
        assert np.sum(offsets < radius) == pytest.approx(
            expected, abs=3.5 * expected**0.5 + 0.01 * expected
        )
    assert total > 3e4


def test_dark_matter_in_a_configuration():
    keys = {"channel": "line", "mass": "0.05 TeV", "sigma_v": "1e-32 m3/s", "log10_j": 19}
    source = AddedSource(name="Draco", ra=40, dec=20, dark_matter=keys).build()
    expected = matter(sigma_v=1e-26, channel="line").spectrum.flux(BINS.range)
    assert source.spectrum.flux(BINS.range) / expected == pytest.approx(1)
    assert source.spectrum.free == ("Normalization",)
    for wrong, message in (
        ({"lifetime": 1e27}, "either sigma_v"),
        ({"log10_j": 1e19}, "is a logarithm"),
        ({"channel": "bb"}, "Did you mean 'b'"),
        ({"mass": "1 GeV"}, "outside the table"),
    ):
        with pytest.raises(InputError, match=message):
            matter(**({"sigma_v": 1e-26} | wrong))
