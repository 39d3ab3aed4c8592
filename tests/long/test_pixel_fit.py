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


def coverage(model, values, mocks=200):
    """For each component, how many standard errors its 68% and 95% coverage lie above those."""
    found = calibrate({"t": Simulator(model).at(values)}, {"m": model}, mocks, effort=0.5).truths[
        "t"
    ]
    assert found.converged.all()
    shares = {key[1]: [found.coverage(level)[key].value for level in LEVELS] for key in found.ranks}
    print("\n68% and 95% coverage:", shares)
    errors = np.sqrt(LEVELS * (1 - LEVELS) / mocks)
    return {name: (share - LEVELS) / errors for name, share in shares.items()}


def assert_covers(pulls):
    assert {name: pull for name, pull in pulls.items() if abs(pull).max() > 3} == {}


@pytest.mark.parametrize("scan", SCAN)
def test_stated_error_matches_the_scatter_over_seeds(scan):
    likelihood = PixelLikelihood(scan_model(scan)[0])
    runs = [
        compute_evidence(likelihood, likelihood.parameters, error=0.025, seed=s) for s in range(12)
    ]
    values, errors = np.transpose([(run.log_evidence, run.error) for run in runs])
    print("\nln Z, its scatter and its error:", values.mean(), values.std(ddof=1), errors.mean())
    assert 0.5 < values.std(ddof=1) / errors.mean() < 1.6


@pytest.mark.parametrize("scan", SCAN)
def test_evidence_matches_an_independent_sampler(scan):
    nautilus = pytest.importorskip("nautilus")
    likelihood = PixelLikelihood(scan_model(scan)[0])
    sampler = nautilus.Sampler(
        likelihood.prior_transform,
        likelihood,
        n_dim=11,
        n_live=3000,
        vectorized=True,
        n_batch=500,
        seed=1,
    )
    sampler.run(n_eff=10_000, discard_exploration=True)
    ours = compute_evidence(likelihood, likelihood.parameters, error=0.025)
    print(f"\nnautilus {sampler.log_z:.3f}, ours {ours.log_evidence:.3f}")
    assert ours.log_evidence == pytest.approx(sampler.log_z, abs=0.2)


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
    assert_covers(coverage(SkyModel(observe(15), components), values))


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
    assert_covers(coverage(JointModel(bins, list(values)), values))


@needs_data
def test_coverage_of_the_standard_fit():
    config = FitConfig.read(SHARED / "examples/inner-galaxy.yaml")
    model = SkyModels(config).models(config.model_lists)["sources"]
    smooth, disk, bulge = [10.5, 5.5, 0.1, 1, 0.5], [5, 30, 3.5, 1.2], [20, 12, 4, 0]
    assert_covers(coverage(model, [*smooth, *disk, *bulge]))
