import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from shared_data import SHARED, needs_data, reference_cases

from skycounts import backgrounds, sky


@pytest.fixture(scope="module")
def inputs():
    photons = sky.read_photons(SHARED / "data/lat/km3-field/PH*.fits.gz", max_zenith=90)
    return photons, sky.read_catalog(SHARED / "data/lat/4fgl/gll_psc_v35.fit.gz")


def assert_matches(found, case):
    assert list(found["observed"]) == case["observed"]
    assert found["kept_fraction"] == pytest.approx(case["kept_fraction"], abs=0.002)
    np.testing.assert_allclose(found["mean"], case["mean"], rtol=0.02)
    np.testing.assert_allclose(found["variance"], case["variance"], rtol=0.03)
    assert found["variance_of_total"] == pytest.approx(case["variance_of_total"], rel=0.02)
    for model, expected in case["ln_likelihood"].items():
        assert found["models"][model]["log_likelihood"] == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize("case", reference_cases("backgrounds", "cases"))
def test_reference_case(case, inputs):
    photons, catalog = inputs
    samples = backgrounds.sample_field(
        photons,
        SkyCoord(case["ra"], case["dec"], unit="deg"),
        sky.EnergyBins.logarithmic(1 * u.GeV, 100 * u.GeV, 16),
        catalog,
        backgrounds.Sampling(field_radius=case["field_radius"]),
    )
    assert_matches(backgrounds.compare_backgrounds(samples).to_dict(), case)


@needs_data
def test_example_runs_as_written(cli):
    [target] = cli.result("background", SHARED / "examples/empirical.yaml")["targets"]
    assert_matches(target, reference_cases("backgrounds", "cases")[0].values[0])
