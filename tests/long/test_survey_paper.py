"""`skycounts paper backgrounds`, on a faint simulated sky."""

from shared_data import SHARED, needs_data

LAT = SHARED / "data/lat"


@needs_data
def test_a_simulated_survey_says_so_and_shows_the_two_outliers(cli):
    config = {
        "catalog": str(LAT / "4fgl/gll_psc_v35.fit.gz"),
        "extended_sources": str(LAT / "4fgl/Extended_14years"),
        "galactic": str(LAT / "diffuse/gll_iem_v07_coarse.fits.gz"),
        "isotropic": str(LAT / "diffuse/iso_P8R3_SOURCE_V3_v1.txt"),
        "caldb": str(LAT / "caldb"),
        "nominal_exposure": "1e11 cm2 s",
    }
    options = "--count", 2, "--mismodelling", 0.05, "--unresolved-sources", 500
    result = cli.result("paper backgrounds", config, *options)
    assert result["simulated"]
    assert "no reproduction" in result["answer"]
    assert {name: each["n_targets"] for name, each in result["sets"].items()} == {"A": 2, "B": 2}
    blazar = next(t for t in result["targets"] if t["name"] == result["paper_outliers"][0])
    assert blazar["models"]["E1"]["bic"] > blazar["models"]["recommended"]["bic"] + 10
    report = (cli.out / "report.html").read_text(encoding="utf-8")
    assert all(text in report for text in ("3C 279", "No96", "published"))
