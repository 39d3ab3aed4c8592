"""Tables of numbers in text files, as programs write them and as spreadsheets save them."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from astropy import units as u

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError, about
from skycounts.core.titles import plain, split_title, title_cells, units_in_row, units_named
from skycounts.core.units import parse_unit, unit_factor

if TYPE_CHECKING:
    from astropy.table import Table

MAX_BYTES = 200_000_000
ECSV = "# %ECSV"


@dataclass(frozen=True, eq=False)
class NumberTable:
    """Rows of numbers, with what the file says of its columns. What it does not say is ""."""

    rows: Floats
    titles: tuple[str, ...]  # without their units
    units: tuple[str, ...]
    header: tuple[str, ...]  # the lines above the numbers, comments included

    def column(self, index: int, unit: str) -> Floats:
        """A column in `unit`, which is also that of a column that states none."""
        title = self.titles[index]
        with about(f"column {index + 1}" + f" ({title})" * bool(title)):
            if re.match(r"(?i)log|l[ng](?![a-z])", title):
                raise InputError("it holds logarithms. Give the values themselves.")
            if not self.units[index]:
                self._require_no_other_unit(unit)
            return self.rows[:, index] * unit_factor(self.units[index], unit)

    def _require_no_other_unit(self, unit: str) -> None:
        for word in units_named("\n".join(self.header)):
            named = (parse_unit(word) or u.one).bases
            if any(a.is_equivalent(b) and a != b for a in named for b in u.Unit(unit).bases):
                raise InputError(
                    f"it states no unit, and would be read in {unit}, but the file mentions "
                    f"{word}. Give each column a title with its unit, such as 'name [{unit}]'."
                )

    def find(self, pattern: str) -> int | None:
        """The column whose title matches, once it is in lower case with letters and digits only."""
        found = [i for i, title in enumerate(self.titles) if re.fullmatch(pattern, plain(title))]
        if len(found) > 1:
            first, second = (self.titles[index] for index in found[:2])
            raise InputError(f"the columns '{first}' and '{second}' look alike. Remove one.")
        return found[0] if found else None

    def require_titles(self, *patterns: str) -> list[int]:
        """The column for each pattern of `find`; the first columns if no title matches any."""
        found = [index for index in map(self.find, patterns) if index is not None]
        if found and len(set(found)) < len(patterns):
            strange = [title for index, title in enumerate(self.titles) if index not in found]
            raise InputError(
                f"it is not clear what the columns titled {', '.join(strange or self.titles)} "
                "hold. Use the titles that the manual gives."
            )
        return found or list(range(len(patterns)))


def read_text(path: str | Path) -> str:
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"a text file is limited to {MAX_BYTES:,} bytes.")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError("it is not UTF-8 text. Save it as UTF-8.") from error


def parse_ecsv(text: str) -> "Table":
    from astropy.table import Table

    try:
        return Table.read(text.splitlines(), format="ascii.ecsv")
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"it is not valid ECSV: {error}") from error


def read_numbers(path: str | Path, columns: int = 1) -> Floats:
    """The rows of `read_table`, for a table in which nothing has a unit."""
    return read_table(path, columns).rows


def read_table(path: str | Path, columns: int = 1) -> NumberTable:
    """A table of at least `columns` finite numbers a row.

    Cells are parted by white space, commas or semicolons, and a # starts a comment. The last lines
    above the numbers, comments or not, may give a title and a unit for each column.
    """
    text = read_text(path)
    lines = text.splitlines()
    cells = enumerate(map(_cells, lines))
    start = next((at for at, row in cells if row and not _is_title(row, columns)), None)
    if start is None:
        raise InputError("it holds no row of numbers.")
    rows = _rows(lines, start, columns)
    titles, units = _titles_and_units(lines[:start], rows.shape[1])
    if text.startswith(ECSV):
        stated = [str(getattr(column, "unit", "") or "") for column in parse_ecsv(text).itercols()]
        units = [first or second for first, second in zip(stated, units, strict=False)]
    return NumberTable(rows, tuple(titles), tuple(units), tuple(lines[:start]))


def _titles_and_units(header: list[str], width: int) -> tuple[list[str], list[str]]:
    units = blank = [""] * width
    for line in [line for line in header if re.search(r"[^\W_]", line)][:-3:-1]:
        cells = title_cells(line)
        if any(cells[width:]) or len(cells) < width:
            continue
        if stated := units_in_row(cells[:width]):
            units = stated
            continue
        names, in_titles = zip(*map(split_title, cells[:width]), strict=True)
        for name, first, second in zip(names, in_titles, units, strict=True):
            if first and second and parse_unit(first) != parse_unit(second):
                raise InputError(f"column '{name}' has two units, {first} and {second}. Keep one.")
        return list(names), [a or b for a, b in zip(in_titles, units, strict=True)]
    return blank, units


def _separator(line: str) -> str | None:
    return ";" if ";" in line else "," if "," in line and "\t" not in line else None


def _cells(line: str) -> list[str]:
    content = line.partition("#")[0].replace('"', "").replace("\N{MINUS SIGN}", "-").strip()
    trimmed = content.rstrip(",; ")  # spreadsheets pad short rows
    return trimmed.split(_separator(content)) if trimmed else []


def _rows(lines: list[str], start: int, columns: int) -> Floats:
    with suppress(ValueError):  # a tidy file, several times as fast
        table = np.loadtxt(lines[start:], delimiter=_separator(lines[start]), ndmin=2)
        if table.shape[1] >= columns and np.isfinite(table).all():
            return table
    rows: list[Floats] = []
    for number, line in enumerate(lines[start:], start + 1):
        if not (cells := _cells(line)):
            continue
        try:
            rows.append(np.asarray_chkfinite(cells, dtype=float))
        except ValueError:
            wrong = next(cell for cell in cells if not _is_number(cell))
            raise InputError(
                f"line {number}: '{wrong.strip()[:40]}' is not a finite number. Write numbers as "
                "1234.5, and put # before other text."
            ) from None
        if len(cells) != (needed := max(columns, len(rows[0]))):
            raise InputError(f"line {number} has {len(cells)} values, and needs {needed}. Mend it.")
    return np.array(rows)


def _is_title(cells: list[str], columns: int) -> bool:
    """A row of numbers with a slip in its first cell, and perhaps in others, is not one."""
    first, *others = (_is_number(cell.replace(",", ".")) for cell in cells)
    return not first and not (len(cells) >= max(columns, 2) and 2 * sum(others) >= len(cells))


def _is_number(cell: str) -> bool:
    try:
        return math.isfinite(float(cell))
    except ValueError:
        return False
