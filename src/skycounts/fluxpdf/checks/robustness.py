"""How a comparison of models changes when the data or the background are changed on purpose."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from skycounts.fluxpdf.fit import ModelComparison, in_bin
from skycounts.fluxpdf.summaries import component_draws
from skycounts.inference.posterior import summarize


@dataclass(frozen=True)
class Recovery:
    """The photons that one model gives to a smooth component, before and after an injection."""

    model: str
    component: str
    injected: float
    before: Mapping[str, float]
    after: Mapping[str, float]

    @property
    def recovered(self) -> bool:
        """Whether the new 95% interval meets the old one, moved up by the injected photons."""
        low, high = (self.before[key] + self.injected for key in ("low_95", "high_95"))
        return self.after["high_95"] >= low and self.after["low_95"] <= high


def recoveries(
    before: ModelComparison, after: ModelComparison, component: str, injected: Mapping[str, float]
) -> list[Recovery]:
    """For each model and bin in which `component` is free. `injected` is each bin's photons."""
    found = []
    for name, fit in before.fits.items():
        for label, part in fit.model.bins.items():
            if component in part.free_components:
                old, new = (
                    summarize(
                        component_draws(part, each.draws[:, fit.model.columns(label)])[component][
                            "counts"
                        ]
                    )
                    for each in (fit, after[name])
                )
                found.append(Recovery(name, in_bin(component, label), injected[label], old, new))
    return found


@dataclass(frozen=True, eq=False)
class Robustness:
    baseline: ModelComparison
    variants: Mapping[str, ModelComparison]  # fits of the real counts with changed models
    injections: Mapping[str, ModelComparison]
    recoveries: Sequence[Recovery]

    @property
    def notes(self) -> list[str]:
        notes = [
            f"With {label}, '{variant.best}' is favoured in place of '{self.baseline.best}'."
            for label, variant in self.variants.items()
            if variant.best != self.baseline.best
        ]
        notes += [
            f"'{each.model}' does NOT recover {each.injected:.0f} smooth photons injected as "
            f"'{each.component}', so its split between smooth and point-like is not to be trusted."
            for each in self.recoveries
            if not each.recovered
        ]
        return notes + [
            f"With {label}, the sampler has NOT CONVERGED for '{name}'."
            for label, variant in {**self.variants, **self.injections}.items()
            for name, fit in variant.fits.items()
            if not fit.evidence.converged
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "variants": {label: each.to_dict() for label, each in self.variants.items()},
            "injections": {label: each.to_dict() for label, each in self.injections.items()},
            "recoveries": [{**asdict(r), "recovered": r.recovered} for r in self.recoveries],
        }
