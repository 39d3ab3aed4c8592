"""Inputs that disagree give an error, not a wrong exposure."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from synthetic_lat import SOURCE, T0, write_events

from skycounts import lat, sky
from skycounts.core.errors import InputError

CONE = sky.Cone(40, 20, 10)


@pytest.fixture(scope="module")
def good(day):
    spacecraft = lat.Spacecraft(day.spacecraft)
    return lat.Observation(
        events=sky.PhotonFiles(day.events), spacecraft=spacecraft, caldb=day.caldb
    )


@pytest.fixture(scope="module")
def cube(good):
    return good.own_livetime(nside=8)


def cuts(**selection):
    return sky.select_cuts(**({"max_zenith": 90} | selection))


def test_photons_and_livetime_share_the_filtered_times(day, good):
    field, rows = good.field(CONE), day.attitude
    passed = rows[(rows["DATA_QUAL"] > 0) & (rows["LAT_CONFIG"] == 1)]
    assert field.times.duration == field.instrument.livetime.times.duration == 30 * len(passed)
    assert len(field.photons) > 100
    assert np.isin((field.photons.time - T0) // 30, (passed["START"] - T0) // 30).all()
    assert field.notes == ()


def test_prepared_fields_share_one_livetime(good):
    observation, other = replace(good), sky.Cone(200, -70, 5)
    observation.prepare([CONE, other])
    assert observation.instrument(CONE) is observation.instrument(other)
    fresh = observation.instrument(sky.Cone(120, 0, 5))
    assert fresh.exposure(sky.Cone(120, 0, 5).center, [1e3]) > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"cuts": cuts(max_zenith=100)},
            r"photons \(100 deg\) is not that of the livetime cube \(90",
        ),
        ({"cuts": cuts(time=[T0, T0 + 80_000])}, "not those of the livetime cube"),
        ({"spacecraft": None}, "selection.good_times"),
        ({"irfs": "P8R3_CLEAN_V3"}, "SOURCE class, but the responses P8R3_CLEAN_V3"),
        ({"irfs": "P8R3_SOURCE_V3", "cuts": cuts(event_class="CLEAN")}, "CLEAN class, but"),
        ({"irfs": "P8R2_SOURCE_V6"}, "Use P8R3 responses"),
        ({"cuts": cuts(event_class="TRANSIENT020")}, "holds only SOURCE photons"),
        ({"cuts": cuts(time=[0, 100])}, "no good time is left"),
        ({"condition": "DATA_QUAL>5"}, "no good time passes"),
        ({"spacecraft": None, "livetime": None}, "nominal_exposure"),
        ({"nominal_exposure": "1e11 cm2 s"}, "Give one"),
        ({"roi_cut": True}, "roi_cut needs"),
    ],
)
def test_disagreements_are_refused(good, cube, change, message):
    with pytest.raises(InputError, match=message):
        replace(good, **({"livetime": cube} | change)).field(CONE)


def test_the_remedies_work(good, cube):
    assert (
        replace(good, livetime=cube, spacecraft=None, good_times=cube.times).field(CONE).notes == ()
    )
    allowed = replace(good, livetime=cube, cuts=cuts(max_zenith=100), allow_zenith_mismatch=True)
    assert "zenith cut" in allowed.field(CONE).notes[0]


@pytest.mark.parametrize(
    ("cut", "selection", "message"),
    [
        (("THETA", "0:50"), {}, "also cut on THETA"),
        (("PULSE_PHASE", "0.2:0.4"), {}, "also cut on PULSE_PHASE"),
        (("ZENITH_ANGLE", "20:100"), {}, "also cut on ZENITH_ANGLE > 20"),
        (("ZENITH_ANGLE", "0:80"), {}, "no photons beyond a zenith angle of 80"),
        (("BIT_MASK(EVENT_TYPE,1,P8R3)", "1:1"), {"event_types": 3}, "only the event types FRONT"),
        (("CONVERSION_TYPE", "1:1"), {"event_types": "PSF3"}, "only the event types BACK"),
    ],
)
def test_earlier_cuts_that_exposure_cannot_follow(day, good, tmp_path, cut, selection, message):
    path = write_events(tmp_path / "cut.fits", day.photons[:50], day.good, [SOURCE, cut])
    with pytest.raises(InputError, match=message):
        replace(good, events=sky.PhotonFiles(path), cuts=cuts(**selection)).instrument(CONE)


def test_another_fields_file_does_not_add_its_times(day, good, tmp_path):
    for name, ra, times in (("near", 40, day.good[:1]), ("far", 70, day.good)):
        cone = "POS(RA,DEC)", f"CIRCLE({ra},20,10)"
        write_events(tmp_path / f"{name}.fits", day.photons[:0], times, [SOURCE, cone])
    both = replace(good, events=sky.PhotonFiles(tmp_path / "*.fits"))
    assert both.instrument(sky.Cone(40, 20, 25)).livetime.times.span[1] == day.good[0][1]
    with pytest.raises(InputError, match="different parts of the sky"):
        both.instrument()


def test_responses_follow_the_types_of_the_files(day, good, tmp_path):
    typed = [SOURCE, ("BIT_MASK(EVENT_TYPE,48,P8R3)", "1:1")]
    path = write_events(tmp_path / "cut.fits", day.photons[:50], day.good, typed)
    assert replace(good, events=sky.PhotonFiles(path)).instrument(CONE).event_types == 48


def test_stored_exposure_and_psf_are_checked_too(good, cube):
    instrument = replace(good, livetime=cube).instrument()
    grid = sky.WcsGrid.around(SkyCoord(40, 20, unit="deg"), 10, 0.5)
    exposure, psf = instrument.exposure_map(grid, [1e3, 1e4]), instrument.psf(CONE.center, [1e3])
    for stored in ({"exposure": exposure}, {"psf": psf}):
        with pytest.raises(InputError, match=r"event types \(FRONT\) are not those"):
            replace(good, cuts=cuts(event_types="FRONT"), **stored).instrument(CONE)
    with pytest.raises(InputError, match="not that of the exposure file"):
        replace(good, cuts=cuts(max_zenith=80), exposure=exposure).instrument(CONE)
    from_file = lat.Instrument(exposure_cube=exposure)
    np.testing.assert_allclose(from_file.exposure(grid.directions, [3e3])[0], exposure.values[0])
    with pytest.raises(InputError, match="does not cover the sky"):
        from_file.exposure(sky.Cone(40, 26, 1).center, [3e3])
