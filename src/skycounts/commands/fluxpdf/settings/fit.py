"""The configuration of `skycounts fit`."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from skycounts.commands.fluxpdf.settings.sky import RegionSettings, Sky
from skycounts.commands.settings.base import Config, OneOrMore, Settings, as_list
from skycounts.commands.settings.values import Checked
from skycounts.core.errors import InputError, about, unknown
from skycounts.fluxpdf.checks.predictive import SKIES
from skycounts.fluxpdf.likelihoods.kinds import LikelihoodKind, likelihood_kind


class LikelihoodSettings(Checked):
    kind: str = "histogram"
    """`histogram` or `pixels`."""
    max_count: int | None = Field(None, ge=1)
    """The histogram's last count. Default: the one that leaves out at most 0.5% of the pixels."""

    @classmethod
    def _spelled_out(cls, content: Any) -> Any:
        return {"kind": content} if isinstance(content, str) else content

    def build(self) -> LikelihoodKind:
        return likelihood_kind(**dict(self))


class SamplerSettings(Settings):
    error: float | None = Field(None, gt=0)
    """Wanted in each ln Z. Default: 0.01 for histograms, and 0.025 for pixels."""
    max_calls: int = Field(2_000_000, ge=1, le=50_000_000)
    """A fit that needs more likelihood calls is reported as not converged."""
    effort: float = Field(1.0, gt=0, le=100)
    """Scales the calls spent on exploring. Raise it if the posterior may have narrow modes."""


class Injection(Settings):
    component: str
    """A smooth component, whose photons are added to the real counts."""
    norms: Annotated[OneOrMore[Annotated[float, Field(gt=0)]], Field(min_length=1)]


class Checks(Settings):
    predictive_skies: int = Field(SKIES, ge=0, le=100_000)
    """Mock skies drawn from each posterior, whose flux PDFs are compared with the data's."""
    inject: Injection | None = None
    hemispheres: OneOrMore[str] = []
    """Components to fit again with north and south apart."""
    diffuse_models: dict[str, Sky] = {}
    """For each name, the settings to change before fitting again."""


def model_components(content: Any) -> Any:
    """A model is a list of components, or `{components: [...]}`."""
    spelled_out = isinstance(content, dict) and set(content) == {"components"}
    return content["components"] if spelled_out else as_list(content)


class FitConfig(Sky, Config):
    likelihood: LikelihoodSettings = LikelihoodSettings()
    models: dict[
        str, Annotated[list[str], BeforeValidator(model_components), Field(min_length=1)]
    ] = {}
    """Each model's components. Bayes factors are against the first. Default: one model of all."""
    sampler: SamplerSettings = SamplerSettings()
    checks: Checks = Checks()
    report_region: RegionSettings | None = None
    """Another region, for which fluxes and source counts are given too."""

    @field_validator("checks", mode="before")
    @classmethod
    def _whole_variants(cls, checks: Any, info: ValidationInfo) -> Any:
        if not (isinstance(checks, dict) and isinstance(checks.get("diffuse_models"), dict)):
            return checks
        if "energy_bins" not in info.data:  # its own errors come first
            return {}
        sky = Sky.model_construct(
            energy_bins=info.data["energy_bins"], shared=info.data.get("shared", [])
        )
        variants = {name: sky.varied(changes) for name, changes in checks["diffuse_models"].items()}
        return {**checks, "diffuse_models": variants}

    @model_validator(mode="after")
    def _known_components(self) -> Self:
        injected = [self.checks.inject.component] if self.checks.inject else []
        lists = {f"models.{name}": names for name, names in self.models.items()}
        lists |= {"checks.hemispheres": self.checks.hemispheres, "checks.inject": injected}
        for key, names in lists.items():
            with about(key):
                require_components(names, self)
        return self

    @property
    def model_lists(self) -> dict[str, list[str]]:
        return self.models or {"model": self.component_names}


def require_components(names: list[str], sky: Sky) -> None:
    for name in names:
        if name not in sky.component_names:
            raise unknown("component", name, sky.component_names)
        if names.count(name) > 1:
            raise InputError(f"'{name}' is listed twice. Remove one.")
