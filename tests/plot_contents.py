"""Reading back what a plot holds."""

import numpy as np
from matplotlib.text import Text


def axes_of(plot):
    return plot.get_viz("figure").axes


def drawn(axes, label):
    (line,) = (line for line in axes.lines if line.get_label().startswith(label))
    return np.asarray(line.get_xdata(), float), np.asarray(line.get_ydata(), float)


def words(plot):
    figure = plot.get_viz("figure")
    return " ".join(text.get_text() for text in figure.findobj(Text)).replace("\n", " ")
