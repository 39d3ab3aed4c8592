"""Limits, error circles, sizes and the variability index on simulated sources.

The responses are the real ones. `pytest -s` prints the measured figures.
"""

import os
from dataclasses import replace

import numpy as np
import pytest
import simulated_flares as flares
from astropy.coordinates import SkyCoord
from scipy import stats
from shared_data import SHARED, needs_data
from toy_lat import BINS, empty_field, power_law

from skycounts import emission, lat, sky
from skycounts.emission import Disk, Point, RadialGaussian
from skycounts.templatefit import (
    TemplateFit,
    fit_template_model,
    localize,
    measure_extension,
    measure_sed,
)
from skycounts.templatefit.products.light_curve import fit_time_bins, timed_livetimes
from skycounts.templatefit.products.time_bins import Lattice

pytestmark = needs_data
LAT = SHARED / "data/lat"
SOURCES = int(os.environ.get("SKYCOUNTS_TEST_SOURCES", 200))
CENTER = SkyCoord(150, 30, unit="deg")
GRID = sky.WcsGrid.around(CENTER, 5, 0.05)


@pytest.fixture(scope="module")
def fitted():
    """Simulates a source beside a neighbour, and fits it from a point at its true position."""
    responses = lat.read_responses("P8R3_SOURCE_V3", LAT / "caldb", 3)
    instrument = lat.Instrument(responses, lat.nominal_livetime(responses, "6e11 cm2 s"))
    others = [
        emission.galactic_source(
            emission.read_map_cube(LAT / "diffuse/gll_iem_v07_coarse.fits.gz")
        ),
        emission.isotropic_source(
            emission.read_spectrum_table(LAT / "diffuse/iso_P8R3_SOURCE_V3_v1.txt")
        ),
        power_law("neighbour", (151.2, 30.6), 5e-13),
    ]
    empty = empty_field(GRID, instrument)
    background = TemplateFit.as_given(empty, others).model_cube

    def fit(source, seed):
        means = background + TemplateFit.as_given(empty, [source]).model_cube
        field = replace(empty, counts=np.random.default_rng(seed).poisson(means))
        spectrum = source.spectrum.changed("free", {"Prefactor": True})
        start = replace(source, spatial=Point(*source.position), spectrum=spectrum)
        return fit_template_model(field, [*others, start])

    return fit


def source_of(rng, spatial, fluxes):
    place = 150 + rng.uniform(-0.2, 0.2), 30 + rng.uniform(-0.2, 0.2)
    unit = power_law("x", spatial(*place), 1.0, index := -rng.uniform(1.8, 2.6))
    flux = np.exp(rng.uniform(*np.log(fluxes)))
    return power_law("x", unit.spatial, flux / unit.spectrum.flux(BINS.range), index)


def check(label, covered, level, alternative="two-sided"):
    print(f"\n{label}: {np.mean(covered):.3f} of {len(covered)}, for {level}")
    return stats.binomtest(int(np.sum(covered)), len(covered), level, alternative).pvalue > 0.003


def test_fluxes_positions_and_size_limits_of_points_cover(fitted):
    """From 1e-11 / (cm2 s), which is a TS of about 1, to 1e-8, about 30,000."""
    rng, found = np.random.default_rng(0), {}
    for seed in range(SOURCES):
        truth = source_of(rng, Point, (1e-11, 1e-8))
        fit, flux = fitted(truth, seed), truth.spectrum.flux(BINS.range)
        ours, sed = fit["x"], measure_sed(fit, "x", 4)
        in_bins = [truth.spectrum.flux(span) for span in zip(sed.e_min, sed.e_max, strict=True)]
        rows = {
            "limit": [flux < ours.flux_upper_limit],
            "errors": [-ours.flux_error_low < flux - ours.flux < ours.flux_error_high],
            "sed": in_bins < sed.flux_upper_limit,
        }
        if ours.ts > 10:
            place = localize(fit, "x")
            offset = place.source.offset(truth.spatial.center)
            rows |= {"95": [offset < place.radius_95], "68": [offset < place.radius_68]}
        if ours.ts > 25 and seed % 2:
            rows["ts_extension"] = [measure_extension(fit, "x", max_radius=0.5).ts_extension]
        for key, values in rows.items():
            found.setdefault(key, []).extend(values)
    passed = [
        check("flux limits", found["limit"], 0.95),
        check("flux errors", found["errors"], 0.6827),
        # A limit is never below 1.35 photons, so bins that expect fewer are always covered.
        check("SED limits", found["sed"], 0.95, "less"),
        check("95% circles", found["95"], 0.95),
        check("68% circles", found["68"], 0.68),
        check("TS of extension below 2.71", np.less(found["ts_extension"], 2.706), 0.95),
    ]
    assert all(passed)


def test_sizes_cover(fitted):
    """Disks and Gaussians in turn, with 68% radii of 0.03 to 0.5 deg and TS of 30 to 30,000."""
    rng, limits, errors, intervals = np.random.default_rng(1), [], [], []
    for seed in range(SOURCES):
        name, form, scale = [("disk", Disk, 0.68**0.5), ("gaussian", RadialGaussian, 1.5096)][
            seed % 2
        ]
        radius = np.exp(rng.uniform(np.log(0.03), np.log(0.5)))
        truth = source_of(rng, lambda *at: form(*at, radius / scale), (2e-10, 1e-8))  # noqa: B023
        size = measure_extension(fitted(truth, seed), "x", name, max_radius=1)
        limits.append(radius < size.upper_limit)
        errors.append(-size.error_low < radius - size.radius_68 < size.error_high)
        intervals.append(size.interval_95[0] < radius < size.interval_95[1])
    passed = [
        check("size limits", limits, 0.95),
        check("size errors", errors, 0.6827),
        check("95% intervals of size", intervals, 0.95),
    ]
    assert all(passed)


@pytest.mark.parametrize(("brightness", "alternative"), [(1.0, "two-sided"), (0.02, "less")])
def test_variability_index_of_a_steady_source(tmp_path, brightness, alternative):
    """Ten days, each folded through its own livetime. A faint source's index is below the law."""
    observatory, rng = (
        flares.Observatory(tmp_path, range(11), caldb=LAT / "caldb"),
        np.random.default_rng(2),
    )
    observatory.write_photons([model := flares.sources(brightness)] * 10)
    observation, whole = observatory.observation(), observatory.fit().field
    lattice = Lattice(flares.GRID.cone, model[1].spatial.center)
    edges, livetimes = timed_livetimes([observation], flares.CONE, lattice, observatory.edges)
    days = (empty_field(flares.GRID, day, flares.BINS) for day in observatory.instruments)
    means = np.array([TemplateFit.as_given(day, model).model_cube for day in days])
    indices, covered = [], []
    for _ in range(SOURCES):
        counts = rng.poisson(means)
        day, plane, row, column = np.repeat(np.nonzero(counts), counts[counts > 0], axis=1)
        places, energies = flares.GRID.directions[:, row, column], flares.BINS.centers[plane]
        photons = sky.Photons(places, energies, (), columns={"TIME": edges[day] + 1})
        fit = TemplateFit.as_given(
            replace(whole, counts=counts.sum(axis=0)), flares.freed(model)
        ).refit()
        curve = fit_time_bins(fit, "target", [photons], lattice, edges, livetimes)
        indices.append(curve.variability_index)
        covered.extend(curve.flux_upper_limit > model[1].spectrum.flux(flares.BINS.range))
    above = np.greater(indices, stats.chi2.isf(0.05, 9))
    print(f"\nmedian TS {np.median(curve.ts):.1f}: mean index {np.mean(indices):.2f}, for 9")
    print(f"above the 5% point: {above.mean():.3f}; limits cover {np.mean(covered):.3f}")
    assert stats.kstest(indices, stats.chi2(9).cdf, alternative=alternative).pvalue > 0.003
    assert check("limits of the bins", covered, 0.95, alternative)
