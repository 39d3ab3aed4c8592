"""Single photons resolve more of the smooth emission than its templates hold."""

import numpy as np
import pytest
from pair_skies import GRID

from skycounts import fluxpdf, sky
from skycounts.emission.galaxy.sightlines import Brightness
from skycounts.fluxpdf.pairs.resolution import Differences, in_cells
from skycounts.fluxpdf.pairs.tiles import Tiles
from skycounts.sky.frames import rotate

PSFS = sky.KingPSF(0.35, 2.5), sky.KingPSF(0.08, 2.5)
BETWEEN = sky.KingPSF(0.17, 2.0)


class Ridge(Brightness):
    """A plane that falls by a factor of e in `height`, and in 2 deg along it, on a flat sky."""

    def __init__(self, height):
        self.scales = np.radians([[2.0], [height]])

    def intensity(self, directions):
        return np.exp(-np.sum(np.abs(directions[1:]) / self.scales, axis=0))

    def groups(self, photons, rng, sources=0, counts=0):
        places, groups = rng.uniform(-0.15, 0.15, (2, sources)), []
        for psf in PSFS:
            across = np.hstack(
                [
                    rng.laplace(0, self.scales, (2, photons // 4)).clip(-0.5, 0.5),
                    rng.uniform(-0.15, 0.15, (2, photons // 4)),
                    places.repeat(rng.poisson(counts / 2, sources), axis=1),
                ]
            )
            share, turns = rng.random(across.shape)
            true = np.vstack([np.sqrt(1 - np.sum(across**2, axis=0)), across])
            seen = GRID.displaced(true, psf.containment_radius(share), turns)
            groups.append(fluxpdf.PhotonGroup(rotate(seen, "galactic", "icrs"), psf))
        return groups

    def model(self, **region):
        observation = fluxpdf.Observation(
            GRID, psf=BETWEEN, exposure=1e11, region=sky.Region(radius=6.7, **region)
        )
        sources = fluxpdf.Population(total_counts=1, breaks=[1], slopes=[5, 0])
        components = {"ridge": fluxpdf.smooth_emission(self, observation), "sources": sources}
        return fluxpdf.SkyModel(observation, components)


def test_cells_follow_a_bowl_across_tiles_and_up_to_a_mask():
    def bowl(vectors):
        _, y, z = np.degrees(vectors)
        return 50 + y + (y - 1) ** 2 + y * z - 2 * z**2

    pixels = np.flatnonzero(sky.Region(radius=4).mask(GRID))
    tiles, fine = Tiles(GRID, pixels, 4), sky.HealpixGrid(512)
    dx, dy = (np.indices((4, 4)).reshape(2, -1) + 0.5) / 4
    parts = GRID.vectors(pixels[:, None], dx, dy)
    found = in_cells(tiles.laid(Differences(GRID, pixels).terms(bowl(parts).mean(axis=1))), 4)
    cells = Tiles(fine, fine_pixels := fine.pixels_at(parts).ravel(), 16)
    misses = np.abs(16 * found - cells.laid(bowl(fine.vectors(fine_pixels))))[cells.slots >= 0]
    assert np.quantile(misses, 0.9) < 2e-3


def measured(ridge, photons, **sources):
    groups = ridge.groups(photons, np.random.default_rng(0), **sources)
    return fluxpdf.PairEstimator(ridge.model(), groups).measure()


@pytest.mark.parametrize("height", [0.5, 0.2, 0.1])
def test_a_bright_ridge_is_not_taken_for_sources(height):
    result = measured(Ridge(height), 1_000_000)
    found = result.populations["sources"]
    assert result.p_value > 0.05
    assert abs(found.sum_of_squares) < 2 * found.error


def test_sources_are_still_seen_beside_a_ridge():
    found = measured(Ridge(1.0), 400_000, sources=420, counts=60).populations["sources"]
    assert found.p_value < 1e-6
    # The region has 48% of the square over which they are spread.
    assert found.sum_of_squares == pytest.approx(200 * 60**2, abs=2 * found.error)
