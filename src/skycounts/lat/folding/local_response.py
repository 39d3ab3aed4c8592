"""The instrument as one field sees it, tabulated for folding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.emission.diffuse.cubes import Singles, SpectrumTable, require_energies
from skycounts.emission.sources.source import Source
from skycounts.emission.sources.spatial_forms import Isotropic
from skycounts.emission.sources.spectral_forms import log_quadrature
from skycounts.lat.response.instrument import Instrument
from skycounts.sky.energy import EnergyBins
from skycounts.sky.photons.cuts import Range
from skycounts.sky.photons.event_bits import TYPES, class_name, type_label

# Radial tables have their nodes at the chords 2 (i / LAST_RING)^2, so an index costs two roots.
LAST_RING = 2047
CHORDS = 2 * (np.arange(LAST_RING + 1) / LAST_RING) ** 2
RADII = np.degrees(2 * np.arcsin(CHORDS / 2))
RING_AREAS = 2 * np.pi * CHORDS * np.gradient(CHORDS)  # sr

DISPERSION_REACH = 2.5  # true energies go this factor beyond the measured ones


@dataclass(frozen=True, eq=False)
class Channel:
    """One selection of events, such as an event type. Channels are fitted jointly."""

    instrument: Instrument
    isotropic: SpectrumTable | None = None  # replaces the table of the model's isotropic source

    def _table(self, source: Source) -> SpectrumTable | None:
        table, flat = source.spectrum.table, isinstance(source.spatial, Isotropic)
        return (self.isotropic or table) if table and flat else table

    def rescaling(self, source: Source, energies: Floats) -> Floats:
        """The factor on the source's spectrum in this channel."""
        used, given = self._table(source), source.spectrum.table
        return used(energies) / given(energies) if used and given else np.ones(len(energies))

    def require_table_fits(self, source: Source, energy: Range) -> None:
        """Raise if the source's table misses `energy`, or is named for other events."""
        if not (table := self._table(source)):
            return
        require_energies(table.path, table.energies, energy)
        if not table.selection:
            return
        (responses, kind), cuts = table.selection, self.instrument.cuts
        version, name, _ = responses.split("_")
        event_class = class_name(cuts.event_class) if cuts.event_class else name
        other_types = kind and TYPES.get(kind) != self.instrument.event_types
        if name != event_class or version != (cuts.version or version) or other_types:
            raise InputError(
                f"{table.path.name} is the isotropic spectrum of {responses} "
                f"({kind or 'all types'}), but the events are {cuts.irfs or event_class} "
                f"({type_label(cuts.event_type)}). Use the file of their event class and type."
            )

    def notes(self, source: Source) -> list[str]:
        if not (table := self._table(source)) or not table.selection:
            return []
        (responses, kind), cuts, notes = table.selection, self.instrument.cuts, []
        if cuts.irfs and responses != cuts.irfs:
            notes.append(f"{table.path.name} was made for another version than {cuts.irfs}.")
        if cuts.event_type and not kind:
            notes.append(
                f"{table.path.name} is for all event types together. Each type's own file, in "
                "components, would describe its background better."
            )
        return notes

    def exposure(self, directions: Floats, energies: Floats) -> Floats:
        """Beyond the sky that the livetime or exposure cube holds, that of its nearest edge."""
        cube, livetime = self.instrument.exposure_cube, self.instrument.livetime
        if cube:
            directions = cube.grid.directions_in(cube.grid.nearest_pixels(directions))
        elif livetime and not (covered := np.isfinite(livetime.seconds[0, :, 0])).all():
            from scipy.spatial import KDTree

            known = livetime.grid.vectors(np.flatnonzero(covered))
            _, nearest = KDTree(known.T).query(directions.T)
            inside = covered[livetime.grid.pixels_at(directions)]
            directions = np.where(inside, directions, known[:, nearest])
        return self.instrument.exposure(directions, energies)

    def ring_shares(self, direction: Floats, energies: Floats) -> Floats:
        """The share of the PSF in each ring, shape (energies, rings)."""
        shares = self.instrument.psf(direction, energies).profile(RADII) * RING_AREAS
        totals = shares.sum(axis=1, keepdims=True)
        if not (totals > 0).all():
            raise InputError("the field was never observed at some energies: it has no PSF.")
        return np.asarray(shares / totals)


class LocalResponse:
    """Exposure, PSF and energy dispersion, the last two taken at the field's centre.

    A plane is one measured bin of one channel; planes run through the bins of each channel in turn.
    """

    def __init__(
        self, channels: Sequence[Channel], center: Floats, bins: EnergyBins, dispersion: bool = True
    ) -> None:
        self.channels, self.center, self.bins = tuple(channels), center, bins
        self.plane_bins: Ints = np.tile(np.arange(len(bins)), len(channels))
        low, high = bins.range
        wider = np.r_[low / DISPERSION_REACH, bins.edges, high * DISPERSION_REACH]
        self.energies, widths = log_quadrature(wider if dispersion else bins.edges)
        inside = bins.index(self.energies) == np.arange(len(bins))[:, None]
        self._sharp = self._dispersed = np.array([inside * widths] * len(channels))
        if dispersion:
            chances = [
                c.instrument.dispersion(center, self.energies, bins.edges).T for c in channels
            ]
            self._dispersed = np.array(chances) * widths
        shares = [channel.ring_shares(center, self.energies) for channel in channels]
        self._psf = np.array(shares, dtype=np.float32)
        # The chord that holds a third of the sharpest PSF: about its standard deviation.
        self.core = float(CHORDS[(self._psf.cumsum(axis=2).max(axis=(0, 1)) > 1 / 3).argmax()])

    @property
    def n_planes(self) -> int:
        return len(self.plane_bins)

    @property
    def widest_psf(self) -> float:
        """The largest 68% radius within the bins, in deg."""
        inside = self.energies > self.bins.range[0]
        return float(containment_radius(self._psf[:, inside], 0.68).max())

    def exposure(self, directions: Floats) -> Floats:
        """In cm2 s, shape (channels, true energies, directions)."""
        return np.array([c.exposure(directions, self.energies) for c in self.channels])

    def redistribution(self, source: Source) -> Floats:
        """From a density at the true energies to measured bins: (channels, bins, true energies)."""
        factors = np.array([channel.rescaling(source, self.energies) for channel in self.channels])
        return np.asarray((self._dispersed if source.dispersed else self._sharp) * factors[:, None])

    def mean_psf(self, mix: Floats) -> Singles:
        """Each plane's share in each ring, for the true energies mixed as in `mix`."""
        single = np.where(mix > 1e-12, mix, 0).astype(np.float32)  # no slow subnormal numbers
        return np.asarray(single @ self._psf).reshape(self.n_planes, -1)


def containment_radius(shares: Floats | Singles, share: float) -> Floats:
    """The radius in deg that holds `share` of each PSF, given by its shares in the rings."""
    return np.asarray(RADII[(shares.cumsum(axis=-1) >= share).argmax(axis=-1)])
