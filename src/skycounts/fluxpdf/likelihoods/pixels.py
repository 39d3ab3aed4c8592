"""The likelihood of the counts pixel by pixel: the non-Poissonian template fit."""

from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlogy

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import pieces
from skycounts.core.simd import LANES
from skycounts.emission.galaxy.source_counts import SourceCounts
from skycounts.fluxpdf.kernels.exposure import ExposureNodes, thin, thinning_reach
from skycounts.fluxpdf.kernels.pdf import MAX_COUNT
from skycounts.fluxpdf.kernels.pixels import pixel_probabilities
from skycounts.fluxpdf.kernels.rates import Rates, source_rates
from skycounts.fluxpdf.kernels.recurrence import PADDING, log_probabilities
from skycounts.fluxpdf.likelihoods.base import BinLikelihood
from skycounts.fluxpdf.likelihoods.histogram import default_max_count
from skycounts.fluxpdf.model.sky_model import Emission, SkyModel

_BRIGHT = 1000  # pixels above this count get their own x_m: thinning would cost more
_NO_MEANS, _NO_TABLE = np.empty((0, LANES)), np.empty((0, 0, 0, LANES))


class PixelLikelihood(BinLikelihood):
    """The product over pixels of the chance of their counts, each at its own exposure.

    Call it with one point, or with an array of shape (points, parameters), for ln L.

    Examples
    --------
    >>> from skycounts import fluxpdf, inference
    >>> sky = fluxpdf.Observation([2, 0, 1], psf=None)
    >>> model = fluxpdf.SkyModel(sky, {"flat": fluxpdf.Template(None, inference.Uniform(0, 9))})
    >>> round(fluxpdf.PixelLikelihood(model)([1.0]), 3)  # -3 - ln 2
    -3.693
    """

    def __init__(self, model: SkyModel) -> None:
        self.model, self.parameters = model, model.parameters
        self._counts = counts = model.observation.counts
        self.rows_per_piece = int(np.clip(2**18 // len(counts), 1, 64))
        self.max_count = default_max_count(counts)
        self._require_possible_counts()
        if not model.populations:
            self._log_factorials = gammaln(counts + 1)
            return
        if counts.max() > MAX_COUNT:
            raise InputError(
                f"a pixel holds {counts.max():,} photons, and the limit is {MAX_COUNT:,}. Mask it."
            )
        self._fractions = model.observation.fractions
        slopes = [term.slope_bounds for term in model.populations]
        lowest, highest = min(s.min() for s in slopes), max(s.max() for s in slopes)
        self._rising = max(-lowest, 0.0)
        self._nodes = nodes = ExposureNodes.covering(
            model.observation.relative_exposure, max(highest - 1, 1 - lowest)
        )
        self._bright = np.flatnonzero(counts > _BRIGHT)
        self._lay_out_blocks()
        self._highest = np.ones(len(nodes.band), dtype=int)
        np.maximum.at(self._highest, self._group, self._block_counts[:, -1])
        self._reach = max(
            top + thinning_reach(top, kept.min(), self._rising)
            for top, kept in zip(self._highest, nodes.thinning, strict=True)
        )

    def _require_possible_counts(self) -> None:
        middle = self.prior_transform(np.full(len(self.parameters), 0.5))
        dark = (sum(self.model.mean_maps(middle).values()) == 0) & (self._counts > 0)
        if dark.any():
            raise InputError(
                f"{dark.sum()} pixels hold photons where the model allows none, the first being "
                f"pixel {self.model.observation.pixels[np.argmax(dark)]}. Add a component that "
                "covers them, such as an isotropic one, or leave them out."
            )

    def _lay_out_blocks(self) -> None:
        """Sort each exposure group by count, and cut it into blocks, padded with empty pixels."""
        nodes, counts = self._nodes, self._counts
        order = np.argsort(counts, kind="stable")
        order = order[counts[order] <= _BRIGHT]
        groups = [order[nodes.group[order] == index] for index in range(len(nodes.band))]
        slots = np.concatenate(
            [np.pad(g, (-len(g) % LANES, 0), constant_values=-1) for g in groups]
        )
        self._slots: Ints = slots.reshape(-1, LANES)
        self._group = nodes.group[self._slots[:, -1]]

        def in_blocks(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(
                np.moveaxis(values[..., self._slots] * (self._slots >= 0), -2, 0)
            )

        densities = np.array([term.density for term in self.model.populations])
        self._block_counts = in_blocks(counts)
        self._block_templates = in_blocks(self.model.templates)
        self._block_weights = in_blocks(densities[:, None] * nodes.weights.T)

    def _table(self, sources: list[SourceCounts]) -> Floats:
        """x_m at the exposure nodes, shape (populations, points, groups, m, LANES)."""
        nodes, rows = self._nodes, len(sources[0].amplitude)
        table = np.zeros(
            (len(sources), rows, len(nodes.band), self._highest.max() + PADDING, LANES)
        )
        for counts, part in zip(sources, table, strict=True):
            log_x, total = source_rates(counts, self._fractions, self._reach, nodes.tops)
            thin(log_x, total, nodes.band, nodes.thinning, self._highest, self._rising, part)
        return table

    def _blocks(
        self,
        norms: Floats,
        table: Floats,
        by_mean: Floats = _NO_MEANS,
        by_table: Floats = _NO_TABLE,
    ) -> Floats:
        """ln p in the layout of the blocks; NaN for the pixels that need `_exactly`."""
        ratio, offset = np.empty(self._slots.shape), np.empty(self._slots.shape)
        pixel_probabilities(
            norms,
            np.ascontiguousarray(table),
            self._block_templates,
            self._block_weights,
            self._block_counts,
            self._group,
            ratio,
            offset,
            by_mean,
            by_table,
        )
        offset += np.log(ratio, out=ratio)
        return offset

    def _left_over(self, in_blocks: Floats) -> Ints:
        failed = self._slots[~np.isfinite(in_blocks)]
        return np.concatenate([failed[failed >= 0], self._bright])

    def _exactly(self, emission: Emission, row: int, pixels: Ints) -> Floats:
        """ln p of a few pixels, however bright or unlikely they are."""
        result, order = np.empty(len(pixels)), np.argsort(self._counts[pixels])
        for part in pieces(len(pixels), LANES):
            chosen = pixels[order[part]]
            counts, exposure = (
                self._counts[chosen],
                self.model.observation.relative_exposure[chosen],
            )
            size, mean = max(counts.max(), 1), emission.norms[row] @ self.model.templates[:, chosen]
            one_photon = Rates(np.where(np.arange(size + 1) == 1, 0, -np.inf), np.ones(()))
            rates = [
                source_rates(sources[row], self._fractions, size, exposure).times(
                    term.density[chosen]
                )
                for term, sources in zip(self.model.populations, emission.sources, strict=True)
            ]
            combined = reduce(Rates.plus, rates, one_photon.times(mean))
            result[order[part]] = log_probabilities(combined, only=counts)
        return result

    def _poisson(self, norms: Floats) -> Floats:
        mean = norms @ self.model.templates
        return np.asarray(xlogy(self._counts, mean) - mean - self._log_factorials)

    def evaluate(self, rows: Floats) -> Floats:
        emission = self.model.emission(rows)
        if not emission.sources:
            return np.asarray(self._poisson(emission.norms).sum(axis=1))
        table, values = self._table(emission.sources), np.empty(len(rows))
        for row, norms in enumerate(emission.norms):
            in_blocks = self._blocks(norms, table[:, row])
            values[row] = in_blocks.sum()
            if len(self._bright) or not np.isfinite(values[row]):
                rest = self._exactly(emission, row, self._left_over(in_blocks))
                values[row] = in_blocks[np.isfinite(in_blocks)].sum() + rest.sum()
        return values

    def per_pixel(self, point: ArrayLike) -> Floats:
        """ln p of each of the region's pixels."""
        emission = self.model.emission(point)
        if not emission.sources:
            return self._poisson(emission.norms[0])
        in_blocks = self._blocks(emission.norms[0], self._table(emission.sources)[:, 0])
        values, rest = np.empty(len(self._counts)), self._left_over(in_blocks)
        values[self._slots[self._slots >= 0]] = in_blocks[self._slots >= 0]
        values[rest] = self._exactly(emission, 0, rest)
        return values

    def maps(self, point: ArrayLike) -> dict[str, Floats]:
        """As for any likelihood, and with each pixel's LOGLIKE."""
        return super().maps(point) | {"LOGLIKE": self.per_pixel(point)}

    def value_and_gradient(self, point: ArrayLike) -> tuple[float, Floats]:
        """ln L and its derivatives by the free parameters, from one pass over the pixels.

        The derivatives by every smooth mean and every x_m are analytic. They are chained to the
        parameters through central differences of x_m itself, which involves no pixels.
        """
        rows, steps = self._stencil(point)
        emission = self.model.emission(rows)
        norms = emission.norms
        if emission.sources:
            table = self._table(emission.sources)
            by_mean, by_table = np.zeros(self._slots.shape), np.zeros(table[:, 0].shape)
            in_blocks = self._blocks(norms[0], table[:, 0], by_mean, by_table)
            rest = self._left_over(in_blocks)
            exact = np.array([self._exactly(emission, row, rest).sum() for row in range(len(rows))])
            value = in_blocks[np.isfinite(in_blocks)].sum() + exact[0]
            by_norm = np.einsum("btl,bl->t", self._block_templates, by_mean)
            linear = exact + np.einsum("prgml,pgml->r", table - table[:, :1], by_table)
        else:
            mean = np.maximum(norms[0] @ self.model.templates, 1e-300)
            value, linear = self._poisson(norms[0]).sum(), np.zeros(len(rows))
            by_norm = self.model.templates @ (self._counts / mean - 1)
        up, down = np.split((linear + (norms - norms[0]) @ by_norm)[1:], 2)
        return float(value), (up - down) / steps
