"""Simulated inner Galaxies, with the real templates, that are fitted with other templates."""

from functools import cache

import numpy as np
from nptfit_cases import load

from skycounts import sky
from skycounts.fluxpdf import Observation, Population, Simulator, SkyModel, Template
from skycounts.inference import LogUniform, Uniform

KING = sky.KingPSF([0.112128, 0.187282], [7.82363229341, 3.61883748683], [0.748988248179])
# The norms of Poisson fits to the real counts within 20 deg, so that the skies are realistic.
SKIES = {
    "O": {"gas": 10.79, "ic": 5.9, "iso": 0.0, "bubbles": 1.1, "halo": 1.45},
    "A": {"gas": 9.46, "ic": 7.52, "iso": 0.0, "bubbles": 0.85, "halo": 1.17},
    "F": {"gas": 10.36, "ic": 6.26, "iso": 0.0, "bubbles": 0.76, "halo": 1.05},
    "p6v11": {"gas": 16.58, "iso": 0.0, "bubbles": 1.03, "halo": 0.89},
}


@cache
def template(name):
    return sky.HealpixMap(load("573w", name), frame="galactic", ordering="ring")


@cache
def region(radius=20):
    mask = template("fermidata_pscmask_3fgl")
    return Observation(
        sky.HealpixGrid(128),
        psf=KING,
        exposure=template("fermidata_exposure"),
        region=sky.Region(radius=radius, min_abs_latitude=2, exclude=[mask]),
    )


def maps_of(diffuse):
    names = {"gas": "dif"} if diffuse == "p6v11" else {"gas": f"{diffuse}pi", "ic": f"{diffuse}ic"}
    names |= {"iso": "iso", "bubbles": "bub", "halo": "nfw_g1p2"}
    return {name: template(f"template_{file}") for name, file in names.items()}


def population(name):
    return Population(
        template(name),
        amplitude=LogUniform(1e-2, 1e5),
        breaks=[Uniform(0.05, 60)],
        slopes=[Uniform(2.05, 5), Uniform(-3, 1.95)],
    )


def fitted_models(diffuse, radius=20, disk=False, highest=3):
    """Smooth emission alone, and with sources in the bulge too. Both may have `disk` sources."""
    smooth = {
        name: Template(values, Uniform(0, 20 if name in ("gas", "ic") else highest))
        for name, values in maps_of(diffuse).items()
    }
    smooth |= {"disk": population("template_dsk_z0p3")} if disk else {}
    return {
        "smooth": SkyModel(region(radius), smooth),
        "sources": SkyModel(region(radius), smooth | {"bulge": population("template_nfw_g1p2")}),
    }


def random_errors(index, seed):
    """Factors with a scatter of 20% in the region, and a power spectrum of ell^-index."""
    import healpy

    rng, ell = np.random.default_rng(seed), healpy.Alm.getlm(383)[0]
    harmonics = rng.normal(size=(len(ell), 2)) @ [1, 1j] * np.maximum(ell, 1.0) ** (-index / 2)
    field = healpy.alm2map(harmonics * (ell > 1), 128)
    inside = field[region().pixels]
    return np.exp(0.2 * (field - inside.mean()) / inside.std() - 0.02)


def true_sky(diffuse, sources=False, errors=1.0, halo=1.0):
    """With `sources`, they give the halo's photons. `errors` and `halo` multiply the maps."""
    components = {}
    for name, values in maps_of(diffuse).items():
        factor = {"gas": errors, "ic": errors, "halo": halo}.get(name, 1)
        components[name] = Template(values.values * factor, SKIES[diffuse][name])
    if sources:
        smooth = components.pop("halo")
        photons = smooth.norm * region().take(smooth.map).sum()
        components["bulge"] = Population(
            smooth.map, total_counts=photons, breaks=[10], slopes=[5, -0.5]
        )
    return Simulator(SkyModel(region(), components)).at()
