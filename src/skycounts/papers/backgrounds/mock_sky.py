"""What a real sky has and the template model lacks: unresolved sources, and errors in the gas."""

from dataclasses import replace

import numpy as np

from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.emission.diffuse.cubes import MapCube
from skycounts.emission.sources.source import Source
from skycounts.emission.sources.spatial_forms import Point
from skycounts.emission.sources.spectral_forms import Spectrum

_FLUXES = 2e-11, 1e-10  # 1 / (cm2 s) from 1 to 100 GeV: up to about 4FGL's threshold
_INDEX, _INDEX_SCATTER = 2.2, 0.3
_CORRELATION = 1.5  # deg
_WAVES = 128


def unresolved_sources(count: int, rng: np.random.Generator) -> list[Source]:
    """Power laws all over the sky, with dN/dS falling as S^-2 below the catalogue's threshold."""
    ra, dec = rng.uniform(0, 360, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    flux = 1 / rng.uniform(1 / _FLUXES[1], 1 / _FLUXES[0], count)
    index = np.clip(rng.normal(_INDEX, _INDEX_SCATTER, count), 1.2, 3.2)
    prefactor = flux * (index - 1) / (1e3 * (1 - 100 ** (1 - index)))
    rows = np.transpose([ra, dec, prefactor, index]).tolist()
    return [
        Source(f"unresolved {n}", Point(x, y), Spectrum.of("PowerLaw", Prefactor=k, Index=-g))
        for n, (x, y, k, g) in enumerate(rows, 1)
    ]


def mismodelled(cube: MapCube, scatter: float, rng: np.random.Generator) -> MapCube:
    """`cube` times a log-normal random field of mean 1, whose logarithm has the rms `scatter`."""
    waves = rng.normal(0, 1 / np.radians(_CORRELATION), (_WAVES, 3)).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, (_WAVES, 1)).astype(np.float32)
    directions = np.nan_to_num(cube.grid.directions.reshape(3, -1)).astype(np.float32)

    def random_field(pixels: slice) -> np.ndarray:
        angles = np.einsum("wx,xn->wn", waves, directions[:, pixels]) + phases
        return np.asarray(np.cos(angles).sum(axis=0) * (2 / _WAVES) ** 0.5)

    normal = np.concatenate(thread_map(random_field, pieces(directions.shape[1], 2**12)))
    factor = np.exp(scatter * normal - scatter**2 / 2).reshape(cube.grid.shape)
    return replace(cube, data=cube.data * factor.astype(np.float32))
