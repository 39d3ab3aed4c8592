"""A small simulated Inner Galaxy as files, with the configuration that fits it."""

import numpy as np

from skycounts import sky
from skycounts.fluxpdf import Observation, Population, SkyModel, Template, simulate_counts

GRID = sky.HealpixGrid(32)


def write_small_sky(folder):
    x, _, z = GRID.vectors(np.arange(GRID.size))
    exposure = 5e10 * (1 + 0.05 * z)
    maps = {
        "exposure": exposure,
        "diffuse": exposure / 5e10 / (0.2 + abs(z)),
        "halo": np.exp(15 * (x - 1)),
    }
    loaded = {
        name: sky.HealpixMap(v, frame="galactic", ordering="ring") for name, v in maps.items()
    }
    seen = Observation(
        GRID, psf=sky.GaussianPSF(0.5), exposure=loaded["exposure"], region=sky.Region(radius=30)
    )
    sources = Population(loaded["halo"], total_counts=1500.0, breaks=[25.0], slopes=[5.0, 1.0])
    maps["counts"] = np.zeros(GRID.size)
    maps["counts"][seen.pixels] = simulate_counts(
        SkyModel(seen, {"a": Template(loaded["diffuse"]), "b": sources})
    )[0]
    for name, values in maps.items():
        np.save(folder / f"{name}.npy", values)
    return {
        "data": {
            "counts": "counts.npy",
            "exposure": "exposure.npy",
            "frame": "galactic",
            "ordering": "ring",
        },
        "psf": {"gaussian": {"sigma": "0.5 deg"}},
        "region": {"radius": "25 deg"},
        "components": {
            "diffuse": {"template": "diffuse.npy"},
            "halo": {"template": "halo.npy", "norm": {"uniform": [0, 20]}},
            "sources": {
                "population": "halo.npy",
                "total_counts": {"uniform": [0, 5000]},
                "breaks": [25],
                "slopes": [5, 1],
            },
        },
        "models": {"smooth": ["diffuse", "halo"], "grainy": ["diffuse", "sources"]},
        "likelihood": "histogram",
        "checks": {"predictive_skies": 16},
    }
