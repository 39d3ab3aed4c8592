"""Compile options for all numba kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use and cache on disk. Kernels release the GIL: see `core.threads`.

    Sums may be reordered and fused, which SIMD needs; infinities and NaN keep their meaning.
    """
    compile_ = numba.njit(
        cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"}
    )
    return cast(_Function, compile_(function))
