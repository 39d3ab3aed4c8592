"""Make a deterministic calculation resumable, by remembering the costly calls that it makes."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skycounts.core.arrays import Floats

Arrays = Mapping[str, NDArray[Any]]


def save_arrays(path: Path, arrays: Arrays) -> None:
    """Write a `.npz` file whole, or not at all."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
    partial.replace(path)


def load_arrays(path: Path) -> Arrays | None:
    """What `save_arrays` wrote, or None if it is absent or was damaged in a crash."""
    from zipfile import BadZipFile

    try:
        with path.open("rb") as file:
            return dict(np.load(file))
    except (OSError, ValueError, EOFError, BadZipFile):
        return None


def remembered(function: Callable[[Floats], Floats], folder: Path) -> Callable[[Floats], Floats]:
    """`function`, with its results kept in `folder` under the hash of their argument."""
    folder.mkdir(parents=True, exist_ok=True)

    def replay(argument: Floats) -> Floats:
        path = folder / f"{hashlib.sha256(argument.tobytes()).hexdigest()}.npz"
        if (saved := load_arrays(path)) is None:
            save_arrays(path, saved := {"values": function(argument)})
        return saved["values"]

    return replay
