import re
from dataclasses import dataclass, replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from scipy import integrate, stats
from shared_data import SHARED, needs_data

from skycounts import lat, sky
from skycounts.backgrounds import (
    E1,
    E2,
    KDE,
    BackgroundModel,
    FairScores,
    PoissonMixture,
    Recommended,
    RoundedGaussians,
    Sampling,
    SharedGamma,
    compare_backgrounds,
    fair_scores,
    sample_field,
)
from skycounts.lat.response.typical import typical_psf
from skycounts.sky.sphere import separation

BINS = sky.EnergyBins.logarithmic("1 GeV", "100 GeV", 4)
CENTER = SkyCoord(0.5, 20, unit="deg")
SPECTRUM = np.array([0.75, 0.2, 0.04, 0.01])
PER_APERTURE = 100


def diffuse(brightness=lambda where: 1.0, seed=0):
    """Positions and bins of photons, with PER_APERTURE times `brightness` (at most 3)."""
    rng = np.random.default_rng(seed)
    size = rng.poisson(
        3 * PER_APERTURE * (1 - np.cos(np.radians(10))) / (1 - np.cos(np.radians(0.5)))
    )
    distance = np.arccos(rng.uniform(np.cos(np.radians(10)), 1, size))
    where = CENTER.directional_offset_by(rng.uniform(0, 360, size) * u.deg, distance * u.rad)
    where = where[3 * rng.random(size) < brightness(where)]
    return where, rng.choice(4, len(where), p=SPECTRUM)


def point(center, size, seed=1):
    rng, radii = np.random.default_rng(seed), np.geomspace(1e-3, 90, 2000)
    labels, shares = rng.choice(4, size, p=SPECTRUM), rng.random(size)
    curves = [np.interp(shares, 1 - typical_psf(e).outside(radii), radii) for e in BINS.centers]
    angles = rng.uniform(0, 360, size) * u.deg
    return center.directional_offset_by(angles, np.choose(labels, curves) * u.deg), labels


def sampled(*parts, catalog=None, instrument=None, **sampling):
    where = np.concatenate([part[0] for part in parts])
    energy = BINS.centers[np.concatenate([part[1] for part in parts])] * u.MeV
    photons = sky.Photons.from_arrays(where, energy, cone=sky.Cone.around(CENTER, 10))
    settings = Sampling(draws=20_000, **sampling)
    return sample_field(photons, CENTER, BINS, catalog, settings, instrument=instrument)


def clouds(where):
    return 1.5 + np.cos(where.ra.wrap_at("180d").deg * 0.7) * np.cos((where.dec.deg - 20) * 0.6)


@pytest.fixture(scope="module")
def flat():
    return diffuse()


@pytest.fixture(scope="module")
def cloudy():
    return sampled(diffuse(clouds))


def test_a_mixture_is_the_integral_over_its_factor():
    means, shapes = np.array([[3.0, 0.5], [9.0, 4.0]]), np.array([5.0, 40.0])
    mixture, counts = PoissonMixture(np.array([0.7, 0.3]), means, shapes), np.array([6, 2])

    def density(g, k):
        factor = stats.gamma.pdf(g, shapes[k], scale=1 / shapes[k])
        return stats.poisson.pmf(counts, g * means[k]).prod() * factor

    parts = [integrate.quad(density, 0, 20, args=(k,), points=[1])[0] for k in (0, 1)]
    assert np.exp(mixture.log_probability(counts)) == pytest.approx(mixture.weights @ parts)
    draws = mixture.draw(200_000, np.random.default_rng(0))
    np.testing.assert_allclose(draws.mean(axis=0), mixture.mean, rtol=0.01)
    np.testing.assert_allclose(np.cov(draws.T), mixture.covariance, rtol=0.02)
    poisson = PoissonMixture.single([300.0, 0.0]).log_probability(np.array([[320, 0], [320, 1]]))
    assert poisson == pytest.approx([stats.poisson.logpmf(320, 300), -np.inf], abs=1e-6)


def test_a_rounded_gaussian_is_the_integral_over_a_cell():
    mean, covariance = (
        np.array([4.0, 0.3, 1.0]),
        np.array([[6, 0.8, 1.5], [0.8, 0.4, 0.2], [1.5, 0.2, 1.2]]),
    )
    rounded, exact = (
        RoundedGaussians(mean[None], covariance),
        stats.multivariate_normal(mean, covariance),
    )
    for counts in np.array([[4, 0, 1], [0, 0, 0], [9, 2, 0]]):
        box = exact.cdf(counts + 0.5, lower_limit=np.where(counts, counts - 0.5, -50))
        assert rounded.log_probability(counts) == pytest.approx(np.log(box), abs=0.02)
    far = RoundedGaussians(np.zeros((1, 1)), np.ones((1, 1))).log_probability(np.array([60]))
    assert far == pytest.approx(stats.norm.logsf(59.5), rel=2e-4)


@pytest.mark.parametrize("model", [E1(), E2(), KDE(), SharedGamma(), Recommended()])
def test_predictions_are_probabilities_and_match_their_draws(model, flat):
    faint = flat[0][::40], np.minimum(flat[1][::40], 1)
    distribution = model.at_target(sampled(faint))
    grid = np.array(list(product(range(14), range(7), range(2), range(2))))
    chances = np.exp(distribution.log_probability(grid))
    assert chances.sum() == pytest.approx(1, abs=0.003)
    draws = distribution.draw(100_000, np.random.default_rng(0))
    np.testing.assert_allclose(chances @ grid, draws.mean(axis=0), atol=0.04)


def test_the_kde_keeps_the_covariance(cloudy):
    draws = KDE().at_target(cloudy).draw(100_000, np.random.default_rng(0))
    np.testing.assert_allclose(np.cov(draws.T)[:2, :2], cloudy.covariance[:2, :2], rtol=0.06)


def test_the_targets_photons_play_no_part(flat):
    inside = CENTER.directional_offset_by(
        np.arange(900) * u.deg, np.linspace(0, 0.499, 900) * u.deg
    )
    catalog = sky.Catalog.from_positions(CENTER.directional_offset_by(0 * u.deg, 0.7 * u.deg))
    quiet, loud = (
        sampled(*parts, catalog=catalog) for parts in ([flat], [flat, (inside, np.arange(900) % 4)])
    )
    assert loud.observed.sum() == quiet.observed.sum() + 900
    assert np.array_equal(Recommended().at_target(loud).means, Recommended().at_target(quiet).means)


def test_an_even_sky_is_hardly_wider_than_poisson(flat):
    distribution = Recommended().at_target(sampled(flat))
    np.testing.assert_allclose(distribution.mean, PER_APERTURE * SPECTRUM, rtol=0.04, atol=0.15)
    draws = distribution.draw(100_000, np.random.default_rng(0)).sum(axis=1)
    width = np.ptp(np.quantile(draws, [0.05, 0.95])) / (2 * 1.645 * PER_APERTURE**0.5)
    assert 1 < width < 1.2
    assert distribution.log_probability(np.array([500, 200, 100, 50])) > -40  # it has tails


def test_a_signal_is_hardly_taken_for_background(cloudy):
    background = diffuse(clouds)
    with_signal = sampled(background, point(CENTER, 400))
    signal = (with_signal.observed - cloudy.observed).sum()
    means = [Recommended().at_target(each).mean.sum() for each in (with_signal, cloudy)]
    assert 0 <= (means[0] - means[1]) / signal < 0.04


def test_a_bright_neighbour_is_predicted_and_masked(flat):
    neighbour = CENTER.directional_offset_by(30 * u.deg, 1.3 * u.deg)
    parts, catalog = (flat, point(neighbour, 20_000)), sky.Catalog.from_positions(neighbour)
    samples = sampled(*parts, catalog=catalog)
    assert samples.observed.sum() > 3 * PER_APERTURE
    assert Recommended().at_target(samples).mean.sum() == pytest.approx(
        samples.observed.sum(), rel=0.1
    )
    masked = sampled(*parts, catalog=catalog, max_source_light=0.1)
    distance = separation(masked.centers, catalog.directions[:, 0])
    light = sampled(parts[1], catalog=catalog).count(
        masked.centers[:, distance < distance.min() + 0.1]
    )
    assert distance.min() > 3
    assert 0.07 < light[:, 0].mean() / (PER_APERTURE * SPECTRUM[0]) < 0.11


@pytest.mark.parametrize("photons", [80, 1500, 20_000])
def test_a_source_counts_as_background_wherever_it_lies(flat, photons):
    for offset in 0, 0.15, 0.45, 0.55, 0.95, 1.05:
        place = CENTER.directional_offset_by(30 * u.deg, offset * u.deg)
        samples = sampled(flat, point(place, photons), catalog=sky.Catalog.from_positions(place))
        model, observed = Recommended().at_target(samples), samples.observed.sum()
        assert model.mean.sum() == pytest.approx(observed, rel=0.25, abs=45)
        assert abs(model.mean.sum() - observed) < 2 * model.covariance.sum() ** 0.5
        notes = Recommended().notes(samples)
        assert len(notes) == (offset < 0.5)
        if notes:
            stated = float(re.search(r"about ([\d,]+) photons", notes[0])[1].replace(",", ""))
            assert model.mean.sum() - stated == pytest.approx(PER_APERTURE, rel=0.15)


def test_the_answer_compares_probabilities(flat):
    """With two bins that are nearly always empty, E2's density is far above any probability."""
    bins = np.minimum(flat[1], 1)
    bins[:8] = 2, 3, 2, 3, 2, 3, 2, 3
    samples = sampled((flat[0], bins))
    models = {"E2": E2(), "gamma": SharedGamma()}
    fair, plain = (compare_backgrounds(samples, models, plain=plain) for plain in (False, True))
    assert plain.best == plain.winner == fair.winner == "E2"
    assert "BIC lower" in plain.verdict
    assert "weak evidence" in fair.verdict
    poisson = stats.poisson.logpmf(samples.observed, samples.mean).sum()
    assert list(fair.log_probabilities.values()) == pytest.approx([poisson] * 2, abs=0.4)
    assert "BIC lower" in compare_backgrounds(samples, {"a": E1(), "b": E2()}).verdict


def test_a_mixture_without_its_unlisted_sources(flat):
    whole = Recommended().at_target(sampled(flat))
    smooth = whole.without_sources()
    assert smooth.weights.sum() == pytest.approx(1)
    assert smooth.mean.sum() == pytest.approx(PER_APERTURE, rel=0.04)
    hard = np.array([80, 40, 30, 20])
    assert smooth.log_probability(hard) < whole.log_probability(hard) - 5


def test_close_sources_do_not_count_the_same_light(flat):
    group = CENTER.directional_offset_by([30, 45, 18, 30] * u.deg, [1.3, 1.3, 1.4, 1.7] * u.deg)
    samples = sampled(flat, point(group[0], 20_000), catalog=sky.Catalog.from_positions(group))
    assert samples.source_light.counts.sum() == pytest.approx(20_000, rel=0.03)


def test_an_exposure_gradient_is_corrected():
    def dent(directions):
        return 1 - 0.5 * np.exp(
            -0.5 * (separation(directions, sky.Cone.around(CENTER, 1).center) / 0.9) ** 2
        )

    def exposure(directions, energy):
        return np.tile(dent(directions), (len(energy), 1))

    instrument = SimpleNamespace(livetime=True, responses=None, psf_table=None, exposure=exposure)
    samples = sampled(diffuse(lambda where: dent(where.cartesian.xyz.value)), instrument=instrument)
    assert Recommended().at_target(samples).mean.sum() == pytest.approx(PER_APERTURE / 2, rel=0.04)
    assert (
        Recommended(exposure_correction=False).at_target(samples).mean.sum() > 0.85 * PER_APERTURE
    )


def test_recommended_wins_under_clouds_and_is_calibrated(cloudy):
    models = {"E1": E1(1e-8), "gamma": SharedGamma(), "recommended": Recommended()}
    fair = fair_scores(cloudy, models, apertures=300, folds=15)
    for worse, better in ("E1", "gamma"), ("gamma", "recommended"):
        gap, error = fair.log_score(better, less=worse)
        assert gap > 3 * error > 0
    assert fair.largest_pull("recommended") < 3.5 < fair.largest_pull("E1")


@dataclass
class Plain(BackgroundModel):
    """A user's model, which also notes how near to an aperture it was shown anything."""

    nearest_sample: float = 180
    nearest_photon: float = 180

    def predict(self, samples, centers):
        for center in centers.T:
            self.nearest_sample = min(
                self.nearest_sample, separation(samples.centers, center).min()
            )
            photon = separation(samples.photons.directions, center).min()
            self.nearest_photon = min(self.nearest_photon, photon)
        return [PoissonMixture.single(samples.mean)] * centers.shape[1]


def test_a_users_model_sees_nothing_of_what_it_predicts(flat):
    samples, model = sampled(flat), Plain()
    score = compare_backgrounds(samples, {"mine": model}).scores["mine"].log_likelihood
    assert score == pytest.approx(stats.poisson.logpmf(samples.observed, samples.mean).sum())
    fair = fair_scores(samples, {"mine": model}, apertures=300, folds=15)
    assert (model.nearest_sample, model.nearest_photon) == pytest.approx((1.005, 0.505), abs=0.005)
    mean, error = fair.log_score("mine")
    assert abs(mean + stats.poisson.entropy(PER_APERTURE * SPECTRUM).sum()) < 3 * error
    assert fair.largest_pull("mine") < 3.5


def test_errors_allow_for_apertures_that_repeat_one_another():
    values = np.random.default_rng(0).normal(size=(100, 4))
    once = FairScores({"a": values}, np.arange(100))
    assert once.log_score("a")[1] == pytest.approx(stats.sem(values[:, 0]), rel=0.1)
    assert FairScores.joined([once] * 9).log_score("a") == pytest.approx(once.log_score("a"))
    assert np.isnan(replace(once, blocks=np.arange(100) % 4).log_score("a")[1])


@needs_data
def test_the_typical_psf_follows_the_responses_out_to_the_wings():
    responses = lat.read_responses("P8R3_SOURCE_V3", SHARED / "data/lat/caldb")
    instrument = lat.Instrument(responses, lat.nominal_livetime(responses, "1e11 cm2 s"))
    energies, radii = np.geomspace(100, 1e5, 19), np.geomspace(0.3, 5, 30)
    real = instrument.psf(np.eye(3)[0], energies).outside(radii)
    ratio = [typical_psf(energy).outside(radii) for energy in energies] / real
    np.testing.assert_allclose(ratio, 1, atol=0.25)
