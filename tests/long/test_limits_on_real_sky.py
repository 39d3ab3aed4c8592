"""Coverage on blank apertures of real photons. `pytest -s` prints the figures of the manual."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from mock_dwarfs import EDGES, construct, p_values, signals_of
from shared_data import SHARED, needs_data

from skycounts import backgrounds, sky
from skycounts.limits import Dwarf
from skycounts.limits.apertures import ApertureCounts
from skycounts.limits.madhat.joint_background import MatchedBackground
from skycounts.limits.response import ideal_response

pytestmark = needs_data


@pytest.fixture(scope="module")
def samples():
    photons = sky.read_photons(SHARED / "data/lat/km3-field/PH*", max_zenith=90)
    catalog = sky.read_catalog(SHARED / "data/lat/4fgl/gll_psc_v35.fit.gz")
    bins = sky.EnergyBins.logarithmic("1 GeV", "100 GeV", 16)
    return backgrounds.sample_field(photons, SkyCoord(94.3, -7.8, unit="deg"), bins, catalog)


def trial(distributions, skies, rng, injections):
    """For each spectrum: the p-values of `skies`, and how often limits cover added signals."""
    measured = EDGES, ideal_response(EDGES, 1e11), skies[0, 0], np.ones((16, 1))
    dwarfs = [ApertureCounts(Dwarf("", 19, 0, 0), *measured, d) for d in distributions]
    options, found = {"mocks": 4000, "seed": int(rng.integers(2**31))}, []
    for signal in signals_of(dwarfs):
        plain = construct(dwarfs, signal, skies, **options)
        strength, repeated = plain.bands["median"], np.repeat(skies, injections, axis=0)
        injected = repeated + rng.poisson(strength * signal, repeated.shape)
        covered = construct(dwarfs, signal, injected, **options).limits >= strength
        found.append((p_values(plain, len(skies)), covered.mean()))
    return found


def check(label, trials, independent):
    for index, spectrum in enumerate(("soft", "hard")):
        found = np.concatenate([each[index][0] for each in trials])
        coverage = np.mean([each[index][1] for each in trials])
        below = [np.mean(found <= level) for level in (0.05, 0.5, 0.95)]
        print(
            f"\n{label}, {spectrum}: coverage {coverage:.3f}; p below 0.05, 0.5, 0.95:",
            np.round(below, 3),
        )
        assert coverage > 0.95 - 2 * np.sqrt(0.05 * 0.95 / independent)
        for level, share in zip((0.05, 0.5, 0.95), below, strict=True):
            assert share == pytest.approx(
                level, abs=2.5 * np.sqrt(level * (1 - level) / independent)
            )


@pytest.mark.parametrize("stacked", [1, 5])
def test_recommended_model_on_left_out_apertures(samples, stacked):
    rng, trials = np.random.default_rng(0), []
    for rows in rng.permutation(samples.some(400)).reshape(-1, 5):
        centers = samples.centers[:, rows]
        predicted = backgrounds.Recommended().predict(samples.without(centers), centers)
        for first in range(0, 5, stacked):
            chosen = slice(first, first + stacked)
            trials.append(trial(predicted[chosen], samples.counts[rows][None, chosen], rng, 40))
    check(
        f"recommended, {stacked} stacked", trials, min(samples.independent_apertures, len(trials))
    )


@pytest.mark.parametrize("stacked", [1, 5])
def test_model_matched_to_single_distributions(samples, stacked):
    rng, size = np.random.default_rng(0), len(samples.counts)
    matched = MatchedBackground(
        samples.histograms / size, np.bincount(samples.counts.sum(axis=1)) / size
    )
    skies = samples.counts[rng.integers(size, size=(4000, stacked))]
    check(
        f"matched, {stacked} stacked",
        [trial([matched] * stacked, skies, rng, 1)],
        samples.independent_apertures,
    )
