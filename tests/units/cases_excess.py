"""Sources in the Galaxy, and the observations of the flux-PDF fit."""

from dataclasses import replace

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


def known_sources(q, _):
    bare = sky.Catalog.from_positions(q.position(266, -28))
    columns = {"SPECTRUMTYPE": ["PowerLaw"], "EXTENDED_SOURCE_NAME": [""], "PIVOT_ENERGY": [1e3]}
    columns |= {"PL_FLUX_DENSITY": [1e-12], "PL_INDEX": [2.0]}
    catalog = replace(bare, columns={key: np.array(values) for key, values in columns.items()})
    grid, region, band = sky.HealpixGrid(16), sky.Region(radius=10), q([2, 20], "GeV")
    near = fluxpdf.Observation(grid, psf=None, exposure=4e10, region=region)
    return (
        fluxpdf.catalog_mask(catalog, grid, None, radius=q(8, "deg")).values.sum(),
        near.take(fluxpdf.catalog_template(catalog, near, band).map).sum(),
        fluxpdf.catalog_count_table(catalog, region, grid, band)["flux_low"][0],
    )


def source_counts(q, _):
    population = fluxpdf.Population(amplitude=2, breaks=[10], slopes=[3, 1])
    pixels = fluxpdf.Observation([9, 0, 30], psf=None, exposure=4e10)
    model = fluxpdf.SkyModel(pixels, {"sources": population})
    fit = fluxpdf.compare_models({"model": model}, fluxpdf.Pixels(plain=True))["model"]
    return fluxpdf.source_count_table(fit, q(1e-10, "cm-2 s-1"))["number_above"]


CASES = {
    (
        "fluxpdf.catalog_mask",
        "fluxpdf.catalog_template",
        "fluxpdf.catalog_count_table",
    ): known_sources,
    "fluxpdf.source_count_table": source_counts,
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
    "fluxpdf.ImageMap",
    "fluxpdf.ImageMap.values_at",
    "fluxpdf.Robustness",
    "fluxpdf.SkyModel.amounts",
    "fluxpdf.SkyModel.basis",
    "fluxpdf.SkyModel.stays_positive",
    "fluxpdf.check_comparison",
    "fluxpdf.free_slope",
    "fluxpdf.image_template",
    "fluxpdf.mixture",
    "fluxpdf.galactic_population",
    "fluxpdf.inject",
    "fluxpdf.mean_source_counts",
    "fluxpdf.posterior_predictive",
    "fluxpdf.smooth_emission",
    "fluxpdf.split_hemispheres",
}
