"""The kernel of pairs in time. It stands alone, so that maps never wait for numba."""

from typing import Any

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel


@kernel
def shuffle_within(cells: Any, weights: Floats, patch_starts: Ints, uniform: Floats) -> None:
    """Fisher and Yates, within the patch of each photon, which starts at `patch_starts`."""
    for i in range(len(cells)):
        j = patch_starts[i] + int(uniform[i] * (i + 1 - patch_starts[i]))
        cells[i], cells[j], weights[i], weights[j] = cells[j], cells[i], weights[j], weights[i]


@kernel
def sum_close_pairs(cells: Any, weights: Floats, firsts: Ints, in_window: Any) -> float:
    """Of the weights' products, over photons i and `firsts[i]` <= j < i that share a cell.

    A window slides along the photons. `in_window` starts as zeros, and keeps each cell's weight.
    The weights are whole numbers, so that what leaves the window leaves no rounding behind.
    """
    first, total = 0, 0.0
    for i in range(len(cells)):
        while first < firsts[i]:
            in_window[cells[first]] -= weights[first]
            first += 1
        total += weights[i] * in_window[cells[i]]
        in_window[cells[i]] += weights[i]
    return total
