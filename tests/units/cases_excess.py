"""Sources in the Galaxy, and the observations of the flux-PDF fit."""

import numpy as np

from skycounts import emission, fluxpdf, sky

LUMINOSITY = emission.PowerLawLuminosity(1.4, 1e33, 1e36)


def sphere(q, _):
    density = emission.SphericalDensity(radius=q(3, "kpc"), distance=q(8, "kpc"))
    halo = density.brightness()
    angles = [method(q(4, "deg")) for method in (halo.profile, halo.intensity_at, halo.flux_within)]
    return np.r_[
        density.intensity(q.position(262, -25)), halo.intensity(q.position(262, -25)), angles
    ]


def disk(q, _):
    lengths = {"scale_radius": 4, "scale_height": 0.3, "radius": 15, "distance": 8}
    density = emission.DiskDensity(**{key: q(value, "kpc") for key, value in lengths.items()})
    return density.intensity(q.position(262, -25))


def sources(q, _):
    pulsars, exposure = (
        emission.GalacticSources(emission.DiskDensity(), LUMINOSITY),
        q(4e10, "cm2 s"),
    )
    numbers = pulsars.numbers(q.position(262, -25), np.ones(1), exposure)
    return numbers.sum(), pulsars.counts_per_luminosity(exposure)[0]


def observation(q, _):
    image = fluxpdf.Observation(
        np.ones((3, 3)),
        psf=sky.GaussianPSF(0.3),
        exposure=q(np.full((3, 3), 4e10), "cm2 s"),
        pixel_size=q(0.5, "deg"),
    )
    return image.mean_exposure, image.grid.pixel_size


CASES = {
    ("emission.SphericalDensity", "emission.SphericalDensity.intensity"): sphere,
    ("emission.DiskDensity", "emission.DiskDensity.intensity"): disk,
    ("emission.GalacticSources.numbers", "emission.GalacticSources.counts_per_luminosity"): sources,
    "fluxpdf.Observation": observation,
}
UNITLESS = {
    "emission.GalacticSources",
    *(
        f"emission.{kind}Luminosity{method}"
        for kind in ("LogNormal", "PowerLaw")
        for method in ("", ".brightest", ".moment_above")
    ),
    "emission.SourceCounts",
    *(
        f"emission.SourceCounts.{method}"
        for method in ("counts_at_rank", "density", "moment", "number", "of", "scaled")
    ),
    *(
        f"fluxpdf.Observation.{method}"
        for method in ("elsewhere", "exposure_relative_to", "take", "values_at", "with_counts")
    ),
    "fluxpdf.galactic_population",
    "fluxpdf.inject",
    "fluxpdf.mean_source_counts",
    "fluxpdf.posterior_predictive",
    "fluxpdf.smooth_emission",
    "fluxpdf.split_hemispheres",
}
