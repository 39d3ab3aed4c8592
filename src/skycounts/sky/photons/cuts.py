"""The cuts that a photon file has been through, as its data-subspace (DSS) keywords state them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from skycounts.core.errors import InputError
from skycounts.core.units import in_unit, unit_factor
from skycounts.sky.photons.event_bits import (
    ALL_TYPES,
    class_holds,
    class_name,
    type_cut,
    type_label,
)
from skycounts.sky.sphere import Cone

Range = tuple[float, float]

_RANGES = {"ENERGY": "energy", "ZENITH_ANGLE": "zenith", "TIME": "time"}
_UNITS = {"ENERGY": "MeV", "ZENITH_ANGLE": "deg", "TIME": "s"}
_CONVERSIONS = {"0:0": 1, "1:1": 2}
_CUTS_NOTHING = {("PULSE_PHASE", "0:1"), ("CONVERSION_TYPE", "0:1"), ("TIME", "TABLE")}


@dataclass(frozen=True)
class Cuts:
    """What a photon list holds: low < value <= high for each range. None means no cut.

    `select_cuts` makes one from names and quantities.
    """

    cone: Cone | None = None
    energy: Range = (0.0, math.inf)  # MeV
    zenith: Range = (0.0, 180.0)  # deg
    time: Range = (-math.inf, math.inf)  # mission time, s
    event_class: int | None = None
    event_type: int | None = None
    version: str | None = None  # of the reconstruction, such as P8R3
    irfs: str | None = None  # the responses that an exposure or PSF was made with
    others: tuple[tuple[str, str, str], ...] = ()  # type, unit and value of any other cut
    complete: bool = False  # the user vouches that no cut was made but these

    def __post_init__(self) -> None:
        for name, unit in ("energy", "MeV"), ("zenith", "deg"), ("time", "s"):
            if any(hasattr(limit, "unit") for limit in getattr(self, name)):
                object.__setattr__(self, name, tuple(in_unit(unit, getattr(self, name)).tolist()))

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Self:
        """Read the DSS keywords. A cut that is stated more than once is intersected."""
        cuts = cls(version=str(header.get("PASS_VER") or "").replace("NONE", "") or None)
        for index in range(1, (header.get("NDSKEYS") or 0) + 1):
            kind = str(header.get(f"DSTYP{index}", "")).upper().replace(" ", "")
            value = str(header.get(f"DSVAL{index}", "")).upper().replace(" ", "")
            try:
                cuts = cuts._with(kind, str(header.get(f"DSUNI{index}", "")), value)
            except ValueError as error:
                raise InputError(
                    f"cannot use the cut DSTYP{index} = {kind}, DSVAL{index} = {value} ({error})."
                ) from error
        return cuts

    def _with(self, kind: str, unit: str, value: str) -> Self:
        change: dict[str, Any] = {}
        if not kind or (kind, value) in _CUTS_NOTHING:
            return self
        if kind == "POS(RA,DEC)":
            cone = Cone(*map(float, value.removeprefix("CIRCLE").strip("()").split(",", 2)))
            if self.cone is None or self.cone.covers(cone):
                change["cone"] = cone if cone.radius < 180 else None
            elif not cone.covers(self.cone):
                raise ValueError("it crosses the file's other cone")
        elif kind in _RANGES:
            low, high = value.split(":")
            factor = unit_factor(unit, _UNITS[kind])
            stated = float(low or "-inf") * factor, float(high or "inf") * factor
            change[_RANGES[kind]] = overlap(getattr(self, _RANGES[kind]), stated)
        elif mask := re.match(r"BIT_MASK\(EVENT_(CLASS|TYPE),(\d+),?(\w*)", kind):
            change["version"] = self.version or mask[3] or None
            if mask[1] == "TYPE":
                return replace(self._with_type(int(mask[2])), **change)
            if self.event_class is None or not class_holds(int(mask[2]), self.event_class):
                change["event_class"] = int(mask[2])
        elif kind == "CONVERSION_TYPE" and value in _CONVERSIONS:
            return self._with_type(_CONVERSIONS[value])
        elif kind == "IRF_VERSION":
            change["irfs"] = value.partition("(")[0]
        else:
            change["others"] = (*self.others, (kind, unit, value))
        return replace(self, **change)

    def _with_type(self, mask: int) -> Self:
        if type_cut(mask) is None:
            return self
        if shared := mask & (self.event_type or mask):
            return replace(self, event_type=shared)
        second = f"BIT_MASK(EVENT_TYPE,{mask},{self.version or 'P8R3'})", "DIMENSIONLESS", "1:1"
        return replace(self, others=(*self.others, second))  # of another partition

    def narrowed(self, wanted: "Cuts") -> Self:
        """What is left after the cuts `wanted`. Of two cones that cross, ours is kept.

        Raises if `wanted` asks for a class or types that were cut away.
        """
        have, want = self.event_class, wanted.event_class
        if have and want and not class_holds(have, want):
            raise InputError(
                f"it holds only {class_name(have)} photons, so not all of {class_name(want)}. "
                f"Set event_class to {class_name(have)}, or get photons of a wider class."
            )
        if self.event_type and wanted.event_type and wanted.event_type & ~self.event_type:
            raise InputError(
                f"it holds only the event types {type_label(self.event_type)}, not all of "
                f"{type_label(wanted.event_type)}. Change event_types, or get those photons."
            )
        inside = wanted.cone is not None and (self.cone is None or self.cone.covers(wanted.cone))
        return replace(
            self,
            cone=wanted.cone if inside else self.cone,
            energy=overlap(self.energy, wanted.energy),
            zenith=overlap(self.zenith, wanted.zenith),
            time=overlap(self.time, wanted.time),
            event_class=want or have,
            event_type=type_cut(wanted.event_type) or self.event_type,
            complete=self.complete or wanted.complete,
        )

    def keywords(self) -> dict[str, Any]:
        """The DSS keywords. Times are left to the file's GTI table."""
        version, plain = self.version or "P8R3", "DIMENSIONLESS"
        cuts = [("TIME", "s", "TABLE")]
        if self.event_class:
            cuts.append((f"BIT_MASK(EVENT_CLASS,{self.event_class},{version})", plain, "1:1"))
        if self.event_class or self.event_type:
            types = self.event_type or ALL_TYPES
            cuts.append((f"BIT_MASK(EVENT_TYPE,{types},{version})", plain, "1:1"))
        if cone := self.cone:
            circle = ",".join(f"{angle:.12g}" for angle in (cone.ra, cone.dec, cone.radius))
            cuts.append(("POS(RA,DEC)", "deg", f"CIRCLE({circle})"))
        for kind, unit in (("ENERGY", "MeV"), ("ZENITH_ANGLE", "deg")):
            if (limits := getattr(self, _RANGES[kind])) != getattr(Cuts, _RANGES[kind]):
                ends = (repr(float(end)).removesuffix(".0").replace("inf", "") for end in limits)
                cuts.append((kind, unit, ":".join(ends)))
        if self.irfs:
            cuts.append(("IRF_VERSION", plain, self.irfs))
        keywords: dict[str, Any] = {"NDSKEYS": len(cuts) + len(self.others), "DSREF1": ":GTI"}
        for index, (kind, unit, value) in enumerate([*cuts, *self.others], 1):
            keywords |= {f"DSTYP{index}": kind, f"DSUNI{index}": unit, f"DSVAL{index}": value}
        return keywords


def overlap(first: Range, second: Range) -> Range:
    return max(first[0], second[0]), min(first[1], second[1])


def require_pass8(version: str | None, what: str) -> None:
    """Passes 6 and 7 have other rules for their classes and responses."""
    if version and not version.upper().startswith("P8"):
        name = re.sub(r"(?i)^P(\d).+", r"Pass \1 (\g<0>)", version)
        raise InputError(
            f"these are {name} {what}. Only Pass 8 is supported: get those of today's release."
        )
