"""The cuts that a photon file has been through, as its data-subspace (DSS) keywords state them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from skycounts.core.errors import InputError
from skycounts.sky.sphere import Cone

Range = tuple[float, float]

_RANGES = {"ENERGY": "energy", "ZENITH_ANGLE": "zenith", "TIME": "time"}
_MASKS = {"EVENT_CLASS": "event_class", "EVENT_TYPE": "event_type"}
# Every event has exactly one bit in each partition: FRONT/BACK, PSF0-3 and EDISP0-3.
_WHOLE_PARTITIONS = (0b11, 0b1111 << 2, 0b1111 << 6)


@dataclass(frozen=True)
class Cuts:
    """What a photon list holds: low < value <= high for each range. None means no cut."""

    cone: Cone | None = None
    energy: Range = (0.0, math.inf)  # MeV
    zenith: Range = (0.0, 180.0)  # deg
    time: Range = (-math.inf, math.inf)  # mission time, s
    event_class: int | None = None
    event_type: int | None = None

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Self:
        """Read the DSS keywords. A cut that is stated more than once is intersected."""
        cuts = cls()
        for index in range(1, header.get("NDSKEYS", 0) + 1):
            kind = str(header.get(f"DSTYP{index}", "")).upper().replace(" ", "")
            value = str(header.get(f"DSVAL{index}", "")).upper().replace(" ", "")
            try:
                cuts = cuts._narrowed(kind, value)
            except ValueError as error:
                raise InputError(
                    f"cannot use the cut DSTYP{index} = {kind}, DSVAL{index} = {value} ({error})."
                ) from error
        return cuts

    def _narrowed(self, kind: str, value: str) -> Self:
        change: dict[str, Any] = {}
        if kind == "POS(RA,DEC)":
            cone = Cone(*map(float, value.removeprefix("CIRCLE").strip("()").split(",", 2)))
            if self.cone is None or self.cone.covers(cone):
                change["cone"] = cone if cone.radius < 180 else None
            elif not cone.covers(self.cone):
                raise ValueError("it crosses the file's other cone")
        elif kind in _RANGES and value != "TABLE":
            low, high = value.split(":")
            old = getattr(self, _RANGES[kind])
            change[_RANGES[kind]] = (
                max(old[0], float(low or "-inf")),
                min(old[1], float(high or "inf")),
            )
        elif mask := re.match(r"BIT_MASK\((EVENT_CLASS|EVENT_TYPE),(\d+)", kind):
            name, bits = _MASKS[mask[1]], int(mask[2])
            if name == "event_class" or bits not in _WHOLE_PARTITIONS:
                change[name] = bits
        return replace(self, **change)
