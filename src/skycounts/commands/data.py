"""`skycounts data fetch`."""

import re
from pathlib import Path

from skycounts.core.data.datasets import DataSet, split_reference
from skycounts.core.data.downloads import download, weekly_names
from skycounts.core.errors import InputError


def fetch(reference: str, weeks: str | None = None) -> Path:
    """Download "NAME" or "NAME/PATH", or check and mend what is here. Returns its folder."""
    chosen, part = split_reference(reference)
    if chosen.pattern:
        _fetch_weeks(chosen, weeks)
    elif installed := chosen.installed(part or next(iter(chosen.files))):
        return installed
    else:
        download(chosen, chosen.matching(part))
    return chosen.folder


def _fetch_weeks(chosen: DataSet, weeks: str | None) -> None:
    from skycounts.sky.io.fitsfile import open_fits

    if not (span := re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", weeks or "")):
        raise InputError(f"{chosen.name} needs mission weeks, such as --weeks 9-60.")
    names = weekly_names(chosen, int(span[1]), int(span[2] or span[1]))
    download(chosen, names)
    for name in names:  # they have no pinned checksum
        try:
            with open_fits(chosen.folder / name):
                pass
        except InputError:
            (chosen.folder / name).unlink()
            raise
