"""What all figures share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from skycounts.core.arrays import Floats
from skycounts.sky.sphere import local_axes

# Distinguishable with the common kinds of colour blindness.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#b8bec7"


def color(index: int) -> str:
    return _COLORS[index % len(_COLORS)]


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (8, 4.5), **options: Any
) -> tuple[Figure, Any]:
    """A figure of `size` inches and its 2-D array of axes, or none if `rows` is 0.

    Margins are fixed, because an automatic layout doubles the time to draw.
    """
    width, height = size
    figure = Figure(figsize=size, dpi=110)
    figure.subplots_adjust(0.9 / width, 0.65 / height, 1 - 0.25 / width, 1 - 0.4 / height)
    return figure, figure.subplots(rows, columns, squeeze=False, **options) if rows else None


def log_axis(axis: Axis) -> None:
    """A logarithmic scale with plain labels: typeset ones take longer than the rest of a figure."""
    axis.axes.set(**{f"{'x' if isinstance(axis, XAxis) else 'y'}scale": "log"})
    axis.set_major_formatter(lambda value, _: f"{value:g}".replace("e-0", "e-").replace("e+", "e"))
    axis.set_minor_locator(NullLocator())


def literal(name: str) -> str:
    """The user's text as a label: no mathematics, and shown even with a leading underscore."""
    return "\N{ZERO WIDTH SPACE}" + name.replace("$", r"\$")


def sky_offsets(vectors: Floats, center: Floats) -> tuple[Floats, Floats]:
    """Offsets east and north of `center` in deg, in the azimuthal equidistant projection."""
    east, north, outward = local_axes(center) @ vectors
    across = np.hypot(east, north)
    scale = np.degrees(np.arctan2(across, outward)) / np.maximum(across, 1e-300)
    return east * scale, north * scale


def show_sky(axes: Axes, image: Floats, radius: float, label: str, **options: Any) -> None:
    """Draw `image[north, east]`, which spans +-`radius` deg, with east to the left."""
    extent = -radius, radius, -radius, radius
    shown = axes.imshow(image, origin="lower", extent=extent, interpolation="nearest", **options)
    axes.set(xlim=(radius, -radius), xlabel="east (deg)", ylabel="north (deg)")
    axes.figure.colorbar(shown, ax=axes, label=label, fraction=0.046, pad=0.03)
