"""What every limit method is, and the one loop over masses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import single_threaded_blas, thread_map
from skycounts.core.progress import progress
from skycounts.emission.dark_matter.spectra import Spectra
from skycounts.limits.dwarfs import DwarfData
from skycounts.limits.results import Limits, MassLimit
from skycounts.limits.signal import any_spectrum, signal_counts

_FAINTEST = 1e-9  # photons of one annihilation that count as none


class Stack(Protocol):
    """Dwarfs that a method has made ready to test any spectrum."""

    def limit(self, mass: float, photons: Floats, signal: Floats) -> MassLimit:
        """`photons` are one annihilation's in each bin, and `signal` is from `signal_counts`."""

    def global_p_value(self) -> float | None:
        """Over all the masses that were tested."""


@dataclass(frozen=True)
class Method(ABC):
    """A way to set limits. Its fields are its options, under their keys in a configuration."""

    name: ClassVar[str]
    ideal: ClassVar[bool] = False  # it counts every photon, and ignores how bins are correlated
    least_confidence: ClassVar[float] = 0.6
    confidence: float = 0.95

    @abstractmethod
    def stack(self, dwarfs: Sequence[DwarfData]) -> Stack: ...

    @abstractmethod
    def notes(self, dwarfs: Sequence[DwarfData], limits: Limits) -> list[str]: ...

    @single_threaded_blas()
    def limits(self, dwarfs: Sequence[DwarfData], spectra: Spectra | None) -> Limits:
        if not (least := self.least_confidence) <= (level := self.confidence) <= 0.999:
            raise InputError(f"confidence must lie between {least} and 0.999, not {level:g}.")
        chosen = spectra or any_spectrum(dwarfs)
        signals, photons = signal_counts(dwarfs, chosen), chosen.photons(dwarfs[0].edges)
        stack = self.stack(dwarfs)

        def at_mass(index: int) -> MassLimit:
            mass = float(chosen.masses[index])
            advance(1)
            if photons[index].sum() < _FAINTEST:
                return MassLimit(mass, remark="this mass gives no photon in the data's energies.")
            return stack.limit(mass, photons[index], signals[index])

        with progress("Testing masses", len(signals)) as advance:
            masses = thread_map(at_mass, range(len(signals)))
        notes = [note for data in dwarfs for note in data.notes]
        limits = Limits(
            self.name, level, chosen.decay, masses, stack.global_p_value(), notes, spectra is None
        )
        notes += self.notes(dwarfs, limits)
        return limits
