"""Exposure, PSF and dispersion, on responses with closed forms."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from scipy.integrate import quad
from scipy.special import ndtr
from synthetic_lat import AREAS, GAMMA, RESOLUTION, SIGMAS, vectors, write_caldb

from skycounts import lat, sky
from skycounts.core.errors import InputError

SOURCE = "P8R3_SOURCE_V3"
HERE = vectors(40.0, 20.0)


def nominal(caldb, event_types=3):
    responses = lat.read_responses(SOURCE, caldb, event_types)
    return lat.Instrument(responses, lat.nominal_livetime(responses, "1e11 cm2 s"))


def front_and_back(radius):
    """The share of the photons beyond `radius`."""
    return sum(
        AREAS[name] / 0.8 * (1 + radius**2 / (2 * GAMMA * SIGMAS[name] ** 2)) ** (1 - GAMMA)
        for name in ("FRONT", "BACK")
    )


def test_exposure_is_area_times_efficiency_times_livetime(day):
    spacecraft, rows = lat.Spacecraft(day.spacecraft), day.attitude
    livetime = lat.compute_livetime(spacecraft, spacecraft.good_times("T"), nside=4)
    instrument = lat.Instrument(lat.read_responses(SOURCE, day.caldb), livetime)
    centers = livetime.grid.vectors(np.arange(192))
    mu = centers.T @ vectors(rows["RA_SCZ"], rows["DEC_SCZ"])
    above = centers.T @ vectors(rows["RA_ZENITH"], rows["DEC_ZENITH"]) > 0
    seen = above & (mu > 1 - (36 / 40) ** 2)  # the bins whose centres have cos theta > 0.2
    expected = 8000 * seen @ (rows["LIVETIME"] * (0.55 + 0.5 * rows["LIVETIME"] / 30))
    exposure = instrument.exposure(centers, [1e3, 3e4])
    np.testing.assert_allclose(exposure, [expected, expected], rtol=1e-7)
    parts = [each.exposure(centers, [1e3])[0] for each in instrument.by_type().values()]
    np.testing.assert_allclose(parts, np.outer([5 / 8, 3 / 8], expected), rtol=1e-7)


def test_a_nominal_profile_has_the_stated_exposure_and_says_so(tmp_path):
    instrument = nominal(write_caldb(tmp_path, slope=0.2), ["PSF2", "PSF3"])
    grid = sky.WcsGrid.around(SkyCoord(0, 0, unit="deg"), (360, 180), 10)
    cube = instrument.exposure_map(grid, [1e3, 1e4, 1e5])
    assert 0.2 < np.isnan(cube.values).mean() < 0.4  # off the edge of the projection
    np.testing.assert_allclose(np.nanmax(cube.values, axis=(1, 2)), [0.8e11, 1e11, 1.2e11])
    np.testing.assert_allclose(np.nanmin(cube.values, axis=(1, 2)), [0.8e11, 1e11, 1.2e11])
    sky.write_cube(tmp_path / "exposure.fits", cube)
    lat.write_livetime(tmp_path / "livetime.fits", instrument.livetime)
    lat.write_psf(tmp_path / "psf.fits", instrument.psf(HERE, [1e3]))
    assert lat.Instrument(exposure_cube=sky.read_cube(tmp_path / "exposure.fits")).notes
    assert lat.Instrument(livetime=lat.read_livetime(tmp_path / "livetime.fits")).approximate
    assert lat.Instrument(psf_table=lat.read_psf(tmp_path / "psf.fits")).approximate


def test_the_psf_mixes_the_types_by_exposure(day, tmp_path):
    psf = nominal(day.caldb).psf(HERE, [1e3, 1e4])
    lat.write_psf(tmp_path / "psf.fits", psf)
    radius = np.array([0.01, 0.1, 0.5, 2, 5])
    for each in (psf, lat.read_psf(tmp_path / "psf.fits")):
        np.testing.assert_allclose(each.outside(radius)[0], front_and_back(radius), atol=1e-4)
        assert front_and_back(each.at("3 GeV").containment_radius(0.68)) == pytest.approx(
            0.32, 1e-3
        )
    peak = sum(AREAS[n] / 0.8 / np.radians(SIGMAS[n]) ** 2 for n in ("FRONT", "BACK"))
    np.testing.assert_allclose(psf.profile(0), peak * (1 - 1 / GAMMA) / (2 * np.pi), rtol=1e-6)
    with pytest.raises(InputError, match="spans 1000 to 10000 MeV"):
        psf.at("20 GeV")


def test_dispersion_integrates_the_density(day, tmp_path):
    instrument, edges = nominal(day.caldb), np.geomspace(1e3, 3e3, 9)
    centers = np.sqrt(edges[1:] * edges[:-1])
    matrix = instrument.dispersion(HERE, centers, edges)
    expected = np.diff(ndtr((edges / centers[:, None] - 1) / RESOLUTION))
    np.testing.assert_allclose(matrix, expected, atol=1e-12)
    assert instrument.dispersion(HERE, centers[:2], edges).shape == (2, 8)
    lat.write_dispersion(
        tmp_path / "drm.fits", lat.DispersionMatrix(edges, matrix, instrument.cuts)
    )
    back = lat.read_dispersion(tmp_path / "drm.fits")
    np.testing.assert_allclose(back.matrix, matrix, atol=1e-7)
    assert back.cuts == instrument.cuts


def test_band_maps_weight_with_the_spectrum(day, tmp_path):
    observation = lat.Observation(
        events=sky.PhotonFiles(day.events),
        cuts=sky.select_cuts(
            cone=sky.Cone(266.4, -28.9, 40), energy=["0.2 GeV", "20 GeV"], max_zenith=90
        ),
        nominal_exposure="1e11 cm2 s",
        caldb=write_caldb(tmp_path, slope=0.2),
    )
    grid = sky.HealpixGrid(16, "galactic")
    region = sky.Region(radius=30).mask(grid)
    maps = lat.band_maps(observation, grid, np.flatnonzero(region), index=2.4)
    rows = day.photons
    rows = rows[(rows["ENERGY"] > 200) & (rows["ENERGY"] <= 2e4) & (rows["ZENITH_ANGLE"] <= 90)]
    counts = np.bincount(grid.pixels_at(vectors(rows["L"], rows["B"])), minlength=grid.size)
    np.testing.assert_array_equal(maps.counts.values, np.where(region, counts, np.nan))
    flux = quad(lambda e: e**-2.4, 200, 2e4)[0]
    mean = quad(lambda e: e**-2.4 * (0.2 + 0.2 * np.log10(e)), 200, 2e4)[0] / flux
    np.testing.assert_allclose(maps.exposure.values[region], 1e11 * mean, rtol=1e-6)
    assert maps.psf.outside(np.array(0.5)) == pytest.approx(front_and_back(0.5), abs=1e-4)
    assert maps.approximate
    assert maps.notes
    north = grid.directions_in(np.arange(grid.size))[2]
    lopsided = sky.Region(radius=36).mask(grid) & (north < -0.3)
    sky.write_photons(tmp_path / "cone.fits", observation.photons())
    cuts = replace(observation.cuts, cone=None)
    of_a_cone = replace(observation, events=sky.PhotonFiles(tmp_path / "cone.fits"), cuts=cuts)
    half = lat.band_maps(of_a_cone, grid, lopsided).counts.values
    np.testing.assert_array_equal(half, np.where(lopsided, counts, np.nan))
    with pytest.raises(InputError, match="Make the region smaller"):
        lat.band_maps(observation, grid, sky.Region(radius=39).mask(grid))


def test_responses_are_found_by_name_or_named_as_missing(day, tmp_path, monkeypatch):
    monkeypatch.setenv("CALDB", str(day.caldb / "data/glast/lat"))  # as the Fermitools set it
    assert lat.read_responses("p8r3_source_v3", event_types=[4, "psf1"]).event_types == 12
    for name, types, message in [
        ("P8R3_CLEAN_V3", 3, r"aeff_P8R3_CLEAN_V3_FB.fits is missing.*P8R3_SOURCE_V3_FB"),
        (SOURCE, "EDISP3", r"aeff_P8R3_SOURCE_V3_EDISP.fits is missing"),
        (SOURCE, ["FRONT", "PSF3"], "not of one partition"),
        ("P7REP_CLEAN_V15", 3, "Only Pass 8"),
        ("../P8R3_SOURCE_V3", 3, "not a name of responses"),
        ("P8R3_SORCE_V3", 3, "Did you mean 'SOURCE'"),
    ]:
        with pytest.raises(InputError, match=message):
            lat.read_responses(name, event_types=types)
    damaged = next(shutil.copytree(day.caldb, tmp_path / "caldb").glob("**/psf_*_FB.fits"))
    damaged.write_bytes(damaged.read_bytes()[:-4000])
    with pytest.raises(InputError, match=r"psf_P8R3_SOURCE_V3_FB.fits: .*truncated"):
        lat.read_responses(SOURCE, tmp_path / "caldb")
    monkeypatch.delenv("CALDB")
    with pytest.raises(InputError, match="CALDB or 'caldb'"):
        lat.read_responses(SOURCE)
