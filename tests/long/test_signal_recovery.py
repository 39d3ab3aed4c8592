"""Dark matter that is simulated photon by photon, and then measured. `pytest -s` prints figures."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from shared_data import SHARED, needs_data
from toy_lat import diffuse_sources, grid_at, simulated_field

from skycounts import emission, limits, templatefit
from skycounts.limits.excess import measure_excess
from skycounts.templatefit.tsmap import trial_source

pytestmark = needs_data
PLACE = SkyCoord(40, 20, unit="deg")
ERROR = 0.15  # dex


def is_inside(excess, mass, strength):
    """Of the 95% contour."""
    logs = np.log(excess.masses)
    low, high = (np.interp(np.log(mass), logs, edge) for edge in excess.contours[95].T)
    return low <= strength <= high


@pytest.mark.parametrize(
    ("channel", "mass", "sigma_v", "scale_angle", "skies"),
    [
        ("b", 60, 3e-25, None, 400),
        ("tau", 30, 3e-25, None, 100),
        ("line", 40, 2e-25, None, 30),
        ("b", 60, 4e-25, 0.5, 100),
    ],
)
def test_the_truth_lies_within_the_contour(tmp_path, channel, mass, sigma_v, scale_angle, skies):
    table = emission.read_pppc(SHARED / "data/spectra/AtProduction_gammas.dat.gz")
    masses = [f"{mass * factor} GeV" for factor in (0.2, 0.7, 8)]
    spectra = (
        limits.LineSpectra(masses)
        if channel == "line"
        else limits.ChannelSpectra(table, channel, masses)
    )
    diffuse, grid, rng = diffuse_sources(tmp_path), grid_at(width=6), np.random.default_rng(0)
    particle = {"channel": channel, "mass": f"{mass} GeV", "sigma_v": sigma_v, "table": table}
    found = []
    for _ in range(skies):
        dwarfs = []
        for name, log10_j in ("a", 19.0), ("b", 18.7):
            true_j = rng.normal(log10_j, ERROR)
            source = emission.dark_matter_source(
                name, PLACE, log10_j=true_j, scale_angle=scale_angle, **particle
            )
            field = simulated_field([*diffuse, source], grid, seed=int(rng.integers(2**31)))
            stand_in = trial_source(field, name, field.center, 1e-15)
            stand_in = replace(
                stand_in, spectrum=stand_in.spectrum.changed("free", {"Prefactor": True})
            )
            procedure = templatefit.Procedure(optimize=None, find_sources=None)
            fit = templatefit.fit_template_model(field, [*diffuse, stand_in], procedure)
            dwarf = limits.Dwarf(name, log10_j, ERROR, ERROR, scale_angle)
            dwarfs.append(limits.dwarf_from_fit(dwarf, fit, without=[name], blanks=False))
        found.append(measure_excess(dwarfs, spectra))  # also where TS is below 9
    inside = np.mean([is_inside(excess, mass, sigma_v) for excess in found])
    ts, *ratios = np.median([(e.ts, e.mass / mass, e.strength / sigma_v) for e in found], axis=0)
    print(f"\n>> {channel}, {scale_angle=}: inside {inside:.2f}, TS {ts:.0f},", end=" ")
    print("best over true", np.round(ratios, 3))
    assert inside > 0.95 - 2 * np.sqrt(0.05 * 0.95 / skies)
    assert ratios == pytest.approx([1, 1], abs=0.15)
