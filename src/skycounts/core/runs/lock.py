"""One run at a time in a folder, on any file system. A killed run holds no lock."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_BEAT_SECONDS = 1.0
_BEATS_MISSED_BY_THE_DEAD = 10


class HeldError(Exception):
    """Another run is alive in the folder."""


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Raises `HeldError`, or an `OSError` if the folder cannot be written to."""
    if not _has_locks(folder):
        with _heartbeat(folder / "heartbeat"):
            yield
        return
    try:
        (lock := FileLock(folder / "lock", timeout=0)).acquire()
    except Timeout:
        raise HeldError from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            (folder / "lock").unlink(missing_ok=True)


def _has_locks(folder: Path) -> bool:
    """Many clusters mount Lustre or NFS without them."""
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


@contextmanager
def _heartbeat(path: Path) -> Iterator[None]:
    """A file that keeps changing while its run lives. That needs no clock that machines share."""
    if path.exists():
        with suppress(FileNotFoundError):
            first = path.read_bytes()
            for _ in range(_BEATS_MISSED_BY_THE_DEAD):
                time.sleep(_BEAT_SECONDS)
                if path.read_bytes() != first:
                    raise HeldError
            path.unlink()
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        raise HeldError from None
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_BEAT_SECONDS):
            with suppress(OSError):
                path.write_bytes(os.urandom(8))

    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        path.unlink(missing_ok=True)
