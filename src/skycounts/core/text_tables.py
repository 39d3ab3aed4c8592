"""Tables of numbers in text files, as programs write them and as spreadsheets save them."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError

MAX_BYTES = 200_000_000


def read_text(path: str | Path) -> str:
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"a text file is limited to {MAX_BYTES:,} bytes.")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError("it is not UTF-8 text. Save it as UTF-8.") from error


def _cells(line: str) -> list[str]:
    content = line.partition("#")[0].replace('"', "").replace("\N{MINUS SIGN}", "-").strip()
    separator = ";" if ";" in content else "," if "," in content and "\t" not in content else None
    content = content.rstrip(",; ")  # spreadsheets pad short rows
    return content.split(separator) if content else []


def read_numbers(path: str | Path, columns: int = 1, titles: Sequence[str] = ()) -> Floats:
    """The rows of a table of at least `columns` finite numbers.

    Cells are parted by white space, commas or semicolons. A # starts a comment, and lines of
    words above the first numbers are titles. If those start with each of `titles`, in any order,
    the columns come back in the order of `titles`.
    """
    rows: list[Floats] = []
    found: list[str] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (cells := _cells(line)):
            continue
        if not rows and _is_title(cells, columns):
            found = [cell.strip().lower() for cell in cells]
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
    if not rows:
        raise InputError("it holds no row of numbers.")
    order = [i for title in titles for i, cell in enumerate(found) if cell.startswith(title)]
    named = len(order) == len(titles) > 0 and len(found) == len(rows[0])
    return np.array(rows)[:, order] if named else np.array(rows)


def _is_title(cells: list[str], columns: int) -> bool:
    """A row of numbers with a slip in its first cell, and perhaps in others, is not one."""
    first, *others = (_is_number(cell.replace(",", ".")) for cell in cells)
    return not first and not (len(cells) >= max(columns, 2) and 2 * sum(others) >= len(cells))


def _is_number(cell: str) -> bool:
    try:
        return math.isfinite(float(cell))
    except ValueError:
        return False
