"""`skycounts lat fit` and `lat model`: the template model of one field."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from astropy.io import fits
from astropy.table import Table

from skycounts.commands.lat.field_inputs import ConfiguredField
from skycounts.commands.lat.notebook import MODEL_FILE, FitSupply
from skycounts.commands.lat.settings.template_fit import TemplateFitConfig
from skycounts.commands.lat.template_inputs import model_files
from skycounts.commands.run import Outcome, Run, start_run
from skycounts.core.arrays import Floats
from skycounts.core.runs.tables import SIMULATED
from skycounts.emission.sources.model_xml import write_model_xml
from skycounts.emission.sources.spatial_forms import Diffuse
from skycounts.report.lat.template_fit import template_sections
from skycounts.report.page import Report
from skycounts.sky.maps.cubes import Cube, write_cube
from skycounts.sky.maps.wcs import WcsGrid
from skycounts.templatefit.procedure import SourceSearch
from skycounts.templatefit.residuals import ResidualMaps
from skycounts.templatefit.result import TemplateFit
from skycounts.templatefit.source_fit import DETECTION_TS

_RIVAL_REACH = 0.6  # deg


@dataclass(frozen=True)
class Marks:
    """What every file of a run says about itself."""

    keywords: dict[str, object]
    remark: str

    @classmethod
    def of(cls, given: ConfiguredField, fit: TemplateFit, fitted: bool = True) -> Self:
        flags = {
            "APPROX": (given.approximate, "The exposure is approximate."),
            SIMULATED: (given.simulated, "The photons are simulated."),
        }
        raised = {key: text for key, (holds, text) in flags.items() if holds}
        keywords = dict.fromkeys(raised, True) | {"FITTED": fitted, "CONVERGD": fit.converged}
        failure = [] if fit.converged else ["THE FIT DID NOT CONVERGE."]
        return cls(dict(keywords), " ".join([*failure, *raised.values()]))

    def write_table(self, run: Run, name: str, table: Table) -> None:
        table.meta = dict(self.keywords)
        run.write_table(name, table)

    def write_image(self, run: Run, name: str, image: Floats, grid: WcsGrid) -> None:
        hdu = fits.PrimaryHDU(image.astype(np.float32), grid.header())
        hdu.header.update(self.keywords)
        hdu.writeto(run.folder.file(name))

    def write_model(self, run: Run, name: str, fit: TemplateFit) -> None:
        write_model_xml(fit.sources, run.folder.file(name), self.remark)


def run_template_fit(
    config: TemplateFitConfig, out: Path, overwrite: bool = False, *, fitted: bool = True
) -> Outcome:
    """Without `fitted`, the model is compared with the photons as it is given."""
    with start_run("lat fit" if fitted else "lat model", config, out, overwrite) as run:
        supply = FitSupply(given := ConfiguredField(config))
        target = supply.source()
        fit = supply.fit() if fitted else TemplateFit.as_given(given.field, given.sources)
        maps = ResidualMaps.of(fit, (config.fit.find_sources or SourceSearch).index)
        result = _store(run, fit, maps, Marks.of(given, fit, fitted))
        result["model_files"] = model_files(fit.sources, config.input_files())
        name = target.name if target else None
        headline = target_sentences(given, fit, name) if name and fitted else []
        report = Report(
            "The template model of a field",
            " ".join([*headline, _answer(fit, maps, fitted), *given.remarks]),
            template_sections(fit, maps, "The fitted model" if fitted else "The model as given"),
            notes_of(given, fit),
            given.simulated,
        )
        summary = {"fitted": fitted, "approximate": given.approximate, "target": name}
        return run.finish(summary | result, report)


def notes_of(given: ConfiguredField, fit: TemplateFit, *first: str) -> list[str]:
    """Without the remarks that the answer itself holds."""
    notes, remarks = dict.fromkeys([*first, *fit.notes, *given.notes]), given.remarks
    return [note for note in notes if note not in remarks]


def target_sentences(given: ConfiguredField, fit: TemplateFit, name: str) -> list[str]:
    return [str(fit[name]), *_dark_matter_sentences(given, fit, name), *rival_sentences(fit, name)]


def _dark_matter_sentences(given: ConfiguredField, fit: TemplateFit, name: str) -> list[str]:
    """What the norm of a configured dark-matter source means."""
    result = fit[name]
    particle = next((s.dark_matter for s in given.config.sources if s.name == name), None)
    if not particle or math.isnan(limit := result.norm_upper_limit):
        return []
    norm, seen = result.source.spectrum["Normalization"], result.ts >= DETECTION_TS
    if particle.sigma_v:
        best, end = f"is {norm * particle.sigma_v:.3g}", f"is below {limit * particle.sigma_v:.3g}"
        text = f"sigma v {best if seen else end} cm3 / s"
    else:
        lifetime = (particle.lifetime or math.nan) / (norm if seen else limit)
        text = f"the lifetime is {'' if seen else 'above '}{lifetime:.3g} s"
    return [f"For the given J-factor, {text}{'' if seen else ' at 95% confidence'}."]


def rival_sentences(fit: TemplateFit, name: str) -> list[str]:
    """On new sources so near the target that they may have taken its photons."""
    if isinstance(spatial := fit[name].source.spatial, Diffuse):
        return []
    offsets = {new.source.name: new.source.offset(spatial.center) for new in fit.new_sources}
    near = [f"{k} ({x:.2f} deg away)" for k, x in offsets.items() if k != name and x < _RIVAL_REACH]
    text = (
        f"The search added {', '.join(near)}, which may hold photons of {name}: check its "
        "position and size with `lat localize` and `lat extension`."
    )
    return [text] if near else []


def _answer(fit: TemplateFit, maps: ResidualMaps, fitted: bool) -> str:
    highest = f"The highest TS of one more source is {np.nanmax(maps.ts):.1f}."
    if fitted:
        return f"{fit} {highest}"
    expected = fit.counts_spectrum().sum()
    return (
        f"The model of {len(fit.results)} sources expects {expected:,.0f} photons where "
        f"{fit.field.counts_spectrum.sum():,.0f} were seen, with ln L = {fit.log_likelihood:.2f}. "
        f"{highest}"
    )


def _store(run: Run, fit: TemplateFit, maps: ResidualMaps, marks: Marks) -> dict[str, object]:
    """Write the maps, tables and XML; return their part of `result.json`."""
    field, edges = fit.field, fit.field.bins.edges
    counts = field.by_bin(field.counts).astype(np.int32)
    for name, values in ("counts", counts), ("model", fit.model_cube):
        cube = Cube(field.grid, values, edges)
        write_cube(run.folder.file(f"{name}.fits"), cube, keywords=marks.keywords)
    for name, image in ("residual", maps.residual), ("ts_map", maps.ts):
        marks.write_image(run, f"{name}.fits", image, field.grid)
    spectrum = {"observed": field.counts_spectrum.astype(int), "expected": fit.counts_spectrum()}
    limits = {"low_gev": edges[:-1] / 1e3, "high_gev": edges[1:] / 1e3}
    marks.write_table(run, "sources.ecsv", fit.table())
    marks.write_table(run, "spectrum.ecsv", Table(limits | spectrum))
    marks.write_model(run, MODEL_FILE, fit)
    summary = {"energy_edges_gev": edges / 1e3, **spectrum, "max_ts": np.nanmax(maps.ts)}
    return summary | fit.to_dict()
