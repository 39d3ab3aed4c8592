"""Download the files of a data set: whole and checked, or not at all."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from typing import Any

from skycounts.core.data.datasets import PROMISED, DataSet, locate, promised
from skycounts.core.errors import InputError
from skycounts.core.progress import progress

_RETRIES = 3
_TIMEOUT = 30  # s without an answer


class _Bar:
    """Turns pooch's calls for one file into that file's share of the whole progress."""

    def __init__(self, advance: Callable[[float], None], share: float) -> None:
        self._advance, self._share, self._shown, self.total = advance, share, 0.0, 0

    def update(self, size: int) -> None:
        step = min(size / max(self.total, 1) * self._share, self._share - self._shown)
        self._shown += step
        self._advance(step)

    reset = close = staticmethod(lambda: None)


def download(
    chosen: DataSet, names: Sequence[str], check: Callable[[Path], None] | None = None
) -> None:
    """Fetch these files, unless they are here with the right checksum.

    Weekly files have none. Each is fetched if the server's differs, and kept if `check` passes.
    """
    import requests

    sizes = {name: chosen.files[name].size if chosen.files else 1 for name in names}
    print(f"Fetching {len(names)} of the files of {chosen.describe()}", file=sys.stderr)
    with progress(f"Downloading {chosen.name}", sum(sizes.values())) as advance:
        for name in names:
            try:
                if chosen.files:
                    _fetch(chosen, name, name, _Bar(advance, sizes[name]))
                elif _is_current(chosen, name):
                    advance(1)
                else:  # the old copy stays until the new one is known to be whole
                    (new := chosen.folder / f".{name}.new").unlink(missing_ok=True)
                    try:
                        _fetch(chosen, name, new.name, _Bar(advance, 1))
                        if check:
                            check(new)
                        new.replace(chosen.folder / name)
                    finally:
                        new.unlink(missing_ok=True)
            except requests.RequestException as error:
                raise _unreachable(chosen, name, error) from error


def _fetch(chosen: DataSet, name: str, local_name: str, bar: _Bar) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    pin = {local_name: chosen.files[name].sha256 if chosen.files else None}
    urls = {local_name: chosen.url + name}
    store = pooch.create(chosen.folder, "", registry=pin, urls=urls, retry_if_failed=_RETRIES)
    downloader = pooch.HTTPDownloader(bar, 2**16, timeout=_TIMEOUT)
    try:
        store.fetch(local_name, downloader=partial(_as_ordinary_file, downloader))
    except OSError:  # as are the errors of requests, some of which are also a ValueError
        raise
    except ValueError as error:
        raise InputError(
            f"{chosen.url}{name} arrived with the wrong checksum, and was not kept. "
            "A proxy may be changing it, or it has changed at its source."
        ) from error


def _as_ordinary_file(downloader: Any, url: str, scratch: str, store: Any) -> None:
    """Only its owner can read pooch's scratch file. A new one follows the umask."""
    Path(scratch).unlink()
    downloader(url, scratch, store)


def _is_current(chosen: DataSet, name: str) -> bool:
    """A week's file grows under one name until the week is over."""
    import requests

    if not (path := chosen.folder / name).is_file():
        return False
    plain, here = {"Accept-Encoding": "identity"}, path.stat()
    with requests.get(chosen.url + name, headers=plain, stream=True, timeout=_TIMEOUT) as answer:
        answer.raise_for_status()
    try:
        changed = parsedate_to_datetime(answer.headers.get("Last-Modified", "")).timestamp()
    except ValueError:
        changed = 0
    return answer.headers.get("Content-Length") == str(here.st_size) and changed <= here.st_mtime


def _unreachable(chosen: DataSet, name: str, error: Exception) -> InputError:
    status = getattr(getattr(error, "response", None), "status_code", None)
    cause = f"the server answered {status}" if status else "the connection failed or was cut"
    return InputError(
        f"could not download {chosen.url}{name}: {cause}. "
        f"Try again, or put a copy in {chosen.folder}."
    )


def weekly_names(chosen: DataSet, first: int, last: int) -> list[str]:
    """The newest file of each of these weeks that the server lists."""
    import requests

    try:
        answer = requests.get(chosen.url, timeout=_TIMEOUT)
        answer.raise_for_status()
    except requests.RequestException as error:
        raise _unreachable(chosen, "", error) from error
    found = sorted(re.finditer(chosen.pattern or "", answer.text), key=lambda match: match[0])
    newest = {int(match[1]): match[0] for match in found}
    if not (names := [name for week, name in newest.items() if first <= week <= last]):
        listed = f"weeks {min(newest)} to {max(newest)}" if newest else "no weekly file"
        raise InputError(f"{chosen.url} lists {listed}, and none from {first} to {last}.")
    return names


def fetch_promised(paths: Iterable[Path]) -> None:
    """Download the files of data sets that `paths` stand for, if they are not here."""
    missing: dict[str, tuple[DataSet, list[str]]] = {}
    for chosen, name in (PROMISED[file] for path in paths for file in promised(path)):
        if not chosen.present(name):
            missing.setdefault(chosen.name, (chosen, []))[1].append(name)
    for chosen, names in missing.values():
        download(chosen, list(dict.fromkeys(names)))


def data_path(reference: str) -> Path:
    """The path of a public data set, or of a part of it. Missing files are downloaded first.

    Parameters
    ----------
    reference
        "NAME" or "NAME/PATH", as `skycounts data list` shows them, such as "4fgl/gll_psc_v35.fit".
        PATH is a file, a folder or a glob pattern.
    """
    fetch_promised([path := locate(reference)])
    return path
