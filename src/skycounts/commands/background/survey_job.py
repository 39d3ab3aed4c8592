"""The work at one target of `skycounts background`, as a task for threads or Dask."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from skycounts.backgrounds.comparison import BackgroundComparison, compare_backgrounds
from skycounts.backgrounds.fair_score import FairScores, fair_score_at_target, fair_scores
from skycounts.backgrounds.models.empirical import E1, BackgroundModel
from skycounts.backgrounds.models.template import FT
from skycounts.backgrounds.sampling import ApertureSamples
from skycounts.commands.background.settings import BackgroundConfig
from skycounts.commands.background.target_data import TargetData, TargetReader
from skycounts.commands.lat.template_inputs import ConfiguredSources, TemplateFitter
from skycounts.core.errors import InputError
from skycounts.core.runs.tables import SIMULATED, ecsv_bytes
from skycounts.emission.sources.identity import doubles
from skycounts.emission.sources.model_xml import write_model_xml
from skycounts.report.background.target import target_section
from skycounts.report.lat.template_fit import template_sections
from skycounts.report.page import Section
from skycounts.sky.targets import Target
from skycounts.templatefit.residuals import ResidualMaps
from skycounts.templatefit.result import TemplateFit

FAIR_FLOOR = 1e-8


@dataclass(frozen=True, eq=False)
class TargetResult:
    """All that a run needs of one target."""

    comparison: BackgroundComparison
    notes: tuple[str, ...]  # on the data and the sky model
    doubles: list[str]  # on the user's sources that lie on top of others, for the answer
    exposure: dict[str, Any]  # as result.json has it; empty without an exposure
    fair: FairScores | None
    unconverged_predictions: int
    sections: list[Section]  # these two only in a run of a few targets
    files: Mapping[str, bytes]

    def files_named(self, prefix: str) -> dict[str, bytes]:
        """The files with a prefix to their names, also where the XML model names another."""
        link = f'file="{prefix}model-'.encode()
        return {
            prefix + name: content.replace(b'file="model-', link)
            for name, content in self.files.items()
        }


class TargetJob:
    """Turns a target into its result, or into the reason why it has none."""

    def __init__(
        self, config: BackgroundConfig, reader: TargetReader, detailed: bool, plain: bool
    ) -> None:
        self._config, self._reader, self._detailed, self._plain = config, reader, detailed, plain
        self._thread = threading.local()  # WCS objects and caches cannot be shared between threads

    def __reduce__(self) -> tuple[Any, ...]:
        return TargetJob, (self._config, self._reader, self._detailed, self._plain)

    def prepare(self, targets: Sequence[Target], scratch: Path) -> None:
        """Refuse a bad sky model once, and do what all targets share."""
        fitter = self._fitter(self._reader)
        reach = fitter.exposure_cone(targets[0].coordinate()).radius if fitter else 0.0
        self._reader.prepare(targets, scratch, reach)

    def _fitter(self, reader: TargetReader) -> TemplateFitter | None:
        if not (settings := self._config.models.FT):
            return None
        if not hasattr(self._thread, "sources"):
            self._thread.sources = ConfiguredSources(self._config, settings, reader.catalog)
        return TemplateFitter(reader.observation, self._thread.sources, settings, reader.bins)

    def __call__(self, target: Target) -> TargetResult | InputError:
        if not hasattr(self._thread, "reader"):
            self._thread.reader = self._reader.twin()
        reader, fitter = self._thread.reader, self._fitter(self._thread.reader)
        try:
            return self._analyse(target, reader.around(target), fitter)
        except InputError as error:
            return InputError(str(error))  # without the frames, and the photons that they hold
        except (ArithmeticError, np.linalg.LinAlgError) as error:
            return InputError(f"the calculation broke down: {error}.")

    def _analyse(
        self, target: Target, data: TargetData, fitter: TemplateFitter | None
    ) -> TargetResult:
        samples, template, notes, doubled = data.samples, None, data.notes, []
        models: dict[str, BackgroundModel] = {}
        for name, settings in self._config.models:
            if fitter and settings is fitter.settings:
                field = fitter.field(target.coordinate())
                sources = fitter.sources(field.grid)
                models[name] = template = FT(field, sources, settings.fit.build())
                notes, doubled = (*notes, *self._thread.sources.notes), doubles(sources)
            elif settings:
                models[name] = settings.build()
        comparison = compare_backgrounds(samples, models, plain=self._plain)
        fair, exposure = self._fair_scores(samples, models, comparison), {}
        if (instrument := data.instrument) and self._config.data.has_exposure:
            values = instrument.exposure(samples.field.center[:, None], samples.bins.centers)[:, 0]
            exposure = {"exposure_cm2_s": values, "exposure_is_approximate": instrument.approximate}
        sections = [target_section(target.name, comparison, samples)] if self._detailed else []
        files = {}
        if template and self._detailed:
            fit, title = template.fit, f"The template model at {target.name}"
            radius, files = samples.sampling.aperture_radius, _files_of(fit, self._reader.simulated)
            sections += template_sections(fit, ResidualMaps.of(fit), title, radius)
        # What only the figures and the fair score need would fill a large survey's memory.
        scores = {
            k: replace(v, marginals=None, prediction=None) for k, v in comparison.scores.items()
        }
        unconverged = template.unconverged_predictions if template else 0
        comparison = replace(comparison, scores=scores)
        return TargetResult(
            comparison, notes, doubled, exposure, fair, unconverged, sections, files
        )

    def _fair_scores(
        self,
        samples: ApertureSamples,
        models: dict[str, BackgroundModel],
        comparison: BackgroundComparison,
    ) -> FairScores | None:
        """At the target, and then at the field's other left-out apertures."""
        settings, seed = self._config.fair_score, self._config.seed
        if not settings or (self._detailed and not settings.apertures):
            return None
        models = {
            name: E1(model.floor or FAIR_FLOOR) if isinstance(model, E1) else model
            for name, model in models.items()
        }
        predictions = {
            name: (not isinstance(model, E1) and comparison.scores[name].prediction)
            or model.at_target(samples)
            for name, model in models.items()
        }
        scores = [fair_score_at_target(samples, predictions, seed)]
        if settings.apertures:
            scores.append(fair_scores(samples, models, settings.apertures, settings.folds, seed))
        return FairScores.joined(scores)


def _files_of(fit: TemplateFit, simulated: bool) -> dict[str, bytes]:
    table, remark = fit.table(), "" if fit.converged else "THE FIT DID NOT CONVERGE."
    if simulated:
        table.meta[SIMULATED], remark = True, f"Fitted to simulated photons. {remark}"
    with TemporaryDirectory() as folder:
        write_model_xml(fit.sources, Path(folder, "model.xml"), remark)
        Path(folder, "sources.ecsv").write_bytes(ecsv_bytes(table))
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}
