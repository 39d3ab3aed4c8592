"""Tables of numbers in text files, as programs write them and as spreadsheets save them."""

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
    content = line.partition("#")[0].replace('"', "").strip()
    separator = ";" if ";" in content else "," if "," in content and "\t" not in content else None
    content = content.rstrip(",; ")  # spreadsheets pad short rows
    return content.split(separator) if content else []


def read_numbers(path: str | Path, columns: int = 1) -> Floats:
    """The rows of a table of at least `columns` finite numbers.

    Cells are parted by white space, commas or semicolons. A # starts a comment, and lines of
    words above the first number are titles.
    """
    rows: list[Floats] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        cells = _cells(line)
        if not cells or (not rows and not _is_number(cells[0].replace(",", "."))):
            continue
        try:
            rows.append(np.array(cells, dtype=float))
        except ValueError:
            wrong = next(cell for cell in cells if not _is_number(cell))
            raise InputError(
                f"line {number}: '{wrong.strip()[:40]}' is not a number. Write numbers as 1234.5, "
                "and put # before other text."
            ) from None
        if len(cells) < columns or len(cells) != len(rows[0]) or not np.isfinite(rows[-1]).all():
            raise InputError(
                f"line {number} has {len(cells)} values, and needs {max(columns, len(rows[0]))} "
                "finite numbers. Mend it, or put # before it."
            )
    if not rows:
        raise InputError("it holds no row of numbers.")
    return np.array(rows)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
