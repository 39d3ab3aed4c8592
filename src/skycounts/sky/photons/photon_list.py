"""Photon lists."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skycounts.core.arrays import Bools, Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.units import QuantityLike, in_unit, mev, strip_units
from skycounts.sky.frames import rotate
from skycounts.sky.intervals import Intervals
from skycounts.sky.photons.coverage import Coverage, combined, require_coverage
from skycounts.sky.photons.cuts import Cuts, Range
from skycounts.sky.photons.event_bits import ALL_TYPES, TypesLike, type_mask
from skycounts.sky.photons.footprint import fine_spectrum, require_filled, require_filled_energies
from skycounts.sky.sphere import ALL_SKY, Cone, PositionLike, directions_of, lon_lat, unit_vectors

COORDINATES = {"icrs": ("RA", "DEC"), "galactic": ("L", "B")}


@dataclass(frozen=True, eq=False)
class Photons:
    """Directions and energies, with the sky and energies that the list is complete for.

    Get one from `read_photons`, `Photons.from_arrays` or `Photons.from_columns`.

    Examples
    --------
    >>> from astropy import units as u
    >>> from astropy.coordinates import SkyCoord
    >>> photons = Photons.from_arrays(SkyCoord([10, 11], [5, 5], unit="deg"), [2, 30] * u.GeV)
    >>> photons.where(photons.energy > 1e4).energy.tolist()
    [30000.0]
    """

    directions: Floats  # ICRS unit vectors, shape (3, n)
    energy: Floats  # MeV
    coverage: tuple[Coverage, ...]
    max_zenith: float | None = None  # deg
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # by their FT1 names
    within: Cone | None = None  # the cone that was cut out of the files

    def __post_init__(self) -> None:
        strip_units(self, energy="MeV", max_zenith="deg")
        object.__setattr__(self, "directions", directions_of(self.directions))

    @classmethod
    def from_arrays(
        cls,
        positions: PositionLike,
        energies: QuantityLike,
        *,
        cone: Cone | None = None,
        energy_range: QuantityLike = None,
    ) -> Self:
        """A list that is complete within `cone` and `energy_range` (default: everywhere)."""
        directions, energy = directions_of(positions), mev(energies)
        _require_one_each(directions, energy)
        limits = Cuts.energy if energy_range is None else as_energy_range(energy_range)
        coverage = Coverage("the photon list", Cuts(cone, limits), Intervals.merged([0], [1]))
        return cls(directions, energy, (coverage,))

    @classmethod
    def from_columns(
        cls,
        directions: PositionLike,
        energy: QuantityLike,
        *,
        time: ArrayLike,
        cuts: Cuts,
        times: Intervals,
        event_type: ArrayLike = ALL_TYPES,
        event_class: ArrayLike = 128,
        zenith: QuantityLike = 0.0,
        version: str = "P8R3",
    ) -> Self:
        """A list with all that an FT1 file needs, from plain arrays in MeV, s and deg.

        One number stands for all photons. `cuts` and `times` say what the list is complete for.
        """
        _require_one_each(directions := directions_of(directions), energy := in_unit("MeV", energy))
        given = {
            "TIME": in_unit("s", time),
            "ZENITH_ANGLE": in_unit("deg", zenith),
            "EVENT_CLASS": np.asarray(event_class, dtype=np.int64),
            "EVENT_TYPE": np.asarray(event_type, dtype=np.int64),
        }
        columns = {name: np.broadcast_to(column, energy.shape) for name, column in given.items()}
        coverage = Coverage(
            "the photon list", replace(cuts, version=cuts.version or version), times
        )
        return cls(directions, energy, (coverage,), None, columns)

    def __len__(self) -> int:
        return len(self.energy)

    def _column(self, name: str) -> NDArray[Any]:
        if name not in self.columns:
            raise InputError(f"these photons have no {name}. Read them from whole FT1 files.")
        return self.columns[name]

    @property
    def time(self) -> Floats:
        """Mission time, in s."""
        return self._column("TIME").astype(float)

    @property
    def zenith(self) -> Floats:
        """The zenith angle, in deg."""
        return self._column("ZENITH_ANGLE").astype(float)

    @property
    def event_class(self) -> Ints:
        """The bit mask of each photon's classes."""
        return self._column("EVENT_CLASS").astype(np.int64)

    @property
    def event_type(self) -> Ints:
        """The bit mask of each photon's types."""
        return self._column("EVENT_TYPE").astype(np.int64)

    def lon_lat(self, frame: str) -> tuple[Floats, Floats]:
        """Coordinates in "icrs" or "galactic": the file's own where it has them, as gtbin uses."""
        if "RA" in self.columns:
            return coordinates_in(self.columns, frame)
        return lon_lat(rotate(self.directions, "icrs", frame))

    def where(self, keep: Bools) -> Self:
        """The photons for which `keep` is true."""
        return replace(
            self,
            directions=self.directions[:, keep],
            energy=self.energy[keep],
            columns={name: column[keep] for name, column in self.columns.items()},
        )

    def of_types(self, event_types: TypesLike) -> Self:
        """The photons of some event types, such as "FRONT" or ["PSF2", "PSF3"]."""
        wanted = Cuts(event_type=(mask := type_mask(event_types)))
        coverage = tuple(replace(file, cuts=file.cuts.narrowed(wanted)) for file in self.coverage)
        return replace(self.where(self.event_type & mask != 0), coverage=coverage)

    @property
    def cone(self) -> Cone | None:
        """The widest cone that one of the files fills; None for the whole sky."""
        cones = [file.cuts.cone or ALL_SKY for file in self.coverage]
        if within := self.within:
            return max(cones, key=lambda cone: cone.room_around(within.center))
        widest = max(cones, key=lambda cone: cone.radius)
        return widest if widest.radius < 180 else None

    @property
    def simulated(self) -> bool:
        """Whether any of the files is marked as simulated."""
        return any(file.simulated for file in self.coverage)

    @property
    def times(self) -> Intervals:
        """The good times."""
        return combined(self.coverage, Cuts(cone=self.within), whole=False).times

    def completeness(self, region: Cone | None = None) -> Coverage:
        """The cuts and good times of the list as a whole.

        Raises unless it is complete in them, or at least in their part inside `region`.
        """
        zenith = Cuts.zenith if self.max_zenith is None else (0.0, self.max_zenith)
        cone = self.cone if self.within else None
        if self.within and cone and not (region and self.within.covers(region)):
            self._require_within(cone)
        return combined(self.coverage, Cuts(cone=cone, zenith=zenith))

    def require_coverage(self, region: Cone, energy: QuantityLike) -> None:
        """Raise, saying what would fit, unless the list is complete in `region` and `energy`."""
        limits = Cuts(energy=energy).energy
        require_coverage(self.coverage, region, limits, self.max_zenith)
        self._require_within(region)
        if any(file.doubtful_sky for file in self.coverage):
            seconds = Intervals.union([file.times for file in self.coverage]).duration
            require_filled(self.directions, region, seconds)
        if all(file.doubtful_energies for file in self.coverage):
            require_filled_energies(fine_spectrum(self.energy), limits)

    def _require_within(self, region: Cone) -> None:
        if self.within and not self.within.covers(region):
            raise InputError(
                f"the photons were selected within {self.within}, which does not match {region}. "
                "Select a cone that lies inside the files' own, and that holds the field."
            )


def coordinates_in(columns: Mapping[str, NDArray[Any]], frame: str) -> tuple[Floats, Floats]:
    """Longitude and latitude from the columns of an FT1 file."""
    lon, lat = COORDINATES[frame]
    if lon in columns and lat in columns:
        return columns[lon].astype(float), columns[lat].astype(float)
    return lon_lat(rotate(unit_vectors(columns["RA"], columns["DEC"]), "icrs", frame))


def _require_one_each(directions: Floats, energy: Floats) -> None:
    if energy.ndim != 1 or directions.shape != (3, len(energy)):
        raise InputError("give one energy for each position, both as 1-D arrays.")
    if not np.isfinite(directions).all():
        raise InputError("some photon positions are not finite. Remove those photons.")


def as_energy_range(energy: QuantityLike) -> Range:
    """A pair of energies, in MeV."""
    limits = mev(energy)
    if limits.shape != (2,) or not 0 < limits[0] < limits[1]:
        raise InputError("an energy range is [low, high] with 0 < low < high.")
    return float(limits[0]), float(limits[1])
