"""Write a FITS table whose length is not known beforehand."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from skycounts.sky.io.fitsfile import BLOCK
from skycounts.sky.io.long_tables import Column, Rows


@contextmanager
def stream_table(
    path: Path,
    name: str,
    columns: Sequence[Column],
    keywords: Mapping[str, Any],
    primary: Mapping[str, Any],
) -> Iterator[Callable[[Rows], int]]:
    """Start a file of one table. The function adds rows of `row_type(columns)` and counts them."""
    first = fits.PrimaryHDU().header
    first.update(primary)
    header = fits.BinTableHDU.from_columns([fits.Column(*c) for c in columns], name=name).header
    header.update(keywords)
    with path.open("wb") as file:
        start = file.write(first.tostring().encode())
        file.write(header.tostring().encode())

        def add(rows: Rows) -> int:
            file.write(rows.view(np.uint8).data)
            header["NAXIS2"] += len(rows)
            return len(rows)

        yield add
        file.write(bytes(-file.tell() % BLOCK))
        file.seek(start)
        file.write(header.tostring().encode())
