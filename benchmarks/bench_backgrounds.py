"""Aperture counts and the empirical models."""

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from scipy.spatial import KDTree

from benchmarks.measure import Row, command_rows, median_seconds, seconds, shared_data
from skycounts import backgrounds, sky
from skycounts.core.parallel.threads import thread_count


def tree_counts(directions, labels, centers, radius):
    chord = 2 * np.sin(np.radians(radius) / 2)
    trees = [KDTree(directions[:, labels == label].T) for label in range(labels.max() + 1)]
    return np.transpose(
        [
            tree.query_ball_point(centers.T, chord, return_length=True, workers=thread_count())
            for tree in trees
        ]
    )


def aperture_row(n_photons, n_centers, speedup=None):
    rng = np.random.default_rng(1)
    field = sky.Cone(359.0, 40.0, 10.0)

    def scattered(count):
        points = field.spiral(4 * count, rng.random(2))
        return np.ascontiguousarray(points[:, rng.choice(4 * count, count, replace=False)])

    directions, centers = scattered(n_photons), scattered(n_centers)
    labels = np.minimum(rng.geometric(0.33, n_photons) - 1, 15)
    results = []
    ours = median_seconds(
        lambda: backgrounds.count_in_apertures(directions, labels, 16, centers, 0.5)
    )
    tree = seconds(lambda: results.append(tree_counts(directions, labels, centers, 0.5)))
    counts = backgrounds.count_in_apertures(directions, labels, 16, centers, 0.5)
    np.testing.assert_array_equal(counts, results[0])
    job = f"Counts in {n_centers:,} apertures, {n_photons:,} photons, 16 bins"
    return Row(job, ours, baseline=("scipy k-d tree", tree), speedup=speedup)


def run():
    yield aperture_row(30_000, 1_000_000, speedup=20)
    yield aperture_row(3_000, 100_000)
    yield aperture_row(300_000, 1_000_000)

    shared = shared_data()
    photons = sky.read_photons(shared / "data/lat/km3-field/PH*.fits.gz", max_zenith=90)
    catalog = sky.read_catalog(shared / "data/lat/4fgl/gll_psc_v35.fit.gz")
    bins = sky.EnergyBins.logarithmic(1 * u.GeV, 100 * u.GeV, 16)
    target = SkyCoord(94.3, -7.8, unit="deg")

    def score():
        backgrounds.compare_backgrounds(backgrounds.sample_field(photons, target, bins, catalog))

    yield Row("E1 and E2 from 1,000,000 draws, real photons", median_seconds(score), limit=0.4)
    example = shared / "examples/empirical.yaml"
    yield from command_rows(
        "`background empirical.yaml`", "background", example, limit=6, memory_limit=500
    )
