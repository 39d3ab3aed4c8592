"""`skycounts lat sed`, `localize`, `extension` and `lightcurve`: one source of a fitted field."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table

from skycounts.commands.lat.field_inputs import ConfiguredField
from skycounts.commands.lat.notebook import MODEL_FILE, FitSupply, read_config
from skycounts.commands.lat.settings.template_fit import TemplateFitConfig
from skycounts.commands.lat.template_fit import Marks, notes_of, rival_sentences, target_sentences
from skycounts.commands.run import Outcome, Run, start_run
from skycounts.core.errors import InputError, about
from skycounts.core.parallel.threads import thread_map
from skycounts.emission.sources.source import Source
from skycounts.report.lat import products as figures
from skycounts.report.page import Report, Section
from skycounts.sky.maps.wcs import WcsGrid
from skycounts.templatefit.products.extension import EXTENDED_TS, Extension, measure_extension
from skycounts.templatefit.products.light_curve import fit_time_bins, timed_livetimes
from skycounts.templatefit.products.localization import Localization, localize
from skycounts.templatefit.products.sed import edge_numbers, measure_sed
from skycounts.templatefit.products.sed_files import write_sed
from skycounts.templatefit.products.size_scan import SHAPES
from skycounts.templatefit.products.target import require_in_field
from skycounts.templatefit.products.time_bins import Lattice
from skycounts.templatefit.result import TemplateFit


@dataclass(frozen=True)
class _Job:
    run: Run
    supply: FitSupply
    source: Source
    scheduler: str | None

    @property
    def given(self) -> ConfiguredField:
        return self.supply.given

    def marks(self, fit: TemplateFit) -> Marks:
        return Marks.of(self.given, fit)


class _Product(NamedTuple):
    fit: TemplateFit  # the one that the run folder hands on
    answer: Sequence[object]  # sentences
    result: dict[str, Any]
    sections: list[Section]
    notes: Sequence[str]


def _sed(job: _Job) -> _Product:
    settings, name = job.given.config.sed, job.source.name
    bins = settings.bins if settings.edges is None else settings.edges * u.MeV
    with about("sed"):
        edge_numbers(job.given.bins, bins)  # refuses them before the fit
    fit, index = job.supply.fit(), None if isinstance(settings.index, str) else settings.index
    options = {"free_background": settings.free_background, "confidence": settings.confidence}
    sed, marks = measure_sed(fit, name, bins, index=index, **options), job.marks(fit)  # type: ignore[arg-type]
    write_sed(job.run.folder.file("sed.fits"), sed, keywords=marks.keywords)
    marks.write_table(job.run, "sed.ecsv", sed.table())
    answer = *target_sentences(job.given, fit, name), sed._sentence("The source")
    return _Product(fit, answer, sed.to_dict(), figures.sed_sections(sed), sed.notes)


def _adopting(fit: TemplateFit, result: Localization | Extension) -> TemplateFit:
    """With the source at its best position and size, and everything refitted."""
    return (fit.remove(*result.left_out) if result.left_out else fit).replace(result.source)


def _localize(job: _Job) -> _Product:
    fit = job.supply.fit()
    place = localize(fit, job.source.name)
    size = len(place.delta_log_likelihood)
    step = 2 * place.map_half_width / (size - 1)
    grid = WcsGrid.around(SkyCoord(*place.map_center, unit="deg"), size * step, step, "icrs", "SIN")
    image = place.delta_log_likelihood.T[:, ::-1]
    job.marks(fit).write_image(job.run, "position_likelihood.fits", image, grid)
    if math.isfinite(place.radius_95):
        fit = _adopting(fit, place)
    return _Product(
        fit, [place], place.to_dict(), figures.localization_sections(place), place.notes
    )


def _extension(job: _Job) -> _Product:
    settings, fit = job.given.config.extension, job.supply.fit()

    def measure(shape: str) -> Extension:
        options = {"max_radius": settings.max_radius, "confidence": settings.confidence}
        return measure_extension(fit, job.source.name, shape, **options)

    sizes = thread_map(measure, SHAPES if settings.shape == "both" else [settings.shape])
    best = max(sizes, key=lambda size: size.merit)
    profiles = {
        "shape": [size.shape for size in sizes for _ in size.radii],
        "radius_68": np.concatenate([size.radii for size in sizes]) * u.deg,
        "delta_log_likelihood": np.concatenate([size.delta_log_likelihood for size in sizes]),
    }
    job.marks(fit).write_table(job.run, "extension.ecsv", Table(profiles))
    if best.ts_extension >= EXTENDED_TS:
        fit = _adopting(fit, best)
    result = best.to_dict() | {"shapes": {size.shape: size.to_dict() for size in sizes}}
    return _Product(fit, [best], result, figures.extension_sections(sizes), best.notes)


def _light_curve(job: _Job) -> _Product:
    given, settings, name = job.given, job.given.config.lightcurve, job.source.name
    lattice = Lattice(given.grid.cone, job.source.spatial.center)  # type: ignore[union-attr]
    with job.run.workers(job.scheduler) as workers:
        bins = settings.time_bins()
        edges, livetimes = timed_livetimes(given.observations, given.exposure_cone, lattice, bins)
        fit, photons = job.supply.fit(), [data.photons for data in given.selections]
        options = settings.confidence, workers
        curve = fit_time_bins(fit, name, photons, lattice, edges, livetimes, *options)  # type: ignore[arg-type]
    job.marks(fit).write_table(job.run, "lightcurve.ecsv", curve.table())
    answer = curve, f"Over the whole time, {fit[name]}", *rival_sentences(fit, name)
    return _Product(fit, answer, curve.to_dict(), figures.light_curve_sections(curve), curve.notes)


_PRODUCTS: dict[str, tuple[str, Callable[[_Job], _Product]]] = {
    "sed": ("The spectrum of a source", _sed),
    "localize": ("The position of a source", _localize),
    "extension": ("The size of a source", _extension),
    "lightcurve": ("The light curve of a source", _light_curve),
}


def _chosen(
    config: TemplateFitConfig, kind: str, source: str | None, bins: int | None
) -> TemplateFitConfig:
    """With the command line's choices in place of the file's."""
    changes: dict[str, object] = {"source": source} if source else {}
    if bins:
        section = getattr(config, kind)
        others = dict.fromkeys({"edges", "bin_length"} & set(type(section).model_fields))
        changes[kind] = section.model_copy(update={"bins": bins, **others})
    return config.model_copy(update=changes)


def run_product(
    kind: str,
    path: Path,
    out: Path,
    *,
    source: str | None = None,
    bins: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> Outcome:
    """`path` is a configuration or a fit's run folder. `reading` goes to `read_config`."""
    config = _chosen(read_config(path, **reading), kind, source, bins)
    title, make = _PRODUCTS[kind]
    with start_run(f"lat {kind}", config, out, overwrite) as run:
        given = ConfiguredField(config)
        supply = FitSupply(given, path if path.is_dir() else None)
        if not (studied := supply.source()):
            center, compact = given.grid.center, [s for s in supply.sources if not s.is_diffuse]
            nearest = sorted(compact, key=lambda other: other.offset(center))[:3]
            raise InputError(
                "name the source with --source, or as the configuration's target. Nearest to the "
                f"centre: {', '.join(other.name for other in nearest) or 'none'}."
            )
        require_in_field(studied, given.grid)
        product = make(_Job(run, supply, studied, scheduler))
        fit = product.fit
        Marks.of(given, fit).write_model(run, MODEL_FILE, fit)
        summary = {
            "approximate": given.approximate,
            "converged": fit.converged,
            "unconverged": fit.unconverged,
            "sources": [result.summary() for result in fit.results.values()],
        }
        failure = [] if fit.converged else ["The fit of the field DID NOT CONVERGE."]
        answer = " ".join(map(str, [*product.answer, *failure, *given.remarks]))
        notes = notes_of(given, fit, *product.notes)
        report = Report(title, answer, product.sections, notes, given.simulated)
        return run.finish(product.result | summary, report)
