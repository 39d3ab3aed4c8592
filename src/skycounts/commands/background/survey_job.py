"""The work at one target of `skycounts background`, as a task for threads or Dask."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from skycounts.backgrounds.comparison import BackgroundComparison, compare_backgrounds
from skycounts.backgrounds.fair_score import FairScores, fair_score_at_target, fair_scores
from skycounts.backgrounds.models.empirical import E1, BackgroundModel
from skycounts.backgrounds.models.source_light import bin_centers
from skycounts.backgrounds.models.template import FT
from skycounts.commands.background.settings import BackgroundConfig
from skycounts.commands.background.target_data import TargetData, TargetReader
from skycounts.commands.lat.template_inputs import ConfiguredSources, TemplateFitter
from skycounts.core.errors import InputError
from skycounts.core.parallel.replay import Arrays
from skycounts.emission.sources.source import Source
from skycounts.report.background.target import target_section
from skycounts.report.lat.template_fit import template_sections
from skycounts.report.page import Section
from skycounts.sky.targets import Target
from skycounts.templatefit.residuals import ResidualMaps

FAIR_FLOOR = 1e-8


@dataclass(frozen=True, eq=False)
class Detail:
    """What a run of a few targets shows of each, beyond its numbers."""

    sections: list[Section]
    fitted: tuple[Any, list[Source]] | None  # FT's table of sources, and its model


class TargetJob:
    """Turns a target into arrays: its comparison, or `failure` and the reason.

    With `detailed`, the figures of each target that is run in this process are kept in `details`.
    """

    def __init__(self, config: BackgroundConfig, fields: TargetReader, detailed: bool) -> None:
        self._config, self._fields, self._detailed = config, fields, detailed
        self.details: dict[str, Detail] = {}
        self._own = threading.local()  # WCS objects and caches cannot be shared between threads

    def __reduce__(self) -> tuple[Any, ...]:
        return TargetJob, (self._config, self._fields, self._detailed)

    def prepare(self, targets: Sequence[Target], scratch: Path) -> None:
        """Refuse a bad sky model once, and do what all targets share."""
        fitter, reach = self._fitter(self._fields), 0.0
        if fitter:
            reach = fitter.exposure_cone(targets[0].coordinate()).radius
        self._fields.prepare(targets, scratch, reach)

    def _fitter(self, fields: TargetReader) -> TemplateFitter | None:
        if not (settings := self._config.models.FT):
            return None
        if not hasattr(self._own, "sky"):
            self._own.sky = ConfiguredSources(self._config, settings, fields.catalog)
        return TemplateFitter(fields.observation, self._own.sky, settings, fields.bins)

    def __call__(self, target: Target) -> Arrays:
        if not hasattr(self._own, "fields"):
            self._own.fields = self._fields.twin()
        fields, fitter = self._own.fields, self._fitter(self._own.fields)
        try:
            return self._analyse(target, fields.around(target), fitter)
        except InputError as error:
            return {"failure": np.array(str(error))}
        except (ArithmeticError, np.linalg.LinAlgError) as error:
            return {"failure": np.array(f"the calculation broke down: {error}.")}

    def _analyse(self, target: Target, field: TargetData, fitter: TemplateFitter | None) -> Arrays:
        samples, template = field.samples, None
        models: dict[str, BackgroundModel] = {}
        for name, settings in self._config.models:
            if name == "FT" and fitter:
                binned = fitter.field(target.coordinate())
                template = FT(binned, fitter.sources(binned.grid), settings.fit.build())
                models[name] = template
            elif settings:
                models[name] = settings.build()
        comparison = compare_backgrounds(samples, models)
        arrays = {**comparison.to_arrays(), "notes": np.array(field.notes, dtype=str)}
        if field.instrument and self._config.data.has_exposure:
            energy = bin_centers(samples.bins)
            arrays["exposure"] = field.instrument.exposure(samples.field.center[:, None], energy)[
                :, 0
            ]
            arrays["approximate"] = np.array(field.instrument.approximate)
        if fair := self._fair_scores(field, models, comparison):
            arrays |= {"fair": np.array(list(fair.values.values())), "blocks": fair.blocks}
            arrays["unconverged"] = np.array(template.unconverged_predictions if template else 0)
        if self._detailed:
            sections, fitted = [target_section(target.name, comparison, samples)], None
            if template:
                fit, title = template.fit, f"The template model at {target.name}"
                radius = samples.sampling.aperture_radius
                sections += template_sections(fit, ResidualMaps.of(fit), title, radius)
                fitted = fit.table(), fit.sources
            self.details[target.name] = Detail(sections, fitted)
        return arrays

    def _fair_scores(
        self,
        field: TargetData,
        models: dict[str, BackgroundModel],
        comparison: BackgroundComparison,
    ) -> FairScores | None:
        """At the target, and then at the field's other left-out apertures."""
        settings, samples, seed = self._config.fair_score, field.samples, self._config.seed
        if not settings or (self._detailed and not settings.apertures):
            return None
        models = {
            name: replace(each, floor=each.floor or FAIR_FLOOR) if isinstance(each, E1) else each
            for name, each in models.items()
        }
        predictions = {
            name: comparison.scores[name].prediction or model.at_target(samples)
            for name, model in models.items()
        }
        parts = [fair_score_at_target(samples, predictions, seed)]
        if settings.apertures:
            parts.append(fair_scores(samples, models, settings.apertures, settings.folds, seed))
        return FairScores.joined(parts)
