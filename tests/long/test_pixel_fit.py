"""Statistical checks of the pixel fit. `pytest -s` prints the figures of docs/validation.md."""

import numpy as np
import pytest
from nptfit_cases import load, scan_model
from shared_data import SHARED, needs_data, reference_cases

from skycounts import sky
from skycounts.commands.fluxpdf.settings.fit import FitConfig
from skycounts.commands.fluxpdf.sky_models import SkyModels
from skycounts.fluxpdf import (
    JointModel,
    Observation,
    PixelLikelihood,
    Population,
    Simulator,
    SkyModel,
    Template,
    calibrate,
)
from skycounts.fluxpdf.bends.modes import bend_modes
from skycounts.fluxpdf.bends.neighbours import Neighbours
from skycounts.fluxpdf.bends.pixels import BentPixels
from skycounts.fluxpdf.bends.quick import Bank, quick_fit
from skycounts.inference import LogUniform, Uniform, compute_evidence

LEVELS = np.array([0.68, 0.95])
SCAN = [c for c in reference_cases("nptfit", "scans") if c.id in (None, "example8_nlive500")]


def inner_galaxy(name):
    return sky.HealpixMap(load("413w", name), frame="galactic", ordering="ring")


def observe(radius, sigma=0.1812):
    region = sky.Region(
        radius=radius, min_abs_latitude=2, exclude=[inner_galaxy("fermidata_pscmask")]
    )
    return Observation(
        sky.HealpixGrid(128),
        psf=sky.GaussianPSF(sigma),
        exposure=inner_galaxy("fermidata_exposure"),
        region=region,
    )


def pulls(ranks):
    """For each component, by how many standard errors its coverage exceeds 68% and 95%."""
    shares = {
        name: np.mean(abs(rank - 0.5)[:, None] < LEVELS / 2, axis=0) for name, rank in ranks.items()
    }
    print(
        "\n68% and 95% coverage:", {name: share.round(2).tolist() for name, share in shares.items()}
    )
    return {n: (shares[n] - LEVELS) / np.sqrt(LEVELS * (1 - LEVELS) / len(ranks[n])) for n in ranks}


def at_one_truth(model, values, mocks=100):
    found = calibrate({"t": Simulator(model).at(values)}, {"m": model}, mocks, effort=0.5).truths[
        "t"
    ]
    assert found.converged.all()
    return pulls({key[1]: rank for key, rank in found.ranks.items()})


def over_the_prior(model, mocks=100):
    """With truths from the prior, right intervals cover as stated, whatever the data can tell.

    Skies far brighter than the real one are passed over. A choice by the counts keeps that true.
    """
    simulator, rng, ranks = Simulator(model), np.random.default_rng(0), []
    while len(ranks) < mocks:
        point = model.parameters.from_unit_cube(rng.random(len(model.parameters)))
        if sum(model.mean_maps(point).values()).mean() > 400:
            continue
        [counts] = simulator.at(point).counts(1, len(ranks))
        if counts.mean() > 40 or counts.max() > 1000:
            continue
        joint = JointModel.of(model.with_counts(counts))
        bent = BentPixels(joint, bend_modes([joint]), Neighbours(joint))
        fit = quick_fit(bent, Bank.around(bent, None, rng), 0.1, rng)
        assert fit.converged
        true, fitted = model.scales(point), model.scales(fit.points)
        ranks.append([fit.weights @ (fitted[name] < true[name]) for name in model.free_components])
    return pulls(dict(zip(model.free_components, np.transpose(ranks), strict=True)))


def assert_covers(found):
    """Too narrow an interval fails. Too wide a one is a known shortfall: see docs/validation.md."""
    assert not [name for name, pull in found.items() if pull.min() < -3]
    if wide := [name for name, pull in found.items() if pull.max() > 3]:
        pytest.xfail(f"the intervals of {', '.join(wide)} are wider than they need be")


@pytest.mark.parametrize("scan", SCAN)
def test_stated_error_matches_the_scatter_over_seeds(scan):
    likelihood = PixelLikelihood(scan_model(scan)[0])
    runs = [
        compute_evidence(likelihood, likelihood.parameters, error=0.025, seed=s) for s in range(12)
    ]
    values, errors = np.transpose([(run.log_evidence, run.error) for run in runs])
    print("\nln Z, its scatter and its error:", values.mean(), values.std(ddof=1), errors.mean())
    assert 0.5 < values.std(ddof=1) / errors.mean() < 1.6


@needs_data
def test_coverage_of_flux_fractions():
    shape = {"breaks": [Uniform(0.05, 40)], "slopes": [Uniform(2.05, 30), Uniform(-2, 1.95)]}
    components = {"diffuse": Template(inner_galaxy("template_dif"), 12.85)}
    components |= {
        n: Template(inner_galaxy(f"template_{n}"), Uniform(0, 2)) for n in ("iso", "bub", "gce")
    }
    components["bulge"] = Population(
        inner_galaxy("template_gce"), amplitude=LogUniform(1e-2, 1e5), **shape
    )
    values = {"iso.norm": 0.25, "bub.norm": 0.82, "gce.norm": 0.2, "bulge.amplitude": 25}
    values |= {"bulge.breaks.1": 15, "bulge.slopes.1": 10, "bulge.slopes.2": -0.5}
    model = SkyModel(observe(15), components)
    assert_covers(at_one_truth(model, values))


@needs_data
@pytest.mark.parametrize("brightness", [[1.0], [0.6, 0.3, 0.1]])
def test_coverage_with_the_same_photons_in_one_bin_or_three(brightness):
    bins = {}
    for index, share in enumerate(brightness):
        sources = Population(
            inner_galaxy("template_gce"),
            total_counts=Uniform(0, 10_000),
            breaks=[Uniform(2, 40)],
            slopes=[10.0, -0.5],
            brightness=share,
        )
        smooth = {"diffuse": Template(inner_galaxy("template_dif"), 12.85 * share)}
        bins[f"bin {index + 1}"] = SkyModel(observe(15), {**smooth, "bulge": sources})
    values = {"bulge.total_counts": 4000, "bulge.breaks.1": 15}
    found = at_one_truth(JointModel(bins, list(values)), values, 200)
    assert np.abs(list(found.values())).max() < 3


@needs_data
def test_coverage_of_the_standard_fit():
    config = FitConfig.read(SHARED / "examples/inner-galaxy.yaml")
    model = SkyModels(config).models(config.model_lists)["sources"].bins[""]
    smooth, disk, bulge = [10.5, 5.5, 0.1, 1, 0.5], [5, 30, 3.5, 1.2], [20, 12, 4, 0]
    found = at_one_truth(model, [*smooth, *disk, *bulge])
    # The data hardly see these sources, and their log-uniform prior pulls them toward 0. So only
    # truths from the prior can test their intervals.
    del found["bulge-sources"]
    assert_covers(
        found | {f"{name}, over the prior": p for name, p in over_the_prior(model).items()}
    )
