import numpy as np
import pytest
from synthetic_lat import DAY, T0, spacecraft_rows, vectors, write_spacecraft

from skycounts import lat, sky
from skycounts.core.errors import InputError


def near_zenith(rows):
    return vectors(30, 10) @ vectors(rows["RA_ZENITH"], rows["DEC_ZENITH"]) > np.cos(np.radians(80))


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("DATA_QUAL>0 && LAT_CONFIG==1", lambda r: (r["DATA_QUAL"] > 0) & (r["LAT_CONFIG"] == 1)),
        (
            "(data_qual .gt. 0).AND.\n(Lat_Config = 1)",
            lambda r: (r["DATA_QUAL"] > 0) & (r["LAT_CONFIG"] == 1),
        ),
        (
            "ABS(ROCK_ANGLE)<30 || DATA_QUAL==0",
            lambda r: (abs(r["ROCK_ANGLE"]) < 30) | (r["DATA_QUAL"] == 0),
        ),
        (
            "DATA_QUAL==0 || ROCK_ANGLE>0 && RA_SCZ<90",
            lambda r: (r["DATA_QUAL"] == 0) | (r["ROCK_ANGLE"] > 0) & (r["RA_SCZ"] < 90),
        ),
        (
            "!IN_SAA && !(ROCK_ANGLE >= -1e1)",
            lambda r: (r["IN_SAA"] == b"F") & (r["ROCK_ANGLE"] < -10),
        ),
        ("IN_SAA != T", lambda r: r["IN_SAA"] == b"F"),
        ("LIVETIME / (STOP - START) > 0.45 * 2", lambda r: r["LIVETIME"] > 27),
        ("angsep(RA_ZENITH, DEC_ZENITH, 30, 10) + 10 < 90", near_zenith),
    ],
)
def test_filters_keep_the_rows_that_they_name(day, tmp_path, text, rule):
    rows = day.attitude.copy()
    rows["IN_SAA"][::7] = b"T"
    keep = rule(rows)
    assert 0 < keep.sum() < len(rows)
    times = lat.Spacecraft(write_spacecraft(tmp_path / "ft2.fits", rows)).good_times(text)
    np.testing.assert_array_equal(times.contains(rows["START"] + 15), keep)
    assert times.duration == 30 * keep.sum()
    assert (times.start[1:] > times.stop[:-1]).all()


def test_the_roi_cut_keeps_the_whole_cone_off_the_limb(day):
    condition = lat.Filter("T").with_roi_cut(sky.Cone(30, 10, 10), 90)
    times = lat.Spacecraft(day.spacecraft).good_times(condition)
    np.testing.assert_array_equal(
        times.contains(day.attitude["START"] + 15), near_zenith(day.attitude)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open('made', 'w')", "has no meaning"),
        ("DATA_QUAL.real > 0", "may use only"),
        ("exit(1)", "may use only"),
        ("9**9**9 > 0", "may use only"),
        ("0 < DATA_QUAL < 2", "may use only"),
        ("DATA_QUAL>0 & LAT_CONFIG==1", "may use only"),
        ("DATA_QUAL >", "cannot be read"),
        ("", "cannot be read"),
        ("(" * 240 + "T" + ")" * 240, "cannot be read"),
        ("T" + " && T" * 200, "limited to 500"),
        ("DATA_QUAL && LAT_CONFIG==1", "where a condition is needed"),
        ("DATAQUAL>0", "Did you mean 'DATA_QUAL'"),
        ("SC_POSITION>0", "unknown column"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_filters_are_refused(day, text, message):
    with pytest.raises(InputError, match=message):
        lat.Spacecraft(day.spacecraft).good_times(text)


def test_good_times_lie_within_the_photons_times(day):
    within = sky.Intervals.merged([T0 + 2000.5, T0 + 4000], [T0 + 2100, T0 + 4010])
    times = lat.Spacecraft(day.spacecraft).good_times("T", within)
    np.testing.assert_array_equal([times.start, times.stop], [within.start, within.stop])


@pytest.mark.parametrize(
    "kept", [np.s_[:-20], np.s_[20:], np.r_[:1000, 1100:2400]], ids=["end", "start", "hole"]
)
def test_spacecraft_files_must_cover_the_photons(tmp_path, kept):
    rows = spacecraft_rows(duration=DAY)[:2400]
    needed = sky.Intervals.merged(rows["START"], rows["STOP"])
    spacecraft = lat.Spacecraft(write_spacecraft(tmp_path / "ft2.fits", rows[kept]))
    with pytest.raises(InputError, match=r"ft2.fits.*do not cover the photons' times"):
        spacecraft.good_times(within=needed)
    with pytest.raises(InputError, match="do not cover"):
        lat.compute_livetime(spacecraft, needed)


def test_dates_become_mission_time():
    assert sky.mission_time("2008-08-04T15:43:36") == 239557417  # the start of the science data
    assert sky.mission_time("2008-08-04T17:43:36+02:00") == 239557417
    assert sky.mission_time("2017-01-01") - sky.mission_time("2016-12-31") == 86401
    assert sky.mission_time("2.5e8 s") == 2.5e8
    with pytest.raises(InputError, match="neither a mission time"):
        sky.mission_time("4/8/2008")
