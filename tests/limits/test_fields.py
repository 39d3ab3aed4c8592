"""The likelihood from photons, on simulated skies with a toy instrument."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from toy_lat import diffuse_sources, grid_at, simulated_field

from skycounts import InputError, emission, limits, templatefit
from skycounts.limits.likelihood.stack import Likelihood
from skycounts.limits.signal import Signals

PLACE = SkyCoord(40, 20, unit="deg")
FIT = templatefit.Procedure(find_sources=None)
LINES = limits.LineSpectra(["3 GeV", "20 GeV", "60 GeV"])


def line(sigma_v, **halo):
    return emission.dark_matter_source(
        "dwarf", PLACE, channel="line", mass="20 GeV", log10_j=19, sigma_v=sigma_v, **halo
    )


@pytest.fixture(scope="module")
def diffuse(tmp_path_factory):
    return diffuse_sources(tmp_path_factory.mktemp("diffuse"))


@pytest.fixture(scope="module")
def blank(diffuse):
    fit = templatefit.fit_template_model(simulated_field(diffuse, grid_at(width=12)), diffuse, FIT)
    return limits.dwarf_from_fit(limits.Dwarf("a", 19, 0, 0), fit)


@pytest.mark.parametrize("scale_angle", [None, 0.4])
def test_a_line_is_recovered_as_a_direct_fit_recovers_it(diffuse, scale_angle):
    sigma_v, halo = 3e-25, {"scale_angle": scale_angle, "j_angle": 0.2}
    sources = [*diffuse, line(sigma_v, **halo)]
    fit = templatefit.fit_template_model(
        simulated_field(sources, grid_at(width=8), seed=1),
        sources,
        replace(FIT, optimize=None),
    )
    dwarf = limits.Dwarf("a", 19, 0, 0, **halo)
    data = limits.dwarf_from_fit(dwarf, fit, without=["dwarf"], blanks=False)
    found = limits.likelihood_limits([data], LINES, plain=True)
    direct = fit["dwarf"].source.spectrum["Normalization"] * sigma_v
    at_truth = limits.likelihood_limits([data], limits.LineSpectra("20 GeV"), plain=True).excess
    assert at_truth.strength / direct == pytest.approx(1, abs=0.03)
    assert at_truth.ts == pytest.approx(fit["dwarf"].ts_without_refit, rel=0.03)
    assert found.excess.mass == pytest.approx(20, rel=0.03)
    assert found.excess.strength / sigma_v == pytest.approx(1, abs=0.25)
    with pytest.raises(InputError, match="0 blank positions"):
        limits.likelihood_limits([data], LINES)


@pytest.mark.parametrize("mass", [0, 1])
def test_limits_cover_at_blank_positions_with_added_signals(blank, mass):
    [signal], count = Signals([blank], LINES).at(mass), len(blank.totals)
    median = Likelihood().stack([blank]).construction([signal], [0]).bands["median"]
    rows, rng = np.tile(np.arange(count), 5), np.random.default_rng(0)
    for strength in 1.5 * median, 10 * median:
        added = rng.poisson(
            strength * signal[:, None] * blank.signal_histogram, (len(rows), 16, 100)
        )
        many = replace(
            blank,
            histograms=np.r_[blank.histograms[rows] + added, blank.histograms],
            totals=np.r_[blank.totals[rows], blank.totals],
            n_observed=len(rows),
        )
        found = Likelihood().stack([many]).construction([signal], [0])
        assert 0.93 < np.mean(found.limits >= strength) < 0.99


def test_one_dwarf_is_never_rarer_than_its_blank_positions_can_tell(blank):
    [signal], bright = Signals([blank], LINES).at(1), blank.histograms.copy()
    bright[0] += 40 * signal[:, None] / signal.sum() * blank.signal_histogram
    found = limits.likelihood_limits([replace(blank, histograms=bright)], LINES, mocks=8000)
    assert found.excess.ts > 100
    assert found.excess.mass == pytest.approx(20, rel=0.03)
    assert found.by_mass[1].p_value == pytest.approx((1 / len(bright), True), rel=0.1)
    assert "Skies with ordinary sources reach it with a local p < 0.003" in found.verdict
