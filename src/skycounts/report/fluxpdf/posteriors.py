"""The corner plot of a posterior."""

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from skycounts.inference.parameters import Parameters
from skycounts.inference.posterior import Posterior
from skycounts.inference.priors import LogUniform
from skycounts.report.figures import literal, new_figure
from skycounts.report.page import Plot

_MOST_PARAMETERS = 14
_BINS = 28


def corner_plot(posterior: Posterior, parameters: Parameters, shade: str) -> Plot:
    names = parameters.names[:_MOST_PARAMETERS]
    size, weights = len(names), posterior.weights
    columns, labels, edges = [], [], []
    for name in names:
        logarithmic = isinstance(parameters.priors[name], LogUniform)
        values = np.log10(posterior[name]) if logarithmic else posterior[name]
        low, high = np.quantile(values, [0.001, 0.999], weights=weights, method="inverted_cdf")
        columns.append(values)
        labels.append(literal(("log10 " if logarithmic else "") + name.replace(".", "\n", 1)))
        edges.append(np.linspace(low, max(high, low + 1e-9 * (abs(low) + 1)), _BINS + 1))
    side = min(1.55 * size + 1.9, 12)
    figure = new_figure(0, 0, (side, side))[0]
    cell, margin = (side - 1.25) / side / size, 1.1 / side
    for row in range(size):
        for column in range(row + 1):
            corner = margin + column * cell, margin + (size - 1 - row) * cell
            axes = figure.add_axes((*corner, 0.94 * cell, 0.94 * cell))
            if row == column:
                heights = np.histogram(columns[row], edges[row], weights=weights)[0]
                axes.stairs(heights, edges[row], fill=True, color=shade)
            else:
                pair = edges[row], edges[column]
                cells = np.histogram2d(columns[row], columns[column], pair, weights=weights)[0]
                density = gaussian_filter(cells, 1)
                ordered = np.sort(density.ravel())
                levels = np.interp([0.05, 0.32], np.cumsum(ordered) / ordered.sum(), ordered)
                across, up = (np.linspace(edge[0], edge[-1], _BINS) for edge in pair[::-1])
                for span in ([level, 2 * ordered[-1]] for level in levels):
                    axes.contourf(across, up, density, span, colors=[shade], alpha=0.45)
            axes.set_xlim(edges[column][0], edges[column][-1])
            for axis, shown, index in (
                (axes.xaxis, row == size - 1, column),
                (axes.yaxis, column == 0 < row, row),
            ):
                axis.set_visible(shown)
                if shown:
                    axis.set_major_locator(MaxNLocator(3, prune="upper"))
                    axis.set_label_text(labels[index], fontsize=8)
                    axis.set_tick_params(labelsize=7, labelrotation=45)
    caption = "The posterior, with its 68% and 95% regions."
    if size < len(parameters):
        caption += f" Only the first {size} parameters are shown."
    return Plot("posterior", figure, caption)
