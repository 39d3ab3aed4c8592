"""A template fit from a configuration, or back from its run folder."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from skycounts.commands.lat.field_inputs import ConfiguredField
from skycounts.commands.lat.settings.template_fit import ONLY_FREE, TemplateFitConfig
from skycounts.commands.run import CONFIG_FILE
from skycounts.core.data.downloads import fetch_promised
from skycounts.core.errors import InputError, about
from skycounts.core.runs.results import checksum, read_result
from skycounts.emission.sources.identity import find_source
from skycounts.emission.sources.model_xml import read_model_xml
from skycounts.emission.sources.source import Source
from skycounts.lat.observation import Observation
from skycounts.templatefit.finding import Location
from skycounts.templatefit.result import TemplateFit

MODEL_FILE = "model.xml"


def read_config(
    path: Path, seed: int | None = None, model_xml: Path | None = None, only_free: bool = False
) -> TemplateFitConfig:
    """A configuration file, or the configuration of a run folder that holds a fit."""
    if path.is_dir():
        command = read_result(path).get("command")
        if not (str(command).startswith("lat ") and (path / MODEL_FILE).is_file()):
            raise InputError(f"{path} is a run of `{command}`. Give one of `skycounts lat fit`.")
        if model_xml or only_free:
            raise InputError("a run folder brings its fit: leave out --model and --only-free.")
        path = path / CONFIG_FILE
    config = TemplateFitConfig.read(path, seed, model_xml)
    return config.model_copy(update={"fit": ONLY_FREE}) if only_free else config


@dataclass(frozen=True)
class FitSupply:
    """The fit of a configured field: from the run folder `folder`, or else made now."""

    given: ConfiguredField
    folder: Path | None = None

    @cached_property
    def sources(self) -> list[Source]:
        """Before any photon is read."""
        if not self.folder:
            return self.given.sources
        stored, entries = read_model_xml(self.folder / MODEL_FILE), self._result["sources"]
        if len(stored) != len(entries):
            raise InputError(f"{self.folder / MODEL_FILE} has been edited. Fit it with --model.")
        configured = {source.name: source for source in self.given.sources}
        sources = []
        for source, entry in zip(stored, entries, strict=True):
            known = configured.get(entry["name"], replace(source, pinned=()))
            sources.append(
                replace(source, name=entry["name"], aliases=known.aliases, pinned=known.pinned)
            )
        return sources

    @cached_property
    def _result(self) -> dict[str, Any]:
        assert self.folder
        result, named = read_result(self.folder), set(self.given.config.input_files())
        for entry in result["inputs"]:
            if (path := Path(entry["path"])) in named and checksum(path) != entry["sha256"]:
                raise InputError(f"{path} has changed since the fit in {self.folder}. Fit again.")
        return result

    def source(self) -> Source | None:
        """The source to study: the configuration's `source`, or else its target."""
        config = self.given.config
        if not (name := config.source or self.given.target):
            return None
        sources = self.sources
        with about("source" if config.source else "target"):
            try:
                return find_source(sources, name)
            except InputError:
                if not (far := self.given.sky.names.matching(name)) or len(far) > 1:
                    raise
            raise InputError(f"'{far[0].name}' lies outside the field. Make it the target.")

    def fit(self) -> TemplateFit:
        """The norm of the source to study is fitted, unless the user has fixed it."""
        studied = self.source()
        fit = self._stored() if self.folder else self.given.fit()
        if studied and self.given.config.fit != ONLY_FREE and (not self.folder or fit.n_free(True)):
            source = fit[studied.name].source
            if source.spectrum.norm not in (*source.spectrum.free, *source.pinned):
                return fit.free(source.name, source.spectrum.norm)
        return fit

    def _stored(self) -> TemplateFit:
        found = {
            entry["name"]: Location(
                entry["ra_deg"], entry["dec_deg"], entry["radius_95_deg"] or math.nan
            )
            for entry in self._result["sources"]
            if entry["new"]
        }
        free = [source.name for source in self.sources if source.spectrum.free]
        failed = () if self._result["converged"] else self._result.get("unconverged", free)
        return TemplateFit._restored(self.given.field, self.sources, found, failed)


def _configured(path: Path) -> ConfiguredField:
    config = read_config(path)
    fetch_promised(config.paths())
    return ConfiguredField(config)


def load_fit(path: str | Path) -> TemplateFit:
    """The template fit of a run folder, or of a configuration.

    Parameters
    ----------
    path
        The run folder of `skycounts lat fit`, `model`, `sed`, `localize`, `extension` or
        `lightcurve`. Its model is put back on the photons, whose files must be where they were, and
        unchanged. Nothing is fitted again. Or a configuration, ours or fermipy's, which is fitted.
    """
    path = Path(path)
    return FitSupply(_configured(path), path if path.is_dir() else None).fit()


def load_observations(path: str | Path) -> list[Observation]:
    """The photon and spacecraft files of a run folder or a configuration, for `light_curve`.

    Returns
    -------
    list
        One `lat.Observation` for each component of the fit.
    """
    return _configured(Path(path)).observations
