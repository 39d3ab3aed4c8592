"""How a comparison of models changes when the data or the background are changed on purpose."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from skycounts.fluxpdf.fit import ModelComparison
from skycounts.fluxpdf.likelihoods.joint import in_bin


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
        old, new = fit.components(), after[name].components()
        for label, model in fit.model.bins.items():
            if component in model.free_components:
                key = in_bin(component, label)
                photons = old[key]["counts"], new[key]["counts"]
                found.append(Recovery(name, key, injected[label], *photons))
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
            f"'{check.model}' does NOT recover {check.injected:.0f} smooth photons injected as "
            f"'{check.component}', so its split between smooth and point-like is not to be trusted."
            for check in self.recoveries
            if not check.recovered
        ]
        return notes + [
            f"With {label}, the sampler has NOT CONVERGED for '{name}'."
            for label, variant in {**self.variants, **self.injections}.items()
            for name, fit in variant.fits.items()
            if not fit.evidence.converged
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "variants": {label: fits.to_dict() for label, fits in self.variants.items()},
            "injections": {label: fits.to_dict() for label, fits in self.injections.items()},
            "recoveries": [{**asdict(r), "recovered": r.recovered} for r in self.recoveries],
        }
