import numpy as np
import pytest
from mock_dwarfs import EDGES
from scipy import stats
from shared_data import SHARED, needs_data

from skycounts import emission, lat, sky
from skycounts.limits import (
    ChannelSpectra,
    Dwarf,
    LineSpectra,
    read_binned_spectra,
    read_tabulated_spectra,
)
from skycounts.limits.response import (
    containment,
    instrument_response,
    typical_psf,
    typical_response,
)


@pytest.mark.parametrize("decay", [False, True])
def test_an_extended_halo_loses_what_thrown_photons_lose(decay):
    rng, psf = np.random.default_rng(0), sky.KingPSF(0.15, 2)
    radius = np.exp(rng.uniform(np.log(1e-4), np.log(100), 2_000_000))  # in scale radii
    weight = radius**3 * (radius * (1 + radius) ** 2) ** (-1 if decay else -2)
    offset = 0.4 * radius * np.sqrt(1 - rng.random(len(radius)) ** 2)
    landed = abs(
        offset
        + psf.containment_radius(rng.random(len(radius)))
        * np.exp(2j * np.pi * rng.random(len(radius)))
    )
    exact = weight[landed < 0.5].sum() / weight[offset < 0.3].sum()
    [found] = containment(Dwarf("a", 19, 0, 0, scale_angle=0.4, j_angle=0.3), [psf], 0.5, decay)
    assert found == pytest.approx(exact, rel=0.01)


def test_a_table_of_dnde_is_integrated(tmp_path):
    energy = np.geomspace(0.1, 50, 400)
    np.savetxt(
        tmp_path / "dnde.csv", np.c_[np.full(400, 50), energy, energy**-1.5][::-1], delimiter=","
    )
    [found] = read_tabulated_spectra(tmp_path / "dnde.csv").photons(np.array([1e3, 4e3, 1e5]))
    assert found == pytest.approx([2 * (1 - 0.5), 2 * (0.5 - 50**-0.5)], rel=1e-4)


@pytest.mark.parametrize("energy", [9.7, 10, 10.2, 95, 100, 104])
def test_a_line_is_spread_about_its_own_energy(energy):
    response = typical_response(Dwarf("a", 19, 0, 0), EDGES, 1, 0.5, False)
    weights = LineSpectra(f"{2 * energy} GeV", decay=True).folding_weights(response.true_edges)
    kept = 1 - typical_psf(1e3 * energy).outside(np.array(0.5))
    exact = 2 * kept * np.diff(stats.norm.cdf(np.log(EDGES / 1e3 / energy), scale=0.08))
    assert weights[0] @ response.matrix == pytest.approx(exact, abs=0.004)


@needs_data
def test_channels_match_madhats_tables_and_decay_halves_the_mass():
    table = emission.read_pppc(SHARED / "data/spectra/AtProduction_gammas.dat.gz")
    theirs = read_binned_spectra(SHARED / "data/dwarfs/Input/dmbb.dat")
    masses = [f"{mass} GeV" for mass in theirs.masses]
    ours = ChannelSpectra(table, "b", masses).photons(EDGES)
    np.testing.assert_allclose(ours, theirs.photons(EDGES), rtol=0.02, atol=2e-3)
    decay = ChannelSpectra(table, "b", "200 GeV", decay=True).photons(EDGES)
    np.testing.assert_allclose(decay[0], ours[3])


@needs_data
def test_the_typical_response_is_that_of_the_source_class():
    responses = lat.read_responses("P8R3_SOURCE_V3", SHARED / "data/lat/caldb")
    instrument, direction = (
        lat.Instrument(responses, lat.nominal_livetime(responses, "1e11 cm2 s")),
        np.eye(3)[0],
    )
    energies, radii = np.geomspace(500, 1e5, 12), np.array([0.3, 0.5, 0.8])
    typical = [typical_psf(energy).outside(radii) for energy in energies]
    np.testing.assert_allclose(
        typical, instrument.psf(direction, energies).outside(radii), atol=0.025
    )
    real = instrument_response(Dwarf("a", 19, 0, 0), EDGES, instrument, direction, 0.5, False)
    [counts] = LineSpectra("10 GeV").photons(real.true_edges) @ real.matrix
    assert counts.sum() == pytest.approx(2e11 * 0.908, rel=0.02)
