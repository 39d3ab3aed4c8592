"""A template model on a field, fitted or as given."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from skycounts.core.arrays import Floats, frozen
from skycounts.core.display import html_summary
from skycounts.core.errors import InputError, unknown
from skycounts.core.parallel.threads import pieces
from skycounts.core.units import QuantityLike, degrees
from skycounts.emission.sources.source import Source
from skycounts.emission.sources.spectral_forms import Parameter, parameter_names
from skycounts.lat.folding.cells import Cells
from skycounts.sky.sphere import PositionLike, directions_of
from skycounts.templatefit.field import BinnedField
from skycounts.templatefit.finding import Location
from skycounts.templatefit.fit_state import FitState, FreeSet
from skycounts.templatefit.tsmap import TRIAL_INDEX, TSMap, ts_map

if TYPE_CHECKING:
    from astropy.table import Table

_APERTURES_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class SourceFit:
    """One source after the fit. Get it as `fit[name]`.

    Attributes
    ----------
    source
        Its spectrum's parameters hold their best values and errors.
    offset
        From the field's centre, in deg.
    npred
        The counts that it puts in the fitted pixels.
    ts
        Twice the fall of ln L without it.
    flux, flux_error
        Over the field's energies, in 1 / (cm2 s). NaN for a diffuse source.
    location
        Of a source that the search added; else None.
    """

    source: Source
    offset: float
    npred: float
    ts: float
    flux: float
    flux_error: float
    location: Location | None

    def to_dict(self) -> dict[str, Any]:
        """The source's entry in `result.json`."""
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
                name: {"value": p.value, "error": p.error, "free": p.free, "at_bound": _at_bound(p)}
                for name, p in parameters.items()
            },
        }


def _at_bound(parameter: Parameter) -> bool:
    return math.isfinite(parameter.error) and parameter.value in (parameter.low, parameter.high)


def _source_fit(fit: "TemplateFit", source: Source) -> SourceFit:
    field, spectrum, free = fit.field, source.spectrum, fit.free.get(source.name, ())
    rows = [row for row, label in enumerate(fit.parameters) if label[0] == source.name]
    names, covariance = [fit.parameters[row][1] for row in rows], fit.covariance[np.ix_(rows, rows)]
    errors = dict(zip(names, np.sqrt(covariance.diagonal()).tolist(), strict=True))
    spectrum = spectrum.changed("error", dict.fromkeys(spectrum.parameters, math.nan) | errors)
    spectrum = spectrum.changed("free", {name: name in free for name in spectrum.parameters})
    flux = flux_error = math.nan
    if not source.is_diffuse:
        energies, widths = spectrum.quadrature(np.array(field.bins.range))
        unit = widths * spectrum.shape(energies)
        flux = float(spectrum[spectrum.norm] * unit.sum())
        slopes = spectrum.log_gradient(energies, names) @ unit * spectrum[spectrum.norm]
        slopes[[name == spectrum.norm for name in names]] = unit.sum()
        flux_error = math.sqrt(abs(slopes @ covariance @ slopes)) if names else math.nan
    npred, ts = fit._state.term(source.name).npred, fit._state.ts(source.name)
    fitted, location = replace(source, spectrum=spectrum), fit._found.get(source.name)
    return SourceFit(fitted, source.offset(field.center), npred, ts, flux, flux_error, location)


@dataclass(frozen=True, eq=False)
class TemplateFit:
    """A sky model on a field, with its errors. It never changes.

    Get one from `fit_template_model`, or from `TemplateFit.as_given` without a fit. `fit[name]` is
    one source's `SourceFit`. Errors allow for every parameter that any step has moved, not only
    those of the final fit.

    Attributes
    ----------
    free
        The parameters of the final fit, by the name of their source.
    parameters
        The source and the name of each row of `covariance`.
    covariance
        In the parameters' own units. NaN where the photons do not constrain one.
    unconverged
        The sources whose last fit failed.
    """

    _state: FitState
    _found: Mapping[str, Location]
    free: FreeSet
    parameters: Sequence[tuple[str, str]]
    covariance: Floats
    unconverged: tuple[str, ...]

    @classmethod
    def _of(
        cls, state: FitState, free: FreeSet, found: Mapping[str, Location], failed: Iterable[str]
    ) -> Self:
        labels, covariance = state.covariance(state.adjusted)
        unconverged = tuple(dict.fromkeys(failed))
        return cls(state.copy(), found, free, tuple(labels), frozen(covariance), unconverged)

    @classmethod
    def as_given(cls, field: BinnedField, sources: Iterable[Source]) -> Self:
        """The model folded through the response, with nothing fitted."""
        return cls._of(FitState(field, sources), {}, {}, ())

    def __getitem__(self, name: str) -> SourceFit:
        if name not in self.results:
            raise unknown("source", name, self.results)
        return self.results[name]

    @cached_property
    def results(self) -> Mapping[str, SourceFit]:
        """Every source's result, by its name."""
        return {source.name: _source_fit(self, source) for source in self._state.sources}

    @property
    def likelihood(self) -> FitState:
        """A working copy of the model. Changing it leaves this result as it is."""
        return self._state.copy()

    @property
    def field(self) -> BinnedField:
        """The binned photons."""
        return self._state.field

    @property
    def sources(self) -> list[Source]:
        """The fitted model, for `write_model_xml` or for another fit."""
        return [result.source for result in self.results.values()]

    @property
    def converged(self) -> bool:
        """Whether the final fit, and the last step of every source, reached a maximum."""
        return not self.unconverged

    @property
    def log_likelihood(self) -> float:
        """Over the fitted pixels, without ln(n!)."""
        return self._state.log_likelihood

    @property
    def new_sources(self) -> list[SourceFit]:
        """Those that the search added."""
        return [result for result in self.results.values() if result.location]

    def n_free(self, diffuse: bool = False) -> int:
        """The parameters of the final fit: by default without those of the diffuse sources."""
        counted = (name for name in self.free if diffuse or not self[name].source.is_diffuse)
        return sum(len(self.free[name]) for name in counted)

    @property
    def notes(self) -> list[str]:
        """What must be read along with the numbers."""
        notes = []
        if self.unconverged:
            notes.append(
                f"The template fit DID NOT CONVERGE for {', '.join(self.unconverged)}. "
                "Its values and errors are not to be trusted."
            )
        for name, names in self.free.items():
            parameters = self[name].source.spectrum.parameters
            for key, p in ((key, parameters[key]) for key in names):
                if p.value in (p.low, p.high):
                    notes.append(f"{key} of {name} ended on its bound, {p.value:g}.")
                elif math.isnan(p.error):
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
        ranked = sorted(self.results.values(), key=lambda result: -result.npred)[:20]
        rows = [(r.source.name, r.npred, r.ts, r.flux, r.flux_error) for r in ranked]
        header = "Brightest sources", "Photons", "TS", "Flux / (cm2 s)", "Error"
        return html_summary(str(self), header, rows, self.notes)

    def expected_counts(self, centers: PositionLike, radius: QuantityLike) -> Floats:
        """The model's counts in exact circles, shape (circles, bins).

        Parameters
        ----------
        centers
            A `SkyCoord`, or ICRS unit vectors of shape (3, circles).
        radius
            A plain number is in deg.
        """
        centers, counts = directions_of(centers).reshape(3, -1), []
        for batch in pieces(centers.shape[1], _APERTURES_AT_ONCE):
            points = Cells.of_apertures(centers[:, batch], degrees(radius))
            if not self.field.folding.covers(points.centers):
                raise InputError("an aperture reaches past the template model's field.")
            values = self.field.by_bin(self._state.counts_in(points))
            values = values.reshape(len(values), batch.stop - batch.start, -1)
            counts.append(values.sum(axis=2, dtype=float))
        return np.hstack(counts).T

    @cached_property
    def model_cube(self) -> Floats:
        """The expected counts, shape (bins, rows, columns); NaN outside the photons' cone."""
        field = self.field
        cube = np.full((len(field.bins), field.grid.size), np.nan, np.float32)
        cube[:, field.inside] = field.by_bin(self._state.counts_in(field.folding.cells))
        return frozen(cube).reshape(-1, *field.grid.shape)  # type: ignore[return-value]

    def counts_spectrum(self, *names: str) -> Floats:
        """The counts of these sources, or else of all, in the fitted pixels: shape (bins,)."""
        terms = map(self._state.term, names or self._state.terms)
        return self.field.by_bin(np.sum([term.counts * term.total for term in terms], axis=0))

    def ts_map(self, index: float = TRIAL_INDEX) -> TSMap:
        """The evidence for one more point source, of photon index `index`, at each pixel."""
        return ts_map(self._state, index)

    def table(self) -> "Table":
        """One row for each source. A spectral parameter's column is NaN where it does not apply."""
        from astropy.table import Table

        rows = [result.to_dict() for result in self.results.values()]
        spectra = [row.pop("parameters") for row in rows]
        table = Table(rows, meta={"converged": self.converged})
        table["flux"].unit = table["flux_error"].unit = "cm-2 s-1"
        table["free"] = [" ".join(self.free.get(name, ())) or "none" for name in self.results]
        for key in dict.fromkeys(key for spectrum in spectra for key in spectrum):
            for column, entry in (key, "value"), (f"{key}_error", "error"):
                table[column] = [s[key][entry] if key in s else math.nan for s in spectra]
        return table

    def to_dict(self) -> dict[str, Any]:
        """The fit's part of `result.json`."""
        return {
            "converged": self.converged,
            "log_likelihood": self.log_likelihood,
            "n_free": self.n_free(diffuse=True),
            "n_photons": int(self.field.voxels.counts.sum()),
            "masked_pixel_share": self.field.masked_share,
            "n_new_sources": len(self.new_sources),
            "sources": [result.to_dict() for result in self.results.values()],
        }
