"""Tables of named positions, as people save them: CSV, TSV, ECSV or FITS."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from astropy import units as u

from skycounts.core.errors import InputError, about
from skycounts.core.text_tables import read_text
from skycounts.core.units import QuantityLike, degrees, strip_units
from skycounts.sky.angles import UNITS, parse_coordinate, parse_number
from skycounts.sky.frames import rotate
from skycounts.sky.io.fitsfile import open_fits
from skycounts.sky.sphere import Cone, lon_lat, unit_vectors

if TYPE_CHECKING:
    from astropy.coordinates import SkyCoord
    from astropy.table import Table

MAX_TARGETS = 100_000

_LINES_BEFORE_TITLES = 500
_NAMES = "name", "target", "target_name", "source_name", "source", "object", "main_id", "id"
_AXES = {
    "ra": "ra|rightascension|alpha",
    "dec": "dec|de|decl|declination|delta",
    "glon": "glon|l|lii|gall|galacticlongitude",
    "glat": "glat|b|bii|galb|galacticlatitude",
}
_TITLE = "(?:{})(?:j?2000|icrs)?(" + "|".join(UNITS) + ")?(?:j?2000|icrs)?"


@dataclass(frozen=True)
class Target:
    """A named place. `ra` and `dec` are ICRS, in deg."""

    name: str
    ra: float
    dec: float
    # The other cells of its row, by title in lower case with _ for spaces. Empty ones are absent.
    columns: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)  # of the columns that state one

    def __post_init__(self) -> None:
        strip_units(self, ra="deg", dec="deg")

    def coordinate(self) -> "SkyCoord":
        """The position, in ICRS."""
        from astropy.coordinates import SkyCoord

        return SkyCoord(self.ra, self.dec, unit="deg")

    def cone(self, radius: QuantityLike) -> Cone:
        """The cone about the target. A plain `radius` is in deg."""
        return Cone(self.ra, self.dec, radius)

    def number(self, column: str) -> float | None:
        """The value in one of the other columns, or None if the cell is empty or absent."""
        if column not in self.columns:
            return None
        with about(f"target '{self.name}', column {column}"):
            return parse_number(self.columns[column])

    def angle(self, column: str) -> float | None:
        """Such a value in deg, which is also the unit of a column that states none."""
        if (value := self.number(column)) is None:
            return None
        with about(f"column {column}"):
            return degrees(f"{value!r} {self.units.get(column, 'deg')}")


def read_targets(path: str | Path) -> list[Target]:
    """Read a table with the columns ra and dec, or glon and glat, and optionally name.

    Parameters
    ----------
    path
        CSV, TSV, ECSV or FITS. Coordinates are decimal or sexagesimal.

    Returns
    -------
    list of Target
        In the order of the rows, with ICRS positions.
    """
    path = Path(path)
    if {".fits", ".fit", ".fts"} & {suffix.lower() for suffix in path.suffixes}:
        from astropy.table import Table

        with open_fits(path) as hdus:
            tables = [hdu for hdu in hdus if not hdu.is_image]
            if not tables:
                raise InputError("it holds no table.")
            return _from_table(Table.read(tables[0], unit_parse_strict="silent"))
    with about(path):
        text = read_text(path)
        return _from_ecsv(text) if text.startswith("# %ECSV") else _from_text(text)


def _from_ecsv(text: str) -> list[Target]:
    from astropy.table import Table

    try:
        table = Table.read(text.splitlines(), format="ascii.ecsv")
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"it is not valid ECSV: {error}") from error
    return _from_table(table)


def _from_table(table: "Table") -> list[Target]:
    from astropy.coordinates import SkyCoord

    _require_size(len(table))
    for name in [name for name in table.colnames if isinstance(table[name], SkyCoord)]:
        place = table[name].icrs
        del table[name]
        table["ra"], table["dec"] = place.ra.deg * u.deg, place.dec.deg * u.deg
    table.convert_bytestring_to_unicode()
    # A SkyCoord is stored in FITS as the columns NAME.ra and NAME.dec.
    columns = {n.rpartition(".")[2]: table[n] for n in table.colnames if table[n].ndim == 1}
    units = [str(getattr(column, "unit", None) or "") for column in columns.values()]
    cells = [np.ma.asarray(getattr(c, "value", c)).tolist() for c in columns.values()]
    rows = [["" if cell is None else str(cell) for cell in row] for row in zip(*cells, strict=True)]
    return _targets(list(columns), units, [(f"row {i}", row) for i, row in enumerate(rows, 1)])


def _from_text(text: str) -> list[Target]:
    lines = text.splitlines()
    start, separator, titles = _titles_in(lines)
    body = ["" if line.lstrip().startswith("#") else line for line in lines[start + 1 :]]
    rows = [
        (f"line {start + 1 + number}", row)
        for number, row in _rows(body, separator)
        if "".join(row).strip("-=+: ") and row != titles
    ]
    units, first = [""] * len(titles), rows[0][1] if rows else []
    if len(first) == len(titles) and not re.search(r"\d", "".join(first)):
        units = rows.pop(0)[1] if set(map(_plain, first)) & set(UNITS) else units
    return _targets(titles, units, rows)


def _titles_in(lines: list[str]) -> tuple[int, str, list[str]]:
    """The line of titles, its separator and its cells. A comment serves if no other line does."""
    found = [
        (line.startswith("#"), number, separator, titles)
        for number, line in enumerate(lines[:_LINES_BEFORE_TITLES])
        for separator in "\t;,| "
        if _position_columns(titles := next(_rows([line.lstrip("# ")], separator, False))[1])
    ]
    if not found:
        raise _no_position(lines[0][:80] if lines else "")
    return min(found, key=lambda line: (line[0], -line[1] if line[0] else line[1]))[1:]


def _rows(lines: list[str], separator: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its last line. A cell in quotes may span several."""
    stripped = (line.strip(" ") + "\n" for line in lines)
    reader = csv.reader(stripped, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"it is not a table ({error}). Is a quote left open?") from error


def _plain(title: str) -> str:
    return re.sub(r"[^a-z0-9]", "", title.lower().replace("°", "deg"))


def _no_position(found: str) -> InputError:
    return InputError(
        f"it has no columns ra and dec, or glon and glat (it starts with '{found}'). "
        "Put a line of titles above the rows, such as: name, ra, dec."
    )


def _position_columns(titles: Sequence[str]) -> dict[str, list[tuple[int, str]]]:
    """For the two axes of the first frame that is there: each matching column and its unit."""
    for pair in ("ra", "dec"), ("glon", "glat"):
        found = {
            axis: [
                (index, match[1] or "")
                for index, title in enumerate(titles)
                if (match := re.fullmatch(_TITLE.format(_AXES[axis]), _plain(title)))
            ]
            for axis in pair
        }
        if all(found.values()):
            return found
    return {}


def _require_size(count: int) -> None:
    if not 1 <= count <= MAX_TARGETS:
        raise InputError(f"a table holds 1 to {MAX_TARGETS:,} targets, not {count:,}.")


def _targets(
    titles: list[str], units: list[str], rows: list[tuple[str, list[str]]]
) -> list[Target]:
    if not (axes := _position_columns(titles)):
        raise _no_position(", ".join(titles[:8]))
    _require_size(len(rows))
    keys = [re.sub(r"\s+", "_", title.strip().lower()) for title in titles]
    if twice := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise InputError(f"two columns are titled '{twice[0]}'. Remove one.")
    used = [index for found in axes.values() for index, _ in found]
    named = next((keys.index(key) for key in _NAMES if key in keys), None)
    if named is None and 0 not in used and keys[0] != "set":
        named = 0  # such as "dwarf" or "galaxy"
    stated = {key: unit for key, unit in zip(keys, units, strict=True) if unit.strip("-")}
    targets: dict[str, Target] = {}
    for number, (where, row) in enumerate(rows, 1):
        with about(where):
            if any(row[len(titles) :]) or len(row) <= max(used):
                raise InputError(
                    f"it has {len(row)} cells under {len(titles)} titles. Quote any cell that "
                    "holds the separator, and write decimals with a point."
                )
            lon, lat = (_coordinate(row, units, axis, found) for axis, found in axes.items())
            if "glon" in axes:
                lon, lat = map(float, lon_lat(rotate(unit_vectors(lon, lat), "galactic", "icrs")))
            cells = {
                i: cell.strip() for i, cell in enumerate(row) if cell.strip() and i not in used
            }
            name = cells.pop(-1 if named is None else named, f"target {number}")
            if name in targets:
                raise InputError(f"the name '{name}' is used twice. Give each target its own.")
            others = {keys[i]: cell for i, cell in cells.items() if keys[i]}
            targets[name] = Target(name, lon % 360, lat, others, stated)
    return list(targets.values())


def _coordinate(row: list[str], units: list[str], axis: str, found: list[tuple[int, str]]) -> float:
    """A table may give a coordinate twice, as in degrees and sexagesimal."""
    with about(axis):
        values = [parse_coordinate(row[i], axis, _plain(units[i]) or unit) for i, unit in found]
    if np.ptp(values) > 0.02:
        raise InputError(f"the columns for {axis} disagree: {values} deg. Remove one.")
    return values[0]
