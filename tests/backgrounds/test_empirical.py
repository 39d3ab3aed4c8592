from dataclasses import replace

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial import KDTree

from skycounts import sky
from skycounts.backgrounds import (
    E1,
    E2,
    Sampling,
    compare_backgrounds,
    count_in_apertures,
    sample_field,
)
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import use_threads
from skycounts.sky.sphere import lon_lat

BINS = sky.EnergyBins.logarithmic("1 GeV", "100 GeV", 4)


def scattered(center, radius, size, rng):
    distance = np.arccos(rng.uniform(np.cos(np.radians(radius)), 1, size))
    return center.directional_offset_by(rng.uniform(0, 360, size) * u.deg, distance * u.rad)


def uniform_photons(center, size=60_000, radius=12, top=100):
    rng = np.random.default_rng(0)
    energies = top ** rng.random(size) * u.GeV
    return sky.Photons.from_arrays(
        scattered(center, radius, size, rng), energies, cone=sky.Cone.around(center, radius)
    )


@given(st.floats(0, 360), st.floats(-90, 90), st.floats(0.01, 180), st.floats(0.01, 1))
@example(0.0, 0.0, 10.0, 0.05)
@example(10.0, 90.0, 10.0, 0.05)
@example(10.0, -89.9, 1.0, 0.3)
def test_counts_equal_those_of_a_tree(ra, dec, field, share):
    rng, center = np.random.default_rng(0), SkyCoord(ra, dec, unit="deg")
    photons, centers = (scattered(center, field, n, rng).cartesian.xyz.value for n in (1500, 3000))
    photons[:, :200], centers[:, :400] = photons[:, :1], centers[:, :1]  # piled up
    labels, chord = rng.integers(3, size=1500), 2 * np.sin(np.radians(field * share) / 2)
    trees = [KDTree(photons[:, labels == label].T) for label in range(3)]
    expected = [tree.query_ball_point(centers.T, chord, return_length=True) for tree in trees]
    assert np.array_equal(
        count_in_apertures(photons, labels, 3, centers, field * share).T, expected
    )


@pytest.mark.parametrize("position", [(0, 0), (123, 90), (300, -88)])
def test_samples_are_uniform_and_clear_of_masks_anywhere(position):
    center = SkyCoord(*position, unit="deg")
    source = center.directional_offset_by(40 * u.deg, 5 * u.deg)
    photons, sampling = uniform_photons(center), Sampling(draws=200_000)
    samples = sample_field(photons, center, BINS, sky.Catalog.from_positions(source), sampling)
    where = SkyCoord(*lon_lat(samples.centers), unit="deg")
    assert 1 < where.separation(center).deg.min() < where.separation(center).deg.max() < 9.5
    assert where.separation(source).deg.min() > 1.3
    cap = 1 - np.cos(np.radians([1, 1.3, 9.5, 0.5, 12]))
    assert samples.kept_fraction == pytest.approx(1 - (cap[0] + cap[1]) / cap[2], abs=3e-4)
    np.testing.assert_allclose(samples.mean, 15_000 * cap[3] / cap[4], rtol=0.03)
    inside = SkyCoord(*lon_lat(photons.directions), unit="deg").separation(center).deg < 0.5
    assert samples.observed.tolist() == np.histogram(photons.energy[inside], BINS.edges)[0].tolist()


@pytest.fixture(scope="module")
def samples():
    center = SkyCoord(20, 30, unit="deg")
    return sample_field(uniform_photons(center, top=30), center, BINS, None, Sampling(draws=50_000))


def test_models_follow_their_definitions(samples):
    counts, observed = samples.counts[:, :3], samples.observed[:3]  # the last bin is empty
    result = compare_backgrounds(samples, {"E1": E1(), "E2": E2()})
    e1 = np.log(np.mean(counts == observed, axis=0)).sum()
    e2 = stats.multivariate_normal(counts.mean(axis=0), np.cov(counts.T, ddof=0)).logpdf(observed)
    assert [score.log_likelihood for score in result.scores.values()] == pytest.approx([e1, e2])
    assert result.pair("E1", "E2").delta_bic == pytest.approx(2 * (e2 - e1))
    assert "never vary in bins 4" in " ".join(result.notes)


def test_a_count_that_no_sample_reached_is_said_so(samples):
    odd = replace(samples, observed=samples.observed + np.array([0, 0, 0, 1]))
    result = compare_backgrounds(odd, {"E1": E1(), "E2": E2()})
    assert [score.log_likelihood for score in result.scores.values()] == [-np.inf, -np.inf]
    assert result.verdict == "No model allows the observed counts."
    assert list(result.scores["E1"].details["unreached_bins"]) == [4]
    [note] = result.scores["E1"].notes
    assert f"counts of {result.observed[3]} in bin 4: E1 rules them out" in note
    floored = E1(floor=1e-8).score(odd).log_likelihood
    assert floored == pytest.approx(E1().score(samples).log_likelihood + np.log(1e-8))


def test_threads_change_nothing():
    center, found = SkyCoord(20, 30, unit="deg"), []
    for threads in 1, 3:
        with use_threads(threads):
            found.append(
                sample_field(
                    uniform_photons(center), center, BINS, None, Sampling(draws=300_000), seed=4
                )
            )
    assert np.array_equal(found[0].counts, found[1].counts)


def test_sky_cut_off_without_a_trace_is_not_counted_as_empty():
    center = SkyCoord(0, 0, unit="deg")
    positions = scattered(center, 20, 100_000, np.random.default_rng(0))
    strip = positions[abs(positions.dec.deg) < 5]
    photons = sky.Photons.from_arrays(strip, np.full(len(strip), 2) * u.GeV)
    with pytest.raises(InputError, match=r"A radius of (4\.[89]|5\.0) deg would fit"):
        sample_field(photons, center, BINS, None)
    assert (
        len(
            sample_field(photons, center, BINS, None, Sampling(field_radius=4.8, draws=5000)).counts
        )
        > 4000
    )
