"""Blank-sky surveys of a simulated 14-year sky. About a quarter of an hour on two cores.

The sky takes 1.5 GB, and as much again while a survey runs. Name a folder in SKYCOUNTS_BENCH_SKY
to keep it for the next time.
"""

import json
import os
import tempfile
from pathlib import Path

from benchmarks.measure import Row, run_command, shared_data


def sky_model(lat):
    return {
        "catalog": str(lat / "4fgl/gll_psc_v35.fit.gz"),
        "extended_sources": str(lat / "4fgl/Extended_14years"),
        "diffuse": {
            "galactic": str(lat / "diffuse/gll_iem_v07_coarse.fits.gz"),
            "isotropic": str(lat / "diffuse/iso_P8R3_SOURCE_V3_v1.txt"),
        },
    }


def run():
    shared = shared_data()
    lat = shared / "data/lat"
    data = {"nominal_exposure": "6e11 cm2 s", "caldb": str(lat / "caldb"), "irfs": "P8R3_SOURCE_V3"}
    with tempfile.TemporaryDirectory() as scratch:
        sky = Path(os.environ.get("SKYCOUNTS_BENCH_SKY", f"{scratch}/sky")).resolve()
        path = Path(scratch, "config.yaml")
        if not (sky / "result.json").exists():
            path.write_text(json.dumps({"photons": {}, "data": data, **sky_model(lat)}))
            run_command("simulate", path, "--out", sky)

        def survey(job, limit, **settings):
            events = {"events": str(sky / "photons_*.fits")}
            path.write_text(json.dumps({"data": data | events, **sky_model(lat), **settings}))
            out = Path(scratch, "survey")
            wall, memory = run_command("background", path, "--out", out, "--overwrite")
            left_out = json.loads((out / "result.json").read_text())["left_out"]
            yield Row(f"{job}, simulated sky ({len(left_out)} left out)", wall, "s", limit)
            yield Row(f"{job}, peak memory", memory, "MB", 3000)

        centers = str(shared / "reference/blank_sky_targets.csv")
        yield from survey("200 targets with E1, E2 and recommended", 120, targets=centers)
        yield from survey("2,000 targets with those", 1200, blank_sky={"A": 1000, "B": 1000})
        yield from survey(
            "200 targets with E1, E2, recommended and FT",
            2100,
            targets=centers,
            models=["E1", "E2", "FT", "recommended"],
        )
