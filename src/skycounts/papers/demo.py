"""`skycounts demo`: both analyses, on a small simulated sky."""

from pathlib import Path

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord

from skycounts.backgrounds.comparison import compare_backgrounds
from skycounts.backgrounds.sampling import ApertureSamples, Sampling, sample_field
from skycounts.commands.background.command import store_backgrounds
from skycounts.commands.fluxpdf.fit_results import describe_fit
from skycounts.commands.run import Outcome, start_run
from skycounts.commands.settings.base import Config
from skycounts.emission.diffuse.band import AnalyticDiffuse
from skycounts.fluxpdf.checks.robustness import check_comparison
from skycounts.fluxpdf.fit import compare_models
from skycounts.papers.flux_pdf.setup import PaperSky
from skycounts.report.background.target import target_section
from skycounts.report.page import Report, Section
from skycounts.sky.catalog import Catalog
from skycounts.sky.energy import EnergyBins
from skycounts.sky.photons.photon_list import Photons
from skycounts.sky.psf import KingPSF
from skycounts.sky.sphere import Cone

_CUTOFF = 2e37  # photons / s: bright sources, so that one small sky can decide
_TARGET = "a simulated blank field"


def run_demo(config: Config, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("demo", config, out, overwrite) as run:
        sky = PaperSky(AnalyticDiffuse())
        counts = sky.truth(_CUTOFF).counts(1, config.seed)[0]
        smooth, grainy = (model.with_counts(counts) for model in sky.models([]).values())
        models = {"dark matter": smooth, "point sources": grainy}
        fit = compare_models(models, seed=config.seed)
        checked = check_comparison(fit, seed=config.seed)
        result, sections, notes = describe_fit(run, checked, simulated=True)
        samples = _blank_field(config.seed)
        background = compare_backgrounds(samples)
        result |= store_backgrounds(run, {_TARGET: background}, simulated=True)
        truth = (
            f"The Inner Galaxy holds an analytic diffuse background of {sky.level:g} counts a "
            f"pixel, and an excess of about {sky.excess:.0f} photons from point sources. They are "
            f"bright, up to {_CUTOFF:g} photons / s. Fainter ones would give weaker evidence.",
            "The blank field holds an isotropic background, some clouds and catalogued sources.",
        )
        sections = [
            Section("What was simulated", truth),
            *sections,
            target_section(_TARGET, background, samples),
        ]
        answer = (
            f"This sky is simulated. {checked.verdict} In the blank field, {background.verdict}"
        )
        return run.finish(
            result,
            Report("skycounts demo", answer, sections, [*notes, *background.notes], simulated=True),
        )


def _blank_field(seed: int) -> ApertureSamples:
    rng, target = np.random.default_rng(seed), SkyCoord(150, 30, unit="deg")

    def scattered(size: int) -> SkyCoord:
        distance = np.arccos(rng.uniform(np.cos(np.radians(14)), 1, size))
        return target.directional_offset_by(rng.uniform(0, 360, size) * u.deg, distance * u.rad)

    def spread(centers: SkyCoord, photons: int, psf: KingPSF) -> SkyCoord:
        origin = centers[rng.integers(len(centers), size=photons)]
        distance = psf.containment_radius(rng.random(photons))
        return origin.directional_offset_by(rng.uniform(0, 360, photons) * u.deg, distance * u.deg)

    sources = scattered(25)
    groups = [
        scattered(30_000),
        spread(scattered(20), 15_000, KingPSF(1.5, 9)),
        spread(sources, 4000, KingPSF(0.15, 2.5)),
    ]
    # Joining the SkyCoords themselves warns at random, of astropy's uninitialised memory.
    ra, dec = np.hstack([[group.ra.deg, group.dec.deg] for group in groups])
    positions = SkyCoord(ra, dec, unit="deg")
    energies = (1 + rng.pareto(1.3, len(positions))) * u.GeV
    photons = Photons.from_arrays(positions, energies, cone=Cone.around(target, 14))
    bins = EnergyBins.logarithmic(1 * u.GeV, 100 * u.GeV, 16)
    return sample_field(
        photons, target, bins, Catalog.from_positions(sources), Sampling(), seed=seed
    )
