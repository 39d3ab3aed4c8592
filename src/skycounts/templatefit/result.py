"""A template model on a field, fitted or as given."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.display import html_summary
from skycounts.core.errors import InputError, unknown
from skycounts.core.parallel.threads import pieces
from skycounts.core.units import QuantityLike, degrees
from skycounts.emission.sources.source import Source
from skycounts.emission.sources.spectral_forms import log_quadrature, parameter_names
from skycounts.lat.folding.cells import Cells
from skycounts.templatefit.field import BinnedField
from skycounts.templatefit.finding import Location
from skycounts.templatefit.fit_state import FitState, FreeSet
from skycounts.templatefit.tsmap import TSMap, ts_map

if TYPE_CHECKING:
    from astropy.table import Table

_APERTURES_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class SourceFit:
    """One source after the fit. Its spectrum's parameters hold their errors."""

    source: Source
    offset: float  # from the field's centre, deg
    npred: float  # in the fitted pixels
    ts: float
    flux: float  # over the field's energies in 1 / (cm2 s); NaN for a diffuse source
    flux_error: float
    location: Location | None  # of a source that the search added

    def to_dict(self) -> dict[str, Any]:
        source, spectrum = self.source, self.source.spectrum
        parameters = {name: spectrum.parameters[name] for name in parameter_names(spectrum.form)}
        return {
            "name": source.name,
            "new": self.location is not None,
            "ra_deg": source.position[0],
            "dec_deg": source.position[1],
            "offset_deg": math.nan if source.is_diffuse else self.offset,
            "radius_95_deg": self.location.radius_95 if self.location else math.nan,
            "spatial_type": type(source.spatial).__name__,
            "spectral_type": spectrum.form,
            "npred": self.npred,
            "ts": self.ts,
            "flux": self.flux,
            "flux_error": self.flux_error,
            "parameters": {
                name: {
                    "value": each.value,
                    "error": each.error,
                    "free": each.free,
                    "at_bound": math.isfinite(each.error) and each.value in (each.low, each.high),
                }
                for name, each in parameters.items()
            },
        }


def _source_fit(
    likelihood: FitState,
    source: Source,
    free: Iterable[str],
    names: list[str],
    covariance: Floats,
    location: Location | None,
) -> SourceFit:
    field, spectrum = likelihood.field, source.spectrum
    errors = dict(zip(names, np.sqrt(covariance.diagonal()).tolist(), strict=True))
    spectrum = spectrum.changed("error", dict.fromkeys(spectrum.parameters, math.nan) | errors)
    spectrum = spectrum.changed("free", {name: name in free for name in spectrum.parameters})
    flux = flux_error = math.nan
    if not source.is_diffuse:
        energies, widths = log_quadrature(np.array(field.bins.range))
        unit = widths * spectrum.shape(energies)
        flux = spectrum[spectrum.norm] * unit.sum()
        slopes = spectrum.log_gradient(energies, names) @ unit * spectrum[spectrum.norm]
        slopes[[name == spectrum.norm for name in names]] = unit.sum()
        flux_error = math.sqrt(abs(slopes @ covariance @ slopes)) if names else math.nan
    return SourceFit(
        replace(source, spectrum=spectrum),
        source.offset(field.center),
        likelihood.term(source.name).npred,
        likelihood.ts(source.name),
        float(flux),
        flux_error,
        location,
    )


@dataclass(frozen=True, eq=False)
class TemplateFit:
    """Get one from `fit_template_model`, or from `TemplateFit.as_given` without a fit.

    Errors allow for every parameter that any step has moved, not only those of the final fit.
    """

    likelihood: FitState
    results: Mapping[str, SourceFit]
    free: FreeSet  # in the final fit
    parameters: list[tuple[str, str]]  # the source and the name of each row of `covariance`
    covariance: Floats
    unconverged: tuple[str, ...]  # the sources whose last fit failed

    @classmethod
    def of(
        cls,
        likelihood: FitState,
        free: FreeSet,
        found: Mapping[str, Location],
        unconverged: tuple[str, ...] = (),
    ) -> Self:
        labels, covariance = likelihood.covariance(likelihood.adjusted)
        results = {}
        for source in likelihood.sources:
            name = source.name
            rows = [row for row, label in enumerate(labels) if label[0] == name]
            own = [labels[row][1] for row in rows], covariance[np.ix_(rows, rows)]
            results[name] = _source_fit(
                likelihood, source, free.get(name, ()), *own, found.get(name)
            )
        return cls(likelihood, results, free, labels, covariance, unconverged)

    @classmethod
    def as_given(cls, field: BinnedField, sources: Iterable[Source]) -> Self:
        """The model folded through the response, with nothing fitted."""
        return cls.of(FitState(field, sources), {}, {})

    def __getitem__(self, name: str) -> SourceFit:
        if name not in self.results:
            raise unknown("source", name, self.results)
        return self.results[name]

    @property
    def field(self) -> BinnedField:
        return self.likelihood.field

    @property
    def sources(self) -> list[Source]:
        """The fitted model, for `write_model_xml` or for another fit."""
        return [result.source for result in self.results.values()]

    @property
    def converged(self) -> bool:
        return not self.unconverged

    @property
    def log_likelihood(self) -> float:
        """Over the fitted pixels, without ln(n!)."""
        return self.likelihood.log_likelihood

    @property
    def new_sources(self) -> list[SourceFit]:
        return [result for result in self.results.values() if result.location]

    def n_free(self, diffuse: bool = False) -> int:
        """The parameters of the final fit: by default without those of the diffuse sources."""
        counted = (name for name in self.free if diffuse or not self[name].source.is_diffuse)
        return sum(len(self.free[name]) for name in counted)

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.unconverged:
            notes.append(
                f"The template fit DID NOT CONVERGE for {', '.join(self.unconverged)}. "
                "Its values and errors are not to be trusted."
            )
        for name, names in self.free.items():
            parameters = self[name].source.spectrum.parameters
            for key, each in ((key, parameters[key]) for key in names):
                if each.value in (each.low, each.high):
                    notes.append(f"{key} of {name} ended on its bound, {each.value:g}.")
                elif math.isnan(each.error):
                    notes.append(f"The photons do not constrain {key} of {name}.")
        return [*notes, *self.field.notes(self.sources)]

    def __str__(self) -> str:
        state = "converged" if self.converged else "DID NOT CONVERGE"
        return (
            f"The fit of {len(self.results)} sources ({len(self.new_sources)} new) to "
            f"{self.field.voxels.counts.sum():,.0f} photons {state}, with "
            f"ln L = {self.log_likelihood:.2f}."
        )

    def _repr_html_(self) -> str:
        ranked = sorted(self.results.values(), key=lambda each: -each.npred)[:20]
        rows = [(r.source.name, r.npred, r.ts, r.flux, r.flux_error) for r in ranked]
        header = "Brightest sources", "Photons", "TS", "Flux / (cm2 s)", "Error"
        return html_summary(str(self), header, rows, self.notes)

    def expected_counts(self, centers: Floats, radius: QuantityLike) -> Floats:
        """The counts in exact circles at ICRS unit vectors (3, n), shape (n, bins)."""
        centers, counts = np.reshape(centers, (3, -1)), []
        for part in pieces(centers.shape[1], _APERTURES_AT_ONCE):
            points = Cells.of_apertures(centers[:, part], degrees(radius))
            if not self.field.folder.covers(points.centers):
                raise InputError("an aperture reaches past the template model's field.")
            values = self.field.by_bin(self.likelihood.counts_in(points))
            counts.append(
                values.reshape(len(values), part.stop - part.start, -1).sum(2, dtype=float)
            )
        return np.hstack(counts).T

    @cached_property
    def model_cube(self) -> Floats:
        """The expected counts, shape (bins, rows, columns); NaN outside the photons' cone."""
        field = self.field
        cube = np.full((len(field.bins), field.grid.size), np.nan, np.float32)
        cube[:, field.inside] = field.by_bin(self.likelihood.counts_in(field.folder.cells))
        return cube.reshape(-1, *field.grid.shape)  # type: ignore[return-value]

    def counts_spectrum(self, name: str) -> Floats:
        """One source's counts in the fitted pixels, for each bin."""
        term = self.likelihood.term(name)
        return self.field.by_bin(term.counts * term.total)

    def ts_map(self, index: float = 2.0) -> TSMap:
        """The evidence for one more point source, of photon index `index`, at each pixel."""
        return ts_map(self.likelihood, index)

    def table(self) -> "Table":
        """One row for each source. A spectral parameter's column is NaN where it does not apply."""
        from astropy.table import Table

        rows = [result.to_dict() for result in self.results.values()]
        spectra = [row.pop("parameters") for row in rows]
        table = Table(rows, meta={"converged": self.converged})
        table["flux"].unit = table["flux_error"].unit = "cm-2 s-1"
        table["free"] = [" ".join(self.free.get(name, ())) or "none" for name in self.results]
        for key in dict.fromkeys(key for spectrum in spectra for key in spectrum):
            for column, part in (key, "value"), (f"{key}_error", "error"):
                table[column] = [each[key][part] if key in each else math.nan for each in spectra]
        return table

    def to_dict(self) -> dict[str, Any]:
        return {
            "converged": self.converged,
            "log_likelihood": self.log_likelihood,
            "n_free": self.n_free(diffuse=True),
            "n_photons": int(self.field.voxels.counts.sum()),
            "masked_pixel_share": self.field.masked_share,
            "n_new_sources": len(self.new_sources),
            "sources": [result.to_dict() for result in self.results.values()],
        }
