"""The three methods on the same blank positions. `pytest -s` prints the figures of the manual.

A trial stacks three positions, each with an exact log10 J of 19, for b quarks at 100 GeV. Each is
left out of its own calibration. Signals are added as counts, through the instrument's response.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from shared_data import SHARED, needs_data

from skycounts import backgrounds, emission, lat, limits, sky, templatefit
from skycounts.emission.sources.source import catalog_sources, galactic_source, isotropic_source
from skycounts.limits.calibrated.construction import node_of
from skycounts.limits.calibrated.stack import Calibrated
from skycounts.limits.madhat.stack import Madhat
from skycounts.limits.signal import Signals
from skycounts.sky.intervals import Intervals
from skycounts.sky.sphere import separation

pytestmark = needs_data
LAT = SHARED / "data/lat"
BINS = sky.EnergyBins.logarithmic("1 GeV", "100 GeV", 16)
CENTERS = (260.05, 57.92), (132.87, 63.13), (53.92, -54.05)  # Draco, Ursa Major II, Reticulum II
TRIALS, STACKED, INJECTIONS = 200, 3, 10
STRENGTHS = 2e-26, 8e-26  # for 14 years: near the limits, and well above them


@cache
def shared():
    table = emission.read_pppc(SHARED / "data/spectra/AtProduction_gammas.dat.gz")
    diffuse = [
        galactic_source(emission.read_map_cube(LAT / "diffuse/gll_iem_v07_coarse.fits.gz")),
        isotropic_source(emission.read_spectrum_table(LAT / "diffuse/iso_P8R3_SOURCE_V3_v1.txt")),
    ]
    catalog = sky.read_catalog(LAT / "4fgl/gll_psc_v35.fit.gz")
    return limits.ChannelSpectra(table, "b", "100 GeV"), diffuse, catalog


@cache
def instrument(exposure):
    responses = lat.read_responses("P8R3_SOURCE_V3", LAT / "caldb")
    return lat.Instrument(responses, lat.nominal_livetime(responses, f"{exposure} cm2 s"))


def known_sources(center):
    _, diffuse, catalog = shared()
    near = separation(catalog.directions, sky.Cone(*center, 1).center) < 11
    return [
        *diffuse,
        *catalog_sources(catalog, np.flatnonzero(near), LAT / "4fgl/Extended_14years"),
    ]


def unlisted_sources(center, unresolved, clouds):
    """Sources with N(>S) = 0.13 / deg2 at 7e-11 / (cm2 s), as 1 / S below that; and gas clouds."""
    rng, sources = np.random.default_rng(int(center[0])), []

    def add(count, form, fluxes, indices):
        turns, offsets = rng.uniform(0, 360, count), 10 * np.sqrt(rng.random(count))
        places = SkyCoord(*center, unit="deg").directional_offset_by(turns * u.deg, offsets * u.deg)
        for ra, dec, flux, index in zip(
            places.ra.deg, places.dec.deg, fluxes, indices, strict=True
        ):
            prefactor = flux * (index - 1) / 1e3
            spectrum = emission.Spectrum.of(
                "PowerLaw", Prefactor=prefactor, Index=-index, Scale=1e3
            )
            sources.append(emission.Source(f"unlisted {len(sources)}", form(ra, dec), spectrum))

    if unresolved:
        add(370, emission.Point, 7e-11 / rng.uniform(1, 10, 370), rng.normal(2.2, 0.25, 370))
    if clouds:  # with a tenth of the diffuse photons
        add(30, lambda *place: emission.RadialGaussian(*place, 0.7), [3e-10] * 30, [2.7] * 30)
    return sources


def only(fitted, rows):
    return replace(fitted, histograms=fitted.histograms[rows], totals=fitted.totals[rows])


def positions(photons, center, exposure):
    """For each blank position, functions that give its data for each method."""
    place, response, dwarf = (
        SkyCoord(*center, unit="deg"),
        instrument(exposure),
        limits.Dwarf("", 19, 0, 0),
    )
    field = templatefit.bin_field(photons, response, sky.WcsGrid.around(place, 12, 0.1), BINS)
    procedure = templatefit.Procedure(find_sources=None)
    fit = templatefit.fit_template_model(field, known_sources(center), procedure)
    fitted, sampling = limits.dwarf_from_fit(dwarf, fit), backgrounds.Sampling(draws=50_000)
    samples = backgrounds.sample_field(
        photons, place, BINS, shared()[2], sampling, instrument=response
    )
    usual = backgrounds.Recommended().at_target(samples)
    real, ideal = (
        limits.dwarf_from_photons(dwarf, samples, usual, response, ideal=i) for i in (False, True)
    )
    chosen = 1 + np.random.default_rng(0).permutation(len(fitted.totals) - 1)
    for rows in np.array_split(chosen, len(chosen) // 12):
        centers = fitted.places[:, rows]
        predicted = backgrounds.Recommended().predict(samples.without(centers), centers)
        counts = backgrounds.count_in_apertures(
            samples.photons.directions, samples.labels, 16, centers, 0.5
        )
        for row, background, observed in zip(rows, predicted, counts, strict=True):
            kept = np.r_[row, np.flatnonzero(separation(fitted.places, fitted.places[:, row]) > 1)]
            yield {
                "likelihood": partial(only, fitted, kept),
                "calibrated": partial(replace, real, observed=observed, background=background),
                "madhat": partial(replace, ideal, observed=observed),
            }


def with_signals(data, counts, rng):
    """The observed data, and then those with each row of expected `counts` added."""
    if not hasattr(data, "histograms"):
        return replace(
            data, observed=np.vstack([data.observed, data.observed + rng.poisson(counts)])
        )
    added = data.histograms[0] + rng.poisson(counts[..., None] * data.signal_histogram)
    return replace(
        data,
        histograms=np.r_[data.histograms[:1], added, data.histograms[1:]],
        totals=np.r_[[data.totals[0]] * len(counts), data.totals],
        n_observed=1 + len(counts),
    )


def trial(stacked, strengths, rng):
    """For each method: whether p < 0.05 (or NaN), the limit, and its coverage of each strength."""
    found, injected = {}, np.repeat(strengths, INJECTIONS)[:, None]
    for method in "likelihood", "calibrated", "madhat":
        dwarfs = [position[method]() for position in stacked]
        signals = Signals(dwarfs, shared()[0]).at(0)
        if method == "madhat":  # its photons are those that the aperture really holds
            true = Signals([position["calibrated"]() for position in stacked], shared()[0]).at(0)
            results = []
            for strength in 0, *strengths:
                pairs = zip(dwarfs, true, strict=True)
                skies = [
                    replace(d, observed=d.observed + rng.poisson(strength * s)) for d, s in pairs
                ]
                results.append(Madhat().stack(skies).limit(signals, False))
            covered = [(r.strength or 0) >= s for r, s in zip(results[1:], strengths, strict=True)]
            found[method] = results[0].p_value.value < 0.05, results[0].strength or 0, *covered
            continue
        many = [with_signals(d, injected * s, rng) for d, s in zip(dwarfs, signals, strict=True)]
        stack = Calibrated(mocks=4000, seed=int(rng.integers(2**31))).stack(many)
        result = stack.construction(signals, range(len(many)))
        covered = (result.limits[1:] >= injected[:, 0]).reshape(len(strengths), -1).mean(axis=1)
        found[method] = np.nan, result.limits[0], *covered
    return found


def false_alarms(dwarfs, limit, rng):
    """The share of 4,000 stacks with p < 0.05. Few trials would leave it far more uncertain."""
    node, scores = node_of(limit / 2), []
    for data in dwarfs:
        experiment = data.skies(4000, rng).experiment(Signals([data], shared()[0]).at(0)[0])
        scores.append(experiment.scores(range(node, node + 1)).table[0][experiment.outcomes])
    alarms = []
    for _ in range(4000):
        stacked = [scores[row] for row in rng.choice(len(scores), STACKED, replace=False)]
        null = sum(rng.choice(values[1:], 2000) for values in stacked)
        alarms.append(np.mean(null >= sum(values[0] for values in stacked)) < 0.05)
    return np.array(alarms)


def compare(label, pool, strengths):
    rng, table = np.random.default_rng(1), {}
    rows = [rng.choice(len(pool), STACKED, replace=False) for _ in range(TRIALS)]
    trials = [trial([pool[row] for row in chosen], strengths, rng) for chosen in rows]
    for method in trials[0]:
        alarms, found, *covered = np.transpose([one[method] for one in trials])
        if method != "madhat":
            alarms = false_alarms((position[method]() for position in pool), np.median(found), rng)
        table[method] = alarms.mean(), np.median(found), np.mean(covered, axis=1)
        print(f"\n>> {label}, {len(pool)} positions, {method}:", end=" ")
        print("p < 0.05 in {:.3f}; median limit {:.2e}; coverage {}".format(*table[method]))
    error = np.sqrt(0.05 * 0.95 / TRIALS)
    for method in "likelihood", "calibrated":
        assert table[method][0] < 0.05 + 2.5 * error
        assert table[method][2].min() > 0.95 - 2 * error
    assert table["likelihood"][1] < table["calibrated"][1]


@pytest.mark.parametrize("clouds", [False, True], ids=["right diffuse", "wrong diffuse"])
@pytest.mark.parametrize("unresolved", [False, True], ids=["smooth", "unresolved"])
def test_simulated_skies_of_14_years(unresolved, clouds):
    pool, times = [], Intervals.merged([2.4e8], [6.8e8])
    for seed, center in enumerate(CENTERS):
        sources = [*known_sources(center), *unlisted_sources(center, unresolved, clouds)]
        cone = sky.Cone(*center, 10.1)
        photons = lat.PhotonSimulator(
            sources, instrument(6e11), cone, [1, 100] * u.GeV, times
        ).photons(seed)
        pool += positions(photons, center, 6e11)
    compare(f"simulated, {unresolved=}, {clouds=}", pool, STRENGTHS)


def test_real_blank_positions():
    photons = sky.read_photons(LAT / "km3-field/PH*", energy=[1, 100] * u.GeV, max_zenith=90)
    pool = list(positions(photons, (94.3, -7.8), 1e11))
    compare("real", pool, [10 * strength for strength in STRENGTHS])
