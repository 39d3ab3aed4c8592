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
    elif installed := chosen.installed(part):
        return installed
    else:
        download(chosen, chosen.matching(part))
    return chosen.folder


def _fetch_weeks(chosen: DataSet, weeks: str | None) -> None:
    if not (span := re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", weeks or "")):
        raise InputError(f"{chosen.name} needs mission weeks, such as --weeks 9-60.")
    download(chosen, weekly_names(chosen, int(span[1]), int(span[2] or span[1])), _require_fits)


def _require_fits(path: Path) -> None:
    from skycounts.sky.io.fitsfile import open_fits

    with open_fits(path):
        pass
